"""The `gensweep` command. Each subcommand imports only what it needs."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from gensweep.errors import InputError, require
from gensweep.study.commands import add_commands
lazy from gensweep.data.image_files import are_pictures, write_images
lazy from gensweep.data.writing import write_rows
lazy from gensweep.report.page import write_report
lazy from gensweep.runs import app
lazy from gensweep.runs.rescoring import score
lazy from gensweep.trained import load


def _import_users(modules: Sequence[str]) -> None:
    sys.path.append(str(Path.cwd()))
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"--import {module} failed: {error}.") from error


def _sample(args: argparse.Namespace) -> None:
    _import_users(args.imports)
    model = load(args.run, trust=args.imports)
    require(
        not (args.output and model.was_trained_on(args.output)),
        f"{args.output} is among the data that the model was trained on. Choose another name.",
    )
    for pair in args.given:
        require("=" in pair, f"--given takes COLUMN=VALUE, not {pair!r}.")
    given = dict(pair.split("=", 1) for pair in args.given)
    require(len(given) == len(args.given), "--given names a column twice.")
    pieces, image = model.pieces(args.n, args.seed, given), model.units.image
    if image and are_pictures(args.output):
        write_images(args.output, pieces, image, args.n)
    else:
        write_rows(args.output, pieces, model.units.schema, args.n)
    if args.output:
        print(f"Wrote {args.n:,} {'images' if image else 'rows'} to {args.output}.")


def _report(args: argparse.Namespace) -> None:
    _import_users(args.imports)
    print(f"Wrote {write_report(args.folder)}, with its tables and figures in {args.folder / 'report'}.")


def _score(args: argparse.Namespace) -> None:
    _import_users(args.imports)
    if not score(args.folder, args.overrides, args.config_dir, args.imports):
        sys.exit(1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gensweep", description="Which generative model, at what size, fits this data, and can I trust it?"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("train", help="train one run, or with -m a sweep; takes Hydra overrides")

    score = commands.add_parser("score", help="score a sweep's stored runs again; trains nothing")
    score.add_argument("folder", type=Path)
    score.add_argument("overrides", nargs="*", help="such as +metrics=mine, score=thesis or monitor.metric=mdl")
    score.add_argument("--config-dir", "-cd", type=Path, help="a folder of your own configs")
    score.set_defaults(action=_score)

    report = commands.add_parser("report", help="write a sweep's tables and figures as one HTML page")
    report.add_argument("folder", type=Path)
    report.set_defaults(action=_report)

    sample = commands.add_parser("sample", help="draw rows from a finished run")
    sample.add_argument("run", type=Path)
    sample.add_argument("-n", type=int, default=1000, help="rows (default: 1000)")
    sample.add_argument(
        "-o",
        "--output",
        type=Path,
        help=".csv, .tsv, .parquet, .xlsx or .npy; for images also .png or a folder (default: CSV on stdout)",
    )
    sample.add_argument("--seed", type=int, default=0)
    about = "fix these columns of a table, or a conditional model's label"
    sample.add_argument("--given", nargs="+", action="extend", default=[], metavar="COLUMN=VALUE", help=about)
    sample.set_defaults(action=_sample)

    add_commands(commands)
    for command in (score, report, sample):
        about = "import the module of your own model first"
        command.add_argument("--import", dest="imports", action="append", default=[], metavar="MODULE", help=about)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words[:1] in (["train"], ["-sc"]):  # Hydra's shell completion calls `gensweep -sc`.
            app.main(words[1:] if words[0] == "train" else words)
        else:
            args, rest = _parser().parse_known_args(words)
            if words[0] == "score" and not any(word.startswith("-") for word in rest):
                args.overrides += rest  # Those that stand after an option.
            elif rest:
                _parser().parse_args(words)
            args.action(args)
    except (InputError, FloatingPointError) as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        sys.exit(141)
    except OSError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
