"""Which candidate to recommend: the smallest that is statistically tied with the best, on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from gensweep.data.columns import modelled
from gensweep.data.dataset import Dataset
from gensweep.metrics import two_sample

JUDGE_ROWS = 8000
SAMPLES_VARIANCE = 1 / (12 * JUDGE_ROWS)
"""What the finite number of samples adds to an AUC's variance."""
COPY_ROWS = 50_000
TIE_LEVEL = 0.05


def category_flags(dataset: Dataset) -> list[bool]:
    return [column.kind == "category" for column in modelled(dataset.columns)] or [False] * dataset.dim


@dataclass(frozen=True)
class Judgement:
    """
    Attributes:
        placements: For each validation row, the share of samples that look less real than it does.
    """

    placements: np.ndarray
    copies: bool

    @property
    def auc(self) -> float:
        """0.5 is perfect."""
        return float(self.placements.mean())

    @property
    def looks_perfect(self) -> bool:
        """Not one standard error above 0.5: no model could be shown to be better."""
        variance = self.placements.var() / len(self.placements) + SAMPLES_VARIANCE
        return not self.copies and self.auc < 0.5 + np.sqrt(variance)


def scores(dataset: Dataset, draw: Callable[[int], np.ndarray]) -> dict[str, Any]:
    """A classifier learns training rows against samples, and is scored on validation rows against other samples.

    Learning from the training rows makes it far keener than one that had only the validation rows. It cannot fault a
    model that has memorised them, so that is checked apart.
    """
    rng, train = np.random.default_rng(0), dataset.train[:JUDGE_ROWS]
    taught, judged = np.split(draw(len(train) + JUDGE_ROWS), [len(train)])
    placements = two_sample.placements(*two_sample.classifier_scores(train, taught, dataset.validation, judged))
    originals, probes = two_sample.embed(train, category_flags(dataset), dataset.train[:COPY_ROWS], judged[:2000])
    return {
        "val_auc": placements.mean(),
        "val_auc_se": np.sqrt(placements.var() / len(placements) + SAMPLES_VARIANCE),
        "copies": two_sample.copy_check(originals, probes, rng).flagged,
        "placements": placements.astype(np.float32),
    }


def is_worse(candidate: Judgement, best: Judgement, level: float) -> bool:
    """A one-sided test of the difference in AUC, paired by validation row (DeLong et al. 1988)."""
    gaps = candidate.placements - best.placements
    variance = gaps.var() / len(gaps) + 2 * SAMPLES_VARIANCE
    # A best below 0.5 was lucky: nothing is better than perfect.
    return bool(candidate.auc - max(best.auc, 0.5) > stats.norm.isf(level) * np.sqrt(variance))


def tied_with_best(judgements: Sequence[Judgement]) -> list[bool]:
    """Copiers are never tied, unless there is nothing else."""
    honest = [not judgement.copies for judgement in judgements]
    honest = honest if any(honest) else [True] * len(judgements)
    best = min((j for j, fair in zip(judgements, honest, strict=True) if fair), key=lambda j: j.auc)
    return [fair and not is_worse(j, best, TIE_LEVEL) for j, fair in zip(judgements, honest, strict=True)]
