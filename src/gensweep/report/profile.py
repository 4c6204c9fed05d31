"""Real and synthetic rows side by side, as counts in bins. A study stores these, and no real row."""

from itertools import combinations
from typing import Any

import numpy as np

from gensweep.data.schema import Schema

MOST_LEVELS, FINE_BINS, COARSE_BINS = 16, 30, 8
MOST_AXES, MOST_PAIRS = 40, 9
MOST_ROWS = 200_000

Binned = tuple[list[str], np.ndarray, np.ndarray]
"""The bins' labels, and the bin of each real and of each synthetic value."""


def _by_value(real: np.ndarray, fake: np.ndarray, schema: Schema, place: int, most: int, min_count: int) -> Binned:
    values, counts = np.unique(real, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: min(most, (counts >= min_count).sum())]
    shown = values[common if schema.modelled[place].nominal else np.sort(common)]
    bins = [
        np.where((hits := side[:, None] == shown).any(axis=1), hits.argmax(axis=1), len(shown))
        if len(shown)
        else np.zeros(len(side), int)
        for side in (real, fake)
    ]
    others = ["(others)"] * any((own == len(shown)).any() for own in bins)
    return [*(schema.label(place, value) for value in shown), *others], bins[0], bins[1]


def _by_range(real: np.ndarray, fake: np.ndarray, schema: Schema, place: int, bins: int) -> Binned:
    """The edges are those of the samples, so that they give no real value away."""
    axis = schema.modelled[place]
    present = fake[~axis.is_missing(fake)]
    present = present if len(present) else np.array([axis.low, axis.high])
    if bins == FINE_BINS:
        low, high = np.quantile(present, [0.002, 0.99], method="nearest")
        width = axis.step * max(1, np.ceil((high - low) / axis.step / bins)) if axis.step else (high - low) / bins
        starts = np.unique(low + width * np.arange(bins))
        starts = starts[starts <= high]
    else:
        starts = np.unique(np.quantile(present, np.arange(bins) / bins, method="nearest"))
    found = [np.searchsorted(starts[1:] - axis.step / 2, side, "right") for side in (real, fake)]
    real_bins, fake_bins = (
        np.where(axis.is_missing(side), len(starts), own) for side, own in zip((real, fake), found, strict=True)
    )
    labels = [schema.label(place, start) + "…" * (bins != FINE_BINS) for start in starts]
    return labels + ["(missing)"] * (axis.missing is not None), real_bins, fake_bins


def _shares(bins: np.ndarray, size: int, min_count: int = 1) -> list[float]:
    counts = np.bincount(bins, minlength=size)
    return (np.where(counts < min_count, 0, counts) / len(bins)).round(6).tolist()


def _dependence(first: np.ndarray, second: np.ndarray) -> float:
    """Mutual information."""
    shape = first.max() + 1, second.max() + 1
    joint = np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape) / len(first)
    apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return float((joint[joint > 0] * np.log(joint[joint > 0] / apart[joint > 0])).sum())


def _pairs(coarse: dict[int, Binned], levels: set[int], flagged: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A third each: pairs that differ, the most dependent pairs of categories, and the most dependent of all."""
    strength = {(i, j): _dependence(coarse[i][1][:5000], coarse[j][1][:5000]) for i, j in combinations(coarse, 2)}
    ranked = sorted(strength, key=lambda pair: -strength[pair])
    of_levels = [pair for pair in ranked if levels.issuperset(pair)]
    third = MOST_PAIRS // 3
    return list(dict.fromkeys([*[p for p in flagged if p in strength][:third], *of_levels[:third], *ranked]))[
        :MOST_PAIRS
    ]


def profile(schema: Schema, real: np.ndarray, fake: np.ndarray, test: dict[str, Any], min_count: int) -> dict[str, Any]:
    """As JSON. `test` is the comparison's result. A bin with fewer than `min_count` real rows is shown as empty."""
    lost, real, names = schema.lost_levels(real, fake), real[:MOST_ROWS], [axis.name for axis in schema.modelled]
    worst = [names.index(name) for name in test["differing_columns"] if name in names]
    shown = sorted(list(dict.fromkeys([*worst, *range(len(names))]))[:MOST_AXES])
    axes, coarse, levels = [], {}, set()
    for place, axis in enumerate(schema.modelled):
        ours, theirs = axis.snap(real[:, place]), fake[:, place]
        present = [side[~axis.is_missing(side)] for side in (ours, theirs)]
        entry: dict[str, Any] = {"name": axis.name}
        if axis.missing is not None:
            entry["missing"] = [1 - len(own) / len(side) for own, side in zip(present, (ours, theirs), strict=True)]
        if not axis.nominal and axis.low < axis.high and min(map(len, present)) >= min_count:
            entry["means"] = [
                schema.owners[place][0].mean_label(own.mean(), schema.owners[place][1]) for own in present
            ]
        if place in shown:
            if axis.nominal or len(np.unique(theirs)) <= MOST_LEVELS:
                levels.add(place)
                labels, *bins = _by_value(ours, theirs, schema, place, MOST_LEVELS, min_count)
                coarse[place] = _by_value(ours, theirs, schema, place, COARSE_BINS, min_count)
            else:
                labels, *bins = _by_range(ours, theirs, schema, place, FINE_BINS)
                coarse[place] = _by_range(ours, theirs, schema, place, COARSE_BINS)
            shares = [_shares(bins[0], len(labels), min_count), _shares(bins[1], len(labels))]
            entry |= {"labels": labels, "shares": shares, "levels": place in levels}
        axes.append(entry)
    pairs = []
    flagged = [(names.index(a), names.index(b)) for a, b in test["differing_pairs"] if a in names and b in names]
    for i, j in _pairs(coarse, levels, flagged):
        (down, *first), (across, *second) = coarse[i], coarse[j]
        cells, size = [a * len(across) + b for a, b in zip(first, second, strict=True)], len(down) * len(across)
        shares = [_shares(cells[0], size, min_count), _shares(cells[1], size)]
        pairs.append({"names": [names[i], names[j]], "labels": [down, across], "shares": shares})
    return {"axes": axes, "pairs": pairs, "lost": lost, "rows": [len(real), len(fake)]}
