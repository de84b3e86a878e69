"""Numbers in place of each "auto" of a config."""

from dataclasses import dataclass
from math import exp
from typing import Any

from fdkcli.align.measure import Measurement, Value, direction_to_use, has_height, measure
from fdkcli.corrections.calibration import Calibration
from fdkcli.errors import DataError
from fdkcli.readers.scan import Scan

_POOR_AGREEMENT = 0.8
_MUCH_UNMATCHED = 0.07  # twice what a noisy measured scan gave; angles 10% out give more
_ROUGH_PX = 0.4


@dataclass(frozen=True)
class Aligned:
    scan: Scan  # with no "auto" left in its geometry and angles
    report: dict[str, Any]  # for each key that was "auto"
    warnings: tuple[str, ...]


def resolve_auto(scan: Scan, calibration: Calibration, threads: int, memory: int) -> Aligned:
    """An undecided roll or direction takes a default, with a warning. An undecided offset is a DataError."""
    geometry, angles = scan.config.geometry, scan.config.angles
    if "auto" not in (geometry.axis_offset_px, geometry.roll_deg, angles.direction):
        return Aligned(scan, {}, ())
    found = measure(scan, calibration, threads, memory)
    if geometry.axis_offset_px == "auto" and found.offset is None:
        raise DataError(_offset_advice(scan, found))
    report: dict[str, Any] = {}
    warnings = _doubts(scan, found)
    if geometry.axis_offset_px == "auto":
        report["axis_offset_px"] = _entry(found.offset)
    if geometry.roll_deg == "auto":
        report["roll_deg"] = _entry(found.roll)
        if found.roll is None and has_height(scan):
            warnings.append(
                'geometry.roll_deg is "auto", but this object does not show the roll, so 0 is used. '
                "Take the value from another scan on the same rig, and set it."
            )
    scan = scan.changed(geometry={key: entry["value"] for key, entry in report.items()})
    if angles.direction == "auto":
        decided = found.direction.decided
        direction = direction_to_use(angles, found.direction)
        if not decided:
            warnings.append(
                f'angles.direction is "auto", but both directions fit the views alike, so "{direction}" is used'
                f"{', as angles.scanner_direction suggests' if angles.scanner_direction else ''}. "
                "If that is wrong, the volume is mirrored. Set the direction that your scanner turns."
            )
        report["direction"] = {"value": direction, "decided": decided, **direction_confidence(found)}
        report["handedness_verified"] = False
        scan = scan.changed(angles={"direction": direction})
    return Aligned(scan, report, tuple(warnings))


def estimate_all(scan: Scan, calibration: Calibration, threads: int, memory: int) -> tuple[Measurement, list[str]]:
    """All three keys, whatever the config gives for them, and warnings."""
    given_roll = scan.config.geometry.orbit().roll_deg
    scan = scan.changed(geometry={"axis_offset_px": "auto", "roll_deg": "auto"}, angles={"direction": "auto"})
    found = measure(scan, calibration, threads, memory)
    if found.roll is None and given_roll:  # it stays in the config, so the offset must go with it
        found = measure(scan.changed(geometry={"roll_deg": given_roll}), calibration, threads, memory)
    return found, _doubts(scan, found) if found.offset else [_offset_advice(scan, found)]


def _offset_advice(scan: Scan, found: Measurement) -> str:
    return (
        f"geometry.axis_offset_px cannot be found from {scan.config.input.projections}: {found.obstacle}. "
        "Check input.rotate_deg and the angles. Or choose the offset by eye, and set it: "
        "fdk preview CONFIG --sweep geometry.axis_offset_px=-20:20:2"
    )


def _doubts(scan: Scan, found: Measurement) -> list[str]:
    """Warnings for what the views say against the config."""
    angles, better = scan.config.angles, found.direction.better
    warnings = []
    if found.direction.decided and angles.direction not in ("auto", better):
        warnings.append(
            f'angles.direction is "{angles.direction}", but the views fit "{better}" better. '
            "Change the direction, or input.flip if the images are stored mirrored."
        )
    elif found.direction.decided and angles.direction == "auto" and angles.scanner_direction not in (None, better):
        warnings.append(
            f'The views fit the direction "{better}", but the scanner\'s file suggests "{angles.scanner_direction}". '
            "If the images are stored mirrored, so is the volume. Scan a marker once to tell, and set input.flip."
        )
    if found.offset and (found.agreement < _POOR_AGREEMENT or found.direction.unmatched > _MUCH_UNMATCHED):
        warnings.append(
            "Opposite views match poorly, so the alignment is in doubt. The angles or the distances may be wrong, "
            "or the object moved. Check them, and look at the result with fdk preview."
        )
    if found.offset and found.offset.uncertainty > _ROUGH_PX:
        warnings.append(
            f"The views give geometry.axis_offset_px only roughly, as {found.offset.value:g} ± "
            f"{found.offset.uncertainty:g}. Compare the values near it with fdk preview --sweep."
        )
    return warnings


def direction_confidence(found: Measurement) -> dict[str, float]:
    return {
        "mismatch_ratio": round(exp(found.direction.gain), 2),
        "standard_errors": round(found.direction.standard_errors, 1),
    }


def _entry(found: Value | None) -> dict[str, Any]:
    if found is None:
        return {"value": 0.0, "decided": False, "uncertainty": None}
    return {"value": found.value, "decided": True, "uncertainty": found.uncertainty}
