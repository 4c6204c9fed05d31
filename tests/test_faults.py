"""Sweeps that are interrupted, killed, starved of disk or started twice."""

import errno
import os
import random
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
from hydra.core.utils import JobStatus

from gensweep import files, store
from gensweep.runs import checkpoints, processes

FAULTY = ["-m", "model=realnvp", "model._target_=faulty.Faulty", "size=1", "steps=60"]
LONG = [
    "-m",
    "model=gan,realnvp",
    "size=1",
    "seed=0,1,2",
    "dataset=moons",
    "steps=5000",
    "trainer.checkpoint_seconds=0.2",
]


def start(folder, *words):
    command = [
        sys.executable,
        "-m",
        "gensweep",
        "train",
        *words,
        "workers=2",
        f"hydra.{'sweep' if '-m' in words else 'run'}.dir={folder}",
    ]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def steps_saved(folder):
    saved = map(checkpoints.read, folder.glob("checkpoints/[!.]*"))
    return sum(state["callbacks"]["Curves"]["steps_done"] for state in saved if state)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def undisturbed(train, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("undisturbed"), *LONG)
    return (folder / "results.csv").read_text()


def test_a_sweep_killed_again_and_again_ends_with_the_same_scores(train, tmp_path, undisturbed):
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGINT):
        before, sweep = steps_saved(tmp_path), start(tmp_path, *LONG)
        wait_until(lambda before=before: steps_saved(tmp_path) != before)
        time.sleep(random.Random(int(number)).random() / 10)
        workers = sweep.children(recursive=True)
        sweep.send_signal(number)
        errors = sweep.communicate()[1]
        wait_until(lambda workers=workers: all(map(has_ended, workers)))
        assert workers
        assert sweep.returncode == (-number if number == signal.SIGKILL else 128 + number)
        assert steps_saved(tmp_path) > 0
    subprocess.run(errors.splitlines()[-1], shell=True, check=True)  # Exactly as it was printed.
    assert (tmp_path / "results.csv").read_text() == undisturbed
    assert not (tmp_path / "checkpoints").exists()


def test_a_single_run_saves_on_sigterm_and_continues_from_there(train, tmp_path):
    words = ["size=1", "steps=6000", "trainer.checkpoint_seconds=0.1"]
    run = start(tmp_path / "a", *words)
    wait_until(lambda: steps_saved(tmp_path / "a"))
    run.terminate()
    assert "hydra.run.dir=" in run.communicate()[1]
    assert run.returncode == 143
    assert 0 < steps_saved(tmp_path / "a") < 6000
    assert train(tmp_path / "a", *words) == train(tmp_path / "b", *words)


def test_three_failures_are_all_listed_and_the_rest_finish(train, tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        train(tmp_path, *FAULTY, "seed=range(0,7)", "+model.raises=[1,2,5]")
    rows = pd.read_csv(tmp_path / "results.csv")
    assert stop.value.code == 1
    assert rows.seed[rows.status == "failed"].tolist() == [1, 2, 5]
    assert (rows.status == "ok").sum() == 4
    assert capsys.readouterr().out.count("FAILED") == 3
    for row in rows[rows.status == "failed"].itertuples():
        assert f"RuntimeError: seed {row.seed} is cursed" in (tmp_path / row.run / "error.txt").read_text()


def test_a_worker_that_keeps_dying_fails_only_its_own_stack(train, tmp_path):
    with pytest.raises(SystemExit):
        train(tmp_path, *FAULTY, "seed=0,1,2", "+model.dies=[1]", "trainer.most_members=1")
    rows = pd.read_csv(tmp_path / "results.csv")
    assert rows.status.tolist() == ["ok", "failed", "ok"]
    assert "killed by signal 9" in rows.diagnosis[1]


def test_a_yaml_file_edited_during_a_sweep_has_no_effect(train, tmp_path):
    (path := tmp_path / "conf" / "experiment" / "mine.yaml").parent.mkdir(parents=True)
    path.write_text("# @package _global_\nsteps: 50\n")
    words = [*FAULTY[:-1], f"--config-dir={tmp_path / 'conf'}", "experiment=mine", f"+model.edits={path}"]
    rows = train(tmp_path / "sweep", *words, "optimizer=adam,sgd,rmsprop", "workers=1")
    assert "steps: 7" in path.read_text()
    assert [row["steps"] for row in rows] == ["50"] * 3


def test_a_full_disk_stops_the_sweep_and_loses_nothing(train, tmp_path, monkeypatch, capsys):
    words, write = ["-m", "size=1", "seed=0,1,2", "steps=100", "workers=1"], files.write
    monkeypatch.setattr(processes, "can_start", lambda: False)  # A worker would not see the patch.

    def write_until_full(path, content):
        if path.name == store.WEIGHTS and any(tmp_path.glob("a/runs/*/run.json")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(files, "write", write_until_full)
        train(tmp_path / "a", *words)
    assert stop.value.code == 1
    assert "No space left on device" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "a" / "results.csv").status.tolist() == ["ok"]
    assert train(tmp_path / "a", *words) == train(tmp_path / "b", *words)


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    files.write(tmp_path / "a.txt", "old")
    with pytest.raises(OSError, match="full"), files.replacing(tmp_path / "a.txt") as scratch:
        scratch.write_text("ne")
        raise OSError("full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_second_sweep_on_a_busy_folder_is_refused(train, tmp_path):
    with store.Sweep(tmp_path).locked():
        second = start(tmp_path, "-m", "steps=1")
        assert "Another sweep is writing" in second.communicate()[1]
    assert second.returncode == 1
    assert not (tmp_path / "runs").exists()


def test_hydras_own_sweeper_gets_each_jobs_validation_kl_in_order(train, tmp_path, monkeypatch):
    from hydra.core.plugins import Plugins

    launcher = Plugins.instance().class_name_to_class["hydra_plugins.gensweep_stacks.StackLauncher"]
    launch, returned = launcher.launch, []

    def recording(self, *arguments, **options):
        returned.extend(results := launch(self, *arguments, **options))
        return results

    monkeypatch.setattr(launcher, "launch", recording)
    rows = train(
        tmp_path, "-m", "hydra/sweeper=basic", "hydra.sweeper.max_batch_size=2", "size=1,2", "seed=3,1", "steps=5"
    )
    assert {job.status for job in returned} == {JobStatus.COMPLETED}
    assert [job.return_value for job in returned] == [float(row["val_kl"]) for row in rows]


def test_a_preempted_cluster_job_continues_and_matches_the_local_run(tmp_path, undisturbed):
    sweep = start(
        tmp_path, *LONG, "hydra/launcher=slurm", "hydra.launcher.cluster=local", "hydra.launcher.parallelism=2"
    )
    wait_until(lambda: steps_saved(tmp_path))
    for process in sweep.children(recursive=True):
        if process.cmdline()[1:4] == ["-u", "-m", "submitit.core._submit"]:
            process.send_signal(signal.SIGTERM)  # As Slurm preempts: this first, and the warning a little later.
            time.sleep(0.1)
            process.send_signal(signal.SIGUSR2)
    assert sweep.wait() == 0, sweep.stderr.read()
    assert any("Requeued" in log.read_text() for log in tmp_path.glob("slurm/*.out"))
    assert (tmp_path / "results.csv").read_text() == undisturbed
