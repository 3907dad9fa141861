"""A real-time hearing front end for robots."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robaudio import separation
    from robaudio.core.settings import Settings
    from robaudio.frontend import FrontEnd, enhance
    from robaudio.live import listen

__version__ = "0.2.0"
__all__ = ["FrontEnd", "Settings", "__version__", "enhance", "listen", "separation"]

# Loaded on first use: numba takes longer to import than `robaudio --help` may.
_MODULES = {
    "FrontEnd": "frontend",
    "Settings": "core.settings",
    "enhance": "frontend",
    "listen": "live",
}


def __getattr__(name: str) -> Any:
    if name == "separation":
        return importlib.import_module("robaudio.separation")
    if name not in _MODULES:
        raise AttributeError(f"module 'robaudio' has no attribute {name!r}")
    return getattr(importlib.import_module(f"robaudio.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
