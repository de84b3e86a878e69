"""Names under which compiled kernels are cached."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any


def cached(jit: Callable[..., Any], *variant: object, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`jit(cache=True, **options)`, with one cache file for each variant and each state of the sources.

    Numba alone would not notice an edit in the file of a helper, and would go on running the old code.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ = "_".join(map(str, [function.__name__, *variant, _sources_digest()]))
        try:
            return jit(cache=True, **options)(function)
        except RuntimeError:  # neither the install nor the user's cache folder can be written
            return jit(**options)(function)

    return decorate


@cache
def _sources_digest() -> str:
    folder = Path(__file__).parent
    sources = [*sorted(folder.rglob("*.py")), folder.parent / "problem.py", folder.parent / "weights.py"]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sources)):08x}"
