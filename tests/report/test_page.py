"""What report.html holds, for volumes that the tests make up."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from folders import reconstruct, report_in, slices_in, small_scan
from pages import assert_shows, drawn_in, frames_in
from scans import run_fdk

from fdkcli.config.load import load_config
from fdkcli.geometry.grid import Grid
from fdkcli.io.volumes.values import Encoding
from fdkcli.report.cuts import Cut
from fdkcli.report.page import templates
from fdkcli.report.page.evidence import evidence_of
from fdkcli.report.page.method import PAPERS, method_of
from fdkcli.report.page.plots import histogram
from fdkcli.report.page.result import Pictures, result_page
from fdkcli.run.sample import CUTS, SCATTERED, Sampling, joined
from fdkcli.system.tasks import Tasks


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    config, _, _ = small_scan(tmp_path_factory.mktemp("scan"), shape=(40, 48), views=60)
    assert reconstruct(config).exit_code == 0
    return config.parent / "scan_recon"


def points_of(plot, name=""):
    return np.array([point.split(",") for point in plot.lines[name].split()], float)


def value_at(ticks, places):
    (first, low), (last, high) = ticks[0], ticks[-1]
    return float(low) + (places - first) * (float(high) - float(low)) / (last - first)


def test_every_frame_is_the_cut_that_it_names(result):
    assert_shows(result, slices_in(result))
    assert len(frames_in(result)) > 50


@pytest.mark.parametrize("key", ["output.dtype=uint16", "output.water_per_mm=0.02", "output.format=dicom"])
def test_an_export_shows_the_same_attenuation(result, tmp_path, key):
    assert run_fdk("export", result, "-o", tmp_path, "--set", key).exit_code == 0
    assert_shows(tmp_path, slices_in(result))


def test_an_export_keeps_the_turn(result, tmp_path):
    turned, again = tmp_path / "turned", tmp_path / "again"
    assert reconstruct(result / "config.toml", "-o", turned, "--set", "volume.rotate_deg=[0, 0, 30]").exit_code == 0
    assert run_fdk("export", turned, "-o", again).exit_code == 0
    assert "+0.87x+0.5y right" in drawn_in(again)
    assert (again / "volume.nhdr").read_bytes() == (turned / "volume.nhdr").read_bytes()


def test_a_users_report_html_stays(result, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for _ in range(2):
        assert reconstruct(result / "config.toml", "-o", tmp_path, "--overwrite").exit_code == 0
    assert (tmp_path / "report.html").read_text() == "mine" and "fdk-report.html" in report_in(tmp_path)["files"]
    assert drawn_in(result) in (tmp_path / "fdk-report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("shape", [(1300, 5, 7), (9, 4, 1250), (1, 1, 1)])
@pytest.mark.parametrize("thickness", [1, 7])
def test_the_sample_does_not_depend_on_the_blocks(shape, thickness):
    volume, sampling = np.random.default_rng(0).integers(2**16, size=shape, dtype=np.uint16), Sampling(shape)
    sample = joined([sampling.take(k, volume[k : k + thickness]) for k in range(0, shape[0], thickness)])
    for axis, name in enumerate(CUTS):
        lines = [range(0, count, 3 if count > 1200 else 1) for count in shape]
        lines[axis] = sampling.numbers(axis)
        assert np.array_equal(sample[name], volume[np.ix_(*lines)]) and shape[axis] // 2 in lines[axis]
    assert np.array_equal(sample[SCATTERED], volume.ravel())
    assert sum(part.nbytes for part in sample.values()) <= sampling.bytes


def test_the_histograms_sample_favours_no_place():
    sampling = Sampling((100, 128, 128))
    places = np.indices(sampling.shape, np.uint8)
    for axis in places:
        taken = joined([sampling.take(k, axis[k : k + 3]) for k in range(0, 100, 3)])[SCATTERED]
        assert 100_000 < len(taken) <= 200_000 and np.ptp(np.bincount(taken)) <= 0.02 * np.bincount(taken).mean()


@pytest.mark.parametrize("shape", [(4800, 4800, 4800), (245, 245, 245), (600, 9600, 170)])
def test_the_worst_noise_fits_in_ten_megabytes(result, shape):
    sampling, draw = Sampling(shape), np.random.default_rng(0)
    sample = {SCATTERED: draw.integers(2, size=1000).astype(np.float32) + 1}
    for axis, name in enumerate(CUTS):
        noise = draw.integers(1, 3, (len(sampling.numbers(axis)), *sampling.sides(axis)), np.uint8)
        sample[name] = np.moveaxis(noise.astype(np.float16), 0, axis)
    pictures = Pictures.of([sample], Grid(size=shape[::-1], voxel_size_mm=(1, 1, 1)), Encoding(), Tasks(1, 0))
    config = load_config(result / "config.toml").changed(input={"skip_views": list(range(10**5))})
    assert len(result_page(report_in(result), config, pictures, draw.normal(size=(10**5, 2)))) < 10**7


def test_the_histogram_stands_where_the_values_are():
    encoding = Encoding(np.dtype("u1"), (-0.1, 0.4))
    stored, _ = encoding.encode(np.repeat([0.1, 0.9], [1000, 10]))
    plot = histogram(stored, encoding)
    x, y = points_of(plot).T
    for count, per_mm in ("1,000", 0.1), ("10", 0.4):
        (height,) = (place for place, label in plot.y_ticks if label == count)
        assert value_at(plot.x_ticks, x[np.isclose(y, height)]) == pytest.approx([per_mm] * 2, abs=0.005)
    assert value_at(plot.x_ticks, np.array([x for x, _ in plot.marks])) == pytest.approx([-0.1, 0.4], abs=1e-3)


@pytest.mark.parametrize("value", [0, 1e-30, 0.02, 3e38, np.nan])
def test_a_volume_of_one_value(value):
    volume = np.full((2, 3, 4), value, np.float32)
    sample, grid = Sampling(volume.shape).take(0, volume), Grid(size=(4, 3, 2), voxel_size_mm=(1, 1, 1))
    assert np.isfinite(points_of(Pictures.of([sample], grid, Encoding(), Tasks(1, 0)).histogram)).all()


def test_evidence_is_drawn_and_unknown_entries_are_listed():
    shifts = np.linspace([-1, 0], [2, 0.5], 50)
    estimates = {
        "beam_hardening": {"value": [0.5, 0.25], "decided": True},
        "roll_deg": {"value": 0.0, "decided": False, "uncertainty": None},
        "new_thing_mm": {"value": [1, 2.5], "largest_gap_px": 3, "by_part": [{"fit": 0.5}]},
    }
    hardening, roll, unknown, moved = evidence_of(json.loads(json.dumps(estimates)), shifts)
    assert value_at(hardening.plot.y_ticks, points_of(hardening.plot, "corrected")[-1, 1]) == pytest.approx(3.75, 1e-3)
    assert value_at(moved.plot.y_ticks, points_of(moved.plot, "right")[:, 1]) == pytest.approx(shifts[:, 0], abs=1e-3)
    assert not roll.decided
    assert (unknown.name, unknown.value) == ("New thing", "1, 2.5 mm")
    assert unknown.rows == [("Largest gap", "3 px"), ("By part", "(Fit: 0.5)")]


@pytest.mark.parametrize(
    ("facts", "settings", "authors"),
    [
        ({}, {}, []),
        ({"scan_kind": "short", "kernel": "merged"}, {}, ["Parker", "Basu"]),
        ({"scan_kind": "half-fan"}, {"filter.name": "shepp-logan", "volume.backprojection": "fast"}, ["Wang", "Shepp"]),
        ({}, {"corrections.rings": True, "corrections.beam_hardening": [1, 0.1]}, ["Vo", "Herman"]),
        ({}, {"corrections.cone_beam": True, "corrections.beam_hardening": 0}, ["Hu"]),
        ({"alignment": {"beam_hardening": {"decided": False}, "shifts": {"decided": True, "value": "none"}}}, {}, []),
    ],
)
def test_the_method_cites_only_what_was_done(result, facts, settings, authors):
    steps, papers = method_of(report_in(result) | facts, load_config(result / "config.toml", settings))
    assert {re.match(r"\w+", paper)[0] for paper in papers} == {"Feldkamp", "Ramachandran", *authors}
    ((number,),) = (numbers for sentence, numbers in steps if "FDK" in sentence)
    assert "flat field" in steps[0][0] and "Feldkamp" in papers[number - 1]


def test_each_paper_is_in_the_glossary():
    glossary = (Path(__file__).parents[2] / "docs" / "glossary.md").read_text(encoding="utf-8")
    assert [paper for paper in PAPERS.values() if paper not in glossary.replace("[doi", "doi")] == []


def test_cuts_are_named_by_where_they_lie():
    grid = Grid(size=(5, 7, 9), voxel_size_mm=(1, 2, 3), center_mm=(10, 20, 30))
    assert [(cut.place(0), cut.seen_from, cut.directions, cut.voxel_mm) for cut in map(Cut, [grid] * 3, range(3))] == [
        ("slice 0, z = 42 mm", "+z", "+x right, +y up", (1, 2)),
        ("row 0, y = 26 mm", "-y", "+x right, +z up", (1, 3)),
        ("column 0, x = 8 mm", "-x", "-y right, +z up", (2, 3)),
    ]


def test_the_cuts_of_a_turned_grid():
    def cut(axis, *rotate_deg):
        grid = Grid(size=(5, 7, 9), voxel_size_mm=(1, 2, 3), center_mm=(10, 20, 30), rotate_deg=rotate_deg)
        return Cut(grid, axis).place(0), Cut(grid, axis).directions

    assert cut(0, 90, 0, 0) == ("slice 0, y = 8 mm", "+x right, +z up")
    assert cut(0, 0, 0, 30) == ("slice 0, z = 42 mm", "+0.87x+0.5y right, -0.5x+0.87y up")
    assert cut(1, 0, 0, 30) == ("row 0, -6 mm from the centre", "+0.87x+0.5y right, +z up")


@pytest.mark.parametrize("writable", [True, False])
def test_a_template_is_filled_as_it_now_is_whether_or_not_it_can_be_cached(tmp_path, monkeypatch, writable):
    (files := tmp_path / "files").mkdir()
    if writable:
        (tmp_path / "__pycache__").mkdir()
    monkeypatch.setattr(templates, "FILES", files)
    monkeypatch.setattr(templates, "_environment", templates._environment.__wrapped__)  # as in a new process
    for text in "one", "one", "other":
        (files / "page.html").write_text(text + " {{ name }}")
        assert templates.filled("page.html", name="<") == f"{text} &lt;".encode()
    assert len(list(tmp_path.glob("__pycache__/*"))) == writable
