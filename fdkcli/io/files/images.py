"""A series of files, of any format, as one stack of images."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fdkcli import limits
from fdkcli.arrays import Array
from fdkcli.errors import DataError, FdkError
from fdkcli.io.views.formats import format_of
from fdkcli.io.views.image import AS_STORED, COPY_AGAIN, Contents, Image, Reading


@dataclass(frozen=True, eq=False)
class FileContainer:
    """The `Container` of images that lie in files."""

    images: Sequence[Image]
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    reads_bands: bool

    @classmethod
    def of(cls, images: Sequence[Image], wanted: Iterable[int] | None = None) -> Self:
        """Checks that the wanted images, or else all, are whole and alike."""
        used = images if wanted is None else [images[number] for number in wanted]
        if damaged := next((image for image in used if image.damage), None):
            raise DataError(f"{damaged.name} {damaged.damage}")
        [((shape, dtype), _)] = Counter((image.shape, image.dtype) for image in used).most_common(1)
        if odd := next((image for image in used if (image.shape, image.dtype) != (shape, dtype)), None):
            raise DataError(
                f"{odd.name} has {odd.shape[1]} × {odd.shape[0]} pixels of {odd.dtype}, but the other images have "
                f"{shape[1]} × {shape[0]} of {dtype}. Replace it, or leave it out."
            )
        encoded = next((image for image in used if not image.reads_bands), None)
        if encoded:  # colour or a missing codec shows now, before any work
            _read(encoded, 0, np.empty((1, shape[1]), dtype))
        return cls(images, (len(images), *shape), dtype, encoded is None)

    def name(self, image: int) -> str:
        return self.images[image].name

    def read(self, image: int, first_row: int, out: Array) -> None:
        stored = self.images[image]
        if not stored.damage and (stored.shape, stored.dtype) != (self.shape[1:], self.dtype):  # it was not wanted
            raise DataError(f"{stored.name} is not of the size and type of the other images.")
        _read(stored, first_row, out)


class ImageFiles:
    """The headers of a series of files. A damaged image is an error only once it is wanted."""

    def __init__(self, paths: Sequence[Path], reading: Reading = AS_STORED) -> None:
        self.paths = tuple(paths)
        self.images: list[Image] = []
        self.file_of: list[int] = []  # for each image, its place in `paths`
        self.contents: list[Contents] = []  # of each file
        errors, opener = [], _Opener(reading)
        for file, path in enumerate(paths):
            try:
                contents = opener.open(path)
            except DataError as error:
                errors.append(error)
                damage = str(error).removeprefix(str(path)).lstrip(": ")
                contents = Contents(images=[Image(path=str(path), damage=damage)])
            self.contents.append(contents)
            self.images += contents.images
            self.file_of += [file] * len(contents.images)
            if len(self.images) > limits.VIEWS:
                raise DataError(f"{path} brings the images past {limits.VIEWS:,}, which is the limit. Use fewer.")
        # Only where each file is one image is the place of a damaged one known.
        if errors and (len(self.images) > len(paths) or len(errors) == len(paths)):
            raise errors[0]

    def __len__(self) -> int:
        return len(self.images)

    @property
    def held(self) -> Contents:
        """What the files hold, taken together. There are angles or shifts only if every file has them."""
        angles, shifts = (
            [table for part in self.contents if (table := getattr(part, key)) is not None]
            for key in ("angles_deg", "shifts")
        )
        findings = {finding.code: finding for part in reversed(self.contents) for finding in part.findings}
        return Contents(
            images=self.images,
            flats=[image for part in self.contents for image in part.flats],
            darks=[image for part in self.contents for image in part.darks],
            angles_deg=np.concatenate(angles) if len(angles) == len(self.paths) else None,
            shifts=np.concatenate(shifts) if len(shifts) == len(self.paths) else None,
            linked_files=sorted(
                {path for part in self.contents for path in part.linked_files} - {*map(str, self.paths)}
            ),
            findings=list(findings.values()),
        )

    def sample(self) -> Image:
        """The first image that is not damaged."""
        if sound := next((image for image in self.images if not image.damage), None):
            return sound
        raise DataError(f"{self.images[0].name} {self.images[0].damage}")

    def container(self, wanted: Iterable[int] | None = None) -> FileContainer:
        return FileContainer.of(self.images, wanted)


class _Opener:
    """Most files of a series are laid out exactly as the one before, and are then not parsed again.

    Comparing a TIFF's layout takes 50 µs, and parsing and checking it 320 µs: 0.8 s more for 3,000 views.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._parsed, self._marks = Contents(images=()), (0, b"")

    def open(self, path: Path) -> Contents:
        kind = format_of(path, self.reading)
        with explained(str(path), f"is damaged, cut short or not a {kind.NAME} file"):
            if not path.is_file() or (size := path.stat().st_size) == 0:
                raise DataError(f"{path} is {'empty (0 bytes)' if path.is_file() else 'not a file'}. {COPY_AGAIN}")
            if self._parsed.layout and (size, _bytes_at(path, self._parsed.layout)) == self._marks:
                return Contents(images=[replace(image, path=str(path)) for image in self._parsed.images])
            parsed = kind.open_file(path, self.reading)
            self._parsed, self._marks = parsed, (size, _bytes_at(path, parsed.layout) if parsed.layout else b"")
            return parsed


def _bytes_at(path: Path, runs: Sequence[tuple[int, int]]) -> bytes:
    with path.open("rb", buffering=0) as file:
        return b"".join(file.read(length) for offset, length in runs if file.seek(offset) == offset)


def _read(image: Image, first_row: int, out: Array) -> None:
    with explained(image.name, "cannot be decoded"):
        image.read(first_row, out)


@contextmanager
def explained(name: str, damage: str) -> Iterator[None]:
    """A damaged file can fail anywhere in a library, and each has errors of its own."""
    try:
        yield
    except (FdkError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(
                f"{name} cannot be read ({error.strerror}). Check the file, its permissions and its drive."
            ) from None
        cure = "Install imagecodecs." if "requires the 'imagecodecs'" in str(error) else COPY_AGAIN
        raise DataError(f"{name} {damage} ({error}). {cure}") from None
