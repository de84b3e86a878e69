"""Changes values in a config file, and keeps its comments."""

import codecs
import io
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from fdkcli.config.parse import is_yaml, read_text
from fdkcli.errors import ResourceError


def save_values(path: Path, values: Mapping[str, Any]) -> None:
    """`values` maps "section.key" to its new value. The file is replaced whole, or not at all."""
    text = (_edit_yaml if is_yaml(path) else _edit_toml)(read_text(path), values)
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".fdk-{os.getpid()}.tmp")
    try:
        with target.open("r+b") as file:  # a read-only file is refused here; a rename would ignore that
            old = file.read()
        encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            with draft.open("w", encoding=encoding, newline="\r\n" if b"\r\n" in old else "\n") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ResourceError(
            f"{path} cannot be written ({error.strerror}), and is unchanged. Make it writable, or type the values in."
        ) from None


def _edit_toml(text: str, values: Mapping[str, Any]) -> str:
    document = tomlkit.parse(text.removesuffix("\n") + "\n")
    _assign(document, values)
    return tomlkit.dumps(document)


def _edit_yaml(text: str, values: Mapping[str, Any]) -> str:
    from ruamel.yaml import YAML

    yaml = YAML(pure=True)
    yaml.preserve_quotes, yaml.width = True, 2**20
    document, out = yaml.load(text), io.StringIO()
    yaml.indent(mapping=max(document["geometry"].lc.col if document["geometry"].fa.flow_style() is False else 2, 1))
    _assign(document, values)
    yaml.dump(document, out)
    return out.getvalue()


def _assign(document: Any, values: Mapping[str, Any]) -> None:
    for dotted, value in values.items():
        section, key = dotted.split(".")
        document[section][key] = value
