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
_ENTRIES = 12 * GROUP
_LEFT, _RIGHT, _STEP, _TOP, _BOTTOM = (k * GROUP for k in range(5))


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
        local[_ENTRIES + _TOP + k] = first_row - PAD - origin
        local[_ENTRIES + _BOTTOM + k] = first_row - PAD - origin + shape[2]
        starts[k] = view * shape[1] * shape[2] + origin - first_row + PAD


@helper
def _entry(local: Floats, line: int, k: int, x: Vector, y: Vector) -> Vector:
    at = 4 * line * GROUP + k
    return load(local, at) * x + (load(local, at + GROUP) * y + load(local, at + 3 * GROUP))


@cache
def vector_kernel(window: int) -> Callable[..., None]:
    @kernel(window)
    def add_tile(
        filtered: Floats, matrices: Floats, first_row: int, spans: Array, sums: Floats, slices: Array, tile: Array
    ) -> None:
        """`slices` is where `sums` starts, and the slab's start and stop. `tile` is rows, then columns."""
        size, depth = filtered.shape[2], sums.shape[2]
        local, starts = np.empty(_ENTRIES + 5 * GROUP, float32), np.empty(GROUP, np.int32)
        offsets, fractions = np.empty(BLOCKS * GROUP, np.int32), np.empty(BLOCKS * GROUP, float32)
        for z in range(slices[1] // RUN * RUN, slices[2], RUN):
            for first in range(0, len(matrices), GROUP):
                count, views = min(GROUP, len(matrices) - first), filtered[first:]
                _localise(matrices[first:], tile[2], tile[0], z, first_row, filtered.shape, local, starts)
                for y in range(tile[0], tile[1]):
                    for i in range(tile[3] - tile[2]):
                        x = tile[3] - 1 - i if y & 1 else tile[2] + i  # to and fro, for the cache
                        top, bottom = max(spans[0, y, x], slices[1], z), min(spans[1, y, x], slices[2], z + RUN)
                        if top >= bottom:
                            continue
                        block, stop = (top - z) // LANES, (bottom - z + LANES - 1) // LANES
                        across, along = splat(float32(x - tile[2])), splat(float32(y - tile[0]))
                        for k in range(0, GROUP, LANES):
                            inverse = splat(1.0) / _entry(local, 2, k, across, along)
                            column = _entry(local, 0, k, across, along) * inverse
                            column = clamp(column, splat(0.0), splat(float32(filtered.shape[1] - 3)))
                            row, step = (
                                _entry(local, 1, k, across, along) * inverse,
                                load(local, 6 * GROUP + k) * inverse,
                            )
                            right = fraction(column) * inverse * inverse
                            store(local, _ENTRIES + _LEFT + k, inverse * inverse - right)
                            store(local, _ENTRIES + _RIGHT + k, right)
                            store(local, _ENTRIES + _STEP + k, step)
                            start = whole(column) * splat(size) + load(starts, k)
                            low, high = load(local, _ENTRIES + _TOP + k), load(local, _ENTRIES + _BOTTOM + k)
                            for j in range(block, stop):
                                place = clamp(row + step * splat(float32(j * LANES)), low, high)
                                above = simd.floor(place)
                                store(offsets, j * GROUP + k, start + whole(above))
                                store(fractions, j * GROUP + k, place - above)
                        at = (y * sums.shape[1] + x) * depth + z - slices[0]
                        while block + 4 <= stop:
                            _add_four(window, sums, at + block * LANES, views, local, offsets, fractions, block, count)
                            block += 4
                        for j in range(block, stop):
                            total = load(sums, at + j * LANES)
                            for k in range(count):
                                total = total + _term(window, views, local, offsets, fractions, j, k)
                            store(sums, at + j * LANES, total)

    return add_tile


@helper
def _term(window: int, views: Floats, local: Floats, offsets: Array, fractions: Floats, block: int, k: int) -> Vector:
    left, right = splat(item(local, _ENTRIES + _LEFT + k)), splat(item(local, _ENTRIES + _RIGHT + k))
    row = splat(item(local, _ENTRIES + _STEP + k)) * simd.lane_numbers() + splat(item(fractions, block * GROUP + k))
    return _sample(window, views, item(offsets, block * GROUP + k), views.shape[2], left, right, row)


@helper
def _add_four(
    window: int,
    sums: Floats,
    at: int,
    views: Floats,
    local: Floats,
    offsets: Array,
    fractions: Floats,
    j: int,
    count: int,
) -> None:
    a, b, c, d = load(sums, at), load(sums, at + LANES), load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
    for k in range(count):
        a = a + _term(window, views, local, offsets, fractions, j, k)
        b = b + _term(window, views, local, offsets, fractions, j + 1, k)
        c = c + _term(window, views, local, offsets, fractions, j + 2, k)
        d = d + _term(window, views, local, offsets, fractions, j + 3, k)
    store(sums, at, a)
    store(sums, at + LANES, b)
    store(sums, at + 2 * LANES, c)
    store(sums, at + 3 * LANES, d)


@kernel()
def general_kernel(
    filtered: Floats, matrices: Floats, first_row: int, spans: Array, sums: Floats, slices: Array, tile: Array
) -> None:
    """Right for any step, on any CPU."""
    _, columns, size = filtered.shape
    for view in range(len(matrices)):
        m, image = matrices[view], filtered[view]
        for y in range(tile[0], tile[1]):
            for x in range(tile[2], tile[3]):
                top, bottom = max(spans[0, y, x], slices[1]), min(spans[1, y, x], slices[2])
                if top >= bottom:
                    continue
                inverse = 1 / (m[2, 0] * x + m[2, 1] * y + m[2, 3])
                column = min(max((m[0, 0] * x + m[0, 1] * y + m[0, 3]) * inverse + 1, 0), columns - 3)
                right = float32((column - int(column)) * inverse * inverse)
                left = float32(inverse * inverse) - right
                at = int(column) * size + PAD - first_row
                row, step = (m[1, 0] * x + m[1, 1] * y + m[1, 3]) * inverse + 4, m[1, 2] * inverse
                for z in range(top, bottom):
                    place = min(max(row + step * z, first_row + 2), first_row + size - PAD + 4)
                    upper = at + int(place) - 4
                    near = left * item(image, upper) + right * item(image, upper + size)
                    far = left * item(image, upper + 1) + right * item(image, upper + size + 1)
                    sums[y, x, np.uint32(z - slices[0])] += near + float32(place - int(place)) * (far - near)


@kernel()
def gather_slices(sums: Floats, spans: Array, origin: int, first: int, out: Floats) -> None:
    """Out of `sums`, which starts at slice `origin`, into out[slice, row, column]."""
    for y in range(out.shape[1]):
        for left in range(0, out.shape[2], 32):
            for k in range(len(out)):
                for x in range(np.uint32(left), np.uint32(min(left + 32, out.shape[2]))):
                    inside = (spans[0, y, x] <= first + k) & (first + k < spans[1, y, x])
                    out[k, y, x] = sums[y, x, np.uint32(first + k - origin)] if inside else 0
