"""A user's own modules, LightningModules, optimizers, callbacks and loggers."""

import json
import subprocess
import sys

import numpy as np
import own
import pandas as pd
import pytest
import torch
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_models import batches_for, fit, gan, members
from torch.nn import functional as F

import gensweep
from gensweep.cli import main
from gensweep.data.synthetic import planar
from gensweep.errors import InputError
from gensweep.runs.compose import compose_jobs
from gensweep.runs.plan import Resources, Shape, partition
from gensweep.runs.settings import run_of
from gensweep.stack.streams import Streams

QUICK = ["dataset=moons", "dataset.rows=500", "score.rows=200", "trainer.checks=2"]
NETWORKS = ["generator._target_=own.generator", "discriminator._target_=own.Discriminator"]
GAUSSIAN = ["model._target_=own.Gaussian", "+model.optimizer=${optimizer}", "scaling=none", "lr.level=0.05", *QUICK]


def own_gan(who, generator="generator", extra=None, **more):
    networks = {
        "generator": {"_target_": f"own.{generator}"},
        "discriminator": {"_target_": "own.Discriminator", "extra": extra},
    }
    return gan(who, **networks, **more).double()


@pytest.mark.parametrize(
    ("extra", "stacks", "reason"),
    [
        (None, [4], "stacked by torch.func."),
        ("dropout", [2, 2], "a seed at a time"),
        ("unregistered", [2, 2], "a seed at a time"),
        ("spectral", [1] * 4, "one run to a worker"),
        ("branching", [1] * 4, "data-dependent control flow"),
    ],
)
def test_the_plan_says_how_modules_train_and_why(extra, stacks, reason):
    words = [*NETWORKS, f"+discriminator.extra={extra or 'null'}"]
    jobs = compose_jobs([[*words, f"seed={seed}", f"lr.level={level}"] for seed in (0, 1) for level in (0.1, 0.2)])
    runs = [run_of(job, planar("uniform", rows=100)) for job in jobs]
    shape = Shape.of(runs[0])
    assert reason in " ".join(shape.notes)
    assert [len(stack.runs) for stack in partition(runs, {runs[0].shape: shape}, Resources(1, 1e9))] == stacks


@pytest.mark.parametrize("generator", ["generator", "normalised_generator"])
@pytest.mark.parametrize("seeds", [(3,), (3, 4)])
def test_a_users_modules_follow_a_plain_loop_stacked_or_not(generator, seeds):
    def copy_of(network, make, member):
        state = {
            name: value[member] if len(seeds) > 1 else value for name, value in network.module.state_dict().items()
        }
        make.double().load_state_dict(state)
        return make

    who = members(seeds=seeds, rates=[(1e-3, 3e-3), (2e-2, 1e-2)][: len(seeds)])
    model, data = own_gan(who, generator, generator_optimizer=torch.optim.SGD), batches_for(who)
    plain = [
        (
            copy_of(model.generator.network, getattr(own, generator)(1, (2,)), m),
            copy_of(model.discriminator.network, own.Discriminator((2,)), m),
        )
        for m in range(len(seeds))
    ]
    fit(model, data)
    for m, (G, D) in enumerate(plain):
        g, d = torch.optim.SGD(G.parameters(), who.rates[m][0]), torch.optim.Adam(D.parameters(), who.rates[m][1])
        random = Streams([seeds[m]], "training")
        for batch in data:
            fake = G(random.normal(1, 32)[0].T.double())
            d.zero_grad()
            (F.softplus(-D(batch[m].T)) + F.softplus(D(fake.detach()))).mean().backward()
            d.step()
            g.zero_grad()
            F.softplus(-D(fake)).mean().backward()
            g.step()
        ours = copy_of(model.generator.network, getattr(own, generator)(1, (2,)), m)
        torch.testing.assert_close(ours.state_dict(), G.state_dict(), rtol=1e-6, atol=1e-8)


def test_a_module_with_dropout_and_a_gradient_penalty_trains_in_a_stack_as_it_does_alone():
    def weights(rates):
        who = members(seeds=[5] * len(rates), rates=rates, steps=6)
        model = fit(own_gan(who, extra="dropout", slope_penalty=1), batches_for(who))
        return model.stacked_optimizers["generator"].weights[-1]

    torch.testing.assert_close(weights([(0.1, 0.1), (0.01, 0.02)]), weights([(0.01, 0.02)]))


def test_a_users_gan_is_counted_stored_and_reported_without_its_code(train, tmp_path, capsys):
    words = ["-m", *NETWORKS, "+discriminator.extra=spare", "model.activation=tanh", "seed=0,1", "steps=60", *QUICK]
    rows, printed = train(tmp_path, *words, "recipe=plain"), capsys.readouterr().out
    counted = [*own.generator(1, (2,)).parameters(), *own.Discriminator((2,), "spare").parameters()]
    assert {row["parameters"] for row in rows} == {str(sum(parameter.numel() for parameter in counted))}
    assert "model.activation has no effect" in printed
    assert "reached discriminator.spare, so" in printed
    model = gensweep.load(run := tmp_path / rows[1]["run"])
    assert (model.sample(5).shape, model.discriminator(np.zeros((3, 2))).shape) == ((5, 2), (3,))
    code = "import sys; from gensweep.cli import main; main(['report', sys.argv[1]]); main(['sample', sys.argv[2]])"
    done = subprocess.run([sys.executable, "-c", code, tmp_path, run], cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "report" / "samples-of-the-best-settings.png").exists()
    assert "--import own" in done.stderr


@pytest.mark.parametrize(
    "target", ["os.system", "builtins.print", "subprocess.Popen", "torch.load", "numpy.load", "this.Zen"]
)
def test_a_stored_network_cannot_name_what_is_not_a_network(train, tmp_path, target):
    (row,) = train(tmp_path, "size=1", "steps=3", "trainer.fused=false", *QUICK)
    record = json.loads((path := tmp_path / row["run"] / "run.json").read_text())
    record["sampler"]["arguments"]["network"]["hidden"] = {"_target_": target}
    path.write_text(json.dumps(record))
    with pytest.raises(InputError, match="If you trust it"):
        gensweep.load(tmp_path)
    assert "this" not in sys.modules


def test_an_error_in_a_users_class_comes_with_their_traceback_and_a_wrong_shape_with_ours(train, tmp_path):
    with pytest.raises(TypeError, match="has no len") as error:
        train(tmp_path, *NETWORKS, "+discriminator.extra=broken")
    assert error.traceback[-1].path.name == "own.py"
    with pytest.raises(SystemExit, match=r"gives \(5, 2\), not \(5, 1\)"):
        train(tmp_path, "discriminator._target_=own.generator", "model.latent=2")


def test_a_lightning_module_gets_scores_curves_and_its_own_logger(train, tmp_path, capsys):
    (row,) = train(tmp_path, *GAUSSIAN, "steps=200", "+model.spare=true")
    data = planar("moons", noise=0.1, rows=500)
    best = stats.norm(data.train.mean(axis=0), data.train.std(axis=0)).logpdf(data.test).sum(axis=1).mean()
    assert (row["model"], row["parameters"], row["lr.ratio"]) == ("Gaussian", "5", "")
    assert float(row["log_likelihood"]) == pytest.approx(best, abs=0.05)
    assert "reached spare, so" in capsys.readouterr().out
    events = EventAccumulator(str(tmp_path / row["run"])).Reload()
    assert {"loss/train", "val_loss", "training/lr/train", "training/gradient_norm/train", "own/rows"} < set(
        events.Tags()["scalars"]
    )
    assert events.Scalars("training/lr/train")[0].value == pytest.approx(0.05)
    model, state = gensweep.load(tmp_path), torch.get_rng_state()
    np.testing.assert_array_equal(model.sample(9, seed=1), model.sample(9, seed=1))
    assert torch.equal(state, torch.get_rng_state())


def test_code_for_the_package_lightning_runs_too(train, tmp_path):
    words = "model._target_=other_package.Shift dataset=normal steps=99 lr.level=0.1 trainer.checkpoint_seconds=0.01"
    theirs = "+callbacks.a._target_=other_package.StopAt +logger.b._target_=lightning.pytorch.loggers.CSVLogger"
    (row,) = train(tmp_path, *words.split(), *theirs.split())
    assert (row["stopped_at"], float(row["kl"]) < 0.05) == ("70", True)
    assert "miss" in pd.read_csv(next(tmp_path.glob("runs/*/*/*/metrics.csv")))


def test_a_squashed_output_and_a_latent_size_that_is_not_the_models_are_named(train, tmp_path, capsys):
    with pytest.raises(SystemExit, match="Remove the last sigmoid"):
        train(tmp_path, "discriminator._target_=own.squashed", "model.latent=2")
    with pytest.raises(SystemExit, match=r"Set model\.latent=9"):
        train(tmp_path, "generator._target_=own.generator", "+generator.latent=9")
    train(tmp_path, "generator._target_=own.squashed", "dataset=normal", "steps=3")
    assert "outside the generator's range" in capsys.readouterr().out.partition("1 run:")[0]


def test_debug_stops_at_a_breakpoint_in_this_process_and_lets_errors_through(train, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "breakpointhook", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, "-m", "debug=fast", *GAUSSIAN, "+model.stops=true", "seed=0,1")


def test_callbacks_and_loggers_see_every_step_and_change_no_result(train, tmp_path):
    words = ["size=1", "steps=120", *QUICK]
    counter = ["+callbacks.counter._target_=own.Counter", f"+callbacks.counter.path={tmp_path / 'seen.pt'}"]
    (plain,), (row,) = (
        train(tmp_path / "a", *words),
        train(tmp_path / "b", *words, *counter, "logger=csv", "callbacks=model_checkpoint"),
    )
    assert row["kl"] == plain["kl"]
    assert torch.load(tmp_path / "seen.pt") == (list(range(1, 121)), ["loss/discriminator", "loss/generator", "val_kl"])
    logged = pd.read_csv(next(tmp_path.glob("b/runs/*/csv/*/metrics.csv")))
    assert logged["score/kl"].dropna().item() == pytest.approx(float(row["kl"]))
    assert len(list(tmp_path.glob("b/runs/*/checkpoints/epoch=*.ckpt"))) == 1


def test_early_stopping_ends_a_run_and_the_results_say_when(train, tmp_path):
    stopping = [
        "callbacks=early_stopping",
        "callbacks.early_stopping.patience=2",
        "+callbacks.early_stopping.min_delta=99",
    ]
    (row,) = train(tmp_path, "model=realnvp", "size=1", "steps=5000", *stopping, *QUICK)
    assert (row["status"], row["stopped_at"]) == ("ok", "150")


@pytest.mark.parametrize("optimizer", ["AdamW", "SGD", "Adagrad"])
def test_any_optimizer_can_be_named_on_the_command_line(train, tmp_path, optimizer):
    words = ["model=realnvp", "size=1", "steps=150", "lr.level=0.05", *QUICK]
    (row,) = train(tmp_path, *words, f"optimizer._target_=torch.optim.{optimizer}")
    curve = json.loads((tmp_path / row["run"] / "run.json").read_text())["curves"]["loss/train"]
    assert curve[-1][1] < curve[0][1] - 0.02


@pytest.mark.parametrize(
    "words",
    [["size=1"], ["model=realnvp", "size=1", "optimizer._target_=torch.optim.NAdam"], NETWORKS, GAUSSIAN],
    ids=["gan", "flow", "modules", "lightning"],
)
def test_ckpt_path_starts_from_a_runs_networks_and_optimizers(train, tmp_path, words):
    def updates(folder):
        state = torch.load(next(folder.glob("runs/*/optimizers.pt")))[-1]
        return int(state["updates"] if "updates" in state else state[0]["step"])

    train(tmp_path / "a", *words, *QUICK, "steps=30")
    train(tmp_path / "b", *words, *QUICK, "steps=6", "lr.level=1e-9", f"ckpt_path={tmp_path / 'a'}")
    before, after = gensweep.load(tmp_path / "a"), gensweep.load(tmp_path / "b")
    np.testing.assert_allclose(after.sample(20), before.sample(20), atol=1e-4)
    if before.has_discriminator:
        np.testing.assert_allclose(after.discriminator([[0, 1]]), before.discriminator([[0, 1]]), atol=1e-4)
    assert updates(tmp_path / "b") == 36


def test_ckpt_path_does_not_change_the_data_or_the_networks_unasked(train, tmp_path, capsys):
    words = ["model=realnvp", "size=1", "steps=5", "dataset=moons"]
    train(tmp_path / "a", *words, "model.activation=tanh", "trainer.keep_optimizers=false")
    start = f"ckpt_path={tmp_path / 'a'}"
    for given, message in [
        ([], "trained with dataset=moons model=realnvp."),
        (words, "trained with model.activation=tanh."),
        ([*words, "model.activation=tanh", "size=2"], "does not fit"),
    ]:
        with pytest.raises(SystemExit, match=message):
            train(tmp_path / "b", start, *given)
    train(tmp_path / "b", start, *words, "model.activation=tanh", "dataset=circles")
    assert "optimizers start afresh" in capsys.readouterr().out


def test_a_discriminator_is_given_rows_in_the_datas_units(train, tmp_path):
    train(tmp_path, "size=1", "dataset=normal", "dataset.mean=-200", "steps=200", "model.critic_steps=1000")
    model, rows = gensweep.load(tmp_path), np.random.default_rng(0).normal(-200, 1, 500)
    assert model.discriminator(rows).mean() > model.discriminator(model.sample(500)).mean()


def test_a_notebooks_own_class_sweeps_from_python(tmp_path, monkeypatch):
    namespace = vars(sys.modules["__main__"])
    monkeypatch.setitem(namespace, "Mine", None)
    monkeypatch.setitem(namespace, "Linear", torch.nn.Linear)
    exec(
        "class Mine(Linear):\n def __init__(self, latent, shape): super().__init__(latent, *shape)",
        namespace,
    )
    results = gensweep.sweep(
        ["generator._target_=__main__.Mine", "size=1", "seed=range(0,3)", "steps=6", *QUICK], tmp_path
    )
    pd.testing.assert_frame_equal(results, pd.read_csv(tmp_path / "results.csv", dtype={"data": str}))
    assert (results.seed.tolist(), set(results.status)) == ([0, 1, 2], {"ok"})
    assert gensweep.load(tmp_path / results.run[2]).sample(4).shape == (4, 2)
    main(["report", str(tmp_path)])


def test_a_generator_without_the_learned_mixture_trains_for_longer():
    asked = [["model=gan"], ["model=wgan", *NETWORKS], [*NETWORKS, "steps=7"], ["model.components=0"]]
    jobs = compose_jobs([*asked, [*NETWORKS, "model.components=8"]])
    assert run_of(jobs[0], planar("uniform", dim=4, rows=500)).steps == 27_000
    assert [run_of(job, planar("uniform", rows=500)).steps for job in jobs] == [9000, 45000, 7, 45000, 9000]
