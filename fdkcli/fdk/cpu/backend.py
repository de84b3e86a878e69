"""Runs the CPU's stages over slabs: all threads weigh and filter a batch of views, then back-project it."""

import math
import platform
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba.core.registry import cpu_target

from fdkcli.arrays import Array, Floats
from fdkcli.errors import ConfigError
from fdkcli.fdk.backend import PER_MM, STAGES, empty_tally, storing_rule
from fdkcli.fdk.cpu import simd
from fdkcli.fdk.cpu.backproject import TABLE_SIZE, backprojector, tasks_for
from fdkcli.fdk.cpu.column import GROUP, NO_WINDOW, RUN, Window, window_for
from fdkcli.fdk.cpu.filtering import FILTER, WEIGH, Scratch, preparer
from fdkcli.fdk.cpu.general import ENTRIES_SIZE, general_backprojector, pair_columns
from fdkcli.fdk.cpu.helix import filter_along_path
from fdkcli.fdk.cpu.layout import LINE, filtered_shape, gather_slices, sums_shape
from fdkcli.fdk.cpu.merged import Batch, merging_backprojector, patches_shape
from fdkcli.fdk.cpu.ramp import POINT
from fdkcli.fdk.footprint import largest_footprint
from fdkcli.fdk.helix import NEIGHBOURS, general_table, path_steps, rule_of
from fdkcli.fdk.merging import CELL, Groups, groups_for
from fdkcli.fdk.pixels import band_of, changes_of, tables_of
from fdkcli.fdk.plan import Plan, Slab
from fdkcli.fdk.ramp import hilbert_spectrum, twiddles
from fdkcli.fdk.reconstruction import VIEW_BIN, Reconstruction
from fdkcli.io.volumes.values import Encoding
from fdkcli.preprocess.flat_field import GainChanges
from fdkcli.system.workers import Workers

_ENTRY_FLOATS = max(TABLE_SIZE, ENTRIES_SIZE)  # a thread's


class _Kernel(NamedTuple):
    window: Window | None  # None for the general kernel
    groups: Groups | None = None
    patches_shape: tuple[int, ...] = (0,)  # a thread's


@lru_cache(1)
def _kernel_for(reconstruction: Reconstruction, wanted: str) -> _Kernel:
    plain = wanted == "plain"
    if reconstruction.helix and reconstruction.grid.is_level and wanted == "auto":
        window = window_for(reconstruction.rows_per_slice, may_share=False)
        return _Kernel(window if window.vectors else None)
    if wanted == "general" or not reconstruction.by_columns:
        return _Kernel(None)
    window = NO_WINDOW if plain else window_for(reconstruction.rows_per_slice)
    footprint = largest_footprint(reconstruction, RUN) if reconstruction.fast and not plain else None
    if footprint and (groups := groups_for(reconstruction, RUN)):
        return _Kernel(window, groups, patches_shape(footprint))
    return _Kernel(window)


class CpuBackend:
    device = "cpu"
    slice_multiple: ClassVar[int] = 2 * simd.LANES
    slab_slices: ClassVar[int] = 256
    block_bytes: ClassVar[int] = 2**24  # slices lie side by side in the sums, so several come for the price of one
    resident_bytes: ClassVar[int] = 380_000_000  # 330 to 360 MB were measured while kernels compile

    def __init__(self, threads: int, kernel: str = "auto") -> None:
        if kernel not in ("auto", "plain", "general"):
            raise ConfigError(f"--kernel {kernel} runs on a GPU only. Use --device cuda, or --kernel auto.")
        self.threads, self._wanted = threads, kernel
        model = cpu_target.target_context.codegen().magic_tuple()[1]
        self.description = f"{platform.machine()} {model}, {simd.PATH}, {threads} thread{'s' * (threads > 1)}"

    def kernel(self, reconstruction: Reconstruction) -> str:
        kernel = _kernel_for(reconstruction, self._wanted)
        if not kernel.window:
            return f"general-{simd.PATH}"
        return f"merged-{simd.PATH}" if kernel.groups else f"vector-{simd.PATH}" if kernel.window.vectors else "plain"

    def batches(self, reconstruction: Reconstruction, stored_rows: int) -> list[tuple[int, int]]:
        # Offsets within a group of views are 32 bits wide.
        most = 2**30 // math.prod(filtered_shape(reconstruction, reconstruction.detector.rows + 3))
        # Each batch is one more pass over the slab's memory, and one more wait for the slowest thread.
        groups = max(4 if self.threads <= 8 else 8, math.ceil(self.threads / 8))
        sizes = [groups * GROUP, 2 * GROUP, GROUP, 4] if most >= GROUP else [max(most, 1)]
        kernel = _kernel_for(reconstruction, self._wanted)
        if kernel.groups:
            sizes = [4 * CELL, 2 * CELL, CELL]
        elif not kernel.window:  # a view takes it longer, and more memory
            sizes = [math.ceil(size / 2) for size in sizes]
        return [(min(size, len(reconstruction.order)),) * 2 for size in sizes]

    def needs(self, reconstruction: Reconstruction, plan: Plan) -> tuple[int, int]:
        kernel = _kernel_for(reconstruction, self._wanted)
        floats = plan.slots * math.prod(sums_shape(reconstruction, plan.slices))
        copies = 1 if kernel.window else 3  # the general kernel's pairs take two more
        floats += copies * plan.batch * math.prod(filtered_shape(reconstruction, plan.rows))
        floats += min(self.threads, plan.chunk) * sum(_scratch_sizes(reconstruction, plan))
        floats += math.prod(_ring_shape(reconstruction, plan, plan.rows))
        own = _ENTRY_FLOATS + math.prod(kernel.patches_shape)
        floats += self.threads * (own + 2 * empty_tally(reconstruction).size)
        return 4 * (floats + 3 * reconstruction.flat_field.dark.size), 0

    def free_device_bytes(self) -> int:
        return 0

    def workspace(self, reconstruction: Reconstruction, plan: Plan, encoding: Encoding = PER_MM) -> "CpuWorkspace":
        return CpuWorkspace(reconstruction, plan, encoding, _kernel_for(reconstruction, self._wanted), self.threads)


class CpuWorkspace:
    """Each kernel is first called with no work, so that one thread compiles them all, which takes least memory."""

    def __init__(
        self,
        reconstruction: Reconstruction,
        plan: Plan,
        encoding: Encoding,
        kernel: _Kernel,
        threads: int,
    ) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._reconstruction, self._plan, self._kernel = reconstruction, plan, kernel
        self._encoding, self._matrices, self._rule = encoding, general_table(reconstruction), rule_of(reconstruction)
        self._tables = tables_of(reconstruction, twiddles(reconstruction.line_length))
        self._changes = changes_of(reconstruction) or GainChanges.none()
        if kernel.groups:
            self._tables = self._tables._replace(spectrum=kernel.groups.spectrum)
        if reconstruction.helix:
            self._tables = self._tables._replace(spectrum=hilbert_spectrum(reconstruction.spectrum))
            self._steps = path_steps(reconstruction)
        ring = _ring_shape(reconstruction, plan, len(plan.slabs[0].rows))  # all of a helix's slabs have the same rows
        self._ring = _aligned(math.prod(ring)).reshape(ring)
        self._memory = [_aligned(math.prod(sums_shape(reconstruction, plan.slices))) for _ in range(plan.slots)]
        self._sums: dict[int, tuple[Floats, int]] = {}
        self._tallies: dict[int, Array] = {}
        self._filtered_memory = _aligned(plan.batch * math.prod(filtered_shape(reconstruction, plan.rows)))
        self._paired_memory = _aligned(0 if kernel.window else 2 * len(self._filtered_memory))
        # In one piece, which the system can give as huge pages.
        ends, count = np.cumsum(_scratch_sizes(reconstruction, plan)), min(threads, plan.chunk)
        self._scratch_memory = [np.split(own, ends[:-1]) for own in _aligned(count * ends[-1]).reshape(count, -1)]
        self._entries = [_aligned(_ENTRY_FLOATS) for _ in range(threads)]
        self._patches = [
            _aligned(math.prod(kernel.patches_shape)).reshape(kernel.patches_shape) for _ in range(threads)
        ]
        self._workers = Workers(threads)

    def host_buffer(self, size: int) -> Array:
        return np.empty(size, np.uint8)

    def begin(self, slab: Slab, slot: int) -> None:
        reconstruction, slices = self._reconstruction, slab.slices
        sums = _shaped(self._memory[slot], *sums_shape(reconstruction, len(slices) + slices.start % simd.LANES))
        if slot in self._sums:
            self._workers.run(lambda part: part.fill(0), np.array_split(sums, 64))
        if self._sums:
            self._filtered_memory.fill(0)
        self._sums[slot] = sums, slices.start
        self._slab, self._slot, self._band = slab, slot, band_of(reconstruction, slab)
        self._filtered = _shaped(
            self._filtered_memory, self._plan.batch, *filtered_shape(reconstruction, len(slab.rows))
        )
        self._tasks = tasks_for(reconstruction.slice_spans, slices)
        self._scratches = [self._scratch(*memory) for memory in self._scratch_memory]
        self._binned_tally = empty_tally(reconstruction)

    def _scratch(self, one: Floats, other: Floats, lines: Floats, work: Floats) -> Scratch:
        """Each step reads one of two images and writes the other."""
        reconstruction, slab = self._reconstruction, self._slab
        return Scratch(
            measured=_shaped(one, len(slab.stored_rows), reconstruction.views.columns),
            spare=_shaped(other, len(slab.stored_rows), reconstruction.views.columns),
            binned=_shaped(other, len(slab.binned_rows), self._band.real_columns),
            upright=_shaped(one, len(slab.rows), reconstruction.detector.columns),
            lines=_shaped(lines, len(slab.rows), reconstruction.line_length),
            work=work,
            tally=empty_tally(reconstruction),
        )

    def add(self, first_view: int, stored: Array) -> None:
        start = time.perf_counter()
        weighing_share = (self._prepare_helix if self._reconstruction.helix else self._prepare)(first_view, stored)
        middle = time.perf_counter()
        self._backproject(range(first_view, first_view + len(stored)))
        self.seconds["weighting"] += weighing_share * (middle - start)
        self.seconds["filtering"] += (1 - weighing_share) * (middle - start)
        self.seconds["back-projection"] += time.perf_counter() - middle

    def _prepare(self, first_view: int, stored: Array) -> float:
        """Returns weighting's share of the time, in the first view."""
        first_place = self._reconstruction.line_start + self._reconstruction.filtered_columns.start
        given = first_view, self._tables, self._changes, self._band, first_place, self._filtered
        prepare = partial(preparer(self._band.resampled), *given)
        clock, counter = [], _counter(1)

        def work(own: Scratch) -> None:
            if own is self._scratches[0]:
                clock.append(time.perf_counter())
                for steps in WEIGH, FILTER:
                    prepare(stored[:1], own, _counter(), steps)
                    clock.append(time.perf_counter())
            prepare(stored, own, counter, WEIGH | FILTER)

        prepare(stored[:0], self._scratches[0], _counter(), 0)
        self._workers.run(work, self._scratches)
        return (clock[1] - clock[0]) / (clock[2] - clock[0])

    def _prepare_helix(self, first_view: int, stored: Array) -> float:
        """A bin of views at a time is weighted into the ring, and then filtered. Returns weighting's share."""
        reconstruction, tables, band, stop = self._reconstruction, self._tables, self._band, first_view + len(stored)
        first_place, seconds = reconstruction.line_start + reconstruction.filtered_columns.start, np.zeros(2)
        weigher = preparer(band.resampled, in_ring=True)
        into_ring = [own._replace(lines=self._ring) for own in self._scratches]
        for number in range(first_view // VIEW_BIN, math.ceil(stop / VIEW_BIN)):
            views = max(number * VIEW_BIN, first_view), min((number + 1) * VIEW_BIN, stop)
            some = slice(views[0] - first_view, views[1] - first_view)
            weigh = partial(weigher, views[0], tables, self._changes, band, first_place, self._filtered, stored[some])
            along = views, self._ring, self._steps, self._rule, tables, band, first_place, self._filtered[some]
            seconds += (
                self._shared_out(partial(weigh, steps=WEIGH), into_ring),
                self._shared_out(partial(filter_along_path, *along), self._scratches),
            )
            for own in self._scratches:
                self._binned_tally[:, number] += own.tally.sum(axis=1)
                own.tally.fill(0)
        return float(seconds[0] / seconds.sum())

    def _shared_out(self, kernel: Callable[..., None], scratches: list[Scratch]) -> float:
        """Has all threads take views from one counter. Returns the seconds."""
        kernel(scratches[0], _counter(VIEW_BIN))
        start, counter = time.perf_counter(), _counter()
        self._workers.run(lambda own: kernel(own, counter), scratches)
        return time.perf_counter() - start

    def _backproject(self, views: range) -> None:
        slab, (sums, _), counter, (window, groups, _) = self._slab, self._sums[self._slot], _counter(), self._kernel
        voxels = self._reconstruction.slice_spans, sums, (slab.slices.start, slab.slices.stop), self._tasks
        inputs, helical = (self._filtered, self._matrices[views.start : views.stop]), bool(self._reconstruction.helix)
        own: list[Any] = self._entries
        if not window:
            inputs = self._paired(len(views)), inputs[1]
        if not (window and groups):
            exact = backprojector(*window, helical) if window else general_backprojector(helical)
            add_tasks = partial(exact, *inputs, self._rule, (slab.rows.start, len(slab.rows)), *voxels)
        else:
            some = groups.within(views)
            starts = groups.starts[some.start : some.stop + 1] - views.start
            batch = Batch(*inputs, slab.rows.start, groups.matrices[some], starts)
            add_tasks, own = partial(merging_backprojector(*window), batch, *voxels), [*zip(own, self._patches)]
        add_tasks(_counter(len(self._tasks)), own[0])
        try:
            self._workers.run(partial(add_tasks, counter), own)
        finally:
            counter[0] = len(self._tasks)  # so that an interrupt need not wait for the whole batch

    def _paired(self, count: int) -> Floats:
        """The batch's first views, as the general kernel reads them."""
        paired = _shaped(self._paired_memory, count, *self._filtered.shape[1:], 2)
        pair_columns(self._filtered, paired, _counter(count))
        self._workers.run(partial(pair_columns, self._filtered, paired), [_counter()] * len(self._scratches))
        return paired

    def end(self) -> None:
        self.fetch(self._slot, self._slab.slices.start, np.empty((0, 0, 0), self._encoding.dtype))
        self._tallies[self._slot] = sum((scratch.tally for scratch in self._scratches), self._binned_tally)

    def tally(self, slot: int) -> Array:
        return self._tallies[slot]

    def fetch(self, slot: int, first_slice: int, out: Array) -> int:
        sums, slab_start = self._sums[slot]
        spans, rule = self._reconstruction.slice_spans, storing_rule(self._encoding)
        return gather_slices(sums, spans, slab_start, first_slice, rule, out)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)


def _scratch_sizes(reconstruction: Reconstruction, plan: Plan) -> tuple[int, int, int, int]:
    image = max(plan.stored_rows * reconstruction.views.columns, plan.rows * reconstruction.detector.columns)
    image += -image % LINE
    return image, image, plan.rows * reconstruction.line_length, POINT * reconstruction.line_length


def _ring_shape(reconstruction: Reconstruction, plan: Plan, rows: int) -> tuple[int, int, int]:
    views = min(plan.chunk, VIEW_BIN) + NEIGHBOURS if reconstruction.helix else 0
    return views, rows, reconstruction.line_length


def _counter(start: int = 0) -> Array:
    """From which threads take the numbers of their views or tasks."""
    return np.full(1, start, np.int64)


def _aligned(floats: int) -> Floats:
    """Zeros that start on a cache line."""
    memory = np.zeros(floats + LINE, np.float32)
    return memory[-memory.ctypes.data // 4 % LINE :][:floats]


def _shaped(memory: Floats, *shape: int) -> Floats:
    return memory[: math.prod(shape)].reshape(shape)
