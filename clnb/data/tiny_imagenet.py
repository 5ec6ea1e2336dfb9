"""Tiny ImageNet (Le and Yang, 2015): 200 of ImageNet's classes, at 64×64."""

import re
from pathlib import Path

from clnb.data import readers
from clnb.data.download import Download
from clnb.data.source import Found, Source, Splits, packed_or_not

NAME = "tiny-imagenet-200"
URL = f"http://cs231n.stanford.edu/{NAME}.zip"
SHAPE = (3, 64, 64)
ANSWERS = "val/val_annotations.txt"
TRAINING = re.compile(r"train/(?P<wnid>n\d+)/images/n\w+\.JPEG")


def _read(files: readers.Files) -> Splits:
    """The test set has no published labels, so the validation set takes its place."""
    train = {name: found["wnid"] for name in files.names if (found := TRAINING.fullmatch(name))}
    classes = sorted(set(train.values()))
    with readers.reading(files.root / ANSWERS), files.open(ANSWERS) as answers:
        lines = map(str.split, answers.read().decode().splitlines())
        test = {f"val/images/{name}": wnid for name, wnid, *_ in lines}
        numbered = [{n: classes.index(wnid) for n, wnid in part.items()} for part in (train, test)]
    return files.read(numbered[0], SHAPE), files.read(numbered[1], SHAPE), classes


def _official(folder: Path) -> Found | None:
    return packed_or_not(folder, NAME, "train/n*/images", _read)


TINY_IMAGENET = Source(
    "tiny_imagenet",
    SHAPE,
    200,
    _official,
    downloads=(Download(f"{NAME}.zip", [URL], "90528d7ca1a48142e341f4ef8d21d0de"),),
    elsewhere="ImageNet's terms apply.",
    sizes=(100_000, 10_000),
    test_splits=("val", "test"),
)
