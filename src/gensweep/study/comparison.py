"""`gensweep compare`: any generator's rows against real ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gensweep.data.axes import Axis
from gensweep.data.matching import read_matched
from gensweep.data.numbers import matches
from gensweep.data.options import Options
from gensweep.data.schema import Schema
from gensweep.data.table import kept_rules, repeat_groups, rules_of, split
from gensweep.errors import require, whole
from gensweep.metrics import two_sample
from gensweep.metrics.copying import Matches, exact_matches, near_matches, row_keys
from gensweep.metrics.kl import Estimator, kl_divergence, kl_floor
from gensweep.metrics.two_sample import Test
from gensweep.study.utility import Utility, place_of, utility

LEVEL = 0.05
FEWEST_ROWS = 12
ENOUGH_ROWS = 100
"""With fewer rows on a side, even an AUC of 0.65 is found less than 4 times in 5, so a pass would mean little."""
MOST_ROWS, MOST_CELLS = 50_000, 2_000_000
KL_COLUMNS = 20
MODERATE_AUC, LARGE_AUC = 0.6, 0.7

SAME, DIFFERENT, TOO_FEW = "indistinguishable", "distinguishable", "too few rows to tell"

KL = tuple[float | None, float | None, float | None]


@dataclass(frozen=True)
class Copying(Matches):
    """Its own `share` and `expected` are of near copies. It is flagged if those or the `exact` ones stand out."""

    exact: Matches

    @classmethod
    def of(
        cls, real: np.ndarray, fake: np.ndarray, nominal: Sequence[bool], holdout: np.ndarray | None = None
    ) -> Copying:
        """Look for `real` rows among the `fake` ones."""
        rng, tables = np.random.default_rng(0), [rows for rows in (real, fake, holdout) if rows is not None]
        exact = exact_matches(*map(row_keys, tables))
        sizes = (min(MOST_ROWS, MOST_CELLS // real.shape[1]), 2000, 2000)
        tables = [two_sample.some(rows, n, rng) for rows, n in zip(tables, sizes, strict=False)]
        originals, probes, *control = two_sample.embed(tables[0], nominal, *tables)
        near = near_matches(originals, probes, rng, *control)
        return cls(near.share, near.expected, near.flagged or exact.flagged, exact)

    def warning(self) -> str:
        """Empty unless it is flagged."""
        if not self.flagged:
            return ""
        found, what = (self.exact, "are real rows") if self.exact.flagged else (self, "are real rows, or nearly")
        start = "A copy" if found.share > 0.5 + found.expected / 2 or found.share == 1 else "It holds copies"
        return f"{start}: {found.share:.1%} of its rows {what} ({found.expected:.1%} expected by chance)."


@dataclass(frozen=True)
class Comparison:
    """
    Attributes:
        p: For "both tables have one distribution": the classifier, MMD and the columns together, by Simes's rule.
        classifier: Its statistic is the ROC AUC; 0.5 is perfect.
        kl: None where it does not apply, and a note says why.
        missing: For each column with missing values, their share of the real rows and of the fake ones.
        lost_levels: Those that the fake table lacks, although it is large enough to have them.
        identifiers: For each column of identifiers, how many of the fake table's are real.
        control: The classifier's test of held-out real rows against the real ones, if there are any.
        breaches: For each rule that all real rows keep, the fake rows that break it.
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
    missing: dict[str, tuple[float, float]]
    lost_levels: dict[str, list[str]]
    copying: Copying
    notes: list[str]
    identifiers: dict[str, Matches] = field(default_factory=dict)
    control: Test | None = None
    breaches: dict[str, int] = field(default_factory=dict)
    utility: Utility | None = None

    @property
    def difference(self) -> str | None:
        """How large it is, if there is one: "small", "moderate" or "large"."""
        # A rule on one column alone reaches an AUC of a half plus half its distance.
        surest = [0.5 + self.columns[name].statistic / 2 for name in self.differing_columns]
        auc = max([self.classifier.statistic, *surest])
        size = "large" if auc >= LARGE_AUC else "moderate" if auc >= MODERATE_AUC else "small"
        return size if self.verdict == DIFFERENT else None

    def as_dict(self) -> dict[str, Any]:
        return {"headline": self.headline(), "difference": self.difference, **asdict(self)}

    def _likeness(self) -> str:
        if self.verdict == TOO_FEW:
            return f"Too few rows to tell: no difference shows in {min(self.rows)} rows, and {ENOUGH_ROWS} are needed."
        figures = f"classifier AUC {self.classifier.statistic:.2f}, where 0.5 is perfect; {_p_value(self.p)}"
        if self.verdict == SAME:
            return f"Indistinguishable from the data ({figures})."
        where = [f"column{'s' * (len(off) > 1)} {_listed(off, 4)}" for off in [self.differing_columns] if off]
        where += [f"{a} together with {b}" for a, b in self.differing_pairs[:3]]
        place = "; ".join(where) or "several columns taken together, but no one column or pair"
        return (
            f"Distinguishable from the data, and the difference is {self.difference} ({figures}). It shows in {place}."
        )

    def headline(self) -> str:
        """Copies and real identifiers first, and then the verdict."""
        leaks = [f"{name} ({found.share:.0%})" for name, found in self.identifiers.items() if found.flagged]
        leak = f"It holds real identifiers, in {', '.join(leaks)}." * bool(leaks)
        broken = [count for count in self.breaches.values() if count]
        rules = f"It breaks {len(broken)} of the real rows' {len(self.breaches)} rules." * bool(broken)
        return " ".join(filter(None, [self.copying.warning(), leak, self._likeness(), rules]))

    def __str__(self) -> str:
        copying, width = self.copying, max(6, *map(len, self.columns))
        error = "" if self.kl_se is None else f" ± {self.kl_se:.3f}"
        kl = "does not apply" if self.kl is None else f"{self.kl:.3f}{error} (floor {self.kl_floor:.3f})"
        control = f"; held-out real rows get {self.control.statistic:.3f}" if self.control else "; 0.5 is perfect"
        chance = "among held-out real rows" if self.control else "expected by chance"
        lines = [
            self.headline(),
            *[str(self.utility)] * bool(self.utility),
            "",
            f"Rows            {self.rows[0]:,} real, {self.rows[1]:,} fake",
            f"Classifier AUC  {self.classifier.statistic:.3f} (p = {self.classifier.p:.2g}{control})",
            f"Exact copies    {copying.exact.share:.1%} of fake rows ({copying.exact.expected:.1%} {chance})",
            f"Near copies     {copying.share:.1%} of fake rows ({copying.expected:.1%} {chance})",
            f"KL              {kl}",
            f"MMD²            {self.mmd.statistic:.2g} (p = {self.mmd.p:.2g})",
            f"Precision       {self.precision:.3f}",
            f"Recall          {self.recall:.3f}",
            "",
            f"{'Column':{width}}  distance  {'p':8}" + "  missing: real, fake" * bool(self.missing),
        ]
        for name, test in self.columns.items():
            gaps = ", ".join(f"{share:.1%}" for share in self.missing.get(name, ()))
            lines.append(f"{name:{width}}  {test.statistic:8.3f}  {test.p:<8.2g}  {gaps}".rstrip())
        if self.breaches:
            lines += [
                "",
                "Breaches  Rule that every real row keeps",
                *(f"{n:8,}  {rule}" for rule, n in self.breaches.items()),
            ]
        lost = [f"Lost levels of {name}: {_listed(levels)}." for name, levels in self.lost_levels.items()]
        return "\n".join([*lines, *[""] * bool(lost or self.notes), *lost, *self.notes])


def _p_value(p: float) -> str:
    return f"p = {p:.2g}" if p >= 0.001 else "p < 0.001"


def _listed(levels: Sequence[str], most: int = 10) -> str:
    return ", ".join(levels[:most]) + f" and {len(levels) - most:,} more" * (len(levels) > most)


def _simes(p: Sequence[float]) -> float:
    return float((np.sort(p) * len(p) / np.arange(1, len(p) + 1)).min())


def _kl(real: np.ndarray, fake: np.ndarray, notes: list[str]) -> KL:
    varying = int((real.min(axis=0) < real.max(axis=0)).sum())
    if not 0 < varying <= KL_COLUMNS or len(real) < 40:
        notes.append(f"KL does not apply: it needs 40 real rows and 1 to {KL_COLUMNS} columns that vary.")
        return None, None, None
    estimator = Estimator(rows=min(2000, max(20, 2 * len(fake))))
    estimate = kl_divergence(real, fake[:10_000], estimator)
    error = None if np.isnan(estimate.standard_error) else estimate.standard_error
    return estimate.value, error, kl_floor(real, len(real), estimator)


def _axis_tests(real: np.ndarray, fake: np.ndarray, axis: Axis, rng: np.random.Generator, effect: float) -> list[Test]:
    """Missing and unreadable cells lie at the ends of an axis, where KS is weakest, so they have their own test."""
    tests = [two_sample.column_test(real, fake, axis.nominal, rng, effect)]
    real_flags, fake_flags = (axis.is_missing(side) + 2 * axis.is_unreadable(side) for side in (real, fake))
    if not axis.nominal and (real_flags.any() or fake_flags.any()):
        tests.append(two_sample.column_test(real_flags, fake_flags, True, rng, effect))
    return tests


def _column_tests(
    real: np.ndarray, fake: np.ndarray, schema: Schema, rng: np.random.Generator, effect: float
) -> dict[str, Test]:
    tests: dict[str, list[Test]] = {}
    for j, (axis, (column, _)) in enumerate(zip(schema.modelled, schema.owners, strict=True)):
        tests.setdefault(column.name, []).extend(_axis_tests(real[:, j], fake[:, j], axis, rng, effect))
    return {name: Test(max(t.statistic for t in own), _simes([t.p for t in own])) for name, own in tests.items()}


def _missing(real: np.ndarray, fake: np.ndarray, schema: Schema) -> dict[str, tuple[float, float]]:
    return {
        axis.name: (float(axis.is_missing(real[:, j]).mean()), float(axis.is_missing(fake[:, j]).mean()))
        for j, axis in enumerate(schema.modelled)
        if axis.missing is not None
    }


def _real_identifiers(real: pd.Series, fake: pd.Series, holdout: pd.Series | None = None) -> Matches:
    found = exact_matches(*(side.to_numpy(object) for side in (real, fake, holdout) if side is not None))
    if not found.flagged or not matches(real, r"\d+").all():
        return found
    # Where real numbers fill their range, as row numbers do, any number in it is one of them.
    numbers = real.astype(float)
    filled = min(1.0, real.nunique() / float(numbers.max() - numbers.min() + 1))
    return Matches(found.share, max(found.expected, filled), found.share > filled + min(0.05, 2 * filled))


def compare_rows(
    real: np.ndarray,
    fake: np.ndarray,
    schema: Schema,
    seed: int = 0,
    trained_on: np.ndarray | None = None,
    holdout: np.ndarray | None = None,
    kl: KL | None = None,
    grouped: bool = False,
) -> Comparison:
    """Copies are looked for in `trained_on`, by default the real rows. `kl` is given if it is known already.

    If the real rows are `grouped`, they were split off together with their repeats, and the tests allow for that.
    """
    rng, notes, rows = np.random.default_rng(seed), list[str](), (len(real), len(fake))
    nominal = [axis.nominal for axis in schema.modelled]
    copying = Copying.of(real if trained_on is None else trained_on, fake, nominal, holdout)
    missing, lost = _missing(real, fake, schema), schema.lost_levels(real, fake)
    real, fake = (two_sample.some(table, min(MOST_ROWS, MOST_CELLS // len(nominal)), rng) for table in (real, fake))
    groups = repeat_groups([real]) if grouped else None
    effect = two_sample.design_effect(groups)
    distinct = (real if groups is None else real[np.sort(np.unique(groups, return_index=True)[1])])[:3000]
    embedded = two_sample.embed(np.vstack([distinct, fake[:3000]]), nominal, distinct, fake[:3000])
    classifier = two_sample.classifier_test(real, fake, rng, groups=groups)
    mmd = two_sample.mmd_test(embedded[0], embedded[1], rng)
    columns = _column_tests(real, fake, schema, rng, effect)
    p = _simes([classifier.p, mmd.p, _simes([test.p for test in columns.values()])])
    verdict = DIFFERENT if p <= LEVEL else SAME if min(rows) >= ENOUGH_ROWS else TOO_FEW

    off = [name for name, test in columns.items() if test.p < LEVEL / len(columns)]
    off.sort(key=lambda name: -columns[name].statistic)
    names = [column.name for column, _ in schema.owners]
    found = two_sample.differing_pairs(real, fake, nominal, LEVEL, effect) if p <= LEVEL else []
    pairs = [pair for pair in dict.fromkeys((names[i], names[j]) for i, j in found) if len({*pair} - {*off}) == 2]
    if copying.flagged:
        notes.append("The tests cannot fault a copier: its rows do follow the data.")
    elif copying.exact.expected > 0.9:
        notes.append("The check for copies says little: nearly all real rows repeat each other anyway.")
    own_repeats = pd.Series(row_keys(fake)).duplicated(keep=False).mean()
    if not grouped and holdout is None and p <= LEVEL and copying.exact.expected > own_repeats + 0.1:
        shares = f"{copying.exact.expected:.0%} of the real rows are repeats, and {own_repeats:.0%} of the fake ones"
        notes.append(f"{shares}. That alone is a difference.")
    precision, recall = two_sample.precision_and_recall(embedded[0], embedded[1], rng)
    control = None if holdout is None else two_sample.classifier_test(real, holdout, rng)
    kl = kl or _kl(real, fake, notes)
    return Comparison(
        verdict,
        p,
        rows,
        classifier,
        mmd,
        *kl,
        precision,
        recall,
        columns,
        off,
        pairs,
        missing,
        lost,
        copying,
        notes,
        control=control,
    )


def compare(
    real: Any,
    fake: Any,
    seed: int = 0,
    both: bool = False,
    holdout: Any = None,
    target: str | None = None,
    **options: Any,
) -> Comparison:
    """Compare two files, DataFrames or arrays. Both are read by the real one's schema.

    Args:
        both: The options on a file's layout, such as `separator`, apply to `fake` too.
        holdout: Real rows that the generator never saw, saved like `real`. They show what chance alone gives.
        target: A column to predict, once from the fake rows and once from the real ones.
        options: Those of `gensweep.data.options.Options`.
    """
    whole("seed", seed, 0)
    asked = Options(**options)
    others = {"Fake": (fake, asked if both else Options())} | ({} if holdout is None else {"Holdout": (holdout, asked)})
    tables = read_matched(real, others, asked)
    for role, rows in zip(("Real", *others), tables.rows, strict=True):
        require(len(rows) >= FEWEST_ROWS, f"The {role.lower()} table has {len(rows)} row(s); {FEWEST_ROWS} are needed.")
    first, second, *control = tables.rows
    if target is not None:
        place_of(target, tables.schema)
    found = compare_rows(first, second, tables.schema, seed, holdout=next(iter(control), None))
    identifiers = {
        name: _real_identifiers(*sides) for name, sides in tables.identifiers.items() if all(map(len, sides))
    }
    order = np.random.default_rng(seed).permutation(len(first))
    rules = rules_of(first, tables.schema, order, repeat_groups([first]))
    breaches = {
        f"{number}. {rule.describe(tables.schema.label)}": int(rule.broken(second).sum())
        for number, rule in enumerate(rules, start=1)
        if rule in kept_rules(rules, asked.drop_rules)
    }
    found = replace(found, identifiers=identifiers, breaches=breaches, notes=[*tables.notes, *found.notes])
    if target is None:
        return found
    if control:
        return replace(found, utility=utility(target, tables.schema, first[order], second, control[0]))
    test, *rest = split(repeat_groups([first]), np.random.default_rng(seed))
    found.notes.append("The generator may have seen the real rows that test --target. --holdout rules that out.")
    return replace(found, utility=utility(target, tables.schema, first[np.concatenate(rest)], second, first[test]))
