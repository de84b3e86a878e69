"""Weighting on the GPU. Arrays are [view, row, column] for one chunk of views, and a thread owns a few pixels.

A grid's z is the view within the chunk. `first` is the chunk's first view in the scan.
"""

import math

from numpy import float32

from fdkcli.arrays import Array, Floats
from fdkcli.backends import pixels
from fdkcli.backends.base import CUT_OFF, FLOORED, NON_FINITE, SPOTS
from fdkcli.backends.cuda.runtime import cuda, kernel
from fdkcli.backends.pixels import DARK, FLAT, FLAT_CHANGE, INFINITY, ONE, ZERO, Band, is_finite

ROWS_A_THREAD = 4


@kernel()
def attenuate(stored: Array, maps: Floats, drift: Floats, first: int, band: Band, out: Floats, tally: Array) -> None:
    c, top, view = cuda.grid(3)
    if c >= out.shape[2]:
        return
    blend, shift = drift[first + view, 0], drift[first + view, 1]
    for r in range(top * ROWS_A_THREAD, min((top + 1) * ROWS_A_THREAD, out.shape[1])):
        row, value = band.stored_first + r, float32(stored[view, r, c])
        p = value - maps[DARK, row, c]
        if not is_finite(value):
            cuda.atomic.add(tally, (NON_FINITE, row), 1)
        elif band.take_log and is_finite(p):
            if p <= ZERO:
                cuda.atomic.add(tally, (FLOORED, row), 1)
            ratio = (maps[FLAT, row, c] + blend * maps[FLAT_CHANGE, row, c]) / max(p, band.floor)
            p = float32(math.log(ratio)) if ratio > ZERO else INFINITY
        out[view, r, c] = p + shift


@kernel()
def clean(images: Floats, hardening: Floats, band: Band, out: Floats, tally: Array) -> None:
    """Crops, repairs, corrects beam hardening and bins."""
    c, top, view = cuda.grid(3)
    if c >= out.shape[2]:
        return
    image, binning = images[view], band.binning
    for r in range(top * ROWS_A_THREAD, min((top + 1) * ROWS_A_THREAD, out.shape[1])):
        total = ZERO
        for row in range(band.crop_row + r * binning, band.crop_row + (r + 1) * binning):
            for column in range(band.crop_column + c * binning, band.crop_column + (c + 1) * binning):
                p = image[row, column]
                bad = not is_finite(p)
                if (
                    not bad
                    and band.spot_threshold < INFINITY
                    and pixels.is_spot(image, row, column, band.spot_threshold)
                ):
                    cuda.atomic.add(tally, (SPOTS, band.stored_first + row), 1)
                    bad = True
                total += pixels.hardened(pixels.repaired(image, row, column) if bad else p, hardening)
        out[view, r, c] = total * (ONE / float32(binning * binning))


@kernel()
def resample(images: Floats, to_real: Floats, first: int, band: Band, out: Floats) -> None:
    c, top, view = cuda.grid(3)
    if c >= out.shape[2]:
        return
    for r in range(top * ROWS_A_THREAD, min((top + 1) * ROWS_A_THREAD, out.shape[1])):
        column, row = pixels.real_place(to_real[first + view], float32(c), float32(band.upright_first + r))
        out[view, r, c] = pixels.bilinear(images[view], band.binned_first, column, row)


@kernel()
def fit_edges(images: Floats, to_real: Floats, first: int, band: Band, edges: Floats, tally: Array) -> None:
    """A thread owns a row. edges[view, row] is the column, value and room of its left edge, then of its right."""
    r, _, view = cuda.grid(3)
    if r >= edges.shape[1]:
        return
    row = band.upright_first + r
    values = images[view, min(max(row - band.image_first, 0), images.shape[1] - 1)]
    start, end = pixels.measured_columns(to_real[first + view], row, images.shape[2], band)
    left, left_room = pixels.fit_edge(values, start, end, band)
    right, right_room = pixels.fit_edge(values, end, start, band)
    if 0 <= row < band.upright_rows and pixels.is_cut_off(left, right, band):
        cuda.atomic.add(tally, (CUT_OFF, row), 1)
    if not band.extend:
        left = right = ZERO
    fit = edges[view, r]
    fit[0], fit[1], fit[2], fit[3], fit[4], fit[5] = float32(start), left, left_room, float32(end), right, right_room


@kernel()
def weigh(
    images: Floats,
    edges: Floats,
    by_view: Floats,
    by_column: Floats,
    window: Floats,
    first: int,
    band: Band,
    lines: Floats,
) -> None:
    """Extends the rows that are cut off, and weights each ray."""
    place, top, view = cuda.grid(3)
    if place >= lines.shape[2]:
        return
    weight, slope = pixels.ray_weight(by_view[first + view], by_column, window, place), by_column[0, place]
    column = place - band.line_start
    for r in range(top * ROWS_A_THREAD, min((top + 1) * ROWS_A_THREAD, lines.shape[1])):
        row, fit = band.upright_first + r, edges[view, r]
        if fit[0] <= float32(column) <= fit[3]:
            p = images[view, min(max(row - band.image_first, 0), images.shape[1] - 1), column]
        else:
            side = 0 if float32(column) < fit[0] else 3
            p = fit[side + 1]
            if p > ZERO:
                p = pixels.extension(column, int(fit[side]), p, fit[side + 2], band)
        lines[view, r, place] = p * (weight * pixels.cosine(slope, row, band))
