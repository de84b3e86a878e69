"""Where slabs are computed: in this process, or on a cluster."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Protocol

import psutil

from fdkcli.backends.base import Backend
from fdkcli.backends.choose import open_backend
from fdkcli.pipeline.job import Job
from fdkcli.pipeline.plan import Budget, Plan, Planner, size_text
from fdkcli.pipeline.sink import FolderSink
from fdkcli.pipeline.stream import Progress, stream
from fdkcli.problem import Slab
from fdkcli.readers.frames import Frames
from fdkcli.readers.scan import Scan
from fdkcli.workers import core_count


@dataclass(frozen=True, kw_only=True)
class Resources:
    device: str = "auto"
    kernel: str = "auto"
    threads: int | None = None
    budget: Budget = field(default_factory=Budget)

    def thread_count(self) -> int:
        return self.threads or core_count()

    def spare_bytes(self) -> int:
        """For the steps before the slabs, which run while the back end loads."""
        return max(self.budget.host_bytes() - 300_000_000, 0)


@dataclass(frozen=True, kw_only=True)
class Work:
    """What was done, for the report."""

    device: str
    device_name: str
    kernel: str
    seconds: dict[str, float]


class Computer(Protocol):
    def get_ready(self, scan: Scan) -> None:
        """Return once work can start, or raise why it cannot."""

    def backend(self) -> Backend:
        """One in this process, for small side jobs."""

    def plan(self, job: Job, sink: FolderSink, missing: list[range]) -> tuple[list[Slab], str]:
        """The slabs that `compute` will do, and a line that describes the plan."""

    def compute(self, frames: Frames, sink: FolderSink, progress: Progress) -> Work:
        """Do the job last planned, reading from `frames`."""

    def close(self) -> None: ...


class LocalComputer:
    """Loads its back end in the background, from the moment that it is made."""

    def __init__(self, resources: Resources, note: Callable[[str], None]) -> None:
        self._resources, self._loader = resources, ThreadPoolExecutor(1)
        self._backend = self._loader.submit(open_backend, resources.device, resources.threads, resources.kernel, note)

    def get_ready(self, scan: Scan) -> None:
        """Until the back end has loaded, read the input into the system's file cache."""
        buffer, room = bytearray(2**22), psutil.virtual_memory().available // 4
        for path in scan.files:
            with path.open("rb", buffering=0) as file:
                while not self._backend.done() and room > 0 and (size := file.readinto(buffer)):
                    room -= size
            if self._backend.done() or room <= 0:
                break
        self._backend.result()

    def backend(self) -> Backend:
        return open_backend(self._backend.result().device, self._resources.threads)  # a chosen kernel may not suit

    def plan(self, job: Job, sink: FolderSink, missing: list[range]) -> tuple[list[Slab], str]:
        self._planner = Planner(job, self._backend.result(), sink.writer.granule, sink.writer.work_bytes)
        self._plan = self._planner.plan(self._resources.budget, missing)
        return list(self._plan.slabs), describe_plan(self._planner, self._plan)

    def compute(self, frames: Frames, sink: FolderSink, progress: Progress) -> Work:
        job, backend = replace(self._planner.job, frames=frames), self._planner.backend
        seconds = stream(replace(self._planner, job=job), self._plan, sink, progress)
        kernel = backend.kernel(job.problem)
        del self._planner, self._plan  # a batch's next scan needs the memory
        return Work(device=backend.device, device_name=backend.description, kernel=kernel, seconds=seconds)

    def close(self) -> None:
        self._loader.shutdown()


def describe_plan(planner: Planner, plan: Plan) -> str:
    backend, count = planner.backend, len(plan.slabs)
    gpu = f" and {size_text(plan.device_bytes)} of GPU memory" if plan.device_bytes else ""
    return (
        f"{count} slab{'s' * (count > 1)} of up to {plan.room.slices} slices on {backend.device} "
        f"({backend.description}), kernel {backend.kernel(planner.job.problem)}, "
        f"in {size_text(plan.host_bytes)} of memory{gpu}"
    )
