"""Cupping, read from the finished middle slice: one material that fades by degrees from its rim to its core.

Every job is looked at, so this works on a small copy of the slice, and with NumPy alone.
"""

from collections.abc import Sequence

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.estimate.material import CUPPED_MATERIAL, depth_in, main_level, with_neighbours
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.findings import Finding

MOST_SIDE = 160  # of the copy, whose voxels are means of the slice's
EDGE_VOXELS = 2  # of the copy, that a surface's blur reaches
LEAST_DEPTH, FEWEST_VOXELS = 6, 20  # of the copy: from the rim to the core, and in each of the three zones
ZONES = (0, 0.15), (0.25, 0.5), (0.7, 1)  # the rim, the middle and the core, as shares of that depth
LEAST_CUPPING = 0.04  # FDK's own errors give under a quarter of this
LEAST_STEP = 0.12  # of the cupping, from each zone to the next. A shell of another material has it all in one
LEAST_FILLING = 0.25  # of the outline, by the material's interior: less is a lattice, or thin walls
CLEAR_DEVIATIONS = 4  # of the noise in a step
STEEPEST_SLOPE = 0.09  # of the rays to the slice: beyond 5°, FDK has a cupping of its own


def cupping_findings(reconstruction: Reconstruction, middle: Floats, known: Sequence[Finding]) -> list[Finding]:
    """`middle` is in 1/mm. A volume that is wrong for a `known` cause, or already corrected, is not judged."""
    source, radius = reconstruction.scan.geometry.source, reconstruction.scan.geometry.source_radius().min()
    if (
        any(finding.level == "warning" or finding.code == "truncation" for finding in known)
        or reconstruction.preprocessing.hardening != (1,)
        or "beam_hardening" in reconstruction.estimates
        or np.abs(source[:, 2] - reconstruction.grid.center_mm[2]).min() > STEEPEST_SLOPE * radius
        or (share := _cupping(_small(middle))) < LEAST_CUPPING
    ):
        return []
    cause = f"The main material reads {share:.0%} lower in its core than at its rim, as beam hardening makes it."
    return [Finding("cupping", cause, 'If it is uniform, set corrections.beam_hardening = "auto".', "note")]


def _small(image: Floats) -> Floats:
    step = min(-(-max(image.shape) // MOST_SIDE), *image.shape)
    rows, columns = image.shape[0] // step, image.shape[1] // step
    return image[: rows * step, : columns * step].reshape(rows, step, -1).mean(axis=1).reshape(rows, -1, step).mean(2)


def _cupping(image: Floats) -> float:
    """1 - core / rim, or 0 where the slice does not show that."""
    smooth = np.mean(with_neighbours(image), axis=0)
    level = main_level(smooth)
    solid = smooth > CUPPED_MATERIAL[0] * level
    if solid[[0, -1]].any() or solid[:, [0, -1]].any():  # the rim lies outside the volume
        return 0.0
    material = depth_in(solid & (smooth < CUPPED_MATERIAL[1] * level), EDGE_VOXELS + 1) > EDGE_VOXELS
    outline = _outline(solid)
    values, depth = image[material], depth_in(outline, MOST_SIDE)[material]
    if material.sum() <= LEAST_FILLING * outline.sum() or np.ptp(depth) < LEAST_DEPTH:
        return 0.0
    share = (depth - depth.min()) / np.ptp(depth)
    zones = [values[(share >= first) & (share <= last)] for first, last in ZONES]
    if min(map(len, zones)) < FEWEST_VOXELS:
        return 0.0
    levels = np.array([np.median(zone) for zone in zones])
    noise, fall = max(zone.std() / np.sqrt(len(zone)) for zone in zones), levels[0] - levels[-1]
    is_gradual = (-np.diff(levels) > max(LEAST_STEP * fall, CLEAR_DEVIATIONS * noise)).all()
    return float(fall / levels[0]) if is_gradual else 0.0


def _outline(solid: Array) -> Array:
    """With its holes filled: whatever has something solid on all four sides."""
    ahead = [np.logical_or.accumulate(solid, axis) for axis in (0, 1)]
    behind = [np.flip(np.logical_or.accumulate(np.flip(solid, axis), axis), axis) for axis in (0, 1)]
    return np.all([*ahead, *behind], axis=0)
