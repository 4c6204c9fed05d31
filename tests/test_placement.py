"""Where `trainer.accelerator=auto` puts a stack. The GPU is simulated: its stacks really train on the CPU."""

import pytest

from gensweep.runs import placement, pool
from gensweep.runs.compose import compose_jobs
from gensweep.runs.plan import Resources
from gensweep.runs.sweep import Plan
from gensweep.store import Sweep

WITH_A_GPU = Resources(2, 1e10, alternative=Resources(1, 1e10, gpus=1))


def plan(folder, monkeypatch, seconds_per_step, *words):
    monkeypatch.setattr(Resources, "here", lambda machine, cores: WITH_A_GPU)
    monkeypatch.setattr(placement, "seconds_per_step", seconds_per_step)
    grid = [[f"size={size}", f"seed={seed}", "dataset.rows=200", *words] for size in (1, 2) for seed in (0, 1)]
    return Plan(compose_jobs(grid), Sweep(folder), pool.Local())


def size_of(stack):
    return stack.runs[0].settings()["size"]


def test_each_shape_trains_where_it_is_quicker(tmp_path, monkeypatch):
    def timed(stack, datasets, gpu, threads):
        return 2 if gpu is not None else {1: 1, 2: 50}[size_of(stack)]

    def assign(worker, stack, work, gpu, pickled, really=pool._Worker.assign):
        assigned.add((size_of(stack), len(stack.runs) if size_of(stack) == 2 else None, gpu))
        really(worker, stack, work, None, pickled)

    assigned = set()
    monkeypatch.setattr(placement, "GPU_START_SECONDS", 0)
    monkeypatch.setattr(pool._Worker, "assign", assign)
    made = plan(tmp_path, monkeypatch, timed, "steps=6")
    made.train()
    assert assigned == {(1, None, None), (2, 2, 0)}
    assert [record["status"] for record in made.records()] == ["ok"] * 4
    assert sum("trains on the GPU" in note for note in made.notes()) == 1


@pytest.mark.parametrize(("steps", "on_gpu"), [(6, lambda: 0), (10**6, lambda: 1 / 0), (10**6, lambda: 1 - 1e-6)])
def test_a_short_job_a_gpu_that_fails_and_a_near_tie_stay_on_the_cores(tmp_path, monkeypatch, steps, on_gpu):
    def timed(stack, datasets, gpu, threads):
        return on_gpu() if gpu is not None else 100 / steps if steps == 6 else 1

    assert not any(stack.shape.moved for stack in plan(tmp_path, monkeypatch, timed, f"steps={steps}").stacks)


@pytest.mark.parametrize("steps", [3, 10**6])
def test_the_timing_trains_for_real_and_leaves_nothing(tmp_path, steps):
    made = Plan(compose_jobs([["size=1", f"steps={steps}", "logger=csv"]]), Sweep(tmp_path / "sweep"), pool.Local())
    assert placement.seconds_per_step(made.stacks[0], made.datasets, None, seconds=0.05) > 0
    assert not list(tmp_path.iterdir())
