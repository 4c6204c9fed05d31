"""The datasets, and each family's best samples over them (Gürsu 2023, Figs. 3.1 and 4.1-4.4)."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gensweep import store
from gensweep.data.image_files import grid
from gensweep.errors import InputError
from gensweep.pictures import image_grid, window
from gensweep.report.parts import DATA_COLOUR, SAMPLE_COLOUR, Picture, Section, Table, panels
from gensweep.report.results import Results
from gensweep.report.scores import MOST_PANELS

MOST_SETTINGS = 9
LEGEND = "Test rows are blue and samples orange."


def draw(panel: Any, data: Mapping[str, np.ndarray], samples: np.ndarray | None, columns: list[int]) -> None:
    """A histogram of one column, a scatter plot of two, or a grid of images."""
    test = data["test"]
    if "image" in data:
        panel.imshow(
            image_grid(test if samples is None else samples, data["image"].tolist(), 8), "gray", vmin=0, vmax=255
        )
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


def _grid(results: Results, rows: Any, titles: Any, with_samples: bool = True) -> Any:
    titled = zip(rows.itertuples(), titles, strict=True)
    shown = [(row, title, view) for row, title in titled for view in _views(results.data(row.data))][:MOST_PANELS]
    across = 6 if len(shown) > len(rows) else 3 if len(shown) in (6, 9) else 5
    figure, axes = panels(len(shown), across, 4 if len(shown) <= 2 else 3.2 if across == 3 else 2.2)
    for panel, (row, title, view) in zip(axes, shown, strict=True):
        data = results.data(row.data)
        panel.set_title(title)
        try:
            draw(panel, data, results.samples(row.run, 64 if "image" in data else 2000) if with_samples else None, view)
        except InputError, FloatingPointError:  # A user's own sampler, stored in format 1 without samples.
            panel.text(0.5, 0.5, "See the run's samples.png", ha="center")
        if len(data["names"]) > 2 and "image" not in data:
            panel.set(xlabel=data["names"][view[0]], ylabel=data["names"][view[1]])
    return figure


def _beside_training_images(results: Results) -> list[Picture]:
    paths = [
        (row, results.sweep.folder / row.run / store.SAMPLES) for row in results.best("task", "variant").itertuples()
    ]
    kept = [
        (row, arrays) for row, path in paths[:6] if path.exists() and "nearest" in (arrays := store.read_arrays(path))
    ]
    if not kept:
        return []
    figure = Figure(figsize=(9, 1.85 * len(kept)), layout="tight")
    for panel, (row, arrays) in zip(figure.subplots(len(kept), squeeze=False)[:, 0], kept, strict=True):
        pairs = np.concatenate([arrays["rows"][: len(arrays["nearest"])], arrays["nearest"]])
        shape = results.data(row.data)["image"].tolist()
        panel.imshow(grid(pairs, shape, len(arrays["nearest"])), "gray", vmin=0, vmax=255)
        panel.set_title(f"{row.variant} on {row.task}")
        panel.set_axis_off()
    caption = "The first samples, unchosen, each above the training image that is nearest to it."
    return [Picture.of("Samples beside training images", figure, caption)]


def _score(results: Results, row: Any) -> str:
    metric = next(task.monitor.metric for task in results.summary.tasks if task.name == row.task)
    return f"{'KL' if metric == 'kl' else metric} {getattr(row, metric, np.nan):.3g}"


def samples(results: Results) -> Section:
    neighbours = _beside_training_images(results)
    caption = f"{'' if neighbours else LEGEND} Each is the median seed of its setting, not the best.".strip()
    if len(results.tasks) == 1:
        rows = results.means.head(MOST_SETTINGS)
        rows = pd.concat([rows, results.best("variant")]).drop_duplicates("run")
        titles = [
            f"{textwrap.fill(row.setting.label or row.variant, 34)}\n{_score(results, row)}"
            for row in rows.itertuples()
        ]
        return Section(
            "Samples", [Picture.of("Samples of the best settings", _grid(results, rows, titles), caption), *neighbours]
        )
    tasks, best = results.best("task"), results.best("variant", "task")
    items: list[Table | Picture] = [
        Picture.of("The datasets", _grid(results, tasks, tasks["task"], False), "Test rows.")
    ]
    for variant in results.variants[:12]:
        if len(own := best[best["variant"] == variant]):
            sizes = ["" if pd.isna(size) else f"size {size}, " for size in own["size"]]
            titles = [
                f"{row.task}\n{size}{_score(results, row)}" for row, size in zip(own.itertuples(), sizes, strict=True)
            ]
            items.append(Picture.of(f"The best samples of {variant}", _grid(results, own, titles), caption))
    return Section("Samples", [*items, *neighbours])
