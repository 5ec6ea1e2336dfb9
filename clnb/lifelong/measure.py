"""The measurements behind the book's figures for `learn`. Each function returns a record."""

import json
import time
from importlib import metadata
from itertools import combinations, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from clnb.experiment import machine
from clnb.files import atomic
from clnb.lifelong.learning import learn
from clnb.lifelong.listing import tasks
from clnb.lifelong.model import Model
from clnb.lifelong.samples import tiny_network, write_digits
from clnb.lifelong.sources import find_labelled

FORMAT = 1
Record = dict[str, Any]
Photos = list[tuple[Any, str]]
LIBRARIES = ("timm", "pillow", "onnxruntime", "scikit-learn")
TINY: dict[str, Any] = {"backbone": tiny_network, "size": 28, "progress": False}


def save(record: Record, path: Path) -> None:
    """Write a record, with the machine and versions that made it."""
    about = {
        "format": FORMAT,
        "threads": torch.get_num_threads(),
        "hardware": machine.hardware("cpu"),
        "versions": machine.versions() | {n: metadata.version(n) for n in LIBRARIES},
        "commit": machine.commit(),
    }
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(about | record, indent=1) + "\n", encoding="utf-8")


def labelled(*folders: Path) -> Photos:
    """Each photo of some folders, with its label."""
    found = (find_labelled(folder).classes for folder in folders)
    return [(path, label) for classes in found for label in classes for path in classes[label]]


def many_tasks(count: int = 50) -> Record:
    """Calibrate `count` tasks of two digits in one folder, and ask each again at the end."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        test = write_digits(Path(scratch, "test"), range(10), 1, test=True)
        before, seconds = {}, []
        for number, pair in enumerate(islice(cycle(combinations(range(10), 2)), count)):
            name, photos = f"task {number}", write_digits(Path(scratch, str(number)), pair, 20)
            start = time.process_time()
            learn(folder, photos, name, keep="calibration", seed=number, **TINY)
            seconds.append(time.process_time() - start)
            before[name] = Model(folder, tiny_network).predict(test, name)
        model = Model(folder, tiny_network)
        inferred = model.predict(test)
        return {
            "seeds": list(range(count)),
            "backbone": "tiny_network",
            "tasks": len(tasks(folder)),
            "unchanged": sum(model.predict(test, name) == before[name] for name in before),
            "inferred_answers_agree": all(
                answer[:3] in [given[:3] for given in before[answer.task]] for answer in inferred
            ),
            "learn_cpu_seconds": [round(value, 3) for value in seconds],
        }
