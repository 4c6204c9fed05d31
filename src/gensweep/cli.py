"""The `gensweep` command. Each subcommand imports only what it needs."""

import argparse
import importlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gensweep.errors import InputError

READING = (
    "sheet",
    "columns",
    "missing",
    "separator",
    "decimal",
    "thousands",
    "skip",
    "header",
    "encoding",
    "categories",
)


def _import_users(modules: Sequence[str]) -> None:
    sys.path.append(str(Path.cwd()))
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"--import {module} failed: {error}.") from error


def _sample(args: argparse.Namespace) -> None:
    from gensweep.data.writing import write_rows
    from gensweep.trained import load

    _import_users(args.imports)
    model = load(args.run)
    write_rows(args.output, model.pieces(args.n, args.seed), model.units.columns, args.n)
    if args.output:
        print(f"Wrote {args.n:,} rows to {args.output}.")


def _report(args: argparse.Namespace) -> None:
    from gensweep.report.page import write_report

    _import_users(args.imports)
    print(f"Wrote {write_report(args.folder)}, with its tables and figures in {args.folder / 'report'}.")


def _reading(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in READING if getattr(args, name) is not None}


def _select(args: argparse.Namespace) -> None:
    from gensweep.study.selection import select

    options = {"budget": args.budget, "seed": args.seed, "workers": args.workers, "models": args.models}
    select(args.table, args.output, verbose=True, **options, **_reading(args))


def _compare(args: argparse.Namespace) -> None:
    from gensweep.study.comparison import compare

    result = compare(args.real, args.fake, seed=args.seed, both=args.both, **_reading(args))
    print(json.dumps(result.as_dict(), indent=2) if args.json else result)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table (only needed where a file is ambiguous)")
    group.add_argument("--sheet", help="a workbook's sheet, by name or by number from 1")
    group.add_argument("--columns", nargs="+", metavar="NAME", help="use exactly these columns")
    group.add_argument("--categories", nargs="+", metavar="NAME", help="treat these columns as categories")
    group.add_argument("--missing", nargs="+", metavar="TEXT", help="further markers of a missing value")
    group.add_argument("--separator", help="the character between cells")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    group.add_argument("--thousands", metavar="MARK", help="the mark between thousands")
    group.add_argument("--skip", type=int, metavar="N", help="lines above the header")
    group.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    group.add_argument("--encoding", help="the text's encoding (default: UTF-8)")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gensweep", description="Which generative model, at what size, fits this data, and can I trust it?"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("train", help="train one run, or with -m a sweep; takes Hydra overrides")

    report = commands.add_parser("report", help="write a sweep's tables and figures as one HTML page")
    report.add_argument("folder", type=Path)
    report.set_defaults(action=_report)

    sample = commands.add_parser("sample", help="draw rows from a finished run")
    sample.add_argument("run", type=Path)
    sample.add_argument("-n", type=int, default=1000, help="rows (default: 1000)")
    sample.add_argument(
        "-o", "--output", type=Path, help=".csv, .tsv, .parquet, .xlsx or .npy (default: CSV on stdout)"
    )
    sample.set_defaults(action=_sample)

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
    compare.add_argument("--json", action="store_true", help="print JSON for scripts")
    compare.add_argument("--both", action="store_true", help="apply the reading options to the fake table too")
    compare.set_defaults(action=_compare)

    for command in (report, sample):
        about = "import the module of your own model first"
        command.add_argument("--import", dest="imports", action="append", default=[], metavar="MODULE", help=about)
    for command in (sample, select, compare):
        command.add_argument("--seed", type=int, default=0)
    for command in (select, compare):
        _add_reading(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words[:1] == ["train"]:
            from gensweep.runs import app

            app.main(sys.argv[0], words[1:])
        else:
            args = _parser().parse_args(words)
            args.action(args)
    except (InputError, FloatingPointError) as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        sys.exit(141)
    except OSError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
