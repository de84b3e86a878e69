"""The format "tiff": a folder with one TIFF a slice."""

import struct
from functools import cached_property
from pathlib import Path
from typing import Any

import tifffile

from fdkcli.arrays import Array
from fdkcli.io.volumes.deflate import deflated
from fdkcli.io.volumes.headers import nrrd_header
from fdkcli.io.volumes.slice_files import SliceFiles
from fdkcli.io.volumes.tiff_layout import PIXELS_AT, around_pixels, tiff_options
from fdkcli.system.files import write_plainly


class TiffSlices(SliceFiles):
    product, suffix = "slices", ".tif"

    @property
    def _deflated(self) -> bool:
        return self.output.compression == "deflate"

    @cached_property
    def _options(self) -> dict[str, Any]:
        return tiff_options(self.grid, self.encoding, self.output.length_unit, images=1)

    @cached_property
    def _head(self) -> bytes:
        # Plain slices share one head. tifffile takes 0.37 ms a file with the interpreter locked, where two writes take
        # 0.03 ms: for 1024 slices, a tenth of a whole job on a GPU. Beside deflate's 10 ms a slice that is little.
        return around_pixels((1, *self.grid.shape[1:]), self.encoding.dtype, self._options)[0]

    def check(self) -> None:
        super().check()
        tiff_options(self.grid, self.encoding, self.output.length_unit, images=1)

    @property
    def buffer_bytes(self) -> int:
        return 3 * self.slice_bytes + 2**19 if self._deflated else 0

    def store_slice(self, path: Path, index: int, image: Array) -> None:
        if self._deflated:  # with no predictor, which ImageJ would ignore
            strips = iter([deflated(image, "zlib")])
            with path.open("wb") as file:
                tifffile.imwrite(
                    file, strips, shape=image.shape, dtype=image.dtype, compression="zlib", **self._options
                )
        else:
            write_plainly(path, self._head, image.data)

    def read_slice(self, path: Path, image: Array) -> None:
        with path.open("rb") as file, tifffile.TiffFile(file) as tiff:
            tiff.pages.first.asarray(out=image, maxworkers=1)

    def is_whole(self, path: Path) -> bool:
        if not self._deflated:
            return path.stat().st_size == PIXELS_AT + self.slice_bytes
        try:
            with path.open("rb") as file, tifffile.TiffFile(file) as tiff:
                return 0 < tiff.pages.first.databytecounts[0] == path.stat().st_size - PIXELS_AT
        except (ValueError, LookupError, struct.error):
            return False

    def headers(self) -> dict[str, bytes]:
        if self._deflated:
            return {}  # a reader would take compressed bytes for pixels, and not notice
        return nrrd_header(self.grid, self.encoding, list(self.files()), skip=-1)


WRITER = TiffSlices
