"""The mean of a scan's views, in which the pattern is sought, and their means in each period of the scan."""

from dataclasses import replace
from itertools import chain, product
from typing import TypeVar

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.io.views.container import Views
from fdkcli.preprocess.flat_field import FlatField
from fdkcli.system.tasks import Tasks

MOST_VIEWS = 400  # more would lower the mean's noise too little to pay for their reading
RUN_VIEWS = 25  # that one thread adds up in order. The runs are added in order too, so no sum depends on the threads
SUM_PIXELS = 2**20  # in one call

Numbers = TypeVar("Numbers", range, Array)


def averaged_views(views: Views) -> Array:
    return np.arange(0, len(views), -(-len(views) // MOST_VIEWS))


def mean_attenuation(
    views: Views, flat_field: FlatField, rows: range, periods: list[Array], tasks: Tasks
) -> tuple[Floats, Floats]:
    """Of these rows: the mean over all `periods`, which are lists of views, and [period, row, column].

    Each is over the views in which the pixel is finite. The source's drift is smooth, and is left in.
    """
    shape, zeros = (len(rows), views.columns), np.zeros(len(views), np.float32)
    first_flats = replace(flat_field.part(slice(rows.start, rows.stop)), blend=zeros, shift=zeros)
    height = min(max(SUM_PIXELS // views.columns, 1), len(rows))
    bands = _cut(range(len(rows)), height if views.reads_bands else len(rows))  # that are read at a go
    together = max(SUM_PIXELS // (height * views.columns), 1)
    counted = views.columns if views.dtype.kind == "f" else 1  # among integers, a pixel is bad in all views or in none
    means = np.zeros((len(periods), *shape), np.float32)

    def add(images: Array, part: slice, total: Floats, count: Array) -> None:
        p = first_flats.part(part).attenuation(images, 0)
        if images.dtype.kind == "f" and (lost := np.isnan(p)).any():
            p[lost] = 0
            count -= lost.sum(axis=0, dtype=np.uint8)
        for image in p:
            total += image

    def added(job: tuple[int, int, range]) -> tuple[Floats, Array]:
        """A run of views in a band of the rows: their sum, and how many that has. A period's first is made in place."""
        period, first, band = job
        run, total = periods[period][first : first + RUN_VIEWS], means[period, band.start : band.stop]
        total, count = np.zeros_like(total) if first else total, np.full((len(band), counted), len(run), np.uint8)
        for some in _cut(run, together):
            images = views.read_many(some, rows[band.start : band.stop])
            for top in range(0, len(band), height):
                part = slice(top, top + height)
                add(images[:, part], slice(band[part].start, band[part].stop), total[part], count[part])
        return total, count

    def with_later_flats(mean: Floats, blend: Array) -> Floats:
        if blend.any():
            mean += np.log(first_flats.open_beam(blend.mean()) / first_flats.flat)
        return mean

    decoded_bytes = 0 if views.reads_bands else 2 * views.dtype.itemsize * views.rows * views.columns
    task_bytes = (3 * views.dtype.itemsize + 1) * SUM_PIXELS + 5 * len(bands[0]) * views.columns + decoded_bytes
    jobs = [list(product([period], range(0, len(numbers), RUN_VIEWS), bands)) for period, numbers in enumerate(periods)]
    sums = tasks.each(added, chain(*jobs), task_bytes)
    whole, whole_count = np.zeros(shape, np.float32), np.zeros((len(rows), counted), np.uint16)
    for numbers, own, total in zip(periods, jobs, means):
        count = np.zeros_like(whole_count)
        for (_, first, band), (band_total, band_count) in zip(own, sums):
            if first:
                total[band.start : band.stop] += band_total
            count[band.start : band.stop] += band_count
        whole += total
        whole_count += count
        with_later_flats(np.divide(total, count, out=total), flat_field.blend[numbers])
    return with_later_flats(np.divide(whole, whole_count, out=whole), flat_field.blend), means


def _cut(numbers: Numbers, size: int) -> list[Numbers]:
    return [numbers[first : first + size] for first in range(0, len(numbers), size)]
