"""Boosted trees that model one column at a time. `chain.py` has the model, and `fitting.py` how it is grown."""

import numpy as np
import torch
from torch import Tensor

from gensweep.data.axes import Axis
from gensweep.errors import one_of, positive, require, whole
from gensweep.models.base import Members, Model
from gensweep.models.trees.fitting import Boosting, fit_chain
from gensweep.models.trees.network import TreeChain
from gensweep.stack.network import Stacking

USUAL_PARAMETERS = 200_000
"""For planning. The count is known only after the fit."""


class Trees(Model):
    """Its arguments are the fields of `Boosting`."""

    ladder = (
        {"rows": 12_000, "rate": 0.25, "leaves": 16, "rounds": 60, "regrow": False, "network_steps": 0},
        {"rows": 60_000, "rate": 0.14, "leaves": 24, "rounds": 300, "regrow": True, "network_steps": 800},
        {"rows": 250_000, "rate": 0.08, "leaves": 48, "rounds": 800, "regrow": True, "network_steps": 3000},
    )
    trained_with = frozenset()
    scaling = "none"
    stacking = Stacking("", alone=True)
    sampler: TreeChain

    def __init__(
        self, members: Members, rows: int, rate: float, leaves: int, rounds: int, regrow: bool, network_steps: int
    ) -> None:
        super().__init__(members)
        require(len(members.shape) == 1, "model=trees is for rows of a table, not for images.")
        whole("model.rows", rows, 20)
        positive("model.rate", rate)
        whole("model.leaves", leaves, 2)
        require(leaves <= 512, f"model.leaves is {leaves}; the limit is 512.")
        whole("model.rounds", rounds)
        one_of("model.regrow", regrow, (True, False))
        whole("model.network_steps", network_steps, 0)
        self.boosting = Boosting(rows, rate, leaves, rounds, regrow, network_steps)
        self.most_rows = rows
        self.sampler = TreeChain(len(members), members.dim)

    @property
    def parameters_per_member(self) -> int:
        return self.sampler.free_parameters or USUAL_PARAMETERS

    def step(self, real: Tensor) -> dict[str, Tensor]:
        """The whole fit. It reads the dataset itself: a batch has lost the last digits of each value."""
        (dataset,), (seed,) = self.members.datasets, self.members.seeds
        rows = dataset.train[np.random.default_rng(seed).permutation(len(dataset.train))].astype(float)
        axes = dataset.axes or [Axis.fit(name, own, own) for name, own in zip(dataset.names, rows.T, strict=True)]
        rules = dataset.schema.rules if dataset.schema else ()
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # Each column gets a thread of its own instead.
        try:
            chain = fit_chain(rows, axes, rules, self.boosting, seed, threads)
        finally:
            torch.set_num_threads(threads)
        self.sampler = TreeChain.of(chain)
        return {"train": -torch.tensor([chain.log_prob(rows[:500]).mean()])}
