"""Timing every feature from the command line, from Python and in a notebook, and every method."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import chdir, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import clnb
from clnb.book.timing.features import FEATURES, Work, stream

Seconds = dict[str, list[float]]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "CLNB_DEVICE": "cpu"}
LATE_TASK = 8


def processor_seconds() -> float:
    """Of this process and its ended children. Unlike the wall clock, it ignores other programs."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _each(names: Sequence[str], perform: Callable[[Work], object]) -> Seconds:
    seconds: Seconds = defaultdict(list)
    for name in names:
        for size in FEATURES[name].sizes:
            with TemporaryDirectory() as folder, chdir(folder):
                work = FEATURES[name].prepare(size)
                started = processor_seconds()
                if perform(work) is not NotImplemented:
                    seconds[name].append(round(processor_seconds() - started, 3))
    return seconds


def _python(*arguments: str) -> object:
    command, settings = [sys.executable, *arguments], os.environ | ONE_THREAD
    return subprocess.run(command, env=settings, check=True, capture_output=True)


def _as_command(work: Work) -> object:
    return _python("-m", "clnb", *shlex.split(work.command)) if work.command else NotImplemented


def session(names: Sequence[str], show: Callable[[object], object], file: str) -> None:
    """Time the features in this process, each with the showing of its result."""
    Path(file).write_text(json.dumps(_each(names, lambda work: show(work.call()))))


def time_features(names: Sequence[str] = tuple(FEATURES)) -> dict[str, Seconds]:
    """For each interface and feature, the processor's seconds at each size."""
    import nbclient
    import nbformat

    found = {"Command": _each(names, _as_command)}
    with TemporaryDirectory() as folder:
        file = Path(folder, "seconds.json")
        code = f"from {__name__} import session; session({list(names)!r}, SHOW, {str(file)!r})"
        _python("-c", code.replace("SHOW", "print", 1))
        found["Python"] = json.loads(file.read_text())
        cell = nbformat.v4.new_code_cell(code.replace("SHOW", "display", 1))
        notebook = nbformat.v4.new_notebook(cells=[cell])
        nbclient.NotebookClient(notebook).execute(env=os.environ | ONE_THREAD)
        found["Notebook"] = json.loads(file.read_text())
    return found


def time_methods(names: Sequence[str] = ()) -> Seconds:
    """Each method's median seconds for a batch, in the second task and in a late one.

    It gets the first small network that it takes. One that takes none is left out.
    """
    benchmark, found = stream().configure(tasks=LATE_TASK, scoring="ends", batch_size=4), {}
    for name in names or clnb.learners.methods():
        for backbone in ("mlp", "lenet", "resnet18_slim"):
            with suppress(clnb.InputError):
                found[f"{name} on {backbone}"] = _batch_seconds(name, benchmark, backbone)
                break
    return {name: seconds for name, seconds in found.items() if seconds}


def _batch_seconds(method: str, benchmark: Any, backbone: str) -> list[float]:
    ticks: dict[int, list[float]] = defaultdict(list)

    def tick(step: Any) -> None:
        ticks[step.task].append(time.process_time())

    clnb.run(method, benchmark, backbone=backbone, device="cpu", progress=False, on_step=tick)
    if not ticks[1]:  # it trains on all tasks at once
        return []
    gaps = ([b - a for a, b in pairwise(ticks[task])] for task in (1, LATE_TASK - 1))
    return [round(statistics.median(own), 6) for own in gaps]
