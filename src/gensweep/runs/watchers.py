"""A user's Lightning callbacks and loggers."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Callback
from pytorch_lightning.loggers import Logger, TensorBoardLogger

from gensweep.errors import InputError, require
from gensweep.models.twins import accepted, in_our_package
from gensweep.runs.settings import Run
from gensweep.targets import instantiate


def _made(run: Run, group: str, kind: type, **offered: Any) -> list[Any]:
    made = []
    for name, config in run.job.config[group].items():
        if config:
            require("_target_" in config, f"{group}.{name} has no _target_.")
            try:
                made.append(instantiate(config | {"_target_": in_our_package(config["_target_"])}, **offered))
            except ModuleNotFoundError as error:  # As Lightning's loggers raise for the service's own package.
                raise InputError(f"{group}.{name} needs a package that is not installed: {error}") from error
            require(isinstance(accepted(made[-1], kind), kind), f"{group}.{name} is not a Lightning {kind.__name__}.")
    return made


def callbacks_of(run: Run, folder: Path) -> list[Callback]:
    return _made(run, "callbacks", Callback, dirpath=str(folder / "checkpoints"))


def loggers_of(run: Run, folder: Path) -> list[Logger]:
    return _made(run, "logger", Logger, save_dir=str(folder), name=run.name, run_name=run.name)


class FolderLogger(TensorBoardLogger):
    """`self.logger` for an ordinary module that was given none. What it logs, `Curves` writes to the same folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, name="", version="", default_hp_metric=False)

    def log_metrics(self, *_: Any, **__: Any) -> None:
        pass

    log_hyperparams = log_graph = save = log_metrics
