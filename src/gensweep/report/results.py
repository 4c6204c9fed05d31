"""A sweep's rows, with the labels that tables and figures group them by."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from gensweep import store
from gensweep.errors import require
from gensweep.trained import load

NOT_A_TASK = ("dataset.seed", "dataset.root")


def _varying(frame: pd.DataFrame, names: list[str], within: str) -> list[str]:
    return [n for n in names if n in frame and (frame[n].map(str).groupby(frame[within]).nunique() > 1).any()]


def _labels(frame: pd.DataFrame, first: str, others: list[str]) -> pd.Series:
    def part(name: str, value: object) -> str:
        value = Path(str(value)).name if name == "dataset.path" else f"{value:g}" if isinstance(value, float) else value
        return str(value) if name in ("label", "recipe", "model.noise") else f"{name.rpartition('.')[2]}={value}"

    rows = frame[[first, *others]].astype(object).where(frame.notna(), None).itertuples(index=False)
    return pd.Series(
        [
            " ".join([row[0], *(part(n, v) for n, v in zip(others, row[1:], strict=True) if v is not None)])
            for row in rows
        ]
    )


class Results:
    """
    Attributes:
        all: A row for each run that has ended. `task` names its data, and `variant` its model and recipe.
        ok: Those that have scores, the best on validation rows first.
    """

    def __init__(self, folder: Path) -> None:
        self.sweep = store.Sweep(folder)
        require(
            self.sweep.manifest.exists(), f"{folder} is not a sweep's folder: it has no {self.sweep.manifest.name}."
        )
        rows, described = self.sweep.rows(), self.sweep.describe()
        require(rows, f"No run in {folder} has ended yet.")
        self.asked, self.settings = (
            len(described["runs"]),
            list(dict.fromkeys([*store.LEADING, *described["settings"]])),
        )
        for row in rows:
            row["label"] = (self.sweep.record(Path(row["run"]).name) or {})["settings"].get("label")
        frame = pd.DataFrame(rows).astype(dict.fromkeys(store.SCORES, float))
        frame["error"] = [store.validation_error(row) for row in rows]
        frame[["parameters", "size"]] = frame[["parameters", "size"]].astype("Int64")
        about_data = [n for n in self.settings if n.startswith("dataset.") and n not in NOT_A_TASK]
        frame["task"] = _labels(
            frame, "dataset", _varying(frame, about_data + ["model.noise"] * ("p_ks" in frame), "dataset")
        )
        if not _varying(frame, ["seed", "dataset.seed"], "task") and _varying(frame, ["data"], "task"):
            frame["task"] += " " + frame["data"].str[:6]  # The file was edited between two runs of the sweep.
        frame["variant"] = _labels(
            frame, "model", _varying(frame, ["label"], "model") or _varying(frame, ["recipe"], "model")
        )
        self.all = frame
        self.ok = frame[frame["status"] == "ok"].sort_values("error", kind="stable")
        self.tasks, self.variants = list(frame["task"].unique()), list(frame["variant"].unique())
        self.data = cache(self.sweep.data)

    def best(self, *by: str) -> pd.DataFrame:
        """The best run of each group, in the order of the sweep."""
        best = self.ok.drop_duplicates(list(by))
        order = {"task": self.tasks.index, "variant": self.variants.index}
        return best.sort_values(
            list(by), key=lambda column: column.map(order.get(str(column.name), lambda value: value))
        )

    def samples(self, run: str, n: int) -> np.ndarray:
        return load(self.sweep.folder / run).rows(n)

    def curves(self, run: str) -> Mapping[str, np.ndarray]:
        curves = store.read_json(self.sweep.folder / run / store.RECORD)["curves"]
        return {tag: np.array(points, float).T for tag, points in curves.items()}
