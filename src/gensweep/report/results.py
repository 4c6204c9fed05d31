"""A sweep's rows, by run and by setting, with the labels that tables and figures group them by."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gensweep import store
from gensweep.errors import require
from gensweep.report.summary import Setting, Summary, Task, word
from gensweep.trained import load


class Results:
    """
    Attributes:
        all: A row for each run that has ended, but for those that halving has `stopped`.
            `task` names its data, and `variant` its model and recipe.
        ok: Those that have scores, the best on validation rows first.
        means: A row for each setting that has scores, the best of each task first. `run` is its median seed, and
            `setting` has the means over all of them.
    """

    def __init__(self, folder: Path) -> None:
        self.sweep = store.Sweep(folder)
        require(
            self.sweep.manifest.exists(), f"{folder} is not a sweep's folder: it has no {self.sweep.manifest.name}."
        )
        rows, described, monitors = self.sweep.rows(), self.sweep.describe(), self.sweep.monitors()
        require(rows, f"No run in {folder} has ended yet.")
        self.asked, by_name = len(described["runs"]), {Path(row["run"]).name: row for row in rows}
        records = [{"run": name, **(self.sweep.record(name) or {})} for name in by_name]
        require(
            all("kl" in record["scores"] for record in records if record["status"] == "ok"),
            f"{folder} holds halving's trials, which have only val_kl. Run `gensweep score` on it first.",
        )
        self.summary = Summary(records, described["settings"], monitors)
        means = []
        for task in self.summary.tasks:
            for rank, setting in enumerate(task.settings):
                for record in setting.records:
                    row = by_name[record["run"]]
                    row |= {"task": task.name, "variant": self._variant(setting), "error": task.monitor.error(row)}
                if setting.ok:
                    means.append(by_name[setting.typical(task.monitor)["run"]] | {"setting": setting, "rank": rank})
        self.stopped = [row for row in rows if row["status"] == "stopped"]
        trained = [row for row in rows if row["status"] != "stopped"]
        require(trained, f"No run in {folder} has been trained in full yet.")
        self.all, self.means = (_frame(own, like=trained[0]) for own in (trained, means))
        self.ok = self.all[self.all["status"] == "ok"].sort_values("error", kind="stable")
        self.tasks, self.variants = list(self.all["task"].unique()), list(self.all["variant"].unique())
        self.data = cache(self.sweep.data)

    @staticmethod
    def _variant(setting: Setting) -> str:
        named = [name for name in ("label", "recipe") if setting.values.get(name) is not None][:1]
        return " ".join([setting.records[0]["settings"]["model"], *(word(n, setting.values[n]) for n in named)])

    def best(self, *by: str) -> pd.DataFrame:
        """The best setting of each group, in the order of the sweep."""
        order = {"task": self.tasks.index, "variant": self.variants.index}
        return self.means.drop_duplicates(list(by)).sort_values(
            list(by), key=lambda column: column.map(order.get(str(column.name), lambda value: value))
        )

    def scored_tasks(self) -> list[Task]:
        return [task for task in self.summary.tasks if task.settings[0].ok]

    def samples(self, run: str, n: int) -> np.ndarray:
        """Of a user's own networks, the run has kept some: their code is not ours to import."""
        kept = self.sweep.folder / run / store.SAMPLES
        return store.read_arrays(kept)["rows"][:n] if kept.exists() else load(self.sweep.folder / run).rows(n)

    def curves(self, run: str) -> Mapping[str, np.ndarray]:
        curves = store.read_json(self.sweep.folder / run / store.RECORD).get("curves", {})
        return {tag: np.array(points, float).T for tag, points in curves.items()}


def _frame(rows: list[dict[str, Any]], like: Mapping[str, Any]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=None if rows else [*like, "setting", "rank"])
    return frame.astype(dict.fromkeys(store.SCORES, float)).astype({"parameters": "Int64", "size": "Int64"})


def mean_of(rows: pd.DataFrame, column: str) -> pd.Series:
    """For rows of `Results.means`: a score's mean over seeds, with its error."""
    return pd.Series([setting.mean(column) for setting in rows["setting"]], rows.index, dtype=object)
