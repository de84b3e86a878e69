"""Computes slabs with reading, computing and writing all under way at once.

The calling thread drives the workspace. Readers fill a ring of buffers ahead of it, and writers empty a finished
slab behind it, so the buffers bound every queue. The first failure anywhere ends all of it.
"""

import gc
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from queue import SimpleQueue
from typing import Any, Protocol

from fdkcli.arrays import Array
from fdkcli.errors import ResourceError, reading
from fdkcli.fdk.backend import Backend, Workspace
from fdkcli.fdk.plan import Plan, Slab
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.io.volumes.values import Encoding
from fdkcli.run.planner import Planner
from fdkcli.system.workers import Workers

Progress = Callable[[float], None]  # hears how many slices' worth of work was just done
_TASK_BYTES = 2**19  # a thread reads at least this much at a go


class Sink(Protocol):
    """Where finished slices go, as [slice, row, column]: an output folder, or an array."""

    @property
    def encoding(self) -> Encoding:
        """The back end delivers its stored values."""

    @property
    def granule(self) -> int:
        """Slabs start at its multiples."""

    @property
    def buffer_bytes(self) -> int:
        """The host memory that one `write` takes, beyond its block."""

    def home_of(self, slices: range) -> Array | None:
        """Where these slices end up, if that is in memory. Fetching them there saves a copy."""

    def write(self, first_slice: int, block: Array, clipped: int) -> None:
        """Called from many threads, with the number of voxels that were clipped. The block is reused afterwards."""

    def commit(self, slices: range, tally: Array) -> None:
        """All of this slab has been written."""

    def missing(self) -> list[range]:
        """The slices that are still to be committed."""


def stream(planner: Planner, plan: Plan, sink: Sink, progress: Progress = lambda _: None) -> dict[str, float]:
    """Returns the seconds that each stage was busy. Where memory runs out, goes on with smaller slabs."""
    while True:
        try:
            return _stream(planner.reconstruction, planner.backend, plan, sink, progress)
        except MemoryError:
            missing = sink.missing()
        gc.collect()  # the failed attempt's arrays hang in its traceback
        if not missing:
            return {}
        if not (smaller := planner.smaller(plan, missing)):
            raise ResourceError(
                f"{planner.backend.device} ran out of memory even with the smallest slabs. "
                "Close other programs, or lessen the job with input.binning or volume.size."
            )
        plan = smaller


def _stream(
    reconstruction: Reconstruction, backend: Backend, plan: Plan, sink: Sink, progress: Progress
) -> dict[str, float]:
    with closing(backend.workspace(reconstruction, plan, sink.encoding)) as workspace:
        flow = _Flow(reconstruction, plan, workspace, sink)
        with (
            ThreadPoolExecutor(1) as committer,
            Workers(backend.threads, plan.readers) as readers,
            Workers(backend.threads, plan.writers) as writers,
        ):
            try:
                flow.run(readers, writers, committer, progress)
            except BaseException as error:
                flow.fail(error)
                raise
        read, written = flow.busy["reading"] / plan.readers, flow.busy["writing"] / plan.writers
        return {"reading": read, **workspace.seconds, "writing": written}


class _Flow:
    def __init__(self, reconstruction: Reconstruction, plan: Plan, workspace: Workspace, sink: Sink) -> None:
        self.busy = {"reading": 0.0, "writing": 0.0}
        self._reconstruction, self._plan, self._workspace, self._sink = reconstruction, plan, workspace, sink
        self._failure: Future[None] = Future()
        self._lock = threading.Lock()
        self._blocks: SimpleQueue[Array] = SimpleQueue()

    def fail(self, error: BaseException) -> None:
        with self._lock:
            if not self._failure.done():
                self._failure.set_exception(error)

    def run(self, readers: Workers, writers: Workers, committer: ThreadPoolExecutor, progress: Progress) -> None:
        plan, workspace = self._plan, self._workspace
        chunks = self._read_ahead(readers)
        writes: deque[list[Future[Any]]] = deque([[]] * plan.slots)
        commits = []
        for number, slab in enumerate(plan.slabs):
            slot = number % plan.slots
            self._await(writes.popleft())
            workspace.begin(slab, slot)
            for first in slab.views[:: plan.chunk]:
                stored = next(chunks)
                workspace.add(first, stored)
                progress(len(slab.slices) * len(stored) / len(slab.views))
            workspace.end()
            tally: list[Array] = []
            tasks = [(self._count, slot, tally), *((self._write, slab, slot, at) for at in slab.slices[:: plan.block])]
            writes.append([writers.submit(self._task, *task) for task in tasks])
            commits.append(committer.submit(self._commit, writes[-1], slab, tally))
        self._await(commits)

    def _read_ahead(self, readers: Workers) -> Iterator[Array]:
        """Each chunk in turn. Its buffer is filled again once the next is asked for."""
        plan, views = self._plan, self._reconstruction.views
        view_bytes = plan.stored_rows * views.columns * views.dtype.itemsize
        step = max(math.ceil(_TASK_BYTES / view_bytes), plan.chunk // plan.readers)  # few tasks, few hand-overs
        filling: deque[tuple[Array, Array, list[Future[Any]]]] = deque()
        for slab in plan.slabs:
            for first in slab.views[:: plan.chunk]:
                if len(filling) < plan.read_buffers:
                    buffer = self._workspace.host_buffer(plan.chunk * view_bytes).view(views.dtype)
                else:
                    buffer, stored, reads = filling.popleft()
                    self._await(reads)
                    yield stored
                shape = min(plan.chunk, slab.views.stop - first), len(slab.stored_rows), views.columns
                stored = buffer[: math.prod(shape)].reshape(shape)
                reads = [
                    readers.submit(self._task, self._read, first + k, slab, stored[k : k + step])
                    for k in range(0, len(stored), step)
                ]
                filling.append((buffer, stored, reads))
        for _, stored, reads in filling:
            self._await(reads)
            yield stored

    def _read(self, first_view: int, slab: Slab, out: Array) -> None:
        views, order = self._reconstruction.views, self._reconstruction.order[first_view:][: len(out)]
        with self._timed("reading"), reading("a view"):
            views.read_many(order, slab.stored_rows, out)

    def _count(self, slot: int, tally: list[Array]) -> None:
        tally.append(self._workspace.tally(slot))

    def _write(self, slab: Slab, slot: int, start: int) -> None:
        slices = range(start, min(start + self._plan.block, slab.slices.stop))
        with self._block_for(slices) as block:
            clipped = self._workspace.fetch(slot, start, block)
            with self._timed("writing"):
                self._sink.write(start, block, clipped)

    @contextmanager
    def _block_for(self, slices: range) -> Iterator[Array]:
        # A device copies quickly only to the workspace's own buffers.
        if not self._plan.device_bytes and (home := self._sink.home_of(slices)) is not None:
            yield home
            return
        shape, dtype = (self._plan.block, *self._reconstruction.grid.shape[1:]), self._sink.encoding.dtype
        with self._lock:  # at most one for each writer is ever made
            spare = None if self._blocks.empty() else self._blocks.get()
        buffer = self._workspace.host_buffer(dtype.itemsize * math.prod(shape)) if spare is None else spare
        yield buffer.view(dtype).reshape(shape)[: len(slices)]
        self._blocks.put(buffer)

    def _commit(self, writes: list[Future[Any]], slab: Slab, tally: list[Array]) -> None:
        """A slab that was written whole is kept, even where something else has failed since."""
        try:
            if all(write.result() for write in writes):
                self._sink.commit(slab.slices, tally[0])
        except BaseException as error:
            self.fail(error)

    def _task(self, work: Callable[..., None], *arguments: Any) -> bool:
        if self._failure.done():
            return False
        try:
            work(*arguments)
        except BaseException as error:
            self.fail(error)
            return False
        return True

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        with self._lock:
            self.busy[stage] += time.perf_counter() - start

    def _await(self, futures: list[Future[Any]]) -> None:
        for future in futures:
            while not future.done() and not self._failure.done():
                wait([future, self._failure], 0.2, FIRST_COMPLETED)  # on Windows only a timed wait lets Ctrl-C in
        if self._failure.done():
            self._failure.result()
