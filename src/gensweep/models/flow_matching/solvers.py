"""Ways to follow dx/dt = v(x, t) through given times."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from torch import Tensor

Velocity = Callable[[Tensor, float], Tensor]
POINTS = 3
"""That the Adams methods lay their polynomial through."""


def midpoint(velocity: Velocity, x: Tensor, times: Sequence[float]) -> Tensor:
    """Second order, with two evaluations a step."""
    for start, end in pairwise(times):
        step = end - start
        x = x + step * velocity(x + step / 2 * velocity(x, start), start + step / 2)
    return x


def _advanced(x: Tensor, known: Sequence[tuple[float, Tensor]], start: float, end: float) -> Tensor:
    """x plus the integral of the polynomial through the latest velocities."""
    times, velocities = zip(*known[-POINTS:], strict=True)
    powers = np.arange(len(times))
    weights = np.linalg.solve(((np.array(times) - start) / (end - start)) ** powers[:, None], 1 / (powers + 1))
    for weight, velocity in zip(weights.tolist(), velocities, strict=True):
        x = x.add(velocity, alpha=weight * (end - start))
    return x


def adams(velocity: Velocity, x: Tensor, times: Sequence[float]) -> Tensor:
    """Third order, with one evaluation a step: Adams-Bashforth predicts, and Adams-Moulton corrects."""
    known = [(times[0], velocity(x, times[0]))]
    for start, end in pairwise(times[:-1]):
        known = [*known[-POINTS:], (end, velocity(_advanced(x, known, start, end), end))]
        x = _advanced(x, known, start, end)
    return _advanced(x, known, times[-2], times[-1])


SOLVERS = {"adams": adams, "midpoint": midpoint}
