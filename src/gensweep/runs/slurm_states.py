"""Whether a Slurm job has ended."""

import os
import subprocess
import time

from submitit.slurm.slurm import SlurmInfoWatcher

ENDED = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)
"""By Slurm's list of job state codes. A job in any other state, such as SUSPENDED or REQUEUE_HOLD, may still run."""
COMMAND_SECONDS = 120


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    """Without the user's SQUEUE_* and SACCT_* variables, which filter and reformat the answer."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SACCT_"))}
    try:
        return subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=COMMAND_SECONDS, start_new_session=True
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


class Watcher(SlurmInfoWatcher):
    """submitit's record of job states, which asks about all jobs at once, and ever more rarely down to once a minute.

    It reads `sacct`. A cluster may keep no accounts, and there `squeue` has to answer.

    Attributes:
        answered: When Slurm last gave an answer, on `time.monotonic`'s clock.
        complaint: What it said when it last did not.
    """

    def __init__(self) -> None:
        super().__init__(delay_s=60)
        self.answered, self.complaint = time.monotonic(), ""

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        self.get_info(job_id, mode)
        return job_id in self._finished

    def _states(self, jobs: set[str]) -> dict[str, dict[str, str]]:
        accounts = _ask(*self._make_command() or ())
        if not accounts.returncode and jobs <= (states := self.read_info(accounts.stdout)).keys():
            return states
        arrays = ",".join(sorted({job.partition("_")[0] for job in jobs}))
        queue = _ask("squeue", "--all", "--array", "--noheader", "--states=all", "--format=%i|%T", f"--jobs={arrays}")
        if queue.returncode and "Invalid job id" not in queue.stderr:
            self.complaint = queue.stderr.strip()
            return {}
        forgotten = {job: {"State": "COMPLETED"} for job in jobs}
        return forgotten | self.read_info(f"JobID|State\n{queue.stdout}")

    def update(self) -> None:
        jobs = self._registered - self._finished
        if jobs and (states := self._states(jobs)):
            # A job that is being requeued passes through TIMEOUT or PREEMPTED, so an end must show twice.
            seen = ([known.get(job, {}).get("State", "") for known in (self._info_dict, states)] for job in jobs)
            self._finished |= {
                job for job, both in zip(jobs, seen, strict=True) if {s.partition(" ")[0] for s in both} <= ENDED
            }
            self._info_dict.update(states)
            self.answered = time.monotonic()
        self._last_status_check = time.time()
