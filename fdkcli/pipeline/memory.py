"""Reconstruction into an array."""

from dataclasses import dataclass, field

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.backends.base import Backend
from fdkcli.errors import ResourceError
from fdkcli.pipeline.job import Job
from fdkcli.pipeline.plan import Budget, Planner, size_text, without
from fdkcli.pipeline.stream import stream
from fdkcli.problem import Slab


@dataclass
class ArraySink:
    volume: Floats
    tallies: dict[range, Array] = field(default_factory=dict)

    def home_of(self, slices: range) -> Floats:
        return self.volume[slices.start : slices.stop]

    def write(self, first_slice: int, block: Floats) -> None:
        self.volume[first_slice : first_slice + len(block)] = block  # NumPy skips a copy onto itself

    def commit(self, slab: Slab, tally: Array) -> None:
        self.tallies[slab.slices] = tally

    def missing(self) -> list[range]:
        return without(range(len(self.volume)), self.tallies)


def empty_volume(job: Job) -> Floats:
    size = 4 * int(np.prod(job.grid.shape))
    if size > Budget().host_bytes():
        raise ResourceError(f"a volume of {size_text(size)} does not fit in memory. Reconstruct it to files instead.")
    return np.empty(job.grid.shape, np.float32)


def reconstruct_in_memory(job: Job, backend: Backend) -> Floats:
    """[slice, row, column], in 1/mm."""
    sink, planner = ArraySink(empty_volume(job)), Planner(job, backend)
    stream(planner, planner.plan(Budget()), sink)
    return sink.volume
