"""Sweeps from the command line to their files."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import gensweep
from gensweep.cli import main
from gensweep.errors import InputError
from gensweep.metrics import description_length

MIXED = ["-m", "model=gan,realnvp", "size=1", "dataset=moons,gmm", "lr.ratio=1:1,2:3", "steps=150"]


@pytest.fixture(scope="module")
def mixed(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    return folder, train(folder, *MIXED)


def test_results_have_a_row_for_each_distinct_run(mixed):
    _, rows = mixed
    assert [(row["model"], row["lr.ratio"]) for row in rows] == [("gan", "1:1"), ("gan", "2:3")] * 2 + [
        ("realnvp", "")
    ] * 2
    for row in rows:
        error = max(abs(float(row["kl"])), float(row["kl_floor"]))
        assert (row["status"], row["dim"], row["n_test"], row["steps"]) == ("ok", "2", "2000", "150")
        assert float(row["mdl"]) == pytest.approx(description_length(error, 2000, 2, int(row["parameters"])))
    assert len({(row["dataset"], row["kl_floor"]) for row in rows}) == 2


def test_tensorboard_reads_curves_a_picture_and_settings(mixed):
    folder, rows = mixed
    events = EventAccumulator(str(folder / rows[1]["run"])).Reload()
    assert [point.step for point in events.Scalars("loss/generator")] == [50, 100, 150]
    assert [point.step for point in events.Scalars("kl/validation")] == [0, 50, 100, 150]
    assert events.Scalars("score/kl")[0].value == pytest.approx(float(rows[1]["kl"]))
    assert events.Images("samples")[-1].encoded_image_string == (folder / rows[1]["run"] / "samples.png").read_bytes()
    start = metadata.parse_session_start_info_plugin_data(
        events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    )
    assert start.hparams["lr.ratio"].string_value == "2:3"


def test_the_basic_launcher_gives_the_same_runs(train, tmp_path, mixed):
    rows = train(tmp_path, *MIXED, "hydra/launcher=basic")
    assert [row["run"][-12:] for row in rows] == [row["run"][-12:] for row in mixed[1]]
    assert [float(row["kl"]) for row in rows] == pytest.approx([float(row["kl"]) for row in mixed[1]], abs=0.02)


def test_a_widened_sweep_trains_only_what_is_new(train, tmp_path, mixed):
    shutil.copytree(mixed[0], tmp_path, dirs_exist_ok=True)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/*")}
    rows = train(tmp_path, *MIXED, "seed=0,1", "optimizer=adam")
    assert [row["seed"] for row in rows] == ["0"] * 6 + ["1"] * 6
    assert {row["optimizer"] for row in rows} == {"adam"}
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())


def test_a_dry_run_prints_a_plan_and_writes_nothing(train, tmp_path, capsys):
    train(tmp_path / "sweep", *MIXED, "model=gan,realnvp,gmm", "dry_run=true")
    printed = capsys.readouterr().out
    assert "8 runs (from 12 jobs" in printed
    assert "Estimate:" in printed
    assert not (tmp_path / "sweep").exists()


def test_a_diverged_run_is_recorded_and_its_neighbour_goes_on(train, tmp_path):
    rows = train(
        tmp_path, "-m", "model=realnvp", "size=1", "recipe=plain", "lr.level=1e9,0.01", "steps=100", "workers=1"
    )
    assert [(row["status"], bool(row["kl"])) for row in rows] == [("diverged", False), ("ok", True)]
    with pytest.raises(InputError, match="diverged"):
        gensweep.load(tmp_path / rows[0]["run"])


def test_the_default_gan_covers_all_three_blobs(train, tmp_path):
    (row,) = train(tmp_path, "-m", "model=gan", "dataset=blobs", "lr.ratio=2:3", "seed=1")
    samples = gensweep.load(tmp_path).sample(5000)
    nearest = np.linalg.norm(samples[:, None] - [[7.5, 9.4], [7.4, 0.6], [-5.3, -9.8]], axis=-1).argmin(axis=1)
    assert np.bincount(nearest) / 5000 == pytest.approx([1 / 3] * 3, abs=0.06)
    assert float(row["kl"]) < 1


def test_a_flow_of_112_couplings_trains_on_heavy_tails(train, tmp_path):
    (row,) = train(
        tmp_path, "model=realnvp", "size=8", "model.width=8", "dataset=t_mixture", "steps=150", "batch_size=64"
    )
    assert row["status"] == "ok"
    assert float(row["kl"]) < 0.5


@pytest.mark.parametrize(
    ("model", "columns"), [("realnvp", 1), ("realnvp", 3), ("realnvp", 5), ("spline", 1), ("flow_matching", 3)]
)
def test_odd_numbers_of_columns_train(train, tmp_path, rng, capsys, model, columns):
    np.save(tmp_path / "t.npy", rng.normal(size=(3000, 1)) + 0.5 * rng.normal(size=(3000, columns)))
    (row,) = train(
        tmp_path / "run", f"model={model}", "size=2", "dataset=table", f"dataset.path={tmp_path / 't.npy'}", "steps=500"
    )
    assert float(row["kl"]) < 0.15
    assert ("only a Gaussian" in capsys.readouterr().out) == (model == "realnvp" and columns == 1)


@pytest.mark.parametrize("precision", ["64-true", "bf16-mixed"])
def test_other_precisions_train_and_load(train, tmp_path, precision):
    (row,) = train(tmp_path, "model=realnvp", "size=2", "dataset=gmm", "steps=200", f"trainer.precision={precision}")
    assert float(row["kl"]) < 0.3
    assert gensweep.load(tmp_path).log_prob([[1, 0]]) > -2


def test_fits_do_not_depend_on_the_targets_mean_or_sd(train, tmp_path):
    rows = train(tmp_path, "-m", "size=1", "dataset=normal", "dataset.mean=0,1e6", "dataset.std=0.001,5", "steps=1500")
    errors = [
        stats.kstest(
            gensweep.load(tmp_path / row["run"]).sample(5000)[:, 0],
            stats.norm(float(row["dataset.mean"]), float(row["dataset.std"])).cdf,
        ).statistic
        for row in rows
    ]
    assert max(errors) < 0.06


def test_a_set_up_that_cannot_reach_its_data_is_named_and_still_runs(train, tmp_path, capsys):
    (row,) = train(tmp_path, "setup=paper", "dataset=normal", "dataset.mean=-200", "steps=100")
    assert "outside the generator's range" in capsys.readouterr().out.partition("1 run:")[0]
    assert "outside the generator's range" in row["diagnosis"]
    assert (
        float(row["accepts_mean"]),
        float(row["exact_accepts_mean"]) > 0.5,
        float(row["fitted_accepts_ks"]) > 0.5,
    ) == (0, True, True)
    main(["report", str(tmp_path)])
    verdicts = pd.read_csv(tmp_path / "report" / "seeds-accepted-by-the-majority-of-repeats.csv")
    assert verdicts["Mean"].tolist() == [0, 1, 1]


def test_one_row_and_many_come_from_the_same_law_despite_dropout(train, tmp_path):
    train(tmp_path, "size=1", "dataset=normal", "model.dropout=0.5", "steps=100")
    model = gensweep.load(tmp_path)
    assert (
        stats.ks_2samp([model.sample(1, seed)[0, 0] for seed in range(1, 500)], model.sample(3000)[:, 0]).pvalue > 0.01
    )


def test_an_edited_data_file_is_trained_again(train, tmp_path, shop):
    words = "model=gmm", "size=1", "dataset=table", f"dataset.path={tmp_path / 'shop.csv'}"
    shop.to_csv(tmp_path / "shop.csv", index=False)
    (first,) = train(tmp_path / "run", *words)
    shop.assign(price=shop.price + 100).to_csv(tmp_path / "shop.csv", index=False)
    kept, second = train(tmp_path / "run", *words)
    assert kept == first
    assert gensweep.load(tmp_path / "run" / second["run"]).sample(50).price.min() > 100


def test_sampling_is_seeded_and_starts_without_lightning(mixed, tmp_path):
    run = mixed[0] / mixed[1][0]["run"]
    code = "import sys; from gensweep.cli import main; main(sys.argv[1:]); "
    code += "assert not {'pytorch_lightning', 'numba', 'scipy'} & set(sys.modules)"
    subprocess.run(
        [sys.executable, "-c", code, "sample", run, "-n", "70", "--seed", "3", "-o", tmp_path / "x.csv"], check=True
    )
    # The two processes may have other numbers of threads, and so round float32 differently.
    np.testing.assert_allclose(pd.read_csv(tmp_path / "x.csv"), gensweep.load(run).sample(70, seed=3), atol=1e-5)
    assert not np.allclose(gensweep.load(run).sample(70, seed=3), gensweep.load(run).sample(70, seed=4))


def test_large_requests_go_through_the_kernels_and_give_the_same_rows(mixed, monkeypatch):
    run = mixed[0] / mixed[1][-1]["run"]
    expected = gensweep.load(run).sample(300_000)
    monkeypatch.setattr("gensweep.trained.FUSE_FROM", 1)
    np.testing.assert_allclose(gensweep.load(run).sample(300_000), expected, atol=1e-3)


def test_weights_are_stored_without_a_device_and_load_on_any(mixed):
    model = gensweep.load(mixed[0] / mixed[1][-1]["run"], device="meta")
    assert {parameter.device.type for parameter in model.sampler.parameters()} == {"meta"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sampler": {"class": "this:Zen"}}, "import it first"),
        ({"sampler": {"class": "os:system"}}, "import it first"),
        ({"format": 99}, "newer"),
    ],
)
def test_loading_runs_no_code_and_refuses_a_newer_format(mixed, tmp_path, change, message):
    shutil.copytree(mixed[0] / mixed[1][0]["run"], tmp_path, dirs_exist_ok=True)
    record = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | change))
    with pytest.raises(InputError, match=message):
        gensweep.load(tmp_path)
    assert "this" not in sys.modules


def test_a_report_chooses_on_validation_rows_and_shows_test_rows(mixed, tmp_path):
    shutil.copytree(mixed[0], tmp_path, dirs_exist_ok=True)
    for row, (val_kl, kl) in zip(mixed[1], [(0.1, 0.9), (0.2, 0.01)], strict=False):
        record = json.loads((path := tmp_path / row["run"] / "run.json").read_text())
        path.write_text(json.dumps(record | {"scores": record["scores"] | {"val_kl": val_kl, "kl": kl}}))
    (tmp_path / mixed[1][-1]["run"] / "run.json").unlink()
    main(["report", str(tmp_path)])
    best = pd.read_csv(tmp_path / "report" / "the-best-settings.csv").query("data == 'moons' and model == 'gan'")
    assert best.kl.tolist() == [0.9, 0.01]
    page = (tmp_path / "report.html").read_text()
    assert "1 not finished yet" in page
    assert page.count("<img") == page.count('src="data:image/png') == len(list(tmp_path.glob("report/*.png"))) > 4
