"""Flows made of coupling layers (Dinh, Sohl-Dickstein and Bengio 2017)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gensweep.errors import whole
from gensweep.samplers.base import Sampler, standard_normal_log_prob
from gensweep.samplers.context import with_context
from gensweep.stack.streams import Streams


class CouplingFlow(Sampler):
    """Layers that each transform one half of the columns given the other, the halves taking turns.

    The halves start as the even and the odd columns. With `shuffle`, they are permuted after each pair of layers.
    One column has no other half: its layers are given a constant.

    Args:
        layer: Called with the numbers of given and of changed columns. Its module's `forward(x, given)` returns z and
            log |dz/dx| for each cell, and `inverse(z, given)` returns x.
    """

    def __init__(
        self,
        members: int,
        dim: int,
        layer: Callable[[int, int], nn.Module],
        couplings: int,
        shuffle: bool,
        classes: int,
        **rest: Any,
    ) -> None:
        super().__init__(members, dim, couplings=couplings, shuffle=shuffle, classes=classes, **rest)
        self.classes = classes
        whole("model.couplings", couplings)
        self.halves = [(dim + 1) // 2, dim // 2]
        sizes = [self.halves[::-1] if depth % 2 else self.halves for depth in range(couplings)]
        self.layers: Any = nn.ModuleList(
            layer(given + classes, changed) for given, changed in (sizes if dim > 1 else [(1, 1)] * couplings)
        )
        permutations = np.random.RandomState(
            0
        )  # NumPy never changes this generator's stream, which stored runs rely on.
        orders = {depth: permutations.permutation(dim) for depth in range(2, couplings, 2) if shuffle and dim > 2}
        orders[0] = np.concatenate([np.arange(0, dim, 2), np.arange(1, dim, 2)])
        self.orders = {depth: torch.from_numpy(order) for depth, order in orders.items()}

    def _permute(self, given: Tensor, changed: Tensor, order: Tensor) -> tuple[Tensor, ...]:
        return torch.cat([given, changed], dim=1).index_select(1, order.to(given.device)).split(self.halves, dim=1)

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        self.orders = {depth: fn(order) for depth, order in self.orders.items()}  # So that `.to` moves them too.
        return super()._apply(fn, recurse)

    def columns(self) -> Tensor:
        """(layers, dim): the columns that each layer is given, and then those that it changes."""
        (given, changed), rows = torch.arange(self.dim)[None].split(self.halves, dim=1), []
        for depth in range(len(self.layers)):
            if depth in self.orders:
                given, changed = self._permute(given, changed, self.orders[depth])
            rows.append(torch.cat([given, changed], dim=1))
            given, changed = changed, given
        return torch.cat(rows)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """x (members, dim, n) -> z (members, dim, n) and log |det dz/dx| (members, n)."""
        log_determinants = []
        if self.dim == 1:
            for layer in self.layers:
                x, terms = layer(x, with_context(torch.ones_like(x), context))
                log_determinants.append(terms)
        else:
            given, changed = x.split(self.halves, dim=1)
            for depth, layer in enumerate(self.layers):
                if depth in self.orders:
                    given, changed = self._permute(given, changed, self.orders[depth])
                changed, terms = layer(changed, with_context(given, context))
                log_determinants.append(terms if terms.shape[1] == 1 else terms.sum(dim=1, keepdim=True))
                given, changed = changed, given
            x = torch.cat([given, changed], dim=1)
        return x, torch.cat(log_determinants, dim=1).sum(dim=1)

    def inverse(self, z: Tensor, context: Tensor | None = None) -> Tensor:
        if self.dim == 1:
            for layer in reversed(self.layers):
                z = layer.inverse(z, with_context(torch.ones_like(z), context))
            return z
        given, changed = z.split(self.halves[::-1] if len(self.layers) % 2 else self.halves, dim=1)
        for depth in reversed(range(len(self.layers))):
            given, changed = changed, self.layers[depth].inverse(given, with_context(changed, context))
            if depth in self.orders:
                given, changed = self._permute(given, changed, self.orders[depth].argsort())
        return torch.cat([given, changed], dim=1)

    def draw(self, random: Streams, n: int, context: Tensor | None = None) -> Tensor:
        return self.inverse(random.normal(self.dim, n), context)

    def log_prob(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        z, log_determinant = self(x, context)
        return standard_normal_log_prob(z) + log_determinant
