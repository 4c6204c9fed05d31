"""What every trained network can do."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from gensweep.stack.streams import Streams

CELLS_AT_ONCE = 2**20


class Stored(nn.Module):
    """A stack of networks that a run keeps, in the scaled units that they were trained in.

    Every parameter has the member as its first axis. A stored run is rebuilt as `cls(1, dim, **arguments)`, so a
    subclass passes all its other arguments on, and they must be JSON values.
    """

    def __init__(self, members: int, dim: int, **arguments: Any) -> None:
        super().__init__()
        self.members, self.dim, self.arguments = members, dim, arguments


class Sampler(Stored):
    """A stack of generative networks."""

    bounds = (-math.inf, math.inf)
    """The range of the values that it can produce."""
    threaded = False
    """Whether it samples on one core, so that pieces gain from being drawn in threads."""

    classes = 0
    """If it is conditional. Its `draw` and `log_prob` then take a `context`: see `gensweep.samplers.context`."""

    def draw(self, random: Streams, n: int) -> Tensor:
        """(members, dim, n)"""
        raise NotImplementedError

    def log_prob(self, x: Tensor) -> Tensor:
        """(members, dim, n) -> (members, n)"""
        raise NotImplementedError(f"A {type(self).__name__} has no density that can be evaluated.")

    def has_density(self) -> bool:
        return type(self).log_prob is not Sampler.log_prob

    @torch.no_grad()
    def sample(self, random: Streams, n: int, context: Tensor | None = None) -> Tensor:
        """Like `draw`, but (members, n, dim), on the CPU and in pieces of bounded size."""
        piece, drawn = max(256, min(4096, CELLS_AT_ONCE // self.dim)), []
        for done in range(0, n, piece):
            given = [] if context is None else [context[..., done : done + piece]]
            drawn.append(self.draw(random, min(piece, n - done), *given).mT.cpu())
        return torch.cat(drawn, dim=1)


def standard_normal_log_prob(z: Tensor) -> Tensor:
    """Over the next-to-last axis."""
    return -0.5 * (z.square().sum(dim=-2) + z.shape[-2] * math.log(2 * math.pi))
