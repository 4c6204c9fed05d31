"""Runs' folders: what a person would filter by in TensorBoard, and then the run's identity."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep import store
from gensweep.runs import format1
from gensweep.runs.settings import ABOUT_THE_SWEEP, Run, digest

LONGEST_LABEL = 110
"""Windows allows a whole path 260 characters."""


def _word(key: str, value: Any) -> str:
    """
    >>> _word("lr.ratio", "2:3"), _word("model.generator", [8, 8]), _word("optimizer._target_", "torch.optim.Adam")
    ('ratio_2to3', 'generator_8_8', 'optimizer_Adam')
    """
    if key.endswith("._target_"):
        key, value = key.removesuffix("._target_"), value.rpartition(".")[2]
    text = Path(str(value)).stem if key.endswith("path") else str(value).replace(":", "to")
    return f"{key.rpartition('.')[2]}_" + re.sub(r"[^A-Za-z0-9.+-]+", "_", text).strip("_")[:30]


def _label(run: Run, settings: dict[str, Any], swept: Sequence[str]) -> str:
    first = re.sub(r"[^\w-]", "_", f"{run.title}{settings['size'] or ''}-{settings['dataset']}")
    keys = dict.fromkeys(["seed", "lr.ratio", *swept])
    words = [_word(key, settings[key]) for key in keys if settings.get(key) is not None]
    return "-".join([first, *words])[:LONGEST_LABEL]


def named(runs: Sequence[Run], sweep: store.Sweep) -> list[Run]:
    """One for each of `runs`. Those that are the same run share it, and one that the folder knows keeps its name."""
    known = {name.rpartition("-")[2]: name for name in sweep.names()}
    first_scoring: dict[str, dict[str, str]] = {}
    keys = []
    for run in runs:  # A sweep over ways to score needs a row, and so a run, for each.
        same = first_scoring.setdefault(run.identity, run.scored) == run.scored
        keys.append(run.identity if same else digest(run.identity, run.scored))
    distinct = dict(zip(reversed(keys), reversed(runs), strict=True))
    settings = {key: run.settings() for key, run in distinct.items()}
    overridden = dict.fromkeys(name for run in runs for name in run.job.overridden)
    swept = [
        name
        for name in overridden
        if name not in ("model", "size", "dataset", *ABOUT_THE_SWEEP)
        and len({str(own[name]) for own in settings.values() if own.get(name) is not None}) > 1
    ]
    # Format 1 had other identities, and no seed in its names.
    old = any("-seed_" not in name for name in known.values())
    for key, run in distinct.items():
        found = next((known[k] for k in (key, *(format1.identities(run) if old else ())) if k in known), None)
        distinct[key] = replace(run, name=found or f"{_label(run, settings[key], swept)}-{key}")
    return [distinct[key] for key in keys]
