"""A user's table as a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gensweep.data.dataset import Dataset
from gensweep.data.options import Options
from gensweep.data.reading import read_cells
from gensweep.data.rule_search import find_rules
from gensweep.data.rules import Rule
from gensweep.data.schema import Schema
from gensweep.data.understanding import Table, understand
from gensweep.errors import one_of, require, whole

FEWEST_ROWS = 40
HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 10_000
FEWEST_PATTERNS = 200
RULE_ROWS = 50_000


def repeat_groups(values: list[np.ndarray]) -> np.ndarray:
    """A number for each row, which its repeats share.

    In coarse data, such as three yes/no answers, equal rows are different people. Keeping those together would hide
    whole patterns from training, so a row that chance alone would repeat gets a number of its own.
    """
    n, parts = len(values[0]), [part for own in values for part in own.T]
    keys = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(parts)), copy=False), index=False)
    groups = pd.factorize(keys)[0]
    sizes = np.bincount(groups)
    repeated = np.flatnonzero(sizes[groups] > 1)
    if len(sizes) < min(FEWEST_PATTERNS, n / 3) or not len(repeated):
        return np.arange(n)
    expected = np.full(len(repeated), float(n))
    for part in parts:
        codes = pd.factorize(part, use_na_sentinel=False)[0]
        expected *= np.bincount(codes)[codes[repeated]] / n
    by_chance = repeated[(expected >= 1) | (sizes[groups[repeated]] > min(MOST_HELD_OUT, HELD_OUT_SHARE * n) / 3)]
    groups[by_chance] = len(sizes) + np.arange(len(by_chance))
    return groups


def split(groups: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The places of the test, validation and training rows, each in random order. No group is cut."""
    held_out = min(MOST_HELD_OUT, round(HELD_OUT_SHARE * len(groups)))
    turn = rng.permutation(groups.max() + 1)[groups]
    sizes = np.bincount(turn)
    test = np.searchsorted(ends := sizes.cumsum(), held_out)
    side = np.searchsorted([test, np.searchsorted(ends, ends[test] + held_out)], turn)
    return [rng.permutation(np.flatnonzero(side == number)) for number in range(3)]


def rules_of(rows: np.ndarray, schema: Schema, train: np.ndarray, groups: np.ndarray) -> list[Rule]:
    """Those that the rows at `train` show, and that no row breaks. Repeats are no further evidence."""
    distinct = train[np.sort(np.unique(groups[train], return_index=True)[1])]
    return find_rules(rows[distinct[:RULE_ROWS]], rows, schema.modelled)


def kept_rules(rules: list[Rule], dropped: Sequence[str]) -> list[Rule]:
    """Without those whose numbers, from 1, are `dropped`."""
    numbers = [str(number) for number in range(1, len(rules) + 1)]
    for number in dropped:
        one_of("A rule to drop", number, [*numbers, "all"])
    return [rule for number, rule in zip(numbers, rules, strict=True) if not {number, "all"} & {*dropped}]


def _notes(title: str, table: Table, schema: Schema, splits: list[np.ndarray], repeats: int) -> tuple[str, ...]:
    test, validation, train = map(len, splits)
    width = max(len(column.name) for column in schema.columns)
    lines = [
        f"{title}: {test + validation + train:,} rows ({train:,} training, {validation:,} validation, {test:,} test)."
    ]
    lines += [f"  {name:{width}}  {text}" for name, text in schema.describe().items()]
    if repeats:
        lines.append(f"{repeats:,} row(s) repeat another. They stay, together on one side of the split.")
    return (*lines, *table.notes)


def refitted(dataset: Dataset) -> Dataset:
    """With the validation rows among the training rows too, so that only the test rows can judge."""
    return replace(dataset, train=np.vstack([dataset.train, dataset.validation]))


def table(path: Any, seed: int = 0, refit: bool = False, **options: Any) -> Dataset:
    """Split a file, a DataFrame or an array at random: 15% each, up to 10,000 rows, for validation and test."""
    require(path is not None, "dataset=table needs a file: add dataset.path=your.csv.")
    whole("dataset.seed", seed, 0)
    one_of("dataset.refit", refit, (True, False))
    asked, rng = Options(**options), np.random.default_rng(seed)
    cells = read_cells(path, asked)
    title, n = cells.title, len(cells.frame)
    read = understand(cells, asked)
    del cells
    pa.default_memory_pool().release_unused()  # The text is several times as large as its values.
    require(n >= FEWEST_ROWS, f"{title} has {n} usable row(s), and at least {FEWEST_ROWS} are needed.")
    groups = repeat_groups(read.values)
    splits = split(groups, rng)
    schema, values = Schema.fit(read.columns, read.values, splits[2], asked.min_count)
    require(schema.modelled, f"Every column of {title} is constant or an identifier. --numbers takes one as numbers.")
    rows = schema.rows(values, rng)
    found = rules_of(rows, schema, splits[2], groups)
    schema = replace(schema, rules=kept_rules(found, asked.drop_rules))
    test, validation, train = (rows[places] for places in splits)
    name = Path(title).name if isinstance(path, str | Path) else title
    notes = _notes(name, read, schema, splits, n - len(np.unique(groups)))
    if found:
        listed = [
            f"  {k}. {rule.describe(schema.label)}" + " (dropped)" * (rule not in schema.rules)
            for k, rule in enumerate(found, 1)
        ]
        notes += ("Rules that every row keeps, and so will every sample (--drop-rules N ... turns them off):", *listed)
    dataset = Dataset(
        train, validation, test, schema=schema, notes=notes + ("The validation rows are trained on too.",) * refit
    )
    return refitted(dataset) if refit else dataset
