"""Filters that split the lines of an image into detail and the smooth rest."""

from typing import Literal

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.preprocess.air import quantile
from fdkcli.system.tasks import BAND_PIXELS

SMOOTH = np.array([-1, 4, 10, 4, -1]) / 16  # keeps cubics, so a slope or a bend is not detail
BLUR = np.array([1, 2, 2, 2, 1]) / 8
SHARPEN = np.array([-1, 0, 6, 0, -1]) / 4  # undoes what BLUR does to a bend
BEND = np.array([0, 1, -2, 1, 0])
WHITE_DETAIL = 0.523, 0.387, 0.279, 0.198, 0.140, 0.099  # what unit white noise leaves in each octave
MEDIAN_OF_NORMAL = 0.674  # of its size
FEWEST_PIXELS = 8  # of a line that has detail to tell from its shape
# The limits at strength 1, in attenuation: the pattern's deviation, a lone pixel, and a lone column.
MOST_DEVIATION, MOST_PIXEL, MOST_COLUMN = 0.03, 0.3, 0.06
# A spike exceeds the pattern's deviation, and the roughness around it less the pattern's share of that, so many times.
SPIKE_DEVIATIONS, SPIKE_ROUGHNESSES, PATTERN_ROUGHNESS = 3, 7, 0.75
TILE_LINES, TILE_PIXELS = 16, 48  # over which the usual detail is measured: several times the width of a wall's
FACE_PIXELS = 15  # detail that runs on for half of this many is a level face

Ends = Literal["even", "odd"]  # a line is mirrored at its ends; odd ends carry its slope on


def without_level_faces(detail: Floats) -> Floats:
    """What runs along a row belongs to the object, or at least makes no ring."""
    return detail - filtered(filtered(ranked(detail, FACE_PIXELS, FACE_PIXELS // 2 + 1), BLUR), BLUR, 2)


def white_deviation(lines: Floats) -> float:
    """Of the white noise that would leave as much of the finest detail."""
    some = lines[:: max(lines.size // BAND_PIXELS, 1)]
    # A low quantile, because the object adds to the detail in part of the image. That of a unit normal is 0.454.
    return quantile(np.abs(some - filtered(some, SMOOTH))[:, 2:-2], 0.35) / 0.454 / WHITE_DETAIL[0]


def weak_part(detail: Floats, power: Floats) -> Floats:
    """Nearly all of the detail where its relative power is under 1, and nearly none above."""
    return detail / (1 + power * power * power)


def spikes(lines: Floats, deviation: float, most: float) -> Floats:
    """Peaks and dips of one or two pixels, in surroundings that are smooth without them."""
    clean = without_spikes(lines)
    spike = lines - clean
    size = np.abs(spike)
    # An edge of the object bends what is left, or leaves more than two pixels over.
    roughness = np.maximum(ranked(np.abs(filtered(clean, BEND, 1, "odd")), 7, 1) / 2, ranked(size, 7, 3))
    least = np.maximum(SPIKE_ROUGHNESSES * (roughness - PATTERN_ROUGHNESS * deviation), SPIKE_DEVIATIONS * deviation)
    return np.where((size > least) & (size < most), spike, 0)


def without_spikes(lines: Floats) -> Floats:
    clean = median_of_five(lines)
    for _ in range(2):  # a median is blind on a slope, so take the slope off
        trend = filtered(filtered(clean, BLUR, 1, "odd"), SHARPEN, 1, "odd")
        clean = trend + median_of_five(lines - trend)
    return clean


def usual_size(detail: Floats, tile_lines: int = TILE_LINES) -> Floats:
    """At each pixel, the median size of the detail in its tile."""
    (lines, width), size = detail.shape, np.abs(detail)
    down, across = max(lines // tile_lines, 1), max(width // TILE_PIXELS, 1)
    height, length = lines // down, width // across
    tiles = size[: down * height, : across * length].reshape(down, height, across, length).swapaxes(1, 2)
    medians = np.sort(tiles.reshape(down, across, -1))[..., height * length // 2]
    in_rows = medians[np.minimum(np.arange(lines) // height, down - 1)]
    return in_rows.take(np.minimum(np.arange(width) // length, across - 1), axis=1)


def filtered(lines: Floats, taps: Array, step: int = 1, ends: Ends = "even") -> Floats:
    """Five symmetric taps, `step` apart."""
    a, b, c, d, e = _neighbours(lines, 2, step, ends)
    return float(taps[0]) * (a + e) + float(taps[1]) * (b + d) + float(taps[2]) * c


def ranked(lines: Floats, width: int, rank: int) -> Floats:
    """The greatest value in each pixel's window for rank 1, the next for 2, and so on. Far quicker than a sort."""
    greatest: list[Floats] = []
    for value in _neighbours(lines, width // 2):
        for place, held in enumerate(greatest):
            greatest[place], value = np.maximum(held, value), np.minimum(held, value)
        greatest = [*greatest, value][:rank]
    return greatest[-1]


def median_of_five(lines: Floats, axis: int = -1) -> Floats:
    """The running median, in half the steps that `ranked` takes."""
    a, b, c, d, e = _neighbours(lines, 2, axis=axis)
    low, high = np.maximum(np.minimum(a, b), np.minimum(d, e)), np.minimum(np.maximum(a, b), np.maximum(d, e))
    return np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), c))


def _neighbours(lines: Floats, reach: int, step: int = 1, ends: Ends = "even", axis: int = -1) -> list[Floats]:
    """The lines, moved by each number of steps within reach."""
    padded = _mirrored(lines.swapaxes(0, axis), reach * step, ends)
    return [padded[k * step : k * step + lines.shape[axis]].swapaxes(0, axis) for k in range(2 * reach + 1)]


def _mirrored(values: Floats, more: int, ends: Ends) -> Floats:
    """At both ends of the first axis. `np.pad` would take as long as the filter, but can mirror more than once."""
    if more >= len(values):
        return np.pad(values, [(more, more)] + [(0, 0)] * (values.ndim - 1), "reflect", reflect_type=ends)
    before, after = values[more:0:-1], values[::-1][1 : more + 1]
    if ends == "odd":
        before, after = 2 * values[:1] - before, 2 * values[-1:] - after
    padded = np.empty_like(values, shape=(len(values) + 2 * more, *values.shape[1:]))  # laid out as they are
    return np.concatenate([before, values, after], out=padded)
