"""Times what report.html adds to the whole command, against the same command with that page's work taken out.

    python benchmarks/report_page.py [CONFIG | SIZE VIEWS]

Without a config it simulates 720 views of 1024². Set TMPDIR to a folder in memory, such as /dev/shm.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from fdkcli.simulate.head_scan import Simulation

PAIRS = 7
# Both kinds of run import the same things in the same order.
COMMAND = """
import sys
import numpy as np
from fdkcli.cli import main, options
options.wake("auto", None)
from fdkcli.run import sample
from fdkcli.workflows import reconstruct, showing
if sys.argv.pop(1) == "without":
    sample.Sampling.take = lambda *_: {sample.SCATTERED: np.zeros(1)}  # with none, the slabs would be read back
    showing.Pictures.of = reconstruct.load_in_background = lambda *_: None
    reconstruct.result_page = lambda *_: b""
main()
"""


def timed(kind: str, config: Path) -> tuple[float, int]:
    """The command's seconds, and the page's bytes."""
    with tempfile.TemporaryDirectory() as output:
        words = sys.executable, "-c", COMMAND, kind, "reconstruct", config, "-q", "-o", output
        start = time.perf_counter()
        subprocess.run([*words, "--set", "volume.mask=false"], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start, Path(output, "report.html").stat().st_size


def compare(config: Path) -> None:
    _, size = timed("with", config)  # which may compile
    pairs = [[timed(kind, config)[0] for kind in ("with", "without")] for _ in range(PAIRS)]
    ours, bare = map(statistics.median, zip(*pairs))
    print(f"with the page {ours:.3f} s, without {bare:.3f} s: {ours / bare:.3f} x; the page has {size / 1e6:.1f} MB")
    print("each pair:", " ".join(f"{one / other:.3f}" for one, other in pairs))


def main(*arguments: str) -> None:
    if len(arguments) == 1:
        return compare(Path(arguments[0]))
    size, views = map(int, arguments or (1024, 720))
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor() as pool:
            config = Simulation(size, views, noisy=True).write(Path(folder), pool)
        compare(config)


if __name__ == "__main__":
    main(*sys.argv[1:])
