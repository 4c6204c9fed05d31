"""Do two sets of rows come from one distribution?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import chdtrc
lazy from sklearn.ensemble import HistGradientBoostingClassifier

from gensweep.metrics.kl import spread_of
from gensweep.metrics.neighbours import kth_distance

MMD_ROWS, PERMUTATIONS = 1000, 999
NEIGHBOUR_ROWS = 3000
MOST_COORDINATES = 64
PAIR_ROWS, PAIR_COLUMNS = 10_000, 60


@dataclass(frozen=True)
class Test:
    statistic: float
    p: float


def some(rows: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Up to n rows, in random order."""
    return rows[rng.choice(len(rows), min(n, len(rows)), replace=False)]


def embed(reference: np.ndarray, categories: Sequence[bool], *sets: np.ndarray) -> list[np.ndarray]:
    """Coordinates in which distances make sense: numbers over their spread, and each level a unit vector.

    Few levels are one-hot. Many get random directions, and a wide table is projected at random, which keeps distances
    nearly as they are (Johnson and Lindenstrauss 1984) at a cost that does not grow with the levels.
    """
    is_category, rng = np.array(categories, bool), np.random.default_rng(0)
    numbers = reference[:20_000, ~is_category]
    centre, spread = np.median(numbers, axis=0), spread_of(numbers)
    pooled = np.vstack(sets)
    blocks = [((pooled[:, ~is_category] - centre) / np.where(spread > 0, spread, 1)).clip(-1e6, 1e6)]
    directions = int(np.clip(MOST_COORDINATES // max(1, is_category.sum()), 2, 8))
    for codes in pooled[:, is_category].T:
        levels, places = np.unique(codes, return_inverse=True)
        vectors = np.eye(len(levels)) if len(levels) <= directions else rng.normal(size=(len(levels), directions))
        blocks.append((vectors / np.linalg.norm(vectors, axis=1, keepdims=True))[places])
    points = np.hstack(blocks)
    if points.shape[1] > MOST_COORDINATES:
        points = points @ rng.normal(size=(points.shape[1], MOST_COORDINATES)) / MOST_COORDINATES**0.5
    return np.split(points, np.cumsum([len(rows) for rows in sets])[:-1])


def classifier_scores(real: np.ndarray, fake: np.ndarray, *judged: np.ndarray, seed: int = 0) -> list[np.ndarray]:
    """Learn to tell `real` from `fake`, and say how real each row of each set in `judged` looks.

    Boosted trees see sharp detail in a few columns. They are slow to see a spread or a correlation that is shared by
    many, so they are also given the whitened columns and each row's distance from the centre. Of a very wide table,
    they get the columns whose means and spreads differ most.
    """

    # Fitted to both sets: to rows that have fitted it, a whitening looks better than it does to others.
    pooled = np.vstack([real, fake])
    low, high = np.quantile(pooled, [0.001, 0.999], axis=0)
    scale = np.where(high > low, high - low, 1)
    unit = (pooled.clip(low, high) - low) / scale
    ours, theirs = np.split(unit, [len(real)])
    apart = np.hypot(ours.mean(axis=0) - theirs.mean(axis=0), ours.std(axis=0) - theirs.std(axis=0))
    kept = np.sort(np.argsort(-apart / (unit.std(axis=0) + 1e-9), kind="stable")[:MOST_COORDINATES])
    low, high, scale, unit = (values[..., kept] for values in (low, high, scale, unit))
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(unit, rowvar=False)))
    centre, whitening = unit.mean(axis=0), axes / np.sqrt(variances.clip(0) + 1e-9)

    def features(rows: np.ndarray) -> np.ndarray:
        white = ((rows[:, kept].clip(low, high) - low) / scale - centre) @ whitening
        return np.column_stack([rows[:, kept], white[:, :16], np.linalg.norm(white, axis=1)])

    leaf, bins = int(np.clip(len(real) // 10, 3, 20)), int(np.clip(len(real) // 4, 16, 255))
    # Fewer, longer steps where columns are many, so that the cost stays bounded.
    rounds = int(np.clip(2000 // len(kept), 30, 100))
    trees = HistGradientBoostingClassifier(
        learning_rate=10 / rounds,
        max_iter=rounds,
        max_bins=bins,
        min_samples_leaf=leaf,
        early_stopping=False,
        random_state=seed,
    )
    trees.fit(features(pooled), np.arange(len(pooled)) < len(real))
    return [trees.decision_function(features(rows)) for rows in judged]


def placements(real_scores: np.ndarray, fake_scores: np.ndarray) -> np.ndarray:
    """For each real row, the share of fake rows that look less real. Their mean is the ROC AUC (DeLong et al. 1988)."""
    ordered = np.sort(fake_scores)
    return (np.searchsorted(ordered, real_scores) + np.searchsorted(ordered, real_scores, "right")) / (2 * len(ordered))


def design_effect(groups: np.ndarray | None) -> float:
    """How many times the variance of a mean grows when rows come in groups of repeats (Kish 1965)."""
    return 1.0 if groups is None else float((np.unique(groups, return_counts=True)[1] ** 2).sum() / len(groups))


def classifier_test(
    real: np.ndarray, fake: np.ndarray, rng: np.random.Generator, most: int = 20_000, groups: np.ndarray | None = None
) -> Test:
    """The AUC on one half of a classifier trained on the other (Lopez-Paz and Oquab 2017). The split makes p exact.

    `groups` numbers the real rows, if they were drawn with their repeats. A group then stays in one half.
    """
    n = min(len(real), len(fake), most)
    turns = rng.permutation(len(real)) if groups is None else rng.permutation(groups.max() + 1)[groups]
    halves = real[np.argsort(turns, kind="stable")[:n]], some(fake, n, rng)
    (real_a, real_b), (fake_a, fake_b) = (np.array_split(rows, 2) for rows in halves)
    scores = classifier_scores(real_a, fake_a, real_b, fake_b)
    z = stats.norm.isf(stats.mannwhitneyu(*scores, alternative="greater").pvalue)
    return Test(float(placements(*scores).mean()), float(stats.norm.sf(z / np.sqrt((1 + design_effect(groups)) / 2))))


def mmd_test(real: np.ndarray, fake: np.ndarray, rng: np.random.Generator) -> Test:
    """Unbiased MMD² with a sum of Gaussian kernels, and its permutation p-value (Gretton et al. 2012)."""
    n = min(len(real), len(fake), MMD_ROWS)
    pooled = np.vstack([some(real, n, rng), some(fake, n, rng)])
    squares = squareform(pdist(pooled, "sqeuclidean")).astype(np.float32)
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


def column_test(
    real: np.ndarray, fake: np.ndarray, category: bool, rng: np.random.Generator, effect: float = 1
) -> Test:
    """Kolmogorov-Smirnov for numbers. For a category, χ², with the total variation distance as the statistic.

    The real rows count as `effect` times fewer.
    """
    pooled = np.concatenate([real, fake])
    codes = np.unique(pooled, return_inverse=True)[1]
    if not category:
        ranks = codes + rng.random(len(codes))  # Ties are broken at random, or the test would hardly ever reject.
        apart = stats.ks_2samp(ranks[: len(real)], ranks[len(real) :], method="asymp").statistic
        p = stats.kstwo.sf(apart, max(1, round(1 / (effect / len(real) + 1 / len(fake)))))
        return Test(float(stats.ks_2samp(real, fake, method="asymp").statistic), float(p))
    counts = np.array([np.bincount(part, minlength=codes.max() + 1) for part in np.split(codes, [len(real)])])
    distance = float(np.abs(counts[0] / len(real) - counts[1] / len(fake)).sum() / 2)
    return Test(distance, _homogeneity(counts / [[effect], [1]]))


def _homogeneity(counts: np.ndarray) -> float:
    """The p-value of χ² for two rows of counts. It needs about 5 rows in each cell, so smaller cells are pooled."""
    totals = counts.sum(axis=1, keepdims=True)
    rare = counts.sum(axis=0) * totals.min() < 5 * totals.sum()
    merged = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    merged = merged[:, merged.any(axis=0)]
    expected = totals * merged.sum(axis=0) / totals.sum()
    return (
        float(chdtrc(merged.shape[1] - 1, ((merged - expected) ** 2 / expected).sum())) if merged.shape[1] > 1 else 1.0
    )


def _coarse(values: np.ndarray, category: bool, bins: int) -> np.ndarray:
    """Quantile bins; for a category, the commonest levels and the rest."""
    if not category:
        return np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)
    codes, counts = np.unique(values, return_inverse=True, return_counts=True)[1:]
    return np.argsort(-counts, kind="stable").argsort().clip(max=bins - 1)[codes]


def differing_pairs(
    real: np.ndarray, fake: np.ndarray, categories: Sequence[bool], level: float, effect: float = 1
) -> list[tuple[int, int]]:
    """Pairs of columns whose joint law differs, by χ² on a coarse grid with Bonferroni's bound, worst first."""
    real, fake = real[:PAIR_ROWS, :PAIR_COLUMNS], fake[:PAIR_ROWS, :PAIR_COLUMNS]
    bins = int(np.clip((min(len(real), len(fake)) / 20) ** 0.5, 2, 10))
    cells = [_coarse(column, flag, bins) for column, flag in zip(np.vstack([real, fake]).T, categories, strict=False)]
    side = np.repeat([0, bins**2], [len(real), len(fake)])
    p = {
        (i, j): _homogeneity(
            np.bincount(side + cells[i] * bins + cells[j], minlength=2 * bins**2).reshape(2, -1) / [[effect], [1]]
        )
        for i, j in combinations(range(len(cells)), 2)
    }
    return sorted((pair for pair in p if p[pair] < level / len(p)), key=p.__getitem__)
