"""TIFF files, of one image or many. tifffile parses and decodes them; what is done here besides says why."""

import json
import logging
import math
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fdkcli import limits
from fdkcli.arrays import Array
from fdkcli.errors import DataError
from fdkcli.io.views.image import (
    COPY_AGAIN,
    Contents,
    Image,
    PlainImage,
    Reading,
    cut_short,
    grey,
    grey_type,
    past_limit,
    read_runs,
)

NAME, SUFFIXES, HOLDS_SCAN = "TIFF", (".tif", ".tiff", ".btf", ".tf8"), False
_STRIP_AND_TILE_TAGS = (273, 279, 324, 325)
_BYTE_CODECS = (5, 8, 32773, 32946, 50000)  # LZW, deflate, PackBits, the older deflate, and Zstandard
_MOST_STRIPS = 64  # whose places are kept for each image
_LACKS_PIXELS = f"is damaged or cut short: it lacks pixels. {COPY_AGAIN}"

# What tifffile would log, our errors say. Without a handler Python prints it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True, kw_only=True, eq=False)
class EncodedPage(Image):
    header_offset: int  # by its number, tifffile would reach a page only through all those before it
    channel: str | None

    def read(self, first_row: int, out: Array) -> None:
        with _open(self.path) as tiff:
            page = tiff.pages.first
            if page.offset != self.header_offset:
                tiff.filehandle.seek(self.header_offset)
                page = tifffile.TiffPage(tiff, index=1)
            pixels = page.asarray(squeeze=False, maxworkers=1)  # [plane, 1, row, column, sample]
        samples = np.moveaxis(pixels[:, 0], 0, 2).reshape(*self.shape, -1)
        out[:] = grey(samples, self.channel, self.name)[first_row : first_row + len(out)]


@dataclass(frozen=True, kw_only=True, eq=False)
class EncodedStrips(Image):
    """The usual compressed page, whose strips are decoded without parsing it again, and only where they are wanted.

    Through tifffile a page of 1024² holds the interpreter for 2.6 ms, however many threads read: 1.9 s for 720 views.
    """

    strips: Array  # [strip, offset | length]
    height: int  # of each but the last
    compression: int
    differenced: bool  # along each row, which is TIFF's predictor 2
    stored: np.dtype[Any]  # in the file's byte order

    def read(self, first_row: int, out: Array) -> None:
        (rows, columns), end_row = self.shape, first_row + len(out)
        first_strip, end_strip = first_row // self.height, math.ceil(end_row / self.height)
        runs = self.strips[first_strip:end_strip].tolist()
        packed, start = np.empty(sum(length for _, length in runs), np.uint8), 0
        read_runs(self.path, runs, packed)
        decompress, whole = tifffile.TIFF.DECOMPRESSORS[self.compression], self.height * columns * self.stored.itemsize
        for strip, (_, length) in enumerate(runs, first_strip):
            data, start = decompress(packed[start : start + length].data, out=whole), start + length
            top, bottom = strip * self.height, min((strip + 1) * self.height, rows)
            values = np.frombuffer(data, self.stored, (bottom - top) * columns).reshape(-1, columns)
            wanted = range(max(top, first_row), min(bottom, end_row))
            out[wanted.start - first_row : wanted.stop - first_row] = values[wanted.start - top : wanted.stop - top]
        if self.differenced:
            np.cumsum(out, axis=1, dtype=out.dtype, out=out)


def _is_in_simple_strips(page: tifffile.TiffPage) -> bool:
    assert page.dtype is not None
    is_grey = page.samplesperpixel == 1 and page.bitspersample == 8 * page.dtype.itemsize and page.fillorder == 1
    is_known = page.compression in _BYTE_CODECS and (
        page.predictor == 1 or (page.predictor == 2 and page.dtype.kind in "ui")
    )
    return is_grey and is_known and not page.is_tiled and len(page.dataoffsets) <= _MOST_STRIPS


def open_file(path: Path, reading: Reading) -> Contents:
    with _open(path) as tiff:
        images = _images(tiff, str(path), reading.channel)
        if len(images) > 1:
            return Contents(images=[replace(image, part=f"page {k}") for k, image in enumerate(images, 1)])
        lone = isinstance(images[0], PlainImage) and len(tiff.pages) == 1
        return Contents(images=images, layout=_layout(tiff) if lone else ())


def _open(path: Path | str) -> tifffile.TiffFile:
    # Microscopes' dialects would make tifffile visit every page.
    return tifffile.TiffFile(path, is_lsm=False, is_ndpi=False, is_scanimage=False)


def _layout(tiff: tifffile.TiffFile) -> list[tuple[int, int]]:
    """The file's start, its list of tags, and the values outside that list which decide where the pixels are."""
    page, sizes = tiff.pages.first, tiff.tiff
    end = max(tag.offset for tag in page.tags) + sizes.tagsize + sizes.offsetsize
    tables = [tag for tag in page.tags if tag.code in _STRIP_AND_TILE_TAGS and tag.count > 1]
    return [
        (0, 2 * sizes.offsetsize),
        (page.offset, end - page.offset),
        *((tag.valueoffset, tag.valuebytecount) for tag in tables),
    ]


def _images(tiff: tifffile.TiffFile, path: str, channel: str | None) -> list[Image]:
    """Without thumbnails. tifffile only logs that a stack is cut short, which would pass for a shorter scan."""
    if not tiff.pages:
        raise ValueError("it has no image")
    first, images = tiff.pages.first, []
    seen: set[int] = set()
    for page in tiff.pages:
        if page.offset in seen:
            raise ValueError(f"its pages go round in a circle after page {len(seen)}")
        seen.add(page.offset)
        if len(seen) > limits.VIEWS:
            raise DataError(f"{path} has more than {limits.VIEWS:,} pages, which is the limit. Split it.")
        if not page.aspage().is_reduced:
            images.append(_image(page.aspage(), path, channel))
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize)) != (0,):
        raise ValueError(f"it breaks off after page {len(seen)}")

    images = images or [_image(first, path, channel)]
    if len(images) == 2 and all(0 < 2 * small <= large for small, large in zip(images[1].shape, images[0].shape)):
        return images[:1]  # a thumbnail that is not marked as one
    declared = _declared_images(tiff)
    if len(images) == 1 and isinstance(lone := images[0], PlainImage) and declared > 1:
        # ImageJ writes only the first header of a stack over 4 GB.
        held = (tiff.filehandle.size - lone.offset) // first.nbytes
        if declared <= min(held, limits.VIEWS):
            return [replace(lone, offset=lone.offset + k * first.nbytes) for k in range(declared)]
        if held > 1:
            raise ValueError(f"it holds {held} of its {declared} images")
    if 1 < len(images) < declared:  # a lone page may have kept the description of the stack that it came from
        raise ValueError(f"it holds {len(images)} of its {declared} images")
    return images


def _declared_images(tiff: tifffile.TiffFile) -> int:
    page = tiff.pages.first
    if (page.shaped_description or "").startswith('{"shape": ['):
        return int(math.prod(json.loads(page.shaped_description or "")["shape"]) // max(page.size, 1))
    return int((tiff.imagej_metadata or {}).get("images", 1))


def _image(page: tifffile.TiffPage, path: str, channel: str | None) -> Image:
    """tifffile would fill a missing strip with zeros, and cannot read some rows of a page alone."""
    shape, offsets, counts = (int(page.imagelength), int(page.imagewidth)), page.dataoffsets, page.databytecounts
    if excess := past_limit(*shape):
        return Image(path=path, damage=excess)
    if page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth != 1 or page.samplesperpixel > 4:
        damage = "does not hold one grey value a pixel. Save it as a grey TIFF, with a page for each image."
        return Image(path=path, damage=damage)
    if 0 in shape or len(offsets) < math.prod(page.chunked) or 0 in offsets:
        return Image(path=path, damage=_LACKS_PIXELS)
    plain = page.is_final and page.samplesperpixel == 1
    end = offsets[0] + page.nbytes if plain else max(map(sum, zip(offsets, counts)), default=0)
    if end > (size := page.parent.filehandle.size):
        return Image(path=path, damage=cut_short(size, end))
    if plain:
        swapped = not page.dtype.newbyteorder(page.parent.byteorder).isnative
        return PlainImage(path=path, shape=shape, dtype=page.dtype, offset=offsets[0], swapped=swapped)
    if len(counts) < len(offsets) or 0 in counts:
        return Image(path=path, damage=_LACKS_PIXELS)
    if _is_in_simple_strips(page):
        return EncodedStrips(
            path=path,
            shape=shape,
            dtype=page.dtype,
            counts=page.dtype.kind != "f",
            strips=np.array(list(zip(offsets, counts)), np.int64),
            height=page.chunks[0],
            compression=page.compression,
            differenced=page.predictor == 2,
            stored=page.dtype.newbyteorder(page.parent.byteorder),
        )
    dtype = grey_type(page.dtype, channel if page.samplesperpixel > 2 else None)
    return EncodedPage(
        path=path, shape=shape, dtype=dtype, counts=page.dtype.kind != "f", header_offset=page.offset, channel=channel
    )
