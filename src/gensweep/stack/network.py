"""What a family needs of a network that it is handed."""

import math
from dataclasses import dataclass

from torch import Tensor, nn

from gensweep.stack.streams import Streams


@dataclass(frozen=True)
class Stacking:
    """How far something can be stacked.

    Attributes:
        note: How it trains and why, for the plan to say. Nothing for what is built in.
        alone: It trains one to a worker.
        one_seed: It shares a stack only with runs of the same seed.
    """

    note: str = ""
    alone: bool = False
    one_seed: bool = False


class Network(nn.Module):
    """A stack of networks. One that is not built in is wrapped by `gensweep.stack.modules`.

    Attributes:
        bounds: The range of its outputs.
        pure: In evaluation mode, a row's output depends on that row and the weights alone, and so it does in training
            but for dropout. BatchNorm, for one, breaks this.
    """

    bounds = (-math.inf, math.inf)
    pure = False

    def forward(self, x: Tensor, random: Streams) -> Tensor:
        """(members, inputs, batch) -> (members, outputs, batch)"""
        raise NotImplementedError
