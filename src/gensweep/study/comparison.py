"""`gensweep compare`: any generator's rows against real ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gensweep.data.formulas import unguarded
from gensweep.data.grid import Cells
from gensweep.data.options import Options
from gensweep.data.reading import read_cells
from gensweep.data.understanding import read_table, understand
from gensweep.errors import require, whole
from gensweep.metrics import two_sample
from gensweep.metrics.kl import Estimator, kl_divergence, kl_floor
from gensweep.metrics.two_sample import Copying, Test

LEVEL = 0.05
FEWEST_ROWS = 12
ENOUGH_ROWS = 100
"""With fewer rows on a side, even an AUC of 0.65 is found less than 4 times in 5, so a pass would mean little."""
MOST_ROWS = 50_000
KL_COLUMNS = 20

SAME, DIFFERENT, TOO_FEW = "indistinguishable", "distinguishable", "too few rows to tell"


@dataclass(frozen=True)
class Comparison:
    """
    Attributes:
        p: For "both tables have one distribution": the classifier, MMD and the columns together, by Simes's rule.
        classifier: Its statistic is the ROC AUC; 0.5 is perfect.
        kl: None where it does not apply, and a note says why.
    """

    verdict: str
    p: float
    rows: tuple[int, int]
    classifier: Test
    mmd: Test
    kl: float | None
    kl_se: float | None
    kl_floor: float | None
    precision: float
    recall: float
    columns: dict[str, Test]
    differing_columns: list[str]
    differing_pairs: list[tuple[str, str]]
    copying: Copying
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def headline(self) -> str:
        if self.verdict == TOO_FEW:
            return f"Too few rows to tell: no difference shows in {min(self.rows)} rows, and {ENOUGH_ROWS} are needed."
        if self.verdict == SAME:
            return f"Indistinguishable from the data (p = {self.p:.2g})."
        where = [f"column {name}" for name in self.differing_columns[:6]]
        where += [f"the pair {a} and {b}" for a, b in self.differing_pairs[:4]]
        place = "; ".join(where) or "several columns taken together, but no one column or pair"
        return f"Distinguishable from the data (p = {self.p:.2g}), in {place}."

    def __str__(self) -> str:
        copying, width = self.copying, max(6, *map(len, self.columns))
        kl = "does not apply" if self.kl is None else f"{self.kl:.3f} ± {self.kl_se:.3f} (floor {self.kl_floor:.3f})"
        lines = [
            self.headline(),
            *(["Copying: many fake rows are real rows, or nearly."] if copying.flagged else []),
            "",
            f"Rows            {self.rows[0]:,} real, {self.rows[1]:,} fake",
            f"KL              {kl}",
            f"Classifier AUC  {self.classifier.statistic:.3f} (p = {self.classifier.p:.2g}; 0.5 is perfect)",
            f"MMD²            {self.mmd.statistic:.2g} (p = {self.mmd.p:.2g})",
            f"Precision       {self.precision:.3f}",
            f"Recall          {self.recall:.3f}",
            f"Near copies     {copying.share:.1%} of fake rows ({copying.expected:.1%} expected by chance)",
            "",
            f"{'Column':{width}}  distance  p",
            *(f"{name:{width}}  {test.statistic:8.3f}  {test.p:.2g}" for name, test in self.columns.items()),
        ]
        return "\n".join([*lines, *([""] if self.notes else []), *self.notes])


def _simes(p: Sequence[float]) -> float:
    return float((np.sort(p) * len(p) / np.arange(1, len(p) + 1)).min())


def _kl(real: np.ndarray, fake: np.ndarray, notes: list[str]) -> tuple[float | None, float | None, float | None]:
    varying = int((real.min(axis=0) < real.max(axis=0)).sum())
    if not 0 < varying <= KL_COLUMNS or len(real) < 40:
        notes.append(f"KL does not apply: it needs 40 real rows and 1 to {KL_COLUMNS} numeric columns that vary.")
        return None, None, None
    estimator = Estimator(rows=min(2000, max(20, 2 * len(fake))))
    estimate = kl_divergence(real, fake[:10_000], estimator)
    return estimate.value, estimate.standard_error, kl_floor(real, len(real), estimator)


def compare_rows(
    real: np.ndarray,
    fake: np.ndarray,
    names: Sequence[str],
    categories: Sequence[bool],
    seed: int = 0,
    trained_on: np.ndarray | None = None,
    notes: Sequence[str] = (),
) -> Comparison:
    """Categories are given as codes. Copies are looked for in `trained_on`, by default the real rows."""
    rng, notes, rows = np.random.default_rng(seed), list(notes), (len(real), len(fake))
    originals = real if trained_on is None else trained_on
    originals, probes = two_sample.embed(originals, categories, originals, two_sample.some(fake, 2000, rng))
    copying = two_sample.copy_check(originals, probes, rng)
    real, fake = (two_sample.some(table, MOST_ROWS, rng) for table in (real, fake.clip(-1e100, 1e100)))
    embedded = two_sample.embed(real, categories, real[:3000], fake[:3000])
    classifier, mmd = two_sample.classifier_test(real, fake, rng), two_sample.mmd_test(embedded[0], embedded[1], rng)
    columns = {name: two_sample.column_test(real[:, j], fake[:, j], categories[j], rng) for j, name in enumerate(names)}
    p = _simes([classifier.p, mmd.p, _simes([test.p for test in columns.values()])])
    verdict = DIFFERENT if p <= LEVEL else SAME if min(rows) >= ENOUGH_ROWS else TOO_FEW

    off = [name for name in sorted(names, key=lambda name: columns[name].p) if columns[name].p < LEVEL / len(names)]
    pairs = [(names[i], names[j]) for i, j in two_sample.differing_pairs(real, fake, LEVEL)] if p <= LEVEL else []
    numeric = ~np.array(categories, bool)
    kl = _kl(real[:, numeric], fake[:, numeric], notes)
    if kl[0] is not None and any(categories):
        notes.append("KL covers the numeric columns only.")
    if copying.flagged:
        notes.append("The tests cannot fault a copier: its rows do follow the data.")
    elif copying.expected == 0 and len(np.unique(originals[:2000], axis=0)) < len(originals[:2000]) / 2:
        notes.append("The check for copies does not apply: most real rows repeat each other anyway.")
    precision, recall = two_sample.precision_and_recall(embedded[0], embedded[1], rng)
    pairs = [pair for pair in pairs if not set(pair) & set(off)]
    return Comparison(verdict, p, rows, classifier, mmd, *kl, precision, recall, columns, off, pairs, copying, notes)


def _like(cells: Cells, real: Cells, kept: Sequence[str]) -> Cells:
    """Match the fake table's columns to the real one's: by name, or by position if one of them has no names."""
    frame, known = cells.frame, {name.casefold(): name for name in kept}
    if not set(kept) <= set(frame.columns):
        frame = frame.rename(columns=lambda name: name if name in kept else known.get(unguarded(name).casefold(), name))
    if not set(kept) <= set(frame.columns) and not (cells.named and real.named):
        for names in (kept, real.frame.columns):
            if frame.shape[1] == len(names):
                frame = frame.set_axis(names, axis=1)
    return Cells(frame, cells.title, cells.named, cells.notes)


def _codes(real: pd.Series, fake: pd.Series) -> np.ndarray:
    def spelled(level: Any) -> str:
        return unguarded(str(level)).removesuffix(".0")

    levels = [spelled(level) for level in real.cat.categories]
    usual = {level.casefold(): level for level in levels} | {level: level for level in levels}
    sides = (
        column.map(lambda level: usual.get(spelled(level), usual.get(spelled(level).casefold(), spelled(level))))
        for column in (real, fake)
    )
    return pd.factorize(pd.concat([side.astype(object) for side in sides]), sort=True)[0]


def compare(real: Any, fake: Any, seed: int = 0, both: bool = False, **options: Any) -> Comparison:
    """Compare two files, DataFrames or arrays. The reading options apply to `real`, and with `both` to `fake` too."""
    whole("seed", seed, 0)
    cells = read_cells(real, Options(**options))
    first = read_table(cells, Options(**options))
    names, categories = list(first.frame.columns), list(first.frame.dtypes == "category")
    labels = [name for name, category in zip(names, categories, strict=True) if category]
    theirs = replace(Options(**options) if both else Options(), columns=names, categories=labels)
    second = understand(_like(read_cells(fake, theirs, where_they_apply=True), cells, names), theirs)
    for table in (first, second):
        require(
            len(table.frame) >= FEWEST_ROWS,
            f"{table.title} has {len(table.frame)} usable row(s); {FEWEST_ROWS} are needed.",
        )
    for name in set(names) - set(labels):
        require(
            second.frame[name].dtype == float,
            f"Column {name!r} holds numbers in {first.title}, but not in {second.title}.",
        )
    pooled = np.column_stack(
        [
            _codes(first.frame[name], second.frame[name])
            if name in labels
            else np.r_[first.frame[name], second.frame[name]]
            for name in names
        ]
    ).astype(float, copy=False)
    notes = [f"{side}: {note}" for side, table in (("Real", first), ("Fake", second)) for note in table.notes]
    return compare_rows(pooled[: len(first.frame)], pooled[len(first.frame) :], names, categories, seed, notes=notes)
