"""What a sweep asks of the place where its stacks train: this machine, or a cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from gensweep import store
from gensweep.runs.plan import Resources, Stack
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Machine
from gensweep.runs.signals import StopFlag


@dataclass(frozen=True)
class Work:
    """
    Attributes:
        threads: The cores that each stack may use.
        show: Called now and then with the share of each stack that is done.
        give_up: Asked now and then. Once it says yes, the stacks that are left are not wanted, nor their checkpoints.
    """

    stacks: Sequence[Stack]
    datasets: Mapping[str, PreparedData]
    sweep: store.Sweep
    resources: Resources
    threads: int
    stop: StopFlag
    show: Callable[[Sequence[float]], None]
    give_up: Callable[[], bool]


class Backend(Protocol):
    """Inside a `with` block it may keep its workers, ready for the next plan."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def resources(self, machine: Machine, cores: int) -> Resources: ...

    def train(self, work: Work) -> None:
        """Return once every run has a record. Raise `Stopped` once all have saved, if `work.stop` is set."""
