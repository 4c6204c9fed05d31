"""A sweep's answer: for each setting, the mean over its seeds, ranked on validation rows, with ties marked.

The report opens with it, and a sweep's closing screen is its short form. So it needs neither pandas nor Matplotlib.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gensweep import store

REPLICATES = ("seed", "dataset.seed")
NO_EFFECT_ON_RESULTS = ("dataset.root", "logger", "trainer.")
TIE_LEVEL = 0.05


@dataclass(frozen=True)
class Mean:
    """
    Attributes:
        error: The standard error over seeds. For one seed, the score's own if it has one; else NaN.
    """

    value: float
    error: float
    count: int

    def __str__(self) -> str:
        """
        >>> str(Mean(0.12345, 0.0123, 5)), str(Mean(-12345.6, 310, 5)), str(Mean(25, 0, 5)), str(Mean(0.5, math.nan, 1))
        ('0.123 ± 0.012', '-12,346 ± 310', '25 ± 0', '0.500')
        """
        if not math.isfinite(self.value):
            return "–" if math.isnan(self.value) else f"{self.value}"
        scale = max(abs(self.value), 0 if math.isnan(self.error) else self.error)
        whole = scale >= 1000 or (float(self.value).is_integer() and not self.error > 0)
        form = (
            ",.0f" if whole else ".1f" if scale >= 100 else ".2f" if scale >= 10 else ".3f" if scale >= 1e-3 else ".1e"
        )
        return f"{self.value:{form}}" + ("" if math.isnan(self.error) else f" ± {self.error:{form}}")


@dataclass(eq=False)
class Setting:
    """Runs that differ only in their seeds.

    Attributes:
        values: Of the settings that were swept.
        standing: `best`, `tied` with it, or empty.
    """

    values: dict[str, Any]
    records: list[store.Record]
    standing: str = ""

    @cached_property
    def ok(self) -> list[store.Record]:
        return [record for record in self.records if record["status"] == "ok"]

    @property
    def parameters(self) -> int | None:
        return next((record["scores"]["parameters"] for record in self.records if record["scores"]), None)

    @property
    def seeds(self) -> str:
        return f"{len(self.ok)}" + (f" of {len(self.records)}" if len(self.ok) < len(self.records) else "")

    @property
    def label(self) -> str:
        return " ".join(word(name, value) for name, value in self.values.items() if value is not None)

    def mean(self, column: str) -> Mean:
        values = [record["scores"].get(column) for record in self.ok]
        if not values or None in values:  # A mean over only the seeds that have a score would flatter the setting.
            return Mean(math.nan, math.nan, 0)
        if len(values) == 1:
            own = self.ok[0]["scores"].get(f"{column}_se")
            return Mean(values[0], math.nan if own is None else own, 1)
        return Mean(float(np.mean(values)), float(np.std(values, ddof=1)) / math.sqrt(len(values)), len(values))

    def typical(self, monitor: store.Monitor) -> store.Record:
        """The median seed on validation rows, and the worse of two."""
        return sorted(self.ok, key=lambda record: monitor.error(record["scores"]))[len(self.ok) // 2]


def text(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name.endswith(("path", "_target_")):
        return Path(str(value)).name if name.endswith("path") else str(value).rpartition(".")[2]
    return f"{value:g}" if isinstance(value, float) else str(value)


def word(name: str, value: Any) -> str:
    """
    >>> word("model", "gan"), word("lr.ratio", "2:3")
    ('gan', 'ratio=2:3')
    """
    bare = name in ("model", "dataset", "label", "recipe", "setup") or name.endswith("_target_")
    return text(name, value) if bare else f"{name.rpartition('.')[2]}={text(name, value)}"


def _is_worse(setting: Setting, best: Setting, monitor: store.Monitor, level: float) -> bool:
    """Welch's one-sided test over seeds. With one seed, only KL has an error: its floor."""
    theirs, ours = setting.mean(monitor.column), best.mean(monitor.column)
    gap = monitor.badness(theirs.value) - monitor.badness(ours.value)
    if not math.isfinite(gap) or len(setting.ok) / len(setting.records) < len(best.ok) / len(best.records):
        return True
    floor = (setting.mean("kl_floor").value or 0) if monitor.metric == "kl" else 0
    if min(theirs.count, ours.count) < 2:
        return gap > floor
    variances = [mean.error**2 for mean in (theirs, ours)]
    if abs(theirs.value) < floor or not sum(variances):
        return gap > floor
    freedom = sum(variances) ** 2 / (variances[0] ** 2 / (theirs.count - 1) + variances[1] ** 2 / (ours.count - 1))
    return gap > stdtrit(freedom, 1 - level) * math.sqrt(sum(variances))


@dataclass
class Task:
    """One dataset's settings, the best first. One that lost a seed ranks below all that lost none."""

    name: str
    monitor: store.Monitor
    settings: list[Setting]

    def __post_init__(self) -> None:
        def rank(setting: Setting) -> tuple[float, float]:
            return -len(setting.ok) / len(setting.records), self.monitor.badness(
                setting.mean(self.monitor.column).value
            )

        self.settings.sort(key=lambda setting: (math.isinf(rank(setting)[1]), *rank(setting)))
        best, *others = self.settings
        if others and math.isfinite(rank(best)[1]):
            best.standing = "best"
            for setting in others:  # The best was picked from among them all, so the level is shared out.
                setting.standing = "" if _is_worse(setting, best, self.monitor, TIE_LEVEL / len(others)) else "tied"


def _varying(records: Iterable[store.Record], names: Iterable[str]) -> list[str]:
    settings = [record["settings"] for record in records]
    return [name for name in names if len({str(own[name]) for own in settings if own.get(name) is not None}) > 1]


def _explained(name: str, by: Sequence[str], records: Sequence[store.Record]) -> bool:
    """Whether a setting follows from others, as `steps` may from `model`."""
    seen: dict[str, str] = {}
    pairs = ((str([r["settings"].get(n) for n in by]), str(r["settings"].get(name))) for r in records)
    return all(seen.setdefault(key, value) == value for key, value in pairs)


class Summary:
    """
    Args:
        records: Each with its name under `run`.
        overridden: The settings that commands have given.

    Attributes:
        tasks: Runs that halving has stopped are in none.
        swept: The settings that tell the runs of a task apart, but for seeds.
        metrics: The columns of the user's metrics, on test rows.
    """

    def __init__(
        self, records: Sequence[store.Record], overridden: Iterable[str], monitors: Mapping[str, store.Monitor]
    ) -> None:
        self.records, given = records, [n for n in overridden if not n.startswith(NO_EFFECT_ON_RESULTS)]
        names = [n for n in dict.fromkeys(["label", "model", "size", *given, *store.LEADING]) if n not in REPLICATES]
        varying = _varying(records, [*names, "trainer.precision"])
        about_data = ["dataset", *(name for name in varying if name.startswith("dataset."))]
        if any("p_ks" in record["scores"] for record in records):  # The paper's tasks also differ in their noise.
            about_data += [name for name in varying if name == "model.noise"]
        self.swept: list[str] = []
        for name in (name for name in varying if name not in about_data):
            if (
                name == "model"
                or not _explained(name, [*about_data, *self.swept], records)
                or (name in given and "label" not in self.swept)
            ):
                self.swept.append(name)
        owned = (c for record in records for columns in record.get("metrics", {}).values() for c in columns)
        self.metrics = [column for column in dict.fromkeys(owned) if not column.startswith("val_")]

        grouped: dict[str, dict[str, Setting]] = {}
        seen = Counter[str]()
        for record, task in zip(records, self._task_names(about_data), strict=True):
            if record["status"] == "stopped":
                continue
            values = {name: record["settings"].get(name) for name in self.swept}
            # Runs of one seed are never replicates of each other, whatever it is that sets them apart.
            seen[alike := str([task, values, *map(record["settings"].get, REPLICATES)])] += 1
            grouped.setdefault(task, {}).setdefault(f"{values} {seen[alike]}", Setting(values, [])).records.append(
                record
            )
        listed = {name: list(own.values()) for name, own in grouped.items()}
        self.tasks = [Task(name, monitors[own[0].records[0]["data"]], own) for name, own in listed.items()]

    def _task_names(self, about_data: Sequence[str]) -> list[str]:
        settings = [record["settings"] for record in self.records]
        names = [" ".join(word(n, own[n]) for n in about_data if own.get(n) is not None) for own in settings]
        contents: dict[tuple[str, Any], set[str]] = {}
        for name, record in zip(names, self.records, strict=True):
            contents.setdefault((name, record["settings"].get("dataset.seed")), set()).add(record["data"])
        edited = {name for (name, _), data in contents.items() if len(data) > 1}  # Between two runs of the sweep.
        return [f"{n} {r['data'][:6]}" if n in edited else n for n, r in zip(names, self.records, strict=True)]

    def columns(self, task: Task) -> list[str]:
        """The scores to show: the one that ranks, on validation and on test rows, then the user's, KL and MDL."""
        monitor = task.monitor
        wanted = dict.fromkeys(
            [monitor.column, monitor.metric, *self.metrics, "bits_per_dim", "label_accuracy", "kl", "mdl"]
        )
        return [column for column in wanted if any(setting.mean(column).count for setting in task.settings)]

    def diagnoses(self) -> list[tuple[str, list[store.Record]]]:
        """Each kind, with its runs, the commonest first."""
        kinds: dict[str, list[store.Record]] = {}
        for record in self.records:
            if record["diagnosis"] and record["status"] != "failed":
                kinds.setdefault(record["diagnosis"].partition(":")[0], []).append(record)
        return sorted(kinds.items(), key=lambda kind: -len(kind[1]))
