"""What commit 86bbc67 stored. `fixtures/format1.zip` was written by that commit, and must never be written again.

It holds `families`, a run of each; `study`, from `select trees.csv --models gmm`; `interrupted`, two stacks of `RESUME`
stopped by SIGTERM; `resumed`, the same once finished; and `samples.json`, what each run gave for `sample(8, seed=1)`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gensweep
from gensweep.cli import main

RESUME = "-m model=gan,realnvp recipe=plain size=1 seed=0,1 dataset=moons dataset.rows=200 steps=3000 lr.level=0.0003"


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("fixtures") / "format1.zip", tmp_path)
    return tmp_path


def test_every_run_loads_and_samples_the_same_rows(old):
    expected = json.loads((old / "samples.json").read_text())
    assert {"gan", "wgan", "lsgan", "realnvp", "spline", "flow_matching", "gmm"} == {
        gensweep.load(old / run).settings["model"] for run in expected
    }
    for run, given in expected.items():
        model = gensweep.load(old / run)
        samples = model.sample(8, seed=1)
        if isinstance(given["samples"], dict):
            pd.testing.assert_frame_equal(samples, pd.DataFrame(given["samples"]), rtol=1e-4)
        else:
            np.testing.assert_allclose(samples, given["samples"], atol=1e-4)
        if "log_prob" in given:
            np.testing.assert_allclose(model.log_prob(samples), given["log_prob"], atol=1e-3)


@pytest.mark.parametrize(
    ("folder", "text"), [("families", "flow_matching"), ("study", "species"), ("resumed", "moons")]
)
def test_every_folder_reports(old, folder, text):
    main(["report", str(old / folder)])
    assert text in (old / folder / "report.html").read_text()
    assert list(old.glob(f"{folder}/report/*.png"))


def test_an_interrupted_stack_goes_on_from_its_checkpoint(train, old):
    rows = train(old / "interrupted", *RESUME.split())
    assert [row["run"] for row in rows] == pd.read_csv(old / "resumed" / "results.csv").run.tolist()
    assert not (old / "interrupted" / "checkpoints").exists()
    for row in rows:
        ours, theirs = (json.loads((old / f / row["run"] / "run.json").read_text()) for f in ("interrupted", "resumed"))
        for tag in (tag for tag in theirs["curves"] if tag.startswith("loss/")):
            # On another processor, sums are rounded in another order, and a GAN's path soon parts from the stored one.
            np.testing.assert_allclose(ours["curves"][tag][:12], theirs["curves"][tag][:12], rtol=0.02)
            assert ours["curves"][tag][-1][0] == 3000
        assert ours["curves"]["kl/validation"][0] == theirs["curves"]["kl/validation"][0]


def test_a_finished_sweep_is_not_trained_again(train, old):
    written = {path: path.read_bytes() for path in old.glob("resumed/runs/*/weights.safetensors")}
    assert len(train(old / "resumed", *RESUME.split())) == 4
    assert {path: path.read_bytes() for path in old.glob("resumed/runs/*/weights.safetensors")} == written


def test_old_runs_take_a_new_metric_and_a_flow_trains_further(train, old):
    main(["score", str(old / "families"), "+metrics.width._target_=own.width", "workers=1"])
    rows = pd.read_csv(old / "families" / "results.csv", index_col="model")
    assert rows.width.notna().all()
    words = "size=1", "steps=5", "dataset=moons", "dataset.rows=200"
    start = f"ckpt_path={old / 'families' / rows.run['realnvp']}"
    train(old / "further", "model=realnvp", *words, "lr.level=1e-9", start)
    before = gensweep.load(old / "families" / rows.run["realnvp"])
    np.testing.assert_allclose(gensweep.load(old / "further").sample(9), before.sample(9), atol=1e-4)
