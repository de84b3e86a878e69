"""Follows the pixels' gains through a scan, in as many rows at a time as the memory holds."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.io.scan import Scan
from fdkcli.io.views.container import Views
from fdkcli.preprocess.flat_field import FlatField, GainChanges
from fdkcli.preprocess.rings.changes import changes_in_strips
from fdkcli.preprocess.rings.courses import PERIODS, TINY, Periods
from fdkcli.preprocess.rings.mean import averaged_views, mean_attenuation
from fdkcli.system.resources import LOADED_BYTES, Resources, measuring_bytes
from fdkcli.system.tasks import Tasks

STRIP_ROWS = 16  # that are judged together: a column's change is their mean, which has a quarter of the noise
FEWEST_VIEWS = 2 * PERIODS  # fewer do not smear the object within a period
FEWEST_COLUMNS = 32  # among which to tell a pixel from its surroundings
MEANS_BYTES_A_PIXEL = 4 * PERIODS + 12  # with the sums and counts behind them
MOST_READINGS = 8  # of the views. The means of an eighth of the rows fit where the flat field was measured
WORK_BYTES_A_PIXEL = 7 * 4 * PERIODS  # of a strip, while it is judged
GREATEST_LEVEL = 127  # of int8

Courses = tuple[Array, Array, Floats]  # of a strip, as the last three fields of `GainChanges`, but without course 0


def can_be_tracked(views: Views) -> bool:
    return len(views) >= FEWEST_VIEWS and views.columns >= FEWEST_COLUMNS


def mirrors_of(axis: Floats) -> tuple[int, ...]:
    """For each strip, what a column and its mirror image add up to. `axis` is the axis's column in each row."""
    return tuple(round(2 * axis[top : top + STRIP_ROWS].mean()) for top in range(0, len(axis), STRIP_ROWS))


def mean_and_changes(
    scan: Scan, flat_field: FlatField, mirrors: tuple[int, ...], resources: Resources
) -> tuple[Floats, GainChanges | None]:
    """The views' mean, and the changes about it. Strips lie on the whole image, so the budget changes neither."""
    views, pixels = scan.views, scan.views.rows * scan.views.columns
    tasks, numbers = Tasks.for_images(pixels, resources), averaged_views(views)
    period_of = (np.arange(len(views)) * PERIODS // len(views)).astype(np.int32)
    periods = Periods.of([numbers[period_of[numbers] == period] for period in range(PERIODS)], scan.angles_deg())
    room = resources.host_bytes() - measuring_bytes(pixels)
    mean, strips, top = np.empty((views.rows, views.columns), np.float32), list[Courses](), 0
    while top < views.rows:
        rows = range(views.rows)[top:][
            : _rows_at_once(views, min(room, resources.spare_bytes()) // 4 - _held_bytes(strips))
        ]
        mean[top : rows.stop], means = mean_attenuation(views, flat_field, rows, periods.views, tasks)
        for strip in _judged(means, periods, np.array(mirrors[len(strips) :]), tasks):
            strips.append(strip)
            # Where every pixel changes, the courses outgrow the flat field. Joining them takes as much again.
            if 0 <= room < (held := 2 * _held_bytes(strips)):
                raise resources.refusal(LOADED_BYTES + measuring_bytes(pixels) + held * len(mirrors) / len(strips))
        del means
        top = rows.stop
    return mean, _joined(strips, period_of)


def _held_bytes(strips: list[Courses]) -> int:
    return sum(courses.nbytes + units.nbytes for _, courses, units in strips)


def _rows_at_once(views: Views, room: int) -> int:
    strips = room // (MEANS_BYTES_A_PIXEL * views.columns * STRIP_ROWS)
    return max(strips, -(-views.rows // (MOST_READINGS * STRIP_ROWS))) * STRIP_ROWS


def _judged(means: Floats, periods: Periods, mirrors: Array, tasks: Tasks) -> Iterator[Courses]:
    """Each strip of [period, row, column]. The last may be lower."""

    def judge(some: slice) -> list[Courses]:
        rows = means[:, some.start * STRIP_ROWS : some.stop * STRIP_ROWS]
        strips = rows.reshape(PERIODS, some.stop - some.start, -1, means.shape[2])
        changes = changes_in_strips(strips, periods, mirrors[some])
        return list(map(_courses, *(each.swapaxes(0, 1) for each in changes)))

    (full, rest), pixels = divmod(means.shape[1], STRIP_ROWS), STRIP_ROWS * means.shape[2]
    batches, batch_bytes = tasks.batches(full, PERIODS * pixels, WORK_BYTES_A_PIXEL * pixels)
    return chain.from_iterable(tasks.each(judge, batches + [slice(full, full + 1)] * (rest > 0), batch_bytes))


def _courses(by_pixel: Floats, by_column: Floats) -> Courses:
    """One for each column that changes, and then one for each pixel that has a change of its own."""
    changing, (rows, columns) = np.flatnonzero(by_column.any(axis=(0, 1))), np.nonzero(by_pixel.any(axis=0))
    course_of = np.zeros(by_pixel.shape[1:], np.int32)
    course_of[:, changing] = 1 + np.arange(len(changing))
    course_of[rows, columns] = 1 + len(changing) + np.arange(len(rows))
    courses = np.hstack([by_column[:, 0, changing], by_pixel[:, rows, columns] + by_column[:, 0, columns]])
    units = np.abs(courses).max(axis=0) / np.float32(GREATEST_LEVEL) + TINY
    return course_of, np.rint(courses / units).astype(np.int8, order="C"), units


def _joined(strips: list[Courses], period_of: Array) -> GainChanges | None:
    course_of, courses, units = zip(*strips)
    if not any(map(len, units)):
        return None
    for own, before in zip(course_of, np.cumsum([0, *map(len, units)])):
        own[own > 0] += before
    steady = np.zeros((PERIODS, 1), np.int8), np.zeros(1, np.float32)
    return GainChanges(
        period_of, np.vstack(course_of), np.hstack([steady[0], *courses]), np.hstack([steady[1], *units])
    )
