"""The whole commands that users run, on a GPU: each beside our own plain float32 command, or beside ASTRA's script."""

import shutil
import tempfile
from pathlib import Path

import tifffile
from harness import BIG_SCAN, GPU_SCAN, Harness, agreeing_slices, case, check_phantom, name, settings

from fdkcli.report.summary import grid_of
from fdkcli.simulate.head_scan import Simulation

ROUNDS = 3
WINDOW = "output.window=[-0.005, 0.03]"
UINT16, ZARR = settings("output.dtype=uint16", WINDOW), settings("output.format=ome-zarr")
JOBS = {
    "uint16": UINT16,
    "uint8": settings("output.dtype=uint8", WINDOW),
    "Hounsfield units": settings("output.water_per_mm=0.004"),
    "uint16, the window estimated": settings("output.dtype=uint16"),
    "uint16, --fast": (*UINT16, "--fast"),
    "OME-Zarr": ZARR,
    "OME-Zarr as uint16": (*ZARR, *UINT16),
    "deflated slices": settings("output.compression=deflate"),
}


@case
def gpu_jobs(harness: Harness) -> None:
    """Each job at 1024³, beside the plain one. It needs no peer."""
    scan = harness.scan_folder(GPU_SCAN)
    config = scan / "scan.toml"
    harness.compile(config, [JOBS[job] for job in list(JOBS)[1:5]])
    deflated = shutil.copytree(scan, harness.folder / "deflated")
    list(harness.pool.map(deflate, sorted(deflated.glob("proj/*.tif"))))
    jobs = {title: (config, *flags) for title, flags in {"float32": (), **JOBS}.items()}
    jobs["deflated views"] = (deflated / "scan.toml",)
    jobs["a batch of five"] = (config, *(shutil.copy(config, scan / f"scan_{k}.toml") for k in range(4)))
    # In turns, since a host's speed wanders.
    rounds = [[harness.command(*job, "--device", "cuda", repeats=1) for job in jobs.values()] for _ in range(ROUNDS)]
    medians = [sorted(runs, key=lambda each: each[0].seconds)[ROUNDS // 2] for runs in zip(*rounds)]
    plain, report, ours = medians[0]
    error = check_phantom(ours, grid_of(report))
    harness.record("GPU command, float32", plain.seconds, mean_error=error, stages=report["stage_seconds"])
    for title, (done, report, _) in list(zip(jobs, medians))[1:]:
        figures = {"times_as_long": done.seconds / plain.seconds, "stages": report["stage_seconds"]}
        harness.record(f"GPU command, {title}", done.seconds, "float32", plain.seconds, **figures)
    shutil.rmtree(deflated)


@case
def gpu_command(harness: Harness) -> None:
    """At 1024³, beside ASTRA's script: in memory, and on a disk."""
    scan = harness.scan_folder(GPU_SCAN)
    harness.compile(scan / "scan.toml", [UINT16])
    compare(harness, GPU_SCAN, scan, {"float32": ()}, repeats=3)
    with tempfile.TemporaryDirectory(dir=harness.disk) as disk:
        on_disk = shutil.copytree(scan, Path(disk) / "scan")
        compare(
            harness, GPU_SCAN, on_disk, {"uint16 on a disk": UINT16, "float32 on a disk": ()}, ("float32", "uint16")
        )


@case
def gpu_corrections(harness: Harness) -> None:
    config = harness.scan_folder(GPU_SCAN) / "scan.toml"
    keys = settings(
        *(f"{key}=auto" for key in ("geometry.axis_offset_px", "geometry.roll_deg", "angles.direction")),
        *("corrections.rings=true", "corrections.spots=true", "corrections.air_columns=[0, 15]"),
        *("corrections.beam_hardening=[1, 0.02]", f"input.flats_after={config.parent / 'flat.tif'}"),
    )
    harness.compile(config, [(), keys])
    (plain, _, _), (done, report, _) = (harness.command(config, "--device", "cuda", *flags) for flags in ((), keys))
    work, before = "GPU command, auto alignment and all corrections", report["stage_seconds"]["preparation"]
    harness.record(work, done.seconds, "without", plain.seconds, preparation=before)


@case
def gpu_big_command(harness: Harness) -> None:
    """Needs about 110 GB of memory, for ASTRA and the files."""
    scan, variants = harness.scan_folder(BIG_SCAN), {"uint16": UINT16, "uint16, --fast": (*UINT16, "--fast")}
    harness.compile(scan / "scan.toml", list(variants.values()))
    compare(harness, BIG_SCAN, scan, variants)


@case
def gpu_big_budget(harness: Harness) -> None:
    """The same scan within a small card's memory."""
    config, flags = harness.scan_folder(BIG_SCAN) / "scan.toml", ("--device", "cuda", *UINT16)
    harness.compile(config, [UINT16])
    free, tight = (
        harness.command(config, *flags, *more, repeats=1)[0]
        for more in ((), ("--memory", "16GB", "--gpu-memory", "6GB"))
    )
    harness.record(f"GPU command, {name(BIG_SCAN)}, uint16 in 6 GB", tight.seconds, "unlimited", free.seconds)


def compare(
    harness: Harness,
    simulation: Simulation,
    scan: Path,
    variants: dict[str, tuple[str, ...]],
    their_types: tuple[str, ...] = ("float32",),
    repeats: int = 1,
) -> None:
    """Beside the fastest of the types that ASTRA's script writes."""
    peers = [harness.astra_command(simulation, scan, dtype) for dtype in their_types]
    peer, theirs = min((done for done, _ in peers), key=lambda done: done.seconds), peers[0][1]
    for title, flags in variants.items():
        done, report, ours = harness.command(scan / "scan.toml", "--device", "cuda", *flags, repeats=repeats)
        figures = {"peak_GB": done.peak_bytes / 1e9, "their_GB": peer.peak_bytes / 1e9}
        figures |= {"mean_error": check_phantom(ours, grid_of(report)), "agreement": agreeing_slices(ours, theirs)}
        work = f"GPU command, {name(simulation)}, {title}"
        harness.record(work, done.seconds, "ASTRA", peer.seconds, **figures, stages=report["stage_seconds"])


def deflate(path: Path) -> None:
    tifffile.imwrite(path, tifffile.imread(path), compression="zlib")
