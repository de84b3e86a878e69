"""How far the picture moved between two whole views, beyond what the turn and the geometry account for.

A displacement is (right, down) in pixels. Each is 0 unless a shift plainly explains the change.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fdkcli.arrays import Array, Floats, clip_in_place
from fdkcli.diagnose.evidence.sinogram import OPAQUE, axis_in_views
from fdkcli.io.scan import Scan
from fdkcli.preprocess.flat_field import FlatField
from fdkcli.system.tasks import Tasks

LEAST_LEAP_PX = 0.6  # between neighbours, beyond what the turn itself moves
LEAP_SPREADS = 5  # by which a leap stands out from the scatter of the steps beside it
EXPLAINED = 0.25  # the most that is left of a change, in mean square, once the shift is undone
BEYOND_NOISE = 6  # a leap's change, in mean square, against what the best shift leaves of the steps beside it
CONTRAST = 10  # of a profile, in variance, against the misfit that its best shift leaves
FEWEST_PIXELS = 16  # in a profile
SLIGHT_PX = 1  # up to which a shift changes a smoothed picture in proportion
SMOOTHINGS, PIXELS_A_SAMPLE = 6, 20  # a binomial blur of 1.2 pixels, and those that then share their noise
STANDARD_ERRORS = 4
EVEN_STEPS = 0.1  # the share by which the steps between four views may differ


def picture(scan: Scan, flat_field: FlatField, stored: Array, view: int) -> Floats:
    rows, columns = scan.cropped()
    p = flat_field.attenuation(stored, view)[rows.start : rows.stop, columns.start : columns.stop]
    return clip_in_place(p, high=OPAQUE)


def between_repeats(scan: Scan, pictures: Sequence[Floats], views: Sequence[int]) -> Floats:
    """Of two views at the same angle."""
    expected = _expected(scan, *views)
    moved = np.array([_leap_of(*each) for each in zip(*map(_profiles, pictures), expected)])
    if max(np.abs(moved).max(), np.abs(expected).max()) < SLIGHT_PX and (slight := _slight_shift(*pictures)).any():
        return slight - expected
    return moved


def between_neighbours(scan: Scan, flat_field: FlatField, four: Array, tasks: Tasks) -> Floats:
    """From the second to the third of four views, which must be evenly spaced."""
    steps = (np.diff(scan.angles_deg()[four]) + 180) % 360 - 180
    if np.ptp(steps) > EVEN_STEPS * abs(steps[0]):
        return np.zeros(2)

    def profiles_of(view: int) -> list[Floats]:
        return _profiles(picture(scan, flat_field, scan.views.read(view), view))

    pixels = scan.views.rows * scan.views.columns
    profiles = list(tasks.each(profiles_of, four.tolist(), 20 * pixels))
    expected = np.array([_expected(scan, *pair) for pair in pairwise(four)])
    return np.array([_leap_among(*each) for each in zip(zip(*profiles), expected.T)])


def in_words(moved: Floats) -> str:
    right, down = moved
    ways = [(right, "right" if right > 0 else "left"), (down, "down" if down > 0 else "up")]
    return " and ".join(f"{abs(shift):.1f} pixels {way}" for shift, way in ways if abs(shift) >= 0.1)


def _expected(scan: Scan, before: int, after: int) -> Floats:
    """How far the geometry itself moves the picture, by shifts or vectors."""
    return np.diff(axis_in_views(scan.geometry.take(np.array([before, after]))))[:, 0]


def _slight_shift(before: Floats, after: Floats) -> Floats:
    """By least squares on the gradients of both pictures, which see the small detail that profiles average out."""
    if min(before.shape) < FEWEST_PIXELS:
        return np.zeros(2)
    pair = np.array([before + after, after - before])
    for _ in range(SMOOTHINGS):
        pair = pair[:, 1:] + pair[:, :-1]
        pair = pair[:, :, 1:] + pair[:, :, :-1]
    down, right = np.gradient(pair[0] / 2)
    known = np.isfinite(down + right + pair[1])
    if known.sum() < FEWEST_PIXELS**2:
        return np.zeros(2)
    slopes, change = (
        each - each.mean(axis=-1, keepdims=True) for each in (np.array([right[known], down[known]]), pair[1][known])
    )
    freedom = np.linalg.pinv(slopes @ slopes.T)
    shift = -freedom @ (slopes @ change)
    error = np.sqrt(PIXELS_A_SAMPLE * np.var(change + shift @ slopes) * np.diag(freedom))
    return np.where(np.abs(shift) > STANDARD_ERRORS * error, shift, 0)


def _profiles(picture: Floats) -> list[Floats]:
    """The mean of each column, and that of each row, smoothed. Those with many bad pixels are bridged."""
    known = np.isfinite(picture)
    if not known.all():
        picture = np.where(known, picture, np.float32(0))
    profiles: list[Floats] = []
    for axis in 0, 1:
        count = known.sum(axis, dtype=np.int32)
        seen = np.flatnonzero(count > count.max() / 2)
        means = picture.sum(axis)[seen] / count[seen]
        if len(seen) < FEWEST_PIXELS:
            profiles.append(np.zeros(0))
            continue
        profile = np.interp(np.arange(len(count)), seen, means)
        profiles.append(np.convolve(profile, np.array([1, 4, 6, 4, 1]) / 16, "valid"))
    return profiles


def _leap_among(four: Sequence[Floats], expected: Floats) -> float:
    """How far the third profile lies from where the turn would have taken the second, or 0 if that is not plain."""
    (one, left_one), (other, left_other) = _shift(*four[:2]), _shift(*four[2:])
    one, other = one - expected[0], other - expected[2]
    if (
        not len(four[1])
        or not _misfits(four[1], four[2], expected[1:2])[0] > BEYOND_NOISE * (left_one + left_other) / 2
    ):
        return 0.0
    # A shift must leave no more than one step of the turn does. Missing views leave more.
    leap = _leap_of(four[1], four[2], expected[1] + (one + other) / 2, 2 * (left_one + left_other))
    return leap if abs(leap) > LEAST_LEAP_PX and abs(leap) > LEAP_SPREADS * abs(one - other) / 2 else 0.0


def _leap_of(before: Floats, after: Floats, expected: float, most_left: float = np.inf) -> float:
    """How much further than expected a profile moved, or 0 where a shift does not explain the change."""
    shift, left = _shift(before, after)
    if np.isnan(shift + expected):
        return 0.0
    whole = float(_misfits(before, after, np.array([expected]))[0])
    return shift - expected if left < min(EXPLAINED * whole, most_left + 0.05 * whole) and whole > 1e-10 else 0.0


def _shift(before: Floats, after: Floats) -> tuple[float, float]:
    """How far a profile moved towards its end, and the misfit that is left. NaN where it is flat, or only noise."""
    if not (len(before) and len(after)):
        return np.nan, np.nan
    best, reach = 0.0, len(before) / 6
    while reach > 0.05:
        trials = best + np.linspace(-reach, reach, 17)
        found = _misfits(before, after, trials)
        best, reach = float(trials[found.argmin()]), reach / 6
    return (best, float(found.min())) if np.var(before) > CONTRAST * found.min() + 1e-10 else (np.nan, np.nan)


def _misfits(before: Floats, after: Floats, shifts: Floats) -> Floats:
    """The variance of the change, with each shift undone. Half of it goes to each, so that both are blurred alike."""
    at, half = np.arange(len(before)), shifts[:, None] / 2
    inside = (at >= np.abs(half)) & (at <= at[-1] - np.abs(half))
    return np.var(np.interp(at + half, at, after) - np.interp(at - half, at, before), axis=1, where=inside)
