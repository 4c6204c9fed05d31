"""search=halving, against the grid that it stands in for, and ranges."""

import shutil

import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gensweep.cli import main
from gensweep.report.page import write_report
from gensweep.runs.halving import Search

RATES = "lr.level=1e-7,1e-6,1e-5,1e-4,0.01,0.02"
GRID = ["-m", "model=realnvp,gmm", "size=1", "dataset=gmm", "seed=0,1", "steps=400", "score.rows=300", RATES]
GRID += ["trainer.checks=0", "trainer.pictures=0"]
HALVING = ["search=halving", "search.trials=[0.125,0.25]"]


@pytest.fixture(scope="module")
def halved(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("halved")
    train(folder, *GRID, *HALVING)
    return folder, pd.read_csv(folder / "results.csv")


def test_hopeless_rates_stop_with_all_their_seeds_and_a_family_without_steps_is_left_alone(halved):
    flows, mixtures = (halved[1].query("model == @name") for name in ("realnvp", "gmm"))
    assert flows.groupby("lr.level").status.agg(set).tolist() == [{"stopped"}] * 4 + [{"ok"}] * 2
    assert sorted(flows.stopped_at.dropna()) == [50] * 4 + [100] * 4
    assert flows.query("status == 'stopped'").kl.isna().all()
    assert flows.trial_score.min() > flows.val_kl.max()
    assert mixtures.status.tolist() == ["ok"] * 2


def test_it_resumes_and_the_grid_then_trains_only_what_was_stopped(halved, train, tmp_path, capsys):
    folder, before = shutil.copytree(halved[0], tmp_path / "sweep"), halved[1]
    lost = folder / before.query("status == 'ok'").run.iloc[0]
    shutil.rmtree(lost)
    trials = {path: path.stat().st_mtime_ns for path in folder.glob("trials/runs/*/run.json")}
    train(folder, *GRID, *HALVING)
    assert len(trials) == 12 + 8
    assert trials == {path: path.stat().st_mtime_ns for path in trials}
    pd.testing.assert_frame_equal(pd.read_csv(folder / "results.csv"), before, atol=0.02, rtol=0.02)
    assert "6 ok, 8 stopped." in capsys.readouterr().out
    assert "8 stopped after a short trial" in write_report(folder).read_text()

    assert {row["status"] for row in train(folder, *GRID)} == {"ok"}
    assert "6 already finished" in capsys.readouterr().out
    after = pd.read_csv(folder / "results.csv").query("model == 'realnvp'")
    assert after.groupby("lr.level").val_kl.mean().idxmin() >= 0.01


def test_trials_leave_test_rows_alone_until_they_are_scored(halved, tmp_path):
    trials = shutil.copytree(halved[0] / "trials", tmp_path / "trials")
    before = pd.read_csv(trials / "results.csv")
    assert before.get("kl", pd.Series()).isna().all()
    with pytest.raises(SystemExit, match="gensweep score"):
        main(["report", str(trials)])
    main(["score", str(trials), "workers=1"])
    after = pd.read_csv(trials / "results.csv")
    assert after.kl.notna().all()
    assert after.val_kl.tolist() == pytest.approx(before.val_kl.tolist(), abs=1e-3)
    assert write_report(trials).exists()


@given(settings=st.integers(1, 5000))
def test_each_round_keeps_fewer_and_the_last_at_least_two(settings):
    search = Search([0.1, 0.3], [0.2, 0.05])
    assert search.places(settings, 0) > search.places(settings, 1) >= 2


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("search.keep=[0.5]", "a share each"),
        ("search.trials=[2,4]", "between 0 and 1"),
        ("+search.eta=3", "search.eta"),
    ],
)
def test_a_bad_search_is_refused_by_name(train, tmp_path, word, message):
    with pytest.raises(SystemExit, match=message):
        train(tmp_path, "-m", "search=halving", word)


def test_a_range_is_searched_in_stacks_closes_with_one_table_and_resumes(train, tmp_path, capsys):
    words = ["-m", "hydra/sweeper=ranges", "hydra.sweeper.n_trials=12", "hydra.sweeper.n_jobs=6", "model=realnvp"]
    words += [
        "size=1",
        "steps=50",
        "score.rows=100",
        "lr.level=tag(log,interval(1e-5,0.1))",
        "lr.ratio=2:3",
        "workers=1",
    ]
    rows, printed = train(tmp_path, *words), capsys.readouterr().out
    assert len({row["lr.level"] for row in rows}) == 12
    assert [printed.count(text) for text in ("6 runs: 1 stack", "lowest val_kl first", "12 ok.")] == [2, 1, 1]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"]
    assert best == min(abs(float(row["val_kl"])) for row in rows)
    assert train(tmp_path, *words) == rows
    assert capsys.readouterr().out.count("nothing to train") == 2
