"""Workers from any process and on any platform, and the machine's real limits. Other platforms are simulated."""

import multiprocessing
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
import torch

import gensweep
from gensweep.errors import InputError
from gensweep.runs import machine, processes

NO_GUARD = """
import torch
{prelude}
open("started.txt", "a").write("x")
torch.set_num_threads(2)
weights = torch.randn(600, 600, requires_grad=True)
(weights @ weights).sum().backward()  # OpenMP's threads now run, and a fork would hang at its next product.
from gensweep.cli import main
main("train -m model=flow_matching size=5 steps=2 score.rows=50 trainer.checks=0 workers=8 hydra.sweep.dir=out".split())
"""
AS_ON_WINDOWS = """
import multiprocessing, os, signal
import numpy.random, psutil
del signal.pthread_sigmask, signal.SIGALRM, psutil.Process.cpu_affinity, os.fork
from multiprocessing import resource_tracker
resource_tracker._HAVE_SIGMASK = False
multiprocessing.context._concrete_contexts.pop("forkserver")
from gensweep.runs import processes
processes.START_METHOD = "spawn"
"""


@pytest.mark.parametrize("prelude", ["", AS_ON_WINDOWS], ids=["linux", "windows and macos"])
def test_a_script_without_a_guard_that_has_used_openmp_and_autograd_runs_once(tmp_path, prelude):
    (tmp_path / "script.py").write_text(NO_GUARD.format(prelude=prelude))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=300)
    assert (tmp_path / "started.txt").read_text() == "x"
    assert pd.read_csv(tmp_path / "out" / "results.csv").status.tolist() == ["ok"]


def test_a_daemonic_process_trains_by_itself(train, tmp_path, monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert [row["status"] for row in train(tmp_path, "-m", "model=gmm", "size=1,2")] == ["ok", "ok"]


def test_a_worker_that_hangs_is_killed_and_its_neighbours_finish(train, tmp_path):
    words = "-m model=realnvp model._target_=faulty.Faulty size=1 steps=60 seed=0,1 trainer.most_members=1"
    with pytest.raises(SystemExit):
        train(tmp_path, *words.split(), "+model.hangs=[1]", "trainer.stall_seconds=0.5")
    rows = pd.read_csv(tmp_path / "results.csv")
    assert rows.status.tolist() == ["ok", "failed"]
    assert "hung" in rows.diagnosis[1]


def test_a_budget_that_no_candidate_can_meet_ends_the_study_and_its_workers(tmp_path, rng, monkeypatch):
    started, start = [], processes.start
    monkeypatch.setattr(processes, "start", lambda *given: started.append(start(*given)) or started[-1])
    monkeypatch.setattr(time, "monotonic", lambda clock=time.monotonic: clock() + 1000 * bool(started))
    with pytest.raises(InputError, match="budget of 100 s is too short"):
        gensweep.select(rng.normal(size=(60, 3)), tmp_path, budget=100, models=["gan"], workers=1)
    assert [process.is_alive() for process, _ in started] == [False]


@pytest.fixture
def old_driver(monkeypatch):
    def refuse():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).\nPlease update it.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_lazy_init", refuse)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", refuse)
    machine._gpu_problem.cache_clear()
    yield
    machine._gpu_problem.cache_clear()


@pytest.mark.parametrize("accelerator", ["auto", "cpu"])
def test_a_gpu_that_is_listed_but_does_not_work_leaves_the_cpu(train, tmp_path, old_driver, capsys, accelerator):
    (row,) = train(tmp_path, "size=1", "steps=5", f"trainer.accelerator={accelerator}")
    assert row["status"] == "ok"
    assert capsys.readouterr().out.count("driver on your system is too old") == (accelerator == "auto")
    with pytest.raises(SystemExit, match="too old"):
        train(tmp_path, "trainer.accelerator=gpu")


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/", {"memory.max": "1000000"}, 1_000_000),
        ("0::/job/step", {"job/memory.max": "5000", "job/step/memory.max": "max"}, 5000),
        ("4:memory:/docker/a\n3:cpu:/", {"memory/memory.limit_in_bytes": "7000"}, 7000),
        ("0::/", {"memory.max": "max"}, psutil.virtual_memory().total),
    ],
)
def test_memory_is_the_lowest_limit_of_the_control_groups(tmp_path, groups, limits, expected):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in limits.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine.memory(tmp_path) == expected


def test_cores_are_those_of_the_containers_quota(tmp_path, monkeypatch):
    (quota := tmp_path / "cpu.max").write_text("100000 100000\n")
    opened = open
    monkeypatch.setattr("os.path.exists", lambda path: str(path) == "/sys/fs/cgroup/cpu.max")
    monkeypatch.setattr(
        "builtins.open", lambda path, *a, **k: opened(quota if "cpu.max" in str(path) else path, *a, **k)
    )
    assert machine.cores() == 1
