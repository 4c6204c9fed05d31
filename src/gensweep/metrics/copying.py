"""Has a generator copied its training rows? Each share of copies stands beside the share that chance would give."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from gensweep.metrics.neighbours import nearest
from gensweep.metrics.two_sample import some

NEAR = 1 / 3
LEVEL = 1e-3
LEAST_EXCESS, ANY_EXCESS = 0.003, 0.05
"""Copies are flagged from the first share above chance if that doubles chance, and from the second in any case."""


@dataclass(frozen=True)
class Matches:
    """
    Attributes:
        share: Of the fake rows, those that match a real one.
        expected: The same among real rows that the generator never saw or, without those, each left out in turn.
    """

    share: float
    expected: float
    flagged: bool


def _stands_out(found: float, expected: float, p: float) -> bool:
    return bool(p < LEVEL and found - expected > min(ANY_EXCESS, max(LEAST_EXCESS, expected)))


def _against(found: np.ndarray, control: np.ndarray, clumps: int = 2) -> Matches:
    """Repeats match in `clumps`, so the rows count as that many times fewer."""
    table = np.rint(np.array([[found.sum(), (~found).sum()], [control.sum(), (~control).sum()]]) / clumps)
    p = stats.fisher_exact(table, alternative="greater").pvalue
    return Matches(float(found.mean()), float(control.mean()), _stands_out(found.mean(), control.mean(), p))


def row_keys(rows: np.ndarray) -> np.ndarray:
    """A number for each row, which equal rows share."""
    return pd.util.hash_pandas_object(pd.DataFrame(rows + 0.0), index=False).to_numpy()


def exact_matches(real: np.ndarray, fake: np.ndarray, holdout: np.ndarray | None = None) -> Matches:
    """Of keys, such as `row_keys` or identifiers.

    Without a holdout, the test counts the real keys that occur once and that m fake rows hit. If both tables have one
    source, these are at most 2 m / n times as many as the real keys that occur twice, however often others repeat.
    """
    counts = pd.Series(real).value_counts()
    seen = counts.reindex(fake).fillna(0).to_numpy()
    if holdout is not None:
        return _against(seen > 0, counts.index.get_indexer(holdout) >= 0)
    tried = np.random.default_rng(0).permutation(len(fake))[: len(real)]
    hits, pairs = pd.Series(fake[tried][seen[tried] == 1]).nunique(), int((counts == 2).sum())
    odds = 2 * len(tried) / len(real)
    p = stats.binom.sf(hits - 1, hits + pairs, odds / (1 + odds))
    same_table = counts.sort_index().equals(pd.Series(fake).value_counts().sort_index()) and len(counts) > 8
    flagged = same_table or _stands_out(hits / len(tried), odds * pairs / len(tried), p)
    return Matches(float((seen > 0).mean()), float(counts[counts > 1].sum() / len(real)), flagged)


def near_matches(
    real: np.ndarray, fake: np.ndarray, rng: np.random.Generator, holdout: np.ndarray | None = None
) -> Matches:
    """Of points: a match lies three times closer to a real row than any different real row does."""
    n, (kinds, _) = 2000 if real.size <= 20_000 * 32 else 500, pd.factorize(row_keys(real))
    real, repeated = real[np.unique(kinds, return_index=True)[1]], np.bincount(kinds) > 1
    if len(real) < 3:
        return Matches(1.0, 1.0, False)

    def near(probes: np.ndarray) -> np.ndarray:
        distance, closest = (found[:, 0] for found in nearest(some(probes, n, rng), real, [1]))
        return distance < NEAR * nearest(real[closest], real, [2])[0][:, 0]

    if holdout is not None:
        return _against(near(fake), near(holdout))
    own = some(kinds, n, rng)
    distance, closest = (found[:, 0] for found in nearest(real[own], real, [2]))
    beyond, who = nearest(real[closest], real, [2, 3])
    # With the row itself left out, its neighbour's neighbour is the next one on.
    spacing = np.where(who[:, 0] == own, beyond[:, 1], beyond[:, 0])
    return _against(near(fake), repeated[own] | (distance < NEAR * spacing), clumps=3)
