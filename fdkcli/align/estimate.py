"""Numbers in place of each "auto" of a config."""

from dataclasses import dataclass
from typing import Any

from fdkcli.align.measure import measure
from fdkcli.corrections.calibration import Calibration
from fdkcli.readers.scan import Scan


@dataclass(frozen=True)
class Aligned:
    scan: Scan
    report: dict[str, Any]
    warnings: tuple[str, ...]


def resolve_auto(scan: Scan, calibration: Calibration, threads: int, memory: int) -> Aligned:
    geometry, angles = scan.config.geometry, scan.config.angles
    if "auto" not in (geometry.axis_offset_px, geometry.roll_deg, angles.direction):
        return Aligned(scan, {}, ())
    found = measure(scan, calibration, threads, memory)
    keys: dict[str, object] = {key: getattr(found.fit.orbit, key) for key, value in geometry if value == "auto"}
    direction = "cw" if found.sign < 0 else "ccw"
    return Aligned(scan.changed(geometry=keys, angles={"direction": direction}), keys, ())
