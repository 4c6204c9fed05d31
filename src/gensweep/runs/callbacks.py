"""What happens around the steps: curves, the best weights, checkpoints, and the closing scores."""

import math
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import yaml
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from gensweep import files, store
from gensweep.data.batches import Rows, leading_rows
from gensweep.metrics.diagnosis import DIVERGED
from gensweep.pictures import picture
from gensweep.runs import checkpoints, scoring
from gensweep.runs.events import EventLog
from gensweep.runs.plan import Stack
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Run
from gensweep.runs.signals import StopFlag
from gensweep.trained import Trained, member_of, save_model

LOSS_POINTS = 100
BEST_CHECKS, BEST_ROWS = 50, 2048
FLUSH_SECONDS = 10
KL_CURVE = "kl/validation"


def rows_of(
    runs: Sequence[Run], datasets: Mapping[str, PreparedData], split: str, like: Tensor
) -> list[tuple[Rows, int]]:
    scaling = runs[0].scaling
    rows = {
        data: Rows(getattr(datasets[data].dataset, split), datasets[data].units(scaling).scaling, like.detach())
        for data in {run.data for run in runs}
    }
    return [(rows[run.data], run.seed) for run in runs]


def _record(sweep: store.Sweep, run: Run, status: str, **content: Any) -> store.Record:
    config = yaml.dump(run.job.config, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False)
    files.write(sweep.runs / run.name / store.CONFIG, config)
    return {"status": status, "settings": run.settings(), "data": run.data, "scores": {}, "diagnosis": None} | content


def write_record(sweep: store.Sweep, run: Run, status: str, **content: Any) -> None:
    store.write_json(sweep.runs / run.name / store.RECORD, _record(sweep, run, status, **content))


def write_failure(sweep: store.Sweep, run: Run, text: str) -> None:
    """A run that has a record keeps it."""
    sweep.write_failure(run.name, _record(sweep, run, "failed", diagnosis=text.strip().splitlines()[-1]), text)


class _Periodic(Callback):
    def __init__(self, stack: Stack, datasets: Mapping[str, PreparedData]) -> None:
        self.stack, self.datasets = stack, datasets
        self.blocks = math.ceil(stack.runs[0].steps / stack.shape.block)

    def is_due(self, block: int, times: int) -> bool:
        """True after `times` evenly spaced blocks, of which the last is one."""
        return (block + 1) * times // self.blocks > block * times // self.blocks


class Curves(_Periodic):
    """Losses, and KL on validation rows, for TensorBoard and the run's record."""

    def __init__(self, stack: Stack, datasets: Mapping[str, PreparedData], sweep: store.Sweep) -> None:
        super().__init__(stack, datasets)
        self.points: list[tuple[int, str, list[float]]] = []
        self.diverged = [False] * len(stack.runs)
        self.logs = {
            m: EventLog(sweep.runs / r.name) for m, r in enumerate(stack.runs) if not sweep.is_finished(r.name)
        }
        names = [*store.LEADING, *sweep.describe()["settings"]]
        for member, log in self.logs.items():
            settings = stack.runs[member].settings()
            log.settings({name: settings.get(name) for name in names})
        self._logged, self._flushed = 0, time.monotonic()

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        if not model.steps_done and self.blocks > 1 and self.stack.runs[0].machine.checks:
            self._check(model)

    def on_train_batch_end(self, trainer: Trainer, model: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        for name, losses in outputs["losses"].items():
            values = losses.tolist()
            self.diverged = [was or not math.isfinite(value) for was, value in zip(self.diverged, values, strict=True)]
            if self.is_due(batch.number, LOSS_POINTS):
                self.points.append((model.steps_done, f"loss/{name}", values))
        if self.blocks > 1 and self.is_due(batch.number, self.stack.runs[0].machine.checks):
            self._check(model)
        trainer.should_stop = all(self.diverged)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.pass_to_logs()
            for log in self.logs.values():
                log.flush()
            self._flushed = time.monotonic()

    def _check(self, model: Any) -> None:
        runs = self.stack.runs
        references = [self.datasets[run.data].curve_reference(run.scoring) for run in runs]
        estimator = references[0].estimator
        with model.averaged():
            drawn = model.sampler.sample(model.streams("curve"), estimator.samples_for(estimator.rows)).numpy()
        data = [self.datasets[run.data] for run in runs]
        samples = (d.dataset.for_kl(d.units(runs[0].scaling).decode(z)) for d, z in zip(data, drawn, strict=True))
        values = [reference.divergence(x).value for reference, x in zip(references, samples, strict=True)]
        self.points.append((model.steps_done, KL_CURVE, values))

    def pass_to_logs(self) -> None:
        for step, tag, values in self.points[self._logged :]:
            for member, log in self.logs.items():
                log.scalars(step, {tag: values[member]})
        self._logged = len(self.points)

    def of(self, member: int) -> dict[str, list[tuple[int, float]]]:
        curves: dict[str, list[tuple[int, float]]] = {}
        for step, tag, values in self.points:
            curves.setdefault(tag, []).append((step, float(f"{values[member]:.4g}")))
        return curves


class BestWeights(_Periodic):
    """Early stopping for each member on its own: all train on, and each ends with its own best weights."""

    def __init__(self, stack: Stack, datasets: Mapping[str, PreparedData]) -> None:
        super().__init__(stack, datasets)
        self.best: dict[str, Tensor] = {}
        self._rows: Tensor | None = None

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, model: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        # Few rows are overfitted within a few blocks, so the first ones are all checked.
        if not (model.keep_best and (batch.number < 20 or self.is_due(batch.number, BEST_CHECKS))):
            return
        weights = model.stacked_optimizers[0].weights
        if self._rows is None:
            self._rows = leading_rows(rows_of(self.stack.runs, self.datasets, "validation", weights), BEST_ROWS)
        model.random = model.streams("validation")
        with model.averaged():
            loss = model.loss(self._rows).nan_to_num(math.inf).unsqueeze(1)
            for name, value in {"weights": weights, "loss": loss}.items():
                self.best[name] = torch.where(loss <= self.best.get("loss", loss), value, self.best.get(name, value))

    def settle(self, model: Any) -> None:
        """Leave the sampler with the weights that the run ends with."""
        for optimizer in model.stacked_optimizers[:1]:
            optimizer.weights.copy_(self.best.get("weights", optimizer.memory.get("average", optimizer.weights)))


class Checkpoints(Callback):
    """Saves between blocks, and so never between a GAN's two updates."""

    def __init__(
        self,
        stack: Stack,
        sweep: store.Sweep,
        curves: Curves,
        best: BestWeights,
        stop: StopFlag,
        report: Callable[[float], None],
    ) -> None:
        self.stack, self.curves, self.best, self.stop, self.report = stack, curves, best, stop, report
        self.path = sweep.checkpoint(stack.name)
        self.notes = checkpoints.read_notes(self.path)
        self._saved = time.monotonic()

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        self.stop.listen()  # Lightning has just put in its own SIGTERM handler, which exits with status 0.

    def on_fit_start(self, trainer: Trainer, model: Any) -> None:
        if self.notes:
            self.best.best = checkpoints.restore(self.path, model, self.notes)
            self.curves.points, self.curves.diverged = self.notes["points"], self.notes["diverged"]

    def on_train_batch_end(self, trainer: Trainer, model: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.report(model.progress)
        late = time.monotonic() - self._saved > self.stack.runs[0].machine.checkpoint_seconds
        if late or self.stop.signal or model.progress == 1:
            notes = {"runs": [run.name for run in self.stack.runs], "points": self.curves.points}
            checkpoints.write(self.path, model, self.best.best, notes | {"diverged": self.curves.diverged})
            self._saved = time.monotonic()
        self.stop.check()


class Scores(Callback):
    """KL and MDL on the test split and the other closing scores. It writes each run's folder."""

    def __init__(self, sweep: store.Sweep, curves: Curves, best: BestWeights, stop: StopFlag) -> None:
        self.sweep, self.curves, self.best, self.stop = sweep, curves, best, stop

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        self._start = time.perf_counter(), model.steps_done

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        started, resumed_at = self._start
        steps = (model.steps_done - resumed_at) * len(model.members)
        self._seconds = (time.perf_counter() - started) / steps if steps else None
        self.best.settle(model)
        self.curves.pass_to_logs()
        for member in self.curves.logs:
            self.stop.check()
            try:
                self._finish(member, model)
            except OSError:
                raise
            except Exception:
                write_failure(self.sweep, self.curves.stack.runs[member], traceback.format_exc())

    def _finish(self, member: int, model: Any) -> None:
        stack, log, curves = self.curves.stack, self.curves.logs[member], self.curves.of(member)
        run = stack.runs[member]
        prepared, folder = self.curves.datasets[run.data], self.sweep.runs / run.name
        dataset = prepared.dataset
        scores = {"parameters": stack.shape.parameters, "dim": run.dim, "n_test": len(dataset.test)}
        trained = Trained(member_of(model.sampler, member), prepared.units(run.scaling))
        content: dict[str, Any]
        try:
            if self.curves.diverged[member]:
                raise FloatingPointError
            measured, samples = scoring.score(run, prepared, trained, stack.shape.parameters)
        except FloatingPointError:
            status, content = "diverged", {"scores": scores, "diagnosis": DIVERGED}
        else:
            if arrays := {name: measured.pop(name) for name in list(measured) if np.ndim(measured[name])}:
                store.write_arrays(folder / store.ARRAYS, arrays)
            kl_curve = [value for _, value in curves.get(KL_CURVE, [])]
            diagnosis = scoring.diagnosis(run, prepared, stack.shape.bounds, measured, samples, kl_curve)
            content = {"scores": scores | measured, "diagnosis": diagnosis, "sampler": save_model(folder, trained)}
            status = "ok"
            try:
                png = picture(dataset.shown, samples, dataset.names, dataset.image)
            except Exception as error:  # The weights and the scores are worth more than a picture.
                content["warnings"] = [f"Its picture could not be drawn: {error!r}."]
            else:
                files.write(folder / store.PICTURE, png)
                log.image(run.steps, "samples", png)
            log.scalars(run.steps, {f"score/{name}": measured[name] for name in ("val_kl", "kl", "mdl")})
        log.flush()
        (folder / store.TRACEBACK).unlink(missing_ok=True)
        write_record(
            self.sweep, run, status, curves=curves, seconds_per_step=self._seconds, file=prepared.file, **content
        )
