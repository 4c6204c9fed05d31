"""The one multilayer perceptron, which every family is built from."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.errors import one_of, whole
from gensweep.stack.streams import Streams, initial_streams

LEAK = 0.2
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "leaky_relu": partial(F.leaky_relu, negative_slope=LEAK),
    "tanh": torch.tanh,
    "silu": F.silu,
}


class MLP(nn.Module):
    """Independent perceptrons of one shape: (members, inputs, batch) -> (members, heads, outputs, batch).

    A member's `heads` are separate networks that read the same input, such as a coupling layer's s and t. All of a
    network's weights and biases lie in one row of `weights`. They start as `initialise` draws them.

    >>> MLP(members=3, widths=[2, 7, 1], activation="tanh")(torch.ones(3, 2, 256)).shape
    torch.Size([3, 1, 1, 256])
    """

    baddbmm: Callable[..., Tensor] = staticmethod(torch.baddbmm)
    """`gensweep.kernels.door` may put a quicker one in its place."""

    def __init__(
        self,
        members: int,
        widths: Sequence[int],
        activation: str,
        heads: int = 1,
        gain: float = 1,
        last_gain: float = 1,
    ) -> None:
        super().__init__()
        one_of("activation", activation, ACTIVATIONS)
        for width in widths:
            whole("A layer's width", width)
        self.widths, self.activation = tuple(widths), activation
        self.sizes = [size for n_in, n_out in pairwise(widths) for size in (n_out * n_in, n_out)]
        self.weights = nn.Parameter(torch.zeros(members, heads, sum(self.sizes)))
        # For an optimizer that treats a matrix as a matrix.
        shapes = [shape for n_in, n_out in pairwise(widths) for shape in ((n_out, n_in), (n_out,))]
        self.weights.shapes = shapes * heads  # type: ignore[attr-defined]
        self.initialise(initial_streams(members), gain, last_gain)

    def layers(self, weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each layer's matrices (members, heads, out, in) and biases (members, heads, out, 1), as views."""
        parts = weights.split(self.sizes, dim=-1)
        for matrix, bias, (n_in, n_out) in zip(parts[::2], parts[1::2], pairwise(self.widths), strict=True):
            yield matrix.unflatten(-1, (n_out, n_in)), bias.unsqueeze(-1)

    @torch.no_grad()
    def initialise(self, streams: Streams, gain: float = 1.0, last_gain: float = 1.0) -> None:
        """Draw from U(-1, 1) / √inputs, as `nn.Linear` does, times a gain on the matrices."""
        self.weights.copy_(2 * streams.uniform(*self.weights.shape[1:]) - 1)
        for depth, (matrix, bias) in enumerate(self.layers(self.weights), start=2):
            bound, last = matrix.shape[-1] ** -0.5, depth == len(self.widths)
            matrix.mul_(bound * (last_gain if last else gain))
            bias.mul_(bound * (last_gain if last else 1))

    def forward(self, x: Tensor, dropout: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        members, heads, _ = self.weights.shape
        h = x if heads == 1 else x.repeat_interleave(heads, dim=0)
        for depth, (matrix, bias) in enumerate(self.layers(self.weights)):
            if depth:
                h = ACTIVATIONS[self.activation](h)
                if dropout:
                    h = dropout(h.unflatten(0, (members, heads))).flatten(0, 1)
            h = self.baddbmm(bias.flatten(0, 1), matrix.flatten(0, 1), h)
        return h.unflatten(0, (members, heads)).to(x.dtype)
