"""The measurements behind the book's figures for `learn`. Each function returns a record."""

import csv
import json
import multiprocessing
import re
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from importlib import metadata
from itertools import combinations, cycle, islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from PIL import Image

from clnb.data.cifar import CIFAR100
from clnb.experiment import machine
from clnb.files import atomic
from clnb.lifelong.learning import learn
from clnb.lifelong.model import Model
from clnb.lifelong.samples import tiny_network, write_digits
from clnb.lifelong.settings import Settings
from clnb.lifelong.sources import find_labelled
from clnb.seeds import derive, generator

FORMAT = 1
Record = dict[str, Any]
Photos = list[tuple[Path, str]]
TINY: dict[str, Any] = {"backbone": tiny_network, "size": 28, "progress": False}


def save(record: Record, path: Path) -> None:
    """Write a record, with the machine and versions that made it."""
    about = {
        "format": FORMAT,
        "threads": torch.get_num_threads(),
        "hardware": machine.hardware("cpu"),
        "versions": machine.versions() | {n: metadata.version(n) for n in ("timm", "pillow")},
        "commit": machine.commit(),
    }
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(about | record, indent=1) + "\n", encoding="utf-8")


def labelled(*folders: Path) -> Photos:
    """Each photo of some folders, with its label."""
    found = (find_labelled(folder).classes for folder in folders)
    return [(path, label) for classes in found for label in classes for path in classes[label]]


def is_test_flower(path: Path) -> bool:
    """The flowers come with no split, so a hash of the name sets a fifth aside."""
    return derive(0, "test", path.name) % 5 == 0


def flowers_then_clothing(
    flowers: Path, clothing: Path, seed: int = 0, most_flowers: int | None = None
) -> Record:
    """Two tasks of real photos. `clothing` holds `train`, `validation` and `test`.

    `most_flowers` saves time: that many random flowers are learned from, and as many scored.
    """
    blooms = sorted(labelled(flowers), key=lambda photo: derive(seed, "flowers", photo[0].name))
    unseen = labelled(clothing / "validation", clothing / "test")
    tasks = {
        "flowers": (
            [photo for photo in blooms if not is_test_flower(photo[0])][:most_flowers],
            [photo for photo in blooms if is_test_flower(photo[0])][:most_flowers],
        ),
        "clothing": (labelled(clothing / "train"), unseen),
    }
    return {"most_flowers": most_flowers} | in_turn(tasks, seed)


def cifar100(seed: int = 0, train: int = 80, test: int = 50) -> Record:
    """Two tasks of three CIFAR-100 classes. The seed draws the classes and their images."""
    data, rng = CIFAR100.load(), generator(seed, "photos")
    classes = rng.permutation(100)[:6].tolist()
    with TemporaryDirectory() as scratch:

        def write(numbers: list[int], split: str, count: int) -> Photos:
            samples, photos = getattr(data, split), []
            for number in numbers:
                for row in rng.permutation((samples.labels == number).nonzero()[:, 0])[:count]:
                    path = Path(scratch, f"{split}-{row}.png")
                    Image.fromarray(samples.images[row].permute(1, 2, 0).numpy()).save(path)
                    photos.append((path, str(data.classes[number])))
            return photos

        tasks = {
            name: (write(numbers, "train", train), write(numbers, "test", test))
            for name, numbers in (("first", classes[:3]), ("second", classes[3:]))
        }
        return in_turn(tasks, seed)


def in_turn(tasks: dict[str, tuple[Photos, Photos]], seed: int, **options: Any) -> Record:
    """Learn each task's first list of photos, and then score every task on its second."""
    scores: dict[str, Record] = {}
    options = {"progress": False, "seed": seed} | options
    with TemporaryDirectory() as scratch:
        folder, table = Path(scratch, "model"), Path(scratch, "photos.csv")
        before = {}
        for name, (train, test) in tasks.items():
            with table.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows((path.absolute(), label) for path, label in train)
            start = time.process_time()
            report = learn(folder, table, name, **options)
            scores[name] = {
                "learn_cpu_seconds": time.process_time() - start,
                "photos": report.photos,
                "held_out": report.answers[report.kept].total(),
                "held_out_accuracy": {kind: report.accuracy(kind) for kind in report.answers},
                "kept": report.kept,
                "task_bytes": report.task_bytes,
            }
            model = Model(folder, options.get("backbone"))
            before[name] = model.predict([path for path, _ in test[:10]], name)
        for name, (_, test) in tasks.items():
            after = model.predict([path for path, _ in test[:10]], name)
            scores[name] |= _score(model, name, test) | {"unchanged": after == before[name]}
        fixed = model.base.info.model_dump(include={"size", "depth", "mean", "std"})
        return {
            "seed": seed,
            "backbone": model.base.info.backbone,
            "base_bytes": model.folder.weights.stat().st_size,
            "settings": asdict(Settings(seed=seed)) | fixed,
            "tasks": scores,
        }


def _score(model: Model, task: str, test: Photos) -> Record:
    start = time.process_time()
    inferred = model.predict([path for path, _ in test])
    seconds = time.process_time() - start
    # Where the task was inferred rightly, naming it gives the same label.
    given = [a if a.task == task else model.predict(a.path, task)[0] for a in inferred]
    truth = [label for _, label in test]
    right = [answer.label == label for answer, label in zip(given, truth, strict=True)]
    found = [answer.task == task for answer in inferred]
    return {
        "test_photos": len(test),
        "task_given": _percent(right),
        "task_inferred": _percent(a and b for a, b in zip(right, found, strict=True)),
        "task_found": _percent(found),
        "by_class": {
            label: _percent(r for r, true in zip(right, truth, strict=True) if true == label)
            for label in dict.fromkeys(truth)
        },
        "predict_cpu_seconds_a_photo": seconds / len(test),
    }


def _percent(outcomes: Iterable[bool]) -> float:
    return 100 * fmean(outcomes)


def memory(counts: Sequence[int] = (1_000, 10_000)) -> Record:
    """The peak memory of a new process that learns that many digits. It needs Linux."""
    peaks = {}
    for count in counts:
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with TemporaryDirectory() as scratch, fresh:
            write_digits(Path(scratch, "photos"), range(10), count // 10)
            peaks[count] = fresh.submit(_peak_of_learning, Path(scratch)).result()
    return {"seed": 0, "backbone": "tiny_network", "peak_bytes": peaks}


def _peak_of_learning(scratch: Path) -> int:
    learn(scratch / "model", scratch / "photos", "digits", **TINY)
    # getrusage would start from the parent's peak.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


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
            "tasks": len(model.tasks()),
            "unchanged": sum(model.predict(test, name) == before[name] for name in before),
            "inferred_answers_agree": all(
                answer[:3] in [given[:3] for given in before[answer.task]] for answer in inferred
            ),
            "learn_cpu_seconds": [round(value, 3) for value in seconds],
        }
