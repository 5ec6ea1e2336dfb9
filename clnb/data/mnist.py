"""MNIST (LeCun, Cortes and Burges), and the sample of it that ships with clnb."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch

from clnb.data.download import Download
from clnb.data.readers import read_idx
from clnb.data.samples import Samples, fingerprint
from clnb.data.source import Found, ImageSet, Source, Splits, all_files

MIRRORS = ("https://ossci-datasets.s3.amazonaws.com/mnist", "http://yann.lecun.com/exdb/mnist")
MD5 = {
    "train-images-idx3-ubyte": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "ec29112dd5afa0611ce80d1b7f02629c",
}


def _samples(images: np.ndarray, labels: np.ndarray) -> Samples:
    return Samples(torch.from_numpy(images)[:, None], torch.from_numpy(labels).long())


def _idx_files(folder: Path) -> Found | None:
    present = {path.name.removesuffix(".gz"): path for path in sorted(folder.rglob("*-ubyte*"))}
    paths = all_files(folder, present, [*MD5], MIRRORS[0])

    def read() -> Splits:
        arrays = [read_idx(path) for path in paths]
        return _samples(*arrays[:2]), _samples(*arrays[2:]), []

    return (paths, read) if paths else None


MNIST = Source(
    "mnist",
    (1, 28, 28),
    classes=10,
    official=_idx_files,
    downloads=tuple(
        Download(f"{name}.gz", [f"{mirror}/{name}.gz" for mirror in MIRRORS], md5)
        for name, md5 in MD5.items()
    ),
    elsewhere="Hugging Face has it as ylecun/mnist.",
    sizes=(60_000, 10_000),
)


@cache
def digits() -> ImageSet:
    """The first 300 training and 100 test images of each MNIST digit."""
    with files(__package__).joinpath("digits.npz").open("rb") as file, np.load(file) as arrays:
        train, test = (_samples(arrays[f"{s}_x"], arrays[f"{s}_y"]) for s in ("train", "test"))
    return ImageSet(train, test, list(range(10)), fingerprint(train.digest(), test.digest()))
