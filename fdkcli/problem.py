"""All that a back end needs to turn stored views into voxels. It knows no files."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.corrections.calibration import Calibration
from fdkcli.geometry.field import Field
from fdkcli.geometry.grid import Grid
from fdkcli.geometry.upright import Upright
from fdkcli.weights import Weights

REPAIR_REACH = 3  # pixels; a band has this many rows more, so that a repair is the same in every slab


@dataclass(frozen=True)
class Slab:
    """A range of slices, and the rows that it needs at each step from the files to the filter."""

    slices: range
    stored_rows: range  # of the whole image
    binned_rows: range  # of the cropped and binned image
    rows: range  # of the upright detector. Those just past either end repeat the edge


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    dtype: np.dtype[Any]  # of the stored views
    calibration: Calibration
    spot_threshold: float  # in attenuation; infinite when off
    hardening: tuple[float, ...]
    crop_rows: range
    crop_columns: range
    binning: int
    detector: Upright
    extend: bool
    object_reach_px: float  # from the axis, where extended rows end; 0 to follow each edge's slope
    spectrum: Floats  # a row is filtered in the middle of a line of this length
    weights: Weights  # its columns are those of the line
    filtered_columns: range  # upright columns to back-project; past a short edge they are not zero
    grid: Grid
    field: Field
    mask: bool

    @property
    def view_count(self) -> int:
        return len(self.detector.real)

    @property
    def stored_columns(self) -> int:
        return int(self.calibration.dark.shape[1])

    @property
    def line_length(self) -> int:
        return len(self.spectrum)

    @property
    def line_start(self) -> int:
        """The place of upright column 0 in a line."""
        return (self.line_length - self.detector.columns) // 2

    @cached_property
    def matrices(self) -> Floats:
        """[view, 3, 4]: a voxel's (column, row, slice, 1) to its (filtered column, upright row, 1) times depth."""
        matrices = self.detector.matrices() @ self.grid.to_world()
        matrices[:, 0] -= self.filtered_columns.start * matrices[:, 2]
        return matrices

    @cached_property
    def slice_spans(self) -> Array:
        """[2, row, column]: the slices to compute in each column of voxels."""
        if self.mask:
            return self.field.slice_spans(self.grid)
        spans = np.zeros((2, *self.grid.shape[1:]), np.int32)
        spans[1] = self.grid.shape[0]
        return spans

    @cached_property
    def depths(self) -> tuple[Floats, Floats]:
        """For each view, the least and greatest depth of a computed voxel. The axis has depth 1."""
        nx, ny, _ = self.grid.size
        corners = self.matrices[:, 2] @ np.array([[x, y, 0, 1] for x in (0, nx - 1) for y in (0, ny - 1)]).T
        share = self.field.radius_mm / self.detector.real.source_radius() if self.mask else np.inf
        return np.clip(corners.min(axis=1), 1 - share, 1 + share), np.clip(corners.max(axis=1), 1 - share, 1 + share)

    @property
    def rows_per_slice(self) -> float:
        """The most detector rows that lie between two slices."""
        return float(np.max(self.matrices[:, 1, 2] / self.depths[0]))

    def slab(self, slices: range) -> Slab:
        detector, binning = self.detector, self.binning
        z = self.grid.axes()[2][[slices.start, slices.stop - 1]]
        on_axis = (detector.real.source[:, 2] - z[:, None]) * detector.focal_rows / detector.real.source_radius()
        reached = detector.midplane_row + on_axis[:, None] / np.array(self.depths)
        first, last = np.clip(np.floor([reached.min() - 0.01, reached.max() + 1.01]), -1, detector.rows)
        # Rows go through the FFT in pairs. The same pairs in every slab give the same rounding.
        rows = range((int(first) + 1) // 2 * 2 - 1, (int(last) + 1) // 2 * 2 + 1)
        binned = detector.real_rows(rows)
        top, bottom = (self.crop_rows.start + row * binning for row in (binned.start, binned.stop))
        stored = range(max(top - REPAIR_REACH, 0), min(bottom + REPAIR_REACH, self.calibration.dark.shape[0]))
        return Slab(slices, stored, binned, rows)
