"""What a user sees of a sweep: the plan, one progress bar, and the closing table."""

import math
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table

from gensweep import store
from gensweep.metrics import Estimate
from gensweep.runs.estimate import seconds_by_stack
from gensweep.runs.plan import PROCESS_BYTES, disk_needed, makespan
from gensweep.runs.sweep import Plan

SHOWN = 12


def terminal() -> Console:
    """Users' text is never markup, and paths are never folded."""
    return Console(
        markup=False, highlight=False, emoji=False, soft_wrap=True, width=None if sys.stdout.isatty() else 160
    )


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def duration(seconds: float) -> str:
    """
    >>> [duration(seconds) for seconds in (42, 600, 20_000)]
    ['42 s', '10.0 min', '5.6 h']
    """
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_bar(label: str, hidden: bool = False) -> Iterator[Callable[[float], None]]:
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn(), TextColumn("left")
    options = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False, "transient": True}
    console = Console(stderr=True)
    with Progress(label, *columns, console=console, disable=hidden or not console.is_terminal, **options) as bar:  # type: ignore[arg-type]
        task, shown = bar.add_task(label, total=1), -1.0

        def show(share: float) -> None:
            nonlocal shown
            if (now := bar.get_time()) - shown > 0.2:
                bar.update(task, completed=share, refresh=True)
                shown = now

        yield show


def show_plan(plan: Plan) -> None:
    left = sum(not plan.sweep.is_finished(name) for name in plan.distinct)
    line = count(len(plan.distinct), "run")
    if len(plan.runs) > len(plan.distinct):
        line += f" (from {len(plan.runs):,} jobs, some of them the same run)"
    if left < len(plan.distinct):
        line += f", {len(plan.distinct) - left:,} already finished"
    workers = min(plan.resources.workers, len(plan.stacks))
    for text in (*plan.notes(), f"{line}: {count(len(plan.stacks), 'stack')} to train on {count(workers, 'worker')}."):
        terminal().print(text)


def show_estimate(plan: Plan) -> None:
    workers = plan.resources.workers
    seconds = makespan(seconds_by_stack(plan.stacks, plan.datasets), workers)
    largest = sorted((stack.memory + PROCESS_BYTES for stack in plan.stacks), reverse=True)[:workers]
    disk = disk_needed(plan.stacks, plan.resources)
    terminal().print(
        f"Estimate: {duration(seconds)}, {sum(largest) / 1e9:.1f} GB of memory, {disk / 1e6:,.0f} MB of disk."
    )


def _best(records: Sequence[store.Record]) -> list[store.Record]:
    """The best of each dataset and model first, as far as there is room."""
    groups = defaultdict(list)
    for record in sorted(records, key=lambda record: store.validation_error(record["scores"])):
        groups[record["settings"]["dataset"], record["settings"]["model"]].append(record)
    each = max(1, SHOWN // max(1, len(groups)))
    chosen = [record for group in groups.values() for record in group[:each]][: 2 * SHOWN]
    return sorted(chosen, key=lambda record: (record["settings"]["dataset"], store.validation_error(record["scores"])))


def show_results(plan: Plan) -> None:
    records = list({record["run"]: record for record in plan.records()}.values())
    by_status = {status: [r for r in records if r["status"] == status] for status in ("ok", "diverged", "failed")}
    console, best = terminal(), _best(by_status["ok"])
    names = [name for name in plan.sweep.describe()["settings"] if name not in ("model", "dataset", "size")]
    varying = [name for name in names if len({str(record["settings"].get(name)) for record in best}) > 1][:4]
    table = Table(box=None, title="Best runs, chosen on validation rows", title_justify="left")
    for name in ("run", *varying, "parameters", "val_kl", "kl", "kl_floor", "mdl"):
        table.add_column(name, justify="left" if name == "run" else "right", no_wrap=name == "run", overflow="fold")
    for record in best:
        scores = {key: float("nan") if value is None else value for key, value in record["scores"].items()}
        table.add_row(
            record["run"],
            *("" if (value := record["settings"].get(name)) is None else str(value) for name in varying),
            f"{scores['parameters']:,}",
            f"{scores['val_kl']:.3f}",
            str(Estimate(scores["kl"], scores["kl_se"] or math.nan)),
            f"{scores['kl_floor']:.3f}",
            f"{scores['mdl']:,.0f}",
        )
    if best:
        console.print(table)
    poor = [record for record in (*best, *by_status["diverged"], *by_status["ok"]) if record["diagnosis"]]
    diagnoses = {record["run"]: record["diagnosis"] for record in poor}
    for run in list(diagnoses)[:SHOWN]:
        console.print(f"{run}: {diagnoses[run]}")
    if len(diagnoses) > SHOWN:
        console.print(f"results.csv has the diagnosis of {count(len(diagnoses) - SHOWN, 'more run')}.")
    for warning in dict.fromkeys(text for record in records for text in record.get("warnings", ())):
        console.print(f"Warning: {warning}")
    for record in by_status["failed"]:
        console.print(
            f"FAILED {record['run']}: {record['diagnosis']} ({plan.sweep.runs / record['run'] / store.TRACEBACK})"
        )
    folder = shlex.quote(str(plan.sweep.folder))
    console.print(", ".join(f"{len(group):,} {status}" for status, group in by_status.items() if group) + ".")
    console.print(f"Results: {plan.sweep.results}\nRuns:    {plan.sweep.runs}")
    console.print(f"Next:    tensorboard --logdir {folder}\n         gensweep report {folder}")
