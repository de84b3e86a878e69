"""Slabs, budgets and failures on the way."""

import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from folders import least_memory, reconstruct, reconstructed, report_in, small_scan
from volumes import simulate, volume_of

from fdkcli.errors import DataError, ResourceError
from fdkcli.io.views.container import ArrayContainer, Views
from fdkcli.report.summary import repairs
from fdkcli.run.devices import open_backend
from fdkcli.run.in_memory import ArraySink
from fdkcli.run.planner import Planner, cut
from fdkcli.run.row_cache import RowCache
from fdkcli.run.stream import stream
from fdkcli.system.resources import Resources

CASES = {
    "rolled half-fan": {"geometry": {"roll_deg": 1.5, "axis_offset_px": 26.4}},
    "wide cone": {"geometry": {"source_to_detector_mm": 110.0}, "shape": (96, 80), "volume": {"mask": False}},
    "short, tilted and binned": {"geometry": {"pitch_deg": 3.0}, "angles": np.arange(220.0), "input": {"binning": 2}},
    "repairs": {"corrections": {"spots": True}},
}


def in_slabs(reconstruction, device, thickness):
    """Each slab planned alone, as a resumed or distributed run has it."""
    planner, sink = (
        Planner(reconstruction, open_backend(Resources(device=device, threads=2))),
        ArraySink(np.full(reconstruction.grid.shape, np.nan, np.float32)),
    )
    for part in cut([range(reconstruction.grid.shape[0])], thickness):
        stream(planner, planner.plan(Resources(), [part]), sink)
    return sink


@pytest.mark.parametrize("case", CASES)
def test_slabs_agree_with_the_whole(case, device):
    reconstruction, _ = simulate(**CASES[case])
    if case == "repairs":
        images = reconstruction.views.container.images
        picks = np.random.default_rng(0).random(images.shape)
        images[picks < 0.01], images[picks > 0.999] = np.nan, -1
    whole, parts = in_slabs(reconstruction, device, 1000), in_slabs(reconstruction, device, 7)
    assert np.abs(parts.volume - whole.volume).max() <= (1e-4 * np.ptp(whole.volume) if device == "cuda" else 0)
    counts = [repairs(reconstruction, list(sink.tallies.values())) for sink in (whole, parts)]
    assert counts[0] == counts[1]
    assert case != "repairs" or counts[0]["non_finite"] == np.isnan(images).sum()


def test_the_least_budget_works_and_decodes_each_file_once(tmp_path, monkeypatch, device):
    config, _, _ = small_scan(tmp_path, shape=(200, 128), views=40)
    whole = reconstructed(config, tmp_path / "whole", device=device)
    for path in (tmp_path / "proj").iterdir():
        tifffile.imwrite(path, tifffile.imread(path), compression="zlib")
    flag = "--memory" if device == "cpu" else "--gpu-memory"
    budget = least_memory(config, flag, device)
    assert reconstruct(config, flag, f"{int(budget[:-2]) - 1}MB", device=device).exit_code == 4
    reads, read = Counter(), Views.read

    def counted(views, view, *arguments, **keywords):
        if not isinstance(views.container, RowCache) and list((tmp_path / "tmp").glob("*")):
            reads[view] += 1
        return read(views, view, *arguments, **keywords)

    monkeypatch.setattr(Views, "read", counted)
    streamed = reconstructed(config, tmp_path / "lean", flag, budget, "--scratch", tmp_path / "tmp", device=device)
    assert report_in(tmp_path / "lean")["slabs"] > 3 and np.abs(streamed - whole).max() <= 1e-4 * np.ptp(whole)
    assert len(reads) == 40 and sum(reads.values()) < 60 and not list((tmp_path / "tmp").iterdir())


def test_decoded_views_wait_in_memory_where_there_is_room(tmp_path, monkeypatch):
    config, _, _ = small_scan(tmp_path, shape=(40, 24), views=20)
    flags = "--set", "volume.size=[8, 8, 600]", "--set", "volume.voxel_size_mm=0.04"
    whole = reconstructed(config, tmp_path / "whole", *flags)
    for path in (tmp_path / "proj").iterdir():
        tifffile.imwrite(path, tifffile.imread(path), compression="zlib")
    kept, keep = [], RowCache._keep
    monkeypatch.setattr(RowCache, "_keep", lambda cache, view: kept.append(cache.path) or keep(cache, view))
    monkeypatch.setattr("fdkcli.run.local.Planner", lambda *given: replace(Planner(*given), thickest=200))
    assert np.array_equal(reconstructed(config, tmp_path / "streamed", *flags), whole)
    assert report_in(tmp_path / "streamed")["slabs"] == 3 and set(kept) == {None} and len(kept) < 40


def test_slabs_of_some_views_add_up_to_the_whole(device):
    reconstruction, _ = simulate()
    planner, parts = Planner(reconstruction, open_backend(Resources(device=device))), []
    plan = planner.plan(Resources())
    for views in range(52), range(52, 360):
        sink = ArraySink.for_grid(reconstruction.grid)
        stream(planner, replace(plan, slabs=tuple(replace(slab, views=views) for slab in plan.slabs)), sink)
        parts.append(sink.volume)
    whole = volume_of(reconstruction, device)
    assert np.abs(sum(parts) - whole).max() < 1e-3 * np.ptp(whole) < np.abs(parts[1] - whole).max()


def test_a_slab_reads_only_its_rows():
    reconstruction = simulate(shape=(400, 80), geometry={"source_to_detector_mm": 2000.0})[0]
    assert len(reconstruction.slab(range(192, 208)).stored_rows) < 30


@pytest.mark.parametrize("fits", [16, 0])
def test_running_out_of_memory_goes_on_with_smaller_slabs(device, monkeypatch, fits):
    reconstruction, _ = simulate()
    whole, backend = volume_of(reconstruction, device), open_backend(Resources(device=device, threads=2))
    workspace = type(backend).workspace

    def scarce(self, reconstruction, plan, encoding):
        if plan.slices > fits:
            raise MemoryError
        return workspace(self, reconstruction, plan, encoding)

    monkeypatch.setattr(type(backend), "workspace", scarce)
    if fits:
        assert np.abs(volume_of(reconstruction, device) - whole).max() <= 1e-4 * np.ptp(whole)
    else:
        with pytest.raises(ResourceError, match="smallest slabs"):
            volume_of(reconstruction, device)


@pytest.mark.parametrize("stage", ["read", "write", "commit", "progress"])
def test_a_failure_in_any_stage_stops_the_rest(stage, device, monkeypatch):
    reconstruction, _ = simulate(shape=(256, 40))
    planner, calls = Planner(reconstruction, open_backend(Resources(device=device, threads=2)), thickest=32), []
    sink, threads = ArraySink(np.empty(reconstruction.grid.shape, np.float32)), threading.active_count()

    def fail(*_):
        raise DataError(f"the {stage} failed")

    if stage != "progress":
        monkeypatch.setattr(ArrayContainer if stage == "read" else ArraySink, stage, fail)
    with pytest.raises(DataError, match=f"the {stage} failed"):
        stream(planner, planner.plan(Resources()), sink, fail if stage == "progress" else calls.append)
    assert sum(calls) < 200 and threading.active_count() <= threads


@pytest.mark.gpu
def test_it_goes_on_without_pinned_memory(monkeypatch):
    from fdkcli.fdk.cuda import device

    def refuse(*_):
        raise device.DriverError(2, "no pinned memory")

    reconstruction, _ = simulate()
    expected = volume_of(reconstruction, "cuda")
    monkeypatch.setattr(device, "pinned_array", refuse)
    assert np.array_equal(volume_of(reconstruction, "cuda"), expected)


@pytest.mark.gpu
def test_a_real_shortage_on_the_gpu(monkeypatch):
    from fdkcli.fdk.cuda import device

    reconstruction, _ = simulate()
    expected, allocate = volume_of(reconstruction, "cuda"), device.device_array
    monkeypatch.setattr(device, "device_array", lambda n, kind: allocate(2**42 if n == 64 * 80 * 80 else n, kind))
    assert np.abs(volume_of(reconstruction, "cuda") - expected).max() <= 1e-4 * np.ptp(expected)
