"""From a config to its preview or sweep."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fdkcli.align.estimate import Aligned, resolve_auto
from fdkcli.arrays import Array, Floats
from fdkcli.backends.base import Backend
from fdkcli.corrections.calibrate import calibrate
from fdkcli.corrections.calibration import Calibration
from fdkcli.errors import ConfigError, DataError
from fdkcli.geometry.grid import Grid
from fdkcli.pipeline.job import Job, make_job
from fdkcli.preview.setting import Sweep
from fdkcli.preview.sharpness import sharpness
from fdkcli.preview.slices import check_room, choose_slices, hold_rows, reconstruct_slices, slice_job
from fdkcli.readers.opening import open_scan
from fdkcli.readers.scan import Scan

_AXIS = ("axis_offset_px", "roll_deg")
_SHOW_OFF_THE_MIDPLANE = ("roll_deg", "pitch_deg", "midplane_offset_px")


@dataclass(frozen=True, kw_only=True, eq=False)
class Preview:
    images: Floats  # [value, slice, row, column]; without a sweep there is one value
    grid: Grid  # of the whole volume
    numbers: range  # of the slices, within it
    found: dict[str, dict[str, Any]]  # what the alignment reports of each key
    warnings: tuple[str, ...]
    scores: tuple[float, ...] = ()

    def places(self) -> list[str]:
        z = self.grid.axes()[2]
        return [f"slice {number}, z = {z[number].round(9) + 0.0:.4g} mm" for number in self.numbers]


def make_preview(scan: Scan, count: int | None, backend: Backend, memory: int) -> Preview:
    calibration = calibrate(scan, backend.threads, memory)
    aligned = resolve_auto(scan, calibration, backend.threads, memory)
    job = make_job(aligned.scan, calibration)
    numbers = choose_slices(aligned.scan, job, count or 3, backend.threads, memory)
    check_room(job.grid, len(numbers), memory)
    if not scan.frames.reads_bands and len(numbers) > 1:
        job = replace(job, frames=hold_rows([job], numbers, backend.threads, memory))
    return Preview(
        images=reconstruct_slices(job, numbers, backend)[None],
        grid=job.grid,
        numbers=numbers,
        found=_found(aligned),
        warnings=(*aligned.warnings, *job.warnings),
    )


def make_sweep(
    scan: Scan, sweep: Sweep, count: int | None, backend: Backend, memory: int, progress: Callable[[], object]
) -> Preview:
    """Every value gets the grid and the slices of the middle one. `progress` hears of each that is done."""
    threads, middle = backend.threads, sweep.values[len(sweep.values) // 2]
    calibration = calibrate(scan, threads, memory)
    aligned = _align_around(scan, calibration, sweep, middle, threads, memory)
    scan = aligned.scan
    reopens = sweep.section == "input" and sweep.key in ("count", "every", "rotate_deg")
    recalibrates = reopens or sweep.name in ("input.air_level", "corrections.rings")

    def job_for(value: float) -> tuple[Scan, Job]:
        config = sweep.apply(scan.config, value)
        try:
            changed = open_scan(config) if reopens else replace(scan, config=config)
            return changed, make_job(changed, calibrate(changed, threads, memory) if recalibrates else calibration)
        except (ConfigError, DataError) as error:
            raise type(error)(f"At {sweep.name} = {value}: {error}") from None

    # A sweep of the binning needs the voxels of its finest value.
    typical, base = job_for(min(sweep.values) if sweep.key == "binning" else middle)
    scan = scan.changed(volume=dict(base.config.volume))
    count = count or (2 if sweep.key in _SHOW_OFF_THE_MIDPLANE else 1)
    numbers = choose_slices(typical, base, count, threads, memory)
    check_room(base.grid, len(numbers) * len(sweep.values), memory)
    ends = {value: job_for(value)[1] for value in (sweep.values[0], sweep.values[-1])}
    held = None if reopens else hold_rows([base, *ends.values()], numbers, threads, memory)

    images = np.empty((len(sweep.values), len(numbers), *base.grid.shape[1:]), np.float32)
    judged = np.repeat(_telling_voxels(base, sweep)[None], len(numbers), axis=0)
    for value, out in zip(sweep.values, images):
        job = ends.pop(value, None) or job_for(value)[1]
        out[:] = reconstruct_slices(replace(job, frames=held or job.frames), numbers, backend)
        judged &= [job.problem.field.slice_spans(slice_job(job, number).grid)[1] > 0 for number in numbers]
        progress()
    return Preview(
        images=images,
        grid=base.grid,
        numbers=numbers,
        found=_found(aligned),
        warnings=(*aligned.warnings, *base.warnings),
        scores=tuple(sharpness(images, judged, base.coverage.kind)),
    )


def _telling_voxels(job: Job, sweep: Sweep) -> Array:
    """[row, column]. Beyond a half-fan scan's overlap, a wrong axis only resizes the object."""
    x, y, _ = job.grid.axes()
    detector = job.problem.detector
    near = np.hypot(x, y[:, None]) < 1.4 * min(detector.reach) * detector.pixel_at_axis_mm()[0]
    return near if job.coverage.kind == "half-fan" and sweep.key in _AXIS and near.any() else np.ones_like(near)


def _align_around(
    scan: Scan, calibration: Calibration, sweep: Sweep, middle: float, threads: int, memory: int
) -> Aligned:
    """A swept offset or roll is in doubt, so it counts as "auto" too, where that works."""
    if sweep.key not in _AXIS:
        return resolve_auto(scan, calibration, threads, memory)
    try:
        aligned = resolve_auto(scan.changed(geometry={sweep.key: "auto"}), calibration, threads, memory)
    except DataError:
        aligned = resolve_auto(scan.changed(geometry={sweep.key: middle}), calibration, threads, memory)
    return replace(aligned, warnings=tuple(text for text in aligned.warnings if sweep.name not in text))


def _found(aligned: Aligned) -> dict[str, dict[str, Any]]:
    return {key: entry for key, entry in aligned.report.items() if isinstance(entry, dict)}
