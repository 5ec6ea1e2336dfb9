"""Workers: processes that do a plan's items, so that a run which crashes takes down no other."""

import math
import os
import pickle
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread

import torch
from filelock import Timeout

from clnb.plans.grid import Run
from clnb.plans.results import Results
from clnb.plans.summary import Item

# Progress bars go to the logs, where a line every half minute is enough.
SLOW_BARS = {"TQDM_MININTERVAL": "30", "TQDM_MAXINTERVAL": "60"}
START = f"import clnb.extras as e; e.load_pytorch(); from {__name__} import serve; serve()"
DIED = "The process died. It may have run out of memory, or been killed."


@dataclass(frozen=True)
class Job:
    """An item, with all that another process needs to do it."""

    item: Item
    results: Results
    device: str | None

    def perform(self) -> bool:
        """Do it in this process. Its log gets the outcome. Returns whether it succeeded."""
        work, name = self.item.work, self.item.name
        if isinstance(work, Run):
            self.results.attempt(work, name, self.device, progress=True)
        else:
            work.execute(self.results)
        return self.item.is_done(self.results)


class Worker:
    """Hands jobs, one at a time, to a process that has `environment` added."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = os.environ | SLOW_BARS | dict(environment)
        self.process: subprocess.Popen[bytes] | None = None
        self.subject = ""
        self.stopped = False

    def do(self, job: Job, patience: float = -1) -> None:
        """Do a job. Raises `Timeout` if another plan holds it for longer than `patience`."""
        with job.results.lock(job.item.name).acquire(timeout=patience):
            if job.item.is_done(job.results):
                return
            if self.subject != job.item.group[0]:  # the last benchmark's data need not stay
                self.close()
            self.subject, reply = job.item.group[0], self._ask(job)
            if not (reply or self.stopped):
                job.results.note(job.item.name, f"\nfailed: {DIED}")
            if reply.strip() != b"True":  # an error can leave a device unusable
                self.close()

    def stop(self) -> None:
        """Kill the process, from any thread. Its run goes on later from its checkpoint."""
        self.stopped = True
        if process := self.process:
            process.kill()

    def close(self) -> None:
        """End the process. The next job starts another."""
        if self.process:
            with suppress(OSError), self.process:
                self.process.kill()
        self.process = None

    def _ask(self, job: Job) -> bytes:
        self.process = process = self.process or subprocess.Popen(
            [sys.executable, "-c", START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
            start_new_session=True,  # Ctrl-C is for the plan, which then stops its workers
        )
        assert process.stdin and process.stdout
        if self.stopped:
            return b""
        with suppress(OSError):  # a process that has died gives no reply
            pickle.dump(job, process.stdin)
            process.stdin.flush()
        return process.stdout.readline()


def serve() -> None:
    """A worker's process: do each job that comes in on standard input, and reply."""
    # The pipes move aside, so that nothing that a user's code reads or prints can touch them.
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: SimpleQueue[Job] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(orders))
        finally:  # the plan has ended or been killed, and its locks are gone
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    while True:
        print(jobs.get().perform(), file=replies, flush=True)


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
    jobs: Sequence[Job], at_once: int, watch: Callable[[], None], deadline: float = math.inf
) -> None:
    """Do the jobs side by side on this machine, and call `watch` every second.

    At the `deadline` of `time.monotonic`, each run is left at its last checkpoint.
    """
    queue = deque((job, 0.0) for job in jobs)

    def work(worker: Worker) -> None:
        try:
            while not worker.stopped:
                try:
                    job, patience = queue.popleft()
                except IndexError:
                    return
                try:
                    worker.do(job, patience)
                except Timeout:
                    queue.append((job, 1.0))  # another plan has it: come back after the rest
        finally:
            worker.close()

    cards = visible_cards() if jobs[0].device in (None, "auto", "cuda") else []
    workers = list(map(Worker, shares(min(at_once, len(jobs)), torch.get_num_threads(), cards)))
    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            working = [pool.submit(work, worker) for worker in workers]
            while wait(working, timeout=min(1, deadline - time.monotonic())).not_done:
                watch()
                if time.monotonic() >= deadline:
                    return
            for each in working:
                each.result()
        finally:
            for worker in workers:
                worker.stop()
