"""PACS (Li, Yang, Song and Hospedales, 2017): seven classes, each in four styles of picture."""

import io
from functools import partial
from pathlib import Path

import numpy as np
import torch

from clnb.data import readers
from clnb.data.download import Download
from clnb.data.samples import Samples, every_fifth
from clnb.data.source import Found, ImageSet, Source, Splits
from clnb.data.task import Label, Part

DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
CLASSES: list[Label] = ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"]
PAIRS = [f"{domain}/{name}" for domain in DOMAINS for name in CLASSES]
"""The source's own classes."""
SHAPE = (3, 224, 224)
SHARD = "train-00000-of-00001.parquet"
REVISION = "394113073258ead631f617d2e13bb377c0715c4b"
URL = f"https://huggingface.co/datasets/flwrlabs/pacs/resolve/{REVISION}/data/{SHARD}"
SHA256 = "4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5"


def _split(whole: Samples) -> Splits:
    """PACS has no test set within a domain."""
    held = every_fifth(whole.labels.numpy(), whole.digests())
    return whole.take(np.flatnonzero(~held)), whole.take(np.flatnonzero(held)), PAIRS


def _read_folders(root: Path) -> Splits:
    return _split(readers.read_files(*readers.list_images(root, PAIRS), SHAPE))


def _read_shard(path: Path) -> Splits:
    import pyarrow.parquet as pq

    with readers.reading(path):
        rows = pq.read_table(path).to_pylist()
        images = np.stack([readers.decode(io.BytesIO(r["image"]["bytes"]), SHAPE) for r in rows])
        labels = [DOMAINS.index(row["domain"]) * len(CLASSES) + row["label"] for row in rows]
    return _split(Samples(torch.from_numpy(images), torch.tensor(labels)))


def _official(folder: Path) -> Found | None:
    for root in (folder / "PACS", folder / "kfold", folder):
        if (root / PAIRS[0]).is_dir():
            return sorted(root.glob("*/*/")), partial(_read_folders, root)
    shard = folder / SHARD
    return ([shard], partial(_read_shard, shard)) if shard.exists() else None


def by_domain(images: ImageSet, seed: int, tuning: bool) -> list[Part]:
    """A task for each domain, with all the classes."""
    groups = np.arange(len(PAIRS)).reshape(len(DOMAINS), -1).tolist()
    return [Part(CLASSES, images.train.of_classes(g), images.test.of_classes(g)) for g in groups]


PACS = Source(
    "pacs",
    SHAPE,
    len(PAIRS),
    _official,
    downloads=(Download(SHARD, [URL], SHA256),),
    elsewhere=f"Its official files are folders such as {PAIRS[0]}/.",
)
