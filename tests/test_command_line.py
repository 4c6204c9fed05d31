import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import gensweep
from gensweep.cli import main
from gensweep.runs import processes
from gensweep.runs.command_line import Command
from gensweep.runs.pool import Local


def test_the_multirun_flag_may_stand_anywhere(train, tmp_path):
    assert len(train(tmp_path, "model=gmm", "-m", "size=1,2")) == 2


@pytest.mark.parametrize(
    ("started", "program"),
    [
        (".venv/bin/python train.py", ".venv/bin/python train.py"),
        ("python3 -m gensweep train", "python3 -m gensweep train"),
        ("/env/bin/python /env/bin/gensweep train", "/env/bin/gensweep train"),
    ],
)
def test_the_command_that_resumes_starts_as_the_users_did(monkeypatch, started, program):
    words = [*started.split(), "-m", "seed=1,2"]
    monkeypatch.setattr(sys, "orig_argv", words)
    monkeypatch.setattr(sys, "argv", ["__main__.py", *words[3:]] if words[1] == "-m" else words[1:])
    assert Command(words[-2:]).resuming(Path("a/b"), True) == f"{program} -m seed=1,2 hydra.sweep.dir=a/b"


def test_the_command_that_resumes_names_any_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["gensweep"])
    folder = tmp_path / "it's $(a), ${b}=c"
    main(shlex.split(Command(["model=gmm", "size=1"]).resuming(folder, False))[1:])
    assert (folder / "results.csv").exists()


def test_tab_completes_in_bash():
    script = """eval "$(gensweep train -sc install=bash)"
    export COMP_LINE="gensweep train dataset=moo" COMP_POINT=26 COMP_CWORD=2
    hydra_bash_completion; echo "${COMPREPLY[@]}" """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    answer = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert answer.stdout.split() == ["dataset=moons", "dataset=moons_high"]


def test_a_run_whose_picture_cannot_be_drawn_keeps_its_weights_and_scores(train, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(processes, "can_start", lambda: False)
    monkeypatch.setattr("PIL.Image.Image.save", lambda *_, **__: 1 / 0)
    (row,) = train(tmp_path, "model=gmm", "size=1")
    assert (row["status"], gensweep.load(tmp_path).sample(3).shape) == ("ok", (3, 2))
    assert "picture could not be drawn" in capsys.readouterr().out


def test_any_mix_of_families_reports(train, tmp_path):
    train(tmp_path, "-m", "model=gan,gmm", "size=1", "steps=50")
    main(["report", str(tmp_path)])
    assert "gmm" in (tmp_path / "report.html").read_text()


def test_the_folder_and_the_launcher_count_without_the_multirun_flag_too(tmp_path, monkeypatch, capsys):
    submitted = []
    monkeypatch.setattr(sys, "argv", ["gensweep"])
    monkeypatch.setattr(
        "gensweep.runs.slurm.Slurm.train", lambda self, work: submitted.append(work) or Local(True).train(work)
    )
    main(
        [
            "train",
            "model=realnvp",
            "size=1",
            "steps=9",
            "epochs=0.1",
            "hydra/launcher=slurm",
            f"hydra.sweep.dir={tmp_path}",
        ]
    )
    assert [work.sweep.folder for work in submitted] == [tmp_path]
    assert "steps has no effect while epochs is set" in capsys.readouterr().out
