"""The one way from jobs to finished runs, for single runs, launchers and `select` alike."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from gensweep import files, store
from gensweep.data.dataset import Dataset
from gensweep.errors import InputError, require
from gensweep.runs import checkpoints
from gensweep.runs.backend import Backend, Work
from gensweep.runs.compose import Job
from gensweep.runs.machine import arithmetic, cores
from gensweep.runs.plan import Shape, Stack, partition, refuse_what_cannot_fit
from gensweep.runs.prepared import PreparedData
from gensweep.runs.scoring import unreachable
from gensweep.runs.settings import ABOUT_THE_SWEEP, Run, build, run_of
from gensweep.runs.signals import StopFlag

RESULTS_SECONDS = 20


def load_data(config: Mapping[str, object]) -> PreparedData:
    dataset = build(config)
    require(isinstance(dataset, Dataset), f"{config['_target_']} must return a gensweep.data.dataset.Dataset.")
    return PreparedData(dataset, config.get("path"))


class Plan:
    """Jobs that have been checked and put in stacks. Making one writes nothing.

    Attributes:
        runs: One for each job. Jobs that are the same run share it.
        stacks: What is left to train.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        sweep: store.Sweep,
        backend: Backend,
        prepared: PreparedData | None = None,
        in_order: bool = False,
    ) -> None:
        """A `source` takes the place of the jobs' own datasets. `in_order` starts the first jobs first."""
        sweep.check()
        self.sweep, self.backend = sweep, backend
        self.datasets: dict[str, PreparedData] = {}
        self.distinct: dict[str, Run] = {}
        self.runs: list[Run] = []
        loaded: dict[str, PreparedData] = {}
        for job in jobs:
            key = json.dumps(job.config["dataset"], sort_keys=True)
            if key not in loaded:
                found = prepared or load_data(job.config["dataset"])
                loaded[key] = self.datasets.setdefault(found.dataset.fingerprint, found)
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
        refuse_what_cannot_fit(self.stacks, self.resources, sweep.folder)

    def _remaining(self) -> list[Stack]:
        settled = {name for name in self.distinct if self.sweep.is_finished(name)}
        stacks: list[Stack] = []
        for path in self.sweep.saved_checkpoints():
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
        notes = [note for prepared in self.datasets.values() for note in prepared.dataset.notes]
        notes += self.resources.notes
        for run in self.distinct.values():
            shape, choices = self.shapes[run.shape], run.job.choices
            notes += shape.caveats
            if reason := unreachable(self.datasets[run.data], run.scaling, shape.bounds):
                advice = "Use scaling=standard and model.output=linear."
                notes.append(f"{choices['model']} on {choices['dataset']}: {reason.partition(':')[0]}. {advice}")
        return dict.fromkeys(notes)

    def train(
        self, show: Callable[[float], None] = lambda share: None, give_up: Callable[[], bool] = lambda: False
    ) -> None:
        """Raises `Stopped` after a signal, once every stack has been saved.

        Args:
            show: Called now and then with the share that is done.
            give_up: Once it says yes, workers are killed at once, and the runs that have not ended are forgotten.
        """
        sweep, stop = self.sweep, StopFlag()
        with sweep.locked():
            sweep.check()  # Another sweep may have had the folder since the plan was made.
            self.stacks = self._remaining()
            overridden = (name for run in self.distinct.values() for name in run.job.overridden)
            sweep.announce((name for name in overridden if name not in ABOUT_THE_SWEEP), self.distinct)
            try:
                self._prepare()
                if self.stacks:
                    with stop.listening():
                        self.backend.train(self._work(stop, show, give_up))
                if given_up := [name for name in self.distinct if not sweep.record(name) and give_up()]:
                    files.remove(sweep.checkpoint(stack.name) for stack in self.stacks)
                    sweep.forget(given_up)
                self._tidy()
            finally:
                sweep.write_results()

    def _prepare(self) -> None:
        for data, prepared in self.datasets.items():
            self.sweep.save_data(data, prepared.dataset.for_reports)
        runs = [run for stack in self.stacks for run in stack.runs]
        for run in runs:
            self.sweep.reopen(run.name)
        with arithmetic(1):  # As in the workers, so that sums are rounded alike.
            for run in {(run.data, run.scaling, run.scoring): run for run in runs}.values():
                self.datasets[run.data].prepare(run)

    def _work(self, stop: StopFlag, show: Callable[[float], None], give_up: Callable[[], bool]) -> Work:
        weights, written = [stack.seconds for stack in self.stacks], time.monotonic()

        def on_progress(shares: Sequence[float]) -> None:
            nonlocal written
            show(sum(weight * share for weight, share in zip(weights, shares, strict=True)) / sum(weights))
            if time.monotonic() - written > RESULTS_SECONDS:
                # A spreadsheet may hold the file, or have saved it. That is no reason to stop training.
                with suppress(InputError, PermissionError):
                    self.sweep.write_results()
                written = time.monotonic()

        threads = max(1, self.cores // len(self._whole))
        return Work(self.stacks, self.datasets, self.sweep, self.resources, threads, stop, on_progress, give_up)

    def _tidy(self) -> None:
        """Remove what a killed process left. Checkpoints of runs that are still to finish stay."""
        sweep = self.sweep
        for folder in (sweep.checkpoints, *(sweep.runs / run.name for stack in self.stacks for run in stack.runs)):
            files.remove(files.matching(folder, files.SCRATCH))
        saved = {path: checkpoints.read_notes(path) for path in sweep.saved_checkpoints()}
        spent = (path for path, notes in saved.items() if notes and all(map(sweep.is_finished, notes["runs"])))
        files.remove(spent, then_if_empty=sweep.checkpoints)

    def records(self) -> list[store.Record]:
        """One for each job, in their order, once the plan has been trained."""
        return [{"run": run.name, **(self.sweep.record(run.name) or {})} for run in self.runs]
