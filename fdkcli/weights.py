"""How much each ray counts: its view's share of the circle, and its share of a line that was measured twice.

One formula serves full, short and half-fan scans. Each ray has a smooth window
c = c(angle) c(column), and counts c / (c + c'), where c' belongs to the ray that runs along
the same line the other way.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fdkcli.arrays import Floats
from fdkcli.geometry.arc import TURN, Arc
from fdkcli.geometry.upright import Upright

WINDOW_SAMPLES = 8192  # of c(angle) over the circle; a power of two, so that kernels wrap with a mask
TAPER = np.radians(20)
BRIDGED_FLOOR = 0.02  # c(angle) in a small gap: opposite rays take over, unless they are missing too


@dataclass(frozen=True, kw_only=True, eq=False)
class Weights:
    """Float32 tables for `backends.pixels.ray_weight`. Angles are in samples of `window`."""

    by_view: Floats  # [view, 3]: the angle; the weight of the central ray; its change with the ray's slope
    by_column: Floats  # [4, column]: the slope; the angle to the opposite view; c(column); c(opposite column)
    window: Floats  # c(angle)
    tapered: tuple[bool, bool]  # whether the left and right edge fade out, so that a cut there does no harm

    @classmethod
    def of(cls, detector: Upright, arc: Arc, columns: Floats) -> Self:
        """`columns` are upright columns, and may lie past the detector."""
        radius, station = detector.real.source_radius(), arc.station_of
        repeats = np.bincount(station)
        # The source's path across the ray: along the circle, and outward where the radius changes.
        along = np.sum(arc.spans(), axis=0)[station] * radius
        radii = np.bincount(station, radius) / repeats
        growth = np.where(arc.open, 0, np.roll(radii, -1) - radii)
        outward = ((growth + np.roll(growth, 1)) / 2)[station]
        scale = detector.focal_columns / radius**2 / repeats[station]
        to_samples = WINDOW_SAMPLES / TURN
        by_view = np.stack([detector.real.source_angle() % TURN * to_samples, along * scale, outward * scale], axis=1)

        offset = columns - detector.axis_column
        slope = offset / detector.focal_columns
        left, right = detector.reach
        short, long = sorted(detector.reach)
        # A short scan's field ends at the short side, so there both ends of every line are on the detector.
        lopsided = arc.closed and long - short > 1
        width = min(2 * short, max(4 * (long - short), 16))
        toward_long = offset if left < right else -offset
        own, opposite = (_rise((short + u) / width if lopsided else u * 0 + 1) for u in (toward_long, -toward_long))
        return cls(
            by_view=by_view.astype(np.float32),
            by_column=np.array([slope, (np.pi - 2 * np.arctan(slope)) * to_samples, own, opposite], np.float32),
            window=_angle_window(arc, bridged=long < 1.25 * short).astype(np.float32),
            tapered=(lopsided and left < right, lopsided and right < left),
        )


def _angle_window(arc: Arc, bridged: bool) -> Floats:
    """`bridged` lets opposite rays stand in for small gaps too, which needs a detector that has them."""
    angles = np.arange(WINDOW_SAMPLES) * (TURN / WINDOW_SAMPLES)
    taper = max(TAPER, 5 * arc.step)

    def away_from(gaps: Floats) -> Floats:
        window = np.ones(WINDOW_SAMPLES)
        for start, stop in gaps:
            distance = np.abs((angles - (start + stop) / 2 + np.pi) % TURN - np.pi) - (stop - start) / 2
            window *= _rise(distance / taper)
        return window

    window = away_from(arc.holes())
    small = arc.missing & ~arc.open & (arc.gaps > np.radians(1))
    if bridged and 0 < small.sum() <= 16:  # with more, the tapers would cover the circle
        gaps = np.stack([arc.stations, arc.stations + arc.gaps], axis=1)[small]
        window *= BRIDGED_FLOOR + (1 - BRIDGED_FLOOR) * away_from(gaps)
    return window


def _rise(share: Floats) -> Floats:
    return np.sin(np.pi / 2 * np.clip(share, 0, 1)) ** 2
