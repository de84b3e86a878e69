"""The format "ome-zarr", version 0.5, which is Zarr 3 with a pyramid.

A chunk is a file of bare or gzipped values, so they are written here. The zarr package sends every chunk through one
event loop, which leaves the other cores idle. No chunk has two writers, since the later would erase the other's slices.
"""

import functools
import json
import math
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fdkcli.arrays import Array
from fdkcli.io.volumes.deflate import LEVEL, deflated
from fdkcli.io.volumes.headers import directions
from fdkcli.io.volumes.pyramid import Level, Triple, coarsen, plan_levels
from fdkcli.io.volumes.writer import ONE_AT_A_TIME, Writer
from fdkcli.system.files import sync_file, write_plainly
from fdkcli.system.tasks import Tasks

_ZARRS_TEMPORARY = re.compile(r"(\d+|zarr)\.[0-9a-f]{32}\.partial")  # version 0.1.0 left these when it was killed


def _chunk_file(product: Path, index: int, place: Triple) -> Path:
    return product.joinpath(str(index), "c", *map(str, place))


class OmeZarr(Writer):
    product = "volume.zarr"

    @property
    def _deflated(self) -> bool:
        return self.output.compression == "deflate"

    @functools.cached_property
    def _levels(self) -> list[Level]:
        return plan_levels(self.grid)

    @property
    def _streamed(self) -> list[Level]:
        """The levels that `store` makes. With the second among them, `finish` reads back only an eighth."""
        return [level for level in self._levels[:2] if level.step[0] <= self.granule]

    @property
    def granule(self) -> int:
        return self._levels[0].chunk[0]

    def _chunk_bytes(self, level: Level) -> int:
        return math.prod(level.chunk) * self.encoding.dtype.itemsize

    @property
    def disk_bytes(self) -> int:
        # Deflate lengthens noise a little, and files and their folders take whole blocks.
        return sum(
            math.prod(level.chunks) * (self._chunk_bytes(level) * 1001 // 1000 + 3 * 4096) + 2**15
            for level in self._levels
        )

    @property
    def buffer_bytes(self) -> int:
        return 5 * 4 * math.prod(self._levels[0].chunk) + 2**19

    def _group_metadata(self) -> dict[str, Any]:
        # Scales are positive, so the axes follow the array: for an upright grid they are -z, -y and x of the
        # scan's frame. That is a half turn about x, and no mirror.
        voxel = np.array(self.grid.voxel_size_mm[::-1])
        origin = directions(self.grid)[::-1] @ self.grid.to_world()[:3, 3]
        datasets = [
            {
                "path": str(index),
                "coordinateTransformations": [
                    {"type": "scale", "scale": (voxel * level.factor).tolist()},
                    {"type": "translation", "translation": (origin + (voxel * level.factor - voxel) / 2).tolist()},
                ],
            }
            for index, level in enumerate(self._levels)
        ]
        axes = [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"]
        multiscale = {"name": "volume", "type": "mean", "axes": axes, "datasets": datasets}
        attributes = {"ome": {"version": "0.5", "multiscales": [multiscale]}, "values": self.mapping()}
        return {"zarr_format": 3, "node_type": "group", "attributes": attributes}

    def _array_metadata(self, level: Level) -> dict[str, Any]:
        codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
        if self._deflated:
            codecs.append({"name": "gzip", "configuration": {"level": LEVEL}})
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": level.shape,
            "data_type": self.encoding.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": level.chunk}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": 0,
            "codecs": codecs,
            "dimension_names": ["z", "y", "x"],
            "attributes": {},
        }

    def _metadata(self) -> dict[str, dict[str, Any]]:
        """By their paths within the product."""
        arrays = {f"{index}/zarr.json": self._array_metadata(level) for index, level in enumerate(self._levels)}
        return {"zarr.json": self._group_metadata(), **arrays}

    def files(self) -> Iterator[str]:
        yield from (f"{self.product}/{name}" for name in self._metadata())
        for index, level in enumerate(self._levels):
            yield from (_chunk_file(Path(self.product), index, place).as_posix() for place in level.places())

    def create(self, partial: Path) -> None:
        for name, metadata in self._metadata().items():
            path = self.staged(partial) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(json.dumps(metadata, indent=2).encode())

    def _store_chunk(self, product: Path, index: int, place: Triple, values: Array) -> None:
        """Chunks of zeros are written too, so that a missing file always means missing data."""
        path, shape = _chunk_file(product, index, place), self._levels[index].chunk
        if values.shape != shape:
            values = np.pad(values, [(0, full - side) for full, side in zip(shape, values.shape)])
        data = deflated(values, "gzip") if self._deflated else np.ascontiguousarray(values).data
        try:
            write_plainly(path, data)
        except FileNotFoundError:  # the first of its row
            path.parent.mkdir(parents=True, exist_ok=True)
            write_plainly(path, data)

    def _read_region(self, product: Path, index: int, corner: Triple, out: Array) -> None:
        """Fill `out` with a level's voxels from `corner` on."""
        level = self._levels[index]
        for place, within_chunk, within_out in level.overlaps(corner, out.shape):
            data: Any = _chunk_file(product, index, place).read_bytes()
            if self._deflated:
                from imagecodecs import gzip_decode

                data = gzip_decode(data, out=self._chunk_bytes(level))
            out[within_out] = np.frombuffer(data, self.encoding.dtype).reshape(level.chunk)[within_chunk]

    def _layers(self, slices: range) -> range:
        return range(slices.start // self.granule, (slices.stop - 1) // self.granule + 1) if slices else range(0)

    def store(self, partial: Path, first: int, block: Array) -> None:
        slices = range(first, first + len(block))
        if first % self.granule or (slices.stop % self.granule and slices.stop != self.grid.size[2]):
            raise ValueError(f"slices {first} to {slices.stop - 1} share a chunk with other slices")
        for place in self._levels[0].places(self._layers(slices)):
            deep, high, wide = self._levels[0].region(place)
            values = np.ascontiguousarray(block[deep.start - first : deep.stop - first, high, wide])
            for index, level in enumerate(self._streamed):
                values = coarsen(values, level.step)
                self._store_chunk(self.staged(partial), index, place, values)

    def read(self, product: Path, first: int, block: Array) -> None:
        self._read_region(product, 0, (first, 0, 0), block)

    def _streamed_files(self, product: Path, slices: range) -> Iterator[tuple[Path, Level]]:
        for index, level in enumerate(self._streamed):
            for place in level.places(self._layers(slices)):
                yield _chunk_file(product, index, place), level

    def sync(self, partial: Path, slices: range) -> None:
        for path, _ in self._streamed_files(self.staged(partial), slices):
            sync_file(path)

    def holds_at(self, product: Path, slices: range) -> bool:
        try:
            files = self._streamed_files(product, slices)
            return all(self._unpacked_bytes(path) == self._chunk_bytes(level) for path, level in files)
        except OSError:
            return False

    def _unpacked_bytes(self, path: Path) -> int:
        if not self._deflated:
            return path.stat().st_size
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)  # gzip ends with that number
            return struct.unpack("<I", file.read())[0]

    def finish(self, partial: Path, tasks: Tasks = ONE_AT_A_TIME) -> None:
        product = self.staged(partial)
        for index in range(len(self._streamed), len(self._levels)):
            level = self._levels[index]
            task_bytes = 3 * 4 * math.prod(level.chunk) * math.prod(level.step)
            coarsen_chunk = functools.partial(self._coarsen_chunk, product, index)
            list(tasks.each(coarsen_chunk, level.places(), task_bytes))
        for path in product.rglob("*.partial"):
            if _ZARRS_TEMPORARY.fullmatch(path.name):
                path.unlink()

    def _coarsen_chunk(self, product: Path, index: int, place: Triple) -> None:
        level, finer = self._levels[index], self._levels[index - 1]
        spans = [range(side)[part] for side, part in zip(finer.shape, level.region(place, level.step))]
        values = np.empty([len(span) for span in spans], self.encoding.dtype)
        self._read_region(product, index - 1, tuple(span.start for span in spans), values)
        self._store_chunk(product, index, place, coarsen(values, level.step))


WRITER = OmeZarr
