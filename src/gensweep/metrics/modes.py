"""How well samples cover a known mixture of Gaussians (Srivastava et al. 2017; Lin et al. 2018)."""

import math
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtri, rel_entr

from gensweep.errors import require

SAMPLES = 10_000
BEYOND = math.exp(-(3**2) / 2)
"""The share of a 2D Gaussian that lies more than 3 sd from its centre."""
FOUND_FROM = 0.2
"""The part of its due that a mode must get. The papers ask for one sample, which even a fog has."""


@runtime_checkable
class KnownModes(Protocol):
    @property
    def centres(self) -> np.ndarray: ...
    @property
    def stds(self) -> np.ndarray: ...
    @property
    def weights(self) -> np.ndarray: ...


def mode_scores(dataset: KnownModes, draw: Callable[[int], np.ndarray]) -> dict[str, float]:
    """The usual three scores of mode collapse.

    Returns:
        high_quality: The share of samples within 3 sd of a centre or, outside 2D, within the radius that holds as
            much of a mode. An exact sampler scores 0.989.
        modes: The modes that get at least a fifth of their share of all samples, in high-quality ones.
        mode_kl: KL(the high-quality samples' shares ‖ the true weights) in nats; infinite if there are none.
    """
    require(isinstance(dataset, KnownModes), "metrics.modes needs a dataset of known modes, such as grid25 or mixture.")
    squares = cdist(draw(SAMPLES), dataset.centres, "sqeuclidean") / dataset.stds**2
    good = squares.min(axis=1) <= chdtri(dataset.centres.shape[1], BEYOND)
    counts = np.bincount(squares.argmin(axis=1)[good], minlength=len(dataset.centres))
    return {
        "modes": int((counts >= FOUND_FROM * dataset.weights * len(good)).sum()),
        "high_quality": float(good.mean()),
        "mode_kl": float(rel_entr(counts / counts.sum(), dataset.weights).sum()) if good.any() else math.inf,
    }
