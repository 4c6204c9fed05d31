"""What a user sees of a sweep: the plan, one progress bar, and the closing table."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table

from gensweep import store
from gensweep.report.summary import Summary, Task, text
from gensweep.runs.plan import PROCESS_BYTES, disk_needed
from gensweep.runs.sweep import Plan
from gensweep.runs.timing import estimated_seconds

SHOWN, DIAGNOSES = 12, 6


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


def show_plan(plan: Plan, notes: bool = True) -> None:
    finished = sum(plan.sweep.is_finished(name) for name in plan.distinct)
    training = [stack for stack in plan.stacks if not stack.trained]
    line = count(len(plan.distinct), "run")
    if len(plan.runs) > len(plan.distinct):
        line += f" (from {len(plan.runs):,} jobs, some of them the same run)"
    if finished:
        line += f", {finished:,} already finished"
    if scored := sum(len(stack.runs) for stack in plan.stacks if stack.trained):
        line += f", {scored:,} to score again"
    workers = min(plan.resources.workers, len(plan.stacks))
    work = f"{count(len(training), 'stack')} to train on {count(workers, 'worker')}" if training else "nothing to train"
    for note in (*(plan.notes() if notes else ()), f"{line}: {work}."):
        terminal().print(note)


def show_estimate(plan: Plan) -> None:
    workers = plan.resources.workers
    seconds = estimated_seconds(plan.stacks, plan.datasets, plan.resources)
    largest = sorted((stack.memory + PROCESS_BYTES for stack in plan.stacks), reverse=True)[:workers]
    disk = disk_needed(plan.stacks, plan.resources)
    terminal().print(
        f"Estimate: {duration(seconds)}, {sum(largest) / 1e9:.1f} GB of memory, {disk / 1e6:,.0f} MB of disk."
    )


def _table(summary: Summary, tasks: Sequence[Task]) -> Table:
    """Of tasks that are ranked alike: the best settings of each, as far as there is room."""
    monitor, each = tasks[0].monitor, max(1, SHOWN // len(summary.tasks))
    shown = [(task, setting) for task in tasks for setting in task.settings[:each] if setting.ok][: 2 * SHOWN]
    columns = list(dict.fromkeys(column for task in tasks for column in summary.columns(task)))
    seeded, several = any(len(setting.records) > 1 for _, setting in shown), len(summary.tasks) > 1
    order = "highest" if monitor.mode == "max" else "lowest"
    title = f"{'Mean ± standard error over seeds' if seeded else 'Scores'}, {order} {monitor.column} first"
    table = Table(box=None, title=title, title_justify="left", pad_edge=False)
    for name in ("", *["data"] * several, *summary.swept, *["seeds"] * seeded, "parameters", *columns):
        table.add_column(name, justify="left" if name in ("", "data", *summary.swept) else "right", overflow="fold")
    for task, setting in shown:
        values = (text(name, value) for name, value in setting.values.items())
        scores = (str(setting.mean(column)) for column in columns)
        counts = *[setting.seeds] * seeded, f"{setting.parameters:,}"
        table.add_row(setting.standing, *[task.name] * several, *values, *counts, *scores)
    return table


def troubles(*plans: Plan) -> list[str]:
    """Warnings, and every run that failed."""
    warnings = dict.fromkeys(text for plan in plans for own in plan.records() for text in own.get("warnings", ()))
    failures = (
        f"FAILED {run}: {why} ({plan.sweep.runs / run / store.TRACEBACK})"
        for plan in plans
        for run, why in plan.failures().items()
    )
    return [*(f"Warning: {warning}" for warning in warnings), *failures]


def show_results(*plans: Plan) -> None:
    """A short form of the report, for plans in one folder."""
    console, sweep = terminal(), plans[-1].sweep
    records = list(
        {record["run"]: record for plan in plans for record in plan.records() if "status" in record}.values()
    )
    summary = Summary(records, sweep.describe()["settings"], sweep.monitors())
    scored = [task for task in summary.tasks if task.settings[0].ok]
    for monitor in dict.fromkeys(task.monitor for task in scored):
        tasks = [task for task in scored if task.monitor == monitor]
        console.print(_table(summary, tasks))
        if not any(monitor.column in summary.columns(task) for task in tasks):
            console.print(f"No run has a score {monitor.column}, so nothing is ranked. Check monitor.metric.")
    if (left := sum(len(task.settings) for task in summary.tasks)) > SHOWN:
        console.print(f"The report has all {left:,} settings.")
    for _, own in summary.diagnoses()[:DIAGNOSES]:
        console.print(
            f"{count(len(own), 'run')}, such as {own[0]['run']}: {own[0]['diagnosis']}"
            if len(records) > 1
            else own[0]["diagnosis"]
        )
    for line in (*dict.fromkeys(note for record in records for note in record.get("notes", ())), *troubles(*plans)):
        console.print(line)
    paths = (sweep.runs / run / store.TRACEBACK for plan in plans for run in plan.failures())
    if first := next((path for path in paths if path.exists()), None):
        console.print(f"The first of them:\n{first.read_text('utf-8').rstrip()}")
    statuses = Counter(record["status"] for record in records)
    console.print(
        ", ".join(f"{statuses[s]:,} {s}" for s in ("ok", "stopped", "diverged", "failed") if statuses[s]) + "."
    )
    console.print(f"Results: {sweep.results}")
    if len(scored) == 1:
        setting = scored[0].settings[0]
        which = " (the best setting's median seed)" if len(setting.ok) > 1 else ""
        console.print(f"Model:   {sweep.runs / setting.typical(scored[0].monitor)['run']}{which}")
    folder = shlex.quote(str(sweep.folder))
    console.print(f"Next:    tensorboard --logdir {folder}\n         gensweep report {folder}")
