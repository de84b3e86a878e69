"""What the checks and report.html each add to the whole command, against that command with their work taken out.

    python benchmarks/checks_and_report.py [CONFIG | SIZE VIEWS]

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

ROUNDS = 12  # single runs differ by more than either adds
# Every kind of run imports the same things in the same order, but for the checks, whose import counts.
COMMAND = """
import contextlib, sys, types
import fdkcli
from fdkcli.cli import main, options
left_out = sys.argv.pop(1)
options.wake("auto", None)
if left_out == "checks":
    stub = sys.modules["fdkcli.diagnose"] = types.ModuleType("diagnose")
    stub.__path__ = [fdkcli.__path__[0] + "/diagnose"]
    stub.diagnose = lambda reconstruction, *_, **__: reconstruction.findings
    stub.naming_the_cause = lambda *_: contextlib.nullcontext()
import numpy as np
from fdkcli.run import sample
from fdkcli.workflows import reconstruct, showing
if left_out == "report":
    sample.Sampling.take = lambda *_: {sample.SCATTERED: np.zeros(1)}  # with none, the slabs would be read back
    showing.Pictures.of = reconstruct.load_in_background = lambda *_: None
    reconstruct.result_page = lambda *_: b""
main()
"""


def timed(left_out: str, config: Path) -> float:
    with tempfile.TemporaryDirectory() as output:
        words = sys.executable, "-c", COMMAND, left_out, "reconstruct", config, "-q", "-o", output
        start = time.perf_counter()
        subprocess.run([*words, "--set", "volume.mask=false"], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def one_round(config: Path) -> list[float]:
    """The whole command lies between the other two, since a host's speed wanders."""
    return [timed(left_out, config) for left_out in ("checks", "nothing", "report")]


def summarize(rounds: list[list[float]]) -> None:
    without_checks, whole, without_report = zip(*rounds)
    print(f"The whole command takes {statistics.median(whole):.2f} s")
    for title, bare in ("checks", without_checks), ("report", without_report):
        shares = [one / other - 1 for one, other in zip(whole, bare)]
        error = statistics.stdev(shares) / len(shares) ** 0.5
        print(f"Without the {title}, {statistics.median(bare):.2f} s: {statistics.mean(shares):+.1%} ± {error:.1%}")


def compare(config: Path) -> None:
    timed("nothing", config)  # which may compile
    summarize([one_round(config) for _ in range(ROUNDS)])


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
