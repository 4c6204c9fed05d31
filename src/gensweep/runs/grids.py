"""A preset's grids and the command line's overrides, expanded into jobs."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from gensweep.errors import require

MOST_JOBS = 200_000
SELECTORS = ("model", "size", "dataset")
"""Naming these on the command line picks from a preset's grids, whose other settings belong with them."""

Axes = dict[str, list[str]]


def _axes(parser: OverridesParser, overrides: Sequence[str]) -> Axes:
    axes = {}
    for override in parser.parse_overrides(list(overrides)):
        key = override.get_key_element()
        if override.is_sweep_override():
            require(
                override.is_discrete_sweep(),
                f"{override.input_line} is not a list of values, so it is no grid. Add hydra/sweeper=ranges.",
            )
            axes[key] = [
                f"{key}={value}" for value in itertools.islice(override.sweep_string_iterator(), MOST_JOBS + 1)
            ]
        else:
            bare = override.is_delete() and override.value() is None
            axes[key] = [key if bare else f"{key}={override.get_value_element_as_str()}"]
    return axes


def deferred(words: Sequence[str]) -> list[str]:
    """Make a sweep of one value from each setting inside a group that is swept.

    Hydra would first apply it to the group's default, and so refuse `dataset=mnist16,mnist28 dataset.root=data`.
    """
    parser = OverridesParser.create()
    parsed = {word: parser.parse_override(word) for word in words if re.match(r"[\w.]+=.", word)}
    swept = {override.key_or_group for override in parsed.values() if override.is_sweep_override()}
    inside = {w for w, o in parsed.items() if not o.is_sweep_override() and o.key_or_group.split(".")[0] in swept}
    return [word.replace("=", "=choice(", 1) + ")" if word in inside else word for word in words]


def expand(
    parser: OverridesParser, params: Mapping[str, Any], grids: Sequence[Mapping[str, Any]], arguments: Sequence[str]
) -> list[list[str]]:
    """The union of the grids, each crossed with `params`. The command line's `arguments` have the last word."""
    presets = [
        _axes(parser, [f"{key}={values}" for key, values in {**params, **grid}.items()]) for grid in grids or [{}]
    ]
    asked = _axes(parser, arguments)
    listed = {value for preset in presets for key in SELECTORS for value in preset.get(key, [])}
    crossed = []
    for preset in presets:
        axes = preset | asked
        for key in set(SELECTORS) & preset.keys() & asked.keys():
            axes[key] = [value for value in asked[key] if value in preset[key] or value not in listed]
        crossed.append(list(axes.values()))
    count = sum(math.prod(map(len, axes)) for axes in crossed)
    require(count, "No job is left: the command line picks nothing that the sweep has.")
    require(count <= MOST_JOBS, f"The sweep has over {MOST_JOBS:,} jobs, which is the limit. Split it.")
    return [list(job) for axes in crossed for job in itertools.product(*axes)]
