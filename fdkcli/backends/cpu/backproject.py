"""Back-projection on the CPU: the order of the work.

A task is RUN slices of a tile. It takes the views a group at a time, and walks the tile to and fro in lines that
follow the rays, so that a column finds most of its pixels where the one before left them. Tasks lie on the whole
volume's lattice, so a voxel is rounded alike in any slab.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.backends.cpu import simd
from fdkcli.backends.cpu.column import BLOCKS, ENTRY, GROUP, RUN, Tables, Window, add_column
from fdkcli.backends.cpu.entries import LOCAL_SIZE, fill_entry, localise
from fdkcli.backends.cpu.layout import BLOCK, TILE, tile_start
from fdkcli.backends.cpu.lookahead import find_patches, prefetch_share
from fdkcli.backends.cpu.simd import LANES, helper, item, kernel

TABLE_SIZE = TILE * ENTRY
_NEIGHBOURS = 4  # tiles a side that follow each other, since they share pixels


def tasks_for(spans: Array, slab: range) -> Array:
    """[task, 3]: the first column, row and slice of each, for the tiles that have work in them."""
    ys, xs = (np.arange(0, side, TILE) for side in spans.shape[1:])
    y, x = np.nonzero(np.maximum.reduceat(np.maximum.reduceat(spans[1], xs, axis=1), ys) > slab.start)
    order = np.lexsort((x // _NEIGHBOURS, y // _NEIGHBOURS))
    z = np.arange(slab.start // RUN * RUN, slab.stop, RUN)[:, None]
    return np.stack(np.broadcast_arrays(TILE * x[order], TILE * y[order], z), axis=-1).reshape(-1, 3).astype(np.int64)


@helper
def _own_blocks(spans: Array, x: int, y: int, z: int, slab: range) -> tuple[int, int]:
    """Of the run from slice z, the first block that a column needs and the one past its last."""
    _, rows, columns = spans.shape
    if x >= columns or y >= rows:
        return 0, 0
    top = max(item(spans, y * columns + x), slab.start, z) - z
    bottom = min(item(spans, (rows + y) * columns + x), slab.stop, z + RUN) - z
    return (top // LANES, (bottom + LANES - 1) // LANES) if top < bottom else (0, 0)


@helper
def _add_line(
    window: Window, tables: Tables, count: int, sums: Floats, line: Array, ahead: tuple[Floats, Array], turn: int
) -> None:
    """line[column] is the index of its sums, and its own blocks."""
    for i in range(TILE):
        prefetch_share(window, ahead[0], ahead[1], turn + i)
        for block in range(BLOCKS):
            simd.prefetch(sums, item(line, 3 * i + 3) + block * BLOCK, True)
        blocks = range(item(line, 3 * i + 1), item(line, 3 * i + 2))
        if blocks.start < blocks.stop:
            add_column(window, tables, range(i * ENTRY, i * ENTRY + count), sums, item(line, 3 * i), blocks)


@cache
def backprojector(vectors: int, shared: int) -> Callable[..., None]:
    @kernel(vectors, shared)
    def add_tasks(
        filtered: Floats,
        matrices: Floats,
        first_row: int,
        spans: Array,
        sums: Floats,
        slices: tuple[int, int],
        tasks: Array,
        counter: Array,
        table: Floats,
    ) -> None:
        """Each thread runs this, with a `table` of its own, and takes tasks until none is left."""
        window, slab, integers = Window(vectors, shared), range(slices[0], slices[1]), table.view(np.int32)
        local, starts = np.empty(LOCAL_SIZE, np.float32), np.empty(2 * GROUP, np.int32)
        patches, line = np.empty((GROUP, 3), np.int64), np.empty((TILE + 1, 3), np.int64)
        number, line[TILE, 0] = simd.take_number(counter), 0
        while number < len(tasks):
            corner, following = tasks[number], simd.take_number(counter)
            x0, y0, z = corner[0], corner[1], corner[2]
            first_sum = tile_start(sums, y0, x0) + (z // LANES - slab.start // LANES) * BLOCK
            for first in range(0, len(matrices), GROUP):
                count, tables = min(GROUP, len(matrices) - first), (filtered[first:], table, integers)
                then = first + GROUP if first + GROUP < len(matrices) else 0
                next_corner = corner if then else tasks[min(following, len(tasks) - 1)]
                find_patches(matrices[then:], next_corner, slab, first_row, filtered.shape, patches)
                localise(matrices[first:], corner, first_row, filtered.shape, local, starts)
                along_y = abs(matrices[first + count // 2, 2, 1]) > abs(matrices[first + count // 2, 2, 0])
                for across in range(TILE):
                    for i in range(TILE):  # all entries first, so that their long chains of arithmetic overlap
                        along = TILE - 1 - i if across & 1 else i
                        x, y = (across, along) if along_y else (along, across)
                        top, bottom = _own_blocks(spans, x0 + x, y0 + y, z, slab)
                        line[i, 0], line[i, 1], line[i, 2] = first_sum + (y * TILE + x) * LANES, top, bottom
                        if bottom:
                            fill_entry(window, tables, i * ENTRY, local, starts, x, y)
                    _add_line(window, tables, count, sums, line, (filtered[then:], patches), across * TILE)
            number = following

    return add_tasks
