"""`gensweep.sweep`: the command's sweeps, from a script or a notebook."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import OmegaConf
lazy import pandas as pd

from gensweep.errors import require
from gensweep.runs import processes
from gensweep.runs.app import backend_of, users_configs
from gensweep.runs.compose import Composer, loader_for
from gensweep.runs.grids import deferred, expand
lazy from gensweep import store
lazy from gensweep.runs import console
lazy from gensweep.runs.halving import plan_for
lazy from gensweep.runs.pool import Local
lazy from gensweep.runs.signals import Stopped


def sweep(
    overrides: Sequence[str] = (),
    output: Path | str | None = None,
    config_dir: Path | str | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Train what `gensweep train -m OVERRIDES` would, and return its results.csv.

    Args:
        output: The sweep's folder; by default a new one under multirun/. It is also in the result's `attrs["folder"]`.
        config_dir: A folder of your own configs, as for `--config-dir`.
        verbose: Print the plan and the closing table, as the command does.
    """
    require(not isinstance(overrides, str), "overrides is one string. Pass a list, such as ['model=gan', 'size=1,2'].")
    processes.warm_up()

    words = get_args_parser().parse_intermixed_args(list(overrides))
    with users_configs():
        loader = loader_for(Path(found) if (found := config_dir or words.config_dir) else None)
        master = loader.load_configuration("config", deferred(words.overrides), RunMode.MULTIRUN)
        settings, composer = master.hydra, Composer(loader, master)
        require("grids" in settings.sweeper, "gensweep.sweep runs grids. For another sweeper, use the command.")
        asked: Any = OmegaConf.to_container(settings.overrides.task)  # Each job resolves its own interpolations.
        grid = expand(
            OverridesParser.create(loader),
            settings.sweeper.params or {},
            settings.sweeper.grids,
            asked,
        )
        jobs, folder = [composer.job(job) for job in grid], Path(output or settings.sweep.dir)
        backend = backend_of(settings)
    plan = plan_for(jobs, store.Sweep(folder), backend or Local(bool(jobs[0].config["trainer"].get("debug"))))
    if verbose or jobs[0].config["dry_run"]:
        console.show_plan(plan)
    if jobs[0].config["dry_run"]:
        console.show_estimate(plan)
        return pd.DataFrame({"run": [f"runs/{name}" for name in plan.distinct]})
    for note in () if verbose else plan.ignored:
        warnings.warn(note, stacklevel=2)
    try:
        with console.progress_bar("Training", hidden=not verbose) as show:
            plan.train(show)
    except Stopped:
        raise KeyboardInterrupt(f"Finished runs are kept. To resume, pass output={str(folder)!r}.") from None
    if verbose:
        console.show_results(plan)
    else:
        for line in console.troubles(plan):
            warnings.warn(line, stacklevel=2)
    results = pd.read_csv(plan.sweep.results, dtype={"data": str})
    results.attrs["folder"] = str(folder)
    return results
