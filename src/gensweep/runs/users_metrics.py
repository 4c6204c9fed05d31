"""A user's metric, on validation and on test rows."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gensweep.data.dataset import Dataset
from gensweep.errors import require
from gensweep.runs.scoring import drawing
from gensweep.runs.settings import Run
from gensweep.targets import instantiate, locate, names
from gensweep.trained import Trained

OFFERED = ("rows", "draw", "log_prob", "dataset", "settings", "model")


def check(name: str, config: Mapping[str, Any]) -> None:
    """That it can be called, without calling it."""
    require("_target_" in config, f"metrics.{name} has no _target_.")
    instantiate(config, call=False, **dict.fromkeys(OFFERED))


def _on(rows: np.ndarray, name: str, run: Run, dataset: Dataset, model: Trained, purpose: str) -> dict[str, Any]:
    seen = copy.copy(dataset)
    object.__setattr__(seen, "test", rows)
    offered: Any = (
        rows.copy(),
        drawing(run, model, purpose),
        model.log_prob,
        seen,
        dict(run.job.config["dataset"]),
        model,
    )
    result = instantiate(run.metrics[name], **dict(zip(OFFERED, offered, strict=True)))
    columns = result if isinstance(result, Mapping) else {name: result}
    return {str(key): np.asarray(value) if np.ndim(value) else float(value) for key, value in columns.items()}


def measure(name: str, run: Run, dataset: Dataset, model: Trained, taken: Collection[str]) -> dict[str, Any]:
    """Its columns and their `val_` twins. For the twins it is shown the validation rows, also as `dataset.test`.

    One that names `log_prob` gives a family without a density no columns. One with `val_` columns of its own runs once.
    """
    if names(locate(run.metrics[name]["_target_"]), "log_prob") and not model.sampler.has_density():
        return {}
    columns = _on(dataset.test, name, run, dataset, model, name)
    if not any(column.startswith("val_") for column in columns):
        twins = _on(dataset.validation, name, run, dataset, model, f"val_{name}")
        columns = {f"val_{column}": value for column, value in twins.items()} | columns
    for column in columns:
        reserved = column in taken or column in ("run", "status", "data", "diagnosis") or column in run.job.config
        require(not reserved, f"metrics.{name} gives {column!r}, and results.csv has such a column already. Rename it.")
    return columns
