"""Keeping PyTorch's threads from spinning while they wait.

By default a thread that has finished its share of an operation spins for milliseconds. If another
program has the core of a thread that it waits for, a run becomes many times slower than on one.
"""

import os
from functools import cache
from threading import Event, Thread

import torch


def usable_cores() -> int:
    """The cores that this process may run on, which can be fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


@cache
def sleep_while_waiting() -> None:
    """For a program that imported PyTorch first, so that `import clnb` could not set the policy.

    GNU OpenMP also stops spinning once it has more threads than cores, so idle ones are added.
    """
    if "OMP_WAIT_POLICY" in os.environ:
        return
    threads, started = torch.get_num_threads(), Event()

    def start_idle_threads() -> None:
        torch.get_num_threads()  # PyTorch sets a thread up on first use, which would undo the next
        torch.set_num_threads(usable_cores() + 1)
        torch.empty(2**17, device="cpu").fill_(0)
        started.set()
        Event().wait()  # they last as long as this thread

    Thread(target=start_idle_threads, daemon=True).start()
    started.wait()
    torch.set_num_threads(threads)
