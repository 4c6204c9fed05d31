"""The command lines of `select` and `compare`. Like `cli.py`, this imports nothing heavy until one is run."""

import argparse
import json
from pathlib import Path
from typing import Any

READING = (
    *("sheet", "columns", "exclude", "categories", "numbers", "identifiers", "missing", "separator", "decimal"),
    *("thousands", "skip", "header", "encoding", "day_first", "min_count"),
)


def _reading(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in READING if getattr(args, name) is not None}


def _select(args: argparse.Namespace) -> None:
    from gensweep.study.selection import select

    options = {"budget": args.budget, "seed": args.seed, "workers": args.workers, "models": args.models}
    select(args.table, args.output, verbose=True, **options, **_reading(args))


def _compare(args: argparse.Namespace) -> None:
    from gensweep.study.comparison import compare

    result = compare(args.real, args.fake, seed=args.seed, both=args.both, holdout=args.holdout, **_reading(args))
    print(json.dumps(result.as_dict(), indent=2) if args.json else result)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table (only needed where a file is ambiguous)")
    group.add_argument("--sheet", help="a workbook's sheet, by name or by number from 1")
    group.add_argument("--columns", nargs="+", metavar="NAME", help="use exactly these columns")
    group.add_argument("--exclude", nargs="+", metavar="NAME", help="leave these columns out")
    group.add_argument("--categories", nargs="+", metavar="NAME", help="treat these columns as categories")
    group.add_argument("--numbers", nargs="+", metavar="NAME", help="treat these columns as numbers")
    group.add_argument("--identifiers", nargs="+", metavar="NAME", help="replace these columns by placeholders")
    group.add_argument("--missing", nargs="+", metavar="TEXT", help="further markers of a missing value")
    group.add_argument("--separator", help="the character between cells")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    group.add_argument("--thousands", metavar="MARK", help="the mark between thousands")
    group.add_argument("--skip", type=int, metavar="N", help="lines above the header")
    group.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    group.add_argument("--encoding", help="the text's encoding (default: UTF-8)")
    group.add_argument("--day-first", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February")
    about = "a level or an extreme that fewer rows have is not stored (default: 5)"
    group.add_argument("--min-count", type=int, metavar="N", help=about)


def add_commands(commands: Any) -> None:
    select = commands.add_parser("select", help="pick a model and its size for a table, and test the pick")
    select.add_argument("table", type=Path)
    select.add_argument("-o", "--output", type=Path, help="the study's folder (default: a new one under outputs/)")
    select.add_argument("--budget", type=float, default=300, metavar="SECONDS", help="time to spend (default: 300)")
    select.add_argument("--models", nargs="+", metavar="MODEL", help="try only these families")
    select.add_argument("--workers", type=int, help="processes (default: one for each core)")
    select.set_defaults(action=_select)

    compare = commands.add_parser("compare", help="score any generator's rows against real ones")
    compare.add_argument("real", type=Path)
    compare.add_argument("fake", type=Path)
    compare.add_argument("--holdout", type=Path, metavar="FILE", help="real rows that the generator never saw")
    compare.add_argument("--json", action="store_true", help="print JSON for scripts")
    compare.add_argument("--both", action="store_true", help="apply the reading options to the fake table too")
    compare.set_defaults(action=_compare)

    for command in (select, compare):
        command.add_argument("--seed", type=int, default=0)
        _add_reading(command)
