"""The default recipe's parts have the values that they claim, and an edit to the source takes effect."""

import json
import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_models import batches_for, flow, members
from torch.nn import functional as F

import gensweep
from gensweep.data.synthetic import planar
from gensweep.models.base import Block
from gensweep.models.objectives import Logistic
from gensweep.models.realnvp.network import AffineLayer
from gensweep.models.regularisers import Regularisers
from gensweep.stack import mlp
from gensweep.stack.streams import Streams

QUICK = ["size=1", "dataset=moons", "score.rows=200", "trainer.checks=0"]


@pytest.mark.parametrize(
    ("schedule", "torchs"),
    [
        ("cosine", lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)),
        ("linear", lambda optimizer: torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 200)),
    ],
)
def test_a_schedule_is_torchs_but_for_the_warm_up(schedule, torchs):
    model = flow(members(steps=200, rates=[(0.1, 0.1)]), optimizer=torch.optim.SGD, schedule=schedule).double()
    (ours,), stock = model.configure_optimizers(), torch.optim.SGD([torch.zeros(1)], 0.1)
    model.gradients["loss"] = lambda optimizer, real: (real.mean(dim=(1, 2)), torch.ones_like(optimizer.weights))
    scheduler = torchs(stock)
    for step, batch in enumerate(batches_for(model.members)):
        before = ours.weights[0, 0].item()
        model.training_step(Block(0, [batch]))
        warm_up = min(1, 0.01 + step / 6) if schedule == "cosine" else 1
        assert before - ours.weights[0, 0].item() == pytest.approx(warm_up * scheduler.get_last_lr()[0], abs=1e-12)
        stock.step()
        scheduler.step()


def test_the_weight_average_is_a_plain_mean_at_first_and_then_torchs_ema():
    model = flow(members(steps=40), average=0.25).double()
    (optimizer,), history = model.configure_optimizers(), []
    for batch in batches_for(model.members):
        model.training_step(Block(0, [batch]))
        history.append(optimizer.weights.clone())
    expected, update = torch.stack(history[:10]).mean(dim=0), torch.optim.swa_utils.get_ema_avg_fn(0.9)
    for weights in history[10:]:
        expected = update(expected, weights, None)
    with model.evaluating():
        torch.testing.assert_close(optimizer.weights, expected)
    assert torch.equal(optimizer.weights, history[-1])


def test_keep_best_ends_with_the_weights_that_were_best_on_validation_rows(train, tmp_path):
    def nats(name, *words):
        common = "model=realnvp size=3 dataset=moons dataset.rows=20 model.schedule=constant model.average=0"
        train(tmp_path / name, *common.split(), *QUICK[2:], "batch_size=32", *words)
        return gensweep.load(tmp_path / name).log_prob(planar("moons", noise=0.1).validation).mean()

    along = [nats(f"{steps}", f"steps={steps}", "model.keep_best=false") for steps in (50, 100, 150)]
    assert along[-1] < max(along) - 0.5  # Twenty rows are soon overfitted.
    assert nats("best", "steps=150") == pytest.approx(max(along), abs=1e-4)


@pytest.mark.parametrize("progress", [0, 0.3, 1])
def test_instance_noise_fades_to_a_thousandth_with_half_of_the_rows_behind(progress):
    zeros = torch.zeros(1, 400, 4000)
    noise, random = Regularisers(instance_noise=2), Streams([0], "test")
    (real, sd), (fake, _) = (
        noise.with_instance_noise(zeros, progress, torch.tensor(math.log(1e-3)), random) for _ in range(2)
    )
    torch.testing.assert_close(real.std(dim=1, keepdim=True), sd, rtol=0.2, atol=0)
    for noisy in (real, fake):
        faded = (noisy[0].std(dim=0) / 2).log().numpy() / math.log(1e-3)
        expected = progress * np.array([0.2, 0.6, 1, 1])  # min(2 U, 1) of the way, for a uniform U.
        assert np.quantile(faded, [0.1, 0.3, 0.6, 0.8]) == pytest.approx(expected, abs=0.04)
    assert not torch.equal(real, fake)


def smoothed_labels(self, real, fake):
    return 0.9 * F.softplus(-real) + 0.1 * F.softplus(real) + F.softplus(fake)


def shift_only(self, x, given):
    log_scale, shift = self._log_scale_and_shift(given)
    return x + shift, 0 * log_scale


@pytest.mark.parametrize(
    ("model", "edit"),
    [
        ("gan", lambda patch: patch.setattr(Logistic, "discriminator", smoothed_labels)),
        ("gan", lambda patch: patch.setattr(Logistic, "generator", lambda self, fake: -F.softplus(fake))),
        ("realnvp", lambda patch: patch.setattr(AffineLayer, "forward", shift_only)),
        ("realnvp", lambda patch: patch.setitem(mlp.ACTIVATIONS, "silu", F.gelu)),
    ],
    ids=["discriminator's loss", "generator's loss", "coupling layer", "activation"],
)
def test_an_edit_changes_training_as_it_would_without_kernels(train, tmp_path, monkeypatch, model, edit):
    def trained(name, *words):
        (row,) = train(tmp_path / name, f"model={model}", "steps=12", *QUICK, *words)
        stored = load_file(tmp_path / name / row["run"] / "weights.safetensors")
        notes = json.loads((tmp_path / name / row["run"] / "run.json").read_text())["notes"]
        return torch.cat([value.flatten() for key, value in stored.items() if key.startswith("sampler")]), notes

    original, notes = trained("original")
    assert not notes
    edit(monkeypatch)
    (edited, _), (by_autograd, _) = trained("edited"), trained("autograd", "trainer.fused=false")
    assert (edited - by_autograd).norm() < 0.05 * (edited - original).norm()


def test_tensorboard_gets_rates_gradient_norms_true_times_and_pictures_over_time(train, tmp_path):
    (row,) = train(tmp_path, "size=1", "steps=500", "lr.ratio=2:3", "model.schedule=linear", "trainer.checks=5")
    events = EventAccumulator(str(tmp_path / row["run"]), {"images": 0, "scalars": 0}).Reload()
    for point in events.Scalars("training/lr/discriminator"):
        assert point.value == pytest.approx(0.003 * (1 - (point.step - 1) / 500))
    assert len({point.value for point in events.Scalars("training/gradient_norm/generator")}) == 10
    times = [point.wall_time for point in events.Scalars("loss/generator")]
    assert min(np.diff(times)) > 1e-3  # Fifty steps lie between them.
    assert [image.step for image in events.Images("samples")] == [0, 100, 200, 300, 400, 500]
    assert row["run"].startswith("runs/gan1-blobs-seed_0-ratio_2to3-")
