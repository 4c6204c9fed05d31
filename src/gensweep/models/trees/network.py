"""A fitted chain of forests as a run keeps it: plain arrays, and a description that is JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gensweep.data.axes import Axis
from gensweep.data.rules import restore_rule
from gensweep.models.trees.chain import Chain, Copy, Link
from gensweep.models.trees.density import DensityNetwork
from gensweep.models.trees.features import Guess
from gensweep.models.trees.forest import NODE, Forest
from gensweep.models.trees.questions import Questions
from gensweep.samplers.base import Sampler
from gensweep.stack.streams import Streams


def _forests(link: Link) -> list[Forest]:
    return [*(copy.forest for copy in link.copies), *link.forests]


class TreeChain(Sampler):
    """It works in the data's own units, and is always a stack of one.

    Args:
        cells: How many each axis has.
        links: In the chain's order. `forests` holds the number of nodes in each, and `network` that of its weights.
    """

    threaded = True
    nodes: Tensor
    networks: Tensor

    def __init__(
        self, members: int, dim: int, axes: Sequence[Any] = (), cells: Sequence[int] = (), links: Sequence[Any] = ()
    ) -> None:
        super().__init__(members, dim, axes=axes, cells=cells, links=links)
        self.edges = nn.Parameter(torch.zeros(1, 3, sum(cells) + dim, dtype=torch.float64), requires_grad=False)
        size = NODE.itemsize * sum(sum(link["forests"]) for link in links)
        self.register_buffer("nodes", torch.zeros(1, size, dtype=torch.uint8))
        self.register_buffer("networks", torch.zeros(1, sum(link["network"] for link in links)))

    @classmethod
    def of(cls, chain: Chain) -> TreeChain:
        """The inverse of `chain`."""
        links = [
            {
                "column": link.column,
                "context": list(link.context),
                "guesses": [asdict(guess) for guess in link.guesses],
                "copies": [(copy.source, copy.odds) for copy in link.copies],
                "forests": [len(forest.nodes) for forest in _forests(link)],
                "rule": link.rule and link.rule.stored(),
                "network": len(link.network.weights) if link.network else 0,
                "trust": list(link.trust),
            }
            for link in chain.links
        ]
        stored = cls(1, len(links), [asdict(own.axis) for own in chain.questions], [*map(len, chain.questions)], links)
        stored.edges[0] = torch.from_numpy(np.hstack([[own.edges, own.below, own.tilts] for own in chain.questions]))
        stored.nodes.numpy()[0] = np.frombuffer(
            b"".join(f.nodes.tobytes() for k in chain.links for f in _forests(k)), "u1"
        )
        stored.networks.numpy()[0] = np.hstack([[], *(link.network.weights for link in chain.links if link.network)])
        return stored

    @cached_property
    def chain(self) -> Chain:
        axes, sizes = [Axis(**axis) for axis in self.arguments["axes"]], np.add(self.arguments["cells"], 1)
        edges = np.split(self.edges[0].cpu().numpy(), sizes.cumsum()[:-1], axis=1)
        ends = np.cumsum([0, *(size for link in self.arguments["links"] for size in link["forests"])])
        forests = iter(np.split(np.frombuffer(bytearray(self.nodes.cpu().numpy()), NODE), ends[1:]))
        networks = self.networks[0].float().cpu().split([link["network"] for link in self.arguments["links"]])
        links = [
            Link(
                link["column"],
                link["context"],
                [Guess(**guess) for guess in link["guesses"]],
                [Copy(source, odds, Forest(next(forests))) for source, odds in link["copies"]],
                [Forest(next(forests)) for _ in link["forests"][len(link["copies"]) :]],
                link["rule"] and restore_rule(link["rule"], axes),
                DensityNetwork(weights.numpy()) if len(weights) else None,
                link["trust"],
            )
            for link, weights in zip(self.arguments["links"], networks, strict=True)
        ]
        return Chain([Questions(axis, *own) for axis, own in zip(axes, edges, strict=True)], links)

    @property
    def free_parameters(self) -> int:
        """Three for each cell, the guesses' and networks' weights, two for each split, and one for each leaf."""
        links, nodes = self.arguments["links"], self.nodes.numel() // NODE.itemsize
        weights = sum(len(guess["weights"]) + 1 for link in links for guess in link["guesses"])
        return 3 * sum(self.arguments["cells"]) + weights + self.networks.numel() + nodes + nodes // 2

    def weighted(self, random: Streams, n: int, given: Mapping[int, float]) -> tuple[np.ndarray, np.ndarray]:
        """(n, dim) rows that have the `given` values, and the log of the density of those values in each."""
        return self.chain.draw(n, np.random.default_rng(random.next_key()), given)

    def sample(self, random: Streams, n: int, context: Tensor | None = None) -> Tensor:
        return torch.from_numpy(self.weighted(random, n, {})[0])[None]

    def draw(self, random: Streams, n: int) -> Tensor:
        return self.sample(random, n).mT

    def log_prob(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.chain.log_prob(x[0].T.double().cpu().numpy()))[None]
