"""Estimates the range of a volume's values before it is computed, for integer output."""

from dataclasses import replace

import numpy as np

from fdkcli.backends.base import Backend
from fdkcli.errors import ResourceError
from fdkcli.geometry.grid import Grid
from fdkcli.pipeline.job import Job
from fdkcli.pipeline.memory import ArraySink, empty_volume
from fdkcli.pipeline.plan import Budget, Planner
from fdkcli.pipeline.stream import stream

MOST_SAMPLES = 160  # a side
MARGIN = 0.1  # of the range, for the peaks between the samples


def estimate_window(job: Job, backend: Backend, budget: Budget) -> list[float]:
    """From a lattice of the volume's own voxels, so with their noise. It always holds 0, the value of masked voxels."""
    grid = job.grid
    steps = -(-np.array(grid.size) // MOST_SAMPLES)
    nx, ny, nz = (-(-np.array(grid.size) // steps)).tolist()
    lattice = Grid(size=(nx, ny, nz), voxel_size_mm=tuple(grid.voxel_size_mm * steps), center_mm=grid.center_mm)
    planner = Planner(replace(job, problem=replace(job.problem, grid=lattice)), backend)
    try:
        plan = planner.plan(budget)
    except ResourceError:  # only the job itself may refuse a budget, since it names the least that will do
        plan = planner.leanest()
    values = empty_volume(planner.job)
    stream(planner, plan, ArraySink(values))
    low, high = min(float(values.min()), 0), max(float(values.max()), 0)
    margin = (high - low or 1) * (MARGIN if steps.max() > 1 else 0.002)
    return [float(f"{low - margin:.4g}"), float(f"{high + margin:.4g}")]
