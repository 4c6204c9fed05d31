"""Tests of whether 1D samples follow a known law (Dutta, Chakrabarty and Das 2024)."""

from functools import cache
from typing import Any

import numpy as np
from scipy import special, stats

TESTS = {
    "ks": "Kolmogorov-Smirnov",
    "ad": "Anderson-Darling",
    "ks_normality": "KS, normality",
    "ad_normality": "AD, normality",
    "mean": "Mean",
    "variance": "Variance",
    "both": "Mean and variance",
}
LEVEL = 0.05
NULL_DRAWS = 10_000
NULL_ROWS = 500
"""With Stephens's factors, the statistics' null laws no longer change from this many rows on."""


def _distances(u: np.ndarray, estimated: bool) -> np.ndarray:
    """KS and AD statistics of sorted rows u = F(x), with the factors of Stephens 1974 that steady them in n."""
    n = u.shape[-1]
    rank = np.arange(1, n + 1)
    ks = np.maximum(rank / n - u, u - (rank - 1) / n).max(axis=-1)
    u = u.clip(1e-300, 1 - 1e-16)
    ad = -n - ((2 * rank - 1) * (np.log(u) + np.log1p(-u[..., ::-1]))).mean(axis=-1)
    if estimated:
        return np.stack([ks * (n**0.5 - 0.01 + 0.85 / n**0.5), ad * (1 + 0.75 / n + 2.25 / n**2)])
    return np.stack([ks * (n**0.5 + 0.12 + 0.11 / n**0.5), ad])


def _fitted_normal_cdf(x: np.ndarray) -> np.ndarray:
    sd = x.std(axis=-1, ddof=1, keepdims=True)
    return special.ndtr((x - x.mean(axis=-1, keepdims=True)) / np.where(sd > 0, sd, 1))


@cache
def null_distances(n: int, estimated: bool) -> np.ndarray:
    """The statistics' sorted values on simulated samples. They depend on n alone, not on the law."""
    x = np.sort(np.random.default_rng(0).standard_normal((NULL_DRAWS, n)))
    return np.sort(_distances(_fitted_normal_cdf(x) if estimated else special.ndtr(x), estimated))


def _calibrated(u: np.ndarray, estimated: bool) -> list[np.ndarray]:
    nulls = null_distances(min(u.shape[-1], NULL_ROWS), estimated)
    pairs = zip(nulls, _distances(u, estimated), strict=True)
    return [(NULL_DRAWS - np.searchsorted(null, seen) + 1) / (NULL_DRAWS + 1) for null, seen in pairs]


def p_values(samples: np.ndarray, law: Any) -> dict[str, np.ndarray]:
    """Each test's p-value for each sample in `samples` (..., n), against a frozen SciPy distribution.

    Tests that do not apply are left out: normality unless the law is normal, and moments that it does not have.
    """
    x, n = np.sort(samples), samples.shape[-1]
    p = dict(zip(("ks", "ad"), _calibrated(law.cdf(x), estimated=False), strict=True))
    if law.dist.name == "norm":
        p["ks_normality"], p["ad_normality"] = _calibrated(_fitted_normal_cdf(x), estimated=True)
    mean, variance, skewness, excess = law.stats("mvsk")
    if np.isfinite(variance):
        z = (x - mean) / np.sqrt(variance)
        shift = z.mean(axis=-1) * np.sqrt(n)
        p["mean"] = 2 * stats.norm.sf(np.abs(shift))
    if np.isfinite(variance) and np.isfinite(excess):
        # Exact for a normal law. For others, the χ² with the right variance.
        freedom = 2 / (2 / (n - 1) + excess / n)
        below = stats.chi2.cdf(z.var(axis=-1, ddof=1) * freedom, freedom)
        p["variance"] = 2 * np.minimum(below, 1 - below)
        stretch, correlation = stats.norm.ppf(below.clip(1e-300, 1 - 1e-16)), skewness / np.sqrt(2 + excess)
        p["both"] = stats.chi2.sf(shift**2 + (stretch - correlation * shift) ** 2 / (1 - correlation**2), 2)
    return p
