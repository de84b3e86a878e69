"""Back-projection on the CPU.

A task owns a tile of voxel columns, in sums[row, column, slice]. Views are filtered[view, column, row] with zeros
all round, so a column of voxels reads down two neighbouring detector columns, and no inner loop has a branch.

The vector kernel blends a window of those two columns, and each lane picks its two rows out of it by a permute.
It is right only while a vector of voxels fits in the window: `window_for` decides that from the matrices.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import float32

from fdkcli.arrays import Array, Floats
from fdkcli.backends.cpu import simd
from fdkcli.backends.cpu.simd import LANES, Vector, clamp, fraction, helper, item, kernel, load, splat, store, whole

WINDOWS = (LANES, LANES * 3 // 2, 2 * LANES, 3 * LANES, 4 * LANES)  # in rows
PAD = WINDOWS[-1]  # rows of zeros above each column, which are also below the one before
SPARE_COLUMNS = 4  # of zeros: one on the left, and three on the right
RUN = 512  # slices that share an origin: float32 places stay precise, and the same in every slab
GROUP = 16  # views whose set-up is computed side by side
BLOCKS = RUN // LANES
TILE = 16  # columns a side: a group's views of it stay in the second-level cache
_LEFT, _RIGHT, _STEP, _TOP, _BOTTOM = (k * GROUP for k in range(12, 17))  # in `local`, after the matrices' entries
Tables = tuple[Floats, Floats, Array, Floats]  # a group's views, `local`, and each window's offset and fraction
Fetched = tuple[Vector, Vector, Vector, Vector, Vector, Vector]


def window_for(rows_per_slice: float) -> int:
    """0 where only the general kernel is right."""
    fitting = (rows for rows in WINDOWS if (LANES - 1) * rows_per_slice < rows - 2.01)
    return 0 if simd.PATH == "portable" else next(fitting, 0)


@helper
def _blend(views: Floats, at: int, left: Vector, right: Vector) -> Vector:
    return simd.fma(load(views, at), left, load(views, at + views.shape[2]) * right)


@helper
def _fetch(window: int, tables: Tables, block: int, k: int) -> Fetched:
    """A block's window in view k, and its voxels' rows in that. What a small window does not use costs nothing."""
    views, local, offsets, fractions = tables
    left, right, at = splat(item(local, _LEFT + k)), splat(item(local, _RIGHT + k)), item(offsets, block * GROUP + k)
    row = simd.fma(splat(item(local, _STEP + k)), simd.lane_numbers(), splat(item(fractions, block * GROUP + k)))
    if window < 2 * LANES:
        second = simd.blend_half(views, at + LANES, at + views.shape[2] + LANES, left, right)
    else:
        second = _blend(views, at + LANES, left, right)
    third, fourth = _blend(views, at + 2 * LANES, left, right), _blend(views, at + 3 * LANES, left, right)
    return _blend(views, at, left, right), second, third, fourth, whole(row), fraction(row)


@helper
def _pick(window: int, fetched: Fetched, row: Vector) -> Vector:
    if window == LANES:
        return simd.pick(fetched[0], row)
    low, past = simd.pick_two(fetched[0], fetched[1], row), splat(2 * LANES)
    if window <= 2 * LANES:
        return low
    high = simd.pick(fetched[2], row) if window == 3 * LANES else simd.pick_two(fetched[2], fetched[3], row - past)
    return simd.from_lane(row, past, low, high)


@helper
def _value(window: int, fetched: Fetched) -> Vector:
    near, far = _pick(window, fetched, fetched[4]), _pick(window, fetched, fetched[4] + splat(1))
    return simd.fma(fetched[5], far - near, near)


@helper
def _localise(
    matrices: Floats, x: int, y: int, z: int, first_row: int, shape: Array, local: Floats, starts: Array
) -> None:
    """A group's matrices about a corner of the tile and about the row that it lands on, entry by entry."""
    for k in range(GROUP):
        view = min(k, len(matrices) - 1)
        m = matrices[view]
        depth = m[2, 0] * x + m[2, 1] * y + m[2, 3]
        origin = int(min(max((m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]) / max(depth, 0.05), -1e5), 1e5))
        for line in range(3):
            shift = (-1, origin, 0)[line]
            for axis in range(3):
                local[(4 * line + axis) * GROUP + k] = m[line, axis] - shift * m[2, axis]
            local[(4 * line + 3) * GROUP + k] = (
                m[line, 0] * x + m[line, 1] * y + m[line, 2] * z + m[line, 3] - shift * depth
            )
        local[_TOP + k] = first_row - PAD - origin
        local[_BOTTOM + k] = first_row - PAD - origin + shape[2]
        starts[k] = view * shape[1] * shape[2] + origin - first_row + PAD


@helper
def _entry(local: Floats, line: int, k: int, x: Vector, y: Vector) -> Vector:
    at = 4 * line * GROUP + k
    return load(local, at) * x + (load(local, at + GROUP) * y + load(local, at + 3 * GROUP))


@helper
def _set_up(tables: Tables, starts: Array, x: int, y: int, blocks: range) -> None:
    """For one column of voxels, and all views of the group at once: the weights, and where each window starts."""
    views, local, offsets, fractions = tables
    across, along = splat(float32(x)), splat(float32(y))
    for k in range(0, GROUP, LANES):
        inverse = splat(1.0) / _entry(local, 2, k, across, along)
        column = clamp(_entry(local, 0, k, across, along) * inverse, splat(0.0), splat(float32(views.shape[1] - 3)))
        row, step = _entry(local, 1, k, across, along) * inverse, load(local, 6 * GROUP + k) * inverse
        right = fraction(column) * inverse * inverse
        store(local, _LEFT + k, inverse * inverse - right)
        store(local, _RIGHT + k, right)
        store(local, _STEP + k, step)
        start = whole(column) * splat(views.shape[2]) + load(starts, k)
        low, high = load(local, _TOP + k), load(local, _BOTTOM + k)
        for j in blocks:
            place = clamp(simd.fma(step, splat(float32(j * LANES)), row), low, high)
            above = simd.floor(place)
            store(offsets, j * GROUP + k, start + whole(above))
            store(fractions, j * GROUP + k, place - above)


@helper
def _add_two(window: int, tables: Tables, count: int, sums: Floats, start: int, i: int, j: int) -> None:
    """Adds the group's views to blocks i and j, which may be the same. Their sums stay in registers.

    Each view is fetched a turn before it is used. Otherwise the work that waits for its loads clogs the scheduler.
    """
    a, b = load(sums, start + i * LANES), load(sums, start + j * LANES)
    p, q = _fetch(window, tables, i, 0), _fetch(window, tables, j, 0)
    for k in range(1, count):
        a, p = a + _value(window, p), _fetch(window, tables, i, k)
        b, q = b + _value(window, q), _fetch(window, tables, j, k)
    store(sums, start + i * LANES, a + _value(window, p))
    store(sums, start + j * LANES, b + _value(window, q))


@helper
def _add_four(window: int, tables: Tables, count: int, sums: Floats, start: int, j: int) -> None:
    """Likewise for four blocks from j on, where there are registers enough."""
    at = start + j * LANES
    a, b, c, d = load(sums, at), load(sums, at + LANES), load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
    p, q = _fetch(window, tables, j, 0), _fetch(window, tables, j + 1, 0)
    r, s = _fetch(window, tables, j + 2, 0), _fetch(window, tables, j + 3, 0)
    for k in range(1, count):
        a, p = a + _value(window, p), _fetch(window, tables, j, k)
        b, q = b + _value(window, q), _fetch(window, tables, j + 1, k)
        c, r = c + _value(window, r), _fetch(window, tables, j + 2, k)
        d, s = d + _value(window, s), _fetch(window, tables, j + 3, k)
    store(sums, at, a + _value(window, p))
    store(sums, at + LANES, b + _value(window, q))
    store(sums, at + 2 * LANES, c + _value(window, r))
    store(sums, at + 3 * LANES, d + _value(window, s))


@helper
def _add_column(window: int, tables: Tables, count: int, sums: Floats, start: int, blocks: range) -> None:
    j = blocks.start
    while LANES == 16 and window <= 2 * LANES and j + 4 <= blocks.stop:
        _add_four(window, tables, count, sums, start, j)
        j += 4
    while j + 2 <= blocks.stop:
        _add_two(window, tables, count, sums, start, j, j + 1)
        j += 2
    if j < blocks.stop:
        _add_two(window, tables, count, sums, start, j, j)


@cache
def vector_kernel(window: int) -> Callable[..., None]:
    @kernel(window)
    def add_tiles(
        filtered: Floats, matrices: Floats, first_row: int, spans: Array, sums: Floats, slices: Array, tiles: Array
    ) -> None:
        """`slices` is where `sums` starts, then the slab's start and stop. A tile is its rows, then its columns."""
        local, starts = np.empty(_BOTTOM + GROUP, float32), np.empty(GROUP, np.int32)
        offsets, fractions = np.empty(BLOCKS * GROUP, np.int32), np.empty(BLOCKS * GROUP, float32)
        for z in range(slices[1] // RUN * RUN, slices[2], RUN):
            for tile in range(len(tiles)):
                y0, y1, x0, x1 = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2], tiles[tile, 3]
                for first in range(0, len(matrices), GROUP):
                    count, tables = min(GROUP, len(matrices) - first), (filtered[first:], local, offsets, fractions)
                    _localise(matrices[first:], x0, y0, z, first_row, filtered.shape, local, starts)
                    for y in range(y0, y1):
                        for i in range(x1 - x0):
                            x = x1 - 1 - i if y & 1 else x0 + i  # to and fro, for the cache
                            top, bottom = max(spans[0, y, x], slices[1], z), min(spans[1, y, x], slices[2], z + RUN)
                            if top < bottom:
                                blocks = range((top - z) // LANES, (bottom - z + LANES - 1) // LANES)
                                start = (y * sums.shape[1] + x) * sums.shape[2] + z - slices[0]
                                _set_up(tables, starts, x - x0, y - y0, blocks)
                                _add_column(window, tables, count, sums, start, blocks)

    return add_tiles


@helper
def _add_view(
    image: Floats, m: Floats, first_row: int, x: int, y: int, slices: range, sums: Floats, origin: int
) -> None:
    columns, size = image.shape
    inverse = 1 / (m[2, 0] * x + m[2, 1] * y + m[2, 3])
    column = min(max((m[0, 0] * x + m[0, 1] * y + m[0, 3]) * inverse + 1, 0), columns - 3)
    right = float32((column - int(column)) * inverse * inverse)
    left, at = float32(inverse * inverse) - right, int(column) * size + PAD - first_row
    # Four rows down, so that a place is positive and the cast rounds it down.
    row, step = (m[1, 0] * x + m[1, 1] * y + m[1, 3]) * inverse + 4, m[1, 2] * inverse
    for z in slices:
        place = min(max(row + step * z, first_row + 2), first_row + size - PAD + 4)
        upper = at + int(place) - 4
        near = left * item(image, upper) + right * item(image, upper + size)
        far = left * item(image, upper + 1) + right * item(image, upper + size + 1)
        sums[np.uint32(z - origin)] += near + float32(place - int(place)) * (far - near)


@kernel()
def general_kernel(
    filtered: Floats, matrices: Floats, first_row: int, spans: Array, sums: Floats, slices: Array, tiles: Array
) -> None:
    """Right for any step, on any CPU."""
    for tile in tiles:
        for view in range(len(matrices)):
            for y in range(tile[0], tile[1]):
                for x in range(tile[2], tile[3]):
                    own = range(max(spans[0, y, x], slices[1]), min(spans[1, y, x], slices[2]))
                    if len(own):
                        _add_view(filtered[view], matrices[view], first_row, x, y, own, sums[y, x], slices[0])


@kernel()
def gather_slices(sums: Floats, spans: Array, origin: int, first: int, out: Floats) -> None:
    """Out of `sums`, which starts at slice `origin`, into out[slice, row, column]."""
    for y in range(out.shape[1]):
        for left in range(0, out.shape[2], 32):
            for k in range(len(out)):
                for x in range(np.uint32(left), np.uint32(min(left + 32, out.shape[2]))):
                    inside = (spans[0, y, x] <= first + k) & (first + k < spans[1, y, x])
                    out[k, y, x] = sums[y, x, np.uint32(first + k - origin)] if inside else 0
