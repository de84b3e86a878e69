"""The offset and roll at which opposite rays agree, by Newton's method, with their uncertainties."""

from dataclasses import dataclass, replace

import numpy as np

from fdkcli.align.bands import Bands, Map, make_bands
from fdkcli.align.pairs import Blend, Circle
from fdkcli.align.search import smooth
from fdkcli.align.strips import Strips
from fdkcli.arrays import Array, Floats
from fdkcli.geometry.orbit import Orbit

OFFSET, ROLL = 0, 1
_BLOCKS = 8  # of columns, on each side of the axis
_SMOOTH = 3
_LOCAL = 0.5
_FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Fit:
    orbit: Orbit
    uncertainty: Floats  # of the offset in px and the roll in degrees; infinite where the data has no hold on one
    agreement: float  # the correlation of opposite rays


def opposites(bands: Bands, circle: Circle, sign: int) -> Blend:
    """Takes mirrored sinograms to the opposite of each ray. `sign` is 1 for ccw and -1 for cw."""
    return circle.blend(circle.angles + np.pi + 2 * sign * bands.fan[:, None])


def details(values: Floats, valid: Array) -> tuple[Floats, Floats, Floats]:
    """Smoothed slopes along [..., column, view]: the part common to all views, the rest, and the views a column.

    Slopes ignore drift and an uneven beam. A fixed pattern spoils only the common part.
    """
    mask = (valid[1:] & valid[:-1]).astype(np.float32)
    count = mask.sum(axis=1, keepdims=True)
    moving = np.diff(values, axis=-2)
    moving *= mask
    still = moving.sum(axis=-1, keepdims=True) / np.maximum(count, 1)
    moving -= still * mask
    still *= np.sqrt(count / max(count.max(), 1))
    for _ in range(_SMOOTH):
        still, moving = smooth(still), smooth(moving)
    return still, moving, count[:, 0]


def blocks(columns: int) -> Array:
    """A label for each column. Mirror images share theirs, since they hold the same pairs of rays."""
    return (np.abs(np.arange(columns) - (columns - 1) / 2) * min(2 * _BLOCKS / columns, 0.5)).astype(int)


def refine(strips: Strips, circle: Circle, orbit: Orbit, sign: int, free: list[int], spread: Map, close: float) -> Fit:
    """Moves the `free` values until a step shifts no pixel by more than `close` columns of the strips."""
    pixel_width, pixel_height = orbit.pixel_size_mm
    radius = np.hypot(strips.columns * strips.pitch, len(strips.rows) * strips.height * pixel_height / pixel_width) / 2
    columns_per_unit = np.array([1, np.radians(radius)])[free] / strips.pitch
    uncertainty = np.full(2, np.inf)
    for _ in range(10):
        pull, curvature, agreement = _cells(make_bands(strips, orbit, spread), circle, sign, spread)
        pull = pull[:, free] / columns_per_unit
        curvature = curvature[:, free][:, :, free] / np.outer(columns_per_unit, columns_per_unit)
        total = curvature.sum(axis=0)
        strengths, ways = np.linalg.eigh(total)
        if not strengths[-1] > 0:
            return Fit(orbit, np.full(2, np.inf), agreement)
        held = strengths > 1e-6 * strengths[-1]
        step = -ways[:, held] @ (ways[:, held].T @ pull.sum(axis=0) / strengths[held])
        # Beyond the width of the smoothed features, the curvature says nothing.
        step /= np.maximum(1, np.abs(step).max() / 2)
        change = np.zeros(2)
        change[free] = step / columns_per_unit
        roll = float(np.clip(orbit.roll_deg + change[ROLL], -44, 44)) if ROLL in free else orbit.roll_deg
        orbit = replace(orbit, axis_offset_px=float(orbit.axis_offset_px + change[OFFSET]), roll_deg=roll)
        if np.abs(step).max() < close:
            break
    if held.all():
        spread_columns = _jackknife(pull + curvature @ step, curvature)
        unsettled = np.abs(step) * (1 if np.abs(step).max() >= close else 0.1)
        uncertainty[free] = np.hypot(spread_columns, unsettled) / columns_per_unit
    return Fit(orbit, uncertainty, agreement)


def _jackknife(pull: Floats, curvature: Floats) -> Floats:
    """The standard error, from how far the solution moves without each cell."""
    rest = curvature.sum(axis=0) - curvature
    if not (np.linalg.eigvalsh(rest) > 1e-9 * np.abs(rest).max()).all():
        return np.full(pull.shape[1], np.inf)
    return np.sqrt((np.linalg.solve(rest, pull[:, :, None])[:, :, 0] ** 2).sum(axis=0))


def _cells(bands: Bands, circle: Circle, sign: int, spread: Map) -> tuple[Floats, Floats, float]:
    """The slope and curvature of the weighted mismatch in each cell (a band's block of columns), and the agreement."""
    opposite = opposites(bands, circle, sign)

    def sums(band: int) -> tuple[Floats, Floats]:
        here = bands.values[band]
        valid = opposite.valid & (bands.valid[band] & bands.valid[band, ::-1])[:, None]
        *parts, count = details(np.concatenate([here, opposite(here[:, ::-1])]), valid)
        # Every product of two of the six kinds, summed over the views: [part, column, 6, 6].
        return np.array([part.transpose(1, 0, 2) @ part.transpose(1, 2, 0) for part in parts], float), count

    products, count = (np.array(each) for each in zip(*spread(sums, range(len(bands.values)))))
    energy = products[..., 0, 0] + products[..., 3, 3]  # [band, part, column]
    mismatch = energy - 2 * products[..., 0, 3]
    apart = products[..., 0, :] - products[..., 3, :]
    pull = apart[..., 1:3] - apart[..., 4:6]
    # From products across the two sides only, so that noise, which they do not share, adds no false certainty.
    curvature = -2 * (products[..., 1:3, 4:6] + products[..., 4:6, 1:3])

    samples = np.stack([count > 0, count], axis=1).astype(float)
    total = np.maximum(samples.sum(axis=2, keepdims=True), 1)
    typical = (energy.sum(axis=2, keepdims=True) / total).max(axis=(0, 1))
    variance = (np.abs(mismatch) + _FLOOR * energy).sum(axis=2, keepdims=True) / total + 1e-6 * typical + 1e-30
    label = blocks(energy.shape[2])
    member = (label[:, None] == np.arange(label.max() + 1)).astype(float)
    near = np.maximum(1 - np.abs(np.subtract.outer(*[np.arange(len(label))] * 2)) / max(len(label) / 16, 6), 0)
    local = (np.abs(mismatch) @ near) / np.maximum(samples @ near, 1)
    weight = 1 / ((1 - _LOCAL) * variance + _LOCAL * local)
    pull = np.einsum("bpc,bpci,ck->bki", weight, pull, member, optimize=True).reshape(-1, 2)
    curvature = np.einsum("bpc,bpcij,ck->bkij", weight, curvature, member, optimize=True).reshape(-1, 2, 2)
    agreement = 1 - mismatch.sum(axis=(0, 2)) / (energy.sum(axis=(0, 2)) + 1e-6 * energy.sum() + 1e-30)
    return pull, curvature, float(agreement.max()) if energy.any() else 0.0


def prefers(strips: Strips, circle: Circle, orbits: dict[int, Orbit], spread: Map) -> tuple[float, float]:
    """How much better ccw fits than cw, each with its own orbit: the log of their mismatches' ratio, and its error."""
    found = {sign: make_bands(strips, orbit, spread, changes=False) for sign, orbit in orbits.items()}
    half = min(len(bands.fan) for bands in found.values()) // 2
    for sign, bands in found.items():
        at = slice(len(bands.fan) // 2 - half, len(bands.fan) // 2 + half)
        found[sign] = Bands(bands.values[:, 0, at], bands.valid[:, at], bands.fan[at])
    opposite = {sign: opposites(bands, circle, sign) for sign, bands in found.items()}
    # Both are judged on the same rays.
    columns = found[1].valid & found[-1].valid
    label = blocks(2 * half - 1)

    def mismatch(band: int) -> Floats:
        valid = opposite[1].valid & opposite[-1].valid & (columns[band] & columns[band, ::-1])[:, None]
        here = [found[sign].values[band] for sign in (1, -1)]
        apart = [side - opposite[sign](side[::-1]) for sign, side in zip((1, -1), here)]
        moving = details(np.array([*apart, here[0]]), valid)[1]
        sectors = np.array_split(moving.astype(float) ** 2, 4, axis=2)
        return np.array([[np.bincount(label, side.sum(axis=1)) for side in sector] for sector in sectors])

    ccw, cw, energy = np.moveaxis(np.array(list(spread(mismatch, range(len(columns))))), 2, 0)
    floor = 1e-5 * energy.mean() + 1e-30
    used = energy > 0
    if used.sum() < 4:
        return 0.0, np.inf
    ratios = np.log((cw + floor) / (ccw + floor))[used]
    return float(ratios.mean()), float(ratios.std(ddof=1) / np.sqrt(len(ratios)))
