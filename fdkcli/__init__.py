"""Cone-beam CT reconstruction by the Feldkamp-Davis-Kress method. `__all__` is the whole public interface."""

from typing import TYPE_CHECKING, Any

from fdkcli.errors import ConfigError, DataError, FdkError, ResourceError, ScanWarning

if TYPE_CHECKING:
    from fdkcli.api import Volume, reconstruct, reconstruct_array

__version__ = "0.1.0"
__all__ = [
    "ConfigError",
    "DataError",
    "FdkError",
    "ResourceError",
    "ScanWarning",
    "Volume",
    "__version__",
    "reconstruct",
    "reconstruct_array",
]


def __getattr__(name: str) -> Any:
    """The interface loads on first use, so that `fdk --help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'fdkcli' has no attribute {name!r}")
    from fdkcli import api

    return getattr(api, name)
