"""What report.json says of a job, and the warnings that only the finished work can give."""

import platform
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fdkcli import __version__
from fdkcli.arrays import Array
from fdkcli.backends.base import CUT_OFF, FLOORED, NON_FINITE, SPOTS
from fdkcli.geometry.grid import Grid
from fdkcli.pipeline.job import Job

FORMAT_VERSION = 1


def describe(job: Job) -> dict[str, Any]:
    coverage, problem = job.coverage, job.problem
    loaded = {name: sys.modules[name].__version__ for name in ("numpy", "numba", "numba_cuda") if name in sys.modules}
    return {
        "format_version": FORMAT_VERSION,
        "versions": {"fdkcli": __version__, "python": platform.python_version(), **loaded},
        "shape": list(job.grid.shape),
        "voxel_size_mm": list(job.grid.voxel_size_mm),
        "center_mm": list(job.grid.center_mm),
        "scan_kind": coverage.kind,
        "views": problem.view_count,
        "arc_deg": round(float(np.degrees(coverage.arc.length())), 4),
        "fan_deg": round(coverage.fan_deg, 4),
        "field_radius_mm": coverage.radius_mm,
        "resampled": problem.detector.resampled,
        "air_level": problem.calibration.air_level,
    }


def grid_of(report: dict[str, Any]) -> Grid:
    size, voxel, center = (tuple(report[key]) for key in ("shape", "voxel_size_mm", "center_mm"))
    return Grid(size=size[::-1], voxel_size_mm=voxel, center_mm=center)


def headline(job: Job) -> str:
    coverage, voxel = job.coverage, dict.fromkeys(f"{side:.5g}" for side in job.grid.voxel_size_mm)
    sides = next(iter(voxel)) if len(voxel) == 1 else " x ".join(f"{side:.5g}" for side in job.grid.voxel_size_mm)
    return (
        f"{coverage.kind.capitalize()} scan of {job.problem.view_count} views over "
        f"{np.degrees(coverage.arc.length()):.1f}°, into {' x '.join(map(str, job.grid.size))} voxels of {sides} mm"
    )


def repairs(job: Job, tallies: Sequence[Array]) -> dict[str, int]:
    """Slabs share rows, and each counts a shared row alike."""
    totals = np.max(tallies, axis=0).sum(axis=1).tolist()
    return {
        "bad_pixels": job.problem.calibration.bad_pixels,
        "floored": totals[FLOORED],
        "non_finite": totals[NON_FINITE],
        "spots": totals[SPOTS],
        "cut_off_rows": totals[CUT_OFF],
    }


def late_warnings(job: Job, tallies: Sequence[Array]) -> list[str]:
    problem, counts, warnings = job.problem, repairs(job, tallies), []
    if counts["cut_off_rows"]:
        cure = (
            "They were extended, so densities are approximate."
            if problem.extend
            else "With corrections.truncation = false that gives a bright rim, and densities that are too high."
        )
        warnings.append(
            f"The object is wider than the detector: {counts['cut_off_rows']:,} rows of views are cut off. {cure}"
        )
    # One blank view is enough to streak every slice.
    many = 0.5 * len(problem.slab(range(job.grid.shape[0])).stored_rows) * problem.stored_columns
    if counts["floored"] >= many:
        warnings.append(
            f"{counts['floored']:,} pixels were at or below the dark level, so views are blank or the object is "
            "opaque, and densities are wrong there. `fdk check` names blank views."
        )
    if counts["non_finite"] >= many and counts["non_finite"] > 2 * counts["bad_pixels"] * problem.view_count:
        warnings.append(f"{counts['non_finite']:,} pixels were NaN or infinite, and were filled in. Run `fdk check`.")
    return warnings
