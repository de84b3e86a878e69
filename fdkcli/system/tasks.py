"""Threads whose number changes neither a result nor, past a fixed allowance, the memory taken.

A thread hands the interpreter over around each call of NumPy, which takes some 30 µs when another is waiting for it.
With many cores, those turns bound the time, and not the arithmetic. So more threads need fewer and longer calls.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fdkcli.arrays import Array
from fdkcli.system.heap import keep_freed
from fdkcli.system.resources import STARTED_BYTES, Resources, measuring_bytes
from fdkcli.system.workers import Workers, after_checkpoint

Item = TypeVar("Item")
Result = TypeVar("Result")

BAND_PIXELS = 2**17  # small enough for the cache. A large image has bands of twice that, for fewer hand-overs
BAND_BYTES_A_PIXEL = 80
CALL_PIXELS = 2**16  # in one call, for each thread that there is
BUSY_THREADS = 4  # with long calls do more than many with short ones
USUAL_BYTES = 96 * 2**20  # for all tasks
AMPLE_BYTES = 30 * USUAL_BYTES  # to spare, beside which what the heap keeps for the next task does not count


@dataclass(frozen=True)
class Tasks:
    threads: int
    memory: int  # bytes for all the tasks that run at once

    @classmethod
    def for_images(cls, pixels: int, resources: Resources, wanted: int = 0) -> "Tasks":
        """For work on whole views. A budget that the program alone exceeds cannot be kept, and is left to the planner,
        which can name the least for the whole job. Work that holds much anyway may want more bytes than usual."""
        budget = resources.host_bytes()
        if budget > STARTED_BYTES:
            resources.check_views(pixels)
        spare = min(resources.spare_bytes(), max(budget - measuring_bytes(pixels), 0))
        if spare > AMPLE_BYTES:
            keep_freed(2 * USUAL_BYTES)
        return cls(resources.thread_count(), min(spare // 2, max(USUAL_BYTES, 6 * 4 * pixels, wanted)))

    def batches(self, count: int, pixels: int, item_bytes: int) -> tuple[list[slice], int]:
        """Cuts items of so many pixels into batches, and gives the bytes of one. No result may depend on the cuts."""
        busy = min(self.threads, BUSY_THREADS)
        wanted = max(self.threads, BUSY_THREADS) * CALL_PIXELS // pixels
        size = max(min(wanted, self.memory // (busy * item_bytes), count // busy), 1)
        return [slice(first, min(first + size, count)) for first in range(0, count, size)], size * item_bytes

    def in_batches(self, task: Callable[[slice], Result], count: int, pixels: int, item_bytes: int) -> list[Result]:
        return list(self.each(task, *self.batches(count, pixels, item_bytes)))

    def each(self, task: Callable[[Item], Result], items: Iterable[Item], task_bytes: int) -> Iterator[Result]:
        """The results in the items' order, so that sums of them always round alike."""

        def quietly(item: Item) -> Result:
            with np.errstate(all="ignore"):  # NaN stands for a bad pixel throughout
                return task(item)

        at_once = min(self.threads, self.memory // task_bytes)
        if at_once < 2:
            yield from map(after_checkpoint, map(quietly, items))
            return
        with Workers(self.threads, at_once) as pool:
            running: deque[Future[Result]] = deque()
            for item in items:
                running.append(pool.submit(quietly, item))
                if len(running) > at_once:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def by_bands(self, task: Callable[[slice], Array], out: Array, overlap: int = 0) -> Array:
        """Fill `out` from bands of rows. The task gets `overlap` more rows on each side, which are dropped."""
        rows, columns = out.shape
        height = max(min(max(out.size // BUSY_THREADS, BAND_PIXELS), 2 * BAND_PIXELS) // columns, 4 * overlap, 1)

        def fill(top: int) -> None:
            first = max(top - overlap, 0)
            out[top : top + height] = task(slice(first, top + height + overlap))[top - first :][:height]

        list(self.each(fill, range(0, rows, height), BAND_BYTES_A_PIXEL * height * columns))
        return out
