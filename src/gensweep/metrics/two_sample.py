"""Do two sets of rows come from one distribution?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

from gensweep.metrics.kl import spread_of
from gensweep.metrics.neighbours import kth_distance, nearest

MMD_ROWS, PERMUTATIONS = 1000, 999
NEIGHBOUR_ROWS = 3000
COPY_RATIO = 1 / 3


@dataclass(frozen=True)
class Test:
    statistic: float
    p: float


def some(rows: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Up to n rows, in random order."""
    return rows[rng.choice(len(rows), min(n, len(rows)), replace=False)]


def embed(reference: np.ndarray, categories: Sequence[bool], *sets: np.ndarray) -> list[np.ndarray]:
    """Coordinates in which distances make sense: numbers over their spread, and categories one-hot."""
    is_category = np.array(categories, bool)
    numbers = reference[:20_000, ~is_category]
    centre, spread = np.median(numbers, axis=0), spread_of(numbers)
    levels = {j: np.unique(np.concatenate([rows[:, j] for rows in sets])) for j in np.flatnonzero(is_category)}
    return [
        np.hstack(
            [
                ((rows[:, ~is_category] - centre) / np.where(spread > 0, spread, 1)).clip(-1e6, 1e6),
                *(rows[:, [j]] == known for j, known in levels.items()),
            ]
        )
        for rows in sets
    ]


def classifier_scores(real: np.ndarray, fake: np.ndarray, *judged: np.ndarray, seed: int = 0) -> list[np.ndarray]:
    """Learn to tell `real` from `fake`, and say how real each row of each set in `judged` looks.

    Boosted trees see sharp detail in a few columns. They are slow to see a spread or a correlation that is shared by
    many, so they are also given the whitened columns and each row's distance from the centre.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    # Fitted to both sets: to rows that have fitted it, a whitening looks better than it does to others.
    pooled = np.vstack([real, fake])
    low, high = np.quantile(pooled, [0.001, 0.999], axis=0)
    scale = np.where(high > low, high - low, 1)
    unit = (pooled.clip(low, high) - low) / scale
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(unit, rowvar=False)))
    centre, whitening = unit.mean(axis=0), axes / np.sqrt(variances.clip(0) + 1e-9)

    def features(rows: np.ndarray) -> np.ndarray:
        white = ((rows.clip(low, high) - low) / scale - centre) @ whitening
        return np.column_stack([rows, white[:, :16], np.linalg.norm(white, axis=1)])

    leaf = int(np.clip(len(real) // 10, 3, 20))
    trees = HistGradientBoostingClassifier(min_samples_leaf=leaf, early_stopping=False, random_state=seed)
    trees.fit(features(pooled), np.arange(len(pooled)) < len(real))
    return [trees.decision_function(features(rows)) for rows in judged]


def placements(real_scores: np.ndarray, fake_scores: np.ndarray) -> np.ndarray:
    """For each real row, the share of fake rows that look less real. Their mean is the ROC AUC (DeLong et al. 1988)."""
    ordered = np.sort(fake_scores)
    return (np.searchsorted(ordered, real_scores) + np.searchsorted(ordered, real_scores, "right")) / (2 * len(ordered))


def classifier_test(real: np.ndarray, fake: np.ndarray, rng: np.random.Generator, most: int = 20_000) -> Test:
    """The AUC on one half of a classifier trained on the other (Lopez-Paz and Oquab 2017). The split makes p exact."""
    n = min(len(real), len(fake), most)
    (real_a, real_b), (fake_a, fake_b) = (np.array_split(some(rows, n, rng), 2) for rows in (real, fake))
    scores = classifier_scores(real_a, fake_a, real_b, fake_b)
    return Test(float(placements(*scores).mean()), float(stats.mannwhitneyu(*scores, alternative="greater").pvalue))


def mmd_test(real: np.ndarray, fake: np.ndarray, rng: np.random.Generator) -> Test:
    """Unbiased MMD² with a sum of Gaussian kernels, and its permutation p-value (Gretton et al. 2012)."""
    n = min(len(real), len(fake), MMD_ROWS)
    pooled = np.vstack([some(real, n, rng), some(fake, n, rng)])
    squares = cdist(pooled, pooled, "sqeuclidean").astype(np.float32)
    typical = np.median(apart) if len(apart := squares[:200][squares[:200] > 0]) else 1
    kernel = np.sum([np.exp(-np.minimum(squares / (share * typical), 50)) for share in (1, 1 / 4, 1 / 16)], axis=0) / 3
    np.fill_diagonal(kernel, 0)
    signs = np.tile(np.repeat(np.array([1, -1], np.float32), n), (PERMUTATIONS + 1, 1))
    signs[1:] = rng.permuted(signs[1:], axis=1)
    contrast, total = ((signs @ kernel) * signs).sum(axis=1, dtype=float), kernel.sum(dtype=float)
    mmd = (total + contrast) / (2 * n * (n - 1)) - (total - contrast) / (2 * n * n)
    return Test(float(mmd[0]), float(np.mean(mmd >= mmd[0])))


def precision_and_recall(
    real: np.ndarray, fake: np.ndarray, rng: np.random.Generator, k: int = 5
) -> tuple[float, float]:
    """The share of each set inside the other's k-neighbour balls (Kynkäänniemi et al. 2019)."""
    n = min(len(real), len(fake), NEIGHBOUR_ROWS)
    real, fake = some(real, n, rng), some(fake, n, rng)
    apart = cdist(real, fake)
    real_radii, fake_radii = (kth_distance(rows, rows, k + 1) + 1e-9 for rows in (real, fake))
    return float((apart <= real_radii[:, None]).any(axis=0).mean()), float((apart <= fake_radii).any(axis=1).mean())


def column_test(real: np.ndarray, fake: np.ndarray, category: bool, rng: np.random.Generator) -> Test:
    """Kolmogorov-Smirnov for numbers. For a category, χ², with the total variation distance as the statistic."""
    pooled = np.concatenate([real, fake])
    codes = np.unique(pooled, return_inverse=True)[1]
    if not category:
        ranks = codes + rng.random(len(codes))  # Ties are broken at random, or the test would hardly ever reject.
        p = stats.ks_2samp(ranks[: len(real)], ranks[len(real) :], method="asymp").pvalue
        return Test(float(stats.ks_2samp(real, fake, method="asymp").statistic), float(p))
    counts = np.array([np.bincount(part, minlength=codes.max() + 1) for part in np.split(codes, [len(real)])])
    distance = float(np.abs(counts[0] / len(real) - counts[1] / len(fake)).sum() / 2)
    rare = counts.sum(axis=0) * min(len(real), len(fake)) < 5 * len(pooled)  # χ² needs about 5 rows in each cell.
    merged = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    merged = merged[:, merged.any(axis=0)]
    return Test(
        distance, float(stats.chi2_contingency(merged, correction=False).pvalue) if merged.shape[1] > 1 else 1.0
    )


def differing_pairs(real: np.ndarray, fake: np.ndarray, level: float) -> list[tuple[int, int]]:
    """Pairs of columns whose joint law differs, by χ² on a grid of quantiles with Bonferroni's bound, worst first."""
    bins = int(np.clip((min(len(real), len(fake)) / 20) ** 0.5, 2, 10))
    pooled = np.vstack([real, fake])
    edges = np.quantile(pooled, np.arange(1, bins) / bins, axis=0)
    cells = [np.searchsorted(edge, column) for edge, column in zip(edges.T, pooled.T, strict=True)]
    pairs = list(combinations(range(min(pooled.shape[1], 60)), 2))
    rng = np.random.default_rng(0)
    joint = (((i, j), cells[i] * bins + cells[j]) for i, j in pairs)
    p = {pair: column_test(both[: len(real)], both[len(real) :], True, rng).p for pair, both in joint}
    return sorted((pair for pair in pairs if p[pair] < level / len(pairs)), key=p.__getitem__)


@dataclass(frozen=True)
class Copying:
    """
    Attributes:
        share: Of the fake rows, those that lie three times closer to a real row than any other real row does.
        expected: The same share among the real rows, each left out in turn.
    """

    share: float
    expected: float
    flagged: bool


def copy_check(real: np.ndarray, fake: np.ndarray, rng: np.random.Generator) -> Copying:
    """Flagged if the share is at least 5 points above what is expected, and chance cannot explain it."""
    n = 2000 if len(real) <= 20_000 else 500
    probes, own = some(fake, n, rng), rng.choice(len(real), min(n, len(real)), replace=False)
    distance, closest = (found[:, 0] for found in nearest(probes, real, [1]))
    copied = distance < COPY_RATIO * nearest(real[closest], real, [2])[0][:, 0]

    distance, closest = (found[:, 0] for found in nearest(real[own], real, [2]))
    beyond, who = nearest(real[closest], real, [2, 3])
    # With the row itself left out, its neighbour's neighbour is the next one on. A twin hides who is who.
    left_out = (who[:, 0] == own) | (distance == 0)
    control = distance < COPY_RATIO * np.where(left_out, beyond[:, 1], beyond[:, 0])

    table = [[copied.sum(), (~copied).sum()], [control.sum(), (~control).sum()]]
    surprising = stats.fisher_exact(table, alternative="greater").pvalue < 1e-3
    return Copying(
        float(copied.mean()), float(control.mean()), bool(surprising and copied.mean() > control.mean() + 0.05)
    )
