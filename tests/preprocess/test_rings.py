"""`rings = "auto"`, and the note that advises it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scans import DARK, SHARED, body_with_beads, needs_shared
from scipy.ndimage import gaussian_filter1d, median_filter
from stacks import PHANTOMS, attenuation_of, exact, exposed, rod, scan_of, views_of, with_flats

from fdkcli.config.schema import Config
from fdkcli.diagnose.checks import rings
from fdkcli.diagnose.evidence import Evidence
from fdkcli.io.opening import open_scan
from fdkcli.io.views.container import ArrayContainer, Views
from fdkcli.preprocess.measure import measure_flat_field
from fdkcli.preprocess.rings import mean
from fdkcli.run.in_memory import trial_slices, volume_in_memory
from fdkcli.simulate.phantom import Ellipsoid
from fdkcli.system.resources import LOADED_BYTES, Resources
from fdkcli.system.tasks import Tasks
from fdkcli.workflows.prepare import prepare

RESOURCES = Resources(device="cpu", threads=1)
ROWS, COLUMNS, VIEWS, OFFSET = 24, 129, 200, 1.3
BODY = body_with_beads(5.8, 0.8)
ARC = np.radians(np.arange(0, 120, 4))
MOVING_SLOWLY = {  # over the detector, or not at all for a part of the turn
    "arc": [BODY[0], *(Ellipsoid((3 * np.cos(at), 3 * np.sin(at), 0), (0.15, 0.15, np.inf), 0.03) for at in ARC)],
    "wobbling tube": [rod(4.4, 0.4, x=0.04), rod(3.9, -0.4, x=0.04)],
    "wobbling layers": [rod(0.25 * k, 0.1 * (-1) ** k, x=0.15) for k in range(2, 22)],
    "wires near the axis": [BODY[0], rod(0.05, 2.0, x=0.05), rod(0.05, 2.0, x=-0.6)],
}
SHAPES = {
    **MOVING_SLOWLY,
    "body": BODY,
    "plain": BODY[:1],
    "tube": [rod(4.4, 0.4), rod(3.9, -0.4)],
    "faint tube": [*BODY[:1], rod(3.0, 0.04), rod(2.5, -0.04)],
    "wire": [*BODY, rod(0.04, 60.0)],
}
RADIUS = np.hypot(*np.mgrid[:120, :120] - 59.5) * 0.1


@cache
def attenuation(name, rows, arc):
    return views_of(SHAPES[name], np.arange(VIEWS) * arc / VIEWS, rows, COLUMNS, axis_offset_px=OFFSET)


def scan_with(name, gain=1.0, rows=ROWS, arc=360.0, noisy=False):
    scan = with_flats(exposed(attenuation(name, rows, arc), noisy, gain), angles={"range_deg": arc})
    grid = {"size": [120, 120, min(rows, 8)], "voxel_size_mm": 0.1}
    return scan.changed(geometry={"axis_offset_px": OFFSET}, volume=grid)


def volume(scan, rings=False):
    return volume_in_memory(prepare(scan.changed(corrections={"rings": rings}), RESOURCES, checks="none"), RESOURCES)


def gains(kind, rows):
    random, column = np.random.default_rng(0), np.arange(COLUMNS)
    if kind == "hump":
        return 1 + 0.02 * np.exp(-(((column - 45) / 4) ** 2))
    if kind == "band":
        return 1 - 0.02 * ((column > 80) & (column < 93))
    noise = random.normal(0, 0.01, (rows, COLUMNS) if kind != "column" else COLUMNS)
    if kind == "smeared":
        return 1 + 2 * gaussian_filter1d(noise, 1.5)
    return 1 + noise * (np.where(column < 60, 2, 0.1) if kind == "patchy" else 1)


@pytest.mark.parametrize(
    ("kind", "rows", "arc"),
    [
        *((kind, ROWS, 360.0) for kind in ("pixel", "column", "smeared", "patchy", "hump", "band")),
        ("pixel", ROWS, 200.0),
        ("pixel", 1, 360.0),
        ("pixel", 4, 360.0),
    ],
)
def test_rings_are_weakened(kind, rows, arc):
    clean, scan = volume(scan_with("plain", 1.0, rows, arc)), scan_with("plain", gains(kind, rows), rows, arc)
    before, after = (np.std((volume(scan, rings) - clean)[:, RADIUS < 4.1]) for rings in (False, "auto"))
    print(kind, rows, arc, before / after)
    assert before > 2.5 * after


@pytest.mark.parametrize("kind", [None, "pixel", "column"])
@pytest.mark.parametrize("arc", [360.0, 200.0])
def test_a_centred_tube_keeps_its_wall(kind, arc):
    found = volume(scan_with("tube", gains(kind, ROWS) if kind else 1.0, arc=arc, noisy=True), "auto")
    assert found[:, np.abs(RADIUS - 4.15) < 0.12].mean() == pytest.approx(0.4, rel=0.02)


@pytest.mark.parametrize("name", ["body", "faint tube", "wire"])
@pytest.mark.parametrize("arc", [360.0, 200.0])
def test_a_scan_without_rings_is_left_alone(name, arc):
    scan = scan_with(name, arc=arc)
    change = (volume(scan, "auto") - volume(scan))[:, (RADIUS > 0.5) & (RADIUS < 4.1)] / BODY[0].attenuation
    print(name, arc, change.std(), np.abs(change).max())
    assert change.std() < 0.01


def changing_gains(kind):
    """[view, row, column]"""
    random, time = np.random.default_rng(0), np.linspace(0, 1, VIEWS)[:, None, None]
    if kind == "all pixels drift":
        return 1 + 2 * time * (gains("pixel", ROWS) - 1)
    if kind == "all columns switch":
        return 1 + (time < 0.35) * (gains("column", ROWS) - 1)
    found = np.ones((VIEWS, ROWS, COLUMNS))
    for column, start, stop in (33, 0.1, 0.5), (44, 0.6, 1.1), (57, 0.3, 0.55), (74, -1, 0.3), (88, 0.45, 0.8):
        rows, width = slice(8, 16, 3) if kind == "pixels" else slice(None), 3 if kind == "bands" else 1
        found[:, rows, column : column + width] += ((start < time) & (time < stop)) * random.choice([-0.04, 0.05])
    return found


@pytest.mark.parametrize(
    ("kind", "rows", "arc"),
    [
        *((kind, ROWS, 360.0) for kind in ("pixels", "columns", "bands", "all pixels drift", "all columns switch")),
        ("columns", ROWS, 200.0),
        ("columns", 1, 360.0),
    ],
)
def test_rings_over_a_part_of_the_turn_are_weakened(kind, rows, arc):
    """The noise is the same with and without them."""
    noise = np.random.default_rng(1).normal(1, 0.005, (VIEWS, rows, COLUMNS))
    clean = scan_with("plain", noise, rows, arc)
    scan = scan_with("plain", noise * changing_gains(kind)[:, :rows], rows, arc)
    before, after = (np.std((volume(scan, rings) - volume(clean))[:, RADIUS < 4.1]) for rings in (False, "auto"))
    print(kind, rows, arc, before / after)
    assert before > 2.5 * after


def test_a_strength_takes_off_only_the_mean():
    scan = scan_with("plain", changing_gains("columns"))
    for method in "even", "adaptive":
        keys = {"rings": 1.0, "ring_method": method}
        assert prepare(scan.changed(corrections=keys), RESOURCES, checks="none").flat_field.changes is None


@pytest.mark.parametrize("name", MOVING_SLOWLY)
@pytest.mark.parametrize("arc", [360.0, 200.0])
def test_no_part_of_the_object_is_taken_for_a_change_of_gain(name, arc):
    scan = scan_with(name, rows=2, arc=arc).changed(corrections={"rings": "auto"})
    assert prepare(scan, RESOURCES, checks="none").estimates["rings"]["changing_pixels"] == 0


def test_changes_of_gain_are_undone_alike_in_any_slab_and_order(device):
    scan = scan_with("body", changing_gains("pixels") * changing_gains("all columns switch"))
    found = prepare(scan.changed(corrections={"rings": "auto"}), RESOURCES, checks="none")
    resources = Resources(device=device)
    whole, p = volume_in_memory(found, resources), attenuation_of(scan, found.flat_field)
    np.testing.assert_allclose(trial_slices(found, [1, 6], resources), whole[[1, 6]], atol=1e-4)
    given = replace(scan_of(p, values="attenuation"), estimated=scan.geometry)
    plain = replace(prepare(given, RESOURCES, checks="none"), grid=found.grid)
    for thinning in 1, 3:
        one, other = (volume_in_memory(replace(each, thinning=thinning), resources) for each in (found, plain))
        np.testing.assert_allclose(one, other, atol=1e-4)


def test_dropouts_do_not_enter_the_pattern():
    scan = scan_with("plain", gains("pixel", ROWS))
    clean, images = volume(scan, "auto"), scan.views.container.images
    images[np.random.default_rng(0).random(images.shape) < 0.002] = DARK
    assert np.std((volume(scan, "auto") - clean)[:, RADIUS < 4.1]) < 0.01 * BODY[0].attenuation


@pytest.mark.parametrize("periods", [1, 4])
def test_the_means_are_those_of_float64_with_any_threads(periods, monkeypatch):
    monkeypatch.setattr(mean, "SUM_PIXELS", 10 * COLUMNS)  # several bands, as on a large detector
    p = attenuation("body", ROWS, 360.0).astype("f4")
    p[np.random.default_rng(0).random(p.shape) < 0.01] = np.nan
    scan, numbers = scan_of(p, values="attenuation", corrections={"bad_pixels": False}), np.arange(VIEWS)
    arguments = scan.views, measure_flat_field(scan, RESOURCES), range(1, ROWS), np.split(numbers, periods)
    one, many = (mean.mean_attenuation(*arguments, Tasks(threads, 10**8)) for threads in (1, 16))
    np.testing.assert_equal(one, many)
    by_period = np.nanmean(p[:, 1:].reshape(periods, -1, ROWS - 1, COLUMNS), axis=1, dtype=float)
    for found, true in zip(one, (np.nanmean(p[:, 1:], axis=0, dtype=float), by_period)):
        np.testing.assert_allclose(found, true, atol=1e-6)


def test_strips_are_judged_alike_alone_and_together():
    scan = scan_with("body", gains("pixel", 150) * changing_gains("columns")[..., :1, :], rows=150)
    scan, many = scan.changed(corrections={"rings": "auto"}), replace(RESOURCES, threads=16)
    alone, together = (prepare(scan, each, checks="none").flat_field for each in (RESOURCES, many))
    np.testing.assert_equal((alone.flat, *alone.changes), (together.flat, *together.changes))


def test_the_resolved_config_repeats_the_volume():
    scan = scan_with("body", gains("pixel", ROWS) * changing_gains("columns")).changed(corrections={"rings": "auto"})
    first = prepare(scan, RESOURCES, checks="none")
    config = first.resolved_config()
    assert config.corrections.rings == 1 and first.estimates["rings"]["pattern_rms"] == pytest.approx(0.01, rel=0.2)
    lean = replace(RESOURCES, threads=3, memory=LOADED_BYTES)  # which reads the views strip by strip
    again = prepare(replace(scan, config=config), lean, checks="none").flat_field
    np.testing.assert_equal((again.flat, *again.changes), (first.flat_field.flat, *first.flat_field.changes))


def advice(scan):
    with np.errstate(all="ignore"):
        return rings.check(Evidence(scan, measure_flat_field(scan, RESOURCES), RESOURCES))


def test_a_pattern_gets_a_note_with_the_cure():
    scan = scan_with("body", gains("pixel", ROWS), noisy=True)
    note = advice(scan)
    assert note.level == "note" and "1.0%" in note.cause and 'rings = "auto"' in note.cure
    assert advice(scan.changed(corrections={"rings": "auto"})) is None


@pytest.mark.parametrize("name", PHANTOMS)
def test_a_clean_scan_gets_no_note(name):
    assert advice(with_flats(exposed(exact(name)))) is None
    assert advice(with_flats(exposed(exact(name), noisy=True, gain=0.01))) is None


MEASURED = {  # [input]; distances and pixel; offsets and roll; a height; the radii in voxels that hold no edge
    "cylinder": ({"rotate_deg": 90, "air_level": 3166}, (308.7, 457.7, 0.74052), (1.05, 0, 0.86), -14.0, slice(2, 45)),
    "fuse": ({"air_level": 4080}, (70, 112, 0.044), (-6.75, -96, 0), -3.7, slice(40, 60)),
}


@needs_shared
@pytest.mark.parametrize("name", MEASURED)
@pytest.mark.parametrize(("noise", "every"), [(0, 1), (100, 1), (0, 3)])
def test_measured_rings_are_weakened(name, noise, every):
    files, distances, offsets, height, radii = MEASURED[name]
    keys = (
        "source_to_axis_mm",
        "source_to_detector_mm",
        "pixel_size_mm",
        "axis_offset_px",
        "midplane_offset_px",
        "roll_deg",
    )
    tables = {
        "input": {"projections": str(SHARED / "scans" / name / "projections"), "every": every, **files},
        "geometry": dict(zip(keys, distances + offsets)),
        "angles": {"range_deg": 360},
        "volume": {"size": [130, 130, 16], "center_mm": [0, 0, height]},
    }
    scan = open_scan(Config.model_validate(tables))
    if noise:
        images = np.random.default_rng(0).normal([scan.views.read(view) for view in range(len(scan.views))], noise)
        scan = replace(scan, views=Views.of(ArrayContainer(np.maximum(images, 1).astype("u2"))))
    radius = np.rint(np.hypot(*np.indices((130, 130)) - 64.5)).astype(int).ravel()

    def strength(slices):
        profiles = np.array([np.bincount(radius, each.ravel())[1:] / np.bincount(radius)[1:] for each in slices])
        return np.std((profiles - median_filter(profiles, (1, 9), mode="nearest"))[:, radii])

    before, after = strength(volume(scan)), strength(volume(scan, "auto"))
    print(name, noise, every, before / after)
    assert before > 2.5 * after
    assert advice(scan) or name == "fuse"
