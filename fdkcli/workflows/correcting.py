"""The part of `prepare` that finds what needs trial volumes: each view's shift, and then beam hardening.

The config stays as it was typed. Shifts go into the scan's geometry and hardening into the preprocessing, from where
`Reconstruction.resolved_config` takes them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fdkcli.arrays import Floats
from fdkcli.fdk import cone_beam
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.findings import Finding
from fdkcli.geometry.shifts import RIGHT
from fdkcli.geometry.trajectory import Trajectory
from fdkcli.io.scan import Scan, shifts_file
from fdkcli.system.resources import Resources

CLEAR_MISFIT = 1.1  # times by which one direction must fit worse than the other
HOPELESS_MISFIT = 3  # likewise before any shift. A drift can hide only a part of what a wrong direction leaves
QUICK_ROUNDS = 3  # of the search, which spare most scans a whole one in the direction that was not given
SAME_RIM_PX = 0.25  # an alignment that moves no point of the image further leaves the shifts as they were found

Aligner = Callable[[Scan], Reconstruction]  # finds the "auto" geometry, sets FDK up and removes rings


def corrected(scan: Scan, aligned: Aligner, resources: Resources) -> Reconstruction:
    finds_shifts = scan.config.geometry.shifts == "auto"
    reconstruction = _with_shifts(scan, aligned, resources) if finds_shifts else aligned(scan)
    if scan.config.corrections.beam_hardening == "auto":
        reconstruction = _with_hardening(reconstruction, resources)
    notes = cone_beam.left_out(scan.config, reconstruction.detector)
    return replace(reconstruction, findings=(*reconstruction.findings, *notes))


def with_found(scan: Scan, like: Reconstruction) -> Scan:
    """With the shifts and the hardening of another reconstruction of its views, where its own are "auto"."""
    if like.views is not scan.views:
        return scan
    keys = like.resolved_config()
    if scan.config.shifts() == like.scan.config.shifts():
        scan = replace(scan, config=scan.config.with_shifts(keys.shifts())).with_shifts(like.found_shifts())
    if scan.config.corrections.beam_hardening == "auto" and "beam_hardening" in like.estimates:
        scan = scan.changed(corrections={"beam_hardening": keys.corrections.beam_hardening})
    return scan


def found_files(reconstruction: Reconstruction) -> dict[str, bytes]:
    """That the resolved config needs beside it."""
    files = {}
    for part, shifts in reconstruction.found_shifts().items():
        lines = ["# right_px down_px", *(f"{right:.3f} {down:.3f}" for right, down in shifts), ""]
        files[shifts_file(part)] = "\n".join(lines).encode()
    return files


def _with_shifts(scan: Scan, aligned: Aligner, resources: Resources) -> Reconstruction:
    """Moving views spoil the alignment, and a wrong alignment the shifts. So each is found again after the other."""
    from fdkcli.estimate.shifts import MOST_ROUNDS, ShiftSearch, is_sharper

    before = aligned(scan)
    search, used = ShiftSearch(before, resources), before.scan.geometry.trajectory
    assert used  # vectors take no shifts
    found, doubts, settled = search.under(before.scan.geometry), [], scan
    if found.pixels is None:
        return _noting(before, "shifts", found.evidence, found.findings)
    # Shifts make up for some of a wrong direction, and the checks or the next alignment would then confirm it.
    opposite = replace(used, direction="cw" if used.direction == "ccw" else "ccw")
    if "direction" not in before.estimates:
        reverse, hopeless = scan.geometry_along(opposite), HOPELESS_MISFIT * found.unshifted_misfit
        misfits = (search.under(reverse, rounds, hopeless).misfit for rounds in (QUICK_ROUNDS, MOST_ROUNDS))
        if all(CLEAR_MISFIT * misfit < found.misfit for misfit in misfits):
            evidence = found.evidence | {"value": "none", "decided": False}
            return _noting(before, "shifts", evidence, (_wrong_direction(used, opposite),))
    elif not before.estimates["direction"]["decided"]:
        other = search.under(scan.geometry_along(opposite))
        if max(found.misfit, other.misfit) < CLEAR_MISFIT * min(found.misfit, other.misfit):
            doubts = [_direction_in_doubt(used, scan)]
        elif other.misfit < found.misfit:
            found, used = other, opposite
        settled = scan.changed(angles={"direction": used.direction})
    after = aligned(_shifted(settled, found.pixels))
    if (better := after.scan.geometry.trajectory) and _is_realigned(used, better, scan):
        found = search.under(scan.geometry_along(better))
        after = aligned(_shifted(settled, found.pixels))
    after = replace(after, scan=replace(after.scan, config=scan.config, estimated=after.scan.geometry))
    if found.is_slight and not is_sharper(after, before, resources):
        return _noting(before, "shifts", found.evidence | {"value": "none", "would_sharpen": False}, ())
    if "direction" in before.estimates and "direction" not in after.estimates:
        entry = {"value": used.direction, "decided": not doubts, "method": "reprojection"}
        after = replace(after, estimates=before.estimates | after.estimates | {"direction": entry})
    return _noting(after, "shifts", found.evidence, (*doubts, *found.findings))


def _wrong_direction(used: Trajectory, better: Trajectory) -> Finding:
    cause = (
        f'angles.direction is "{used.direction}", but the views match their reprojections better with '
        f'"{better.direction}", so no view is shifted.'
    )
    cure = f'Set angles.direction = "{better.direction}". If the images are stored mirrored, set input.flip instead.'
    return Finding("shifts-declined", cause, cure)


def _direction_in_doubt(used: Trajectory, scan: Scan) -> Finding:
    cause = (
        f'angles.direction is "auto", but with shifts both directions fit the views alike, so "{used.direction}" is '
        "used. If that is wrong, the volume is mirrored."
    )
    finding = Finding("direction-undecided", cause, "Set the direction that your scanner turns.")
    return replace(finding, level="note") if used.direction == scan.config.angles.scanner_direction else finding


def _shifted(scan: Scan, pixels: Floats | None) -> Scan:
    """With these shifts of the views in use on top of its own. Images that are not in use get their neighbours'."""
    if pixels is None:
        return scan
    images = np.arange(scan.image_count)
    shifts = np.column_stack([np.interp(images, scan.views.images, way) for way in pixels.T])
    if scan.config.geometry.axis_offset_px == "auto":  # their mean is an offset, and is reported as one
        shifts[:, RIGHT] -= pixels[:, RIGHT].mean()
    if scan.shifts is not None:
        shifts += scan.shifts
    return replace(scan, shifts=shifts.round(3) + 0.0)  # as in their file


def _is_realigned(one: Trajectory, other: Trajectory, scan: Scan) -> bool:
    """Beyond the offsets, which the shifts take up."""
    half_side = max(scan.views.rows, scan.views.columns) / 2
    turned_px = abs(np.radians(one.roll_deg - other.roll_deg)) * half_side
    return one.direction != other.direction or turned_px > SAME_RIM_PX


def _with_hardening(reconstruction: Reconstruction, resources: Resources) -> Reconstruction:
    from fdkcli.estimate.hardening import estimate_hardening

    found = estimate_hardening(reconstruction, resources)
    steps = replace(reconstruction.preprocessing, hardening=found.coefficients)
    return _noting(replace(reconstruction, preprocessing=steps), "beam_hardening", found.evidence, found.findings)


def _noting(
    reconstruction: Reconstruction, key: str, evidence: dict[str, Any], findings: tuple[Finding, ...]
) -> Reconstruction:
    estimates = {**reconstruction.estimates, key: evidence}
    return replace(reconstruction, estimates=estimates, findings=(*reconstruction.findings, *findings))
