"""Times one back end's stages, from views in memory to a volume in memory."""

import time
from dataclasses import dataclass

import numpy as np

from fdkcli.arrays import Floats
from fdkcli.backends.base import STAGES, Backend
from fdkcli.corrections.calibrate import calibrate
from fdkcli.pipeline.job import Job, make_job
from fdkcli.pipeline.memory import ArraySink
from fdkcli.pipeline.plan import Budget, Planner
from fdkcli.pipeline.stream import stream
from fdkcli.readers.scan import Scan


@dataclass(frozen=True, kw_only=True)
class Timing:
    job: Job
    kernel: str
    compile_seconds: float  # or to load the compiled code
    seconds: dict[str, float]  # by stage, and "total"

    def gups(self, stage: str) -> float:
        """Giga-updates a second: voxels times views."""
        return (
            float(np.prod(self.job.grid.shape, dtype=float))
            * len(self.job.frames)
            / max(self.seconds[stage], 1e-9)
            / 1e9
        )


def time_stages(scan: Scan, backend: Backend, volume: Floats, repeats: int = 1) -> Timing:
    """Fills `volume`. The total has all that is done for a scan, the calibration too. Takes the median run."""
    job = make_job(scan, calibrate(scan, backend.threads, Budget().host_bytes()))
    start = time.perf_counter()
    _warm_up(job, backend)
    compile_seconds, runs = time.perf_counter() - start, []
    for _ in range(repeats):
        start = time.perf_counter()
        planner = Planner(make_job(scan, calibrate(scan, backend.threads, Budget().host_bytes())), backend)
        seconds = stream(planner, planner.plan(Budget()), ArraySink(volume))
        runs.append({stage: seconds[stage] for stage in STAGES} | {"total": time.perf_counter() - start})
    median = sorted(runs, key=lambda run: run["total"])[len(runs) // 2]
    return Timing(job=job, kernel=backend.kernel(job.problem), compile_seconds=compile_seconds, seconds=median)


def _warm_up(job: Job, backend: Backend) -> None:
    """One slice takes the same kernels as all of them."""
    planner, volume = Planner(job, backend), np.empty((1, *job.grid.shape[1:]), np.float32)
    stream(planner, planner.plan(Budget(), [range(1)]), ArraySink(volume))


def difference(one: Floats, other: Floats) -> dict[str, float]:
    """As shares of the second volume's range."""
    by_slice = np.array([(gap.max(), gap.mean()) for gap in map(np.abs, map(np.subtract, one, other))], float)
    span = float(np.ptp(other))
    return {"largest": float(by_slice[:, 0].max()) / span, "mean": float(by_slice[:, 1].mean()) / span}
