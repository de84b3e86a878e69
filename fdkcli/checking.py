"""Judges a scan without reconstructing it."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fdkcli.backends.choose import open_backend
from fdkcli.config.schema import Config
from fdkcli.corrections.inspection import cut_off_sides, inspect_scan
from fdkcli.pipeline.computer import Resources, describe_plan
from fdkcli.pipeline.job import Job
from fdkcli.pipeline.plan import Planner, size_text
from fdkcli.pipeline.scratch import DecodedOnce, needs_scratch
from fdkcli.preparation import prepare
from fdkcli.readers.opening import open_scan
from fdkcli.reconstruction import writer_for

WIDEST_STEP = 4  # voxels that the field's rim may move between views; streaks show from about there


def check(config: Config, resources: Resources, note: Callable[[str], None]) -> tuple[dict[str, str], list[str]]:
    """Facts by their titles, and warnings."""
    scan = open_scan(config)
    job, _ = prepare(scan, resources)
    problem, coverage, grid = job.problem, job.coverage, job.grid
    warnings = [*job.warnings, *inspect_scan(scan, problem.calibration, resources.thread_count()), *_too_few_views(job)]
    if any(cut and not fades for cut, fades in zip(cut_off_sides(scan, problem.calibration), problem.weights.tapered)):
        warnings.append("The object is wider than the detector, so rows are cut off and densities will be approximate.")

    writer = writer_for(job.config, grid)
    backend = open_backend(resources.device, resources.threads, note=note)
    planner = Planner(job, backend, writer.granule, writer.work_bytes)
    plan, output = planner.plan(resources.budget), Path(config.output.path or "")
    disk = writer.disk_bytes
    if needs_scratch(job.frames, plan.slabs):
        disk += DecodedOnce.for_slabs(job.frames, plan.slabs, output).disk_bytes
    free = shutil.disk_usage(next(folder for folder in (output, *output.parents) if folder.exists())).free
    if disk > free:
        warnings.append(f"The disk of {output} has too little room. Make some, or choose another output.path.")
    bottom, top = problem.field.heights_mm()
    found = job.config.geometry
    facts = {
        "Scan": f"{coverage.kind}, {problem.view_count} views over {np.degrees(coverage.arc.length()):.1f}°, "
        f"with a fan of {coverage.fan_deg:.1f}°",
        "Images": f"{job.frames.columns} x {job.frames.rows} pixels of {job.frames.stack.dtype}, "
        f"{problem.calibration.bad_pixels} of them bad",
        "Alignment": "from the vectors"
        if found.vectors
        else f"axis offset {found.axis_offset_px:g} px, roll {found.roll_deg:g}°, {job.config.angles.direction}",
        "Field of view": f"{2 * coverage.radius_mm:.4g} mm across, from z = {bottom:.4g} to {top:.4g} mm",
        "Volume": f"{' x '.join(map(str, grid.size))} voxels",
        "Voxel size": f"{' x '.join(f'{side:.5g}' for side in grid.voxel_size_mm)} mm",
        "Memory": size_text(plan.host_bytes)
        + f", and {size_text(plan.device_bytes)} on the GPU" * bool(plan.device_bytes),
        "Disk": f"{size_text(disk)} in {output}, of {size_text(free)} free",
        "Plan": describe_plan(planner, plan),
    }
    return facts, warnings


def _too_few_views(job: Job) -> list[str]:
    arc = job.coverage.arc
    voxel = max(min(job.grid.voxel_size_mm[:2]), job.problem.detector.pixel_at_axis_mm()[0])
    rim = job.coverage.radius_mm / voxel
    if arc.step * rim <= WIDEST_STEP:
        return []
    return [
        f"Too few views: a step of {np.degrees(arc.step):.3g}° leaves streaks in a field {2 * rim:.0f} voxels across. "
        f"Scan with at least {np.ceil(arc.length() * rim / WIDEST_STEP):.0f} views, or set input.binning."
    ]
