"""Blind separation of whole recordings; docs/separation.md has the methods and their figures.

`desm` and `jade` are for instantaneous mixtures; `ica`, `infomax` and `fd_desm` are for rooms.
Each takes audio shaped (samples, channels) and returns a `Separation`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robaudio.separation.convolutive import fd_desm, ica, infomax
    from robaudio.separation.instantaneous import desm, jade, performance_index
    from robaudio.separation.mixtures import Separation

__all__ = ["Separation", "desm", "fd_desm", "ica", "infomax", "jade", "performance_index"]

# Loaded on first use, since the front end needs none of it. No module may bear one of these
# names: importing it would put the module in the function's place.
_MODULES = {
    "Separation": "mixtures",
    **dict.fromkeys(("desm", "jade", "performance_index"), "instantaneous"),
    **dict.fromkeys(("fd_desm", "ica", "infomax"), "convolutive"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
