"""A conditional model's context: each row's class, one-hot, as (members, classes, batch)."""

import torch
from torch import Tensor

from gensweep.stack.streams import Streams


def with_context(x: Tensor, context: Tensor | None) -> Tensor:
    """As further rows of x (members, features, batch)."""
    return x if context is None else torch.cat([x.expand(len(context), -1, -1), context.to(x)], dim=1)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """(..., batch) -> (..., classes, batch)"""
    return labels.unsqueeze(-2) == torch.arange(classes, device=labels.device).unsqueeze(-1)


def drawn_context(shares: Tensor, random: Streams, n: int) -> Tensor:
    """With each member's classes at its own `shares` (members, classes)."""
    u = random.uniform(n).contiguous()
    return one_hot(torch.searchsorted(shares.to(u).cumsum(dim=1)[:, :-1].contiguous(), u, right=True), shares.shape[1])
