"""RealNVP for images: convolutional and multi-scale (Dinh, Sohl-Dickstein and Bengio 2017, section 3.6).

It is an ordinary LightningModule, and takes the same path as a user's own.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.errors import one_of, positive, require, whole
from gensweep.models.base import SCHEDULES

LEVELS = 256
MOST_SCALES = 3
EDGE = 1e-6
"""How far a share is kept from 0 and 1, where Φ⁻¹ is infinite."""
LOG_UNIFORM_SHARE = -50.0
"""Of uniform noise in the density: too little ever to be drawn, yet no image then costs much over 8 bits a value."""


def normal_log_prob(z: Tensor) -> Tensor:
    return -0.5 * (z.square() + math.log(2 * math.pi)).flatten(1).sum(dim=1)


class Levels(nn.Module):
    """z = Φ⁻¹(F(x)) for each dequantised pixel, where F gives each of the 256 levels a learned share of [0, 1].

    It takes the place of the paper's logit. That turns the noise on a black pixel into an exponential tail with a sharp
    edge, which affine layers are slow to undo.
    """

    RATE = 10
    """The logits are stored divided by this, and so learn that much faster."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(LEVELS))

    def _cells(self) -> tuple[Tensor, Tensor]:
        """Where each level's share starts, and its size. In float64: the last ones are small, and start near 1."""
        shares = (1 - 2 * EDGE) * (self.RATE * self.logits.double()).softmax(dim=0)
        return EDGE + shares.cumsum(dim=0) - shares, shares

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        position = ((x + 1) * (LEVELS - 1) / 2 + 0.5).clamp(0, LEVELS)
        level = position.long().clamp(max=LEVELS - 1)
        start, share = (values.index_select(0, level.flatten()).view_as(x) for values in self._cells())
        z = torch.special.ndtri(start + share * (position - level)).to(x.dtype)
        return z, (share.to(x.dtype) * (LEVELS - 1) / 2).log().flatten(1).sum(dim=1) - normal_log_prob(z)

    def inverse(self, z: Tensor) -> Tensor:
        (starts, shares), u = self._cells(), torch.special.ndtr(z.double()).clamp(EDGE, 1 - EDGE).contiguous()
        level = (torch.searchsorted(starts, u, right=True) - 1).clamp(0, LEVELS - 1)
        return ((level + (u - starts[level]) / shares[level] - 0.5) * 2 / (LEVELS - 1) - 1).to(z.dtype)


class Coupling(nn.Module):
    """z = (x + t(given)) exp s(given) for one half of the channels, given the other. It starts as the identity."""

    order: Tensor

    def __init__(self, order: Tensor, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("order", order)
        last = nn.Conv2d(width, len(order), 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.first = nn.Conv2d(len(order) // 2, width, 3, padding=1)
        self.label = nn.Embedding(classes, width) if classes else None
        self.rest = nn.Sequential(nn.SiLU(), nn.Conv2d(width, width, 3, padding=1), nn.SiLU(), last)

    def _log_scale_and_shift(self, given: Tensor, label: Tensor | None) -> tuple[Tensor, Tensor]:
        h = self.first(given.contiguous(memory_format=torch.channels_last))
        h = self.rest(h + self.label(label)[..., None, None] if self.label else h)
        s, t = h.contiguous().to(given.dtype).chunk(2, dim=1)  # In bfloat16, exp s would not match the log-determinant.
        return 2 * (s / 2).tanh(), t

    def forward(self, x: Tensor, label: Tensor | None) -> tuple[Tensor, Tensor]:
        given, changed = x.index_select(1, self.order).chunk(2, dim=1)
        log_scale, shift = self._log_scale_and_shift(given, label)
        return torch.cat([given, (changed + shift) * log_scale.exp()], dim=1), log_scale.flatten(1).sum(dim=1)

    def inverse(self, z: Tensor, label: Tensor | None) -> Tensor:
        given, changed = z.chunk(2, dim=1)
        log_scale, shift = self._log_scale_and_shift(given, label)
        return torch.cat([given, changed * (-log_scale).exp() - shift], dim=1).index_select(1, self.order.argsort())


def _orders(channels: int, couplings: int) -> list[Tensor]:
    """The halves take turns. The first are those of a checkerboard, and each later pair of layers has new ones."""
    corners = torch.arange(channels).view(-1, 4)  # Squeezing lays a 2 × 2 block out as four channels.
    checkerboard = torch.cat([corners[:, [0, 3]].flatten(), corners[:, [1, 2]].flatten()])
    swap = torch.arange(channels).roll(channels // 2)
    return [swap if k % 2 else torch.randperm(channels) if k else checkerboard for k in range(couplings)]


class ConvRealNVP(LightningModule):
    """Each scale squeezes 2 × 2 blocks into channels, couples them, and leaves half of them as finished noise.

    Args:
        width: The channels of the couplings' networks at the first scale. Each later one has half as many again.
        couplings: At each scale.
        optimizer: Called with the parameters.
        schedule, clip: As in the other families.
    """

    ladder = tuple(
        {"width": width, "couplings": couplings} for width, couplings in ((8, 2), (16, 4), (32, 6), (48, 8), (96, 12))
    )

    def __init__(
        self,
        shape: Sequence[int],
        width: int,
        couplings: int,
        optimizer: Callable[..., torch.optim.Optimizer],
        schedule: str = "cosine",
        clip: float = 1,
        classes: int = 0,
    ) -> None:
        super().__init__()
        require(len(shape) == 3, "realnvp_conv is for images. Use model=realnvp.")
        require(shape[1] % 2 == shape[2] % 2 == 0, f"realnvp_conv needs even sides, not {shape[1]} × {shape[2]}.")
        whole("model.width", width)
        whole("model.couplings", couplings)
        one_of("model.schedule", schedule, SCHEDULES)
        positive("model.clip", clip)
        self.shape, self.make_optimizer, self.schedule, self.clip = tuple(shape), optimizer, schedule, clip
        count = max(k for k in range(MOST_SCALES + 1) if shape[1] % 2**k == shape[2] % 2**k == 0)
        self.levels = Levels()
        self.scales: Any = nn.ModuleList(
            nn.ModuleList(
                Coupling(order, width * (2 + k) // 2, classes) for order in _orders(shape[0] * 2 ** (k + 2), couplings)
            )
            for k in range(count)
        )

    def forward(self, x: Tensor, label: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """x (batch, *shape) -> z (batch, dim) and log |det dz/dx| (batch,)."""
        (x, log_determinant), finished = self.levels(x), []
        for scale in self.scales:
            x = F.pixel_unshuffle(x, 2)
            for coupling in scale:
                x, term = coupling(x, label)
                log_determinant = log_determinant + term
            x, z = x.chunk(2, dim=1)
            finished.append(z.flatten(1))
        return torch.cat([*finished, x.flatten(1)], dim=1), log_determinant

    def inverse(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        sizes = [z.shape[1] // 2**k for k in (*range(1, len(self.scales) + 1), len(self.scales))]
        *finished, x = z.split(sizes, dim=1)
        for k in reversed(range(len(self.scales))):
            shape = len(z), -1, self.shape[1] // 2 ** (k + 1), self.shape[2] // 2 ** (k + 1)
            x = torch.cat([x.reshape(shape), finished[k].reshape(shape)], dim=1)
            for coupling in reversed(self.scales[k]):
                x = coupling.inverse(x, label)
            x = F.pixel_shuffle(x, 2)
        return self.levels.inverse(x)

    def _flow_log_prob(self, x: Tensor, label: Tensor | None = None) -> Tensor:
        z, log_determinant = self(x, label)
        return normal_log_prob(z) + log_determinant

    def log_prob(self, x: Tensor, label: Tensor | None = None) -> Tensor:
        """On an image unlike any that it has seen, the couplings' scales compound, and one such would swamp a mean."""
        uniform = LOG_UNIFORM_SHARE - math.prod(self.shape) * math.log(2 * LEVELS / (LEVELS - 1))
        flow = self._flow_log_prob(x, label).nan_to_num(nan=-math.inf)
        return torch.logaddexp(flow, torch.full_like(flow, uniform))

    def sample(self, n: int, label: Tensor | None = None) -> Tensor:
        return self.inverse(torch.randn(n, math.prod(self.shape)).to(self.levels.logits), label)

    def training_step(self, batch: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        """The loss is in bits per dimension."""
        nats = (self._flow_log_prob(batch) if isinstance(batch, Tensor) else self._flow_log_prob(*batch)).mean()
        return -(nats / math.prod(self.shape) + math.log(2 / (LEVELS - 1))) / math.log(2)

    def configure_optimizers(self) -> Any:
        optimizer, steps = self.make_optimizer(self.parameters()), self.trainer.estimated_stepping_batches
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: SCHEDULES[self.schedule](step / steps))
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def configure_gradient_clipping(self, optimizer: torch.optim.Optimizer, *_: Any, **__: Any) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), self.clip)
