"""Slabs, budgets and failures on the way."""

import threading
from collections import Counter

import numpy as np
import pytest
import tifffile
from folders import least_memory, reconstruct, reconstructed, report_in, small_scan
from volumes import simulate, volume_of

from fdkcli.backends.choose import open_backend
from fdkcli.errors import DataError, ResourceError
from fdkcli.pipeline.memory import ArraySink
from fdkcli.pipeline.plan import Budget, Planner, cut
from fdkcli.pipeline.report import repairs
from fdkcli.pipeline.scratch import DecodedOnce
from fdkcli.pipeline.stream import stream
from fdkcli.readers.frames import ArrayStack, Frames

CASES = {
    "rolled half-fan": {"geometry": {"roll_deg": 1.5, "axis_offset_px": 26.4}},
    "wide cone": {"geometry": {"source_to_detector_mm": 110.0}, "shape": (96, 80), "volume": {"mask": False}},
    "short, tilted and binned": {"geometry": {"pitch_deg": 3.0}, "angles": np.arange(220.0), "input": {"binning": 2}},
    "repairs": {"corrections": {"spots": True}},
}


def in_slabs(job, device, thickness):
    """Each slab planned alone, as a resumed or distributed run has it."""
    planner, sink = Planner(job, open_backend(device, 2)), ArraySink(np.full(job.grid.shape, np.nan, np.float32))
    for part in cut([range(job.grid.shape[0])], thickness):
        stream(planner, planner.plan(Budget(), [part]), sink)
    return sink


@pytest.mark.parametrize("case", CASES)
def test_slabs_agree_with_the_whole(case, device):
    job, _ = simulate(**CASES[case])
    if case == "repairs":
        images = job.frames.stack.images
        picks = np.random.default_rng(0).random(images.shape)
        images[picks < 0.01], images[picks > 0.999] = np.nan, -1
    whole, parts = in_slabs(job, device, 1000), in_slabs(job, device, 7)
    assert np.abs(parts.volume - whole.volume).max() <= (1e-4 * np.ptp(whole.volume) if device == "cuda" else 0)
    counts = [repairs(job, list(sink.tallies.values())) for sink in (whole, parts)]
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
    reads, read = Counter(), Frames.read

    def counted(frames, view, *arguments, **keywords):
        if not isinstance(frames.stack, DecodedOnce) and list((tmp_path / "tmp").glob("*")):
            reads[view] += 1
        return read(frames, view, *arguments, **keywords)

    monkeypatch.setattr(Frames, "read", counted)
    streamed = reconstructed(config, tmp_path / "lean", flag, budget, "--scratch", tmp_path / "tmp", device=device)
    assert report_in(tmp_path / "lean")["slabs"] > 3 and np.abs(streamed - whole).max() <= 1e-4 * np.ptp(whole)
    assert len(reads) == 40 and sum(reads.values()) < 60 and not list((tmp_path / "tmp").iterdir())


def test_a_slab_reads_only_its_rows():
    problem = simulate(shape=(400, 80), geometry={"source_to_detector_mm": 2000.0})[0].problem
    assert len(problem.slab(range(192, 208)).stored_rows) < 30


@pytest.mark.parametrize("fits", [16, 0])
def test_running_out_of_memory_goes_on_with_smaller_slabs(device, monkeypatch, fits):
    job, _ = simulate()
    whole, backend = volume_of(job, device), open_backend(device, 2)
    engine = type(backend).engine

    def scarce(self, problem, room):
        if room.slices > fits:
            raise MemoryError
        return engine(self, problem, room)

    monkeypatch.setattr(type(backend), "engine", scarce)
    if fits:
        assert np.abs(volume_of(job, device) - whole).max() <= 1e-4 * np.ptp(whole)
    else:
        with pytest.raises(ResourceError, match="smallest slabs"):
            volume_of(job, device)


@pytest.mark.parametrize("stage", ["read", "write", "commit", "progress"])
def test_a_failure_in_any_stage_stops_the_rest(stage, device, monkeypatch):
    job, _ = simulate(shape=(256, 40))
    planner, calls = Planner(job, open_backend(device, 2), thickest=32), []
    sink, threads = ArraySink(np.empty(job.grid.shape, np.float32)), threading.active_count()

    def fail(*_):
        raise DataError(f"the {stage} failed")

    if stage != "progress":
        monkeypatch.setattr(ArrayStack if stage == "read" else ArraySink, stage, fail)
    with pytest.raises(DataError, match=f"the {stage} failed"):
        stream(planner, planner.plan(Budget()), sink, fail if stage == "progress" else calls.append)
    assert sum(calls) < 200 and threading.active_count() <= threads


@pytest.mark.gpu
def test_it_goes_on_without_pinned_memory(monkeypatch):
    from fdkcli.backends.cuda.runtime import DriverError, cuda

    def refuse(*_):
        raise DriverError(2, "no pinned memory")

    job, _ = simulate()
    expected = volume_of(job, "cuda")
    monkeypatch.setattr(cuda, "pinned_array", refuse)
    assert np.array_equal(volume_of(job, "cuda"), expected)


@pytest.mark.gpu
def test_a_real_shortage_on_the_gpu(monkeypatch):
    from fdkcli.backends.cuda.runtime import cuda

    job, _ = simulate()
    expected, allocate = volume_of(job, "cuda"), cuda.device_array
    monkeypatch.setattr(cuda, "device_array", lambda n, kind: allocate(2**42 if n == 64 * 80 * 80 else n, kind))
    assert np.abs(volume_of(job, "cuda") - expected).max() <= 1e-4 * np.ptp(expected)
