"""The offset, roll and direction of a helix or of laminography, where opposite views do not show the same rays.

Each still has *twins*: pairs of places whose values are the same if the geometry is right.

- On a helix, the line between two sources is measured by both of their views.
- In laminography, the mean of a full turn shows the object spun about the axis, so it is its own mirror image.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from fdkcli.arrays import Array, Floats, clip_in_place, some_of
from fdkcli.estimate.axis.fit import Fit
from fdkcli.estimate.axis.pairs import fan_angle
from fdkcli.geometry.orbit import Orbit
from fdkcli.geometry.trajectory import Trajectory
from fdkcli.io.scan import Scan
from fdkcli.preprocess.flat_field import FlatField
from fdkcli.system.resources import Resources
from fdkcli.system.tasks import Tasks

GROUPS = 8  # of twins, whose scatter gives the uncertainty
VIEWS_A_SIDE, VIEWS_IN_MEAN = 12, 240  # of each group on a helix; of laminography
MOST_ROWS, MOST_COLUMNS = 96, 512  # after binning. Rows are bounded on a helix only, which keeps many images
BLUR, BACKGROUND = 1.2, 6.0  # binned pixels: the first hides noise and interpolation, the second a board's shadow
LATTICE = 64  # places a side, in the mean view
LEAST_MISMATCH = 1e-4  # of the images' variance: below it, mismatches differ only by interpolation
FEWEST_TWINS = 0.15  # of all, that must lie on the images
NUDGES = np.array([0.05, 0.02])  # of the offset in pixels and of the roll in degrees, for their slopes
STEPS, SETTLED = 8, 0.1  # of Gauss and Newton's method, which ends early at a step of this share of a nudge
LEAST_STRETCH, MOST_STRETCH = 0.008, 0.06  # of a helix's angles: less does not show, and with more no twins are left
STRETCH_GAIN, WORST_STRETCHED = 1.6, 0.1  # the factor by which it must lower the twins' disagreement, and from what
COVERING = 2.4  # standard errors that hold 19 errors in 20, with so few groups


@dataclass(frozen=True, eq=False)
class TwinFit(Fit):
    mismatch: float  # the mean square between twins


@dataclass(frozen=True, kw_only=True, eq=False)
class Twins:
    """Binned images, and where the twins lie on them under any trajectory."""

    images: Floats  # [image, row, column]
    which: Array  # [2, twin]: the image of each
    group: Array  # [twin]
    # [2, row | column, twin], in pixels of the whole image. The number multiplies a helix's angles.
    places: Callable[[Trajectory, float], Floats]
    first: Floats  # [row | column, 1]: the middle of the first bin
    binning: Floats  # likewise
    margin: float  # binned pixels at each edge that are not compared

    @classmethod
    def read(cls, scan: Scan, flat_field: FlatField, resources: Resources, usable: Array | None) -> Self:
        (rows, columns), angles = scan.cropped(), scan.angles_deg()
        usable = np.arange(len(angles)) if usable is None else usable
        is_helix, across = Orbit.of(scan.geometry).kind == "helix", -(-len(columns) // MOST_COLUMNS)
        # A blur that is not round would hide some of the roll of a mirror line.
        down, blur = (-(-len(rows) // MOST_ROWS), BLUR / 2) if is_helix else (min(across, len(rows)), BLUR)
        rows, columns = rows[: len(rows) // down * down], columns[: len(columns) // across * across]
        shifts, shape = scan.view_shifts(), (scan.views.rows, scan.views.columns)

        def binned(view: int) -> Floats:
            p = flat_field.attenuation(scan.views.read(view, rows), view, rows)[:, columns.start : columns.stop]
            p = clip_in_place(p, high=flat_field.outliers.starved).reshape(-1, down, len(columns))
            good = np.isfinite(p)
            sums = np.array([np.where(good, p, 0).sum(axis=1), good.sum(axis=1, dtype=np.uint16)], np.float32)
            sums = np.sum([sums[..., start::across] for start in range(across)], axis=0)
            total, count = ndimage.gaussian_filter(sums, (0, blur, BLUR), mode="nearest")
            image = total / np.maximum(count, 1e-6)
            moved = (0, 0) if shifts is None else -shifts[view, ::-1] / (down, across)
            return ndimage.shift(image, moved, order=1, mode="nearest") if np.any(moved) else image

        tasks, task_bytes = Tasks.for_images(shape[0] * shape[1], resources), 24 * shape[0] * shape[1]
        if is_helix:
            views, which, group = _facing_views(scan, usable)
            images, margin = np.array(list(tasks.each(binned, views.tolist(), task_bytes))), 0.0

            def places(trajectory: Trajectory, stretch: float) -> Floats:
                geometry = trajectory.geometry(stretch * angles[views], *shape)
                sources = np.c_[geometry.source, np.ones(len(views))][which[::-1]]
                return _row_and_column(np.einsum("stij,stj->sit", geometry.matrices()[which], sources))
        else:
            views = usable[np.argsort(angles[usable] % 360)][:: -(-len(usable) // VIEWS_IN_MEAN)]
            gaps = np.diff(angles[views] % 360, append=angles[views[0]] % 360 + 360)
            each = zip((gaps + np.roll(gaps, 1)) / 720, tasks.each(binned, views.tolist(), task_bytes))
            mean = np.asarray(sum(weight * image for weight, image in each))
            images, margin = (mean - ndimage.gaussian_filter(mean, BACKGROUND, mode="nearest"))[None], BACKGROUND
            row, out = np.indices((LATTICE, 2 * LATTICE)).reshape(2, -1) + 0.5
            which, group = np.zeros((2, len(row)), int), (row * GROUPS // LATTICE).astype(int)
            row, out = rows.start + row * len(rows) / LATTICE, out * len(columns) / (4 * LATTICE)

            def places(trajectory: Trajectory, stretch: float) -> Floats:
                level = replace(trajectory, roll_deg=0, yaw_deg=0, pitch_deg=0).geometry([0], *shape)
                column = (shape[1] - 1) / 2 + trajectory.axis_offset_px + np.array([[-1], [1]]) * out
                rays = level.rays()[0] @ np.stack(np.broadcast_arrays(column, row, 1), axis=1)
                return _row_and_column(np.linalg.inv(trajectory.geometry([0], *shape).rays()[0]) @ rays)

        binning = np.c_[[down, across]].astype(float)
        first = np.c_[[rows.start, columns.start]] + (binning - 1) / 2
        return cls(images=images, which=which, group=group, places=places, first=first, binning=binning, margin=margin)

    def values(self, places: Floats) -> tuple[Floats, Array]:
        """[2, twin], and [twin]: whether both lie on their images."""
        row, column = ((places - self.first) / self.binning).transpose(1, 0, 2)
        _, rows, columns = self.images.shape
        inside = np.minimum(np.minimum(row, rows - 1 - row), np.minimum(column, columns - 1 - column)) >= self.margin
        return ndimage.map_coordinates(self.images, [self.which, row, column], order=1, mode="nearest"), inside.all(0)

    def agreement(self, places: Floats) -> float:
        values, inside = self.values(places)
        if inside.mean() < FEWEST_TWINS:
            return -1.0
        one, other = values[:, inside] - values[:, inside].mean()
        return float(2 * one @ other / (one @ one + other @ other + 1e-30))

    def fit(self, start: Trajectory, free: Collection[str]) -> TwinFit:
        """`free` may name the offset and the roll. The offset is first looked for over the middle half of the image."""
        keys = ["axis_offset_px", "roll_deg"]
        moves = np.array([key in free for key in keys])
        if moves[0]:
            columns = self.images.shape[2]
            offsets = self.binning[1, 0] * np.arange(-(columns // 4), columns // 4 + 1, 1.5)
            centred = self.places(replace(start, axis_offset_px=0.0), 1)  # an offset only moves them along the rows
            offset = max(offsets, key=lambda offset: self.agreement(centred + np.c_[[0, offset]]))
            start = replace(start, axis_offset_px=float(offset))

        def at(values: Floats) -> Trajectory:
            return replace(start, axis_offset_px=float(values[0]), roll_deg=float(values[1]))

        def apart(values: Floats) -> Floats:
            return np.subtract(*self.values(self.places(at(values), 1))[0]) * inside

        best, uncertainty = np.array([start.axis_offset_px, start.roll_deg]), np.full(2, np.inf)
        inside = self.values(self.places(start, 1))[1]
        for _ in range(STEPS * moves.any()):
            slopes = np.transpose(
                [(apart(best + way) - apart(best - way)) / way.sum() / 2 for way in np.diag(NUDGES)[moves]]
            )
            pulls = np.linalg.pinv(slopes) * apart(best)
            best[moves] -= np.clip(pulls.sum(axis=1), -2, 2)
            by_group = np.array([np.bincount(self.group, pull, GROUPS) for pull in pulls])
            uncertainty[moves] = COVERING * np.sqrt(GROUPS) * by_group.std(axis=1, ddof=1) + NUDGES[moves]
            if np.all(np.abs(pulls.sum(axis=1)) < SETTLED * NUDGES[moves]):
                break
        least = LEAST_MISMATCH * some_of(self.images).var() + 1e-12
        mismatch = float(np.sum(apart(best) ** 2) / max(inside.sum(), 1) + least)
        return TwinFit(at(best), uncertainty, self.agreement(self.places(at(best), 1)), mismatch)

    def stretch(self, trajectory: Trajectory) -> float:
        """The factor of a helix's angles that twins agree on. It is 1 unless another is clearly better."""

        def disagreement(stretch: float) -> float:
            return 1 - self.agreement(self.places(trajectory, stretch)) + LEAST_MISMATCH

        given = disagreement(1)
        if given < min(disagreement(1 - LEAST_STRETCH), disagreement(1 + LEAST_STRETCH)):
            return 1.0  # which spares the search
        best = min(1 + np.arange(-MOST_STRETCH, MOST_STRETCH, LEAST_STRETCH / 4), key=disagreement)
        return round(float(best), 3) if STRETCH_GAIN * disagreement(best) < min(given, WORST_STRETCHED) else 1.0


def _facing_views(scan: Scan, usable: Array) -> tuple[Array, Array, Array]:
    """Groups along the helix, each of some views and some others half a turn on: the views, `which` and `group`."""
    angles, fan = scan.angles_deg()[usable], np.degrees(fan_angle(scan.config.trajectory(), scan.views.columns))
    starts = angles.min() + max(np.ptp(angles) - 180 - fan, 0) * (np.arange(GROUPS) + 0.5) / GROUPS
    # Even steps would put all twins in a few columns.
    within = fan * (np.arange(VIEWS_A_SIDE) + np.random.default_rng(0).random((2, GROUPS, VIEWS_A_SIDE))) / VIEWS_A_SIDE
    wanted = starts[:, None] + within + np.reshape([0, 180], (2, 1, 1))
    order = np.argsort(angles)
    chosen = usable[order[np.minimum(np.searchsorted(angles[order], wanted), len(angles) - 1)]]
    views, numbers = np.unique(chosen, return_inverse=True)
    near, far = numbers.reshape(chosen.shape)
    which = np.reshape(np.broadcast_arrays(near[:, :, None], far[:, None]), (2, -1))
    return views, which, np.arange(GROUPS).repeat(VIEWS_A_SIDE**2)


def _row_and_column(scaled: Floats) -> Floats:
    return scaled[:, 1::-1] / scaled[:, 2:]
