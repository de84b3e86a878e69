"""Shifts from reprojection, against those with which exact views were made."""

from dataclasses import replace

import numpy as np
import pytest
from volumes import reconstruction_of

from fdkcli.estimate.shifts import ShiftSearch
from fdkcli.geometry.grid import Grid
from fdkcli.geometry.trajectory import Trajectory
from fdkcli.run.forward import forward_project
from fdkcli.simulate.phantom import Ellipsoid, project, sample
from fdkcli.system.resources import Resources

RIG = {"source_to_axis_mm": 200.0, "source_to_detector_mm": 400.0, "pixel_size_mm": 2.0}
TRAJECTORY = Trajectory(**RIG | {"pixel_size_mm": (2.0, 2.0)})
TURN = np.arange(120) * 3.0


def grainy(height):
    """A body with grains, which ends within the image or passes its top and bottom."""
    random = np.random.default_rng(3)
    places = random.uniform(-1, 1, (25, 3)) * (12, 10, min(0.55 * height, 34))
    grains = [Ellipsoid(tuple(at), (random.uniform(1, 2.5),) * 3, 0.03) for at in places]
    return [Ellipsoid((1, 0, 0), (22, 18, height), 0.02), *grains]


def motion(angles, drift=4.0, jitter=1.0):
    steady = np.linspace(-0.5, 0.5, len(angles))[:, None] * drift * np.array([1, -1])
    return steady + np.random.default_rng(1).normal(0, jitter, (len(angles), 2))


def found_in(phantom, shifts, angles=TURN, side=64, device="cpu", offset=0.0, threads=2):
    pixel = 128 / side
    geometry = replace(TRAJECTORY, pixel_size_mm=(pixel, pixel), axis_offset_px=offset).geometry(angles, side, side)
    exact = project(phantom, geometry.shifted(shifts))
    views = -np.log(np.random.default_rng(0).poisson(10_000 * np.exp(-exact)) / 10_000).astype(np.float32)
    reconstruction = reconstruction_of(views, RIG | {"pixel_size_mm": pixel, "axis_offset_px": offset}, angles)
    return ShiftSearch(reconstruction, Resources(device=device, threads=threads)).under(reconstruction.scan.geometry)


def errors(found, true, angles=TURN):
    """RMS, across and down, without what a displaced object would give."""
    across, down = (found - true).T
    circle = np.column_stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))])
    return np.sqrt(np.mean((across - circle @ np.linalg.lstsq(circle, across)[0]) ** 2)), down.std()


@pytest.mark.parametrize("height", [22, np.inf], ids=["whole", "cut off"])
def test_drift_and_jitter_are_found(height, device):
    found = found_in(grainy(height), motion(TURN), device=device)
    assert max(errors(found.pixels, motion(TURN))) < 0.15 and found.findings == ()


def test_the_number_of_threads_changes_nothing():
    one, many = (found_in(grainy(22), motion(TURN), threads=threads) for threads in (1, 16))
    assert np.array_equal(one.pixels, many.pixels) and one.misfit == many.misfit


@pytest.mark.parametrize(("angles", "offset"), [(np.arange(100) * 2.1, 0.0), (TURN, 14.0)], ids=["short", "half-fan"])
def test_other_kinds_of_scan(angles, offset):
    found = found_in(grainy(22), motion(angles), angles, offset=offset)
    assert max(errors(found.pixels, motion(angles), angles)) < 0.15


@pytest.mark.parametrize("height", [22, np.inf], ids=["whole", "cut off"])
def test_nothing_is_invented_on_a_still_scan(height):
    found = found_in(grainy(height), motion(TURN, 0, 0))
    assert found.pixels is None and found.findings == () and found.evidence["decided"]


def test_a_rod_shows_only_how_it_moved_sideways():
    found = found_in(grainy(np.inf)[:1], motion(TURN))
    assert errors(found.pixels, motion(TURN))[0] < 0.15 and not found.pixels[:, 1].any()


def test_bare_noise_is_declined():
    found = found_in([], motion(TURN))
    assert found.pixels is None and found.evidence["misfit"] > 0.5


def test_an_object_that_is_wider_than_the_detector_shows_only_how_it_rose():
    found = found_in([Ellipsoid((1, 0, 0), (55, 45, 22), 0.02)], motion(TURN))
    assert errors(found.pixels, motion(TURN))[1] < 0.15 and not found.pixels[:, 0].any()
    assert "wider than the detector" in found.findings[0].cause


def test_hardening_in_a_tapered_object_is_no_movement():
    exact = project(grainy(60), replace(TRAJECTORY, midplane_offset_px=-8).geometry(TURN, 26, 64))
    reconstruction = reconstruction_of(np.sqrt(1 + 2 * exact) - 1, RIG | {"midplane_offset_px": -8}, TURN)
    assert ShiftSearch(reconstruction, Resources(threads=2)).under(reconstruction.scan.geometry).pixels is None


def test_a_wide_detector_of_few_rows_shows_both_ways():
    geometry = replace(TRAJECTORY, pixel_size_mm=(0.5, 2.0)).geometry(TURN[::2], 32, 256)
    views, rig = project(grainy(12), geometry.shifted(motion(TURN[::2]))), RIG | {"pixel_size_mm": [0.5, 2.0]}
    reconstruction = reconstruction_of(views, rig, TURN[::2])
    found = ShiftSearch(reconstruction, Resources(threads=2)).under(reconstruction.scan.geometry)
    assert max(errors(found.pixels, motion(TURN[::2]), TURN[::2])) < 0.15


@pytest.mark.parametrize(("roll", "voxel_height"), [(0, 0.8), (1, 0.8), (3, 0.35)], ids=["upright", "rolled", "steep"])
def test_the_forward_projection_matches_exact_views(roll, voxel_height, device):
    phantom = [Ellipsoid((3, -2, 4), (14, 9, 8), 0.02, 25)]
    grid = Grid(size=(100, 90, 70), voxel_size_mm=(0.4, 0.45, voxel_height), center_mm=(1.0, -1.0, 3.0))
    geometry = replace(TRAJECTORY, roll_deg=roll, axis_offset_px=2.5).geometry([0, 44, 46, 100, 250], 40, 48)
    exact = project(phantom, geometry)
    views = np.full_like(exact, np.nan)
    forward_project(sample(phantom, grid), grid, geometry, views, Resources(device=device))
    assert np.abs(views - exact).mean() < 0.002 * exact.max() and views.sum() == pytest.approx(exact.sum(), rel=0.005)
