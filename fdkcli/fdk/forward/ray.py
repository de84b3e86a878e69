"""The path of one ray through a volume, shared by the CPU and the GPU.

This is Joseph's method (IEEE Trans. Med. Imaging 1, 192, 1982, doi:10.1109/TMI.1982.4307572): the ray is sampled where
it crosses each plane of voxels, by interpolating within that plane. Rays are never steep here, so the planes are always
square to x or to y.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from fdkcli.arrays import Floats
from fdkcli.fdk.caching import shared
from fdkcli.geometry.grid import Grid
from fdkcli.geometry.vectors import Geometry
from fdkcli.system.workers import Workers

TURNED_ROWS = 32  # of the volume, that a thread lays out at a go


class Scene(NamedTuple):
    """A volume and the views to take of it, in contiguous float32. Places count voxels of the bordered volume."""

    by_column: Floats  # [column, row, slice], with a border of zeros round each slice, and a spare line after each side
    by_row: Floats  # [row, column, slice], likewise
    rays: Floats  # [view, 3, 4]: a ray's step is the first three times (column, row, 1), and its start is the last
    voxel_mm: Floats


def scene_of(volume: Floats, grid: Grid, geometry: Geometry, threads: int) -> Scene:
    """Above and below, the volume goes on as its end slices, like an object that is taller than the field."""
    slices, rows, columns = volume.shape
    by_column, by_row = (np.zeros((a + 3, b + 3, slices + 1), float32) for a, b in ((columns, rows), (rows, columns)))

    def turn(top: int) -> None:
        band = slice(1 + top, 1 + min(top + TURNED_ROWS, rows))
        for row in range(band.start, band.stop):  # one fits the cache
            by_row[row, 1:-2, :-1] = volume[:, row - 1].T
        by_row[band, :, -1] = by_row[band, :, -2]
        by_column[:, band] = by_row[band].swapaxes(0, 1)

    with Workers(threads) as workers:
        workers.run(turn, range(0, rows, TURNED_ROWS))
    to_voxels = np.linalg.inv(grid.to_world())[:3]
    start = geometry.source @ to_voxels[:, :3].T + to_voxels[:, 3] + (1, 1, 0)
    rays = np.concatenate([to_voxels[:, :3] @ geometry.rays(), start[:, :, None]], axis=2)
    return Scene(by_column, by_row, np.ascontiguousarray(rays, float32), np.array(grid.voxel_size_mm, float32))


@shared
def _step(ray: Floats, axis: int, column: int, row: int) -> float32:
    return ray[axis, 0] * float32(column) + ray[axis, 1] * float32(row) + ray[axis, 2]


@shared
def main_axis(ray: Floats, column: int, row: int) -> int:
    """0 for a ray that runs more along x, and so takes the planes of `by_column`; 1 for y and `by_row`."""
    return 0 if abs(_step(ray, 0, column, row)) > abs(_step(ray, 1, column, row)) else 1


@shared
def path(
    ray: Floats, voxel_mm: Floats, axis: int, column: int, row: int
) -> tuple[float32, float32, float32, float32, float32]:
    """Where a ray crosses plane 0, across and down; how far each moves from plane to plane; and that step in mm."""
    along, sideways, z = _step(ray, axis, column, row), _step(ray, 1 - axis, column, row), _step(ray, 2, column, row)
    slope, fall = sideways / along, z / along
    da, db, dz = voxel_mm[axis], slope * voxel_mm[1 - axis], fall * voxel_mm[2]
    step_mm = float32(math.sqrt(da * da + db * db + dz * dz))
    return ray[1 - axis, 3] - ray[axis, 3] * slope, ray[2, 3] - ray[axis, 3] * fall, slope, fall, step_mm
