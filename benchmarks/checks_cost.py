"""What the checks add to `fdk reconstruct`, as a ratio to the same command without them.

python benchmarks/checks_cost.py [SIZE VIEWS [FDK OPTION ...]]
"""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import tifffile

from fdkcli.geometry.trajectory import Trajectory
from fdkcli.simulate.phantom import project, shepp_logan

ROUNDS = 7
COMMAND = "import sys; from fdkcli.cli import main; {}sys.argv[0] = 'fdk'; main()"
# Hands `prepare` a stand-in for the checks of the views, so that not even their import is paid for.
WITHOUT = (
    "import contextlib, types, fdkcli; "
    "stub = sys.modules['fdkcli.diagnose'] = types.ModuleType('diagnose'); "
    "stub.__path__ = [fdkcli.__path__[0] + '/diagnose']; "
    "stub.diagnose = lambda reconstruction, *_, **__: reconstruction.findings; "
    "stub.naming_the_cause = lambda *_: contextlib.nullcontext(); "
)


def write_scan(folder, size, views):
    pixel = 200 / size
    rig = Trajectory(source_to_axis_mm=300, source_to_detector_mm=600, pixel_size_mm=(pixel, pixel))
    head = shepp_logan(45, 0.06)

    def write(view):
        counts = 20_000 * np.exp(-project(head, rig.geometry([view * 360 / views], size, size))[0])
        counts += np.sqrt(counts) * np.random.default_rng(view).standard_normal(counts.shape, np.float32)
        tifffile.imwrite(folder / f"view_{view:04d}.tif", counts.astype(np.uint16))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(views)))
    (folder / "scan.toml").write_text(
        f"[input]\nprojections = 'view_*.tif'\nair_level = 20000\n[angles]\nrange_deg = 360\n"
        f"[geometry]\nsource_to_axis_mm = 300\nsource_to_detector_mm = 600\npixel_size_mm = {pixel}\n"
        f"[volume]\nsize = [{size}, {size}, {size}]\n"
    )


def seconds(folder, prelude, options):
    arguments = "reconstruct", folder / "scan.toml", "-o", folder / "out", "--strict", *options
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", COMMAND.format(prelude), *arguments], check=True, capture_output=True)
    spent = time.perf_counter() - start
    shutil.rmtree(folder / "out")
    return spent


if __name__ == "__main__":
    size, views = map(int, sys.argv[1:3] or (1024, 720))
    with TemporaryDirectory() as name:
        folder, options = Path(name), sys.argv[3:]
        write_scan(folder, size, views)
        seconds(folder, "", options)  # compiles the kernels
        rounds = [[seconds(folder, prelude, options) for prelude in ("", WITHOUT)] for _ in range(ROUNDS)]
    checked, bare = map(median, zip(*rounds))
    print(f"{views} x {size}²: {checked:.2f} s with the checks, {bare:.2f} s without: {checked / bare - 1:+.1%}")
