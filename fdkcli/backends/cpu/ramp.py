"""Ramp filtering on the CPU. Each vector lane carries one pair of rows through the FFT.

That needs the rows transposed, which is also how the back-projector wants them.
"""

import numpy as np

from fdkcli.arrays import Floats
from fdkcli.backends.butterflies import Complex, merge, scale_pair, split
from fdkcli.backends.cpu.backproject import PAD, SPARE_COLUMNS
from fdkcli.backends.cpu.simd import LANES, helper, item, kernel, load, splat, store, store_transposed

POINT = 2 * LANES  # floats in one point of the transform: the real parts, then the imaginary ones


@helper
def _get(work: Floats, point: int) -> Complex:
    return load(work, point * POINT), load(work, point * POINT + LANES)


@helper
def _put(work: Floats, point: int, value: Complex) -> None:
    store(work, point * POINT, value[0])
    store(work, point * POINT + LANES, value[1])


@helper
def _twiddle(twiddles: Floats, at: int) -> Complex:
    return splat(item(twiddles, at)), splat(item(twiddles, twiddles.shape[1] + at))


@helper
def _pass(work: Floats, twiddles: Floats, quarter: int, forward: bool) -> None:
    for block in range(0, twiddles.shape[1], 4 * quarter):
        for k in range(quarter):
            at = block + k
            outer, inner = _twiddle(twiddles, 2 * quarter + k), _twiddle(twiddles, quarter + k)
            a, b = _get(work, at), _get(work, at + quarter)
            c, d = _get(work, at + 2 * quarter), _get(work, at + 3 * quarter)
            a, b, c, d = split(a, b, c, d, outer, inner) if forward else merge(a, b, c, d, outer, inner)
            _put(work, at, a)
            _put(work, at + quarter, b)
            _put(work, at + 2 * quarter, c)
            _put(work, at + 3 * quarter, d)


@kernel()
def ramp(lines: Floats, spectrum: Floats, twiddles: Floats, work: Floats, first_place: int, out: Floats) -> None:
    """lines[row, place] to out[column, row], inside its zeros. `work` holds POINT floats for each place."""
    rows, length = lines.shape
    for top in range(0, rows, POINT):
        pairs = min(POINT, rows - top) // 2
        for place in range(0, length, LANES):
            for part in range(2):
                start = (top + part) * length + place
                store_transposed(work, place * POINT + part * LANES, POINT, lines, start, 2 * length, pairs)
        quarter = length // 4
        while quarter >= 1:
            _pass(work, twiddles, quarter, True)
            last, quarter = quarter, quarter // 4
        for at in range(0, length, 2):
            first, second = splat(spectrum[at]), splat(spectrum[at + 1])
            a, b = scale_pair(_get(work, at), _get(work, at + 1), first, second, last == 2)
            _put(work, at, a)
            _put(work, at + 1, b)
        while last < length:
            _pass(work, twiddles, last, False)
            last *= 4
        for column in range(len(out) - SPARE_COLUMNS):
            at = (first_place + column) * POINT
            for pair in range(pairs):
                out[column + 1, np.uint32(PAD + top + 2 * pair)] = item(work, at + pair)
                out[column + 1, np.uint32(PAD + top + 2 * pair + 1)] = item(work, at + LANES + pair)
