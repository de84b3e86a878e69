"""A series of images as the rest of the program sees it: turned upright, and read by bands of rows."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from fdkcli.arrays import Array

SAMPLED_PIXELS = 2**16


class Container(Protocol):
    """Images as they are stored: in a series of files, in one file, or in memory.

    `Views` reads through one. Reading is thread-safe, and a container can be pickled.
    """

    @property
    def shape(self) -> tuple[int, int, int]: ...  # images, rows, columns

    @property
    def dtype(self) -> np.dtype[Any]: ...  # in native byte order

    @property
    def reads_bands(self) -> bool:
        """Whether a few rows cost only their share of an image's time."""

    def name(self, image: int) -> str:
        """For messages."""

    def read(self, image: int, first_row: int, out: Array) -> None:
        """Fill `out`, a C-contiguous [row, column] array of `dtype`, with whole rows."""


@dataclass(frozen=True, eq=False)
class ArrayContainer:
    images: Array
    reads_bands: bool = True

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.images.shape[0], self.images.shape[1], self.images.shape[2]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.images.dtype.newbyteorder("=")

    def name(self, image: int) -> str:
        return f"image {image}"

    def read(self, image: int, first_row: int, out: Array) -> None:
        out[:] = self.images[image, first_row : first_row + len(out)]


@dataclass(frozen=True, eq=False)
class Views:
    """Some of a container's images, turned so that the axis stands upright. Flats and darks are `Views` too.

    `open_scan` makes them, and whatever needs pixels calls `read`, which gives stored values as [row, column].
    """

    container: Container
    images: Array  # the place in the container of each view
    rotate_deg: int = 0
    flip: str = "none"

    @classmethod
    def of(cls, container: Container, rotate_deg: int = 0, flip: str = "none") -> Self:
        return cls(container, np.arange(container.shape[0]), rotate_deg, flip)

    def __len__(self) -> int:
        return len(self.images)

    @property
    def rows(self) -> int:
        return self.container.shape[2 if self.rotate_deg % 180 else 1]

    @property
    def columns(self) -> int:
        return self.container.shape[1 if self.rotate_deg % 180 else 2]

    @property
    def dtype(self) -> np.dtype[Any]:
        """As stored where the kernels take that, and else float32."""
        return self.container.dtype if self.container.dtype == np.uint16 else np.dtype(np.float32)

    @property
    def reads_bands(self) -> bool:
        return self.container.reads_bands and self.rotate_deg % 180 == 0

    @property
    def sampled_rows(self) -> slice:
        """Evenly spaced rows, which are enough for statistics."""
        step = -(-self.rows // max(SAMPLED_PIXELS // self.columns, 16))
        return slice(step // 2, None, step)

    def take(self, views: Array | slice) -> Self:
        return replace(self, images=self.images[views])

    def name(self, view: int) -> str:
        return self.container.name(int(self.images[view]))

    def read(self, view: int, rows: range | None = None, out: Array | None = None) -> Array:
        rows = range(self.rows) if rows is None else rows
        out = np.empty((len(rows), self.columns), self.dtype) if out is None else out
        image = int(self.images[view])
        if self.rotate_deg == 0 and self.flip == "none" and out.dtype == self.container.dtype:
            self.container.read(image, rows.start, out)
        elif self.rotate_deg % 180:
            stored = np.empty(self.container.shape[1:], self.container.dtype)
            self.container.read(image, 0, stored)
            out[:] = self._upright(stored)[rows.start : rows.stop]
        else:
            upside_down = (self.rotate_deg == 180) != (self.flip == "vertical")
            stored = np.empty(out.shape, self.container.dtype)
            self.container.read(image, self.rows - rows.stop if upside_down else rows.start, stored)
            out[:] = self._upright(stored)
        return out

    def read_many(self, views: Array, rows: range, out: Array | None = None) -> Array:
        """[view, row, column]"""
        out = np.empty((len(views), len(rows), self.columns), self.dtype) if out is None else out
        for view, image in zip(views.tolist(), out):
            self.read(view, rows, image)
        return out

    def _upright(self, stored: Array) -> Array:
        turned = np.rot90(stored, self.rotate_deg // 90)
        return turned if self.flip == "none" else np.flip(turned, 0 if self.flip == "vertical" else 1)
