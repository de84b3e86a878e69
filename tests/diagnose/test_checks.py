"""Each kind of fault, on the simulated scans of benchmarks/spoilt_scans.py."""

import runpy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fdkcli.diagnose.evidence import Evidence
from fdkcli.diagnose.evidence.noise import measure_noise
from fdkcli.diagnose.tallies import tally_findings
from fdkcli.errors import ConfigError, DataError
from fdkcli.io.views.container import ArrayContainer
from fdkcli.run.in_memory import ArraySink, volume_in_memory
from fdkcli.run.runner import run
from fdkcli.simulate.phantom import project, sample
from fdkcli.system.resources import Resources
from fdkcli.system.tasks import Tasks
from fdkcli.workflows.prepare import prepare

_SPOILT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "spoilt_scans.py"))
FAULTS, KINDS, Rig = (_SPOILT[name] for name in ("FAULTS", "KINDS", "Rig"))
HABITS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "lab_scans.py"))["HABITS"]
CPU = Resources(device="cpu", threads=1)
AUTO = dict.fromkeys(["geometry__axis_offset_px", "geometry__roll_deg", "angles__direction"], "auto")


@cache
def rig(kind="full", shape="beads", photons=20_000):
    sizes = {"columns": 64, "rows": 32, "step": 2.5, "views": 88 if kind == "short" else 144}
    return Rig(kind, shape, 1, photons, sizes)


def spoilt(name, kind="full"):
    return FAULTS[name].spoil(rig(kind), FAULTS[name].amounts[-1])


def warnings_in(scan, **keywords):
    return {finding.code: finding for finding in prepare(scan, CPU, **keywords).findings if finding.level == "warning"}


def warnings(case):
    return warnings_in(case.scan())


def error_in_the_body(case, moved=0.0):
    """The RMS error in the middle slices, against the phantom, as a share of its attenuation.

    `moved` is how far the phantom lies from its own place, in mm.
    """
    reconstruction = prepare(case.changed(volume__size=[64, 64, 4]).scan(), CPU, checks="none")
    phantom = [replace(each, center_mm=tuple(np.add(each.center_mm, moved))) for each in rig().phantom]
    truth = sample(phantom, reconstruction.grid)
    even = np.all([np.roll(truth, step, axis) == truth for axis in (1, 2) for step in (-2, -1, 1, 2)], axis=0)
    body = even & (truth > 0)
    return np.sqrt(np.mean((volume_in_memory(reconstruction, CPU)[body] / truth[body] - 1) ** 2))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "photons"), [("beads", 300), ("round", 20_000), ("round", 300), ("plate", 20_000)])
def test_a_clean_scan_passes(kind, shape, photons):
    assert warnings(rig(kind, shape, photons).clean).keys() <= ({"truncation"} if kind == "cut off" else set())


@pytest.mark.parametrize("name", [name for name in FAULTS if FAULTS[name].code not in ("units", "narrow-overlap")])
def test_one_cause_gives_one_finding_whose_cure_works(name):
    case, code = spoilt(name), FAULTS[name].code
    found = warnings(case)
    assert list(found) == [code]
    if cured := case.cured(found[code].cure):
        if name.startswith("drift"):  # this object is too even along its axis for the shifts to follow it that way
            [left] = warnings(cured).values()
            assert "pixels up" in left.cause and "right" not in left.cause and "shifts" not in left.cure
        else:
            assert warnings(cured) == {}
        # Shifts hold an object that moved at its mean place.
        assert error_in_the_body(cured, case.moved_mm) < 1.25 * error_in_the_body(rig().clean) < 0.08


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("name", ["wrong arc", "reference views", "wrong axis offset", "blank views", "sudden move"])
def test_faults_are_named_on_other_kinds_of_scan(kind, name):
    assert warnings(spoilt(name, kind)).keys() - {"truncation"} == {FAULTS[name].code}


def test_the_step_that_fits_is_given():
    finding = warnings(rig("short").clean.changed(angles__range_deg=360))["angle-step"]
    assert "step of 2.5°" in finding.cause and "angles.range_deg = 220." in finding.cure
    by_step = rig().clean.changed(angles__range_deg=None, angles__step_deg=2.0)
    assert "angles.step_deg = 2.5." in warnings(by_step)["angle-step"].cure
    assert "last 4 images are missing" in warnings(rig().clean.changed(rig().clean.images[:-4]))["angle-step"].cure


def test_a_narrow_overlap_is_named():
    assert list(warnings(spoilt("narrow overlap", "half-fan"))) == ["narrow-overlap"]


@pytest.mark.parametrize("name", ["pixel in µm", "distances in m"])
@pytest.mark.parametrize("keys", [{}, AUTO, {"volume__size": [64, 64, 64]}])
def test_wrong_units_are_refused_with_the_right_values(name, keys):
    with pytest.raises((ConfigError, DataError), match=r"^A pixel of") as refusal:
        warnings(spoilt(name).changed(**keys))
    cured = spoilt(name).cured(str(refusal.value).split(" As it is")[0])
    for key in "geometry.pixel_size_mm", "geometry.source_to_axis_mm", "geometry.source_to_detector_mm":
        assert cured.keys[key] == pytest.approx(rig().clean.keys[key], rel=1e-5)


@pytest.mark.parametrize("name", ["last views missing", "reference views", "open-beam views after", "wrong roll"])
def test_auto_alignment_leaves_the_blame_where_it_belongs(name):
    keys = {"geometry__axis_offset_px": "auto"} if name == "wrong roll" else AUTO
    assert list(warnings(spoilt(name).changed(**keys))) == [FAULTS[name].code]


def test_an_alignment_that_fails_names_the_cause():
    with pytest.raises(DataError, match=r"^The views fit an angle step of 2.5°.*cannot be found"):
        warnings(rig().clean.changed(angles__range_deg=90, **AUTO))


@pytest.mark.parametrize(("right", "up"), [(0.6, 0), (0, 0.5), (-2.5, 0), (1.5, -3)])
def test_movement_is_measured_in_pixels_against_a_repeat_that_count_leaves_out(right, up):
    repeat = rig().counts(rig().attenuation(np.zeros(1), np.array([[right, 0, up]])))
    case = rig().clean.changed(np.concatenate([rig().clean.images, repeat]), input__count=144)
    words = warnings(case)["object-moved"].cause.split()
    moved = {words[at + 1]: float(words[at - 1]) for at, word in enumerate(words) if word == "pixels"}
    assert moved.get("right", 0) - moved.get("left", 0) == pytest.approx(right, abs=0.25)
    assert moved.get("up", 0) - moved.get("down", 0) == pytest.approx(up, abs=0.25)


def drifted(kind, voxels, **keys):
    views = np.arange(rig(kind).drawn["views"])
    return rig(kind).clean.changed(
        rig(kind).counts(rig(kind).attenuation(views, np.outer(views / views[-1], voxels))), **keys
    )


@pytest.mark.parametrize(
    ("kind", "voxels", "keys", "way"),
    [
        ("short", (0, 0, 2), {}, "up"),
        ("short", (0, 0, -2), AUTO, "down"),
        ("short", (3, 0, 0), {}, "sideways"),  # which puts opposite views as far apart as a wrong offset does
        ("full", (0, 2, 0), {}, "sideways"),  # along the first view's beam, so the turn closes
    ],
)
def test_a_slow_drift_is_named_without_a_repeat(kind, voxels, keys, way):
    [finding] = warnings(drifted(kind, voxels, **keys)).values()
    assert finding.code == "object-moved"
    if way != "sideways":
        assert float(finding.cause.split(f" pixels {way}")[0].split()[-1]) == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("missing", [2, -2])
def test_a_step_that_is_a_little_wrong_is_named_in_a_short_scan(missing):
    case = rig("short").clean.changed(angles__range_deg=220 + 2.5 * missing)
    assert "step of 2.5°" in warnings(case)["angle-step"].cause


@pytest.mark.parametrize(("shape", "columns", "rows", "views"), [("tube", 48, 24, 12), ("beads", 12, 5, 60)])
def test_few_views_or_pixels_do_not_pass_for_a_drift(shape, columns, rows, views):
    sizes = {"columns": columns, "rows": rows, "views": views, "step": 360 / views, "fan": 40, "offset": 0.3 * columns}
    for seed in range(4):
        assert not {"object-moved", "angle-step"} & warnings(Rig("half-fan", shape, seed, 60_000, sizes).clean).keys()


@pytest.mark.parametrize(
    ("name", "amount", "spoilt_rig"),
    [
        ("wrong axis offset", -2, Rig("cut off", "beads", 9107, 5000)),  # one sinogram alone blames the step
        ("inverted", 65535, Rig("half-fan", "round", 9110, 5000)),  # so few counts leave little contrast
    ],
)
def test_a_faint_object_gets_the_true_cause(name, amount, spoilt_rig):
    assert warnings(FAULTS[name].spoil(spoilt_rig, amount)).keys() - {"truncation"} == {FAULTS[name].code}


def test_a_short_arc_that_is_refused_for_a_wrong_step_says_so():
    with pytest.raises((ConfigError, DataError), match=r"^The views fit an angle step of 2.5°"):
        warnings(FAULTS["wrong arc"].spoil(Rig("short", "grains", 9101, 5000), 0.9))


def test_a_tall_image_is_judged_on_a_few_rows_of_each_strip():
    tall = Rig("full", "beads", 1, settings={"columns": 64, "rows": 400, "step": 7.5, "views": 48, "fan": 4, "roll": 1})
    assert warnings(tall.clean) == {}
    assert list(warnings(FAULTS["wrong axis offset"].spoil(tall, 0.7))) == ["axis-offset"]
    assert list(warnings(FAULTS["wrong roll"].spoil(tall, -0.5))) == ["roll"]


def test_a_roll_that_is_known_only_roughly_still_rules_out_a_wrong_one():
    head = Rig("short", "head", 7037, 5000)
    [finding] = warnings(FAULTS["wrong roll"].spoil(head, 6)).values()
    assert finding.code == "roll" and "auto" not in finding.cure
    assert head.clean.cured(finding.cure).keys["geometry.roll_deg"] == pytest.approx(head.drawn["roll"], abs=1)


def test_auto_does_not_take_the_rim_of_a_round_object_for_the_axis():
    with pytest.raises(DataError, match="cannot be found"):
        warnings(HABITS["uneven angles"](Rig("half-fan", "grains", 1030, 300)).changed(**AUTO))


def test_the_attenuation_of_a_wide_tube_does_not_pass_for_a_transmission():
    assert list(warnings(HABITS["attenuation"](Rig("cut off", "tube", 7011)))) == ["truncation"]


def test_an_air_level_beyond_the_files_range_is_named_with_no_air_in_view():
    assert list(warnings(spoilt("wrong air level", "cut off"))) == ["open-beam"]


def test_a_repeat_that_changed_shape_is_noticed():
    changed = rig().exact[:1].copy()
    changed[:, :10, 28:36] *= 0.7
    case = rig().clean.changed(np.concatenate([rig().clean.images, rig().counts(changed)]), angles__includes_end=True)
    assert "changed shape" in warnings(case)["object-moved"].cause


def test_a_view_saved_twice_is_named():
    images = rig().clean.images.copy()
    images[8] = images[7]
    [finding] = warnings(rig().clean.changed(images, input__skip_views=[2])).values()
    assert finding.code == "copied-views" and "input.skip_views = [2, 8]" in finding.cure


def test_an_axis_that_lies_down_is_named():
    square = replace(rig(), settings=rig().settings | {"rows": 64})
    case = square.clean.changed(np.rot90(square.clean.images, -1, (1, 2)))
    [finding] = warnings(case).values()
    assert finding.code == "axis-lies-down" and warnings(case.cured(finding.cure)) == {}


@pytest.mark.parametrize("checks", ["quick", "every view"])
@pytest.mark.parametrize("skipped", [0, 1, 143])
def test_a_skipped_view_is_never_opened(skipped, checks):
    @dataclass(frozen=True, eq=False)
    class Guarded(ArrayContainer):
        def read(self, image, first_row, out):
            assert image != skipped
            super().read(image, first_row, out)

    scan = rig().clean.changed(input__skip_views=[skipped]).scan()
    scan = replace(scan, views=replace(scan.views, container=Guarded(rig().clean.images)))
    assert warnings_in(scan, checks=checks) == {}


def test_known_shifts_and_vectors_are_no_fault():
    shifts = np.random.default_rng(0).integers(-3, 4, (144, 2))
    padded = np.pad(rig().clean.images, [(0, 0), (3, 3), (3, 3)], "edge")
    images = np.stack([np.roll(image, shift[::-1], axis=(0, 1)) for image, shift in zip(padded, shifts)])[:, 3:-3, 3:-3]
    scan = replace(rig().clean.changed(images).scan(), shifts=shifts.astype(float))
    by_vectors = replace(scan.changed(geometry={"vectors": "v.txt"}), table=scan.geometry.vectors(), shifts=None)
    assert (warnings_in(scan), warnings_in(by_vectors)) == ({}, {})


@pytest.mark.parametrize(
    ("name", "kind"), [("wrong air level", "full"), ("blank views", "full"), ("wrong arc", "cut off")]
)
def test_the_tallies_neither_blame_an_effect_nor_repeat_a_finding(name, kind):
    reconstruction = prepare(spoilt(name, kind).scan(), CPU)
    sink = ArraySink.for_grid(reconstruction.grid)
    run(reconstruction, sink, CPU)
    tallies = list(sink.tallies.values())
    assert tally_findings(replace(reconstruction, findings=()), tallies)
    assert tally_findings(reconstruction, tallies) == []


@pytest.mark.parametrize("name", ["inverted", "offset", "already logged"])
def test_the_noise_tells_what_the_values_are_with_no_air_in_view(name):
    tube = Rig("cut off", "tube", 1, settings={"columns": 128, "rows": 32, "thickness": 2.0})
    assert list(warnings(FAULTS[name].spoil(tube, FAULTS[name].amounts[-1]))) == [FAULTS[name].code]


@pytest.mark.parametrize("added", [0, 8000])
def test_the_noise_vanishes_where_the_counts_do(added):
    case = rig().clean.changed(rig().clean.images + np.uint16(added))
    noise = measure_noise(case.scan(), np.arange(144), Tasks(1, 10**8))
    assert noise.level - 1 / noise.growth == pytest.approx(added, abs=2500)


@pytest.mark.parametrize("error", [-2, 3])
def test_a_wrong_offset_under_a_round_object_is_named_on_a_half_fan_scan(error):
    round_one = replace(rig("half-fan", "round"), settings=rig().settings | {"thickness": 2.0})
    case = FAULTS["wrong axis offset"].spoil(round_one, error)
    [finding] = warnings(case).values()
    assert case.cured(finding.cure).keys["geometry.axis_offset_px"] == pytest.approx(round_one.drawn["offset"], abs=0.3)


@pytest.mark.parametrize("habit", HABITS)
def test_a_sound_scan_as_labs_have_it_passes(habit):
    assert warnings(HABITS[habit](rig(photons=2000))) == {}


def test_rays_that_match_by_luck_in_a_short_scan_accuse_no_step():
    short = Rig("short", "beads", 413, 5000)
    assert warnings(short.clean) == {}
    assert list(warnings(FAULTS["wrong arc"].spoil(short, 1.7))) == ["angle-step"]


def test_a_far_axis_that_matches_poorly_accuses_no_offset():
    assert warnings(HABITS["repeated angles"](Rig("half-fan", "grains", 8086, 300))) == {}


def test_blank_views_do_not_pass_for_an_offset_in_the_values():
    assert list(warnings(FAULTS["blank views"].spoil(Rig("half-fan", "head", 7002), 4))) == ["blank-views"]


@pytest.mark.parametrize(("shutter_stuck", "named"), [(False, []), (True, ["blank-views"])])
def test_the_air_that_a_helix_passes_is_not_blank_but_a_lone_empty_view_is(shutter_stuck, named):
    """Two plugs, with air before, between and after them. Their flat ends leave the few rows within a view or two."""
    keys = {"angles__range_deg": 6 * 360, "geometry__rise_mm_per_turn": 4 * rig().voxel_mm, "geometry__roll_deg": 0.0}
    helix = rig().clean.changed(np.zeros((360, 8, 64), np.uint16), **keys)
    [rod] = rig(shape="round").phantom
    height = helix.scan().geometry.source[:, 2] / rig().voxel_mm
    within = (abs(height) > 1) & (abs(height) < 11) | (abs(height) > 13) & (abs(height) < 22)
    within[100] = not shutter_stuck
    found = warnings(helix.changed(rig().counts(project([rod], helix.scan().geometry) * within[:, None, None])))
    assert list(found) == named and all("skip_views = [100]" in each.cure for each in found.values())


def test_a_scan_that_broke_off_is_named_under_auto():
    sparse = replace(rig(), settings=rig().settings | {"step": 6.0, "views": 60})
    [finding] = warnings(sparse.clean.changed(sparse.clean.images[:45], **AUTO)).values()
    assert "last 15 images are missing" in finding.cure


@pytest.mark.parametrize("every_view", [False, True])
def test_the_sinogram_is_the_same_with_any_threads(every_view):
    ready = prepare(spoilt(next(iter(FAULTS))).scan(), CPU, checks="none")
    one, many = (
        Evidence(ready.scan, ready.flat_field, replace(CPU, threads=threads), ready, every_view).sinogram
        for threads in (1, 16)
    )
    np.testing.assert_equal(vars(one), vars(many))
