"""Which generative model, at what size, fits this data, and can I trust it?"""

lazy import gensweep.metrics as metrics
lazy from gensweep.runs.from_python import sweep
lazy from gensweep.study.comparison import compare
lazy from gensweep.study.selection import select
lazy from gensweep.trained import load

__all__ = ["compare", "load", "metrics", "select", "sweep"]
