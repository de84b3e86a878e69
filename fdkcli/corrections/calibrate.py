"""Measures a scan's calibration: flats, darks and the air level."""

import numpy as np

from fdkcli.arrays import Floats
from fdkcli.corrections.calibration import Calibration
from fdkcli.readers.frames import Frames
from fdkcli.readers.scan import Scan


def calibrate(scan: Scan, threads: int, memory: int) -> Calibration:
    keys, frames = scan.config.input, scan.frames
    shape, values = (frames.rows, frames.columns), keys.values or "intensity"
    dark = _mean(scan.darks) if scan.darks else np.zeros(shape, np.float32)
    air_level, warnings = keys.air_level, []
    if values != "intensity":
        flat = np.ones(shape, np.float32)
    elif scan.flats:
        flat = _mean(scan.flats) - dark
    else:
        if air_level is None:
            air_level = float(np.percentile(frames.read(0), 95))
            warnings.append(f"There are no flats, so the air level was estimated as {air_level:g}.")
        flat = np.float32(air_level) - dark
    bad = ~(flat > 0)
    dark[bad], flat[bad] = np.nan, 1
    return Calibration(
        take_log=values != "attenuation",
        dark=dark,
        flat=flat,
        flat_change=np.broadcast_to(np.float32(0), shape),
        blend=np.zeros(len(frames), np.float32),
        shift=np.zeros(len(frames), np.float32),
        floor=0.5 if frames.stack.dtype.kind in "iu" else 1e-7 * float(flat.max()),
        air_threshold=0.05,
        air_level=air_level,
        bad_pixels=int(bad.sum()),
        warnings=tuple(warnings),
    )


def _mean(frames: Frames) -> Floats:
    total = np.zeros((frames.rows, frames.columns))
    for view in range(len(frames)):
        total += frames.read(view)
    return (total / len(frames)).astype(np.float32)
