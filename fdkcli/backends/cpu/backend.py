"""Runs the CPU's stages over slabs: a view a task to weigh and filter, then a tile a task to back-project."""

import math
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import ClassVar

import numpy as np
from numba.core.registry import cpu_target

from fdkcli.arrays import Array, Floats
from fdkcli.backends.base import STAGES, Room, empty_tally
from fdkcli.backends.cpu import simd
from fdkcli.backends.cpu.backproject import TABLE_SIZE, backprojector, tasks_for
from fdkcli.backends.cpu.column import GROUP, NO_WINDOW, Window, window_for
from fdkcli.backends.cpu.layout import filtered_shape, gather_slices, sums_shape
from fdkcli.backends.cpu.ramp import POINT, ramp
from fdkcli.backends.cpu.weigh import attenuate, clean, resample, weigh
from fdkcli.backends.pixels import band_of, tables_of
from fdkcli.errors import ConfigError
from fdkcli.filters import twiddles
from fdkcli.problem import Problem, Slab
from fdkcli.workers import Workers


class CpuBackend:
    device = "cpu"
    slice_multiple: ClassVar[int] = 2 * simd.LANES
    block_bytes: ClassVar[int] = 2**24  # slices lie side by side in the sums, so several come for the price of one
    resident_bytes: ClassVar[int] = 300_000_000  # as measured while kernels compile

    def __init__(self, threads: int, kernel: str = "auto") -> None:
        if kernel not in ("auto", "plain"):
            raise ConfigError(f"--kernel {kernel} runs on a GPU only. Use --device cuda, or the kernel auto or plain.")
        self.threads, self._plain = threads, kernel == "plain"
        model = cpu_target.target_context.codegen().magic_tuple()[1]
        self.description = f"{platform.machine()} {model}, {simd.PATH}, {threads} thread{'s' * (threads > 1)}"

    def _window(self, problem: Problem) -> Window:
        return NO_WINDOW if self._plain else window_for(problem.rows_per_slice)

    def kernel(self, problem: Problem) -> str:
        return f"vector-{simd.PATH}" if self._window(problem).vectors else "plain"

    def batches(self, problem: Problem, stored_rows: int) -> list[tuple[int, int]]:
        # Offsets within a group of views are 32 bits wide.
        most = 2**30 // math.prod(filtered_shape(problem, problem.detector.rows + 3))
        # Each batch is one more pass over the slab's memory, and one more wait for the slowest thread.
        sizes = [GROUP * max(4, math.ceil(self.threads / 8)), 2 * GROUP, GROUP, 4] if most >= GROUP else [max(most, 1)]
        return [(min(size, problem.view_count),) * 2 for size in sizes]

    def needs(self, problem: Problem, room: Room) -> tuple[int, int]:
        floats = room.slots * math.prod(sums_shape(problem, room.slices))
        floats += room.batch * math.prod(filtered_shape(problem, room.rows))
        floats += min(self.threads, room.chunk) * sum(_scratch_sizes(problem, room))
        return 4 * (floats + 3 * problem.calibration.dark.size), 0

    def free_device_bytes(self) -> int:
        return 0

    def engine(self, problem: Problem, room: Room) -> "CpuEngine":
        return CpuEngine(problem, room, backprojector(*self._window(problem)), self.threads)


@dataclass
class _Scratch:
    """One thread's arrays. Each step reads one of the two images and writes the other."""

    tally: Array
    one: Floats
    other: Floats
    lines: Floats
    work: Floats


class CpuEngine:
    def __init__(self, problem: Problem, room: Room, add_tasks: Callable[..., None], threads: int) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._problem, self._room, self._add_tasks = problem, room, add_tasks
        self._tables = tables_of(problem, twiddles(problem.line_length))
        self._memory = [_aligned(math.prod(sums_shape(problem, room.slices))) for _ in range(room.slots)]
        self._sums: dict[int, tuple[Floats, int]] = {}
        self._tallies: dict[int, Array] = {}
        self._filtered_memory = _aligned(room.batch * math.prod(filtered_shape(problem, room.rows)))
        self._scratches = [
            _Scratch(empty_tally(problem), *map(_aligned, _scratch_sizes(problem, room)))
            for _ in range(min(threads, room.chunk))
        ]
        self._free: SimpleQueue[_Scratch] = SimpleQueue()
        for scratch in self._scratches:
            self._free.put(scratch)
        self._entries = [_aligned(TABLE_SIZE) for _ in range(threads)]
        self._workers = Workers(threads)

    def host_buffer(self, size: int) -> Array:
        return np.empty(size, np.uint8)

    def begin(self, slab: Slab, slot: int) -> None:
        problem, slices = self._problem, slab.slices
        sums = _shaped(self._memory[slot], *sums_shape(problem, len(slices) + slices.start % simd.LANES))
        if slot in self._sums:
            self._workers.run(lambda part: part.fill(0), np.array_split(sums, 64))
        if self._sums:
            self._filtered_memory.fill(0)
        self._sums[slot] = sums, slices.start
        self._slab, self._slot, self._band = slab, slot, band_of(problem, slab)
        self._filtered = _shaped(self._filtered_memory, self._room.batch, *filtered_shape(problem, len(slab.rows)))
        self._tasks = tasks_for(problem.slice_spans, slices)
        for scratch in self._scratches:
            scratch.tally.fill(0)

    def add(self, first_view: int, stored: Array) -> None:
        start = time.perf_counter()
        busy = self._workers.run(
            lambda k: self._filter(first_view + k, stored[k], self._filtered[k]), range(len(stored))
        )
        middle = time.perf_counter()
        self._backproject(self._problem.matrices[first_view : first_view + len(stored)])
        self.seconds["back-projection"] += time.perf_counter() - middle
        for stage, share in zip(STAGES, np.sum(busy, axis=0) / np.sum(busy)):
            self.seconds[stage] += float(share) * (middle - start)

    def _backproject(self, matrices: Floats) -> None:
        slab, (sums, _), counter = self._slab, self._sums[self._slot], np.zeros(1, np.int64)
        views = self._filtered, matrices, slab.rows.start
        voxels = self._problem.slice_spans, sums, (slab.slices.start, slab.slices.stop)
        try:
            self._workers.run(partial(self._add_tasks, *views, *voxels, self._tasks, counter), self._entries)
        finally:
            counter[0] = len(self._tasks)  # so that an interrupt need not wait for the whole batch

    def _filter(self, view: int, stored: Array, out: Floats) -> tuple[float, float]:
        problem, tables, slab, band = self._problem, self._tables, self._slab, self._band
        scratch = self._free.get()
        try:
            start = time.perf_counter()
            measured = _shaped(scratch.one, *stored.shape)
            attenuate(stored, tables.maps, tables.drift[view], band, measured, scratch.tally)
            image = _shaped(scratch.other, len(slab.binned_rows), band.real_columns)
            clean(measured, tables.hardening, band, image, scratch.tally)
            if band.resampled:
                binned, image = image, _shaped(scratch.one, len(slab.rows), problem.detector.columns)
                resample(binned, tables.to_real[view], band, image)
            lines = _shaped(scratch.lines, len(slab.rows), problem.line_length)
            weights = tables.by_view[view], tables.by_column, tables.window
            weigh(image, tables.to_real[view], *weights, band, lines, scratch.tally)
            middle = time.perf_counter()
            first_place = problem.line_start + problem.filtered_columns.start
            ramp(lines, tables.spectrum, tables.twiddles, scratch.work, first_place, out)
            return middle - start, time.perf_counter() - middle
        finally:
            self._free.put(scratch)

    def end(self) -> None:
        self._tallies[self._slot] = np.sum([scratch.tally for scratch in self._scratches], axis=0)

    def tally(self, slot: int) -> Array:
        return self._tallies[slot]

    def fetch(self, slot: int, first_slice: int, out: Floats) -> None:
        sums, slab_start = self._sums[slot]
        gather_slices(sums, self._problem.slice_spans, slab_start, first_slice, out)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)


def _scratch_sizes(problem: Problem, room: Room) -> tuple[int, int, int, int]:
    image = max(room.stored_rows * problem.stored_columns, room.rows * problem.detector.columns)
    return image, image, room.rows * problem.line_length, POINT * problem.line_length


def _aligned(floats: int) -> Floats:
    """Zeros that start on a cache line."""
    memory = np.zeros(floats + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:floats]


def _shaped(memory: Floats, *shape: int) -> Floats:
    return memory[: math.prod(shape)].reshape(shape)
