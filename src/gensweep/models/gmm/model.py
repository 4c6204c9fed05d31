"""A Gaussian mixture, fitted by scikit-learn's expectation-maximisation."""

import warnings

import torch
from torch import Tensor
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.mixture import GaussianMixture

from gensweep.errors import positive, whole
from gensweep.models.base import Members, Model
from gensweep.models.gmm.network import Mixture

TOLERANCE = 1e-5
"""In nats a row, for each component. At scikit-learn's 1e-3, EM stops while it is still closing in on a 1% group."""


class GMM(Model):
    """
    Args:
        ridge: Added to each variance, in scaled units.
        iterations: The most rounds of EM.
    """

    ladder = tuple({"components": count} for count in (1, 2, 3, 5, 10, 20, 40, 80))
    trained_with = frozenset()
    sampler: Mixture

    def __init__(self, members: Members, components: int, ridge: float, iterations: int) -> None:
        super().__init__(members)
        positive("model.ridge", ridge)
        whole("model.iterations", iterations)
        self.components, self.ridge, self.iterations = components, ridge, iterations
        self.sampler = Mixture(len(members), members.dim, components)

    def step(self, real: Tensor) -> dict[str, Tensor]:
        for member, (rows, seed) in enumerate(zip(real.mT.double().cpu().numpy(), self.members.seeds, strict=True)):
            mixture = GaussianMixture(
                self.components,
                tol=TOLERANCE * self.components,
                reg_covar=self.ridge,
                max_iter=self.iterations,
                random_state=seed,
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Its scores will tell.
                mixture.fit(rows)
            self.sampler.assign(
                member, *map(torch.from_numpy, (mixture.weights_, mixture.means_, mixture.covariances_))
            )
        return {"train": -self.sampler.log_prob(real).mean(dim=-1)}
