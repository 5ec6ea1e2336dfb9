"""The measurements of the weekly job, on the clothing photos. Each function returns a record."""

import csv
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from clnb.lifelong import photos
from clnb.lifelong.classifier import class_means, fit
from clnb.lifelong.encoding import runtime_for
from clnb.lifelong.evaluation import DOUBTED, evaluate
from clnb.lifelong.folder import Folder
from clnb.lifelong.growing import encode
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


def _training(clothing: Path, most: int | None, seed: int) -> Photos:
    return sorted(labelled(clothing / "train"), key=lambda p: derive(seed, p[0].name))[:most]


def four_weeks(clothing: Path, most: int | None = None, seed: int = 0, **options: Any) -> Record:
    """Learn `WEEKS` in turn from `most` training photos, and score on those of `test/`.

    What follows from the stored features alone is worked out from them, to spare the backbone.
    """
    train, test, weeks = _training(clothing, most, seed), labelled(clothing / "test"), []
    with TemporaryDirectory() as name:
        scratch, model = Path(name), Path(name, "model")
        for classes in WEEKS:
            start = time.process_time()
            week = learn(model, _table(scratch, [p for p in train if p[1] in classes]), **options)
            seconds = time.process_time() - start
            scored = evaluate(model, _table(scratch, test), progress=False)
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
        folder = Folder(model)
        learned, base = folder.learned(), folder.base()
        runtime = runtime_for(base, "cpu")
        read = encode(base, test, runtime, False)[0]
        file_bytes = folder.classes_file.stat().st_size
    names, (_, features, y) = list(learned.counts), learned.in_order()
    unseen = torch.stack([photo[3] for photo in read]).float()
    truth = torch.tensor([names.index(photo[1]) for photo in read])
    data = features.float(), y, unseen, truth
    groups = [[names.index(label) for label in classes] for classes in WEEKS]
    return {
        "seed": seed,
        "backbone": base.info.backbone,
        "size": base.info.size,
        "precision": runtime.precision,
        "weeks": weeks,
        "bytes": file_bytes,
        "three_photos": [_three_photos(*data, group, seed) for group in groups],
        "strangers": [_strangers(*data, group) for group in groups],
        "mislabels": _mislabels(features.float(), y, seed),
    }


def all_at_once(clothing: Path, most: int | None = None, seed: int = 0, **options: Any) -> Record:
    """The same photos in one `learn`."""
    with TemporaryDirectory() as name:
        scratch, model = Path(name), Path(name, "model")
        learn(model, _table(scratch, _training(clothing, most, seed)), **options)
        scored = evaluate(model, _table(scratch, labelled(clothing / "test")), progress=False)
    return {"test": scored.accuracy()}


def four_tasks(clothing: Path, most: int | None = None, seed: int = 0, **options: Any) -> Record:
    """The weeks as tasks, scored with no task given. One class moves, since a task needs two."""
    train, groups = _training(clothing, most, seed), [WEEKS[0][:2], *WEEKS[1:]]
    groups[2] = [*groups[2], WEEKS[0][2]]
    with TemporaryDirectory() as name:
        scratch, model = Path(name), Path(name, "model")
        for number, classes in enumerate(groups):
            table = _table(scratch, [p for p in train if p[1] in classes])
            learn(model, table, f"week {number}", epochs=0, **options)
        scored = evaluate(model, _table(scratch, labelled(clothing / "test")), progress=False)
    return {
        "tasks": groups,
        "photos": len(train),
        "test": scored.accuracy(),
        "calibration_error": scored.calibration_error,
        "wrong": len(scored.mistakes),
        "wrong_at_0.9": sum(photo.confidence >= 0.9 for photo in scored.mistakes),
    }


def _percent(hits: torch.Tensor) -> float:
    return 100 * float(hits.float().mean())


def _three_photos(
    features: Any, y: Any, unseen: Any, truth: Any, new: list[int], seed: int
) -> Record:
    """One week's classes have three photos each, and the others all of theirs."""
    kept, classes = ~torch.isin(y, torch.tensor(new)), int(y.max()) + 1
    for label in new:
        kept[generator(seed, "few", label).permutation((y == label).nonzero()[:, 0])[:3]] = True
    own = torch.isin(truth, torch.tensor(new))
    ours = fit(features[kept], y[kept], classes).classifier(unseen)[0].argmax(1) == truth
    means = (unseen @ F.normalize(class_means(features[kept], y[kept], classes)).T).argmax(
        1
    ) == truth
    return {"new": _percent(ours[own]), "new_by_means": _percent(means[own]), "all": _percent(ours)}


def _strangers(features: Any, y: Any, unseen: Any, truth: Any, absent: list[int]) -> Record:
    """One week's classes were never learned."""
    kept, strange = ~torch.isin(y, torch.tensor(absent)), torch.isin(truth, torch.tensor(absent))
    classes, numbers = y[kept].unique(return_inverse=True)
    far = fit(features[kept], numbers, len(classes)).classifier(unseen)[1]
    return {
        "auroc": _percent(far[strange][:, None] > far[~strange]) / 100,
        "strangers_declined": _percent(far[strange] > 1),
        "known_declined": _percent(far[~strange] > 1),
    }


def _mislabels(features: Any, y: Any, seed: int) -> Record:
    """Some training photos are learned under another label."""
    rng, classes, wrong = generator(seed, "mislabels"), int(y.max()) + 1, y.clone()
    planted = torch.from_numpy(rng.choice(len(y), PLANTED, replace=False))
    wrong[planted] = (y[planted] + torch.from_numpy(rng.integers(1, classes, PLANTED))) % classes
    order = wrong.argsort(stable=True)
    fitted = fit(features[order], wrong[order], classes)
    rows = order[fitted.rows]
    chances = fitted.classifier.judge(fitted.distances)[0].gather(1, wrong[rows, None])[:, 0]
    ranked, flagged = rows[chances.argsort()], int((chances < DOUBTED).sum())
    found = torch.isin(ranked, planted)
    return {
        "planted": PLANTED,
        "flagged": flagged,
        "found": int(found[:flagged].sum()),
        "in_first_20": int(found[:20].sum()),
    }


def speed(model: Path, clothing: Path, count: int = 96) -> Record:
    """Photos a CPU second on each path, and the seconds to decode a 12-megapixel JPEG."""
    files = [path for path, _ in labelled(clothing / "test")][:count]
    paths = {"exact": {"exact": True}, "float32": {"precision": "float32"}, "auto": {}}
    rates, decoding = {}, {}
    for name, options in paths.items():
        opened = Model(model, device="cpu", **options)  # type: ignore[arg-type]
        opened.predict(files[:16])
        start = time.process_time()
        opened.predict(files)
        rates[name] = len(files) / (time.process_time() - start)
    with TemporaryDirectory() as scratch, Image.open(files[0]) as image:
        grain = np.random.default_rng(0).integers(0, 12, (3000, 4000, 3), np.uint8)
        large = np.asarray(image.convert("RGB").resize((4000, 3000))) // 16 * 15 + grain
        Image.fromarray(large).save(file := Path(scratch, "large.jpg"), quality=92)
        for name, draft in (("whole", False), ("reduced", True)):
            start = time.process_time()
            photos.read(file, opened.base.info.size, draft)
            decoding[name] = time.process_time() - start
    return {
        "photos_a_cpu_second": rates,
        "auto": opened.runtime.precision,
        "decode_seconds": decoding,
    }


def all_of_it(clothing: Path, most: int | None = None, seed: int = 0) -> Record:
    """Every measurement of this file, as the book stores them."""
    record = four_weeks(clothing, most, seed, progress=False)
    record["all_at_once"] = all_at_once(clothing, most, seed, progress=False)
    record["all_at_once_at_112"] = all_at_once(clothing, most, seed, size=112, progress=False)
    record["as_tasks"] = four_tasks(clothing, 800, seed, progress=False)
    for size in (140, 112):
        with TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
            few = _table(Path(name), _training(clothing, 16, seed))
            learn(Path(name, "model"), few, size=size, progress=False)
            record[f"speed_at_{size}"] = speed(Path(name, "model"), clothing)
    return record
