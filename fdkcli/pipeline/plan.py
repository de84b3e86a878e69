"""Cuts a volume into slabs that fit the memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import psutil

from fdkcli.backends.base import Backend, Room
from fdkcli.errors import ResourceError
from fdkcli.pipeline.job import Job
from fdkcli.problem import Slab

MOST_IO_THREADS = 16
THINNEST = 4  # slices
VIEW_BYTES = 2000  # of geometry and file names


@dataclass(frozen=True)
class Budget:
    """Bytes for the whole process. None is what is free."""

    host: int | None = None
    device: int | None = None

    def host_bytes(self) -> int:
        return self.host or int(0.8 * psutil.virtual_memory().available) + psutil.Process().memory_info().rss


@dataclass(frozen=True, kw_only=True)
class Plan:
    slabs: tuple[Slab, ...]
    room: Room
    readers: int
    read_buffers: int
    writers: int
    block: int  # slices
    host_bytes: int
    device_bytes: int

    @property
    def working_bytes(self) -> int:
        """Where the slabs are."""
        return self.device_bytes or self.host_bytes


@dataclass(frozen=True)
class Planner:
    job: Job
    backend: Backend
    granule: int = 1  # slabs start at its multiples
    work_bytes: Callable[[int], int] = lambda _: 0  # that writing so many slices takes
    thickest: int | None = None  # None leaves it to the plan

    def plan(self, budget: Budget, missing: Sequence[range] | None = None) -> Plan:
        """The fastest plan within the budget. Its slabs cover `missing`, or else all slices."""
        host, device = budget.host_bytes(), self.backend.free_device_bytes()
        device = min(device, budget.device or device)
        least_host = least_device = math.inf
        for plan in self._plans(missing or [range(self.job.grid.shape[0])]):
            if plan.host_bytes <= host and plan.device_bytes <= device:
                return plan
            least_host, least_device = min(least_host, plan.host_bytes), min(least_device, plan.device_bytes)
        short = ("--memory", budget.host, host, least_host) if least_host > host else None
        flag, given, has, least = short or ("--gpu-memory", budget.device, device, least_device)
        cause = f"{flag} gives {size_text(has)}" if given == has else f"{size_text(has)} of {flag[2:]} is free"
        raise ResourceError(
            f"{cause}, but this job needs at least {math.ceil(least / 1e6)}MB. "
            "Allow that much, or lessen the job with input.binning or volume.size."
        )

    def leanest(self) -> Plan:
        return min(self._plans([range(self.job.grid.shape[0])]), key=lambda plan: plan.host_bytes + plan.device_bytes)

    def smaller(self, failed: Plan, missing: Sequence[range]) -> Plan | None:
        """After memory ran out all the same: a plan halfway to the leanest, or None if there is no leaner one."""
        plans = [plan for plan in self._plans(missing) if plan.host_bytes <= failed.host_bytes]
        least = min((plan.working_bytes for plan in plans), default=math.inf)
        if least >= failed.working_bytes:
            return None
        return next(plan for plan in plans if plan.working_bytes <= (least + failed.working_bytes) / 2)

    def _plans(self, missing: Sequence[range]) -> Iterator[Plan]:
        """From the fastest to the leanest."""
        nx, ny, nz = self.job.grid.size
        slice_bytes, multiple = 4 * nx * ny, max(self.backend.slice_multiple, self.granule)
        # Thick slabs read and filter the fewest rows twice. Several let writing overlap, and a crash lose little.
        wanted = self.thickest or min(max(256, 2**29 // slice_bytes), max(2**32 // slice_bytes, 1))
        wanted = math.ceil(nz / math.ceil(nz / wanted) / multiple) * multiple
        thicknesses = {math.ceil(wanted * 0.85**k / multiple) * multiple for k in range(60)}
        thicknesses |= {2**k for k in range(6) if max(THINNEST, self.granule) <= 2**k < multiple}
        slabs_of = cache(lambda thickness: tuple(map(self.job.problem.slab, cut(missing, thickness))))
        # Very thin slabs cost more than lean buffers do, so they come last.
        for thinnest, thrifts in (min(wanted, 96), 2), (multiple, 4), (1, 4):
            for thrift, slots, thickness in product(range(thrifts), (2, 1), sorted(thicknesses, reverse=True)):
                if thickness >= thinnest:
                    yield self._plan(slabs_of(thickness), min(thickness, nz), slots, thrift)

    def _plan(self, slabs: tuple[Slab, ...], thickness: int, slots: int, thrift: int) -> Plan:
        problem, frames, (nx, ny, nz) = self.job.problem, self.job.frames, self.job.grid.size
        stored_rows = max(len(slab.stored_rows) for slab in slabs)
        batches = self.backend.batches(problem, stored_rows)
        chunk, batch = batches[min(thrift, len(batches) - 1)]
        room = Room(
            slices=thickness,
            stored_rows=stored_rows,
            rows=max(len(slab.rows) for slab in slabs),
            chunk=chunk,
            batch=batch,
            slots=min(slots, len(slabs)),
        )
        threads = max(min(self.backend.threads, MOST_IO_THREADS) >> 2 * thrift, 1)
        block = min(max((self.backend.block_bytes >> thrift) // (4 * nx * ny), 1), 16, thickness)
        block, read_buffers = math.ceil(block / self.granule) * self.granule, 2 if thrift else 3
        writers, row_bytes = min(threads, math.ceil(thickness / block)), frames.columns * frames.dtype.itemsize
        host, device = self.backend.needs(problem, room)
        host += self.backend.resident_bytes + VIEW_BYTES * problem.view_count
        host += 12 * problem.calibration.dark.size + 12 * nx * ny + 4 * nz * (nx + ny)  # maps, spans and preview
        host += read_buffers * chunk * stored_rows * row_bytes
        host += threads * row_bytes * (stored_rows if frames.reads_bands else 3 * frames.rows)  # to turn and decode
        host += writers * (4 * block * nx * ny + self.work_bytes(block))
        return Plan(
            slabs=slabs,
            room=room,
            readers=threads,
            read_buffers=read_buffers,
            writers=writers,
            block=block,
            host_bytes=host,
            device_bytes=device,
        )


def cut(parts: Sequence[range], thickness: int) -> list[range]:
    """Cuts at the multiples of `thickness`."""
    starts = ((part, at) for part in parts for at in range(part.start // thickness * thickness, part.stop, thickness))
    return [range(max(at, part.start), min(at + thickness, part.stop)) for part, at in starts]


def without(whole: range, done: Iterable[range]) -> list[range]:
    """The runs of slices that are left."""
    left, start = [], whole.start
    for part in sorted(done, key=lambda part: part.start):
        left.append(range(start, min(part.start, whole.stop)))
        start = max(start, part.stop)
    return [part for part in [*left, range(start, whole.stop)] if part]


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
