"""A scan with every default worked out: frozen, and fit to send to another machine."""

from dataclasses import dataclass

import numpy as np

from fdkcli import limits
from fdkcli.config.schema import Config
from fdkcli.corrections.calibration import Calibration
from fdkcli.errors import ConfigError
from fdkcli.filters import padded_length, ramp_spectrum
from fdkcli.geometry.coverage import Coverage, check_orbit, check_vectors
from fdkcli.geometry.field import Field
from fdkcli.geometry.grid import Grid
from fdkcli.geometry.upright import Upright
from fdkcli.problem import Problem
from fdkcli.readers.frames import Frames
from fdkcli.readers.scan import Scan
from fdkcli.weights import Weights

SPOT_EXCESS = 0.1  # `spots = true`
NEAREST_DEPTH = 0.05  # of the source's distance from the axis


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    config: Config  # resolved: it repeats this job
    frames: Frames
    problem: Problem
    coverage: Coverage
    warnings: tuple[str, ...]

    @property
    def grid(self) -> Grid:
        return self.problem.grid


def make_job(scan: Scan, calibration: Calibration) -> Job:
    try:
        return _make_job(scan, calibration)
    except ConfigError as error:
        source = scan.config.geometry.vectors or scan.config.angles.file
        raise ConfigError(f"With {source}, {error}" if source else str(error)) from None


def _make_job(scan: Scan, calibration: Calibration) -> Job:
    config, views = scan.config, scan.views()
    binning, corrections = config.input.binning, config.corrections
    rows = _crop("crop_rows", config.input.crop_rows, views.rows, binning)
    columns = _crop("crop_columns", config.input.crop_columns, views.columns, binning)
    check_vectors(views)
    whole = Upright.of(views)
    warnings = check_orbit(whole)
    detector = Upright.of(views.window(rows, columns, binning))
    coverage = Coverage.of(detector, config.angles.allow_short_arc)
    field = Field.of(detector.real, coverage.radius_mm)
    # A crop must not move a volume of given size.
    grid = _grid(config, detector, field, (whole if config.volume.size else detector).middle_height_mm())

    # One column more, so that a voxel at the field's rim has a filtered value on either side.
    filtered = range(
        min(int(np.floor(detector.axis_column - coverage.reach_px)), -1),
        max(int(np.ceil(detector.axis_column + coverage.reach_px)), detector.columns) + 1,
    )
    object_reach = _object_reach(corrections.truncation, detector)
    length = padded_length(max(len(filtered), int(2 * object_reach)))
    line_columns = np.arange(length, dtype=float) - (length - detector.columns) // 2
    excess = SPOT_EXCESS if corrections.spots is True else corrections.spots
    problem = Problem(
        dtype=scan.frames.dtype,
        calibration=calibration,
        spot_threshold=float(np.log1p(excess)) if excess else np.inf,
        hardening=tuple(corrections.beam_hardening),
        crop_rows=rows,
        crop_columns=columns,
        binning=binning,
        detector=detector,
        extend=corrections.truncation is not False,
        object_reach_px=object_reach,
        spectrum=ramp_spectrum(length, config.filter.name, config.filter.cutoff),
        weights=Weights.of(detector, coverage.arc, line_columns),
        filtered_columns=filtered,
        grid=grid,
        field=field,
        mask=config.volume.mask,
    )
    _check_place(problem)
    resolved = config.changed(
        input={"air_level": config.input.air_level or calibration.air_level}
        if config.input.values in (None, "intensity")
        else {},
        volume={"size": list(grid.size), "voxel_size_mm": list(grid.voxel_size_mm), "center_mm": list(grid.center_mm)},
    )
    warnings = (*scan.warnings, *calibration.warnings, *warnings, *coverage.warnings)
    return Job(config=resolved, frames=scan.frames, problem=problem, coverage=coverage, warnings=warnings)


def _crop(key: str, span: list[int] | None, size: int, binning: int) -> range:
    first, last = span or (0, size - 1)
    what = key.removeprefix("crop_")
    if last >= size:
        raise ConfigError(f"input.{key} ends at {last}, but the image has the {what} 0 to {size - 1}.")
    if last - first + 1 < binning:
        raise ConfigError(f"input.binning is {binning}, but there are only {last - first + 1} {what}. Lower it.")
    return range(first, last + 1 - (last - first + 1) % binning)


def _grid(config: Config, detector: Upright, field: Field, middle_height: float) -> Grid:
    keys = config.volume
    width, height = (float(f"{side:.12g}") for side in detector.pixel_at_axis_mm())
    voxel = np.broadcast_to(keys.voxel_size_mm or (width, width, height), 3)
    center = np.array(keys.center_mm or (0, 0, round(middle_height, 10) + 0.0), float)
    nx, ny, nz = keys.size or field.covering_size(voxel, center)
    if max(nx, ny, nz) > limits.VOLUME_SIDE or nx * ny > limits.SLICE_VOXELS or nx * ny * nz > limits.VOLUME_VOXELS:
        raise ConfigError(
            f"a volume of {nx:,} x {ny:,} x {nz:,} voxels is past the limit ({limits.VOLUME_SIDE:,} a side, "
            f"{limits.SLICE_VOXELS:,} a slice). Check volume.size, and that volume.voxel_size_mm is in mm."
        )
    return Grid(size=(nx, ny, nz), voxel_size_mm=tuple(voxel.tolist()), center_mm=tuple(center.tolist()))


def _object_reach(truncation: str | bool | float, detector: Upright) -> float:
    if isinstance(truncation, str | bool):
        return 0.0
    share = truncation / 2 / detector.real.source_radius().min()
    reach = detector.focal_columns * share / np.sqrt(1 - share**2) if share < 1 else np.inf
    if reach > 8 * detector.columns:
        raise ConfigError(
            f"corrections.truncation is {truncation:g} mm, which reaches the source or is over 16 times the "
            "detector's width. Give the object's diameter in mm."
        )
    return float(reach)


def _check_place(problem: Problem) -> None:
    grid, field = problem.grid, problem.field
    x, y, z = grid.axes()
    nearest = np.linalg.norm([np.abs(x).min(), np.abs(y).min()])
    source = problem.detector.real.source_radius().min()
    bottom, top = field.heights_mm()
    if max(np.abs(x).max(), np.abs(y).max()) >= source or problem.depths[0].min() < NEAREST_DEPTH:
        raise ConfigError(
            f"the volume reaches the source, which is {source:g} mm from the axis. "
            "Check volume.size, volume.voxel_size_mm and volume.center_mm."
        )
    if nearest > field.radius_mm or not problem.slice_spans[1].any() or z[0] < bottom or z[-1] > top:
        raise ConfigError(
            f"no voxel of the volume lies in the field, which has a radius of {field.radius_mm:.4g} mm and runs from "
            f"z = {bottom:.4g} to {top:.4g} mm. Check volume.center_mm, volume.size and the crop."
        )
