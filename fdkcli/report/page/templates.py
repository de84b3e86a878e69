"""Fills the templates. Jinja escapes every value, so text from users and scanners stays text."""

import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Environment

FILES = Path(__file__).with_name("files")
_LOADING = threading.Lock()


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined, __version__

    class BesidePythons(FileSystemBytecodeCache):
        """Compiled templates are kept as Python keeps its modules: in a read-only install, not at all."""

        def dump_bytecode(self, bucket: Any) -> None:
            with suppress(OSError):
                super().dump_bytecode(bucket)

    environment = Environment(
        loader=FileSystemLoader(FILES),
        bytecode_cache=BesidePythons(str(FILES.with_name("__pycache__")), f"%s.jinja-{__version__}"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["own_file"] = lambda name: (FILES / name).read_text(encoding="utf-8")
    return environment


def load(name: str) -> Any:
    """Slow only the first time."""
    with _LOADING:
        return _environment().get_template(name)


def filled(name: str, /, **values: Any) -> bytes:
    """A file's name may hold bytes that are no text. They become question marks."""
    return b"".join(piece.encode(errors="replace") for piece in load(name).generate(**values))
