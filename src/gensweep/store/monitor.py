"""What runs are ranked by."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gensweep.errors import one_of, require


@dataclass(frozen=True)
class Monitor:
    """A score, whose `val_` twin ranks the runs, and whether `min` or `max` is best."""

    metric: str = "kl"
    mode: str = "min"

    def __post_init__(self) -> None:
        require(isinstance(self.metric, str), f"monitor.metric is {self.metric!r}, not the name of a score.")
        one_of("monitor.mode", self.mode, ("min", "max"))
        object.__setattr__(self, "metric", self.metric.removeprefix("val_"))

    @property
    def column(self) -> str:
        return f"val_{self.metric}"

    def badness(self, value: float | None) -> float:
        """Lower is better. An estimate of KL below zero is as far from right as one above it."""
        if value is None or math.isnan(value):
            return math.inf
        return -value if self.mode == "max" else abs(value) if self.metric == "kl" else value

    def error(self, scores: Mapping[str, Any]) -> float:
        return self.badness(scores.get(self.column))

    def value(self, scores: Mapping[str, Any]) -> float:
        """For a sweeper that searches: the score itself, or the worst there is."""
        return -self.error(scores) if self.mode == "max" else self.error(scores)
