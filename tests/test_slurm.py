"""A cluster's answers and NFS's caching, simulated."""

import os
from pathlib import Path

import pytest

from gensweep import store
from gensweep.errors import InputError
from gensweep.runs import slurm
from gensweep.runs.signals import StopFlag
from gensweep.runs.slurm_states import Watcher


@pytest.fixture
def answer(tmp_path, monkeypatch):
    """Put a shell script in the place of one of Slurm's commands."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(command, script):
        (tmp_path / command).write_text(f"#!/bin/sh\necho {command} >> {tmp_path}/calls\n{script}\n")
        (tmp_path / command).chmod(0o755)

    install("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    return install


def ended(*jobs, updates=2):
    watcher = Watcher()
    for job in jobs:
        watcher.register_job(job)
    for _ in range(updates):
        watcher.update()
    return [watcher.is_done(job, "cache") for job in jobs]


def test_only_a_final_state_that_shows_twice_is_an_end(answer):
    answer("sacct", r"printf 'JobID|State|NodeList\n7_0|CANCELLED by 0|a\n7_1|SUSPENDED|a\n7_[2-3%%2]|PENDING|\n'")
    assert ended("7_0", "7_1", "7_2", "7_3") == [True, False, False, False]
    assert ended("7_0", updates=1) == [False]


def test_without_accounts_the_queue_answers_for_hidden_partitions_and_despite_filters(answer, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    answer("squeue", """case "$* $SQUEUE_PARTITION" in *another*) ;; *--all*) echo '7_1|RUNNING';; esac""")
    assert ended("7_0", "7_1") == [True, False]
    answer("squeue", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1")
    assert ended("7_0", "7_1") == [True, True]


def test_a_cluster_that_does_not_answer_is_asked_rarely_and_not_waited_for_for_ever(answer, tmp_path, monkeypatch):
    class Job:
        job_id = "7"

        def done(self):
            return self.watcher.is_done(self.job_id)

    class Work:
        stop, sweep, show = StopFlag(), store.Sweep(tmp_path), staticmethod(lambda shares: None)

    now = [1e6]
    answer("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    for clock in ("time.time", "time.monotonic"):
        monkeypatch.setattr(clock, lambda: now[0])
    monkeypatch.setattr(Work, "show", staticmethod(lambda shares: now.append(now.pop() + 1)))
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with pytest.raises(InputError, match="Unable to contact"):
        slurm.Slurm()._wait([Job()], Work())
    assert 30 < (tmp_path / "calls").read_text().count("squeue") < 80  # In an hour.


def test_a_finished_record_that_nfs_hides_is_not_replaced(train, tmp_path, monkeypatch):
    (row,) = train(tmp_path, "model=gmm", "size=1")
    record, sweep = tmp_path / row["run"] / "run.json", store.Sweep(tmp_path)
    before = record.read_bytes()

    def missing(path):
        raise FileNotFoundError(path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "exists", lambda path: False)
        patch.setattr(Path, "read_bytes", missing)
        assert sweep.record(record.parent.name) is None
        sweep.reopen(record.parent.name)
        sweep.write_failure(record.parent.name, {"status": "failed"}, "The job ended.")
    assert record.read_bytes() == before
    assert not record.with_name("error.txt").exists()
