"""Finds the polynomial that undoes beam hardening, from the scan itself.

FDK is linear, so the slices of c1 p + c2 p² are c1 f1 + c2 f2, where f1 and f2 are those of p and p². Kachelrieß,
Sourbelle and Kalender (Med. Phys. 33, 1269, 2006, doi:10.1118/1.2188076) choose the c that make a known phantom flat.
Here the object's main material, segmented from the slices, stands in for the phantom. Its mean is kept, so densities
stay on the scale that they had.

A true gradient of density can look like cupping. Hardening also leaves streaks in the air round any outline that is
not a circle, and a gradient does not. So only as much of the correction is applied as the air asks for.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.estimate.material import CUPPED_MATERIAL, blurred, depth_in, main_level
from fdkcli.fdk.backend import TRUNCATED, tally_totals
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.fdk.setup import set_up
from fdkcli.findings import Finding
from fdkcli.run.in_memory import ArraySink, rows_in_memory
from fdkcli.run.runner import run
from fdkcli.system.resources import Resources

SLICES = 4  # their mean has half the noise of one
MOST_COLUMNS = 640  # wider views are binned: cupping is broad, and finer voxels only add noise and time
FEWEST_COLUMNS = 128  # the config's binning is followed only so far: coarser slices are all edges
FEWEST_VOXELS = 50  # of the material, and of the air
EDGE_VOXELS = 3  # that a surface's blur reaches into the material and the air
BLUR_VOXELS = 2
FLAT_MATERIAL, AIR = (0.8, 1.2), 0.15  # as shares of the material's level, after a first correction
LEAST_MATERIAL = 0.02  # of the field: less is too thin to show a cup
MOST_TRUNCATED = 0.05  # of the rows. Extending more of them makes a cup or a dome of its own
# The polynomial explains the material's unevenness if it leaves only the first share of it. It may leave the second
# if the rest is as small as noise; more than that is a mixture of materials, or thin walls.
LITTLE_LEFT, MOST_LEFT, NOISE_LEFT = 0.4, 0.7, 0.04
LEAST_CUPPING = 0.005  # the unevenness that goes, as a share of the level: FDK's own errors give less
LEAST_IN_AIR = 0.005  # the RMS change there, as a share of the level, for the air to be able to judge
AIR_REFUSES, AIR_AGREES = 0.2, 0.75  # shares of the correction that the air asks for
UNCORRECTED = (1.0,)


@dataclass(frozen=True)
class Hardening:
    """What `estimate_hardening` found. `prepare` puts the coefficients into the preprocessing."""

    coefficients: tuple[float, ...]  # c1, c2; or only 1, where the estimate was declined
    evidence: dict[str, Any]  # for the report
    findings: tuple[Finding, ...]


def estimate_hardening(reconstruction: Reconstruction, resources: Resources) -> Hardening:
    if reconstruction.detector.orbit.kind == "laminography":
        return _declined("laminography gives no densities that could be made even")
    trial = _central_slices(reconstruction)
    (f1, f2), truncated = _slices_of_powers(trial, resources)
    inside = f1 != 0  # the field
    if truncated > MOST_TRUNCATED:
        return _declined("the object is wider than the detector, which bends its densities as hardening does")

    c = np.array([1.0, 0.0])
    for bounds in CUPPED_MATERIAL, FLAT_MATERIAL:
        material, air = _segment(c[0] * f1 + c[1] * f2, inside, bounds)
        if material.sum() < max(LEAST_MATERIAL * inside.sum(), FEWEST_VOXELS):
            return _declined("no material is thick and even enough to show cupping")
        powers = _blurred_within((f1, f2), material)
        level = powers.mean(axis=1)
        c = np.linalg.lstsq(np.cov(powers), level)[0]  # the least variance for a given mean
        c *= level[0] / (c @ level)
    before, after = powers[0].std() / level[0], (c @ powers).std() / level[0]
    evidence = {"unevenness_before": round(float(before), 4), "unevenness_after": round(float(after), 4)}
    explained = after < LITTLE_LEFT * before or after < min(MOST_LEFT * before, NOISE_LEFT)
    if not (explained and before**2 - after**2 > LEAST_CUPPING**2):
        return _declined("the material shows no cupping that hardening would explain", evidence)
    if not (c > 0).all():
        return _declined("the material is uneven, but not in the way that hardening makes it", evidence)

    change, findings = c - [1, 0], []
    air_before, air_squared = _blurred_within((f1, f2), air)
    in_air = change[0] * air_before + change[1] * air_squared
    if air.sum() < FEWEST_VOXELS or np.sqrt(np.mean(in_air**2)) < LEAST_IN_AIR * level[0]:
        cause = (
            "The cupping was taken for beam hardening and removed. In an object this round, a true gradient of density "
            "from the rim to the core would look the same, and would be removed too."
        )
        cure = "If there may be one, take corrections.beam_hardening from a uniform piece of the same material."
        findings.append(Finding("hardening-unconfirmed", cause, cure, "note"))
    else:
        share = float(-air_before @ in_air / (in_air @ in_air))
        evidence["share_that_the_air_confirms"] = round(share, 2)
        if share < AIR_REFUSES:
            return _declined("the air shows no streaks to go with the cupping, so that is a true gradient", evidence)
        change *= share if share < AIR_AGREES else 1
        evidence["unevenness_after"] = round(float((powers[0] + change @ powers).std() / level[0]), 4)
    coefficients = float(f"{1 + change[0]:.5g}"), float(f"{change[1]:.5g}")  # as the resolved config has them
    return Hardening(coefficients, {"value": list(coefficients), "decided": True, **evidence}, tuple(findings))


def _declined(reason: str, evidence: dict[str, Any] | None = None) -> Hardening:
    cause = f'corrections.beam_hardening is "auto", but nothing is corrected: {reason}.'
    cure = "To choose by eye: fdk preview CONFIG --sweep corrections.beam_hardening=0:0.4:0.05"
    record = {"value": list(UNCORRECTED), "decided": False, **(evidence or {})}
    return Hardening(UNCORRECTED, record, (Finding("hardening-declined", cause, cure, "note"),))


def _central_slices(reconstruction: Reconstruction) -> Reconstruction:
    """A few slices across the whole field, whatever volume was asked for, with no extension of rows."""
    scan, steps = reconstruction.scan, reconstruction.preprocessing
    columns = len(steps.crop_columns)
    binning = min(max(min(steps.binning, columns // FEWEST_COLUMNS), -(-columns // MOST_COLUMNS)), len(steps.crop_rows))
    volume = {key: field.default for key, field in type(scan.config.volume).model_fields.items()}
    whole = set_up(scan.changed(input={"binning": binning}, volume=volume), reconstruction.flat_field)
    grid, z = whole.grid, whole.grid.axes()[2]
    count = min(SLICES, len(z))
    first = int(np.clip(_telling_slice(whole) - count // 2, 0, len(z) - count))
    center = (*grid.center_mm[:2], float(z[first : first + count].mean()))
    return replace(whole, extend=False, grid=replace(grid, size=(*grid.size[:2], count), center_mm=center))


def _telling_slice(reconstruction: Reconstruction) -> int:
    """Where much material lies, as near as may be to the source's plane: away from it FDK has a cupping of its own."""
    views, geometry, z = reconstruction.views, reconstruction.scan.geometry, reconstruction.grid.axes()[2]
    p = np.nan_to_num(reconstruction.flat_field.sampled_attenuation(views.sampled_rows))
    inner = np.minimum(np.arange(len(z)), np.arange(len(z))[::-1]) >= len(z) // 8  # the field narrows at its ends
    if reconstruction.helix:  # every slice lies in some view's plane
        heights = geometry.source[reconstruction.flat_field.sampled_views, 2]
        order = np.argsort(heights)
        return int(np.argmax(inner * np.maximum(np.interp(z, heights[order], p.mean(axis=(1, 2))[order]), 1e-9)))
    material = p.mean(axis=(0, 2))
    matrix = geometry.take(slice(1)).matrices()[0]
    _, row, depth = matrix[:, 2:3] * z + matrix[:, 3:]
    amount = np.interp(row / depth, np.arange(views.rows)[views.sampled_rows], material)
    away = np.abs(z - geometry.source[:, 2].mean()) / (np.ptp(z) + 1e-30)
    return int(np.argmax(inner * np.maximum(amount, 1e-9) / (1 + 5 * away)))


def _slices_of_powers(trial: Reconstruction, resources: Resources) -> tuple[list[Floats], float]:
    """The mean slice of p and that of p², and the share of the rows that are truncated."""
    sinks, slices = [], range(trial.grid.shape[0])
    with rows_in_memory([trial], slices, resources) as cache:
        for coefficients in (1.0,), (1.0, 1.0):
            sinks.append(ArraySink.for_grid(trial.grid))
            hardened = replace(trial, preprocessing=replace(trial.preprocessing, hardening=coefficients))
            run(cache.serving(hardened), sinks[-1], resources.for_trials())
    first, both = (sink.volume.mean(axis=0, dtype=float) for sink in sinks)
    slab = trial.slab(slices)
    rows = min(len(slab.rows), trial.detector.rows) * len(slab.views)
    return [first, both - first], tally_totals(list(sinks[0].tallies.values()))[TRUNCATED] / rows


def _segment(image: Floats, inside: Array, bounds: tuple[float, float]) -> tuple[Array, Array]:
    """The main material and the air."""
    smooth = blurred(image, 1)
    level = main_level(smooth[inside])
    masks = (smooth > bounds[0] * level) & (smooth < bounds[1] * level), smooth < AIR * level
    material, air = (depth_in(np.pad(mask & inside, 1), EDGE_VOXELS + 1)[1:-1, 1:-1] > EDGE_VOXELS for mask in masks)
    return material, air


def _blurred_within(images: tuple[Floats, ...], mask: Array) -> Floats:
    """[image, voxel]: the values in the mask, each averaged with its neighbours in the mask alone."""
    totals = np.array([blurred(image * mask, BLUR_VOXELS)[mask] for image in images], float)
    return totals / blurred(mask, BLUR_VOXELS)[mask]
