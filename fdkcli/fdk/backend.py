"""What `run` asks of a back end."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from fdkcli.arrays import Array
from fdkcli.fdk.plan import Plan, Slab
from fdkcli.fdk.reconstruction import VIEW_BIN, Reconstruction
from fdkcli.io.volumes.values import Encoding

# Rows of a tally. TRUNCATED counts views in each upright row, and the others count pixels in each stored row.
# Journals store tallies, so a new kind goes at the end.
FLOORED, NON_FINITE, ZINGERS, TRUNCATED, DROPOUTS, STARVED = KINDS = range(6)
STAGES = ("weighting", "filtering", "back-projection", "transfers")
PER_MM = Encoding()  # float32, as it is computed


def empty_tally(reconstruction: Reconstruction) -> Array:
    """[kind, row]: what the kernels repaired or noticed in one slab.

    A helix's slabs share views, not rows, so their finished tallies are [kind, bin of views].
    """
    bins = len(reconstruction.order) // VIEW_BIN + 1 if reconstruction.helix else 0
    return np.zeros((len(KINDS), max(reconstruction.views.rows, reconstruction.detector.rows, bins)), np.int64)


def tally_totals(tallies: Sequence[Array]) -> list[int]:
    """Of each kind, in the whole volume. Slabs share rows or bins, and each counts those alike."""
    tallies = [np.pad(tally, [(0, len(KINDS) - len(tally)), (0, 0)]) for tally in tallies]  # an old journal has fewer
    return np.max(tallies, axis=0).sum(axis=1).tolist()


class StoringRule(NamedTuple):
    """An `Encoding`'s numbers, as the kernels take them. Its docstring has the rule."""

    origin: np.float32
    scale: np.float32
    largest: np.float32
    zero: np.float32


def storing_rule(encoding: Encoding) -> StoringRule:
    return StoringRule(*np.array([encoding.origin, encoding.scale, encoding.largest, encoding.zero], np.float32))


class Backend(Protocol):
    """The kernels for one device: the CPU, or one GPU.

    `open_backend` makes it. It holds no data, so it serves any number of reconstructions. The planner asks it what a
    plan would cost, and `stream` asks it for a workspace.
    """

    slice_multiple: ClassVar[int]  # slabs that start at its multiples waste no work
    slab_slices: ClassVar[int]  # that a slab should have, where there is room
    block_bytes: ClassVar[int]  # of slices to fetch at a go
    resident_bytes: ClassVar[int]  # of the process, before any data

    @property
    def device(self) -> str: ...  # "cpu" or "cuda:N"

    @property
    def description(self) -> str: ...

    @property
    def threads(self) -> int: ...

    def kernel(self, reconstruction: Reconstruction) -> str:
        """The back-projector that this reconstruction gets."""

    def batches(self, reconstruction: Reconstruction, stored_rows: int) -> list[tuple[int, int]]:
        """The (chunk, batch) to try, from the fastest to the leanest."""

    def needs(self, reconstruction: Reconstruction, plan: Plan) -> tuple[int, int]:
        """The workspace's bytes on the host and on the device."""

    def free_device_bytes(self) -> int: ...

    def workspace(self, reconstruction: Reconstruction, plan: Plan, encoding: Encoding = PER_MM) -> "Workspace":
        """Raises MemoryError where the memory is not to be had."""


class Workspace(Protocol):
    """The arrays that a back end holds while it follows one plan, and in which it computes one slab after another.

    Only `tally` and `fetch` may be called from other threads.
    """

    seconds: dict[str, float]  # by stage

    def host_buffer(self, size: int) -> Array:
        """Bytes that move quickly to and from the device."""

    def begin(self, slab: Slab, slot: int) -> None: ...

    def add(self, first_view: int, stored: Array) -> None:
        """Take the slab's next chunk of views, as [view, stored row, column]. It may be overwritten afterwards."""

    def end(self) -> None:
        """The slab may still be computing. `tally` and `fetch` wait for it."""

    def tally(self, slot: int) -> Array: ...

    def fetch(self, slot: int, first_slice: int, out: Array) -> int:
        """Fill [slice, row, column] with the encoding's stored values. Returns how many were clipped."""

    def close(self) -> None: ...
