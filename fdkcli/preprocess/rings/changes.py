"""Finds gains that change during the scan, and so make rings over only a part of the turn.

Such a change follows one of the `courses`, and is of one of two kinds:

- lone: a few pixels or columns side by side change alike, and those beside them take no part;
- widespread: most pixels follow the same course, each by its own amount.

Arrays are [period, line, column], where a line is a row, or the mean of a strip of rows.
Each strip is judged by itself.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.preprocess.rings.courses import MOST_MISFIT, PERIODS, TINY, Periods, power
from fdkcli.preprocess.rings.detail import BLUR, MEDIAN_OF_NORMAL, SMOOTH, WHITE_DETAIL, filtered, usual_size, weak_part

LEAST_POWER = PERIODS * 0.001**2  # a change of less than this RMS, in attenuation, makes no visible ring
WHITE_BEND = 6  # the power that unit white noise leaves in a second difference

WIDEST, FLANK = 5, 3  # pixels of a lone change, and on each side of it, which show the object there
INSIDE, FLANKS = slice(FLANK, -FLANK), np.r_[:FLANK, -FLANK:0]  # of a window that holds both
# A suspect's variance is so many times what its steps from period to period suggest, and the usual variance nearby.
SUSPECT_TIMES = 1.7  # noise gives 1 ± 0.3
CLEAR_NOISES = 6  # by which a lone change must stand out. Among millions of pixels, noise alone reaches 5
SLOW_TIMES = 5  # that slow changes nearby count against it: layers that are wound round the axis make many
NOISE_SLACK = 1.5  # times its usual power, that noise may have by chance
# Up to so many times the noise's power, the object's traces are excused like noise. In a single row a grain that turns
# back would then pass for a change.
AS_NOISE_IN_ROWS, AS_NOISE_IN_STRIPS = 1, 4
QUIET_TIMES = 6  # that a lone change exceeds its flanks' share in it. The tangent to an arc of the object has a tail
ALIKE_SHARE = 0.5  # of the greatest change in a band, that each of its pixels has
AXIS_PIXELS = 2  # within this of the axis, a wire hardly moves, and looks like a change of gain
# Opposite rays show the same if they correlate this well, and have this share of the size: sampling may halve it.
OPPOSITE_CORRELATION, OPPOSITE_SHARE = 0.63, 0.1

VOTING_PIXELS = 2048  # that are enough to show a widespread course
LEAST_VOTE = 0.1  # their mean agreement with it. Noise gives 1 / PERIODS
DOMINANT_TIMES = 2.5  # that it outweighs the next course. The object's come in like pairs, as a cosine and a sine
OCTAVES = 4  # in which it is taken off. Coarser ones hold the object's own shape
# A pixel's amount is the detector's while it is within the first so many times the usual amount nearby, and while what
# the course leaves of the pixel's changes is within the second.
MARGIN, UNREST_MARGIN = 3.5, 2


def changes_in_strips(means: Floats, periods: Periods, mirrors: Array) -> tuple[Floats, Floats]:
    """[period, strip, row, column]: what single pixels change by; and with one row, what whole columns do.

    Each has a mean of 0 over time. In each strip, a column and its mirror image about the axis add up to its `mirrors`.
    """
    mean = means.mean(axis=0)
    lines = means - mean
    lines[:, ~np.isfinite(mean)] = 0
    mean, width = np.nan_to_num(mean, posinf=0, neginf=0), means.shape[-1]
    columns = lines.mean(axis=2, keepdims=True)
    lines -= columns  # and with them go the upright walls

    def along(strips: Floats, mean: Floats, as_noise: float) -> Floats:
        as_lines = strips.reshape(PERIODS, -1, width), mean.reshape(-1, width)
        return _changes_along(*as_lines, periods, mirrors, as_noise).reshape(strips.shape)

    by_pixel = along(lines, mean, AS_NOISE_IN_ROWS)
    columns -= by_pixel.mean(axis=2, keepdims=True)
    return by_pixel, along(columns, mean.mean(axis=1), AS_NOISE_IN_STRIPS)


def _changes_along(lines: Floats, mean: Floats, periods: Periods, mirrors: Array, as_noise: float) -> Floats:
    """It takes them off `lines`."""
    found, height = np.zeros(lines.shape, np.float32), lines.shape[1] // len(mirrors)
    for strip, course in _widespread_courses(lines, height, periods):
        own = slice(strip * height, (strip + 1) * height)
        found[:, own] = _widespread(lines[:, own], course)
        lines[:, own] -= found[:, own]
    line, first, noises = _suspects(lines, height)
    mirror = mirrors[line // height]
    is_open = ~_seen_opposite(lines, line, first, periods, mirror) & (first >= FLANK)
    for width in range(1, WIDEST + 1) if is_open.any() else ():
        last = first + width - 1
        is_off_axis = (last + AXIS_PIXELS < mirror / 2) | (first - AXIS_PIXELS > mirror / 2)
        tried = is_open & is_off_axis & (last + FLANK < lines.shape[2])
        rows, columns = line[tried, None], first[tried, None] + np.arange(-FLANK, width + FLANK)
        rest = lines[:, rows, columns] @ _beyond_flanks(width)
        if not (kept := _stands_out(rest)).any():
            continue
        rows, columns = rows[kept], columns[kept]
        is_lone, change = _lone(rest[:, kept], mean[rows, columns], noises[:, tried][:, kept], periods, as_noise)
        at = slice(None), rows[is_lone], columns[is_lone, INSIDE]
        found[at] += change[:, is_lone]
        lines[at] -= change[:, is_lone]
    return found


def _widespread_courses(lines: Floats, height: int, periods: Periods) -> Iterator[tuple[int, Floats]]:
    """The strips that have one. It is the first principal component of the fine detail, with a vote a pixel."""
    strips = lines.reshape(PERIODS, -1, height, lines.shape[2])
    votes = np.diff(strips[:, :, :: -(-strips[0, 0].size // VOTING_PIXELS)], 2).reshape(*strips.shape[:2], -1)
    votes /= np.sqrt(power(votes) + LEAST_POWER)
    weights, components = np.linalg.eigh(np.einsum("psi,qsi->spq", votes, votes) / votes.shape[2])
    for strip in np.flatnonzero(weights[:, -1] > np.maximum(DOMINANT_TIMES * weights[:, -2], LEAST_VOTE)).tolist():
        course = periods.best_courses(components[strip, :, -1:])[:, 0]
        if np.square(course @ components[strip, :, -1]) >= 1 - MOST_MISFIT:
            yield strip, course


def _widespread(lines: Floats, course: Floats) -> Floats:
    rest, amounts = lines, np.zeros_like(lines[0])
    for octave in range(OCTAVES):
        smooth = filtered(rest, SMOOTH, 2**octave, "odd")
        detail, rest = rest - smooth, smooth
        own = np.einsum("p,plc->lc", course, detail)
        if not octave:
            deviation = usual_size(own) / np.float32(MEDIAN_OF_NORMAL * WHITE_DETAIL[0])
        usual = np.square(deviation * np.float32(WHITE_DETAIL[octave])) + TINY
        unrest = np.maximum(power(detail) - own**2, 0) / (PERIODS - 2)
        amounts += weak_part(own, (filtered(own**2, BLUR, 2**octave) / MARGIN**2 + unrest / UNREST_MARGIN**2) / usual)
    return course[:, None, None] * amounts


def _suspects(lines: Floats, height: int) -> tuple[Array, Array, Floats]:
    """The lines and columns whose fine detail changes slowly; and around them, the variances of quick and of all
    changes. The first is mostly noise."""
    bends = np.diff(lines, 2)
    whole, quick = power(bends), power(np.diff(bends, axis=0)) / 2
    usual = np.array([usual_size(quick, height), usual_size(whole, height)])
    line, column = np.nonzero(whole > np.maximum(SUSPECT_TIMES * np.maximum(quick, usual[1]), LEAST_POWER))
    return line, column + 1, usual[:, line, column] / (WHITE_BEND * (PERIODS - 1))


def _seen_opposite(lines: Floats, line: Array, column: Array, periods: Periods, mirror: Array) -> Array:
    """Whether the rays that run the other way, half a turn later, show the same as these pixels."""
    if periods.opposite is None:
        return np.zeros(len(line), bool)

    def bends(columns: Array) -> Floats:
        places = np.clip(columns[..., None] + [-1, 0, 1], 0, lines.shape[2] - 1)
        return np.diff(lines[:, line[:, None, None], places], 2)[..., 0]

    own, others = bends(column[:, None]), bends((mirror - column)[:, None] + [-1, 0, 1])[periods.opposite]
    least = np.maximum(OPPOSITE_CORRELATION * np.sqrt(power(own) * power(others)), OPPOSITE_SHARE * power(own))
    return (np.abs((own * others).sum(axis=0)) > least).any(axis=1)


def _stands_out(rest: Floats) -> Array:
    """A quick test that every lone change passes, and that spares most strips the slow one."""
    powers = power(rest) / power(_beyond_flanks(rest.shape[2] - 2 * FLANK))
    return powers[:, INSIDE].min(axis=1) > SUSPECT_TIMES * powers[:, FLANKS].mean(axis=1)


def _lone(rest: Floats, means: Floats, noises: Floats, periods: Periods, as_noise: float) -> tuple[Array, Floats]:
    """Which windows hold a lone change, and what that is. `rest` is [period, window, pixel], beyond the flanks."""
    beyond = _beyond_flanks(rest.shape[2] - 2 * FLANK)
    shares = power(beyond)  # of white noise's power, that each pixel is left with
    course = periods.best_courses(rest[:, :, INSIDE].mean(axis=2))
    amounts = np.einsum("pw,pwc->wc", course, rest)
    misfits = power(rest - course[:, :, None] * amounts) / shares
    sizes = amounts[:, INSIDE] * np.sign(amounts[:, FLANK, None])
    size, (noise, whole) = np.square(sizes.min(axis=1)), noises
    unrest = np.maximum(misfits[:, FLANKS].mean(axis=1) / (PERIODS - 2), noise)
    slack = NOISE_SLACK * np.minimum(unrest, as_noise * noise)

    chance = shares[FLANK] * np.maximum(unrest, SLOW_TIMES * (whole - noise))
    is_clear = size > np.maximum(CLEAR_NOISES**2 * chance, LEAST_POWER)
    is_even = sizes.min(axis=1) > ALIKE_SHARE * sizes.max(axis=1)
    keeps_course = misfits[:, INSIDE].mean(axis=1) - PERIODS * slack < MOST_MISFIT * size / shares[FLANK]
    is_alone = QUIET_TIMES**2 * (np.square(amounts[:, FLANKS]).mean(axis=1) - slack) < size
    is_off_walls = np.square(means @ beyond)[:, FLANKS].mean(axis=1) < size / PERIODS  # which are rough in the mean
    return is_clear & is_even & keeps_course & is_alone & is_off_walls, course[:, :, None] * amounts[:, INSIDE]


@cache
def _beyond_flanks(width: int) -> Floats:
    """The matrix that takes off a window the parabola through its flanks."""
    length = width + 2 * FLANK
    places, fitted = np.vander(np.linspace(-1, 1, length), 3), np.zeros((length, length))
    fitted[FLANKS] = (places @ np.linalg.pinv(places[FLANKS])).T
    return (np.eye(length) - fitted).astype(np.float32)
