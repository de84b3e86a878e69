"""Views reduced to a few dozen strips of rows, which is all that the alignment keeps of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.errors import ConfigError
from fdkcli.geometry.shifts import DOWN, RIGHT, lines_needed, moved_back, shared_lines
from fdkcli.io.scan import Scan
from fdkcli.preprocess.flat_field import FlatField
from fdkcli.preprocess.gaps import filled
from fdkcli.system.resources import Resources
from fdkcli.system.workers import Workers

MOST_STRIPS = 48
MOST_COLUMNS = 1100
_FEWEST_COLUMNS = 8
_ABSURD = 1e12  # an attenuation whose square would soon overflow
_SPARSE_ROWS = 4  # of a strip, at least
_CHUNK_PIXELS = 2**19
_READING_BYTES = 120_000_000  # for all threads together


@dataclass(frozen=True, kw_only=True, eq=False)
class Strips:
    """Places are in pixels of the whole image."""

    values: Floats  # attenuation, [strip, column, view]
    image: tuple[int, int]  # rows, columns
    rows: Floats  # the middle of each strip
    height: int
    first_column: float
    pitch: int  # from one column to the next

    @property
    def columns(self) -> int:
        return self.values.shape[1]

    def moved_back(self, right: Floats, down: Floats) -> Self:
        """With each view's picture moved back by so many pixels."""
        values = self.values
        for axis, shifts in (0, down / self.height), (1, right / self.pitch):
            lines = range(values.shape[axis])
            if shifts.any():
                views = [moved_back(values[..., view], lines, lines, by, axis) for view, by in enumerate(shifts)]
                values = np.stack(views, axis=2)
        return replace(self, values=values)

    def halved(self) -> Self:
        return replace(
            self, values=_halve(self.values), first_column=self.first_column + 1.5 * self.pitch, pitch=2 * self.pitch
        )


def read_strips(
    scan: Scan,
    flat_field: FlatField,
    numbers: Array,
    rows: range,
    columns: range,
    resources: Resources,
    sparse: bool = False,
) -> Strips:
    """The scan's shifts are taken out, so the strips are those of a detector that stood still.

    `sparse` takes only a few rows of each strip, which is several times as fast on large images.
    """
    views, stored_rows, stored_columns = scan.views, rows, columns
    shifts = np.zeros((len(numbers), 2)) if scan.shifts is None else scan.shifts[views.images[numbers]]
    rows, columns = shared_lines(rows, shifts[:, DOWN]), shared_lines(columns, shifts[:, RIGHT])
    if not rows or len(columns) < min(len(stored_columns), _FEWEST_COLUMNS):
        raise ConfigError("the shifts leave no part of the image that every view has. Check them, and the crop.")
    height = -(-len(rows) // MOST_STRIPS)
    step = max(height // _SPARSE_ROWS, 1) if sparse and not shifts[:, DOWN].any() else 1
    height += -height % step
    rows = rows[len(rows) % height // 2 :][: len(rows) // height * height]
    width, pitch = len(columns), 1
    while width > MOST_COLUMNS:
        width, pitch = width // 2 - 1, 2 * pitch
    values = np.empty((len(numbers), len(rows) // height, width), np.float32)
    chunk = max(_CHUNK_PIXELS * step // (views.columns * height), 1) * height

    def read(place: int) -> None:
        view, (right, down) = int(numbers[place]), shifts[place]
        whole = None if views.reads_bands else views.read(view)
        for top in range(0, len(rows), chunk):
            band = rows[top : top + chunk]
            needed = lines_needed(band, down, stored_rows)
            stored = views.read(view, needed) if whole is None else whole[needed.start : needed.stop]
            p = flat_field.part(slice(needed.start, needed.stop, step)).attenuation(stored[::step], view)
            p = moved_back(p[:, stored_columns.start : stored_columns.stop], needed, band, down, 0)
            strips = _average(p.reshape(-1, height // step, len(stored_columns)))
            strips = moved_back(strips, stored_columns, columns, right, 1)
            while strips.shape[1] > width:
                strips = _halve(strips)
            values[place, top // height :][: len(strips)] = strips
        values[place] -= values[place].mean()  # the source's drift

    each = views.columns * (
        (4 + 28 // step) * chunk + (0 if views.reads_bands else 3 * views.dtype.itemsize * views.rows)
    )
    with Workers(resources.thread_count(), max(min(resources.spare_bytes() // 2, _READING_BYTES) // each, 1)) as pool:
        pool.run(read, range(len(numbers)))
    return Strips(
        values=_views_last(values),
        image=(views.rows, views.columns),
        rows=np.array(rows[::height]) + (height - step) / 2,
        height=height,
        first_column=columns.start + 1.5 * (pitch - 1),
        pitch=pitch,
    )


def _views_last(values: Floats) -> Floats:
    turned = np.empty((*values.shape[1:], len(values)), np.float32)
    for strip, out in enumerate(turned):  # one strip fits the cache
        out[:] = values[:, strip].T
    return turned


def _average(pixels: Floats) -> Floats:
    """[strip, row, column] to [strip, column], without the bad pixels."""
    with np.errstate(all="ignore"):
        strips = pixels.mean(axis=1)
        if np.abs(strips).max() < _ABSURD:
            return strips
        strip, column = np.nonzero(~(np.abs(strips) < _ABSURD))
        spoilt = pixels[strip, :, column]
        good = np.abs(spoilt) < _ABSURD
        strips[strip, column] = np.where(good, spoilt, 0).sum(axis=1) / good.sum(axis=1)
    return filled(strips)


def _halve(values: Floats) -> Floats:
    """Half the columns, through the taps 1 3 3 1. Plain binning would alias, and move sharp edges."""
    end = values.shape[1] // 2 * 2
    halved = values[:, 1 : end - 2 : 2] + values[:, 2:end:2]
    halved *= 3
    halved += values[:, 0 : end - 2 : 2]
    halved += values[:, 3:end:2]
    halved /= 8
    return halved
