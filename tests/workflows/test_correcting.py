"""What "auto" finds by trial volumes, through the commands and the Python interface."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from folders import reconstructed, report_in, slices_in
from scans import SHARED, needs_shared, run_fdk, write_scan
from scipy import ndimage
from volumes import scan_of, volume_of

import fdkcli
from fdkcli.config.load import load_config, validate
from fdkcli.estimate import hardening, shifts
from fdkcli.geometry.trajectory import Trajectory
from fdkcli.io.opening import open_scan
from fdkcli.run.folder_sink import FolderSink
from fdkcli.simulate.phantom import Ellipsoid, project
from fdkcli.system.resources import Resources
from fdkcli.workflows.prepare import prepare

RIG = {"source_to_axis_mm": 200.0, "source_to_detector_mm": 400.0, "pixel_size_mm": 2.0}
TRAJECTORY = Trajectory(**RIG | {"pixel_size_mm": (2.0, 2.0)})
TURN, STEP = np.arange(90) * 4.0, {"step_deg": 4.0}
CPU = Resources(device="cpu", threads=2)
MOTION = np.linspace(-2, 2, len(TURN))[:, None] + np.random.default_rng(1).normal(0, 1, (len(TURN), 2))
GRAINS = np.random.default_rng(3).uniform(-1, 1, (12, 3)) * (13, 11, 16)
PHANTOM = [Ellipsoid((1, 0, 0), (24, 19, 60), 0.04), *(Ellipsoid(tuple(at), (2, 2, 2), 0.06) for at in GRAINS)]


def moving_views(rows=40, motion=MOTION, **trajectory):
    return project(PHANTOM, replace(TRAJECTORY, **trajectory).geometry(TURN, rows, 64).shifted(motion))


def hardened(p):
    """What beam_hardening = 0.2 undoes."""
    return (np.sqrt(1 + 0.8 * p) - 1) / 0.4


def codes(report):
    return [finding["code"] for finding in report["findings"]]


@pytest.fixture
def config(tmp_path):
    keys = {"beam_hardening": "auto"}
    return write_scan(tmp_path, hardened(moving_views()), RIG | {"shifts": "Auto"}, STEP, corrections=keys)


def counting(monkeypatch):
    """The names of the estimators, as they are called."""
    calls = []
    for module, name in (hardening, "estimate_hardening"), (shifts, "ShiftSearch"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, name=name, real=real: calls.append(name) or real(*given))
    return calls


def test_the_resolved_config_and_a_resume_repeat_the_volume(config, tmp_path, monkeypatch):
    first = reconstructed(config, tmp_path / "first")
    report, resolved = report_in(tmp_path / "first"), load_config(tmp_path / "first" / "config.toml")
    c1, c2 = resolved.corrections.beam_hardening
    assert c2 / c1 == pytest.approx(0.2, rel=0.25) and report["alignment"]["beam_hardening"]["value"] == [c1, c2]
    assert (np.loadtxt(tmp_path / "first" / "shifts.txt") - MOTION)[:, 1].std() < 0.15
    assert "shifts.txt" in report["files"] and not report["warnings"] and "cupping" not in codes(report)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FolderSink, "summary", Mock(side_effect=KeyboardInterrupt))
        fdkcli.reconstruct(config, output=tmp_path / "resumed", device="cpu")
    calls = counting(monkeypatch)
    fdkcli.reconstruct(config, output=tmp_path / "resumed", device="cpu", resume=True)
    assert np.array_equal(slices_in(tmp_path / "resumed"), first) and (tmp_path / "resumed" / "shifts.txt").exists()
    assert np.array_equal(reconstructed(tmp_path / "first" / "config.toml", tmp_path / "again"), first)
    assert not calls


def test_a_sweep_estimates_once(config, monkeypatch):
    calls = counting(monkeypatch)
    result = run_fdk("preview", config, "--device", "cpu", "--sweep", "filter.smoothing_px=0:1:0.5")
    assert result.exit_code == 0 and calls == ["ShiftSearch", "estimate_hardening"], result.output


def test_the_alignment_survives_drift_and_jitter():
    views = moving_views(64, axis_offset_px=3.3, roll_deg=1.0, direction="cw")
    keys = RIG | dict.fromkeys(("axis_offset_px", "roll_deg", "shifts"), "auto")
    reconstruction = prepare(scan_of(views, keys, STEP | {"direction": "auto"}), CPU)
    found, config = reconstruction.scan.geometry.trajectory, reconstruction.scan.config
    assert config.geometry.shifts == config.angles.direction == "auto"
    assert found.axis_offset_px == pytest.approx(3.3 + MOTION[:, 0].mean(), abs=0.2)
    assert found.roll_deg == pytest.approx(1, abs=0.2) and found.direction == "cw" and not reconstruction.findings


@pytest.mark.parametrize("motion", [0, 1, -1])
def test_shifts_do_not_hide_a_wrong_direction(motion):
    scan = scan_of(moving_views(motion=motion * MOTION, direction="cw"), RIG | {"shifts": "auto"}, STEP)
    reconstruction = prepare(scan, CPU, checks="none")
    (finding,) = reconstruction.findings
    assert reconstruction.scan.shifts is None and finding.level == "warning" and '= "cw"' in finding.cure


def test_arrays_take_auto_and_one_number():
    def middle(views, geometry, c2):
        settings = {"corrections.beam_hardening": c2, "volume.size": [40, 40, 2], "volume.center_mm": [0, 0, 0]}
        return fdkcli.reconstruct_array(views, RIG | geometry, STEP, settings=settings, device="cpu").data

    still = moving_views(motion=0 * MOTION)
    assert np.allclose(middle(hardened(still), {}, 0.2), middle(still, {}, 0), atol=1e-5)
    jitter = MOTION * [0, 1] - [0, MOTION[:, 1].mean()]
    assert (middle(moving_views(motion=jitter), {"shifts": "auto"}, 0) - middle(still, {}, 0)).std() < 0.001


def test_a_note_names_the_cure_for_cupping_and_only_for_that(tmp_path):
    geometry = replace(TRAJECTORY, pixel_size_mm=(1.0, 1.0)).geometry(np.arange(180) * 2.0, 4, 128)
    body, core = Ellipsoid((1, 0, 0), (26, 21, np.inf), 0.04), Ellipsoid((1, 0, 0), (20, 15, np.inf), -0.008)
    uniform, shelled = project([body], geometry), project([body, core], geometry)
    for name, views in ("hardened", hardened(uniform)), ("uniform", uniform), ("shelled", shelled):
        config = write_scan(tmp_path / name, views, RIG | {"pixel_size_mm": 1.0}, {"step_deg": 2.0})
        report = fdkcli.reconstruct(config, output=tmp_path / name / "out", device="cpu")
        assert ('corrections.beam_hardening = "auto"' in str(report["findings"])) == (name == "hardened")


def test_a_helix_goes_without_them_and_says_so():
    keys, angles = {"cone_beam": True, "beam_hardening": "auto"}, np.arange(180) * 4.0
    rig = RIG | {"rise_mm_per_turn": 10.0, "shifts": "auto"}
    reconstruction = prepare(scan_of(np.zeros((180, 24, 32), "f"), rig, angles, corrections=keys), CPU, checks="none")
    found = {finding.code for finding in reconstruction.findings}
    assert found >= {"shifts-declined", "hardening-declined", "cone-beam-left-out"}


@needs_shared
@pytest.mark.parametrize(
    ("name", "rig", "keys"),
    [
        ("fuse", (70, 112, 0.044, -6.75, -96, 0), {"air_level": 4080, "crop_rows": [80, 127]}),
        (
            "cylinder",
            (308.7, 457.7, 0.74052, 1.05, 0, 0.86),
            {"air_level": 3166, "rotate_deg": 90, "crop_rows": [64, 111]},
        ),
    ],
)
def test_measured_scans_get_no_less_sharp(name, rig, keys):
    names = *RIG, "axis_offset_px", "midplane_offset_px", "roll_deg"
    files = {"projections": str(SHARED / "scans" / name / "projections"), **keys}
    scan = open_scan(validate({"input": files, "geometry": dict(zip(names, rig)), "angles": {"range_deg": 360}}, name))
    plain = prepare(scan, CPU, checks="none")
    asking = scan.changed(geometry={"shifts": "auto"}, corrections={"beam_hardening": "auto"})
    auto = replace(prepare(asking, CPU, checks="none"), grid=plain.grid)
    before, after = (
        np.square(ndimage.gaussian_gradient_magnitude(volume_of(each), 1)).mean() for each in (plain, auto)
    )
    assert auto.preprocessing.hardening == (1,) and after >= before
