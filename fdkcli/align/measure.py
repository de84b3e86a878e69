"""From a scan to its offset, roll and direction, coarse to fine."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from fdkcli.align.bands import FEWEST_STRIPS, Map
from fdkcli.align.fit import OFFSET, ROLL, Fit, prefers, refine
from fdkcli.align.pairs import Circle
from fdkcli.align.search import search
from fdkcli.align.strips import MOST_COLUMNS, MOST_STRIPS, Strips, read_strips, usable
from fdkcli.corrections.calibration import Calibration
from fdkcli.geometry.orbit import Orbit
from fdkcli.readers.scan import Scan

_MOST_VALUES = 6_000_000
_MOST_VIEWS = 360
_SEARCH_COLUMNS = 200
_ROLLS = [0.0, -3.0, 3.0, -6.0, 6.0]


@dataclass(frozen=True)
class Measurement:
    fit: Fit
    roll_decided: bool
    sign: int
    evidence: tuple[float, float]
    trail: list


def measure(scan: Scan, calibration: Calibration, threads: int, memory: int) -> Measurement:
    geometry, direction = scan.config.geometry, scan.config.angles.direction
    orbit = geometry.orbit()
    rows = usable(scan.config.input.crop_rows, scan.frames.rows)
    columns = usable(scan.config.input.crop_columns, scan.frames.columns)
    fan = 2 * np.arctan(len(columns) * orbit.pixel_size_mm[0] / 2 / orbit.source_to_detector_mm)
    most = min(_MOST_VALUES // (min(len(rows), MOST_STRIPS) * min(len(columns), MOST_COLUMNS)), _MOST_VIEWS)
    circle = Circle.choose(scan.changed(angles={"direction": "ccw"}).angles_deg(), fan, most)
    levels = [read_strips(scan, calibration, circle.views, rows, columns, threads, memory)]
    while levels[0].columns > _SEARCH_COLUMNS:
        levels.insert(0, levels[0].halved())
    free = [OFFSET] * (geometry.axis_offset_px == "auto")
    free += [ROLL] * (geometry.roll_deg == "auto" and len(rows) >= FEWEST_STRIPS)
    signs = {"ccw": [1], "cw": [-1], "auto": [1, -1]}[direction]
    with ThreadPoolExecutor(min(threads, 4)) as pool:
        spread = pool.map
        if OFFSET in free:
            orbit = search(levels[0], circle, orbit, _ROLLS if ROLL in free else [orbit.roll_deg], signs, spread)
        fits = {sign: Fit(orbit, np.full(2, np.inf), 0) for sign in signs}
        evidence = (0.0, np.inf)
        trail = [orbit]
        for strips in levels:
            if free:
                close = 0.1 if strips is levels[-1] else 0.2
                fits = {s: refine(strips, circle, fit.orbit, s, free, spread, close) for s, fit in fits.items()}
            if len(fits) == 2:
                evidence = prefers(strips, circle, {s: fit.orbit for s, fit in fits.items()}, spread)
                if abs(evidence[0]) > max(5 * evidence[1], 0.05):
                    fits.pop(-1 if evidence[0] > 0 else 1)
            trail.append(fits)
        sign = next(iter(fits)) if len(fits) == 1 else 0
        return Measurement(fits[sign or (1 if evidence[0] >= 0 else -1)], True, sign, evidence, trail)
