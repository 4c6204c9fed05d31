"""Wide layers' products by NumPy's BLAS. On AMD processors with AVX-512, torch's own runs at half its rate."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


class _Product(torch.autograd.Function):
    """Its derivatives are products too, so it can be differentiated twice."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        product = a.new_empty(*a.shape[:-1], b.shape[-1])
        with np.errstate(all="ignore"):  # A member that diverges is reported by its loss.
            multiply = np.multiply if a.shape[-1] == 1 else np.matmul  # matmul is slow at an outer product.
            multiply(a.numpy(force=True), b.numpy(force=True), out=product.numpy())
        return product

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), dy = ctx.saved_tensors, dy.contiguous()
        pairs = zip(((dy, b.mT), (a.mT, dy)), ctx.needs_input_grad, strict=True)
        return tuple(_Product.apply(*pair) if needed else None for pair, needed in pairs)


def baddbmm(bias: Tensor, matrices: Tensor, x: Tensor) -> Tensor:
    return _Product.apply(matrices, x.contiguous()).add_(bias)
