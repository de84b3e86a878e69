"""The back-projectors that suit any geometry: a thread a voxel, and hardware interpolation from a texture."""

from typing import Any

from numpy import float32, int32

from fdkcli.arrays import Array, Floats
from fdkcli.backends.cuda.instructions import sample_texture
from fdkcli.backends.cuda.runtime import cuda, kernel
from fdkcli.backends.cuda.tile import Launch
from fdkcli.backends.pixels import HALF, ONE, ZERO, bilinear

PLAIN_BLOCK = (8, 8, 8)
TEXTURE_BLOCK, TEXTURE_RUN = (16, 16, 1), 16


@kernel()
def backproject_voxels(volume: Floats, spans: Array, views: Floats, matrices: Floats, at: Launch) -> None:
    i, j, k = cuda.grid(3)
    k += at.first_tile * PLAIN_BLOCK[2]
    if i >= volume.shape[2] or j >= volume.shape[1]:
        return
    if not max(spans[0, j, i], at.slab_start) <= k < min(spans[1, j, i], at.slab_stop):
        return
    x, y, z, total = float32(i), float32(j), float32(k), volume[k - at.slab_start, j, i]
    for view in range(at.views):
        m = matrices[at.first_view + view]
        inverse = ONE / (m[8] * x + m[9] * y + m[11])
        column = (m[0] * x + m[1] * y + m[3]) * inverse + float32(at.column_shift)
        row = (m[4] * x + m[5] * y + m[6] * z + m[7]) * inverse + float32(at.row_shift)
        total += inverse * inverse * bilinear(views[view], 0, column, row)
    volume[k - at.slab_start, j, i] = total


@kernel()
def backproject_texture(volume: Floats, spans: Array, texture: Any, matrices: Floats, at: Launch) -> None:
    """A thread owns a run of slices in one column."""
    i, j, tile = cuda.grid(3)
    if i >= volume.shape[2] or j >= volume.shape[1]:
        return
    z0 = (at.first_tile + tile) * TEXTURE_RUN
    low, high = max(spans[0, j, i], at.slab_start, z0) - z0, min(spans[1, j, i], at.slab_stop, z0 + TEXTURE_RUN) - z0
    if low >= high:
        return
    sums = cuda.local.array(TEXTURE_RUN, float32)
    for k in range(TEXTURE_RUN):
        sums[k] = ZERO
    x, y, z = float32(i), float32(j), float32(z0)
    last_column, last_row = float32(at.pitch) - HALF, float32(at.rows) - HALF
    for view in range(at.views):
        m = matrices[at.first_view + view]
        inverse = ONE / (m[8] * x + m[9] * y + m[11])
        column = (m[0] * x + m[1] * y + m[3]) * inverse + (float32(at.column_shift) + HALF)
        row = (m[4] * x + m[5] * y + m[6] * z + m[7]) * inverse + (float32(at.row_shift) + HALF)
        column, step, weight = min(max(column, HALF), last_column), m[6] * inverse, inverse * inverse
        for k in range(TEXTURE_RUN):
            sums[k] += weight * sample_texture(
                texture, int32(view), column, min(max(row + float32(k) * step, HALF), last_row)
            )
    for k in range(TEXTURE_RUN):
        if low <= k < high:
            volume[z0 + k - at.slab_start, j, i] += sums[k]
