"""Runs the GPU's stages over slabs. Uploads, kernels and downloads each have their own stream."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.backends.base import STAGES, Room, empty_tally
from fdkcli.backends.cuda import general, ramp, tile, weigh
from fdkcli.backends.cuda.footprint import SIDE
from fdkcli.backends.cuda.layout import EDGE_FLOATS, Layout
from fdkcli.backends.cuda.memory import Texture, clear
from fdkcli.backends.cuda.runtime import DriverError, cuda
from fdkcli.backends.pixels import Tables, band_of, tables_of
from fdkcli.errors import ResourceError
from fdkcli.filters import twiddles
from fdkcli.problem import Slab

_OUT_OF_MEMORY = 2
_PIXEL_BLOCK = (64, 2, 1)


@contextmanager
def device_errors(device: str) -> Iterator[None]:
    try:
        yield
    except DriverError as error:
        if getattr(error, "code", None) == _OUT_OF_MEMORY:
            raise MemoryError(f"{device} ran out of memory") from None
        raise ResourceError(f"{device} failed: {error}. Check it with nvidia-smi, or use --device cpu.") from None


class CudaEngine:
    def __init__(self, index: int, layout: Layout, room: Room, asynchronous: bool) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._index, self._layout, self._room, self._asynchronous = index, layout, room, asynchronous
        self._problem = problem = layout.problem
        self._texture: Texture | None = None
        self._fetching = threading.Lock()
        with self._on_device():
            self._upload, self._compute, self._download = cuda.stream(), cuda.stream(), cuda.stream()
            self._tables = Tables(*map(cuda.to_device, tables_of(problem, twiddles(problem.line_length))))
            self._matrices = cuda.to_device(problem.matrices.reshape(-1, 12).astype(np.float32))
            self._spans = cuda.to_device(problem.slice_spans)
            self._tally = cuda.to_device(empty_tally(problem))
            self._peaks = cuda.device_array(problem.view_count // ramp.GROUP + 1, np.int32)
            self._slice_size = math.prod(problem.grid.shape[1:])
            self._slots = [cuda.device_array(room.slices * self._slice_size, np.float32) for _ in range(room.slots)]
            self._slot_starts = [0] * room.slots
            self._memory = {
                name: cuda.device_array(size, np.float32) for name, size in layout.float_sizes(room).items()
            }
            for k in range(layout.uploads(room)):
                self._memory[f"stored{k}"] = cuda.device_array(layout.stored_size(room), problem.dtype)
            self._consumed = [cuda.event() for _ in range(layout.uploads(room))]
            if layout.kernel == "texture":
                self._texture = Texture(room.batch, *layout.padded_shape(room.rows))
        self._views: dict[tuple[Any, ...], Any] = {}
        self._marks: list[tuple[str, Any]] = []

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        with device_errors(f"cuda:{self._index}"), cuda.gpus[self._index]:
            yield

    def host_buffer(self, size: int) -> Array:
        with self._on_device():
            try:
                return cuda.pinned_array(size, np.uint8)
            except DriverError:  # pinning is limited on some systems, and only saves time
                return np.empty(size, np.uint8)

    def begin(self, slab: Slab, slot: int) -> None:
        self._slab, self._band, self._slot_starts[slot] = slab, band_of(self._problem, slab), slab.slices.start
        self._slot = slot
        self._views.clear()
        with self._on_device():
            self._volume = _shaped(self._slots[slot], (len(slab.slices), *self._problem.grid.shape[1:]))
            for array in self._volume, self._memory["filtered"], self._tally, self._peaks:
                clear(array, self._compute)

    def add(self, first_view: int, stored: Array) -> None:
        room, turn = self._room, first_view // self._room.chunk % len(self._consumed)
        with self._on_device():
            self._consumed[turn].synchronize()
            start = time.perf_counter()
            self._array(f"stored{turn}", stored.size).copy_to_device(stored.ravel(), stream=self._upload)
            self._upload.synchronize()
            self._count_transfer(start)
            self._mark("")
            lines = self._weigh(self._array(f"stored{turn}", *stored.shape), first_view)
            self._consumed[turn].record(self._compute)
            self._mark("weighting")
            place, end = first_view % room.batch, first_view + len(stored)
            self._filter(lines, first_view, place)
            self._mark("filtering")
            if end % room.batch == 0 or end == self._problem.view_count:
                self._backproject(first_view - place, place + len(stored))
                self._mark("back-projection")

    def _weigh(self, stored: Any, first: int) -> Any:
        problem, tables, slab, band, tally = self._problem, self._tables, self._slab, self._band, self._tally
        count, rows = stored.shape[0], len(slab.rows)
        measured = self._array("one", *stored.shape)
        self._over(weigh.attenuate, measured.shape)(stored, tables.maps, tables.drift, first, band, measured, tally)
        images = self._array("other", count, len(slab.binned_rows), band.real_columns)
        self._over(weigh.clean, images.shape)(measured, tables.hardening, band, images, tally)
        if band.resampled:
            binned, images = images, self._array("one", count, rows, problem.detector.columns)
            self._over(weigh.resample, images.shape)(binned, tables.to_real, first, band, images)
        edges, lines = (
            self._array("edges", count, rows, EDGE_FLOATS),
            self._array("lines", count, rows, problem.line_length),
        )
        weigh.fit_edges[(math.ceil(rows / 32), 1, count), 32, self._compute](
            images, tables.to_real, first, band, edges, tally
        )
        self._over(weigh.weigh, lines.shape)(
            images, edges, tables.by_view, tables.by_column, tables.window, first, band, lines
        )
        return lines

    def _filter(self, lines: Any, first: int, place: int) -> None:
        problem, layout, (count, rows, length) = self._problem, self._layout, lines.shape
        start, width = problem.line_start + problem.filtered_columns.start, len(problem.filtered_columns)
        ramp.ramp_kernel(length)[(rows // 2, count), ramp.block_threads(length), self._compute](
            lines, self._tables.spectrum, self._tables.twiddles, start, start + width, first, self._peaks
        )
        filtered = self._array("filtered", self._room.batch, *layout.padded_shape(rows))
        self._over(ramp.pack, (count, rows + 1, width))(
            lines, start, width, layout.kernel == "tile16", self._peaks, first, filtered, (place, *layout.border)
        )

    def _backproject(self, first: int, count: int) -> None:
        layout, slab, patch = self._layout, self._slab, self._layout.tile
        shape = layout.padded_shape(len(slab.rows))
        views = self._array("filtered", self._room.batch, *shape)
        kernel: Any = general.backproject_voxels
        arrays = [self._volume, self._spans, views, self._matrices]
        block, side, shared_bytes = general.PLAIN_BLOCK, general.PLAIN_BLOCK[0], 0
        if patch:
            half = layout.kernel == "tile16"
            kernel = tile.tile_kernel(half, patch.run, patch.staged, patch.stride, self._asynchronous)
            arrays = [self._slots[self._slot], self._spans, self._memory["filtered"], self._matrices, self._peaks]
            block, side, shared_bytes = tile.BLOCK, SIDE, patch.shared_bytes(count)
        elif self._texture:
            kernel, block, side = general.backproject_texture, general.TEXTURE_BLOCK, general.TEXTURE_BLOCK[0]
            arrays[2] = self._texture.filled(views, self._compute)
        nx, ny, _ = self._problem.grid.size
        layers = range(slab.slices.start // layout.run, math.ceil(slab.slices.stop / layout.run))
        at_once = max(layout.launch_updates // (self._slice_size * layout.run * count), 1)
        for layer in layers[::at_once]:
            numbers = (
                *(first, count, layer, slab.slices.start, slab.slices.stop),
                *(layout.border[1], layout.border[0] - slab.rows.start, *shape),
                *((patch.width, patch.height) if patch else (0, 0)),
            )
            launch = tile.Launch._make([*map(np.int32, numbers), np.float32(patch.nearest if patch else 1)])
            grid = math.ceil(nx / side), math.ceil(ny / side), min(at_once, layers.stop - layer)
            kernel[grid, block, self._compute, shared_bytes](*arrays, launch)

    def end(self) -> Array:
        with self._on_device():
            tally = self._tally.copy_to_host(stream=self._compute)
            self._compute.synchronize()
            for (_, before), (stage, after) in pairwise(self._marks):
                if stage:
                    self.seconds[stage] += max(before.elapsed_time(after), 0) / 1000
        self._marks.clear()
        return tally

    def fetch(self, slot: int, first_slice: int, out: Floats) -> None:
        offset = (first_slice - self._slot_starts[slot]) * self._slice_size
        with self._on_device(), self._fetching:  # the bus takes one at a time, and waiting here spins no core
            start = time.perf_counter()
            self._slots[slot][offset : offset + out.size].copy_to_host(out.ravel(), stream=self._download)
            self._download.synchronize()
            self._count_transfer(start)

    def close(self) -> None:
        with self._on_device():
            cuda.synchronize()
            if self._texture:
                self._texture.close()
        self._volume = None
        for arrays in self._views, self._memory, self._slots:
            arrays.clear()

    def _array(self, name: str, *shape: int) -> Any:
        """Slicing a device array costs as much as a launch, so the slices are kept."""
        if (name, shape) not in self._views:
            self._views[name, shape] = _shaped(self._memory[name], shape)
        return self._views[name, shape]

    def _over(self, kernel: Any, shape: tuple[int, int, int]) -> Any:
        views, rows, columns = shape
        grid = math.ceil(columns / _PIXEL_BLOCK[0]), math.ceil(rows / _PIXEL_BLOCK[1] / weigh.ROWS_A_THREAD), views
        return kernel[grid, _PIXEL_BLOCK, self._compute]

    def _mark(self, finished_stage: str) -> None:
        event = cuda.event()
        event.record(self._compute)
        self._marks.append((finished_stage, event))

    def _count_transfer(self, start: float) -> None:
        self.seconds["transfers"] += time.perf_counter() - start


def _shaped(memory: Any, shape: tuple[int, ...]) -> Any:
    return memory[: math.prod(shape)].reshape(shape)
