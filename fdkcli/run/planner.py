"""Cuts a volume into slabs that fit the memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from fdkcli.errors import ResourceError
from fdkcli.fdk.backend import Backend
from fdkcli.fdk.plan import Plan, Slab
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.run.row_cache import bytes_in_memory
from fdkcli.run.sample import Sampling
from fdkcli.system.resources import Resources, measuring_bytes, size_text

MOST_IO_THREADS = 16
THINNEST = 4  # slices
PINNED_USES = 4  # blocks for each writer beside a GPU. Its buffer is pinned, which takes half as long as writing one
VIEW_BYTES = 2000  # of geometry and file names


class GpuFull(ResourceError):
    """The GPU has too little memory free even for the leanest plan."""


@dataclass(frozen=True)
class Planner:
    """Tries plans for one reconstruction on one back end, from the fastest to the leanest."""

    reconstruction: Reconstruction
    backend: Backend
    granule: int = 1  # slabs start at its multiples
    buffer_bytes: int = 0  # that one write takes, beyond its block
    voxel_bytes: int = 4  # as stored
    thickest: int | None = None  # None leaves it to the plan

    def plan(self, resources: Resources, missing: Sequence[range] | None = None) -> Plan:
        """The fastest plan within the budget. Its slabs cover `missing`, or else all slices."""
        host, free = resources.host_bytes() - resources.held, self.backend.free_device_bytes()
        device = min(free, resources.gpu_memory or free)
        views, least_host, least_device = self.reconstruction.views, math.inf, math.inf
        for plan in self._plans(missing or [range(self.reconstruction.grid.shape[0])]):
            if plan.host_bytes <= host and plan.device_bytes <= device:
                return plan
            least_host, least_device = min(least_host, plan.host_bytes), min(least_device, plan.device_bytes)
        if least_host > host:
            raise resources.refusal(max(least_host + resources.held, measuring_bytes(views.rows * views.columns)))
        needs = f"but this job needs at least {math.ceil(least_device / 1e6)}MB."
        if device == resources.gpu_memory:
            raise ResourceError(
                f"--gpu-memory gives {size_text(device)}, {needs} "
                "Allow that much, or lessen the job with input.binning or volume.size."
            )
        raise GpuFull(
            f"{size_text(device)} of GPU memory is free, {needs} Wait for the programs that nvidia-smi lists, "
            "lessen the job with input.binning or volume.size, or use --device cpu."
        )

    def describe(self, plan: Plan) -> str:
        backend = self.backend
        slabs = f"{len(plan.slabs)} slabs of up to {plan.slices} slices" if len(plan.slabs) > 1 else "1 slab"
        gpu = f" and {size_text(plan.device_bytes)} of GPU memory" if plan.device_bytes else ""
        kernel = backend.kernel(self.reconstruction)
        if self.reconstruction.scan.config.volume.backprojection == "fast" and not kernel.startswith("merged"):
            kernel += " (exact: merging views cannot help here)"
        return (
            f"{slabs} on {backend.device} ({backend.description}), "
            f"kernel {kernel}, in {size_text(plan.host_bytes)} of memory{gpu}"
        )

    def leanest(self) -> Plan:
        return min(
            self._plans([range(self.reconstruction.grid.shape[0])]),
            key=lambda plan: plan.host_bytes + plan.device_bytes,
        )

    def smaller(self, failed: Plan, missing: Sequence[range]) -> Plan | None:
        """After memory ran out all the same: a plan halfway to the leanest, or None if there is no leaner one."""
        plans = [plan for plan in self._plans(missing) if plan.host_bytes <= failed.host_bytes]
        least = min((plan.working_bytes for plan in plans), default=math.inf)
        if least >= failed.working_bytes:
            return None
        return next(plan for plan in plans if plan.working_bytes <= (least + failed.working_bytes) / 2)

    def _plans(self, missing: Sequence[range]) -> Iterator[Plan]:
        """From the fastest to the leanest."""
        nx, ny, nz = self.reconstruction.grid.size
        slice_bytes, multiple = 4 * nx * ny, max(self.backend.slice_multiple, self.granule)
        # Thick slabs read and filter the fewest rows twice. Several let writing overlap, and a crash lose little.
        least = _helix_thickness(self.reconstruction) if self.reconstruction.helix else 2**29 // slice_bytes
        wanted = self.thickest or min(max(self.backend.slab_slices, least), max(2**32 // slice_bytes, 1))
        wanted = math.ceil(nz / math.ceil(nz / wanted) / multiple) * multiple
        thicknesses = {math.ceil(wanted * 0.85**k / multiple) * multiple for k in range(60)}
        thicknesses |= {2**k for k in range(6) if max(THINNEST, self.granule) <= 2**k < multiple}
        slabs_of = cache(lambda thickness: tuple(map(self.reconstruction.slab, cut(missing, thickness))))
        # Very thin slabs cost more than lean buffers do, so they come last.
        for thinnest, thrifts in (min(wanted, 96), 2), (multiple, 4), (1, 4):
            for thrift, slots, thickness in product(range(thrifts), (2, 1), sorted(thicknesses, reverse=True)):
                if thickness >= thinnest:
                    yield self._plan(slabs_of(thickness), min(thickness, nz), slots, thrift)

    def _plan(self, slabs: tuple[Slab, ...], thickness: int, slots: int, thrift: int) -> Plan:
        """`thrift` runs from 0, for the fastest buffers and the most threads, to 3."""
        stored_rows, (nx, ny, _) = max(len(slab.stored_rows) for slab in slabs), self.reconstruction.grid.size
        batches = self.backend.batches(self.reconstruction, stored_rows)
        chunk, batch = batches[min(thrift, len(batches) - 1)]
        threads = max(min(self.backend.threads, MOST_IO_THREADS) >> 2 * thrift, 1)
        block = min(max((self.backend.block_bytes >> thrift) // (self.voxel_bytes * nx * ny), 1), 16, thickness)
        block = math.ceil(block / self.granule) * self.granule
        writers = min(threads, math.ceil(thickness / block))
        if self.backend.device != "cpu":
            writers = min(writers, math.ceil(self.reconstruction.grid.shape[0] / block / PINNED_USES))
        plan = Plan(
            slabs=slabs,
            slices=thickness,
            stored_rows=stored_rows,
            rows=max(len(slab.rows) for slab in slabs),
            chunk=chunk,
            batch=batch,
            slots=min(slots, len(slabs)),
            readers=threads,
            read_buffers=2 if thrift else 3,
            writers=writers,
            block=block,
        )
        host, device = self.backend.needs(self.reconstruction, plan)
        return replace(plan, host_bytes=host + self._bytes_beside_workspace(plan), device_bytes=device)

    def _bytes_beside_workspace(self, plan: Plan) -> int:
        views, (nx, ny, nz) = self.reconstruction.views, self.reconstruction.grid.size
        row_bytes = views.columns * views.dtype.itemsize
        fixed = self.backend.resident_bytes + VIEW_BYTES * len(views) + bytes_in_memory(views)
        fixed += 12 * views.rows * views.columns + 12 * nx * ny + 4 * nz * (nx + ny)  # maps, spans and preview
        fixed += self.reconstruction.flat_field.changes_bytes
        fixed += Sampling((nz, ny, nx)).bytes  # for report.html
        reading = plan.read_buffers * plan.chunk * plan.stored_rows * row_bytes
        decoding = plan.readers * row_bytes * (plan.stored_rows if views.reads_bands else 3 * views.rows)
        writing = plan.writers * (self.voxel_bytes * plan.block * nx * ny + self.buffer_bytes)
        return fixed + reading + decoding + writing


def _helix_thickness(reconstruction: Reconstruction) -> int:
    """Two slabs both read whole views over the height that one view sees, so slabs should be thicker than that.

    A short helix is halved, so that writing can overlap. Past that, a longer one takes no more memory.
    """
    detector = reconstruction.detector
    seen = detector.rows * detector.pixel_at_axis_mm()[1] / reconstruction.grid.voxel_size_mm[2]
    return min(int(4 * seen), math.ceil(reconstruction.grid.shape[0] / 2))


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
