"""From an opened scan to a job: calibration, then alignment where the config asks for it."""

from dataclasses import replace
from typing import Any

from fdkcli.corrections.calibrate import calibrate
from fdkcli.pipeline.computer import Resources
from fdkcli.pipeline.job import Job, make_job
from fdkcli.readers.scan import Scan


def prepare(scan: Scan, resources: Resources) -> tuple[Job, dict[str, Any]]:
    """Also returns what the alignment found, for the report."""
    threads, memory, config = resources.thread_count(), resources.spare_bytes(), scan.config
    calibration = calibrate(scan, threads, memory)
    if "auto" not in (config.geometry.axis_offset_px, config.geometry.roll_deg, config.angles.direction):
        return make_job(scan, calibration), {}
    from fdkcli.align.estimate import resolve_auto

    aligned = resolve_auto(scan, calibration, threads, memory)
    job = make_job(aligned.scan, calibration)
    return replace(job, warnings=(*job.warnings, *aligned.warnings)), aligned.report
