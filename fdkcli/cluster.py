"""Computes slabs on a Dask cluster. Tasks carry the job; views and slices go through a shared file system."""

import logging
import math
import threading
import time
import warnings
from collections import Counter
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from fdkcli import __version__
from fdkcli.backends.base import Backend
from fdkcli.backends.choose import open_backend, usable_gpus
from fdkcli.errors import ConfigError, ResourceError
from fdkcli.pipeline.computer import Resources, Work
from fdkcli.pipeline.job import Job
from fdkcli.pipeline.plan import Planner, cut
from fdkcli.pipeline.scratch import DecodedOnce
from fdkcli.pipeline.sink import FolderSink
from fdkcli.pipeline.stream import Progress, stream
from fdkcli.problem import Slab
from fdkcli.readers.frames import Frames
from fdkcli.readers.scan import Scan

CONNECT_SECONDS = 15
WORKERLESS_SECONDS = 60  # to wait for a first worker, or for one to take the place of the last
_SCHEDULER_LOST = "the Dask scheduler was lost. Start it again, then use --resume."
_one_slab_at_a_time = threading.Lock()  # in a worker: budgets are for the whole process


class ClusterComputer:
    def __init__(self, resources: Resources, scheduler: str | None) -> None:
        try:
            import distributed
        except ImportError:
            raise ConfigError("--scheduler and cuda:all need Dask. Install fdkcli with its extra cluster.") from None
        self._resources, self._cluster = resources, None
        if not scheduler:
            count = len(usable_gpus(resources.device))
            self._cluster = distributed.LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.ERROR,
            )
            budget = replace(resources.budget, host=resources.budget.host or resources.budget.host_bytes() // count)
            self._resources = replace(
                resources, threads=resources.threads or max(resources.thread_count() // count, 1), budget=budget
            )
        try:
            with warnings.catch_warnings(action="ignore"):  # of versions: ours is checked below
                self._client = distributed.Client(
                    scheduler or self._cluster, timeout=CONNECT_SECONDS, set_as_default=False
                )
        except OSError:
            raise ResourceError(f"no Dask scheduler answers at {scheduler}. Start one, or check the address.") from None
        except (ValueError, LookupError) as error:
            raise ConfigError(f"--scheduler {scheduler} is not an address like tcp://host:8786 ({error}).") from None

    def get_ready(self, scan: Scan) -> None:
        self._workers()
        self._require({str(path): path.stat().st_size for path in scan.files})

    def backend(self) -> Backend:
        return open_backend("cpu", self._resources.threads)

    def plan(self, job: Job, sink: FolderSink, missing: list[range]) -> tuple[list[Slab], str]:
        self._require({str(sink.claim): 0})
        workers, (nx, ny, nz) = len(self._workers()), job.grid.size
        # A few for each worker even out their speeds. A worker cuts its slab again if its memory asks for that.
        multiple = max(32 if nz >= 128 * workers else 8, sink.writer.granule)
        thickness = math.ceil(min(nz / (3 * workers), 256, 2**30 / (nx * ny)) / multiple) * multiple
        self._job, self._parts = job, cut(missing, thickness)
        slabs = [job.problem.slab(part) for part in self._parts]
        return slabs, f"{len(slabs)} slabs of up to {thickness} slices on {workers} worker{'s' * (workers > 1)}"

    def compute(self, frames: Frames, sink: FolderSink, progress: Progress) -> Work:
        from distributed import KilledWorker

        if isinstance(frames.stack, DecodedOnce):
            frames.stack.fill(self._resources.thread_count())
            self._require({str(frames.stack.path): frames.stack.disk_bytes})
        job, waiting, results = replace(self._job, frames=frames), list(self._parts), []
        running: dict[Any, tuple[str, range]] = {}
        try:
            while waiting or running:
                busy = {address for address, _ in running.values()}
                for address in [address for address in self._workers() if address not in busy][: len(waiting)]:
                    part = waiting.pop(0)
                    running[self._submit(job, replace(sink, slices=part), address)] = address, part
                time.sleep(0.05)
                for future in [future for future in running if future.done()]:
                    results.append(future.result())
                    progress(len(running.pop(future)[1]))
        except CancelledError:
            raise ResourceError(_SCHEDULER_LOST) from None
        except KilledWorker:
            raise ResourceError(
                "one slab ended several workers in turn. Give them more memory, or lower --memory, then use --resume."
            ) from None
        finally:
            if running:
                self._client.cancel(list(running))
        return _combined(results)

    def close(self) -> None:
        self._client.close()
        if self._cluster:
            self._cluster.close()

    def _submit(self, job: Job, sink: FolderSink, address: str) -> Any:
        """If that worker is lost, Dask gives the task to another."""
        with warnings.catch_warnings(action="ignore"):  # that the job, with its flat and dark, is large
            arguments = __version__, _Sealed(job, sink, self._resources)
            return self._client.submit(
                _compute_slab, *arguments, workers=[address], allow_other_workers=True, pure=False
            )

    def _workers(self) -> list[str]:
        deadline = time.monotonic() + WORKERLESS_SECONDS
        while time.monotonic() < deadline:
            try:
                if workers := list(self._client.nthreads()):
                    return workers
            except (OSError, AttributeError, RuntimeError):
                raise ResourceError(_SCHEDULER_LOST) from None
            time.sleep(0.2)
        raise ResourceError(f"the cluster has had no worker for {WORKERLESS_SECONDS} s. Start some, then use --resume.")

    def _require(self, files: dict[str, int]) -> None:
        """Every worker must have this version, and see these files with these sizes."""
        version = __version__

        def fault() -> str:  # sent as code, so that it also runs where fdkcli is missing or old
            import os

            try:
                from fdkcli import __version__ as found
            except ImportError:
                return "has no fdkcli"
            if found != version:
                return f"has fdkcli {found}, not {version}"
            unseen = (path for path, size in files.items() if not os.path.isfile(path) or os.path.getsize(path) != size)  # noqa: PTH113, PTH202
            return next((f"cannot see {path}" for path in unseen), "")

        answers = self._client.run(fault, on_error="ignore")
        if faults := [f"{address} {answer}" for address, answer in answers.items() if answer]:
            raise ResourceError(
                f"the worker at {'; the worker at '.join(faults[:3])}. Every worker needs the same fdkcli, and the "
                "input and output folders under the same paths."
            )


class _Sealed:
    """Keeps Dask from searching the job's dataclasses for tasks, and rebuilding them."""

    def __init__(self, job: Job, sink: FolderSink, resources: Resources) -> None:
        self.job, self.sink, self.resources = job, sink, resources


def _compute_slab(version: str, task: _Sealed) -> Work:
    from distributed import get_worker

    if version != __version__:  # it joined after the check
        raise ResourceError(f"a worker has fdkcli {__version__}, not {version}. Install the same everywhere.")
    job, sink, resources, worker = task.job, task.sink, task.resources, get_worker()
    own_cluster = (
        resources.device == "cuda:all" and isinstance(worker.name, int) and worker.name < len(usable_gpus("cuda"))
    )
    device = f"cuda:{worker.name}" if own_cluster else resources.device.removesuffix(":all")
    limit = worker.memory_manager.memory_limit  # Dask pauses a worker at 80% of it
    budget = replace(resources.budget, host=min(resources.budget.host_bytes(), int(0.7 * limit) if limit else 2**62))
    with _one_slab_at_a_time:
        backend = open_backend(device, resources.threads or worker.state.nthreads, resources.kernel)
        planner = Planner(job, backend, sink.writer.granule, sink.writer.work_bytes)
        missing = sink.missing()  # a lost worker may have done a part
        seconds = stream(planner, planner.plan(budget, missing), sink) if missing else {}
    return Work(
        device=backend.device, device_name=backend.description, kernel=backend.kernel(job.problem), seconds=seconds
    )


def _combined(results: list[Work]) -> Work:
    seconds: Counter[str] = Counter()
    for work in results:
        seconds.update(work.seconds)
    device, name, kernel = (
        ", ".join(sorted({getattr(work, key) for work in results})) for key in ("device", "device_name", "kernel")
    )
    return Work(device=device, device_name=name, kernel=kernel, seconds=dict(seconds))
