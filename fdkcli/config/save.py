"""A resolved config as TOML."""

from typing import Any

import tomlkit

from fdkcli.config.schema import Config


def as_tables(config: Config) -> dict[str, Any]:
    """Every key that applies, defaults too, so that a later change of default cannot change the job."""
    tables = config.model_dump(exclude_none=True)
    if config.geometry.vectors:
        tables["geometry"], tables["angles"] = (
            section.model_dump(exclude_defaults=True) for section in (config.geometry, config.angles)
        )
    elif config.angles.range_deg is None:
        del tables["angles"]["includes_end"]
    return {name: keys for name, keys in tables.items() if keys}


def as_toml(config: Config) -> str:
    return "# The job as resolved. Repeat it with: fdk reconstruct config.toml --output DIR\n\n" + tomlkit.dumps(
        as_tables(config)
    )
