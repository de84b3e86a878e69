"""What every file format gives: a list of stored images, and whatever else the file says about the scan."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fdkcli import limits
from fdkcli.arrays import Array, Floats
from fdkcli.config.sections.input import Input
from fdkcli.errors import DataError
from fdkcli.findings import Finding
from fdkcli.system.files import opened, read_into

COPY_AGAIN = "Copy it again from the scanner."
CHANNELS = ("red", "green", "blue")
_BYTES = np.dtype(np.uint8)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a file does not say about itself: the keys of [input] with these names, and the array in 'file.h5:/name'."""

    raw_size: Sequence[int] | None = None  # columns, rows
    raw_dtype: str = "uint16"
    raw_header_bytes: int = 0
    channel: str | None = None
    dataset: str | None = None
    scratch: Path | None = None  # where views that must be unpacked wait. Default: the system's temporary folder

    @classmethod
    def of(cls, keys: Input) -> Self:
        return cls(
            raw_size=keys.raw_size,
            raw_dtype=keys.raw_dtype,
            raw_header_bytes=keys.raw_header_bytes,
            channel=keys.channel,
        )


AS_STORED = Reading()


@dataclass(frozen=True, kw_only=True, eq=False)
class Image:
    """Where one stored image lies, and how to read it. A format makes these from a file's headers.

    It holds no pixels and no open file, so it can be pickled, and any thread or process may read it.
    """

    path: str
    part: str = ""  # such as "page 3", in a file of several images
    shape: tuple[int, int] = (0, 0)  # rows, columns
    dtype: np.dtype[Any] = _BYTES  # as `read` gives it, in native byte order
    reads_bands: bool = False  # whether a few rows cost only their share of the image's time
    counts: bool = False  # whether the file holds integers, though a mean of its channels makes floats of them
    damage: str = ""  # why it cannot be read, to follow its name. That is an error only once the image is wanted

    @property
    def name(self) -> str:
        return f"{self.path}, {self.part}" if self.part else self.path

    def read(self, first_row: int, out: Array) -> None:
        """Fill `out`, a C-contiguous [row, column] array of `dtype`, with whole rows."""
        raise DataError(f"{self.name} {self.damage}")


@dataclass(frozen=True, kw_only=True, eq=False)
class PlainImage(Image):
    """Pixels that lie in the file in one run, row after row."""

    offset: int
    swapped: bool = False  # in the other byte order
    reads_bands: bool = True

    def read(self, first_row: int, out: Array) -> None:
        start = self.offset + first_row * self.shape[1] * self.dtype.itemsize
        read_runs(self.path, [(start, out.nbytes)], out)
        if self.swapped:
            out.byteswap(inplace=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scaled(Image):
    """Another image's values times a slope, plus an intercept, as float32."""

    stored: Image
    slope: float
    intercept: float

    @classmethod
    def of(cls, stored: Image, slope: float, intercept: float = 0.0) -> Image:
        same = {key: getattr(stored, key) for key in ("path", "part", "shape", "reads_bands", "damage")}
        return cls(**same, dtype=np.dtype(np.float32), stored=stored, slope=float(slope), intercept=intercept)

    def read(self, first_row: int, out: Array) -> None:
        values = np.empty(out.shape, self.stored.dtype)
        self.stored.read(first_row, values)
        with np.errstate(all="ignore"):  # what is not finite becomes a bad pixel
            np.multiply(values, self.slope, out=out, dtype=np.float32)
            out += self.intercept


@dataclass(frozen=True, kw_only=True, eq=False)
class Contents:
    """All that one file holds."""

    images: Sequence[Image]
    flats: Sequence[Image] = ()
    darks: Sequence[Image] = ()
    angles_deg: Floats | None = None  # [image]
    shifts: Floats | None = None  # [image, 2]: how far the picture lies towards higher stored columns and rows
    number: int | None = None  # the file's place in its series, by its own account
    layout: Sequence[tuple[int, int]] = ()  # runs of bytes: a file of equal size that has the same ones is alike
    linked_files: Sequence[str] = ()  # other files in which the pixels lie
    findings: Sequence[Finding] = ()


def plain_stack(path: str, offset: int, shape: Sequence[int], stored: np.dtype[Any]) -> list[Image]:
    """Images that follow each other with no gap. `shape` is [image, row, column]."""
    count, rows, columns = shape
    check_stack(path, shape, stored)
    native, step = stored.newbyteorder("="), rows * columns * stored.itemsize
    return [
        PlainImage(
            path=path,
            part=part_name(number, count),
            shape=(rows, columns),
            dtype=native,
            offset=offset + number * step,
            swapped=not stored.isnative,
        )
        for number in range(count)
    ]


def part_name(number: int, count: int) -> str:
    return f"image {number}" if count > 1 else ""


def check_stack(path: str, shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    """Refuses what a header claims before any memory is taken for it."""
    count, rows, columns = shape
    if dtype.kind not in "buif":
        raise DataError(f"{path} holds values of the type {dtype}, not real numbers. Save the detector's values.")
    if count > limits.VIEWS:
        raise DataError(f"{path} holds more than {limits.VIEWS:,} images, which is the limit. Use fewer.")
    if min(shape) < 1:
        raise DataError(f"{path} holds no pixels: it has {count} images of {columns} × {rows}. {COPY_AGAIN}")
    if excess := past_limit(rows, columns):
        raise DataError(f"{path} {excess}")


def past_limit(rows: int, columns: int) -> str:
    if max(rows, columns) <= limits.IMAGE_SIDE and rows * columns <= limits.IMAGE_PIXELS:
        return ""
    limit = f"{limits.IMAGE_SIDE:,} a side and {limits.IMAGE_PIXELS:,} in all"
    return f"has {columns} × {rows} pixels, past the limit of {limit}. Bin or crop it."


def cut_short(size: int, needed: int) -> str:
    return f"is cut short: the file has {size:,} bytes, and needs {needed:,}. {COPY_AGAIN}"


def read_runs(path: str, runs: Sequence[Sequence[int]], out: Array) -> None:
    """Fills `out` with the file's bytes, from runs of (offset, length)."""
    rest = out.data.cast("B") if out.size else memoryview(b"")
    with opened(path) as descriptor:
        for offset, length in runs:
            part, rest = rest[:length], rest[length:]
            while part:
                if not (count := read_into(descriptor, offset, part)):
                    raise OSError(errno.EIO, "it has become shorter since it was opened")
                part, offset = part[count:], offset + count


def runs_within(runs: Array, start: int, length: int) -> Array:
    """The part of [run, offset | length] that holds some bytes of what the runs make up together."""
    ends = np.cumsum(runs[:, 1])
    begins = ends - runs[:, 1]
    first, last = np.maximum(begins, start), np.minimum(ends, start + length)
    return np.stack([runs[:, 0] + first - begins, last - first], axis=1)[first < last]


def grey_type(stored: np.dtype[Any], channel: str | None) -> np.dtype[Any]:
    """The type that `grey` gives. A mean is not rounded."""
    return np.dtype(np.float32) if channel == "mean" else stored.newbyteorder("=")


def grey(pixels: Array, channel: str | None, name: str) -> Array:
    """[row, column, sample] to [row, column]. The second of two samples, or the fourth, is opacity."""
    if pixels.shape[2] <= 2:
        return pixels[:, :, 0]
    if channel == "mean":
        return pixels[:, :, :3].mean(axis=2, dtype=np.float32)
    if channel:
        return pixels[:, :, CHANNELS.index(channel)]
    if not all(np.array_equal(pixels[:, :, 0], pixels[:, :, other], equal_nan=True) for other in (1, 2)):
        raise DataError(
            f"{name} is a colour image: its channels differ. "
            'Set input.channel to "red", "green", "blue" or "mean", or save the detector\'s values in grey.'
        )
    return pixels[:, :, 0]
