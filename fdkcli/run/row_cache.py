"""Keeps the rows that some slabs need, so that a view is decoded once however often it is read."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fdkcli.arrays import Array
from fdkcli.errors import ResourceError, reading
from fdkcli.fdk.plan import Slab
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.io.views.container import Views
from fdkcli.run.disk import write_failure
from fdkcli.system.workers import Workers


def needs_scratch(reconstruction: Reconstruction, slabs: Sequence[Slab]) -> bool:
    return len(slabs) > 1 and not reconstruction.views.reads_bands


def bytes_in_memory(views: Views) -> int:
    """That a cache for trial slices holds behind these views."""
    cache = views.container
    return cache.bytes if isinstance(cache, RowCache) and not cache.path else 0


def scratch_path(folder: Path, output: Path) -> Path:
    """Named after the output, so that a resumed run clears what a killed one left."""
    return folder.resolve() / f"fdk-scratch-{hashlib.sha256(bytes(output.resolve())).hexdigest()[:12]}.raw"


class RowCache:
    """A `Container` of the upright views. Each view's rows are kept when it is first read.

    They are kept as [view, kept row, column], in the file `path` for a whole volume, or else in memory for trial
    slices. The store exists within a `with` block. Other rows are read from the views themselves.
    """

    def __init__(self, views: Views, slabs: Sequence[Slab], path: Path | None = None) -> None:
        self.views, self.path = views, path
        self.shape, self.dtype = (views.container.shape[0], views.rows, views.columns), views.dtype
        self.reads_bands = views.reads_bands  # the first reading of a view still decodes it
        wanted = np.zeros(views.rows + 1, bool)
        for slab in slabs:
            wanted[slab.stored_rows.start : slab.stored_rows.stop] = True
        self._rows = np.flatnonzero(wanted)
        self._runs = [range(*ends) for ends in np.flatnonzero(np.diff(wanted, prepend=False)).reshape(-1, 2).tolist()]
        self._places = np.where(wanted, np.cumsum(wanted) - 1, -1)  # of each row among the kept ones
        self._view_of = {image: view for view, image in enumerate(views.images.tolist())}
        self._kept = np.zeros(len(views), bool)

    @property
    def bytes(self) -> int:
        return self._offset(len(self.views), 0)

    def __enter__(self) -> Self:
        if self.path:
            self.path.touch()
        self._memory = np.empty((0 if self.path else len(self.views), len(self._rows), self.shape[2]), self.dtype)
        return self

    def __exit__(self, *_: object) -> None:
        del self._memory  # a back end may remember the last reconstruction, and with it this cache
        if self.path:
            self.path.unlink(missing_ok=True)

    def serving(self, reconstruction: Reconstruction) -> Reconstruction:
        """The same reconstruction, with its views read through this cache."""
        return replace(reconstruction, scan=replace(reconstruction.scan, views=Views(self, self.views.images)))

    def name(self, image: int) -> str:
        return self.views.container.name(image)

    def read(self, image: int, first_row: int, out: Array) -> None:
        view, places = self._view_of[image], self._places[first_row : first_row + len(out)]
        if (places < 0).any():
            self.views.read(view, range(first_row, first_row + len(out)), out)
        elif not self._kept[view]:
            out[:] = self._keep(view)[places[0] :][: len(out)]
        elif not self.path:
            out[:] = self._memory[view, places[0] :][: len(out)]
        else:
            with _opened(self.path, "rb") as file:
                file.seek(self._offset(view, int(places[0])))
                if file.readinto(out.data) != out.nbytes:
                    raise ResourceError(f"the scratch file {self.path} was cut short. Finish with --resume.")

    def fill(self, threads: int) -> None:
        """For readers in other processes, which would each keep every view."""
        with reading(), Workers(threads) as workers:
            workers.run(lambda view: len(self._keep(view)), range(len(self.views)))

    def _keep(self, view: int) -> Array:
        if len(self._runs) == 1:
            rows = self.views.read(view, self._runs[0])
        elif self.views.reads_bands:
            rows = np.concatenate([self.views.read(view, run) for run in self._runs])
        else:
            rows = self.views.read(view)[self._rows]
        if self.path:
            with _opened(self.path, "r+b") as file:
                file.seek(self._offset(view, 0))
                file.write(rows.data)
        else:
            self._memory[view] = rows
        self._kept[view] = True
        return rows

    def _offset(self, view: int, place: int) -> int:
        return (view * len(self._rows) + place) * self.shape[2] * self.dtype.itemsize


@contextmanager
def _opened(scratch: Path, mode: str) -> Iterator[Any]:
    """This file is used while views are read, but its failures are not the input's."""
    try:
        with scratch.open(mode) as file:
            yield file
    except OSError as error:
        raise write_failure(error, scratch) from None
