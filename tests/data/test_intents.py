"""CLINC150 and Banking77, from small files laid out as the real ones are."""

import csv
import json
from dataclasses import replace

import pytest
import torch

import clnb
from clnb import InputError
from clnb.data import BENCHMARKS, intents, load_benchmark

WORDS = [
    "apple",
    "river",
    "chair",
    "storm",
    "piano",
    "tiger",
    "bread",
    "cloud",
    "money",
    "train",
    "glass",
]
NAMES = [f"{first} {second}" for first in [*WORDS, "red", "old", "tiny"] for second in WORDS]


class Hashing:
    """Stands in for the encoder: a text's vector depends on all but its last word."""

    def encode(self, texts, normalize_embeddings):
        seeds = [NAMES.index(text.rpartition(" ")[0]) for text in texts]
        noise = 0.01 * torch.randn(len(texts), intents.WIDTH)
        return torch.nn.functional.normalize(torch.eye(intents.WIDTH)[seeds] + noise).numpy()


def shrunk(name, source, monkeypatch):
    small = replace(source, sizes=(2 * source.classes, source.classes))
    monkeypatch.setitem(BENCHMARKS, name, replace(BENCHMARKS[name], sources=[small.load]))
    return small


def pairs(classes, *endings):
    return [(f"{name} {ending}", name) for name in NAMES[:classes] for ending in endings]


def write_table(file, rows, encoding="utf-8"):
    with file.open("w", newline="", encoding=encoding) as opened:
        csv.writer(opened).writerows([("text", "category"), *rows])


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("CLNB_DATA", str(tmp_path))
    monkeypatch.setattr(intents, "load_text_encoder", lambda *_: Hashing())
    return tmp_path


@pytest.fixture
def clinc(data, monkeypatch):
    (folder := data / "clinc150").mkdir()
    splits = {"train": pairs(150, "a", "b"), "val": pairs(150, "c"), "test": pairs(150, "d")}
    (folder / "data_full.json").write_text(json.dumps(splits | {"oos_test": [["eh", "oos"]]}))
    (folder / "domains.json").write_text(json.dumps({str(d): NAMES[d:150:10] for d in range(10)}))
    return shrunk("clinc150", intents.CLINC150, monkeypatch)


@pytest.fixture
def banking(data, monkeypatch):
    (folder := data / "banking77").mkdir()
    write_table(folder / "train.csv", pairs(77, "a", "\n€,b"))
    write_table(folder / "test.csv", pairs(77, "c"))
    shrunk("banking77", intents.BANKING77, monkeypatch)
    return folder


def test_a_task_of_clinc150_is_a_domain_and_the_seed_orders_them(clinc):
    first, second = (load_benchmark("clinc150", seed=seed) for seed in (0, 1))
    domains = sorted(sorted(NAMES[domain:150:10]) for domain in range(10))
    assert sorted(first.labels) == sorted(second.labels) == domains
    assert first.labels != second.labels
    assert first.sizes == [30] * 10 and first.test_sizes == [15] * 10


def test_each_vector_stays_with_its_text_and_has_a_mean_square_of_one(clinc):
    texts, vectors = clinc.texts(), clinc.load()
    for (_, intent), vector, label in zip(texts.test, *vars(vectors.test).values(), strict=True):
        assert NAMES[vector.argmax()] == intent == vectors.classes[label]
    torch.testing.assert_close(vectors.train.images.square().mean(1), torch.ones(300))


def test_the_texts_name_the_data_whatever_their_order_or_the_vectors_last_digits(banking):
    before = load_benchmark("banking77")
    assert [len(labels) for labels in before.labels] == [11] * 7
    write_table(banking / "train.csv", pairs(77, "a", "€,b")[::-1], "utf-8-sig")
    after = load_benchmark("banking77")
    assert not torch.equal(after.test(0).images, before.test(0).images)
    assert after.fingerprint == before.fingerprint
    write_table(banking / "test.csv", pairs(77, "other"))
    assert load_benchmark("banking77").fingerprint != before.fingerprint


def test_texts_are_encoded_once(banking, monkeypatch):
    first = load_benchmark("banking77").test(0).images
    monkeypatch.delattr(intents, "load_text_encoder")
    assert torch.equal(load_benchmark("banking77").test(0).images, first)


@pytest.mark.parametrize("method", ["ncm", "slda", "ranpac"])
def test_a_closed_form_reads_the_vectors_as_they_are(banking, method):
    result = clnb.run(method, "banking77", tasks=2, progress=False)
    assert result.record["settings"]["backbone"] == "identity" and result.score == 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "lacks test.csv"),
        ("text,category\n", "0 test texts of 77 intents, which is not the whole of banking77"),
        ("words,label\na,b\n", "Cannot read .*test.csv"),
        ("text,category\n" + "a,b\n" * 77, "unknown intent, 'b'"),
    ],
)
def test_a_faulty_copy_is_refused_with_its_cause(banking, text, message):
    (banking / "test.csv").unlink()
    if text:
        (banking / "test.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_benchmark("banking77")
