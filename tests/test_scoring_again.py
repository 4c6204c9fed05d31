"""A user's metrics, and scoring that trains nothing."""

import shutil

import pandas as pd
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gensweep
from gensweep.cli import main
from gensweep.data.synthetic import planar

SWEEP = ["-m", "model=gan,gmm", "size=1", "seed=0,1", "dataset=moons", "steps=30", "score.rows=200"]


def weights(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/weights.safetensors")}


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("trained"), *SWEEP)
    return folder


@pytest.fixture
def sweep(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "sweep")


def test_a_metric_gets_validation_and_test_rows_the_density_and_the_settings(sweep):
    before, earlier = weights(sweep), pd.read_csv(sweep / "results.csv")
    main(["score", str(sweep), "+metrics.a._target_=own.held_out", "+metrics.b._target_=own.old_style"])
    rows, data = pd.read_csv(sweep / "results.csv"), planar("moons", noise=0.1)
    assert weights(sweep) == before
    pd.testing.assert_frame_equal(rows[earlier.columns], earlier)
    assert rows.nats.isna().tolist() == [True, True, False, False]  # A GAN has no density.
    row = rows.iloc[-1]
    assert (row.val_first, row["first"], row.noise) == pytest.approx((data.validation[0, 0], data.test[0, 0], 0.1))
    assert (row.val_first_of_test, row.first_of_test) == (row.val_first, row["first"])
    assert row.nats == pytest.approx(gensweep.load(sweep / row.run).log_prob(data.test).mean())
    events = EventAccumulator(str(sweep / row.run)).Reload()
    assert events.Scalars("score/nats")[0].value == pytest.approx(row.nats)
    assert events.Scalars("loss/train")


def test_a_new_metric_retrains_nothing_and_can_rank_the_runs(train, sweep, capsys):
    before = weights(sweep)
    rows = pd.DataFrame(
        train(sweep, *SWEEP, "+metrics.width._target_=own.width", "monitor.metric=width", "monitor.mode=max")
    )
    assert weights(sweep) == before
    by_width = rows.val_width.astype(float).groupby(rows.model).mean().sort_values().index.tolist()
    assert f"best  {by_width[-1]}" in capsys.readouterr().out
    main(["score", str(sweep), "monitor.mode=min"])
    assert f"best  {by_width[0]}" in capsys.readouterr().out
    main(["report", str(sweep)])
    assert f"the best is {by_width[0]}: width" in (sweep / "report.html").read_text()


def test_scoring_again_repeats_the_scores_and_other_settings_change_them(train, sweep, tmp_path):
    before = pd.read_csv(sweep / "results.csv")
    main(["score", str(sweep)])
    pd.testing.assert_frame_equal(pd.read_csv(sweep / "results.csv"), before)
    main(["score", str(sweep), "score.k=2"])
    fresh = train(tmp_path / "fresh", *SWEEP, "score.k=2")
    assert pd.read_csv(sweep / "results.csv").kl.tolist() == pytest.approx([float(row["kl"]) for row in fresh])


def test_a_metric_that_raises_costs_no_run(train, tmp_path, capsys):
    words = ["model=gmm", "size=1"]
    with pytest.raises(SystemExit) as stop:
        train(tmp_path, *words, "+metrics.m._target_=own.broken")
    assert stop.value.code == 1
    assert 'return {}["nothing"]' in capsys.readouterr().out
    before = weights(tmp_path)
    (row,) = train(tmp_path, *words, "+metrics.m._target_=own.width")
    assert (weights(tmp_path), row["status"], float(row["m"]) > 0) == (before, "ok", True)
    assert not list(tmp_path.glob("runs/*/error.txt"))


def test_a_sweep_over_ways_to_score_has_a_row_for_each(train, tmp_path):
    assert [row["score.k"] for row in train(tmp_path, "-m", "model=gmm", "size=1", "score.k=1,5")] == ["1", "5"]


def test_score_refuses_training_settings_other_data_and_code_that_the_folder_names(train, sweep, tmp_path, shop):
    with pytest.raises(SystemExit, match="trains nothing"):
        main(["score", str(sweep), "steps=5"])
    config = yaml.safe_load((path := next(sweep.glob("runs/*/config.yaml"))).read_text())
    for target in ("builtins.print", "gensweep.data.synthetic.np.load"):
        path.write_text(yaml.dump(config | {"dataset": {"_target_": target}}))
        with pytest.raises(SystemExit, match="If you trust it"):
            main(["score", str(sweep)])
    shop.to_csv(table := tmp_path / "shop.csv", index=False)
    train(tmp_path / "run", "model=gmm", "size=1", "dataset=table", f"dataset.path={table}")
    moved = shutil.copy(table, tmp_path / "moved.csv")
    shop[1:].to_csv(table, index=False)
    with pytest.raises(SystemExit, match="no longer those"):
        main(["score", str(tmp_path / "run")])
    main(["score", str(tmp_path / "run"), f"dataset.path={moved}"])
