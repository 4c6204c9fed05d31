"""Batches for a stack whose members may have different datasets."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from gensweep.data.scaling import Scaling
from gensweep.stack.streams import Streams

GATHERED = 2**16
"""Cells gathered for a member at a time."""


class Rows:
    """One split in a model's units, ready to be drawn from.

    Args:
        context: Further columns for each row, which are handed on as they are.
    """

    def __init__(self, rows: np.ndarray, scaling: Scaling, like: Tensor, context: np.ndarray | None = None) -> None:
        self.context = None if context is None else torch.as_tensor(context, device=like.device)
        low, width = scaling.cells(rows)
        self.low = torch.as_tensor(low).to(like)
        self.width = None if width is None else torch.as_tensor(width).to(like).expand_as(self.low)
        self.link = scaling.link

    def __len__(self) -> int:
        return len(self.low)

    def take(self, places: Tensor, noise: Streams) -> Tensor:
        """The rows at `places` (..., batch), as (..., dim, batch)."""
        flat = places.flatten().to(self.low.device)
        rows = self.low.index_select(0, flat)
        if self.width is not None:
            rows = self.link(rows.addcmul_(self.width.index_select(0, flat), noise.uniform(*rows.shape)[0]))
        if self.context is not None:
            rows = torch.cat([rows, self.context.index_select(0, flat).to(rows)], dim=1)
        return rows.unflatten(0, places.shape).mT.contiguous()


def _for_members(drawn: dict[tuple[Rows, int], Tensor], members: Sequence[tuple[Rows, int]]) -> Tensor:
    """Put a member axis before (dim, batch), without a copy if all members share their rows."""
    if len(drawn) > 1:
        return torch.stack([drawn[member] for member in members], dim=-3)
    only = drawn[members[0]]
    return only.unsqueeze(-3).expand(*only.shape[:-2], len(members), -1, -1)


def batches(members: Sequence[tuple[Rows, int]], size: int, block: int, steps: int) -> Iterator[Tensor]:
    """One block's batches (members, dim, size), drawn with replacement. A member is its rows and its seed."""
    like = members[0][0].low
    noise = {member: Streams([member[1]], "cells", block, like) for member in dict.fromkeys(members)}
    order = {member: np.random.default_rng([member[1], block]) for member in noise}
    ahead = max(1, GATHERED // (size * like.shape[1]))
    for first in range(0, steps, ahead):
        shape = min(ahead, steps - first), size
        drawn = {m: m[0].take(torch.from_numpy(order[m].integers(len(m[0]), size=shape)), noise[m]) for m in noise}
        yield from _for_members(drawn, members)


def leading_rows(members: Sequence[tuple[Rows, int]], size: int) -> Tensor:
    """Each member's first `size` rows, repeated if there are fewer, with the same noise at every call."""
    drawn = {
        (rows, seed): rows.take(torch.arange(size) % len(rows), Streams([seed], "leading rows", like=rows.low))
        for rows, seed in dict.fromkeys(members)
    }
    return _for_members(drawn, members)
