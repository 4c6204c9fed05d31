"""log(1 + eˣ). On a CPU, torch's own spends a sixth of a small GAN's step in `log1p`."""

from typing import Any

import torch
from torch import Tensor


class _Softplus(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.relu().sub_(x.abs().sigmoid_().log_())

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        return dy * ctx.saved_tensors[0].sigmoid()


softplus = _Softplus.apply
