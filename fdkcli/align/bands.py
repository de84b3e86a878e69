"""Sinograms of broad bands on the upright detector that a trial geometry implies.

Off the midplane, two opposite rays lie in one vertical plane but are not one line. A point in that plane is
magnified differently in the two views, which shifts it along the logarithm of its height. So the integral over that
logarithm is the same from both sides, and a broad, smooth window on it is nearly so.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fdkcli.align.strips import Strips
from fdkcli.arrays import Array, Floats
from fdkcli.geometry.orbit import Orbit

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, or that of a thread pool
FEWEST_STRIPS = 4  # with fewer, the image counts as one row
_BANDS = 7
_LINEAR_STRIPS = 3.0  # within this of the midplane, windows are even in height rather than in its logarithm
_BLOCK = 64
_OVER = 1.0


@dataclass(frozen=True, eq=False)
class Bands:
    values: Floats  # [band, kind, column, view]; the kinds are the value and its changes per px and per degree
    valid: Array  # [band, column]
    fan: Floats  # [column], radians; the columns lie evenly about the axis


def make_bands(strips: Strips, orbit: Orbit, spread: Map = map, changes: bool = True, whole: bool = False) -> Bands:
    pixel_width, pixel_height = orbit.pixel_size_mm
    distance, step = orbit.source_to_detector_mm, strips.pitch * pixel_width
    axis = ((strips.image[1] - 1) / 2 + orbit.axis_offset_px - strips.first_column) / strips.pitch
    slant = abs(np.tan(np.radians(orbit.roll_deg))) * strips.image[0] * pixel_height / step
    half = int(np.clip(min(axis, strips.columns - 1 - axis) + slant / 2, 1, strips.columns / 2)) + 1
    across = (np.arange(2 * half) - half + 0.5) * step

    # Where each upright column crosses each strip, and how high that is.
    rays = orbit.views([0], *strips.image).rays()[0]
    line = distance * rays[0] - across[:, None] * rays[1]
    column = -(line[:, 1:2] * strips.rows + line[:, 2:]) / line[:, :1]
    depth, up = (ray[0] * column + ray[1] * strips.rows + ray[2] for ray in rays[1:])
    height = distance * up / depth
    place = (column - strips.first_column) / strips.pitch
    inside = (place >= 0) & (place <= strips.columns - 1)
    left = np.clip(place, 0, strips.columns - 2).astype(int)
    share = np.clip(place - left, 0, 1).astype(np.float32)[:, None]

    window, slope, valid = _windows(height, strips.height * pixel_height)
    valid &= ~((window > 0) & ~inside[:, None]).any(axis=2)
    kinds = [window, window * height[:, None] / step, slope * across[:, None, None]] if changes else [window]
    weights = np.stack(kinds, axis=2, dtype=np.float32).reshape(len(across), -1, len(strips.rows))
    values = np.empty((weights.shape[1], len(across), strips.values.shape[2]), np.float32)
    strip = np.arange(len(strips.rows))

    def fill(start: int) -> None:
        at = slice(start, start + _BLOCK)
        summed = (weights[at] * (1 - share[at])) @ strips.values[strip, left[at]]
        summed += (weights[at] * share[at]) @ strips.values[strip, left[at] + 1]
        values[:, at] = summed.swapaxes(0, 1)

    list(spread(fill, range(0, len(across), _BLOCK)))
    values = values.reshape(-1, len(kinds), *values.shape[1:])
    if changes:
        for band in values:
            band[2] = (np.gradient(band[1], axis=0) + band[2]) * np.float32(-np.pi / 180)
            band[1] = np.gradient(band[0], axis=0) / strips.pitch
    return Bands(values, valid.T, np.arctan(across / distance))


def _windows(height: Floats, strip_height: float) -> tuple[Floats, Floats, Array]:
    """[column, band, strip]: weights that sum to 1, and their slopes with height. Then the bands that have room."""
    columns, strips = height.shape
    if strips < FEWEST_STRIPS:
        return np.full((columns, 1, strips), 1 / strips), np.zeros((columns, 1, strips)), np.ones((columns, 1), bool)
    # A column and its mirror image share the heights that both have.
    top = np.minimum(height[:, 0], height[::-1, 0]) + strip_height / 2
    bottom = np.maximum(height[:, -1], height[::-1, -1]) - strip_height / 2
    roomy = top - bottom > 0.4 * strips * strip_height
    knee = _LINEAR_STRIPS * strip_height
    low, high = (np.arcsinh(end / knee)[:, None, None] for end in (bottom, np.maximum(top, bottom + strip_height)))
    count = int(np.clip(strips // 3, 2, _BANDS))
    spacing = (high - low) / (count - 1 + 2 * _OVER)
    middles = low + spacing * (_OVER + np.arange(count)[:, None])

    def window(at: Floats) -> Floats:
        phase = ((np.arcsinh(at / knee)[:, None] - middles) / (spacing * _OVER)).astype(np.float32)
        raised = np.maximum(1 - phase**2, 0) ** 2 / np.hypot(at, knee).astype(np.float32)[:, None]
        return raised / np.maximum(raised.sum(axis=2, keepdims=True), 1e-30)

    weights = window(height)
    slope = (window(height + strip_height / 4) - window(height - strip_height / 4)) / (strip_height / 2)
    return weights, slope, roomy[:, None] & (weights.sum(axis=2) > 0.5)
