"""A study's findings in plain words."""

from collections.abc import Sequence

from gensweep.data.dataset import Dataset
from gensweep.data.options import Options
from gensweep.data.schema import Schema
from gensweep.study.comparison import DIFFERENT, LARGE_AUC, Comparison
from gensweep.study.race import Candidate


def is_poor(pick: Candidate, comparison: Comparison) -> bool:
    """Its samples are easy to tell from real rows, on validation rows or on test rows."""
    judged = pick.judgement
    return comparison.difference == "large" or (
        judged.auc >= LARGE_AUC and judged.auc - 3 * judged.standard_error > 0.5
    )


def summary(pick: Candidate, comparison: Comparison) -> list[str]:
    """The verdict."""
    model = f"{pick.model}, size {pick.size} ({pick.parameters:,} parameters)"
    if comparison.copying.flagged or pick.judgement.copies:
        first = f"Not fit to share: the best model found, {model}, copies its training rows."
    elif is_poor(pick, comparison):
        first = (
            f"A poor fit: even the best model found, {model}, makes rows that are easy to tell from real ones "
            f"(validation AUC {pick.judgement.auc:.2f}). A longer --budget may find a better one."
        )
    else:
        first = f"Recommended: {model}."
    return [
        first,
        f"On {comparison.rows[0]:,} untouched test rows: {comparison.headline()}",
        *[str(comparison.utility)] * bool(comparison.utility),
    ]


def choice(pick: Candidate, tied: Sequence[Candidate], by_mdl: Candidate, refitted: bool) -> list[str]:
    """Why the pick is the pick."""
    lines = [f"Tied with the best on validation rows: {', '.join(dict.fromkeys(f'{c.model} {c.size}' for c in tied))}."]
    if pick is not tied[0]:
        lines.append("The smaller ones among them are not shown to be about as good as the pick.")
    lines.append(
        "The pick was then trained again, on the training and validation rows together."
        if refitted
        else "The pick has not learned from the validation rows: training it again took too long, or turned out worse."
    )
    return [*lines, f"MDL would pick {by_mdl.model}, size {by_mdl.size} ({by_mdl.parameters:,} parameters)."]


def coverage(dataset: Dataset, schema: Schema, options: Options, comparison: Comparison) -> list[str]:
    """What the verdict is about, and what it is not about."""
    rows = sum(map(len, (dataset.train, dataset.validation, dataset.test)))
    left_out = f" Left out on request: {', '.join(options.exclude)}." * bool(options.exclude)
    scope = (
        f"the {len(schema.columns)} columns that were asked for"
        if options.columns or left_out
        else f"all {len(schema.columns)} columns"
    )
    lines = [
        f"The study read all {rows:,} rows and {scope}, missing values included.{left_out}",
        f"{len(dataset.test):,} rows were set aside at the start. A classifier and tests of each column then tried to "
        "tell them from synthetic rows. The classifier's AUC is 0.5 if it can only guess, and 1 if it never errs.",
        "A difference that is rare, or that needs more rows to show, can pass unseen."
        if comparison.verdict != DIFFERENT
        else "With enough rows even a small difference shows, so check the rates that you rely on, below.",
        "Rows are treated as independent: their order, and links between rows of one person, are not kept.",
    ]
    if replaced := [column.name for column in schema.columns if column.kind == "identifier"]:
        lines.append(
            f"Placeholders stand in for {', '.join(replaced)}. The verdict covers only whether they are filled."
        )
    hidden = f" Levels and extremes that under {options.min_count} rows have are not stored exactly." * (
        options.min_count > 1
    )
    copies = "" if comparison.copying.flagged else " Samples copy real rows no more often than chance explains."
    return [*lines, f"This folder holds no real row.{hidden}{copies} None of this is a formal guarantee of privacy."]
