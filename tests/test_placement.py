"""Where `trainer.accelerator=auto` puts a stack. The GPU is simulated: its stacks really train on the CPU."""

import pytest

from gensweep.runs import placement, plan, pool, timing
from gensweep.runs.compose import compose_jobs
from gensweep.runs.halving import plan_for
from gensweep.runs.plan import Resources
from gensweep.runs.sweep import Plan
from gensweep.runs.timing import Timing
from gensweep.store import Sweep


def size_of(stack):
    return stack.runs[0].settings()["size"]


def planned(folder, monkeypatch, step, *words, sizes=(1, 2), cores=2, rest=0, each=("seed=0", "seed=1")):
    """`step` gives the seconds of a size's step: for each member on a core, and for a whole stack on the GPU."""

    def measure(stack, datasets, gpu, threads=1):
        members, on_gpu = len(stack.runs), gpu is not None
        return Timing(members, step(size_of(stack), on_gpu) * (1 if on_gpu else members), rest, on_gpu)

    resources = Resources(cores, 1e10, alternative=Resources(1, 1e10, gpus=1))
    monkeypatch.setattr(Resources, "here", lambda machine, cores: resources)
    monkeypatch.setattr(placement, "measure", measure)
    grid = [[f"size={size}", own, "dataset.rows=200", *words] for size in sizes for own in each]
    return plan_for(compose_jobs(grid), Sweep(folder), pool.Local())


def moved(made):
    return {size_of(stack) for stack in made.stacks if stack.shape.moved}


def test_each_shape_trains_where_it_is_quicker(tmp_path, monkeypatch):
    def assign(worker, stack, work, gpu, pickled, really=pool._Worker.assign):
        assigned.add((size_of(stack), gpu))
        really(worker, stack, work, None, pickled)

    assigned = set()
    for module in (placement, plan):
        monkeypatch.setattr(module, "GPU_START_SECONDS", 0)
    monkeypatch.setattr(pool._Worker, "assign", assign)
    made = planned(tmp_path, monkeypatch, lambda size, on_gpu: 3 if on_gpu else {1: 1, 2: 50}[size], "steps=6")
    made.train()
    assert assigned == {(1, None), (2, 0)}
    assert [record["status"] for record in made.records()] == ["ok"] * 4
    assert sum("trains on the GPU" in note for note in made.notes()) == 1


@pytest.mark.parametrize(("steps", "on_gpu"), [(6, lambda: 0), (10**6, lambda: 1 / 0), (10**6, lambda: 0.9)])
def test_a_short_job_a_gpu_that_fails_and_a_near_tie_stay_on_the_cores(tmp_path, monkeypatch, steps, on_gpu):
    made = planned(tmp_path, monkeypatch, lambda _, there: on_gpu() if there else 1, f"steps={steps}", sizes=[1])
    assert not moved(made)


def test_a_gpu_that_is_quicker_for_each_shape_is_not_given_them_all(tmp_path, monkeypatch):
    def step(size, on_gpu):
        return 0.9 if on_gpu else [1, 1, 1, 4][size - 1]

    assert moved(planned(tmp_path, monkeypatch, step, "steps=1000000", sizes=(1, 2, 3, 4), cores=8)) == {4}


@pytest.mark.parametrize(("rest", "expected"), [(0, {1}), (1e6, set())])
def test_scores_count_too_since_the_cores_share_them_out(tmp_path, monkeypatch, rest, expected):
    words = {"sizes": [1], "rest": rest}
    assert moved(planned(tmp_path, monkeypatch, lambda _, there: 1 - 0.9 * there, "steps=1000000", **words)) == expected


@pytest.mark.parametrize("words", [["steps=3"], ["steps=1000000"], ["model=gmm"], ["model._target_=own.Gaussian"]])
def test_the_timing_trains_for_real_and_leaves_nothing(tmp_path, words):
    words = [*words, *["+model.optimizer=${optimizer}"] * ("own" in words[0]), "logger=csv", "dataset.rows=500"]
    made = Plan(compose_jobs([words]), Sweep(tmp_path / "sweep"), pool.Local())
    timed = timing.measure(made.stacks[0], made.datasets, None, seconds=0.05)
    assert min(timed.step, timed.rest) > 0
    assert not list(tmp_path.iterdir())
