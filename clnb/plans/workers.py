"""Doing jobs side by side on this machine, with its threads and GPUs shared out."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import torch
from filelock import Timeout
from jupyter_core.utils import ensure_event_loop

from clnb.plans.jobs import Job, claim_and_perform
from clnb.plans.kernel import Kernel

# Progress bars go to the logs, where a line every half minute is enough.
SLOW_BARS = {"TQDM_MININTERVAL": "30", "TQDM_MAXINTERVAL": "60"}


def shares(workers: int, threads: int, cards: Sequence[str]) -> list[dict[str, str]]:
    """Each worker's environment: an equal share of the threads, and the GPUs in turn."""
    each = str(max(1, threads // workers))
    return [
        {"OMP_NUM_THREADS": each, "MKL_NUM_THREADS": each}
        | ({"CUDA_VISIBLE_DEVICES": cards[worker % len(cards)]} if cards else {})
        for worker in range(workers)
    ]


def visible_cards() -> list[str]:
    """This process's GPUs, as `CUDA_VISIBLE_DEVICES` must name them to another process."""
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def run_here(
    jobs: Sequence[Job],
    workers: int,
    device: str | None,
    watch: Callable[[], None],
    deadline: float = math.inf,
) -> None:
    """Do the jobs, `workers` at a time, and call `watch` every second.

    At the `deadline` of `time.monotonic`, each run is left at its last checkpoint.
    """
    queue = deque((job, 0.0) for job in jobs)

    def work(kernel: Kernel) -> None:
        with closing(ensure_event_loop()):  # Jupyter makes one a thread, and never closes it
            while not kernel.stopped:
                try:
                    job, patience = queue.popleft()
                except IndexError:
                    return
                try:
                    claim_and_perform(job, kernel, patience)
                except Timeout:
                    queue.append((job, 1.0))  # another plan has it: come back after the rest

    cards = visible_cards() if device in (None, "auto", "cuda") else []
    environments = shares(min(workers, len(jobs)), torch.get_num_threads(), cards)
    kernels = [Kernel(SLOW_BARS | environment) for environment in environments]
    with ThreadPoolExecutor(len(kernels)) as pool:
        try:
            working = [pool.submit(work, kernel) for kernel in kernels]
            while wait(working, timeout=1).not_done:
                watch()
                if time.monotonic() >= deadline:
                    return
            for worker in working:
                worker.result()
        finally:
            for kernel in kernels:
                kernel.stop()
