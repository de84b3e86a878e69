"""Keeps decoded views in a plain file, so that compressed or turned ones are not decoded again for each slab."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fdkcli.arrays import Array
from fdkcli.errors import ResourceError
from fdkcli.problem import Slab
from fdkcli.readers.frames import Frames, FramesCache
from fdkcli.workers import Workers


def needs_scratch(frames: Frames, slabs: Sequence[Slab]) -> bool:
    return len(slabs) > 1 and not frames.reads_bands


def scratch_path(folder: Path, output: Path) -> Path:
    """Named after the output, so that a resumed run clears what a killed one left."""
    return folder.resolve() / f"fdk-scratch-{hashlib.sha256(bytes(output.resolve())).hexdigest()[:12]}.raw"


@dataclass(frozen=True, eq=False)
class DecodedOnce(FramesCache):
    """A `Stack` of the upright views. Each is copied to the file when it is first read."""

    rows: range  # that any slab needs
    path: Path
    copied: Array
    reads_bands = False  # the first pass still decodes

    @classmethod
    def for_slabs(cls, frames: Frames, slabs: Sequence[Slab], path: Path) -> Self:
        rows = range(min(slab.stored_rows.start for slab in slabs), max(slab.stored_rows.stop for slab in slabs))
        return cls(frames, rows, path, np.zeros(len(frames), bool))

    @property
    def disk_bytes(self) -> int:
        return self._offset(len(self.frames), self.rows.start)

    def read(self, image: int, first_row: int, out: Array) -> None:
        if self.copied[image]:
            with self.path.open("rb") as file:
                file.seek(self._offset(image, first_row))
                if file.readinto(out.data) != out.nbytes:
                    raise ResourceError(f"the scratch file {self.path} was cut short. Finish with --resume.")
        else:
            out[:] = self._copy(image)[first_row - self.rows.start :][: len(out)]

    def fill(self, threads: int) -> None:
        """For readers in other processes, which would each copy every view."""
        with Workers(threads) as workers:
            workers.run(lambda image: len(self._copy(image)), range(len(self.frames)))

    def _copy(self, image: int) -> Array:
        decoded = self.frames.read(image, self.rows)
        with self.path.open("r+b") as file:
            file.seek(self._offset(image, self.rows.start))
            file.write(decoded.data)
        self.copied[image] = True
        return decoded

    def _offset(self, image: int, row: int) -> int:
        return (image * len(self.rows) + row - self.rows.start) * self.frames.columns * self.dtype.itemsize
