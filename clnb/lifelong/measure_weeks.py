"""The measurements of the weekly job, on the clothing photos. Each function returns a record."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from clnb.lifelong.evaluation import evaluate
from clnb.lifelong.learning import learn
from clnb.lifelong.measure import Photos, Record, labelled
from clnb.lifelong.model import Model
from clnb.seeds import derive, generator

WEEKS = [
    ["dress", "pants", "t-shirt"],
    ["hat", "shirt", "shorts"],
    ["shoes"],
    ["longsleeve", "outwear", "skirt"],
]
PLANTED = 12


def _table(folder: Path, pairs: Photos) -> Path:
    with (folder / "photos.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows((path.absolute(), label) for path, label in pairs)
    return folder / "photos.csv"


def all_of_it(clothing: Path, most: int | None = None, seed: int = 0) -> Record:
    """Learn `WEEKS` in turn from `most` training photos, and score on those of `test/`."""
    train = sorted(labelled(clothing / "train"), key=lambda p: derive(seed, p[0].name))[:most]
    test, weeks = labelled(clothing / "test"), []
    with TemporaryDirectory() as name:
        scratch, model = Path(name), Path(name, "model")
        for classes in WEEKS:
            start = time.process_time()
            week = learn(model, _table(scratch, [p for p in train if p[1] in classes]))
            seconds = time.process_time() - start
            scored = evaluate(model, _table(scratch, test))
            weeks.append(
                {
                    "classes": classes,
                    "photos": sum(week.photos[label] for label in classes),
                    "cpu_seconds": seconds,
                    "promised": week.accuracy(),
                    "test_photos": len(scored.photos),
                    "test": scored.accuracy(),
                    "calibration_error": scored.calibration_error,
                }
            )
        record = {
            "seed": seed,
            "backbone": Model(model).info.backbone,
            "precision": "8 bits",
            "weeks": weeks,
            "bytes": {
                file.name: file.stat().st_size for file in model.glob("*.*") if file.stem[0] != "."
            },
            "speed": speed(model, [path for path, _ in test]),
        }
        learn(scratch / "joint", _table(scratch, train))
        record["all_at_once"] = {
            "test": evaluate(scratch / "joint", _table(scratch, test)).accuracy()
        }
        return record | {"mislabels": _mislabels(model, train, seed)}


def _mislabels(model: Path, train: Photos, seed: int) -> Record:
    """Some training photos are learned again, under another label."""
    rng, names = generator(seed, "mislabels"), [label for week in WEEKS for label in week]
    planted = {
        train[n][0]: rng.choice([name for name in names if name != train[n][1]]).item()
        for n in rng.choice(len(train), PLANTED, replace=False)
    }
    learn(model, _table(model.parent, list(planted.items())))
    wrong = [(path, planted.get(path, label)) for path, label in train]
    flagged = {Path(p.path) for p in evaluate(model, _table(model.parent, wrong)).mislabels}
    found = flagged & {path.absolute() for path in planted}
    return {"planted": PLANTED, "flagged": len(flagged), "found": len(found)}


def speed(model: Path, files: list[Path], rounds: int = 5) -> Record:
    """Photos a CPU second on each path, and the seconds from the command to its first answer."""
    paths: dict[str, dict[str, Any]] = {
        "default": {},
        "bfloat16": {"precision": "bfloat16"},
        "exact": {"exact": True},
    }
    rates = {}
    for name, options in paths.items():
        opened = Model(model, device="cpu", **options)
        batches = np.array_split(np.array(files[:320]), rounds)
        opened.predict(files[:16])
        rates[name] = [len(batch) / _cpu_seconds(opened.predict, list(batch)) for batch in batches]
    return {
        "photos_a_cpu_second": {name: median(each) for name, each in rates.items()},
        "rounds": rates,
        "first_answer": first_answer(model, str(files[0]), rounds),
    }


def _cpu_seconds(work: Any, *arguments: Any) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def first_answer(model: Path, item: str, rounds: int = 5) -> Record:
    """The median seconds of `clnb predict` for one photo or text, on the clock and on the CPU."""
    command, clock, cpu = [sys.executable, "-m", "clnb", "predict", str(model), item], [], []
    for _ in range(rounds):
        start, before = time.perf_counter(), os.times()
        subprocess.run(command, check=True, capture_output=True)
        clock.append(time.perf_counter() - start)
        cpu.append(sum(os.times()[2:4]) - sum(before[2:4]))
    return {"seconds": median(clock), "cpu_seconds": median(cpu)}
