"""Stacks on a Slurm cluster, as the elements of a job array."""

import getpass
import pickle
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gensweep import files, store
from gensweep.errors import InputError, one_of, positive, whole
from gensweep.runs.callbacks import write_failure
from gensweep.runs.plan import PROCESS_BYTES, Resources, Stack
from gensweep.runs.settings import Machine
from gensweep.runs.signals import StopFlag, Stopped
from gensweep.runs.training import Seat, fit_or_blame
from gensweep.runs.workers import Work

try:
    import submitit
except ImportError as error:
    raise InputError('hydra/launcher=slurm needs submitit: pip install ".[slurm]" in the checkout.') from error

POLL_SECONDS = 2
MOST_ELEMENTS = 1000
"""Slurm's default limit on an array's size."""


class _Element(submitit.helpers.Checkpointable):
    """Called again with the same arguments after a requeue, and then finds its checkpoint."""

    def __call__(self, stack: Stack, folder: Path, sources: Mapping[str, Path], threads: int) -> None:
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        requeue: Any = signal.getsignal(warning)
        stop = StopFlag(warning)
        stop.listen()
        loaded = {data: pickle.loads(path.read_bytes()) for data, path in sources.items()}
        # After a resubmission, a job of the earlier submission may still hold this stack.
        with store.Sweep(folder / "slurm" / stack.name).locked(patience=-1):
            sweep = store.Sweep(folder)
            try:
                if not all(sweep.is_finished(run.name) for run in stack.runs):
                    fit_or_blame(stack, loaded, sweep, Seat(threads), stop)
            except Stopped as stopped:
                if stopped.number == warning:
                    requeue(warning, None)
                raise SystemExit(128 + stopped.number) from None


@dataclass(frozen=True)
class Slurm:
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
        return Resources(self.parallelism, each * self.parallelism, self.gpus > 0, one_machine=False)

    def _submit(self, work: Work) -> list[Any]:
        folder = work.sweep.folder.resolve()
        paths = {data: folder / "slurm" / f"{data}.pickle" for data in work.sources}
        for data, path in paths.items():
            files.write(path, pickle.dumps(work.sources[data]))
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

    def _alive(self, jobs: list[Any]) -> list[bool]:
        """From `squeue`: submitit asks `sacct`, which a cluster without accounting does not answer."""
        if self.cluster == "local":
            return [not job.done(force_check=True) for job in jobs]
        command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
        answer = subprocess.run(command, capture_output=True, text=True, check=False, start_new_session=True)
        queued = set(answer.stdout.split())
        return [answer.returncode != 0 or job.job_id in queued for job in jobs]

    def train(self, work: Work) -> None:
        for stack in work.stacks:
            for run in stack.runs:
                if not work.sweep.is_finished(run.name):  # An earlier failure must not pass for this attempt's.
                    (work.sweep.runs / run.name / store.RECORD).unlink(missing_ok=True)
        jobs = self._submit(work)
        while any(alive := self._alive(jobs)):
            if work.stop.signal:
                for job in (job for job, queued in zip(jobs, alive, strict=True) if queued):
                    job.cancel(check=False)
            work.show([float(not queued) for queued in alive])
            time.sleep(POLL_SECONDS)
        for data in work.sources:
            (work.sweep.folder / "slurm" / f"{data}.pickle").unlink()
        work.stop.check()
        for job, stack in zip(jobs, work.stacks, strict=True):
            for run in stack.runs:
                if work.sweep.record(run.name) is None:
                    text = f"{job.stderr() or ''}\nSlurm job {job.job_id} ended before this run did.\n"
                    write_failure(work.sweep, run, text)
