"""Measures a scan's calibration. The maps depend on neither threads and memory, nor crop, binning and geometry."""

from dataclasses import replace

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.corrections.air import air_threshold, brightest_level, quantile
from fdkcli.corrections.calibration import Calibration
from fdkcli.corrections.defects import faulty_pixels, weak_pixels
from fdkcli.corrections.diagnosis import diagnose
from fdkcli.corrections.drift import air_region, measure_drift
from fdkcli.corrections.rings import mean_attenuation, ring_pattern
from fdkcli.corrections.sample import Sample, line_rows, mean_image, on_lines, take_sample
from fdkcli.corrections.tasks import Tasks
from fdkcli.errors import DataError
from fdkcli.readers.scan import Scan


def calibrate(scan: Scan, threads: int, memory: int) -> Calibration:
    frames, keys = scan.frames, scan.config.corrections
    tasks = Tasks.for_images(frames.rows * frames.columns, threads, memory)
    region = air_region(scan)
    with np.errstate(all="ignore"):
        sample = take_sample(frames, tasks)
        calibration = _without_bad_pixels(scan, sample, _flat_field(scan, sample, tasks), tasks)
        warnings = list(calibration.warnings)
        if region:
            shift, doubts = measure_drift(scan, calibration, *region, tasks)
            calibration, warnings = replace(calibration, shift=shift), warnings + doubts
        lines = on_lines(calibration, line_rows(frames))
        p = np.stack([lines.attenuation(stored, view) for stored, view in zip(sample.lines, sample.views)])
        warnings += diagnose(scan, sample, p, calibration, tasks)
        del sample
        if keys.rings:
            pattern = ring_pattern(mean_attenuation(frames, calibration, tasks), float(keys.rings), tasks)
            calibration = _without_pattern(calibration, pattern)
        return replace(calibration, air_threshold=air_threshold(p), warnings=tuple(warnings))


def _flat_field(scan: Scan, sample: Sample, tasks: Tasks) -> Calibration:
    frames, keys = scan.frames, scan.config.input
    rows, zeros = line_rows(frames), np.zeros(len(frames), np.float32)

    def uniform(value: float) -> Floats:
        return np.broadcast_to(np.float32(value), (frames.rows, frames.columns))

    dark = mean_image(scan.darks, tasks) if scan.darks else uniform(0)
    flat, change, blend, air_level, warnings = uniform(1), uniform(0), zeros, None, []
    if scan.flats:
        flat = mean_image(scan.flats, tasks)
        flat -= dark
        _check_open_beam(flat[rows], f"input.flats ({keys.flats})", scan)
        if scan.flats_after:
            change = mean_image(scan.flats_after, tasks)
            change -= dark
            _check_open_beam(change[rows], f"input.flats_after ({keys.flats_after})", scan)
            change -= flat
            blend = (frames.images / max(scan.image_count - 1, 1)).astype(np.float32)
    elif keys.values in (None, "intensity"):
        # Rounded, so that the reported value repeats the result.
        air_level = keys.air_level or float(f"{brightest_level(sample.lines):.6g}")
        flat = np.float32(air_level) - dark if scan.darks else uniform(air_level)
        source = "input.air_level" if keys.air_level else f"The brightest part of {keys.projections}"
        _check_open_beam(flat[rows], f"{source} ({air_level:g})", scan)
        if not keys.air_level:
            warnings.append(
                f"There are no flats, so the open beam was estimated from the views as {air_level:g}. "
                "Densities depend on it: give input.flats, or input.air_level."
            )
    counts = frames.stack.dtype.kind in "iu"
    return Calibration(
        take_log=keys.values != "attenuation",
        dark=dark,
        flat=flat,
        flat_change=change,
        blend=blend,
        shift=zeros,
        floor=0.5 if counts else 1e-7 * quantile(flat[rows], 0.75),
        air_threshold=0.0,
        air_level=air_level,
        warnings=tuple(warnings),
    )


def _check_open_beam(flat: Floats, source: str, scan: Scan) -> None:
    if (unlit := 1 - float((flat > 0).mean())) > (0.4 if scan.darks else 0.75):
        cure = "Check that the files are not swapped" if scan.darks else "Check that the source was on"
        limit = f"input.darks ({scan.config.input.darks})" if scan.darks else "0"
        raise DataError(f"{source} is no brighter than {limit} in {unlit:.0%} of the image. {cure}.")


def _without_bad_pixels(scan: Scan, sample: Sample, calibration: Calibration, tasks: Tasks) -> Calibration:
    setting, flat = scan.config.corrections.bad_pixels, calibration.flat
    bad = _marked(scan) if scan.bad_pixels else np.zeros(flat.shape, bool)
    search = setting is True and not scan.bad_pixels
    if scan.flats or scan.darks:
        for beam in [flat, flat + calibration.flat_change] if scan.flats_after else [flat]:
            bad |= ~((beam > 0) & (beam < np.inf))
            if search:
                bad |= weak_pixels(beam, quantile(beam[line_rows(scan.frames)], 0.75), tasks)
    if search:
        bad |= faulty_pixels(sample, _marking(calibration, bad), tasks)
    calibration = _marking(calibration, bad)
    if calibration.bad_pixels == bad.size:
        raise DataError(f"{scan.config.input.projections} has no usable pixel. Check the files and input.values.")
    rows, columns = scan.cropped()
    used = bad[rows.start : rows.stop, columns.start : columns.stop]
    if used.size and not scan.bad_pixels and (share := np.count_nonzero(used) / used.size) > 0.05:
        warning = (
            f"{share:.0%} of the pixels are dead or unlit, and wide gaps cannot be repaired. Check the flats and "
            "darks, or leave a shaded border out with input.crop_rows and crop_columns."
        )
        return replace(calibration, warnings=(*calibration.warnings, warning))
    return calibration


def _marked(scan: Scan) -> Array:
    assert scan.bad_pixels
    marked = scan.bad_pixels.read(0) != 0
    if marked.mean() > 0.5:
        raise DataError(
            f"corrections.bad_pixels ({scan.config.corrections.bad_pixels}) marks {marked.mean():.0%} of the pixels. "
            "It must be 0 at the good ones: invert it."
        )
    return marked


def _marking(calibration: Calibration, bad: Array) -> Calibration:
    """With NaN in the dark of these pixels, and harmless values in their flats."""
    places = np.flatnonzero(bad)
    if not len(places):
        return calibration

    def with_value(image: Floats, value: float) -> Floats:
        image = image if image.flags.writeable else image.copy()
        image.flat[places] = value
        return image

    flat, change = calibration.flat, calibration.flat_change
    return replace(
        calibration,
        dark=with_value(calibration.dark, np.nan),
        flat=with_value(flat, 1) if flat.flags.writeable else flat,
        flat_change=with_value(change, 0) if change.flags.writeable else change,
        bad_pixels=len(places),
    )


def _without_pattern(calibration: Calibration, pattern: Floats) -> Calibration:
    if not calibration.take_log:
        return replace(calibration, dark=calibration.dark + pattern)
    gain, change = np.exp(-pattern), calibration.flat_change
    return replace(calibration, flat=calibration.flat * gain, flat_change=change * gain if change.any() else change)
