"""From a scan to its offset, roll and direction, coarse to fine."""

from dataclasses import dataclass, field, replace

import numpy as np

from fdkcli.align.bands import FEWEST_STRIPS, Map
from fdkcli.align.direction import SIGNS, Verdict, judge_direction
from fdkcli.align.fit import OFFSET, ROLL, Fit, refine
from fdkcli.align.pairs import Circle
from fdkcli.align.search import search
from fdkcli.align.strips import MOST_COLUMNS, MOST_STRIPS, Strips, read_strips
from fdkcli.config.schema import Angles
from fdkcli.corrections.calibration import Calibration
from fdkcli.geometry.orbit import Orbit
from fdkcli.readers.scan import Scan
from fdkcli.workers import Workers

_MOST_VALUES = 6_000_000  # in the strips
_MOST_VIEWS = 360
_MOST_THREADS = 4  # once the views are read; more only wait for each other
_FEWEST_COLUMNS = 8
_SEARCH_COLUMNS = 200
_TRIAL_ROLLS_DEG = (0.0, -4.0, 4.0)
_GOOD_ENOUGH_PX = 0.04
_LEAST_AGREEMENT = 0.6
_WIDEST_OFFSET_PX = 1.0  # uncertainties beyond these leave a value undecided
_WIDEST_ROLL_DEG = 0.5
_UNSEEN_PX = 0.15


@dataclass(frozen=True)
class Value:
    value: float
    uncertainty: float  # 19 errors in 20 are smaller


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A value is None where it was given, or is undecided."""

    offset: Value | None = None
    roll: Value | None = None
    direction: Verdict = field(default_factory=Verdict)
    agreement: float = 0.0
    obstacle: str = ""  # why the offset is undecided


def has_height(scan: Scan) -> bool:
    """Whether there are rows enough to show a roll."""
    return len(scan.cropped()[0]) >= FEWEST_STRIPS


def direction_to_use(angles: Angles, verdict: Verdict) -> str:
    if angles.direction != "auto":
        return angles.direction
    return verdict.better if verdict.decided else angles.scanner_direction or "ccw"


def measure(scan: Scan, calibration: Calibration, threads: int, memory: int) -> Measurement:
    """Estimates what is "auto", and holds the rest. The direction is judged even where it is given."""
    geometry, orbit = scan.config.geometry, scan.config.geometry.orbit()
    rows, columns = scan.cropped()
    if not rows or len(columns) < _FEWEST_COLUMNS:
        return Measurement(obstacle=f"the image in use is only {len(columns)} x {len(rows)} pixels")
    fan = 2 * np.arctan(len(columns) * orbit.pixel_size_mm[0] / 2 / orbit.source_to_detector_mm)
    most = min(_MOST_VALUES // (min(len(rows), MOST_STRIPS) * min(len(columns), MOST_COLUMNS)), _MOST_VIEWS)
    circle = Circle.choose(scan.changed(angles={"direction": "ccw"}).angles_deg(), fan, most)
    if len(circle.views) < 4:
        return Measurement(obstacle="too few views face each other, which takes an arc of 180° or more")
    levels = [read_strips(scan, calibration, circle.views, rows, columns, threads, memory)]
    while levels[0].columns > _SEARCH_COLUMNS:
        levels.insert(0, levels[0].halved())

    free = [OFFSET] * (geometry.axis_offset_px == "auto") + [ROLL] * (geometry.roll_deg == "auto" and has_height(scan))
    with Workers(threads, _MOST_THREADS) as pool:
        # Threads only slow small arrays down.
        spread: Map = pool.map if levels[-1].values.size > 10**6 else map
        angles, unbound = scan.config.angles, None
        if OFFSET not in free:
            # A short scan's wrong direction can make up for an offset that is given a pixel out.
            fit, verdict = _descend(levels, circle, orbit, angles, [OFFSET, *free], spread)
            unbound = verdict if fit.agreement >= _LEAST_AGREEMENT else Verdict()
            angles = angles.model_copy(update={"direction": direction_to_use(angles, unbound)})
        if free:
            fit, verdict = _descend(levels, circle, orbit, angles, free, spread)
        roll = _roll(fit, scan) if ROLL in free else None
        if free == [OFFSET, ROLL] and roll is None:
            fit, verdict = _descend(levels, circle, orbit, angles, [OFFSET], spread)
    found = Measurement(roll=roll, direction=unbound or verdict, agreement=fit.agreement)
    if OFFSET not in free:
        return found
    if fit.agreement < _LEAST_AGREEMENT:
        return Measurement(obstacle="opposite views do not match about any axis within the image")
    if fit.uncertainty[OFFSET] > _WIDEST_OFFSET_PX * levels[-1].pitch:
        return Measurement(obstacle="opposite views share too little detail to place the axis within a pixel")
    return replace(found, offset=Value(round(fit.orbit.axis_offset_px, 2) + 0.0, _round_up(fit.uncertainty[OFFSET], 2)))


def _descend(
    levels: list[Strips], circle: Circle, orbit: Orbit, angles: Angles, free: list[int], spread: Map
) -> tuple[Fit, Verdict]:
    """Both directions are followed until one wins. The result is the surest of the levels."""
    if OFFSET in free:
        orbit = search(levels[0], circle, orbit, _TRIAL_ROLLS_DEG if ROLL in free else (orbit.roll_deg,), spread)
    orbits = dict.fromkeys(SIGNS, orbit)
    history: dict[str, list[Fit]] = {name: [] for name in SIGNS}
    verdict = Verdict()
    for strips in levels:
        for name in orbits:
            history[name].append(refine(strips, circle, orbits[name], SIGNS[name], free, spread))
            orbits[name] = _surest(history[name], free).orbit
        if len(orbits) > 1:
            judged = judge_direction(strips, circle, orbits, spread)
            verdict = max(judged, verdict, key=lambda each: (each.decided, each.standard_errors))
        chosen = direction_to_use(angles, verdict)
        if verdict.decided or angles.direction != "auto":
            orbits = {chosen: orbits[chosen]}
            if history[chosen][-1].uncertainty[OFFSET] < _GOOD_ENOUGH_PX:
                break
    fit = _surest(history[chosen], free)
    # Where the direction stays open, so does what depends on it.
    apart = np.ptp([[each.axis_offset_px, each.roll_deg] for each in orbits.values()], axis=0)
    return Fit(fit.orbit, np.hypot(fit.uncertainty, apart), max(each.agreement for each in history[chosen])), verdict


def _surest(fits: list[Fit], free: list[int]) -> Fit:
    return min(reversed(fits), key=lambda fit: np.prod(fit.uncertainty[free]))


def _roll(fit: Fit, scan: Scan) -> Value | None:
    roll, uncertainty = fit.orbit.roll_deg, fit.uncertainty[ROLL]
    if fit.agreement < _LEAST_AGREEMENT or uncertainty > _WIDEST_ROLL_DEG:
        return None
    farthest = np.hypot(
        scan.frames.columns / 2 + abs(fit.orbit.axis_offset_px),
        scan.frames.rows / 2 + abs(fit.orbit.midplane_offset_px),
    )
    if abs(roll) < min(uncertainty, 0.05) and np.radians(abs(roll)) * farthest < _UNSEEN_PX:
        return Value(0.0, _round_up(np.hypot(uncertainty, roll), 3))  # an upright detector is not resampled
    return Value(round(roll, 3) + 0.0, _round_up(uncertainty, 3))


def _round_up(value: float, digits: int) -> float:
    return float(np.ceil(value * 10**digits) / 10**digits)
