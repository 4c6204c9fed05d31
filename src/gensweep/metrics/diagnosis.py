"""Why a run does not fit, in one sentence."""

from collections.abc import Sequence

import numpy as np

from gensweep.metrics.kl import spread_of
from gensweep.metrics.neighbours import kth_distance

DIVERGED = "Training went to NaN: lower lr.level."


def out_of_reach(scaled_rows: np.ndarray, bounds: tuple[float, float]) -> str | None:
    share = np.mean(((scaled_rows < bounds[0] - 1e-6) | (scaled_rows > bounds[1] + 1e-6)).any(axis=1))
    if share < 0.005:
        return None
    return f"The target lies outside the generator's range: {share:.0%} of the data are beyond its tanh output."


def diagnose(data: np.ndarray, samples: np.ndarray, curve: Sequence[float]) -> str:
    """The likeliest cause of a bad fit, from held-out rows, samples, and the validation KL from step 0 on."""
    if len(curve) > 2 and curve[0] > 0.5 and min(curve[1:]) > 0.9 * curve[0]:
        return f"The generator is not learning: KL was {curve[0]:.2g} before training and {curve[-1]:.2g} after it."
    earlier = curve[: 2 * len(curve) // 3 + 1]
    if len(curve) > 3 and curve[-1] < 0.8 * min(earlier) - 0.1:
        return (
            f"It was still improving: KL fell from {earlier[-1]:.2g} to {curve[-1]:.2g} in the last third. Add steps."
        )

    spread = spread_of(data)
    data, samples = (rows[:, spread > 0] / spread[spread > 0] for rows in (data, samples))
    reach = np.maximum(3 * kth_distance(data, data, min(10, len(data))), 0.25)
    missed = np.mean(kth_distance(data, samples, 1) > reach)
    if missed > 0.1:
        return f"Modes are missing: {missed:.0%} of the data have no sample nearby."

    levels = [0.005, 0.25, 0.5, 0.75, 0.995]
    gaps = np.abs(np.quantile(data, levels, axis=0) - np.quantile(samples, levels, axis=0))
    tails, bulk = gaps[[0, -1]].max(), gaps[1:-1].max()
    if tails > max(0.3, 2 * bulk):
        return f"The tails are wrong: the outer 0.5% quantiles are off by up to {tails:.1f} sd."
    return "The samples cover the data, but not in the right proportions: try more steps or a larger size."
