"""The report's opening: which setting is best, by how much, and which others cannot be told from it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gensweep.report.parts import DATA_COLOUR, SAMPLE_COLOUR, Picture, Section, Table
from gensweep.report.results import Results
from gensweep.report.summary import TIE_LEVEL, Setting, Summary, Task, text

ROWS_IN_ALL, MOST_NAMED, MOST_PLOTTED = 30, 4, 24
METHOD = (
    "Mean ± standard error over seeds; for one seed, the score's own error if it has one. Settings are ranked on "
    "validation rows (val_), and the other scores are from test rows. “Tied” is not shown to be worse than the best: "
    f"by Welch's test, with a level of {TIE_LEVEL:.0%} shared among the comparisons, or by the KL's floor."
)


def _sentence(task: Task) -> str:
    best, *others = task.settings
    metric, seeds = task.monitor.metric, len(best.ok)
    if not best.mean(task.monitor.column).count:
        return f"On {task.name}, no run has a score {task.monitor.column}, so the settings are not ranked."
    score = f"{metric} {best.mean(metric)} on test rows" + (f", over {seeds} seeds" if seeds > 1 else ", with one seed")
    if not others:
        return f"On {task.name}, {best.records[0]['settings']['model']} has {score}."
    ties = [setting.label for setting in others if setting.standing]
    more = f" and {len(ties) - MOST_NAMED} more" if len(ties) > MOST_NAMED else ""
    if len(ties) == len(others) > 1:
        rest = f"None of the other {len(others)} settings is shown to be worse."
    else:
        rest = f"Tied with it: {'; '.join(ties[:MOST_NAMED])}{more}." if ties else "No other setting is tied with it."
    return f"On {task.name}, the best is {best.label}: {score}. {rest}"


def _table(summary: Summary, tasks: Sequence[Task], each: int | None) -> pd.DataFrame:
    columns = list(dict.fromkeys(column for task in tasks for column in summary.columns(task)))
    rows = [
        {"standing": setting.standing, "data": task.name}
        | {name: text(name, value) for name, value in setting.values.items()}
        | {"seeds": setting.seeds, "parameters": setting.parameters}
        | {column: setting.mean(column) for column in columns}
        for task in tasks
        for setting in task.settings[:each]
    ]
    frame = pd.DataFrame(rows).astype({"parameters": "Int64"})
    plain = {"standing": "", "seeds": "1", **({"data": tasks[0].name} if len(tasks) == 1 else {})}
    return frame.drop(columns=[name for name, value in plain.items() if (frame[name] == value).all()])


def _crossed(summary: Summary, task: Task) -> list[Table]:
    """Two swept settings as rows and columns."""
    if len(summary.swept) != 2:
        return []
    down, across = summary.swept
    places = {record["run"]: place for place, record in enumerate(summary.records)}
    in_order = sorted(task.settings, key=lambda setting: places[setting.records[0]["run"]])
    cells: dict[str, dict[str, Any]] = {}
    for setting in in_order:
        mark = {"best": " ★", "tied": " ≈"}.get(setting.standing, "")
        row, column = (text(name, setting.values[name]) or "–" for name in summary.swept)
        cells.setdefault(row, {})[column] = f"{setting.mean(task.monitor.metric)}{mark}"
    frame = pd.DataFrame.from_dict(cells, "index")
    if min(frame.shape) < 2 or frame.shape[1] > 10 or frame.size != len(task.settings):
        return []
    title = f"{task.monitor.metric} by {down} and {across}"
    return [Table(title, frame.rename_axis(down).reset_index(), "On test rows. ★ is the best, and ≈ is tied with it.")]


def _dots(panel: Any, settings: Sequence[Setting], column: str) -> None:
    for place, setting in enumerate(settings):
        mean, colour = setting.mean(column), SAMPLE_COLOUR if setting.standing else DATA_COLOUR
        seeds = [value for record in setting.ok if (value := record["scores"].get(column)) is not None]
        panel.plot(seeds, [place] * len(seeds), "o", color="0.72", markersize=3)
        panel.errorbar(mean.value, place, xerr=mean.error, fmt="o", color=colour, markersize=5, capsize=3)
    panel.set(xlabel=f"{column} on test rows")
    panel.locator_params(axis="x", nbins=5)
    panel.grid(axis="y", color="0.93")


def _picture(summary: Summary, task: Task) -> list[Picture]:
    settings = [setting for setting in task.settings if setting.ok][:MOST_PLOTTED]
    columns = [column for column in summary.columns(task) if column not in (task.monitor.column, "mdl")][:3]
    if len(settings) < 2 or not columns:
        return []
    figure = Figure(figsize=(2.4 + 3.2 * len(columns), 0.8 + 0.3 * len(settings)), layout="tight")
    axes = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for panel, column in zip(axes, columns, strict=True):
        _dots(panel, settings, column)
    axes[0].set_yticks(range(len(settings)), [setting.label[:60] for setting in settings])
    axes[0].set_ylim(len(settings) - 0.5, -0.5)
    caption = "Grey dots are seeds, and bars one standard error. The best and its ties are orange."
    return [Picture.of("Each setting's seeds", figure, caption)]


def answer(results: Results) -> Section:
    summary, tasks = results.summary, results.scored_tasks()
    each = max(2, ROWS_IN_ALL // len(tasks))
    items: list[Table | Picture] = [Table("The best settings", _table(summary, tasks, each), METHOD)]
    if len(tasks) == 1:
        items += [*_crossed(summary, tasks[0]), *_picture(summary, tasks[0])]
    return Section("The answer", items, [_sentence(task) for task in tasks[:12]])


def all_settings(results: Results) -> Section:
    tasks = results.scored_tasks()
    cut = any(len(task.settings) > max(2, ROWS_IN_ALL // len(tasks)) for task in tasks)
    return Section(
        "All settings", [Table("Every setting", _table(results.summary, tasks, None), METHOD)] if cut else []
    )
