"""Which generative model, at what size, fits this data, and can I trust it?"""

import importlib
from typing import Any

__all__ = ["compare", "load", "metrics", "select", "sweep"]

_HOMES = {"load": "trained", "select": "study.selection", "compare": "study.comparison", "sweep": "runs.from_python"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `gensweep --help` does not wait for torch."""
    if name == "metrics":
        return importlib.import_module("gensweep.metrics")
    if name in _HOMES:
        return getattr(importlib.import_module(f"gensweep.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gensweep' has no attribute {name!r}")
