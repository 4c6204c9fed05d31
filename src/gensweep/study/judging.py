"""Which candidate to recommend: the best on validation rows, or a smaller one that is shown to be about as good."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from gensweep.data.dataset import Dataset
from gensweep.metrics import two_sample
from gensweep.study.comparison import Copying
from gensweep.trained import Trained

JUDGE_ROWS, JUDGE_CELLS = 8000, 160_000
SAMPLES_VARIANCE = 1 / (12 * JUDGE_ROWS)
"""What the finite number of samples adds to an AUC's variance."""
COPY_ROWS, LIKELIHOOD_ROWS = 50_000, 5000
LEVEL = 0.05
AUC_MARGIN, NATS_MARGIN = 0.01, 0.02
"""A model is about as good as another if it loses less than this, in AUC or in log-likelihood for a row."""


@dataclass(frozen=True)
class Judgement:
    """
    Attributes:
        placements: For each validation row, the share of samples that look less real than it does.
        log_likelihoods: Of the validation rows, if the model has a density.
    """

    placements: np.ndarray
    copies: bool = False
    log_likelihoods: np.ndarray | None = None

    @property
    def auc(self) -> float:
        """0.5 is perfect."""
        return float(self.placements.mean())

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.placements.var() / len(self.placements) + SAMPLES_VARIANCE))

    @property
    def looks_perfect(self) -> bool:
        """No test could tell its samples from the validation rows."""
        return not self.copies and self.auc < 0.5 + stats.norm.isf(LEVEL) * self.standard_error


def scores(dataset: Dataset, draw: Callable[[int], np.ndarray], model: Trained | None = None) -> dict[str, Any]:
    """A classifier learns training rows against samples, and is scored on validation rows against other samples.

    Learning from the training rows makes it far keener than one that had only the validation rows. It cannot fault a
    model that has memorised them, so that is checked apart.
    """
    train = dataset.train[: np.clip(JUDGE_CELLS // dataset.dim, 2000, JUDGE_ROWS)]
    taught, judged = np.split(draw(len(train) + JUDGE_ROWS), [len(train)])
    found = Judgement(two_sample.placements(*two_sample.classifier_scores(train, taught, dataset.validation, judged)))
    nominal = [axis.nominal for axis in dataset.axes] or [False] * dataset.dim
    dense = model and model.sampler.has_density() and dataset.schema
    return ({"log_likelihoods": log_likelihoods(model, dataset)} if model and dense else {}) | {
        "val_auc": found.auc,
        "val_auc_se": found.standard_error,
        "copies": Copying.of(dataset.train[:COPY_ROWS], judged, nominal).flagged,
        "placements": found.placements.astype(np.float32),
    }


def log_likelihoods(model: Trained, dataset: Dataset) -> np.ndarray:
    """Of the validation rows, held within the bounds and spread over their cells, alike for every model."""
    assert dataset.schema
    rows, steps = dataset.schema.snap(dataset.validation.copy()), np.array([axis.step for axis in dataset.axes])
    rows = rows[dataset.schema.is_valid(rows)][:LIKELIHOOD_ROWS]
    return model.log_prob(rows + steps * np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape))


def _auc_loss(candidate: Judgement, best: Judgement) -> tuple[float, float]:
    """And its standard error, paired by validation row (DeLong et al. 1988). A best below 0.5 was lucky."""
    gaps = candidate.placements - best.placements
    return candidate.auc - max(best.auc, 0.5), float(np.sqrt(gaps.var() / len(gaps) + 2 * SAMPLES_VARIANCE))


def is_worse(candidate: Judgement, best: Judgement, level: float) -> bool:
    """A one-sided test of the difference in AUC."""
    loss, error = _auc_loss(candidate, best)
    return bool(loss > stats.norm.isf(level) * error)


def is_about_as_good(candidate: Judgement, best: Judgement) -> bool:
    """A test of non-inferiority: the loss must be shown to be small, so too few rows show nothing."""
    if candidate.log_likelihoods is None or best.log_likelihoods is None:
        (loss, error), margin = _auc_loss(candidate, best), AUC_MARGIN
    else:
        gaps = best.log_likelihoods - candidate.log_likelihoods
        loss, error, margin = gaps.mean(), gaps.std() / np.sqrt(len(gaps)), NATS_MARGIN
    return candidate is best or bool(loss + stats.norm.isf(LEVEL) * error < margin)


def tied_with_best(judgements: Sequence[Judgement]) -> list[bool]:
    """Those not shown to be worse than the best AUC. Copiers are never tied, unless there is nothing else.

    The best of many is partly lucky, so the level is shared among the comparisons (Bonferroni).
    """
    honest = [not judgement.copies for judgement in judgements]
    honest = honest if any(honest) else [True] * len(judgements)
    best = min((j for j, fair in zip(judgements, honest, strict=True) if fair), key=lambda j: j.auc)
    level = LEVEL / max(1, sum(honest) - 1)
    return [fair and not is_worse(j, best, level) for j, fair in zip(judgements, honest, strict=True)]


def recommended(tied: Sequence[Judgement]) -> int:
    """The place of the first of the `tied` that is about as good as their best.

    An AUC barely moves when a group of 1% is lost, and a likelihood does. So where the classifier is content with
    models that have a density, the best is the likeliest of them.
    """
    best = min(tied, key=lambda j: j.auc)
    densities = [(float(j.log_likelihoods.mean()), j) for j in tied if j.log_likelihoods is not None]
    if best.log_likelihoods is not None or any(j.looks_perfect for _, j in densities):
        best = max(densities, key=lambda pair: pair[0])[1]
    return next(place for place, j in enumerate(tied) if is_about_as_good(j, best))
