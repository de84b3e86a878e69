"""Chooses a GPU's back-projector for a reconstruction, and says how much memory it takes."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from fdkcli.errors import ConfigError
from fdkcli.fdk.backend import PER_MM
from fdkcli.fdk.cuda.device import free_bytes, on_device
from fdkcli.fdk.cuda.driver import Gpu
from fdkcli.fdk.cuda.layout import Layout
from fdkcli.fdk.cuda.patches import MOST_VIEWS, merged_tile_for, tile_for
from fdkcli.fdk.cuda.ramp import GROUP
from fdkcli.fdk.cuda.runtime import SIMULATED
from fdkcli.fdk.cuda.workspace import CudaWorkspace
from fdkcli.fdk.plan import Plan
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.io.volumes.values import Encoding

FEWEST_VIEWS_FOR_HALF = 128  # with fewer, rounding errors have too little to average over
CHUNK_BYTES = 2**25  # of pinned memory, which is slow to get
CONTEXT_BYTES = 600_000_000  # that the driver takes on the largest cards, for itself and the kernels


@dataclass(frozen=True)
class CudaBackend:
    index: int
    gpu: Gpu
    threads: int
    wanted_kernel: str = "auto"
    batch: int = MOST_VIEWS

    slice_multiple: ClassVar[int] = 32
    slab_slices: ClassVar[int] = 512  # each slab opens every view, and here the host is what takes the time
    block_bytes: ClassVar[int] = 2**23  # pinned too. With half as much the host's threads take a fifth longer
    resident_bytes: ClassVar[int] = 800_000_000

    @property
    def device(self) -> str:
        return f"cuda:{self.index}"

    @property
    def description(self) -> str:
        return self.gpu.name

    def kernel(self, reconstruction: Reconstruction) -> str:
        return _layout(self, reconstruction).kernel

    def batches(self, reconstruction: Reconstruction, stored_rows: int) -> list[tuple[int, int]]:
        layout = _layout(self, reconstruction)
        count, multiple = len(reconstruction.order), layout.view_multiple
        most = min(self.batch + -self.batch % multiple, layout.most_views(), count + -count % multiple)
        view_bytes = stored_rows * reconstruction.views.columns * reconstruction.views.dtype.itemsize
        chunk = GROUP * 2 ** int(math.log2(min(max(CHUNK_BYTES / view_bytes / GROUP, 1), 16)))
        pairs = [(chunk, most), (min(chunk, 8), min(most, 32)), (GROUP, multiple)]
        if layout.groups:  # a batch must stay whole cells
            return [(math.gcd(chunk, batch), batch) for chunk, batch in pairs]
        return [(min(chunk, batch), batch - batch % min(chunk, batch)) for chunk, batch in pairs]

    def needs(self, reconstruction: Reconstruction, plan: Plan) -> tuple[int, int]:
        return 12 * reconstruction.flat_field.dark.size, _layout(self, reconstruction).device_bytes(
            plan
        ) + CONTEXT_BYTES

    def free_device_bytes(self) -> int:
        """With the context's share, since `needs` counts that."""
        if SIMULATED:
            return self.gpu.memory_bytes
        with on_device(self.index):
            return int(0.95 * free_bytes()) + CONTEXT_BYTES // 2

    def workspace(self, reconstruction: Reconstruction, plan: Plan, encoding: Encoding = PER_MM) -> CudaWorkspace:
        return CudaWorkspace(
            self.index, _layout(self, reconstruction), plan, encoding, asynchronous=self.gpu.capability >= (8, 0)
        )


@lru_cache(1)
def _layout(backend: CudaBackend, reconstruction: Reconstruction) -> Layout:
    if backend.wanted_kernel == "general" or not reconstruction.by_columns:
        if backend.wanted_kernel not in ("auto", "plain", "general"):
            raise ConfigError(
                f"--kernel {backend.wanted_kernel} cannot do a helix, laminography, or a volume turned about x or y. "
                "Use --kernel auto."
            )
        return Layout(reconstruction, "general", None)
    has_float16 = backend.gpu.capability >= (7, 0)  # at speed
    merges = reconstruction.fast and backend.wanted_kernel == "auto" and has_float16
    if merges and (merged := merged_tile_for(reconstruction)):
        return Layout(reconstruction, "merged", merged)
    # Turing has 64 KiB in all, and needs two blocks at once to hide their staging.
    lean = tile_for(reconstruction, 32 * 1024) if backend.gpu.capability == (7, 5) else None
    kernel, tile = backend.wanted_kernel, lean or tile_for(reconstruction)
    if kernel == "auto":
        # Float16's error follows the filtered values, and is judged against the volume's range.
        # A region inside the object can have almost none.
        whole = min(n * side for n, side in zip(reconstruction.grid.size[:2], reconstruction.grid.voxel_size_mm))
        precise_enough = (
            len(reconstruction.order) >= FEWEST_VIEWS_FOR_HALF and whole >= 1.5 * reconstruction.field.radius_mm
        )
        kernel = "column" if not tile else "tile16" if precise_enough and has_float16 else "tile32"
    if kernel.startswith("tile") and not tile:
        raise ConfigError(f"--kernel {kernel} cannot do voxels this coarse or this near the source. Use --kernel auto.")
    if kernel == "tile16" and backend.gpu.capability < (5, 3):
        raise ConfigError(f"--kernel tile16 needs float16 arithmetic, which {backend.gpu.name} lacks. Use tile32.")
    return Layout(reconstruction, kernel, tile if kernel.startswith("tile") else None)
