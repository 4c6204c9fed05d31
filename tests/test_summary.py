"""A sweep's answer is the mean over seeds, never the luckiest."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gensweep import store
from gensweep.cli import main
from gensweep.report.summary import Summary

BY_SCORE = {"d": store.Monitor("score")}


def records(**settings):
    return [
        {
            "run": f"{model}{seed}",
            "status": "diverged" if value is None else "ok",
            "settings": {"model": model, "dataset": "moons", "seed": seed},
            "scores": {"parameters": 5, "val_score": value},
            "data": "d",
            "diagnosis": None,
        }
        for model, values in settings.items()
        for seed, value in enumerate(values)
    ]


def standings(**settings):
    (task,) = Summary(records(**settings), ["model", "seed"], BY_SCORE).tasks
    return {setting.label: setting.standing for setting in task.settings}


def test_means_and_errors_are_scipys_and_a_lucky_seed_does_not_win():
    lucky, steady = [0.01, 0.9, 1.0, 1.1, 1.2], [0.3, 0.31, 0.29, 0.3, 0.32]
    (task,) = Summary(records(lucky=lucky, steady=steady), ["model"], BY_SCORE).tasks
    mean = task.settings[1].mean("val_score")
    assert [setting.label for setting in task.settings] == ["steady", "lucky"]
    assert (mean.value, mean.error) == pytest.approx((np.mean(lucky), stats.sem(lucky)))
    assert task.settings[1].typical(task.monitor)["run"] == "lucky2"


def test_a_tie_is_what_welchs_test_cannot_tell_apart(rng):
    for _ in range(200):
        a, b = rng.normal(0, 1, 5), rng.normal(1.5, 2, 4)
        p = stats.ttest_ind(a, b, equal_var=False).pvalue / 2
        assert ("tied" in standings(a=list(a), b=list(b)).values()) == (p > 0.05)


def test_a_setting_that_lost_a_seed_does_not_win_by_its_survivors():
    assert standings(fragile=[0.1, 0.1, None], sound=[0.5, 0.6, 0.7]) == {"sound": "best", "fragile": ""}


def test_the_report_and_the_closing_screen_open_with_means_over_seeds(train, tmp_path, capsys):
    words = ["-m", "model=gan,lsgan", "size=1", "lr.ratio=1:1,2:3", "seed=0,1,2", "steps=100", "score.rows=200"]
    planted = {("gan", "1:1"): [0.1, 2, 2.1], ("lsgan", "2:3"): [0.5, 0.6, 0.7]}
    for row in train(tmp_path, *words):
        record = json.loads((path := tmp_path / row["run"] / "run.json").read_text())
        kl = planted.get((row["model"], row["lr.ratio"]), [5, 5.1, 5.2])[int(row["seed"])]
        path.write_text(json.dumps(record | {"scores": record["scores"] | {"val_kl": kl, "kl": kl + 1}}))
    capsys.readouterr()
    train(tmp_path, *words)
    printed = capsys.readouterr().out
    assert " ".join(printed.splitlines()[3].split()).startswith("best lsgan 2:3 3")
    assert "1.600 ± 0.058" in printed
    assert printed.count("such as") < 6

    main(["report", str(tmp_path)])
    page, best = (tmp_path / "report.html").read_text(), pd.read_csv(tmp_path / "report" / "the-best-settings.csv")
    assert "the best is lsgan ratio=2:3: kl 1.600 ± 0.058 on test rows, over 3 seeds" in page
    assert best[["kl", "kl_se"]].iloc[0].tolist() == pytest.approx([1.6, stats.sem([0.5, 0.6, 0.7])])
    assert r"1.600 $\pm$ 0.058" in (tmp_path / "report" / "the-best-settings.tex").read_text()
    written = {path.stem for path in tmp_path.glob("report/*")}
    assert {"training-on-blobs", "kl-by-model-and-lr-ratio"} < written
    assert not [name for name in written if "by-parameters" in name or "heat-map" in name]
