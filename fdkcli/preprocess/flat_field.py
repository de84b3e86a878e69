"""Flat-field correction: from a pixel's stored value to the attenuation along its ray, by the Beer-Lambert law."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fdkcli.arrays import Array, Floats, clip_in_place
from fdkcli.findings import Finding
from fdkcli.preprocess.outliers import OutlierLimits

ALL = slice(None)


class GainChanges(NamedTuple):
    """What pixels whose gain changes during the scan add to the attenuation. `rings.changes` finds that.

    The scan is cut into a few periods of time. A course gives a value for each, and the pixels of a column share one,
    so a few such pixels take little memory. Course 0 is all zeros, for the steady pixels.
    """

    period_of: Array  # int32 [view]
    course_of: Array  # int32 [row, column]
    courses: Array  # int8 [period, course]
    units: Floats  # float32 [course]: the attenuation that 1 stands for

    @classmethod
    def none(cls) -> Self:
        """With no view, for a kernel that needs the types."""
        return cls(np.zeros(0, np.int32), np.zeros((0, 0), np.int32), np.zeros((0, 0), np.int8), np.zeros(0, "f4"))

    def take_off(self, p: Floats, view: int | Array) -> None:
        """In place. `p` is one view's [row, column], or [view, row, column] with `view` as [view, 1, 1]."""
        rows, columns = np.divmod(np.flatnonzero(self.course_of != 0), self.course_of.shape[1])
        course, period = self.course_of[rows, columns], self.period_of[view].reshape(np.shape(view)[:2])
        p[..., rows, columns] -= self.units[course] * self.courses[period, course]


@dataclass(frozen=True, kw_only=True, eq=False)
class FlatField:
    """What each pixel reads with the beam off and with the beam open, and how that changes during the scan.

    `measure_flat_field` makes it once for a scan. The back ends apply it to every view (`fdk.pixels.dimming`), and
    estimators and checks to the few that they look at, through the methods here.

        With `take_log`:  p = shift[view] - log(max(stored - dark, floor) / (flat + blend[view] flat_change))
        Without:          p = shift[view] + stored - dark

    Maps are float32 [row, column] over the whole upright image, in the units of the stored values; they may be
    broadcast from one value. A pixel whose p is not finite is filled in from its neighbours, so NaN in `dark` marks a
    bad pixel. The pattern that makes rings is folded into `flat`, or without the log into `dark`. What
    that pattern changes by during the scan is in `changes`, and is taken off p.
    """

    take_log: bool  # false where the files hold attenuation already
    dark: Floats
    flat: Floats  # with the dark taken off
    flat_change: Floats  # from the flats before the scan to those after it
    blend: Floats  # float32 [view], from 0 to 1
    shift: Floats  # float32 [view]: undoes the source's drift, in attenuation
    floor: float  # stands in for a signal that is too weak to take the logarithm of
    outliers: OutlierLimits
    air_threshold: float  # a row whose edge attenuates less than this ends in air
    changes: GainChanges | None = None
    air_level: float | None = None  # as given or estimated, where there are no flats
    bad_pixels: int = 0
    sampled_views: Array  # the few views that it was measured on, which the checks look at too
    sampled_lines: Floats  # [sampled view, line, column]: their stored values on `Views.sampled_rows`
    findings: tuple[Finding, ...] = ()

    def part(self, rows: slice, columns: slice = ALL) -> Self:
        """The flat field of a part of the image."""
        at = rows, columns
        changes = self.changes and self.changes._replace(course_of=self.changes.course_of[at])
        return replace(self, dark=self.dark[at], flat=self.flat[at], flat_change=self.flat_change[at], changes=changes)

    @property
    def changes_bytes(self) -> int:
        return sum(array.nbytes for array in self.changes or ())

    def signal(self, stored: Array) -> Floats:
        """What the beam added to the stored values."""
        return np.subtract(stored, self.dark, dtype=np.float32)

    def open_beam(self, blend: Array | float) -> Floats:
        """The signal with nothing in the way, at this share of the scan."""
        return self.flat + blend * self.flat_change

    def attenuation(self, stored: Array, view: int | Array, rows: range | None = None) -> Floats:
        """Of a view's whole image, or of these rows of it. Bad pixels are NaN, and lone dropouts are bridged."""
        own = self if rows is None else self.part(slice(rows.start, rows.stop))
        with np.errstate(all="ignore"):
            p = own.signal(stored)
            if stored.dtype.kind == "f":
                p[~(np.abs(p) < self.outliers.absurd)] = np.nan
            if self.take_log:  # in place, since the estimators spend much of their time here
                beam = own.open_beam(self.blend[view]) if self.blend.any() else own.flat
                np.log(np.divide(beam, clip_in_place(p, low=self.floor), out=p), out=p)
            self.outliers.bridge_dropouts(p)
        if self.shift.any():
            p += self.shift[view]
        if own.changes:
            own.changes.take_off(p, view)
        return p

    def sampled_attenuation(self, sampled_rows: slice) -> Floats:
        """[sampled view, line, column]"""
        return self.part(sampled_rows).attenuation(self.sampled_lines, self.sampled_views[:, None, None])
