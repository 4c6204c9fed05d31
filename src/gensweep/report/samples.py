"""The datasets, and each family's best samples over them (Gürsu 2023, Figs. 3.1 and 4.1-4.4)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gensweep.errors import InputError
from gensweep.pictures import digit_grid, window
from gensweep.report.parts import DATA_COLOUR, SAMPLE_COLOUR, Picture, Section, Table, panels
from gensweep.report.results import Results
from gensweep.report.scores import MOST_PANELS

LEGEND = "Test rows are blue and samples orange."


def draw(panel: Any, data: Mapping[str, np.ndarray], samples: np.ndarray | None, columns: list[int]) -> None:
    """A histogram of one column, a scatter plot of two, or a grid of images."""
    test = data["test"]
    if "image" in data:
        panel.imshow(digit_grid(test if samples is None else samples, data["image"].tolist(), 8), "gray")
        panel.set_axis_off()
        return
    layers = [(test[:, columns], DATA_COLOUR)] + ([] if samples is None else [(samples[:, columns], SAMPLE_COLOUR)])
    low, high = window(layers[0][0], layers[-1][0])
    for rows, colour in layers:
        if len(columns) == 1:
            counts, edges = np.histogram(rows, 30, (low[0], high[0]))
            panel.stairs(counts / len(rows), edges, color=colour, fill=True, alpha=0.55)
        else:
            size = 1.2 if len(test) > 500 else 3
            panel.plot(*rows[: max(300, len(test))].T, ".", color=colour, markersize=size, alpha=0.6)
    panel.set_xlim(low[0], high[0])
    if len(columns) == 1:
        panel.set_yticks([])
    else:
        panel.set_ylim(low[1], high[1])
    panel.locator_params(nbins=4)


def _views(data: Mapping[str, np.ndarray]) -> list[list[int]]:
    dim = data["test"].shape[1]
    return [[0]] if dim == 1 else [[0, 1]] if dim < 4 or "image" in data else [[0, 1], [2, 3]]


def _grid(results: Results, rows: Any, with_samples: bool) -> Any:
    shown = [(row, view) for row in rows.itertuples() for view in _views(results.data(row.data))][:MOST_PANELS]
    figure, axes = panels(len(shown), 6 if len(shown) > len(rows) else 5, 2.2 if len(shown) > 2 else 4)
    for panel, (row, view) in zip(axes, shown, strict=True):
        data = results.data(row.data)
        panel.set_title(f"{row.task}\nsize {row.size}, KL {row.kl:.2f}" if with_samples else row.task)
        try:
            draw(panel, data, results.samples(row.run, 64 if "image" in data else 2000) if with_samples else None, view)
        except (InputError, FloatingPointError):  # Such as a user's own sampler, which a report does not import.
            panel.text(0.5, 0.5, "See the run's samples.png", ha="center")
        if len(data["names"]) > 2 and "image" not in data:
            panel.set(xlabel=data["names"][view[0]], ylabel=data["names"][view[1]])
    return figure


def samples(results: Results) -> Section:
    items: list[Table | Picture] = [
        Picture.of("The datasets", _grid(results, results.best("task"), False), "Test rows.")
    ]
    runs = results.ok
    if "val_digit_frechet" in runs:
        runs = runs.sort_values("val_digit_frechet", kind="stable")
    best = runs.drop_duplicates(["variant", "task"]).sort_values(
        "task", key=lambda tasks: tasks.map(results.tasks.index)
    )
    for variant in results.variants[:12]:
        if len(own := best[best["variant"] == variant]):
            caption = f"{LEGEND} Runs are chosen on validation rows: by KL, or for digits by Fréchet distance."
            items.append(Picture.of(f"The best samples of {variant}", _grid(results, own, True), caption))
    return Section("Samples", items)
