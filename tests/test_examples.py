"""The examples run as sweeps, and survive a kill."""

from pathlib import Path

import pytest
from test_faults import start, steps_saved, wait_until

import gensweep

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ["dcgan.py", "vae.py"])
def test_an_example_is_short_and_needs_nothing_of_ours(name):
    lines = (ROOT / "examples" / name).read_text().splitlines()
    assert len(lines) < 60
    assert not [line for line in lines if "import" in line and "gensweep" in line]


@pytest.mark.parametrize(
    "words",
    [
        "model=vae dataset=moons dataset.rows=1000 steps=250",
        "experiment=dcgan dataset=mnist16 dataset.root={digits} generator.width=4 discriminator.width=4 "
        "batch_size=8 steps=250",
    ],
    ids=["vae", "dcgan"],
)
def test_a_sweep_of_an_example_that_is_killed_and_resumed_ends_as_if_undisturbed(
    train, tmp_path, digits, monkeypatch, words
):
    monkeypatch.chdir(ROOT)
    words = ["-m", "--config-dir", "examples", *words.format(digits=digits).split(), "seed=0,1", "score.rows=100"]
    words += ["+metrics=coverage", "trainer.checks=2", "trainer.checkpoint_seconds=0.1"]
    killed = start(tmp_path / "a", *words)
    wait_until(lambda: steps_saved(tmp_path / "a"))
    killed.kill()
    killed.communicate()
    assert steps_saved(tmp_path / "a") > 0
    rows = train(tmp_path / "a", *words)
    assert rows == train(tmp_path / "b", *words)
    assert [(row["status"], 0 <= float(row["coverage"]) <= 1) for row in rows] == [("ok", True)] * 2
    assert len(gensweep.load(tmp_path / "a" / rows[0]["run"]).sample(3)) == 3
