"""Whole commands on a GPU. They run only with `pytest --gpu`."""

import json
import math

import numpy as np
import pytest
import torch

import gensweep
from gensweep.cli import main
from gensweep.runs import checkpoints
from gensweep.runs.compose import compose_jobs
from gensweep.runs.loaders import Blocks
from gensweep.runs.machine import training_on
from gensweep.runs.pool import Local
from gensweep.runs.sweep import Plan
from gensweep.runs.training import Preparation
from gensweep.store import Sweep

pytestmark = pytest.mark.gpu
QUICK = ["trainer.accelerator=gpu", "dataset=moons", "dataset.rows=1000", "score.rows=500"]
DROPOUT = ["generator._target_=own.generator", "discriminator._target_=test_gpu.dropping"]


def dropping(shape):
    return torch.nn.Sequential(torch.nn.Linear(shape[0], 16), torch.nn.Dropout(0.5), torch.nn.Linear(16, 1))


def record(folder, row):
    return json.loads((folder / row["run"] / "run.json").read_text())


def test_every_family_trains_there_and_is_scored_as_a_cpu_scores_it(train, tmp_path):
    rows = train(tmp_path, "-m", *QUICK, "model=gan,wgan,realnvp,spline,flow_matching,gmm,trees", "size=1", "steps=300")
    assert [row["status"] for row in rows] == ["ok"] * 7
    assert not [note for row in rows for note in record(tmp_path, row)["notes"]]
    assert {record(tmp_path, row)["device"] for row in rows if row["model"] != "trees"} == {"cuda"}
    main(["score", str(tmp_path), "workers=2"])
    for row in rows:
        assert record(tmp_path, row)["scores"]["kl"] == pytest.approx(float(row["kl"]), abs=0.01)
        assert np.isfinite(gensweep.load(tmp_path / row["run"]).sample(10)).all()


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("model", ["gan", "realnvp"])
def test_the_default_recipe_fits(train, tmp_path, model, precision):
    words = [f"model={model}", f"trainer.precision={precision}", "dataset=moons", "trainer.accelerator=gpu"]
    (row,) = train(tmp_path, *words)
    assert abs(float(row["kl"])) < 0.2


@pytest.mark.parametrize(
    "words",
    [
        ["generator=conv", "discriminator=conv", "conditional=true"],
        ["model=realnvp_conv"],
        ["model=realnvp", "callbacks=early_stopping", "logger=csv"],
    ],
)
def test_image_models_train_there(train, tmp_path, digits, words):
    data = ["dataset=mnist16", f"dataset.root={digits}", "size=1", "steps=30", "batch_size=32", "score.rows=100"]
    (row,) = train(tmp_path, "trainer.accelerator=gpu", *data, *words)
    assert math.isfinite(float(row["kl"]))
    assert not record(tmp_path, row)["notes"]


@pytest.mark.parametrize("words", [["model=realnvp"], DROPOUT])
def test_an_interrupted_run_ends_as_an_undisturbed_one(train, tmp_path, monkeypatch, words):
    def interrupt(saver, trainer, ended, really=checkpoints.Checkpoints._save_if_due):
        if saver.model.steps_done == 1500:
            saver.stop.set(15)
        really(saver, trainer, ended)

    words = [*QUICK, *words, "size=1", "steps=3000"]
    (whole,) = train(tmp_path / "whole", *words)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(checkpoints.Checkpoints, "_save_if_due", interrupt)
        train(tmp_path / "resumed", *words)
    (resumed,) = train(tmp_path / "resumed", *words)
    assert resumed["kl"] == whole["kl"]


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("model", ["gan", "realnvp", "spline", "flow_matching"])
def test_a_block_of_steps_never_waits_for_the_gpu(tmp_path, model, fused):
    common = [*QUICK, f"model={model}", f"trainer.fused={fused}", "steps=100", "workers=1"]
    jobs = compose_jobs([[*common, f"seed={k % 2}", f"dataset.seed={k // 2}"] for k in range(3)])
    plan = Plan(jobs, Sweep(tmp_path), Local())
    with training_on(0):
        preparation = Preparation(plan.stacks[0], plan.datasets, 1, 0)
        model = preparation.model.cuda()
        model.configure_optimizers()
        preparation.on_train_start(None, model)
        first, second = Blocks(model, plan.stacks[0], plan.datasets)
        model.training_step(first)
        torch.cuda.set_sync_debug_mode("error")
        try:
            losses = model.training_step(second)["losses"]
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert all(loss.isfinite().all() for loss in losses.values())
