"""Imports point downward only."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fdkcli"
LAYERS = [
    {"errors", "limits", "arrays", "workers"},
    {"geometry"},
    {"phantom", "weights", "filters", "config"},
    {"readers", "writers"},
    {"corrections"},
    {"problem", "align"},
    {"backends"},
    {"pipeline"},
    {"preparation", "cluster", "bench"},
    {"reconstruction", "preview"},
    {"api", "checking"},
    {"cli", "__init__"},
    {"__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
ONLY_IN = {"click": "cli/", "tqdm": "cli/", "numba": "backends/", "numba.cuda": "backends/cuda/runtime.py"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Name) and node.id == "print":
            yield "click"


def test_imports_point_downward():
    for path in PACKAGE.rglob("*.py"):
        place = path.relative_to(PACKAGE).as_posix()
        own = place.split("/")[0].removesuffix(".py")
        for name in imported_by(path):
            if name.startswith("fdkcli.") and (other := name.split(".")[1]) not in (own, "__version__"):
                assert LEVEL[other] < LEVEL[own], f"{place} imports {name}"
            for library, home in ONLY_IN.items():
                assert place.startswith(home) or not f"{name}.".startswith(f"{library}."), f"{place} uses {name}"


@pytest.mark.parametrize(
    "code", ["import fdkcli", "import fdkcli.cli; fdkcli.cli.fdk(['--help'], standalone_mode=False)"]
)
def test_starting_loads_nothing_heavy(code):
    check = "; import sys; sys.exit(bool({'numpy', 'numba', 'pydantic', 'ctypes'} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", code + check], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and ("--help" in code or not done.stdout)
