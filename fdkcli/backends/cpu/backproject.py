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

WINDOWS = (LANES, LANES * 3 // 2, 2 * LANES, 4 * LANES)  # in rows
PAD = WINDOWS[-1]  # rows of zeros above each column, which are also below the one before
SPARE_COLUMNS = 4  # of zeros: one on the left, and three on the right
RUN = 512  # slices that share an origin: float32 places stay precise, and the same in every slab
GROUP = 16  # views whose set-up is computed side by side
BLOCKS = RUN // LANES
TILE = 16  # columns a side: a group's views of it stay in the second-level cache
_LEFT, _RIGHT, _STEP, _TOP, _BOTTOM = (k * GROUP for k in range(12, 17))  # in `local`, after the matrices' entries
Tables = tuple[Floats, Floats, Array, Floats]  # a group's views, `local`, and each window's offset and fraction


def window_for(rows_per_slice: float) -> int:
    """0 where only the general kernel is right."""
    fitting = (rows for rows in WINDOWS if (LANES - 1) * rows_per_slice < rows - 2.01)
    return 0 if simd.PATH == "portable" else next(fitting, 0)


@helper
def _blend(views: Floats, at: int, size: int, left: Vector, right: Vector) -> Vector:
    return load(views, at) * left + load(views, at + size) * right


@helper
def _sample(window: int, views: Floats, at: int, size: int, left: Vector, right: Vector, row: Vector) -> Vector:
    upper = whole(row)
    lower, low = upper + splat(1), _blend(views, at, size, left, right)
    if window == LANES:
        near, far = simd.pick(low, upper), simd.pick(low, lower)
    else:
        if window < 2 * LANES:
            high = simd.blend_half(views, at + LANES, at + size + LANES, left, right)
        else:
            high = _blend(views, at + LANES, size, left, right)
        near, far = simd.pick_two(low, high, upper), simd.pick_two(low, high, lower)
        if window > 2 * LANES:
            low, high = (
                _blend(views, at + 2 * LANES, size, left, right),
                _blend(views, at + 3 * LANES, size, left, right),
            )
            past = splat(2 * LANES)
            near = simd.from_lane(upper, past, near, simd.pick_two(low, high, upper - past))
            far = simd.from_lane(lower, past, far, simd.pick_two(low, high, lower - past))
    return near + fraction(row) * (far - near)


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
            place = clamp(row + step * splat(float32(j * LANES)), low, high)
            above = simd.floor(place)
            store(offsets, j * GROUP + k, start + whole(above))
            store(fractions, j * GROUP + k, place - above)


@helper
def _term(window: int, tables: Tables, block: int, k: int) -> Vector:
    views, local, offsets, fractions = tables
    left, right = splat(item(local, _LEFT + k)), splat(item(local, _RIGHT + k))
    row = splat(item(local, _STEP + k)) * simd.lane_numbers() + splat(item(fractions, block * GROUP + k))
    return _sample(window, views, item(offsets, block * GROUP + k), views.shape[2], left, right, row)


@helper
def _add_column(window: int, tables: Tables, count: int, sums: Floats, start: int, blocks: range) -> None:
    """Four blocks of voxels at a time stay in registers while the group's views are added."""
    j = blocks.start
    while j + 4 <= blocks.stop:
        at = start + j * LANES
        a, b, c, d = load(sums, at), load(sums, at + LANES), load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
        for k in range(count):
            a, b = a + _term(window, tables, j, k), b + _term(window, tables, j + 1, k)
            c, d = c + _term(window, tables, j + 2, k), d + _term(window, tables, j + 3, k)
        store(sums, at, a)
        store(sums, at + LANES, b)
        store(sums, at + 2 * LANES, c)
        store(sums, at + 3 * LANES, d)
        j += 4
    for rest in range(j, blocks.stop):
        total = load(sums, start + rest * LANES)
        for k in range(count):
            total = total + _term(window, tables, rest, k)
        store(sums, start + rest * LANES, total)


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
