"""The thesis's perceptrons (Gürsu 2023, Table 4.2)."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from gensweep.errors import none_left, one_of, require, whole, within
from gensweep.stack.mlp import MLP
from gensweep.stack.network import Network
from gensweep.stack.streams import Streams
from gensweep.targets import Config, locate

WIDTHS = (
    ([7, 13], [11, 29]),
    ([3, 5, 7, 13], [5, 7, 11, 29]),
    ([14, 26], [22, 58]),
    ([6, 10, 14, 26], [10, 14, 22, 58]),
    ([35, 65], [55, 145]),
    ([15, 25, 35, 65], [25, 35, 55, 145]),
    ([70, 130], [110, 290]),
    ([30, 50, 70, 130], [50, 70, 110, 290]),
    ([105, 165], [165, 435]),
    ([45, 75, 105, 195], [75, 105, 165, 435]),
    ([256, 512, 1024], [1024, 512, 256]),
)
"""The generator's and the discriminator's, for each size."""
FEW_COLUMNS = 16
"""The most for which `auto` gives Fourier features and full covariances."""


def _check_widths(hidden: Any) -> None:
    require(isinstance(hidden, list | tuple), f"A network's widths are {hidden!r}, not a list like [32,32].")
    for width in hidden:
        whole("A layer's width", width)


class Perceptron(Network):
    """
    Args:
        hidden: The hidden widths. With `mirrored`, [7, 13] stands for [7, 13, 7].
        gain, last_gain: The factors on the initial weights of the hidden layers and of the last.
    """

    pure = True

    def __init__(
        self,
        members: int,
        inputs: int,
        outputs: int,
        hidden: Sequence[int],
        mirrored: bool = True,
        activation: str = "leaky_relu",
        gain: float = 1,
        dropout: float = 0,
        last_gain: float = 1,
        **unknown: Any,
    ) -> None:
        super().__init__()
        none_left(type(self).__name__.lower(), unknown)
        _check_widths(hidden)
        within("model.dropout", dropout, 0, 1)
        widths = [*hidden, *hidden[-2::-1]] if mirrored else hidden
        self.mlp = MLP(members, [inputs, *widths, outputs], activation, gain=gain, last_gain=last_gain)
        self.dropout = dropout

    def _drop(self, random: Streams, h: Tensor) -> Tensor:
        return h * ((random.uniform(*h.shape[1:]) >= self.dropout) / (1 - self.dropout))

    def forward(self, x: Tensor, random: Streams) -> Tensor:
        return self.mlp(x, partial(self._drop, random) if self.dropout and self.training else None).squeeze(1)


class Generator(Perceptron):
    """
    Args:
        output: The last activation; `auto` is tanh for images and linear otherwise.
        skip: Add the noise's first coordinates to the layers' output, which then starts at zero.
    """

    ladder = tuple({"hidden": widths} for widths, _ in WIDTHS)

    def __init__(
        self, members: int, latent: int, shape: Sequence[int], output: str = "auto", skip: bool = False, **layers: Any
    ) -> None:
        one_of("model.skip", skip, (True, False))
        super().__init__(members, latent, math.prod(shape), last_gain=0 if skip else 1, **layers)
        self.skip = skip
        one_of("model.output", output, ("auto", "linear", "tanh"))
        self.tanh = output == "tanh" or (output == "auto" and len(shape) > 1)
        if self.tanh:
            self.bounds = (-1.0, 1.0)

    def forward(self, x: Tensor, random: Streams) -> Tensor:
        y = super().forward(x, random)
        if self.skip:
            y = y + F.pad(x, (0, 0, 0, y.shape[1] - x.shape[1]))
        return y.tanh() if self.tanh else y


class Discriminator(Perceptron):
    ladder = tuple({"hidden": widths} for _, widths in WIDTHS)

    def __init__(self, members: int, shape: Sequence[int], **layers: Any) -> None:
        super().__init__(members, math.prod(shape), 1, **layers)


def components_for(generator: Config) -> int:
    """`model.components=auto`: 64 at sizes 1-2, 128 at 3-4, and then 1,024. A user's module gets plain noise."""
    if locate(generator["_target_"]) is not Generator:
        return 0
    _check_widths(generator["hidden"])
    widest = max(generator["hidden"], default=0)
    return 64 if widest < 20 else 128 if widest < 60 else 1024


def octaves_for(discriminator: Config, dim: int) -> int:
    """`model.fourier_features=auto`. A user's module reads the rows themselves.

    On a line, fine waves mostly let the discriminator learn the training rows' noise.
    """
    if locate(discriminator["_target_"]) is not Discriminator or dim > FEW_COLUMNS:
        return 0
    return 2 if dim == 1 else 6
