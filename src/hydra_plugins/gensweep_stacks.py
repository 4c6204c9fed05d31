"""Hydra's sweeper and launcher for stacks. Hydra imports this at every start, so the rest is imported late."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """Like Hydra's own, but it takes a union of grids, skips the validation pass, and runs on past failures."""

    def __init__(self, params: dict[str, Any] | None = None, grids: Sequence[dict[str, Any]] = ()) -> None:
        self.params, self.grids = params or {}, grids

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.parser = OverridesParser.create(hydra_context.config_loader)
        self.jobs = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> Any:
        from gensweep.runs.grids import expand

        results = self.jobs.launch(expand(self.parser, self.params, self.grids, arguments), initial_job_idx=0)
        for result in results:
            if result.status == JobStatus.FAILED:
                raise result._return_value
        return [results]


class StackLauncher(Launcher):
    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from gensweep.runs.compose import Composer

        self.config, self.composer = config, Composer(hydra_context.config_loader, config)

    def backend(self) -> Any:
        return None

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from gensweep.runs.app import execute

        jobs = [self.composer.job(overrides) for overrides in job_overrides]
        return [
            JobReturn(
                overrides=list(overrides),
                status=JobStatus.FAILED if isinstance(value, Exception) else JobStatus.COMPLETED,
                _return_value=value,
            )
            for overrides, value in zip(job_overrides, execute(jobs, self.config.hydra, self.backend()), strict=True)
        ]


class SlurmLauncher(StackLauncher):
    def __init__(self, **settings: Any) -> None:
        self.settings = settings

    def backend(self) -> Any:
        from gensweep.runs.slurm import Slurm

        return Slurm(**self.settings)
