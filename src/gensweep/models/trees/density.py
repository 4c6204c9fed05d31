"""Mixture density networks (Bishop 1994) for one column, whose answers the trees start from.

Trees need many rows to trace a smooth relation between several numbers, and a small network needs few. It works on the
column's normal scores, so the column's own spikes and tails are no concern of its.

There is one network for each fold of the rows, which learns from the other folds. So the trees see how a network does
on rows that are new to it, and samples come from the networks' average.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gensweep.data.scaling import ndtri
from gensweep.models.trees.questions import Questions

FOLDS, WIDTH, COMPONENTS = 4, 64, 6
BATCH, RATE, DECAY, MOST_EPOCHS = 256, 0.01, 0.1, 120
CHECKS, PATIENCE, CHECKED_ROWS = 16, 4, 2000
ROWS_AT_ONCE = 2048
STRAY = 1e-3
"""The share of the column's own distribution that is mixed in, so that no value is ruled out."""

Mixture = tuple[Tensor, Tensor, Tensor]
"""The weights, centres and inverse scales of logistic distributions, each (..., rows, components)."""


def edge_scores(questions: Questions) -> Tensor:
    """Φ⁻¹ of the share of the present values below each edge."""
    absent = questions.below[questions.first]
    return torch.from_numpy(ndtri(((questions.below - absent) / (1 - absent)).clip(0, 1)).clip(-30, 30)).float()


def below(mixture: Mixture, scores: Tensor) -> Tensor:
    """Each row's distribution function at its own score."""
    weights, centres, sharpness = mixture
    return (weights * ((scores[..., None] - centres) * sharpness).sigmoid()).sum(dim=-1)


def _shapes(inputs: int) -> list[tuple[int, int, int]]:
    """A linear regression, and then the network's layers. The last row of each is its bias."""
    return [
        (FOLDS, n_in + 1, n_out) for n_in, n_out in ((inputs, 1), *pairwise((inputs, WIDTH, WIDTH, 3 * COMPONENTS)))
    ]


def _affine(layer: Tensor, x: Tensor) -> Tensor:
    return torch.baddbmm(layer[:, -1:], x, layer[:, :-1])


def _anchors(regression: Tensor, inputs: Tensor, guesses: Tensor) -> Tensor:
    """Each component starts at the regression's prediction, or at one of the guesses."""
    both = torch.cat([_affine(regression, inputs), guesses], dim=-1)
    return both[..., torch.arange(COMPONENTS) % both.shape[-1]]


def _mixture(layers: list[Tensor], inputs: Tensor, guesses: Tensor) -> Mixture:
    """Each network's, from inputs and guesses (folds, rows, ...)."""
    h = _affine(layers[1], inputs)
    for layer in layers[2:]:
        h = _affine(layer, F.silu(h))
    logits, shifts, log_sharpness = h.chunk(3, dim=-1)
    return logits.softmax(dim=-1), _anchors(layers[0], inputs, guesses) + 0.3 * shifts, log_sharpness.clamp(-3, 7).exp()


def _regression(x: Tensor, scores: Tensor) -> Tensor:
    """By least squares, with a little ridge. A network that stops early would fall short of a plain effect."""
    design = F.pad(x, (0, 1), value=1).double()
    return torch.linalg.solve(design.T @ design + torch.eye(design.shape[1]), design.T @ scores[:, None].double())


@dataclass(frozen=True, eq=False)
class DensityNetwork:
    """All its layers' `weights` lie in one row."""

    weights: np.ndarray

    def __call__(self, inputs: np.ndarray, guesses: np.ndarray, folds: np.ndarray | None = None) -> Mixture:
        """The networks' average or, for training rows, that of the network which left out each row's fold.

        Args:
            guesses: The normal scores of any, (rows, guesses).
        """
        shapes = _shapes(inputs.shape[1])
        parts = torch.tensor(self.weights).split([math.prod(shape) for shape in shapes])
        layers = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        pieces = (torch.from_numpy(own).expand(FOLDS, -1, -1).split(ROWS_AT_ONCE, dim=1) for own in (inputs, guesses))
        found = (_mixture(layers, *piece) for piece in zip(*pieces, strict=True))
        weights, centres, sharpness = (torch.cat([p.transpose(0, 1) for p in own]) for own in zip(*found, strict=True))
        if folds is None:
            return weights.flatten(1) / FOLDS, centres.flatten(1), sharpness.flatten(1)
        own = np.arange(len(folds)), folds
        return weights[own], centres[own], sharpness[own]

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        guesses: np.ndarray,
        cells: np.ndarray,
        questions: Questions,
        folds: np.ndarray,
        steps: int,
        rng: np.random.Generator,
    ) -> DensityNetwork:
        """By the likelihood of the rows' `cells`. Each network ends with the weights that suit its own fold best."""
        centre = inputs.mean(axis=0)
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(inputs.T)))
        # Near-copies of a column matter by their small differences, so it learns from partly whitened inputs.
        whitening = torch.from_numpy(directions / np.maximum(variances, 0.03) ** 0.25 @ directions.T).float()
        x, guessed = torch.from_numpy(inputs - centre) @ whitening, torch.from_numpy(guesses)
        low, high = edge_scores(questions)[torch.from_numpy(np.stack([cells, cells + 1]))]
        stray = STRAY * torch.from_numpy(np.diff(questions.below)[cells]).float()

        layers = [torch.from_numpy(rng.uniform(-1, 1, s) * (3 / s[1]) ** 0.5).float() for s in _shapes(x.shape[1])]
        absent, middles = questions.below[questions.first], (questions.below[cells] + questions.below[cells + 1]) / 2
        scores = torch.from_numpy(ndtri((middles - absent) / (1 - absent))).float()
        layers[0] = torch.stack([_regression(x[folds != k], scores[folds != k]) for k in range(FOLDS)]).float()
        misses = (scores[:, None] - _anchors(layers[0][:1], x[None], guessed[None])[0]).abs().median(dim=0).values
        layers[-1] *= 0.05
        layers[-1][:, -1, -COMPONENTS:] = torch.linspace(0.4, -0.1, COMPONENTS) - (misses + 0.01).log()
        optimizer = torch.optim.AdamW([layer.requires_grad_() for layer in layers[1:]], weight_decay=DECAY, fused=True)

        def losses(rows: np.ndarray) -> Tensor:
            """Each network's, on its own row of `rows`."""
            at = torch.from_numpy(rows)
            mixture = _mixture(layers, F.embedding(at, x), guessed[at])
            return -((below(mixture, high[at]) - below(mixture, low[at])).relu() + stray[at]).log().mean(dim=1)

        batch = min(BATCH, len(folds) // 8)
        steps = min(steps, MOST_EPOCHS * len(folds) // batch)
        batches = np.stack([rng.choice(np.flatnonzero(folds != k), (steps, batch)) for k in range(FOLDS)], axis=1)
        checked = min(CHECKED_ROWS, np.bincount(folds).max())
        held_out = np.stack([np.resize(np.flatnonzero(folds == k), checked) for k in range(FOLDS)])
        best, lowest, waited = [layer.detach().clone() for layer in layers], torch.full((FOLDS,), math.inf), 0
        for step, rows in enumerate(batches):
            optimizer.param_groups[0]["lr"] = RATE * min(20 * (step + 1) / steps, 1 - step / steps)
            optimizer.zero_grad()
            losses(rows).sum().backward()
            optimizer.step()
            if not step or (step + 1) * CHECKS // steps > step * CHECKS // steps:
                with torch.no_grad():
                    better = (found := losses(held_out)) < lowest
                    for kept, latest in zip((lowest, *best), (found, *layers), strict=True):
                        kept[better] = latest[better]
                if (waited := 0 if better.any() else waited + 1) == PATIENCE:
                    break
        for layer in best[:2]:
            layer[:, :-1] = whitening @ layer[:, :-1]
            layer[:, -1] -= torch.from_numpy(centre) @ layer[:, :-1]
        return cls(torch.cat([layer.flatten() for layer in best]).numpy())


class Conditional:
    """A network's distributions for rows that are on their way down a column's questions."""

    def __init__(self, mixture: Mixture, questions: Questions) -> None:
        self.mixture, self.questions, self.scores = mixture, questions, edge_scores(questions)
        self.low, self.high = np.zeros(len(mixture[0])), np.ones(len(mixture[0]))

    def ask(self, rows: np.ndarray, low: np.ndarray, middle: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The log-odds of a yes. It has no view on whether the value is missing, and there gives the column's own."""
        own, at = self.questions.below, torch.from_numpy(rows)
        weights, centres, sharpness = (part.index_select(0, at) for part in self.mixture)
        self.middle = below((weights, centres, sharpness), self.scores[torch.from_numpy(middle)]).numpy()
        self.middle[middle <= self.questions.first] = 0
        counts = low >= self.questions.first
        yes = counts * (self.high[rows] - self.middle).clip(0) + STRAY * (own[high] - own[middle])
        no = counts * (self.middle - self.low[rows]).clip(0) + STRAY * (own[middle] - own[low])
        return np.log(yes / no)

    def answer(self, rows: np.ndarray, yes: np.ndarray) -> None:
        self.low[rows[yes]], self.high[rows[~yes]] = self.middle[yes], self.middle[~yes]
