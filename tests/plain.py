"""Ordinary torch.nn copies of our networks, for tests to compare with."""

import torch
from torch import nn

MODULES = {"relu": nn.ReLU, "leaky_relu": lambda: nn.LeakyReLU(0.2), "tanh": nn.Tanh, "silu": nn.SiLU}


def as_sequential(mlp, member, head=0):
    modules = []
    for matrix, bias in mlp.layers(mlp.weights.detach()):
        linear = nn.Linear(matrix.shape[-1], matrix.shape[-2], dtype=torch.float64)
        linear.load_state_dict({"weight": matrix[member, head], "bias": bias[member, head, :, 0]})
        modules += [linear, MODULES[mlp.activation]()]
    return nn.Sequential(*modules[:-1])
