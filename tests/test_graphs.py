"""A replayed step against the same step taken in Python. On a CPU, a list of torch's operations plays the graph."""

import random
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gensweep.models.realnvp.model import RealNVP
from gensweep.runs import graphs
from gensweep.runs.compose import compose_jobs
from gensweep.runs.loaders import Blocks
from gensweep.runs.machine import training_on
from gensweep.runs.plan import model_for
from gensweep.runs.pool import Local
from gensweep.runs.sweep import Plan
from gensweep.stack.tape import per_step
from gensweep.store import Sweep

STEPS = 56


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.overwritten += [(x, x.clone()) for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        self.calls.append((operation, args, kwargs or {}, operation(*args, **kwargs or {})))
        return self.calls[-1][-1]

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, results in self.calls:
            if not (operation.is_view or torch.Tag.inplace_view in operation.tags):
                for old, new in zip(tree_leaves(results), tree_leaves(operation(*args, **kwargs)), strict=True):
                    if isinstance(old, torch.Tensor):
                        old.data.copy_(new)


def capture_on_the_cpu(step, pool):
    with Operations() as operations:
        losses = step()
    for tensor, value in reversed(operations.overwritten):
        if not torch.equal(tensor, value):
            tensor.data.copy_(value)
    return SimpleNamespace(replay=operations.replay, pool=lambda: None), losses


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(graphs, "_capture", capture_on_the_cpu)
        monkeypatch.setattr(graphs, "_noting_synchronisation", nullcontext)
    with training_on(None if request.param == "cpu" else 0):
        yield request.param


def trained(folder, device, words, replayed):
    """The weights, their EMA, the losses and the readings; the steps taken in Python; and any refusal."""
    common = ["size=1", f"steps={STEPS}", "batch_size=33", "dataset=moons", "dataset.rows=300", "workers=1", *words]
    common += ["trainer.precision=64-true", "trainer.accelerator=cpu"]
    members = [(0, 3e-4), (0, 1e-4), (1, 3e-4)]
    plan = Plan(compose_jobs([[*common, f"seed={s}", f"lr.level={r}"] for s, r in members]), Sweep(folder), Local())
    stack, taken, refusals = plan.stacks[0], [], []
    model = model_for(stack.runs, stack.runs[0], [plan.datasets[run.data] for run in stack.runs]).to(device)
    model.configure_optimizers()
    if replayed:
        model.take_step = graphs.Graphs(model, refusals.append)
        model.take_step.plain_step = lambda batch, step=model.take_step.plain_step: taken.append(1) or step(batch)
    seen = []
    for block in Blocks(model, stack, plan.datasets):
        model.measure_gradients()
        seen += model.training_step(block)["losses"].values()
    rates = {tag: values for tag, values in model.readings().items() if "/lr/" in tag}
    return (model.state_dict(), model.ema, seen, rates), len(taken), refusals


@pytest.mark.parametrize(
    "words",
    [
        ["model=gan"],
        ["model=gan", "model.clusters=3", "model.pack=2", "model.dropout=0.2", "optimizer=adamw"],
        ["model=wgan", "optimizer=rmsprop"],
        ["model=r3gan"],
        ["model=realnvp", "dataset.dim=4"],
        ["model=spline", "optimizer=sgd"],
        ["model=flow_matching"],
        ["model=gan", "generator._target_=own.normalised_generator", "discriminator._target_=test_graphs.Critic"],
    ],
    ids=" ".join,
)
def test_replayed_steps_train_as_steps_in_python_do(tmp_path, device, words):
    expected, _, _ = trained(tmp_path, device, words, replayed=False)
    found, in_python, refusals = trained(tmp_path, device, words, replayed=True)
    assert not refusals
    assert in_python < STEPS / 3
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-7)


class Critic(nn.Module):
    def __init__(self, shape, habit=None):
        super().__init__()
        self.layer, self.habit, self.calls = nn.Linear(shape[0], 1, bias=False), habit, 0

    def forward(self, x):
        if self.habit == "counts":
            self.calls += 1
            x = x * min(1, self.calls / 100)
        if self.habit == "tosses" and random.random() < 0:
            x = -x
        if self.habit == "branches" and x.abs().max() > 1e6:
            x = x / 1e6
        return self.layer(x)


class Annealed(RealNVP):
    def loss(self, real):
        return super().loss(real * (1 if self.progress < 0.5 else 2))


class AnnealedOnTheTape(RealNVP):
    def loss(self, real):
        return super().loss(real * per_step(lambda: 1.0 if self.progress < 0.5 else 2.0))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["model=realnvp", "model._target_=test_graphs.Annealed"], "progress"),
        (["model=realnvp", "model._target_=test_graphs.AnnealedOnTheTape"], None),
        (["model=realnvp", "optimizer._target_=torch.optim.NAdam"], "no stacked form"),
        (["discriminator._target_=test_graphs.Critic", "+discriminator.habit=counts"], "attribute"),
        (["discriminator._target_=test_graphs.Critic", "+discriminator.habit=tosses"], "random numbers"),
        (["discriminator._target_=test_graphs.Critic", "+discriminator.habit=branches"], "between the CPU and the GPU"),
    ],
)
def test_a_step_that_a_replay_would_get_wrong_stays_in_python(tmp_path, device, words, reason):
    if device == "cpu" and "GPU" in (reason or ""):
        pytest.skip("Only a GPU can tell.")
    expected, _, _ = trained(tmp_path, device, words, replayed=False)
    found, in_python, refusals = trained(tmp_path, device, words, replayed=True)
    assert [reason in refusal for refusal in refusals] == [True] * bool(reason)
    assert (in_python == STEPS) == bool(reason)
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-7)
