"""What the pipeline asks of a back end."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.problem import Problem, Slab

# Rows of a tally. The first three count pixels in each stored row, and the last counts views in each upright row.
FLOORED, NON_FINITE, SPOTS, CUT_OFF = range(4)
STAGES = ("weighting", "filtering", "back-projection", "transfers")


def empty_tally(problem: Problem) -> Array:
    return np.zeros((4, max(problem.calibration.dark.shape[0], problem.detector.rows)), np.int64)


@dataclass(frozen=True, kw_only=True)
class Room:
    """The most that an engine must hold at once."""

    slices: int
    stored_rows: int
    rows: int
    chunk: int  # views that arrive together
    batch: int  # views that are back-projected together: a multiple of the chunk
    slots: int  # slabs: with two, one is fetched while the next is computed


class Engine(Protocol):
    """Computes one slab after another. Only `tally` and `fetch` may be called from other threads."""

    seconds: dict[str, float]  # by stage

    def host_buffer(self, size: int) -> Array:
        """Bytes that move quickly to and from the device."""

    def begin(self, slab: Slab, slot: int) -> None: ...

    def add(self, first_view: int, stored: Array) -> None:
        """Take the next chunk of views, as [view, stored row, column]. It may be overwritten afterwards."""

    def end(self) -> None:
        """The slab may still be computing. `tally` and `fetch` wait for it."""

    def tally(self, slot: int) -> Array: ...

    def fetch(self, slot: int, first_slice: int, out: Floats) -> None: ...

    def close(self) -> None: ...


class Backend(Protocol):
    slice_multiple: ClassVar[int]  # slabs that start at its multiples waste no work
    block_bytes: ClassVar[int]  # of slices to fetch at a go
    resident_bytes: ClassVar[int]  # of the process, before any data

    @property
    def device(self) -> str: ...  # "cpu" or "cuda:N"

    @property
    def description(self) -> str: ...

    @property
    def threads(self) -> int: ...

    def kernel(self, problem: Problem) -> str:
        """The back-projector that this problem gets."""

    def batches(self, problem: Problem, stored_rows: int) -> list[tuple[int, int]]:
        """The (chunk, batch) to try, from the fastest to the leanest."""

    def needs(self, problem: Problem, room: Room) -> tuple[int, int]:
        """Bytes on the host and on the device."""

    def free_device_bytes(self) -> int: ...

    def engine(self, problem: Problem, room: Room) -> Engine:
        """Raises MemoryError where the room is not to be had."""
