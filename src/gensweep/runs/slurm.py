"""Stacks on a Slurm cluster, as the elements of a job array."""

import pickle
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from gensweep import files, store
from gensweep.errors import InputError, one_of, positive, require, whole
from gensweep.runs.backend import Backend, Work
from gensweep.runs.finishing import write_failure
from gensweep.runs.machine import gpus
from gensweep.runs.plan import PROCESS_BYTES, Resources, Stack
from gensweep.runs.settings import Machine
from gensweep.runs.signals import StopFlag, Stopped
from gensweep.runs.training import fit_isolating_failures

try:
    import submitit

    from gensweep.runs.slurm_states import Watcher
except ImportError as error:
    raise InputError('hydra/launcher=slurm needs submitit: pip install ".[slurm]" in the checkout.') from error

LONGEST_POLL_SECONDS = 30
SILENCE_SECONDS = 3600
"""For how long Slurm may fail to answer, as during a restart, before the command stops waiting for it."""
MOST_ELEMENTS = 1000
"""Slurm's default limit on an array's size."""


class _Element(submitit.helpers.Checkpointable):
    """Called again with the same arguments after a requeue, and then finds its checkpoint."""

    def __call__(self, stack: Stack, folder: Path, datasets: Mapping[str, Path], threads: int) -> None:
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        requeue: Any = signal.getsignal(warning)
        stop, sweep = StopFlag(warning), store.Sweep(folder)
        stop.listen()
        loaded = {data: pickle.loads(path.read_bytes()) for data, path in datasets.items()}
        count, problem = gpus(stack.runs[0].machine.accelerator)
        if problem:
            print(f"Training on the CPU, because the GPU cannot be used: {problem}")
        # After a resubmission, a job of the earlier submission may still hold this stack. Slurm's limit ends the wait.
        with sweep.locked(stack.name, patience=-1):
            while stack.trained or not all(sweep.record(run.name) for run in stack.runs):
                try:
                    fit_isolating_failures(stack, loaded, sweep, threads, 0 if count else None, stop)
                    return
                except Stopped as stopped:
                    # A preemption starts with SIGTERM, as a cancellation does. The stack has been saved, and trains on
                    # until the warning comes, or SIGKILL.
                    stop.signals.pop(0)
                    if stopped.number == warning:
                        requeue(warning, None)
                    if stopped.number != signal.SIGTERM:
                        raise SystemExit(128 + stopped.number) from None


@dataclass(frozen=True)
class Slurm(Backend):
    """The settings of `hydra/launcher=slurm`."""

    partition: str | None = None
    timeout_min: int = 60
    mem_gb: float = 4
    gpus: int = 0
    cpus: int = 1
    parallelism: int = 64
    requeues: int = 20
    cluster: str = "slurm"
    sbatch: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        one_of("hydra.launcher.cluster", self.cluster, ("slurm", "local"))
        one_of("hydra.launcher.gpus", self.gpus, (0, 1))
        positive("hydra.launcher.mem_gb", self.mem_gb)
        for name in ("timeout_min", "cpus", "parallelism", "requeues"):
            whole(f"hydra.launcher.{name}", getattr(self, name))

    def resources(self, machine: Machine, cores: int) -> Resources:
        each = machine.memory_gb * 1e9 if machine.memory_gb else self.mem_gb * 1e9 - PROCESS_BYTES
        return Resources(self.parallelism, each * self.parallelism, self.gpus, one_machine=False)

    def _submit(self, work: Work) -> list[Any]:
        folder = work.sweep.folder.resolve()
        paths = {data: folder / "slurm" / f"{data}.pickle" for data in work.datasets}
        for data, path in paths.items():
            files.write(path, cloudpickle.dumps(work.datasets[data]))
        try:
            executor = submitit.AutoExecutor(folder / "slurm", self.cluster, slurm_max_num_timeout=self.requeues)
        except RuntimeError as error:
            raise InputError(f"hydra/launcher=slurm needs Slurm's commands on the PATH. {error}") from error
        executor.update_parameters(
            name="gensweep",
            timeout_min=self.timeout_min,
            mem_gb=self.mem_gb,
            cpus_per_task=self.cpus,
            gpus_per_node=self.gpus or (0 if self.cluster == "local" else None),
            slurm_partition=self.partition,
            slurm_array_parallelism=self.parallelism,
            slurm_signal_delay_s=min(90, self.timeout_min * 15),
            slurm_additional_parameters=dict(self.sbatch),
        )
        jobs = []
        try:
            for first in range(0, len(work.stacks), MOST_ELEMENTS):
                with executor.batch():
                    for stack in work.stacks[first : first + MOST_ELEMENTS]:
                        own = {run.data: paths[run.data] for run in stack.runs}
                        jobs.append(executor.submit(_Element(), stack, folder, own, self.cpus))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {error}") from error
        return jobs

    def _wait(self, jobs: list[Any], work: Work) -> None:
        watcher, started = Watcher(), time.monotonic()
        for job in jobs if self.cluster == "slurm" else ():
            job.watcher = watcher
            watcher.register_job(job.job_id)
        left, due = set(range(len(jobs))), started
        while left and not work.stop.signal:
            if time.monotonic() >= due:
                left = {place for place in left if not jobs[place].done()}
                due = time.monotonic() + min(LONGEST_POLL_SECONDS, 1 + (time.monotonic() - started) / 20)
                require(
                    self.cluster == "local" or time.monotonic() - watcher.answered < SILENCE_SECONDS,
                    f"Slurm no longer answers ({watcher.complaint}). Its jobs may go on. Once it is back, run the "
                    f"same command with hydra.sweep.dir={work.sweep.folder}.",
                )
            work.show([float(place not in left) for place in range(len(jobs))])
            time.sleep(0.1)
        for place in left:
            jobs[place].cancel(check=False)

    def train(self, work: Work) -> None:
        jobs = self._submit(work)
        self._wait(jobs, work)
        files.remove(work.sweep.folder / "slurm" / f"{data}.pickle" for data in work.datasets)
        work.stop.check()
        for job, stack in zip(jobs, work.stacks, strict=True):
            for run in stack.runs:
                with suppress(FileNotFoundError):  # Listing a folder ends NFS's memory that a file was not in it.
                    list((work.sweep.runs / run.name).iterdir())
                if work.sweep.record(run.name) is None:
                    text = f"{job.stderr() or ''}\nSlurm job {job.job_id} ended before this run did.\n"
                    write_failure(work.sweep, run, text)
