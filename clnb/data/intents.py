"""CLINC150 (Larson et al., 2019) and Banking77 (Casanueva et al., 2020): requests, by intent."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from clnb.data import readers
from clnb.data.download import Download
from clnb.data.samples import Samples, fingerprint
from clnb.data.source import Found, Source, Splits, all_files
from clnb.data.text_encoder import load_text_encoder
from clnb.errors import InputError

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 384
GITHUB = "https://raw.githubusercontent.com"
CLINC_HOME = f"{GITHUB}/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data"
BANKING_HOME = (
    f"{GITHUB}/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b"
    "/banking_data"
)


class Texts(NamedTuple):
    """A data set's `(text, intent)` pairs, and its intents in order."""

    train: list[tuple[str, str]]
    test: list[tuple[str, str]]
    classes: list[str]


@dataclass(frozen=True, kw_only=True)
class TextSource(Source):
    """Labelled texts, which are loaded as `ENCODER`'s vectors with a mean square of 1."""

    read: Callable[..., Texts]
    """Called with the file of each download."""

    def texts(self) -> Texts:
        """The texts themselves, in the order of the vectors."""
        return self._checked((self._find() or self._download())[0])

    def _find(self) -> Found | None:
        names, home = [d.name for d in self.downloads], self.downloads[0].urls[0].rpartition("/")[0]
        for folder in self.folders():
            if files := all_files(folder, {f.name: f for f in folder.glob("*")}, names, home):
                return files, partial(self._encode, files)
        return None

    def _advice(self) -> str:
        return f"Put {' and '.join(d.name for d in self.downloads)} in {self.folders()[0]}."

    def _identified(self, found: Found) -> tuple[Splits, str]:
        # The vectors' last digits differ between processors, so the texts give order and identity.
        return found[1](), fingerprint(ENCODER, json.dumps(self._checked(found[0])))

    def _checked(self, files: list[Path]) -> Texts:
        train, test, classes = self.read(*files)
        found = len(train), len(test), len(classes)
        if found != (*(self.sizes or ()), self.classes):
            raise InputError(
                f"{files[0].parent} has {found[0]:,} training and {found[1]:,} test texts of "
                f"{found[2]} intents, which is not the whole of {self.name}. Remove or replace it."
            )
        for stranger in {intent for _, intent in train + test} - set(classes):
            raise InputError(f"{files[0].parent} has texts of an unknown intent, {stranger!r}.")
        return Texts(sorted(train), sorted(test), classes)

    def _encode(self, files: list[Path]) -> Splits:
        texts = self._checked(files)
        encoder = load_text_encoder(ENCODER, "It is downloaded from Hugging Face on first use.")

        def samples(pairs: list[tuple[str, str]]) -> Samples:
            vectors = encoder.encode([text for text, _ in pairs], normalize_embeddings=True)
            labels = [texts.classes.index(intent) for _, intent in pairs]
            return Samples(torch.from_numpy(vectors) * WIDTH**0.5, torch.tensor(labels))

        return samples(texts.train), samples(texts.test), texts.classes


def _read_clinc(data: Path, domains: Path) -> Texts:
    with readers.reading(domains):
        groups = json.loads(domains.read_bytes())
        classes = [intent for domain in sorted(groups) for intent in sorted(groups[domain])]
    with readers.reading(data):
        splits = json.loads(data.read_bytes())
        train, test = ([(text, intent) for text, intent in splits[s]] for s in ("train", "test"))
    return Texts(train, test, classes)


def _read_banking(*files: Path) -> Texts:
    def pairs(file: Path) -> list[tuple[str, str]]:
        with readers.reading(file), file.open(encoding="utf-8-sig") as lines:
            rows = csv.DictReader(lines, restval="")
            return [(" ".join(row["text"].split()), row["category"]) for row in rows]

    train, test = map(pairs, files)
    return Texts(train, test, sorted({intent for _, intent in train}))


def _downloads(home: str, sums: dict[str, str]) -> tuple[Download, ...]:
    return tuple(Download(name, [f"{home}/{name}"], sha256) for name, sha256 in sums.items())


CLINC150 = TextSource(
    "clinc150",
    (1, 1, WIDTH),
    150,
    sizes=(15_000, 4_500),
    read=_read_clinc,
    downloads=_downloads(
        CLINC_HOME,
        {
            "data_full.json": "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
            "domains.json": "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a",
        },
    ),
)
BANKING77 = TextSource(
    "banking77",
    (1, 1, WIDTH),
    77,
    sizes=(10_003, 3_080),
    read=_read_banking,
    downloads=_downloads(
        BANKING_HOME,
        {
            "train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
            "test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
        },
    ),
)
