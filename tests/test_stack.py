"""The stack against plain torch.nn and torch.optim."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plain import as_sequential
from torch import nn

from gensweep.kernels import layers
from gensweep.kernels.door import fuse
from gensweep.kernels.simd import LANES
from gensweep.stack import optimizers
from gensweep.stack.mlp import ACTIVATIONS, MLP
from gensweep.stack.softplus import softplus
from gensweep.stack.streams import Streams


def network(members, widths, activation="silu", heads=1):
    mlp = MLP(members, widths, activation, heads)
    mlp.initialise(Streams(range(members), "weights"), gain=2)
    return mlp


def values_and_gradients(mlp, x, frozen=False):
    x = x.detach().requires_grad_()
    y = mlp.requires_grad_(not frozen)(x)
    upstream = torch.randn(y.shape, generator=torch.Generator().manual_seed(1), dtype=torch.float64).to(y)
    return y, *torch.autograd.grad(y, [x] if frozen else [x, mlp.weights], upstream)


def assert_kernels_match(members, widths, activation, heads, batch, frozen=False, scale=1):
    mlp = network(members, widths, activation, heads)
    x = scale * Streams([0] * members, "x").normal(widths[0], batch)  # One seed, so the member stride is zero.
    expected = values_and_gradients(mlp.double(), x.double(), frozen)
    assert fuse(mlp.float())
    for ours, theirs in zip(values_and_gradients(mlp, x, frozen), expected, strict=True):
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm() + 1e-6


@given(
    members=st.integers(1, 3),
    widths=st.lists(st.integers(1, 19), min_size=2, max_size=5),
    activation=st.sampled_from(list(ACTIVATIONS)),
    heads=st.integers(1, 2),
    batch=st.sampled_from([1, 15, 50, 64, 65, 256, 321, 600]),
    frozen=st.booleans(),
)
def test_kernels_match_the_reference_on_odd_shapes(members, widths, activation, heads, batch, frozen):
    assert_kernels_match(members, widths, activation, heads, batch, frozen)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("room", [0, 2**30])
def test_kernels_match_the_reference_whether_activations_are_kept_or_computed_again(activation, room, monkeypatch):
    monkeypatch.setattr("gensweep.kernels.mlp.CACHED_FLOATS", room)
    assert_kernels_match(2, [5, 47, 45, 3], activation, heads=2, batch=333)


@pytest.mark.parametrize("activation", ["silu", "tanh"])
def test_kernels_match_the_reference_far_into_saturation(activation):
    assert_kernels_match(2, [2, 9, 3], activation, heads=1, batch=200, scale=50)


@pytest.mark.parametrize("lanes", sorted({4, 8, 16} - {LANES}))
def test_kernels_match_the_reference_with_other_processors_registers(tmp_path, lanes):
    # Named and then withdrawn: the kernels take that layout, and LLVM builds it from instructions that we do have.
    features = {4: "", 8: "+avx,-avx", 16: "+avx512f,-avx"}[lanes]
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    code = (
        f"from test_stack import LANES, assert_kernels_match as check; assert LANES == {lanes};"
        "check(2, [3, 9, 6, 2], 'silu', 2, 333); check(2, [5, 67, 45, 3], 'leaky_relu', 1, 300)"
    )
    assert subprocess.run([sys.executable, "-c", code], env=env, cwd=Path(__file__).parent).returncode == 0
    theirs = {index.name.partition("-")[0] for index in tmp_path.rglob("*.nbi")}
    assert theirs
    assert f"layers.{layers.forward.py_func.__qualname__}" not in theirs  # Each processor has its own index.


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_kernels_pass_a_nan_on_and_keep_it_from_other_members(activation):
    mlp = network(2, [2, 5, 3], activation)
    fuse(mlp)
    x = torch.ones(2, 2, 70)
    x[0] = torch.nan
    y, *gradients = values_and_gradients(mlp, x)
    assert y[0].isnan().all()
    assert all(tensor[1].isfinite().all() for tensor in (y, *gradients))


def test_kernels_leave_a_second_derivative_to_autograd_and_refuse_a_wrong_shape():
    def penalty_gradient():
        (gradient,) = torch.autograd.grad(mlp(x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), mlp.weights)

    mlp, x = network(1, [2, 4, 1]), torch.ones(1, 2, 8, requires_grad=True)
    expected = penalty_gradient()
    assert fuse(mlp)
    torch.testing.assert_close(penalty_gradient(), expected)
    with pytest.raises(ValueError, match="shape"):
        mlp(torch.ones(1, 3, 8))


def test_wide_layers_go_through_numpy_with_the_same_first_and_second_derivatives():
    def behaviour(mlp):
        y = mlp(x := Streams([0, 1], "x").normal(3, 9).clone().requires_grad_())
        (dx,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return y, dx, *torch.autograd.grad(dx.square().sum(), mlp.weights)

    expected, wide = behaviour(network(2, [3, 512, 512, 2], heads=2)), network(2, [3, 512, 512, 2], heads=2)
    fuse(wide)
    assert wide.baddbmm is not torch.baddbmm
    torch.testing.assert_close(behaviour(wide), expected, rtol=1e-3, atol=1e-4)


def test_softplus_is_torchs():
    x = torch.tensor([-200, -5, -1e-3, 0, 0.3, 30, 200], requires_grad=True)
    ours, theirs = softplus(x), nn.functional.softplus(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, theirs)))


def test_initial_weights_have_the_spread_of_nn_linear():
    mlp = MLP(3, [400, 300], "relu")
    matrix, _ = next(mlp.layers(mlp.weights.detach()))
    assert matrix.std().item() == pytest.approx(nn.Linear(400, 300).weight.std().item(), rel=0.01)


@pytest.mark.parametrize(
    ("theirs", "members"),
    [
        (partial(torch.optim.Adam, betas=(0.5, 0.99)), 2),
        (partial(torch.optim.AdamW, weight_decay=0.3), 2),
        (torch.optim.SGD, 2),
        (partial(torch.optim.SGD, momentum=0.9), 2),
        (torch.optim.RMSprop, 2),
        (partial(torch.optim.SGD, momentum=0.9, nesterov=True), 1),
        (torch.optim.NAdam, 1),
        (torch.optim.Adafactor, 1),
        (partial(torch.optim.LBFGS, max_iter=1), 1),
    ],
)
@pytest.mark.parametrize("clip", [None, 0.3])
def test_optimizers_follow_torch_optim_at_each_members_own_rate(theirs, members, clip):
    rates, mlp = [2e-2, 1e-3][:members], network(members, [3, 6, 2], "tanh").double()
    plain = [as_sequential(mlp, member) for member in range(members)]
    x = Streams(range(members), "x").normal(3, 20).double()
    optimizer = optimizers.stacked(theirs, mlp.parameters(), rates, clip)
    assert optimizer.stacking.alone == (members == 1)
    for _ in range(15):
        optimizer.step(optimizer.gradient(mlp(x).square().mean(dim=(1, 2, 3))))
    for member, net in enumerate(plain):
        stock = theirs(net.parameters(), lr=rates[member])
        for _ in range(15):
            stock.zero_grad()
            net(x[member].T).square().mean().backward()
            nn.utils.clip_grad_norm_(net.parameters(), clip or torch.inf)
            stock.step(lambda: 0.0)
        torch.testing.assert_close(mlp(x)[member, 0].T, net(x[member].T), rtol=1e-7, atol=1e-10)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5))
def test_a_members_stream_depends_on_its_seed_alone(seeds):
    def draws(streams):
        return torch.cat([draw(7) for _ in range(40) for draw in (streams.normal, streams.uniform)], dim=1)

    for member, seed in enumerate(seeds):
        assert torch.equal(draws(Streams(seeds, "a"))[member], draws(Streams([seed], "a"))[0])
    assert len(draws(Streams(seeds, "a")).unique(dim=0)) == len(set(seeds))
