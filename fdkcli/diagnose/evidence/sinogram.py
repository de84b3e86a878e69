"""A band of rows near the midplane, from every view. Most checks look at nothing else."""

import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.geometry.vectors import Geometry
from fdkcli.io.scan import Scan
from fdkcli.io.views.container import Views
from fdkcli.preprocess.flat_field import FlatField
from fdkcli.system.tasks import Tasks

BAND_PIXELS = 2**23  # in all views together: 1% of a scan of 720 x 1024², and the whole of a small one
FEWEST_ROWS = 4
DECODED_PIXELS = 2**27  # where a few rows cost a whole image, only so many are decoded...
FEWEST_VIEWS, END_VIEWS = 96, 12  # ...but enough views to follow the turn, and those at each end, where extra ones lie
MOST_VALUES = 2**20  # in a sinogram; columns are binned to fit, and to at most MOST_COLUMNS
MOST_COLUMNS = 512
THIN_SHARE = 1 / 24  # of the width: half the height of a layer in which opposite rays still run through the same detail
SUMMARY_PIXELS = 2**11  # of each view, for its quantiles
CLEAREST_PARTS = 50  # one in so many pixels is clearer than `Sinogram.clearest`
FILLED_SHARE = 1 / 3  # of the most detail in any row: a row with less misses the object
CHANCE_TIES = 5  # pixels that may share the greatest value of a noisy view by chance
OPAQUE = 5.0  # an attenuation beyond which a ray holds only noise, which would drown the edges
# A band so small and so quick comes from the system's cache. Threads that read such would only wait for each other.
QUICK_PIXELS, QUICK_SECONDS = 2**16, 4e-4


@dataclass(frozen=True, kw_only=True, eq=False)
class Sinogram:
    """`read_sinogram` makes it for `Evidence`. Every array runs over the views that were read, in the scan's order."""

    views: Array  # their numbers
    thin: Floats  # [view, bin]: attenuation in the midplane, or as near to it as the object comes
    thick: Floats  # [view, bin]: the same averaged over the whole band, which holds more of the object and less noise
    heights: Floats  # [view, row]: the mean attenuation of each row of the band
    first_column: float  # of the image, at the middle of bin 0
    binning: int
    middle_row: float
    mean: Floats  # of the attenuation
    clearest: Floats  # the attenuation that a fiftieth of the pixels stay below
    ceiling: Floats  # the greatest stored value
    at_ceiling: Floats  # the share of the pixels that have it
    checksum: Array


def axis_in_views(geometry: Geometry) -> Floats:
    """[column | row, view]: where the axis crosses the source's plane."""
    matrices = geometry.matrices()
    place = matrices[:, :, 2] * geometry.source[:, 2:] + matrices[:, :, 3]
    return place[:, :2].T / place[:, 2]


def read_sinogram(scan: Scan, flat_field: FlatField, axis_places: Floats, tasks: Tasks, every_view: bool) -> Sinogram:
    """With `every_view`, none is left out however it is stored, and each is read and summarized whole."""
    views, (_, columns) = scan.views, scan.cropped()
    numbers = np.arange(len(views)) if every_view or views.reads_bands else _affordable_views(scan)
    middle = _middle_row(scan, flat_field, float(np.median(axis_places[1])))
    rows = _band(scan, middle, max(BAND_PIXELS // (len(numbers) * views.columns), FEWEST_ROWS))
    binning = min(-(-len(columns) // min(MOST_COLUMNS, max(MOST_VALUES // len(numbers), 32))), len(columns))
    across = slice(columns.start, columns.stop - len(columns) % binning)
    band = flat_field.part(slice(rows.start, rows.stop), across)
    windows = _windows(scan, rows, across, middle, float(axis_places[0].mean())) * np.isfinite(band.dark)
    windows /= np.maximum(windows.sum(axis=1, keepdims=True), np.float32(1e-9))
    read = range(views.rows) if every_view else rows
    within = slice(rows.start - read.start, rows.stop - read.start)
    step = -(-len(read) // max(SUMMARY_PIXELS * (32 if every_view else 1) // len(columns), 1))
    lines = flat_field.part(slice(read.start + step // 2, read.stop, step), across)
    view_bytes = views.columns * (4 * len(read) + 20 * len(rows))
    batches, task_bytes = tasks.batches(len(numbers), len(read) * views.columns, view_bytes)
    task_bytes += 12 * views.rows * views.columns * (not views.reads_bands)

    def reduce(batch: tuple[Array, Array | None]) -> tuple[Array, ...]:
        some, stored = batch
        if stored is None:
            stored = views.read_many(some, read)
        p = band.attenuation(stored[:, within, across], some[:, None, None])
        few = np.ascontiguousarray(stored[:, step // 2 :: step, across])
        summary = _summarize(
            few, lines.attenuation(few, some[:, None, None]) if every_view else p[:, step // 2 :: step]
        )
        p[~np.isfinite(p)] = 0
        return np.einsum("vrc,lrc->vlc", p, windows), p.mean(axis=2), *summary

    unseen = windows.sum(axis=1) == 0
    parts = [
        (_binned(_bridged(layers, unseen), binning), *rest)
        for layers, *rest in tasks.each(
            reduce, _read_if_quick(views, [numbers[each] for each in batches], read), task_bytes
        )
    ]
    layers, heights, mean, clearest, ceiling, at_ceiling, checksum = map(np.concatenate, zip(*parts))
    return Sinogram(
        views=numbers,
        thin=layers[:, 0],
        thick=layers[:, 1],
        heights=heights,
        first_column=columns.start + (binning - 1) / 2,
        binning=binning,
        middle_row=middle,
        mean=mean,
        clearest=clearest,
        ceiling=ceiling,
        at_ceiling=at_ceiling,
        checksum=checksum,
    )


def _read_if_quick(views: Views, batches: list[Array], rows: range) -> Iterator[tuple[Array, Array | None]]:
    """Each batch of views, with its rows unless it is better left to a thread to read them."""
    is_quick = views.reads_bands and len(rows) * views.columns <= QUICK_PIXELS
    for some in batches:
        start = time.perf_counter()
        stored = views.read_many(some, rows) if is_quick else None
        is_quick &= time.perf_counter() - start < len(some) * QUICK_SECONDS
        yield some, stored


def _affordable_views(scan: Scan) -> Array:
    count = len(scan.views)
    step = -(-count // max(DECODED_PIXELS // (scan.views.rows * scan.views.columns), FEWEST_VIEWS))
    numbers = np.arange(count)
    return numbers[(numbers % step == 0) | (numbers < END_VIEWS) | (numbers >= count - END_VIEWS)]


def _middle_row(scan: Scan, flat_field: FlatField, midplane: float) -> float:
    """The midplane's, or else the nearest one in which the sampled views show a good part of the object."""
    rows, sampled = scan.cropped()[0], scan.views.sampled_rows
    midplane = float(np.clip(midplane, rows[0], rows[-1]))
    places = np.arange(scan.views.rows)[sampled]
    few = flat_field.part(sampled).attenuation(flat_field.sampled_lines[::3], flat_field.sampled_views[::3, None, None])
    detail = np.nan_to_num(few).std(axis=2).min(axis=0)
    detail *= (places >= rows.start) & (places < rows.stop)
    filled = places[detail > FILLED_SHARE * detail.max()]
    if not len(filled):
        return midplane
    nearest = filled[np.abs(filled - midplane).argmin()]
    return midplane if abs(nearest - midplane) <= sampled.step else float(nearest)


def _band(scan: Scan, middle: float, height: int) -> range:
    rows = scan.cropped()[0]
    first = int(np.clip(round(middle - (height - 1) / 2) - rows.start, 0, max(len(rows) - height, 0)))
    return rows[first : first + height]


def _windows(scan: Scan, rows: range, columns: slice, middle: float, axis: float) -> Floats:
    """[thin or thick, row, column]: each pixel's weight. The layers are level in space, whatever the roll."""
    geometry = scan.geometry
    slope = geometry.column_step[0, 2] / (geometry.row_step[0, 2] or np.inf)
    level = middle - slope * (np.r_[columns] - axis)
    thick = max(middle - rows[0], rows[-1] - middle) + 1
    reach = np.array([min(max(THIN_SHARE * scan.views.columns, 1.5), thick), thick])[:, None, None]
    distance = np.array(rows)[:, None] - np.clip(level, rows[0], rows[-1])
    return (np.maximum(1 - (distance / reach) ** 2, 0) ** 2).astype(np.float32)


def _summarize(stored: Array, p: Floats) -> tuple[Array, ...]:
    p = p.reshape(len(p), -1)
    known = np.isfinite(p)
    count = known.sum(axis=1)
    clearest = np.sort(np.where(known, p, np.float32(np.nan)))[
        np.arange(len(p)), count // CLEAREST_PARTS
    ]  # NaN sorts last
    values = np.where(known, stored.reshape(p.shape), np.float32(-np.inf))
    ceiling = values.max(axis=1)
    tied = (known & (values == ceiling[:, None])).sum(axis=1)
    at_ceiling = np.where(tied > CHANCE_TIES, tied / p.shape[1], 0)
    checksum = np.array([zlib.crc32(image.data) for image in stored])
    return p.sum(axis=1, where=known) / count, clearest, ceiling, at_ceiling, checksum


def _bridged(layers: Floats, unseen: Array) -> Floats:
    """Fills the columns in which a layer has only bad pixels from those beside them."""
    for layer, lacking in enumerate(unseen):
        if lacking.any() and not lacking.all():
            seen, gaps = np.flatnonzero(~lacking), np.flatnonzero(lacking)
            after = np.searchsorted(seen, gaps)
            beside = seen.take([after - 1, after], mode="clip")
            layers[:, layer, gaps] = layers[:, layer, beside].mean(axis=1)
    return layers


def _binned(values: Floats, binning: int) -> Floats:
    return np.mean([values[..., first::binning] for first in range(binning)], axis=0)
