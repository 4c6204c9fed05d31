"""The command lines of `select` and `compare`. Like `cli.py`, this imports nothing heavy until one is run."""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

lazy from gensweep.study.comparison import compare
lazy from gensweep.study.selection import select

READING = (
    *("sheet", "columns", "exclude", "categories", "numbers", "identifiers", "missing", "separator", "decimal"),
    *("thousands", "skip", "header", "encoding", "day_first", "min_count", "drop_rules"),
)


def _hydra_value(value: Any) -> str:
    """In Hydra's grammar, in which a backslash needs no escape unless a quote follows it."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_hydra_value, value))}]"
    if value is None or isinstance(value, bool | int | float):
        return json.dumps(value)
    text = re.sub(
        r'(\\*)("|$)', lambda found: 2 * found[1] + found[2].replace('"', '\\"'), str(value).replace("${", "\\${")
    )
    return text if re.fullmatch(r"[A-Za-z/][\w/-]*\.[a-z]+", text) else f'"{text}"'


def train_command(settings: Sequence[str], dataset: Mapping[str, Any], config_dir: Path | str | None) -> str:
    """To be pasted into a shell."""
    words = [*settings, *(f"dataset.{name}={_hydra_value(value)}" for name, value in dataset.items())]
    return shlex.join(["gensweep", "train", *(["--config-dir", str(config_dir)] if config_dir else []), *words])


def _reading(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in READING if getattr(args, name) is not None}


def _select(args: argparse.Namespace) -> None:
    sys.path.append(str(Path.cwd()))  # For a model of the user's own. A console script does not look there.
    options = {
        name: getattr(args, name)
        for name in ("budget", "seed", "workers", "models", "target", "entrants", "config_dir")
    }
    select(args.table, args.output, verbose=True, **options, **_reading(args))


def _compare(args: argparse.Namespace) -> None:
    result = compare(
        args.real, args.fake, seed=args.seed, both=args.both, holdout=args.holdout, target=args.target, **_reading(args)
    )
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
    group.add_argument("--drop-rules", nargs="+", metavar="N", help="turn off these of the listed rules, or all")


def add_commands(commands: Any) -> None:
    select = commands.add_parser("select", help="pick a model and its size for a table, and test the pick")
    select.add_argument("table", type=Path)
    select.add_argument("-o", "--output", type=Path, help="the study's folder (default: a new one under outputs/)")
    select.add_argument("--budget", type=float, default=300, metavar="SECONDS", help="time to spend (default: 300)")
    select.add_argument("--models", nargs="+", metavar="MODEL", help="try only these families")
    select.add_argument("--workers", type=int, help="processes (default: one for each core)")
    select.add_argument("--entrants", type=Path, metavar="FILE", help="a YAML list of the candidates to race")
    select.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="a folder of your own configs")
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
        about = "predict this column from synthetic rows, and test that on real ones"
        command.add_argument("--target", metavar="NAME", help=about)
        _add_reading(command)
