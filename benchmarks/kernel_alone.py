"""Times the GPU's back-projector as ASTRA's is timed: between arrays on the GPU, with nothing else under way."""

import statistics
import time
from contextlib import closing

import numpy as np

from fdkcli.backends.choose import open_backend
from fdkcli.backends.cuda.runtime import cuda
from fdkcli.pipeline.job import Job
from fdkcli.pipeline.plan import Budget, Planner


def backprojection_seconds(job: Job, kernel: str) -> float:
    """All of the job's launches, each on the first batch's filtered views. The time does not depend on their values."""
    backend, views, total = open_backend("cuda", kernel=kernel), range(len(job.frames)), 0.0
    plan = Planner(job, backend).plan(Budget())
    batch, chunk = plan.room.batch, plan.room.chunk
    with closing(backend.engine(job.problem, plan.room)) as engine:
        for slab in plan.slabs:
            engine.begin(slab, 0)
            for first in views[:batch:chunk]:
                engine.add(first, np.array([job.frames.read(view, slab.stored_rows) for view in views[first:][:chunk]]))
            engine.end()
            clock = []
            for _ in range(4):
                for first in views[::batch]:
                    engine._launches.backproject(views[first:][:batch])
                cuda.synchronize()
                clock.append(time.perf_counter())
            total += statistics.median(np.diff(clock))
    return total
