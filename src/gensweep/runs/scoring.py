"""A trained member's row of scores."""

import itertools
import math
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gensweep.data.dataset import Dataset
from gensweep.data.scaling import Logit, Pixels
from gensweep.metrics import description_length
from gensweep.metrics.diagnosis import diagnose_images, out_of_reach
from gensweep.metrics.fit import LEVEL, TESTS, p_values
from gensweep.runs.image_scores import COPYING, DISTANCES, IMAGES
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Run
from gensweep.trained import Trained

Scores = dict[str, Any]

FIT_SIZES, FIT_REPEATS = (1000, 500, 2000, 4000), 5
POOR_KL = 0.1
RANKABLE = ("kl", "mdl", "log_likelihood", "bits_per_dim", "logit_log_likelihood", *DISTANCES)
"""The built-in scores that have a twin on validation rows."""


def _kl(run: Run, prepared: PreparedData, draw: Callable[[int], np.ndarray], split: str) -> tuple[float, float]:
    """And on test rows, its standard error."""
    n = run.scoring.samples_for(len(getattr(prepared.dataset, split)))
    # Redraws that share their rows share much of their noise. Only those on other rows are independent.
    redraws = Counter(prepared.reference(split, run.scoring, k) for k in range(run.scoring.redraws))
    estimates = [rows.divergence(*(draw(n) for _ in range(k)), error=split == "test") for rows, k in redraws.items()]
    shares = np.array([*redraws.values()]) / run.scoring.redraws
    return float(shares @ [e.value for e in estimates]), math.hypot(*shares * [e.standard_error for e in estimates])


def _kl_and_mdl(run: Run, prepared: PreparedData, draw: Callable[[int], np.ndarray], parameters: int) -> Scores:
    dataset, floor = prepared.dataset, prepared.floor(run.scoring)
    scores: Scores = {}
    for prefix, split in (("val_", "validation"), ("", "test")):
        kl, standard_error = _kl(run, prepared, draw, split)
        error = max(abs(kl), floor) if run.scoring.floored else abs(kl)
        scores |= {
            f"{prefix}kl": kl,
            f"{prefix}mdl": description_length(error, len(dataset.test), dataset.dim, parameters),
        }
    return scores | {"kl_se": standard_error, "kl_floor": floor}


def _tests_of_fit(dataset: Dataset, draw: Callable[[int], np.ndarray], seed: int) -> Scores:
    """For the model and two controls: the p-value of one sample of 1,000, and the share accepted of all repeats."""
    rng = np.random.default_rng([seed, int(dataset.fingerprint, 16)])
    samplers: dict[str, Callable[[int], np.ndarray]] = {
        "": draw,
        "exact_": lambda n: dataset.law.rvs(n, random_state=rng),
        "fitted_": lambda n: rng.normal(dataset.train.mean(), dataset.train.std(ddof=1), n),
    }
    scores = {}
    for prefix, sampler in samplers.items():
        by_size = [p_values(sampler(FIT_REPEATS * n).reshape(FIT_REPEATS, n), dataset.law) for n in FIT_SIZES]
        for test in by_size[0]:
            scores[f"{prefix}p_{test}"] = float(by_size[0][test][0])
            scores[f"{prefix}accepts_{test}"] = float(np.mean([p[test] > LEVEL for p in by_size]))
    return scores


def _label_accuracy(run: Run, prepared: PreparedData, model: Trained) -> float:
    """The share of a conditional model's digits that the classifier reads as the digit that was asked for."""
    drawn = (model.rows(IMAGES // 10, (run.seed + 2) * 2**32 - 1 - k, {"label": k}) for k in range(10))
    return float(np.mean([prepared.image_judge().classes_of(images) == k for k, images in enumerate(drawn)]))


def _likelihood(model: Trained, dataset: Dataset, rows: np.ndarray) -> Scores:
    """The mean over rows. Rounded values are spread over their cells, as they were in training."""
    steps = Pixels.STEP if dataset.image else model.units.scaling.state.get("steps", 0)
    rows = rows + steps * np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape)
    nats = float(model.log_prob(rows).mean())
    if not dataset.image:
        return {"log_likelihood": nats}
    return {
        "log_likelihood": nats,
        "bits_per_dim": -(nats / dataset.dim + math.log(Pixels.STEP)) / math.log(2),
        "logit_log_likelihood": nats - float(Logit.log_slope_of_logit(rows).sum(axis=1).mean()),
    }


def drawing(run: Run, model: Trained, purpose: str = "") -> Callable[[int], np.ndarray]:
    """A function that draws fresh rows at each call, and the same ones whenever a run is scored for this purpose."""
    # Seeds below 2^32 are left to users, whose samples are then never those that were scored.
    seeds = itertools.count((run.seed + 1) * 2**32 + zlib.crc32(purpose.encode()) * 2**64)
    return lambda n: model.rows(n, seed=next(seeds))


def score(run: Run, prepared: PreparedData, model: Trained, parameters: int) -> tuple[Scores, np.ndarray]:
    """The built-in scores, and some samples for a picture. Raises `FloatingPointError` if those are not finite."""
    dataset, fresh = prepared.dataset, drawing(run, model)
    drawn: list[np.ndarray] = []

    def draw(n: int) -> np.ndarray:
        drawn.append((rows := fresh(n))[:2000])
        return rows

    if run.job.kl_only:
        return {"val_kl": _kl(run, prepared, draw, "validation")[0]}, drawn[0]
    scores = _kl_and_mdl(run, prepared, draw, parameters)
    if model.sampler.has_density():
        twins = _likelihood(model, dataset, dataset.validation[:2000])
        scores |= {f"val_{name}": value for name, value in twins.items()}
        scores |= _likelihood(model, dataset, dataset.test[:10_000])
    if dataset.law is not None:
        scores |= _tests_of_fit(dataset, draw, run.seed)
    if dataset.image:
        scores |= prepared.image_judge().scores(draw(IMAGES))
        if model.sampler.classes and prepared.image_judge().classifier:
            scores["label_accuracy"] = _label_accuracy(run, prepared, model)
    return scores, drawn[0]


def unreachable(prepared: PreparedData, scaling: str, bounds: tuple[float, float]) -> str | None:
    def check() -> str | None:
        return out_of_reach(prepared.units(scaling).scaling.forward(prepared.dataset.train[:2000]), bounds)

    return None if math.isinf(bounds[1]) else prepared.once(("reach", scaling, bounds), check)


def diagnosis(
    run: Run,
    prepared: PreparedData,
    bounds: tuple[float, float],
    scores: Scores,
    samples: np.ndarray,
    curve: Sequence[float],
) -> str | None:
    """A run fits badly if a test of fit rejects it or, without a known law, if its KL is clearly above zero."""
    dataset = prepared.dataset
    if run.job.kl_only:
        return None
    if dataset.image:  # KL cannot tell, so every run is looked at.
        if scores["copies_flagged"]:
            return COPYING.format(share=scores["copied"], expected=scores["copied_expected"])
        classes_of = prepared.image_judge().classes_of if prepared.image_judge().classifier else None
        return unreachable(prepared, run.scaling, bounds) or diagnose_images(dataset.validation, samples, classes_of)
    if dataset.law is not None:
        poor = any(scores.get(f"accepts_{test}", 1) <= 0.5 for test in TESTS)
    else:
        poor = not abs(scores["val_kl"]) <= max(POOR_KL, 2 * scores["kl_floor"])
    if not poor:
        return None
    return unreachable(prepared, run.scaling, bounds) or prepared.landscape().diagnose(samples, curve)
