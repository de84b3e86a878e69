"""Chooses slices that show the object, and reconstructs them one by one."""

from dataclasses import dataclass, replace

import numpy as np

from fdkcli.align.strips import read_strips
from fdkcli.arrays import Array, Floats
from fdkcli.backends.base import Backend
from fdkcli.errors import ResourceError
from fdkcli.geometry.grid import Grid
from fdkcli.pipeline.job import Job
from fdkcli.pipeline.memory import reconstruct_in_memory
from fdkcli.readers.frames import Frames, FramesCache
from fdkcli.readers.scan import Scan
from fdkcli.workers import Workers

_VIEWS_LOOKED_AT = 8
_SPARE_ROWS = 2


def choose_slices(scan: Scan, job: Job, count: int, threads: int, memory: int) -> range:
    """One slice lies near the midplane, two lie far apart, and more are spread evenly over the object."""
    detail, z = _detail(scan, job, threads, memory), job.grid.axes()[2]
    if count == 1:
        away = np.abs(z - job.problem.detector.real.source[:, 2].mean()) / (np.ptp(z) + 1e-30)
        best = int(np.argmax(detail / (1 + 5 * away)))
        return range(best, best + 1)
    shown = np.flatnonzero(detail >= 0.25 * detail.max())
    first, length = int(shown[0]), int(shown[-1] - shown[0]) + 1
    if length < count:
        return range(len(z))[max(min(first - (count - length) // 2, len(z) - count), 0) :][:count]
    if count == 2:
        outward = detail[first : first + length] * np.abs(np.arange(length) - (length - 1) / 2) ** 0.5
        top, bottom = int(outward[: length // 2].argmax()), length // 2 + int(outward[length // 2 :].argmax())
        return range(first + top, first + bottom + 1, bottom - top)
    step = length // count
    return range(first + (length - 1 - step * (count - 1)) // 2, len(z), step)[:count]


def _detail(scan: Scan, job: Job, threads: int, memory: int) -> Floats:
    """For each slice, how strong the edges are at its height, times how much of it lies in the field."""
    problem, z = job.problem, job.grid.axes()[2]
    views = np.unique(np.arange(_VIEWS_LOOKED_AT) * len(scan.frames) // _VIEWS_LOOKED_AT)
    strips = read_strips(scan, problem.calibration, views, problem.crop_rows, problem.crop_columns, threads, memory)
    while strips.columns > 128:
        strips = strips.halved()
    edges = np.sqrt((np.diff(strips.values, axis=1) ** 2).sum(axis=(1, 2)))
    edges -= 0.8 * edges.min()  # mostly noise and rings, where the object ends within the image
    matrix = scan.views().take(slice(1)).matrices()[0]
    _, row, depth = matrix[:, 2:3] * z + matrix[:, 3:]
    starts, stops = (np.bincount(ends.ravel(), minlength=len(z) + 1) for ends in problem.field.slice_spans(job.grid))
    voxels = np.cumsum(starts - stops)[:-1]
    return (np.interp(row / depth, strips.rows, edges) + 1e-30) * (voxels / max(voxels.max(), 1)) ** 2


def check_room(grid: Grid, images: int, memory: int) -> None:
    if (needed := 3 * 4 * images * grid.size[0] * grid.size[1]) > memory:
        raise ResourceError(
            f"{images} slices of {grid.size[0]} x {grid.size[1]} voxels need {needed / 1e9:.1f} GB, and "
            f"{memory / 1e9:.1f} GB is free. Ask for fewer, or add --set input.binning=2."
        )


def slice_job(job: Job, number: int) -> Job:
    grid = job.grid
    center = (*grid.center_mm[:2], float(grid.axes()[2][number]))
    return replace(job, problem=replace(job.problem, grid=replace(grid, size=(*grid.size[:2], 1), center_mm=center)))


def reconstruct_slices(job: Job, numbers: range, backend: Backend) -> Floats:
    return np.concatenate([reconstruct_in_memory(slice_job(job, number), backend) for number in numbers])


@dataclass(frozen=True, eq=False)
class HeldRows(FramesCache):
    """A stack that answers from memory for some rows of every view, and from the files for the rest."""

    places: Array  # of each row in `held`, or -1
    held: Array  # [view, held row, column]
    reads_bands: bool = True

    def read(self, image: int, first_row: int, out: Array) -> None:
        places = self.places[first_row : first_row + len(out)]
        if (places < 0).any():
            self.frames.read(image, range(first_row, first_row + len(out)), out)
        else:
            out[:] = self.held[image, places]


def hold_rows(jobs: list[Job], numbers: range, threads: int, memory: int) -> Frames:
    """The jobs' frames, with the rows of these slices decoded once, if they fit."""
    frames = jobs[0].frames
    wanted = np.zeros(frames.rows + 1, bool)
    for number in numbers:
        bands = [slice_job(job, number).problem.slab(range(1)).stored_rows for job in jobs]
        first, stop = min(band.start for band in bands), max(band.stop for band in bands)
        wanted[max(first - _SPARE_ROWS, 0) : min(stop + _SPARE_ROWS, frames.rows)] = True
    rows, runs = np.flatnonzero(wanted), np.flatnonzero(np.diff(wanted, prepend=False)).reshape(-1, 2)
    if len(frames) * len(rows) * frames.columns * frames.dtype.itemsize > memory / 3:
        return frames
    places = np.where(wanted, np.cumsum(wanted) - 1, -1)
    held = np.empty((len(frames), len(rows), frames.columns), frames.dtype)

    def read(view: int) -> None:
        if frames.reads_bands:
            for first, stop in runs.tolist():
                frames.read(view, range(first, stop), held[view, places[first] :][: stop - first])
        else:
            held[view] = frames.read(view)[rows]

    with Workers(threads, max(memory // (32 * frames.rows * frames.columns), 1)) as pool:
        pool.run(read, range(len(frames)))
    return Frames.of(HeldRows(frames, places, held))
