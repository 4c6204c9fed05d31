"""The one way from jobs to finished runs, for single runs, launchers and `select` alike."""

import json
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import psutil

from gensweep import store
from gensweep.data.dataset import Dataset
from gensweep.errors import require, whole
from gensweep.runs import checkpoints
from gensweep.runs.compose import Job
from gensweep.runs.plan import Shape, Stack, model_for, partition, refuse_what_cannot_fit
from gensweep.runs.scoring import unreachable
from gensweep.runs.settings import ABOUT_THE_SWEEP, Run, build, run_of
from gensweep.runs.signals import StopFlag
from gensweep.runs.source import Source
from gensweep.runs.training import arithmetic
from gensweep.runs.workers import Backend, Work

RESULTS_SECONDS = 20


def cores(workers: int | None) -> int:
    if workers is None:
        process = psutil.Process()
        return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    whole("workers", workers)
    return workers


def load_source(config: Mapping[str, object]) -> Source:
    dataset = build(config)
    require(isinstance(dataset, Dataset), f"{config['_target_']} must return a gensweep.data.dataset.Dataset.")
    return Source(dataset)


class Plan:
    """Jobs that have been checked and put in stacks. Making one writes nothing.

    Attributes:
        runs: One for each job. Jobs that are the same run share it.
        stacks: What is left to train.
    """

    def __init__(
        self, jobs: Sequence[Job], folder: Path, backend: Backend, source: Source | None = None, in_order: bool = False
    ) -> None:
        """A `source` takes the place of the jobs' own datasets. `in_order` starts the first jobs first."""
        self.sweep, self.backend = store.Sweep(folder), backend
        self.sources: dict[str, Source] = {}
        self.distinct: dict[str, Run] = {}
        self.runs: list[Run] = []
        loaded: dict[str, Source] = {}
        for job in jobs:
            key = json.dumps(job.config["dataset"], sort_keys=True)
            if key not in loaded:
                found = source or load_source(job.config["dataset"])
                loaded[key] = self.sources.setdefault(found.dataset.fingerprint, found)
            run = run_of(job, loaded[key].dataset)
            self.runs.append(self.distinct.setdefault(run.name, run))
        examples = {run.shape: run for run in self.distinct.values()}
        self.shapes = {shape: Shape.of(run) for shape, run in examples.items()}
        self.cores = cores(jobs[0].config["workers"])
        self.resources = backend.resources(self.runs[0].machine, self.cores)
        # Cut from the whole grid, so that a resumed sweep has the stacks of an undisturbed one.
        self._whole = partition(self.distinct.values(), self.shapes, self.resources)
        if in_order:
            self._whole.sort(key=lambda stack: self.runs.index(stack.runs[0]))
        self.stacks = self._remaining()
        refuse_what_cannot_fit(self.stacks, self.resources, folder)

    def _remaining(self) -> list[Stack]:
        settled = {name for name in self.distinct if self.sweep.is_finished(name)}
        stacks: list[Stack] = []
        for path in sorted(self.sweep.checkpoints.glob("[!.]*.safetensors")):
            names = (checkpoints.read_notes(path) or {}).get("runs", [])
            if set(names) <= self.distinct.keys() and not set(names) <= settled:
                runs = tuple(self.distinct[name] for name in names)
                if not any(run in stack.runs for stack in stacks for run in runs):
                    stacks.append(Stack(runs, self.shapes[runs[0].shape]))
                    settled.update(names)
        for stack in self._whole:
            if runs := tuple(run for run in stack.runs if run.name not in settled):
                stacks.append(Stack(runs, stack.shape))
        return stacks

    def notes(self) -> Iterable[str]:
        """What was understood of the data, and set-ups that cannot succeed."""
        notes = [note for source in self.sources.values() for note in source.dataset.notes]
        for run in self.distinct.values():
            shape, choices = self.shapes[run.shape], run.job.choices
            notes += shape.caveats
            if reason := unreachable(self.sources[run.data], run.scaling, shape.bounds):
                advice = "Use scaling=standard and model.output=linear."
                notes.append(f"{choices['model']} on {choices['dataset']}: {reason.partition(':')[0]}. {advice}")
        return dict.fromkeys(notes)

    def train(self, show: Callable[[float], None] = lambda share: None, stop: StopFlag | None = None) -> None:
        """Raises `Stopped` after a signal, once every stack has been saved."""
        sweep, stop = self.sweep, stop or StopFlag()
        with sweep.locked():
            self.stacks = self._remaining()  # Another sweep may have had the folder since the plan was made.
            overridden = (name for run in self.distinct.values() for name in run.job.overridden)
            sweep.announce((name for name in overridden if name not in ABOUT_THE_SWEEP), self.distinct)
            try:
                if self.stacks:
                    self._prepare()
                    with stop.listening():
                        self.backend.train(self._work(stop, show))
                self._tidy()
            finally:
                sweep.write_results()

    def _prepare(self) -> None:
        with arithmetic(1):  # OpenMP's threads must not have started when the workers are forked.
            for run in {(run.data, run.scaling, run.scoring): run for s in self.stacks for run in s.runs}.values():
                self.sources[run.data].prepare(run)
                self.sweep.save_data(run.data, **self.sources[run.data].for_reports())
        if self.runs[0].machine.fused and not self.resources.on_gpu:
            for stack in {stack.runs[0].shape: stack for stack in self.stacks}.values():
                model_for([], stack.runs[0]).load_kernels()  # Compiled or loaded once, and not in every worker.

    def _work(self, stop: StopFlag, show: Callable[[float], None]) -> Work:
        weights, written = [stack.seconds for stack in self.stacks], time.monotonic()

        def on_progress(shares: Sequence[float]) -> None:
            nonlocal written
            show(sum(weight * share for weight, share in zip(weights, shares, strict=True)) / sum(weights))
            if time.monotonic() - written > RESULTS_SECONDS:
                self.sweep.write_results()
                written = time.monotonic()

        threads = max(1, self.cores // len(self._whole))
        return Work(self.stacks, self.sources, self.sweep, self.resources, threads, stop, on_progress)

    def _tidy(self) -> None:
        """Remove what a killed process left. Checkpoints of runs that are still to finish stay."""
        for stack in self.stacks:
            for run in stack.runs:
                for scratch in (self.sweep.runs / run.name).glob(".partial-*"):
                    scratch.unlink()
        for path in list(self.sweep.checkpoints.glob("*")):
            if all(map(self.sweep.is_finished, (checkpoints.read_notes(path) or {}).get("runs", []))):
                path.unlink()
        if not any(self.sweep.checkpoints.glob("*")):
            shutil.rmtree(self.sweep.checkpoints, ignore_errors=True)

    def withdraw(self) -> None:
        """Give up the runs that have not ended."""
        with self.sweep.locked():
            for stack in self.stacks:
                self.sweep.checkpoint(stack.name).unlink(missing_ok=True)
            self.sweep.forget([name for name in self.distinct if not self.sweep.record(name)])
            self._tidy()

    def records(self) -> list[store.Record]:
        """One for each job, in their order, once the plan has been trained."""
        return [{"run": run.name, **(self.sweep.record(run.name) or {})} for run in self.runs]
