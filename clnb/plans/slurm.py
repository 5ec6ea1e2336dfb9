"""Doing jobs as a Slurm array, through submitit."""

import math
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from clnb.errors import InputError, unknown
from clnb.extras import require
from clnb.plans.worker import Job, Worker, shares

BATCH_SECONDS = 600
LONGEST_ARRAY = 1000  # Slurm's default limit
MOST_REQUEUES = 200
SECONDS_BETWEEN_LOOKS = 10.0


class Cluster:
    """A partition, and what each job asks of it."""

    def __init__(
        self, partition: str, at_once: int | None, device: str | None, sbatch: Mapping[str, Any]
    ) -> None:
        self.submitit = require("submitit", "slurm")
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
        executor = self.submitit.SlurmExecutor(folder, max_num_timeout=MOST_REQUEUES)
        executor.update_parameters(
            job_name="clnb",
            array_parallelism=self.at_once or LONGEST_ARRAY,
            stderr_to_stdout=True,
            additional_parameters=self.options,
        )
        arrays, batches = set(), pack(jobs, self.at_once or len(jobs))
        for first in range(0, len(batches), LONGEST_ARRAY):
            try:
                sent = executor.map_array(_Task(), batches[first : first + LONGEST_ARRAY])
            except self.submitit.core.utils.FailedJobError as error:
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


def pack(jobs: Sequence[Job], at_once: int) -> list[list[Job]]:
    """The jobs in batches. Short runs share an array's task, since each waits its turn to start."""
    seconds = [job.item.estimate.seconds if job.item.estimate else math.inf for job in jobs]
    room, used = min(BATCH_SECONDS, sum(seconds) / at_once), math.inf
    batches: list[list[Job]] = []
    for job, cost in zip(jobs, seconds, strict=True):
        if used + cost / 2 > room:
            batches.append([])
            used = 0
        batches[-1].append(job)
        used += cost
    return batches


class _Task:
    """What runs on a node. When Slurm takes the node away, no run is logged as failed."""

    def __call__(self, batch: list[Job]) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit would outlive a pre-emption
        threads = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
        self.worker = Worker(shares(1, threads, [])[0])
        for job in batch:
            self.worker.do(job)
        self.worker.close()

    def checkpoint(self, batch: list[Job]) -> Any:
        """submitit calls this near the time limit, and requeues. The runs have saved already."""
        from submitit.helpers import DelayedSubmission

        self.worker.stop()
        return DelayedSubmission(_Task(), batch)


def _queued(arrays: set[str]) -> bool:
    """Whether any is still waiting or running. A controller that is silent may come back."""
    listed = _ask("squeue", "--me", "--noheader", "--format=%F")
    return bool(listed.returncode or arrays & set(listed.stdout.split()))


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)
