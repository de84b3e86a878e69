"""Finds how far each view's picture has moved: by drift of the focal spot or the sample, and by the stage's jitter.

A volume is reconstructed with the shifts so far, and projected again. Each view is then shifted to match its own
reprojection, in which the errors of all the other views have averaged out. That is the joint alignment of Gürsoy et al.
(Sci. Rep. 7, 11818, 2017, doi:10.1038/s41598-017-12141-9). Here the reconstruction is FDK on binned views, and a shift
comes from the image's gradients, not from a phase correlation.

Shifts that a displaced object would give cannot be told from one, and are left out: the cosine and sine of the angle
across, and the mean down.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from fdkcli.arrays import Floats
from fdkcli.errors import ConfigError
from fdkcli.estimate.binning import binned_geometry, binned_views, scan_of_binned
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.fdk.setup import set_up
from fdkcli.findings import Finding
from fdkcli.geometry.shifts import DOWN, RIGHT
from fdkcli.geometry.vectors import Geometry
from fdkcli.preprocess.air import quantile
from fdkcli.preprocess.measure import measure_flat_field
from fdkcli.run.forward import forward_project
from fdkcli.run.in_memory import volume_in_memory
from fdkcli.system.resources import Resources
from fdkcli.system.tasks import Tasks

FEWEST_COLUMNS, MOST_COLUMNS = 128, 256  # of a binned view. Between them the binning is USUAL_BINNING
USUAL_BINNING = 4  # which makes a round 256 times cheaper than the whole scan's, and still finds a tenth of a pixel
USUAL_ROWS = 32  # of a binned view: rows are binned less than columns, where that would leave fewer
BYTES_A_PIXEL = 16  # of the binned views: each, its reprojection and its two gradients
MOST_ROUNDS = 8
# A short scan measures most lines once, so some slow shifts across only bend the object. They are held back so much.
SHORT_SCAN_RIDGE = 0.03
FADED_ROWS = 10  # binned ones, over which the comparison fades out towards the top and the bottom
MISFIT_VIEWS = 40  # that are enough to tell which of two geometries fits better
SETTLED_PX = 0.03  # the RMS change in a round
BLURS = 1.5, 8  # in binned pixels. What lies between them is compared: finer is aliased, and coarser is cupping
EDGE = 3  # binned pixels at each side of a view, whose rays leave what was reconstructed
FEWEST_BINNED_COLUMNS, FEWEST_ROWS = 24, 16  # to find a shift at all, and one down
LEAST_SHIFT_PX = 0.15  # RMS: a still scan's own inconsistencies give up to half of this
SLIGHT_PX = 0.75  # RMS. Such shifts are applied only if they sharpen a trial block of voxels
JUDGED_BLOCK = 24, 384, 384
LEAST_CLEARNESS = 3  # times by which the shifts must exceed their own noise
AIR_TIMES, THIN_EDGE = 2, 0.15  # a row is cut off if its end is over so many times the air, and the thickest path
MOST_TRUNCATED = 0.3  # of the object's shadow, in such rows: a holder or a few struts do no harm
MOST_MISFIT = 0.3  # of the views' detail. A rigid object leaves a few percent, and bare noise three quarters
MOST_LEFT_SHARE = 0.25  # of the shifts, that a further round would still change them by, if they are to be trusted

NO_RIGID_OBJECT = "the views have too little detail for their noise, or do not fit one rigid object"
_TOO_WIDE = Finding(
    "shifts-declined",
    'geometry.shifts is "auto", but the object is wider than the detector, so no view is shifted sideways.',
    level="note",
)


@dataclass(frozen=True, eq=False)
class Shifts:
    """What a `ShiftSearch` found. `prepare` gives the scan these shifts, and so a new geometry."""

    pixels: Floats | None  # [view, 2]: right and down, in pixels of the whole image. None where nothing is applied
    evidence: dict[str, Any]  # for the report
    findings: tuple[Finding, ...]
    misfit: float = np.inf  # the share of the views' detail that their reprojections still lack
    unshifted_misfit: float = np.inf  # likewise, before any shift

    @property
    def is_slight(self) -> bool:
        """Whether they may as well come from a measured scan's other flaws."""
        return self.pixels is not None and bool(np.hypot(*self.pixels.std(axis=0)) < SLIGHT_PX)


class ShiftSearch:
    """Holds a scan's binned views, and finds their shifts under any geometry."""

    def __init__(self, reconstruction: Reconstruction, resources: Resources) -> None:
        self._whole, self._binning = reconstruction.scan, _binning(reconstruction, resources)
        whole, binning = self._whole, self._binning
        rows, columns = (lines[: len(lines) // step * step] for lines, step in zip(whole.cropped(), binning))
        self._crop, self._resampled = (rows, columns), reconstruction.detector.resampled
        self._obstacle = None
        if reconstruction.detector.orbit.kind != "circle":
            self._obstacle = "they can be found for a circular scan only"
        elif len(columns) // binning[1] < FEWEST_BINNED_COLUMNS:
            self._obstacle = "the views are too small, or the memory is"
        if self._obstacle:
            return
        held = BYTES_A_PIXEL * len(whole.views) * len(rows) * len(columns) // (binning[0] * binning[1])
        tasks = Tasks.for_images(whole.views.rows * whole.views.columns, resources, wanted=held // 3)
        with ThreadPoolExecutor(1) as beside:
            beside.submit(import_module, "scipy.fft")  # which takes half as long as the binning
            views = binned_views(
                whole.views, reconstruction.flat_field, np.arange(len(whole.views)), self._crop, binning, tasks
            )
        self._ridge = 0 if reconstruction.coverage.arc.closed else SHORT_SCAN_RIDGE
        self._is_truncated = _is_truncated(views, reconstruction)
        self._matcher, self._reprojected = _Matcher(views, tasks), np.empty_like(views)
        self._scan = scan_of_binned(views, whole.config)
        self._flat_field = measure_flat_field(self._scan, resources)
        self._resources = resources.for_trials().holding(held)

    def under(self, whole: Geometry, rounds: int = MOST_ROUNDS, hopeless: float = np.inf) -> Shifts:
        """On top of any shifts that this geometry of the whole images has. An unshifted misfit that is `hopeless` ends
        the search."""
        if self._obstacle:
            return _declined(self._obstacle)
        geometry, to_whole = binned_geometry(whole, self._crop, self._binning), np.array(self._binning[::-1])
        tried: list[Floats] = [np.zeros((len(geometry), 2))]
        steps: list[Floats] = []
        for _ in range(rounds):
            try:
                self._reproject(geometry.shifted(tried[-1]))
            except ConfigError:  # they have run off the detector
                return _declined(NO_RIGID_OBJECT)
            if not steps and (unshifted := self._matcher.misfit(self._reprojected)) > hopeless:
                return _declined(NO_RIGID_OBJECT)
            step, noise = self._matcher.step(self._reprojected, tried[-1])
            step[:, RIGHT] = 0 if self._is_truncated else step[:, RIGHT] - self._ridge * tried[-1][:, RIGHT]
            steps.append(_without_displacement(step, geometry.source_angle()))
            tried.append(_next_guess(tried, steps))
            if not SETTLED_PX <= (to_whole * _rms(tried[-1] - tried[-2])).max() < self._whole.views.columns / 4:
                break
        misfit, sizes = self._matcher.misfit(self._reprojected), (tried[-1], noise, _rms(steps[-1]))
        shifts, noise, last_step = (to_whole * each for each in sizes)
        found = _judged(shifts, noise, last_step, misfit, self._resampled)
        findings = found.findings or ((_TOO_WIDE,) if self._is_truncated else ())
        return replace(found, misfit=misfit, unshifted_misfit=unshifted, findings=findings)

    def _reproject(self, geometry: Geometry) -> None:
        trial = set_up(replace(self._scan, estimated=geometry), self._flat_field)
        volume = _carried_on(volume_in_memory(trial, self._resources), trial)
        forward_project(volume, trial.grid, geometry, self._reprojected, self._resources)


def is_sharper(after: Reconstruction, before: Reconstruction, resources: Resources) -> bool:
    """By the mean square of the slopes in a block of voxels in the middle of the volume."""
    from scipy import ndimage

    slices, rows, columns = (
        range(max((count - most) // 2, 0), min((count + most) // 2, count))
        for count, most in zip(before.grid.shape, JUDGED_BLOCK)
    )
    grid = before.grid.part(slices=slices, rows=rows, columns=columns)
    blocks = [volume_in_memory(replace(each, grid=grid), resources.for_trials()) for each in (after, before)]
    inside = ndimage.minimum_filter((blocks[0] != 0) & (blocks[1] != 0), 7, mode="nearest")  # of both fields
    new, old = (np.square(ndimage.gaussian_gradient_magnitude(block, 1)[inside]).sum() for block in blocks)
    return bool(new > old)


def _judged(shifts: Floats, noise: Floats, last_step: Floats, misfit: float, resampled: bool) -> Shifts:
    """Each of the two directions is applied only if the views moved that way, clearly and measurably."""
    size = _rms(shifts)
    moved = size > LEAST_SHIFT_PX
    if not resampled:  # interpolating by a fraction f of a pixel adds a blur of its own, with the variance f (1 - f)
        moved &= size**2 > np.mean(shifts % 1 * (1 - shifts % 1), axis=0)
    trusted = (size > LEAST_CLEARNESS * noise) & (last_step < MOST_LEFT_SHARE * size) & (misfit < MOST_MISFIT)
    evidence = {"rms_px": size.round(3).tolist(), "noise_px": noise.round(3).tolist(), "misfit": round(misfit, 3)}
    if not moved.any():
        return Shifts(None, {"value": "none", "decided": True, **evidence}, ())
    if not (moved & trusted).any():
        return _declined(NO_RIGID_OBJECT, evidence)
    findings = []
    for way in np.array(["sideways", "up or down"])[moved & ~trusted]:
        cause = f'geometry.shifts is "auto", but the views do not show clearly how they moved {way}, so that is left.'
        findings.append(Finding("shifts-declined", cause, level="note"))
    applied = (shifts * (moved & trusted)).round(3) + 0.0  # as their file has them
    largest = np.abs(applied).max(axis=0).tolist()
    return Shifts(applied, {"value": "found", "decided": True, "largest_px": largest, **evidence}, tuple(findings))


def _declined(reason: str, evidence: dict[str, Any] | None = None) -> Shifts:
    cause = f'geometry.shifts is "auto", but no view is shifted: {reason}.'
    record = {"value": "none", "decided": False, **(evidence or {})}
    return Shifts(None, record, (Finding("shifts-declined", cause, level="note"),))


def _binning(reconstruction: Reconstruction, resources: Resources) -> tuple[int, int]:
    """Down and across. It is coarser where the binned views would take over half of the spare memory."""
    rows, columns = map(len, reconstruction.scan.cropped())
    across = max(min(USUAL_BINNING, columns // FEWEST_COLUMNS), -(-max(rows, columns) // MOST_COLUMNS))
    affordable = resources.spare_bytes() // (2 * BYTES_A_PIXEL * len(reconstruction.views))
    while True:
        down = int(np.clip(rows // USUAL_ROWS, 1, across))
        if (rows // down) * (columns // across) <= affordable:
            return down, across
        across += 1


def _is_truncated(views: Floats, reconstruction: Reconstruction) -> bool:
    """Then the reprojections lack what lies outside the field, and that passes for shifts across."""
    edges = views[:, :, [0, -1]][:, :, ~np.array(reconstruction.weights.tapered)]
    least = max(AIR_TIMES * reconstruction.flat_field.air_threshold, THIN_EDGE * quantile(views, 0.99))
    masses = np.maximum(views.sum(axis=2), 0)
    return bool(masses[(edges > least).any(axis=2)].sum() > MOST_TRUNCATED * masses.sum())


def _carried_on(volume: Floats, trial: Reconstruction) -> Floats:
    """Each column of voxels goes on above and below the field, so that a tall object gets no false top and bottom."""
    first, stop = trial.slice_spans
    for k in range(stop.min(initial=len(volume), where=stop > 0), len(volume)):
        np.copyto(volume[k], volume[k - 1], where=k >= stop)
    for k in reversed(range(first.max())):
        np.copyto(volume[k], volume[k + 1], where=k < first)
    return volume


class _Matcher:
    """For each view, the small shift that takes another image onto it, by least squares on the view's gradients.

    Both images are to be band-passed first. The filter is symmetric, so it is applied twice to the gradients instead,
    once for all rounds. For the shift down it passes only what changes quickly down the image: a tapered object that
    rises looks like one that is wider, and beam hardening would then pass for a movement.
    """

    def __init__(self, views: Floats, tasks: Tasks) -> None:
        self._views, self._tasks, (count, rows, columns) = views, tasks, views.shape
        self._has_height = rows >= FEWEST_ROWS
        self._inner = np.zeros((rows, columns), np.float32)
        self._inner[slice(EDGE, -EDGE) if self._has_height else slice(None), EDGE:-EDGE] = 1
        # The squares of a chessboard split each view in two, and the halves' disagreement measures the noise.
        self._chequer = np.where(np.add.outer(np.arange(rows) // 8, np.arange(columns) // 8) % 2, 1, -1).astype("f4")
        down, across = np.meshgrid(*(np.arange(side) / (2 * side) for side in (rows, columns)), indexing="ij")
        fine, coarse = (np.exp(-2 * (np.pi * blur) ** 2 * (down**2 + across**2)) for blur in BLURS)
        level = np.exp(-2 * (np.pi * BLURS[1] * down) ** 2)
        self._passbands = np.array([fine - coarse, fine * (1 - level) * self._has_height], np.float32)
        self._probes = np.zeros((count, 2, rows, columns), np.float32)
        normal = self._for_all_views(self._prepare)
        # A view with nothing to show in one direction must not take a huge step in it.
        normal += 1e-3 * np.trace(normal, axis1=1, axis2=2).mean() * np.eye(2) + 1e-20 * np.eye(2)
        self._inverse = np.linalg.inv(normal)

    def step(self, others: Floats, shifts: Floats) -> tuple[Floats, Floats]:
        """[view, 2], and the RMS noise of its two columns. `others` were made with these `shifts`."""
        weights = (
            _shared_rows(shifts[:, DOWN], others.shape[1]) if self._has_height else np.ones((len(others), 1), "f4")
        )

        def pulls(some: slice) -> Floats:
            whole = others[some] - self._views[some]
            whole -= whole.mean(axis=(1, 2), keepdims=True)  # the source's flicker
            by_row = [_row_products(each[:, None], self._probes[some]) for each in (whole, whole * self._chequer)]
            return (np.stack(by_row, axis=1) * weights[some, None, None]).sum(axis=-1)

        sums = self._for_all_views(pulls)
        step, disagreement = np.einsum("vij,vkj->kvi", self._inverse, sums)
        return step, _rms(np.diff(disagreement, axis=0)) / np.sqrt(2)

    def misfit(self, others: Floats) -> float:
        """The share of the views' detail, by its power, that these images do not match."""

        def powers(view: int) -> Floats:
            images = np.array([others[view] - self._views[view], self._views[view]])
            return (np.square(_filtered(images, self._passbands[RIGHT])) * self._inner).sum(axis=(1, 2))

        some = range(0, len(others), -(-len(others) // MISFIT_VIEWS))
        left, whole = np.sum(list(self._tasks.each(powers, some, 40 * others[0].size)), axis=0)
        return float(left / max(whole, 1e-30))

    def _for_all_views(self, task: Callable[[slice], Floats]) -> Floats:
        count, pixels = len(self._probes), self._probes[0].size
        return np.concatenate(self._tasks.in_batches(task, count, pixels, 30 * pixels))

    def _prepare(self, some: slice) -> Floats:
        images, gradients = self._views[some], np.zeros_like(self._probes[some])
        gradients[:, RIGHT] = np.gradient(images, axis=2)
        if self._has_height:
            gradients[:, DOWN] = np.gradient(images, axis=1)
        self._probes[some] = _filtered(_filtered(gradients, self._passbands) * self._inner, self._passbands)
        return _row_products(self._probes[some, :, None], gradients[:, None]).sum(axis=-1)


def _row_products(ones: Floats, others: Floats) -> Floats:
    """Of images, summed along each row. Over whole images, NumPy would count too few sums to let other threads run."""
    return np.vecdot(ones, others).astype(float)


def _filtered(images: Floats, gains: Floats) -> Floats:
    """By the cosine transform, which mirrors each image at its edges."""
    from scipy import fft

    return fft.idctn(fft.dctn(images, axes=(-2, -1)) * gains, axes=(-2, -1), overwrite_x=True)


def _shared_rows(down: Floats, rows: int) -> Floats:
    """[view, row]: 1 well within the part of the object that every view shows, and 0 outside. Beyond that part the
    volume is only guessed, and how much of it a view has depends on the very shift that is sought."""
    places = np.arange(rows) - down[:, None]
    depth = np.minimum(places + down.min(), rows - 1 - down.max() - places)
    return np.clip(depth / FADED_ROWS, 0, 1).astype(np.float32)


def _without_displacement(shifts: Floats, angles: Floats) -> Floats:
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    across, down = shifts.T
    return np.column_stack([across - circle @ np.linalg.lstsq(circle, across)[0], down - down.mean()])


def _next_guess(tried: list[Floats], steps: list[Floats]) -> Floats:
    """Anderson's mixing of the last few rounds, since a slow drift yields only a little to each plain step."""
    places, moves = (np.array(each[-4:]).reshape(len(each[-4:]), -1) for each in (tried, steps))
    shares = np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1], rcond=1e-3)[0]
    return (places[-1] + moves[-1] - shares @ np.diff(places + moves, axis=0)).reshape(-1, 2)


def _rms(shifts: Floats) -> Floats:
    return np.sqrt(np.mean(shifts**2, axis=0))
