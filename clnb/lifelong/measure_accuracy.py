"""The growing classifier beside logistic regression on the same features."""

import csv
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit

from clnb.data.cifar import CIFAR100
from clnb.lifelong import backbones
from clnb.lifelong.backbones import Prepared
from clnb.lifelong.choices import Choices
from clnb.lifelong.classifier import GrowingClassifier
from clnb.lifelong.evaluation import calibration_error
from clnb.lifelong.folder import Folder
from clnb.lifelong.measure import Record
from clnb.lifelong.sources import Text
from clnb.seeds import generator

STRENGTHS = [1, 3, 10, 30, 100, 300]  # scikit-learn's C


class Features(NamedTuple):
    """A data set after its encoder. `strangers` are test samples of no class."""

    train: np.ndarray
    y: np.ndarray
    test: np.ndarray
    truth: np.ndarray
    strangers: np.ndarray


def _encoded(backbone: Prepared, train: Any, test: Any, strangers: Any = ()) -> Features:
    def features(pairs: Any) -> np.ndarray:
        reads: Any = backbone.encoder([item for item, _ in pairs])
        return np.array([read.features for read in reads], np.float16).astype(np.float32)

    names, y = np.unique([label for _, label in train], return_inverse=True)
    truth = names.searchsorted([label for _, label in test])
    return Features(features(train), y, features(test), truth, features(strangers))


def _texts(*splits: Any) -> Features:
    with TemporaryDirectory() as empty:
        backbone = backbones.prepared(Folder(empty), "text", Choices())
    return _encoded(backbone, *([(Text(t), label) for t, label in split] for split in splits))


def clinc150(file: Path) -> Features:
    """From its `data_full.json`."""
    data = json.loads(file.read_text(encoding="utf-8"))
    return _texts(data["train"], data["test"], data["oos_test"])


def banking77(folder: Path) -> Features:
    """From its `train.csv` and `test.csv`."""
    files = (folder / f"{split}.csv" for split in ("train", "test"))
    return _texts(*([*csv.reader(f.read_text("utf-8").splitlines(True))][1:] for f in files))


def cifar100(train: int = 150, test: int = 100, precision: str = "auto") -> Features:
    """Each class's first images, through the default backbone at 112 pixels."""
    data, choices = CIFAR100.load(), Choices(None, "cpu", precision)
    with TemporaryDirectory() as empty:
        backbone = backbones.prepared(Folder(empty), "photo", choices, size=112)

    def pairs(samples: Any, count: int) -> list[tuple[Image.Image, int]]:
        rows = ((n, row) for n in range(100) for row in (samples.labels == n).nonzero()[:count, 0])
        return [(Image.fromarray(samples.images[r].permute(1, 2, 0).numpy()), n) for n, r in rows]

    return _encoded(backbone, pairs(data.train, train), pairs(data.test, test))


def in_ten_classes(data: Features) -> Features:
    """CIFAR-100 with ten unrelated classes in each, and no word of that to the classifier."""
    return data._replace(y=data.y // 10, truth=data.truth // 10)


def _percent(hits: np.ndarray) -> float:
    return 100 * float(hits.mean())


def against_regression(data: Features, seed: int = 0) -> Record:
    """Both learn all the samples. The regression's strength is chosen on a fifth of them."""
    ours = GrowingClassifier().fit(data.train, data.y)
    chances = ours.predict_proba(data.test)
    fifth = StratifiedShuffleSplit(1, test_size=0.2, random_state=seed)
    rival = GridSearchCV(LogisticRegression(max_iter=1000), {"C": STRENGTHS}, cv=fifth)
    rival.fit(data.train, data.y)
    right = chances.argmax(1) == data.truth
    record = {
        "classes": len(ours.classes_),
        "train": len(data.y),
        "test": len(data.truth),
        "ours": _percent(right),
        "regression": 100 * rival.score(data.test, data.truth),
        "strength": rival.best_params_["C"],
        "calibration_error": calibration_error(chances.max(1), right),
        "known_declined": _percent((known := ours.novelty(data.test)) > 1),
    }
    if len(data.strangers):
        strange = ours.novelty(data.strangers)
        auroc = roc_auc_score([0] * len(known) + [1] * len(strange), [*known, *strange])
        record |= {"auroc": auroc, "strangers_declined": _percent(strange > 1)}
    return record | {
        "three": _three(data, rival.best_params_["C"], seed),
        "merge": _merge(data, ours),
    }


def _three(data: Features, strength: float, seed: int) -> Record:
    """Every fifth class has three samples, and the others all of theirs."""
    kept, small = data.y % 5 != 0, data.truth % 5 == 0
    for label in np.unique(data.y[~kept]):
        rows = generator(seed, "few", int(label)).permutation(np.flatnonzero(data.y == label))
        kept[rows[:3]] = True
    rival = LogisticRegression(C=strength, max_iter=1000, class_weight="balanced")
    scores = {}
    for name, classifier in {"ours": GrowingClassifier(), "regression": rival}.items():
        right = classifier.fit(data.train[kept], data.y[kept]).predict(data.test) == data.truth
        scores[name] = {"small": _percent(right[small]), "all": _percent(right)}
    return scores


def _merge(data: Features, classifier: GrowingClassifier) -> Record:
    """The first two classes become one. Before that, either answer counts for either of them."""
    truth = data.truth.clip(min=1)
    before = _percent(classifier.predict(data.test).clip(min=1) == truth)
    return {"before": before, "after": _percent(classifier.merge(0, 1).predict(data.test) == truth)}


def eight_bits(quick: Features, plain: Features) -> Record:
    """The same images through the 8-bit file and in float32, and learned by one for the other."""
    fitted = [GrowingClassifier().fit(data.train, data.y) for data in (quick, plain)]
    cases = {"8 bits": (0, quick), "float32": (1, plain), "float32, then 8 bits": (1, quick)}
    scores = {name: 100 * fitted[n].score(d.test, d.truth) for name, (n, d) in cases.items()}
    return {"train": len(quick.y), "test": len(quick.truth), **scores}


def all_of_it(clinc: Path, banking: Path) -> Record:
    """Every measurement of this file, as the book stores them."""
    sets = {"CLINC150": clinc150(clinc), "Banking77": banking77(banking), "CIFAR-100": cifar100()}
    sets["CIFAR-100 in ten classes"] = in_ten_classes(sets["CIFAR-100"])
    return {
        "seed": 0,
        "sets": {name: against_regression(data) for name, data in sets.items()},
        "eight_bits": eight_bits(cifar100(10, 30), cifar100(10, 30, "float32")),
    }
