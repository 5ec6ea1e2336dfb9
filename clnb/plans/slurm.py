"""Doing jobs as a Slurm array, through submitit."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from clnb.errors import InputError, unknown
from clnb.plans.jobs import Job, claim_and_perform
from clnb.plans.kernel import Kernel
from clnb.plans.workers import SLOW_BARS, shares

LONGEST_ARRAY = 1000  # Slurm's default limit
MOST_REQUEUES = 200
SECONDS_BETWEEN_LOOKS = 10.0


class Cluster:
    """A partition, and what each job asks of it."""

    def __init__(
        self, partition: str, at_once: int | None, device: str | None, sbatch: Mapping[str, Any]
    ) -> None:
        if not shutil.which("sbatch"):
            raise InputError("Slurm is not here: there is no sbatch command on the PATH.")
        described = _ask("sinfo", "--noheader", "--format=%R|%l|%G")
        if described.returncode:
            raise InputError(f"Slurm does not answer: {described.stderr.strip()}")
        rows = [line.split("|") for line in described.stdout.splitlines()]
        if not (own := [row for row in rows if row[0] == partition]):
            raise unknown("partition", partition, {row[0] for row in rows})
        given = {name.lstrip("-").replace("_", "-"): value for name, value in sbatch.items()}
        limit, gpus = own[0][1], device != "cpu" and any("gpu" in row[2] for row in own)
        self.options: dict[str, Any] = {"partition": partition, "requeue": True}
        self.options["time"] = limit if limit[0].isdigit() else "1-00:00:00"
        if gpus and not any(name.startswith(("gres", "gpus")) for name in given):
            self.options["gres"] = "gpu:1"
        self.options |= given
        self.at_once = at_once

    def run(
        self,
        jobs: Sequence[Job],
        folder: Path,
        watch: Callable[[], None],
        say: Callable[[str], None],
    ) -> None:
        """Submit the jobs, and call `watch` now and then until they have left the queue."""
        import submitit

        executor = submitit.SlurmExecutor(folder, max_num_timeout=MOST_REQUEUES)
        executor.update_parameters(
            job_name="clnb",
            array_parallelism=self.at_once or LONGEST_ARRAY,
            stderr_to_stdout=True,
            additional_parameters=self.options,
        )
        arrays = set()
        for first in range(0, len(jobs), LONGEST_ARRAY):
            try:
                sent = executor.map_array(_Task(), jobs[first : first + LONGEST_ARRAY])
            except submitit.core.utils.FailedJobError as error:
                reasons = re.findall(r"sbatch: .*", str(error)) or [str(error)]
                raise InputError(f"Slurm refused the jobs. {' '.join(reasons)}") from None
            array = sent[0].job_id.partition("_")[0]
            arrays.add(array)
            say(f"Submitted {len(sent)} to Slurm as job {array}. Slurm's own logs: {folder}")
        say(f"They go on if you leave. To stop them: scancel {' '.join(sorted(arrays))}")
        # submitit's own wait needs accounting, which not every cluster keeps.
        while _queued(arrays):
            time.sleep(SECONDS_BETWEEN_LOOKS)
            watch()


class _Task:
    """What runs on a node. When Slurm takes the node away, no run is logged as failed."""

    def __call__(self, job: Job) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit would outlive a pre-emption
        threads = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
        self.kernel = Kernel(SLOW_BARS | shares(1, threads, [])[0])
        # In the main thread, papermill would take that signal for itself.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(claim_and_perform, job, self.kernel).result()

    def checkpoint(self, job: Job) -> Any:
        """submitit calls this near the time limit, and requeues. The runs have saved already."""
        from submitit.helpers import DelayedSubmission

        self.kernel.stop()
        return DelayedSubmission(_Task(), job)


def _queued(arrays: set[str]) -> bool:
    """Whether any is still waiting or running. A controller that is silent may come back."""
    listed = _ask("squeue", "--me", "--noheader", "--format=%F")
    return bool(listed.returncode or arrays & set(listed.stdout.split()))


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)
