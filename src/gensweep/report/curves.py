"""Training curves of the best settings, over their seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gensweep.report.parts import Picture, Section, Table, panels, plain_log_axis
from gensweep.report.results import Results
from gensweep.report.summary import Setting

MOST_TASKS, MOST_SETTINGS, MOST_SEEDS, MOST_TAGS = 10, 6, 10, 4
KL = "kl/validation"

Curves = Mapping[str, np.ndarray]


def _draw(panel: Any, seeds: Sequence[Curves], tag: str, colour: str, label: str, floor: float) -> None:
    if not (own := [curves[tag] for curves in seeds if tag in curves]):
        return
    length = min(curve.shape[1] for curve in own)  # A callback may have stopped some seeds early.
    steps, values = own[0][0, :length], np.array([curve[1, :length] for curve in own])
    low, middle, high = (f(values, axis=0).clip(floor if tag == KL else -np.inf) for f in (np.min, np.median, np.max))
    panel.fill_between(steps, low, high, color=colour, alpha=0.13, linewidth=0)
    panel.plot(steps, middle, color=colour, linewidth=1.3, label=label[:48])


def _seeds(results: Results, setting: Setting) -> list[Curves]:
    return [results.curves(f"runs/{record['run']}") for record in setting.ok[:MOST_SEEDS]]


def curves(results: Results) -> Section:
    tasks = results.scored_tasks()[:MOST_TASKS]
    shown = {task.name: [setting for setting in task.settings if setting.ok][:MOST_SETTINGS] for task in tasks}
    read = {id(setting): _seeds(results, setting) for settings in shown.values() for setting in settings}
    items: list[Table | Picture] = []
    for name, settings in shown.items():
        drawable = (t for s in settings for own in read[id(s)] for t, curve in own.items() if curve.shape[1] > 1)
        if not (tags := sorted(dict.fromkeys(drawable), key=lambda tag: tag != KL)[:MOST_TAGS]):
            continue
        figure, axes = panels(len(tags), side=3.3 if len(tasks) == 1 else 2.6)
        floor = max(1e-3, (settings[0].mean("kl_floor").value or 0) / 2)
        for panel, tag in zip(axes, tags, strict=True):
            for place, setting in enumerate(settings):
                _draw(panel, read[id(setting)], tag, f"C{place}", setting.label, floor)
            panel.set(title="validation KL" if tag == KL else tag, xlabel="step")
            panel.locator_params(axis="x", nbins=4)
            if tag == KL:
                panel.set_yscale("log")
                plain_log_axis(panel.yaxis)
        if len(settings) > 1:
            axes[0].legend(fontsize=7)
        caption = "The best settings. A line is the median over seeds, and its band their range. "
        caption += "A KL too small to be resolved, under half its floor, is drawn at that level."
        items.append(Picture.of(f"Training on {name}", figure, "" if items else caption))
    return Section("Training", items)
