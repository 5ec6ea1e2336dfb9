"""Tiny ImageNet and PACS, from small files laid out as the real ones are."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from clnb.data import load_benchmark, pacs
from clnb.data.tiny_imagenet import ANSWERS, NAME, TINY_IMAGENET


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("CLNB_DATA", str(tmp_path))
    return tmp_path


def save(path, red, green=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (4, 4), (red, green, 0)).save(path, "png")
    return path.read_bytes()


def test_tiny_imagenet_is_scored_on_its_annotated_validation_set_packed_or_not(data):
    root, source = data / "tiny_imagenet" / NAME, replace(TINY_IMAGENET, sizes=(200, 200))
    for number in range(200):
        save(root / f"train/n{number:08}/images/n{number:08}_0.JPEG", number)
        save(root / f"val/images/val_{199 - number}.JPEG", number, 1)
    save(root / "test/images/test_0.JPEG", 0)
    lines = (f"val_{199 - n}.JPEG\tn{n:08}\t0\t0\t9\t9\n" for n in range(200))
    (root / ANSWERS).write_text("".join(lines))
    loaded = source.load()
    for samples in (loaded.train, loaded.test):
        assert samples.images[:, 0, 0, 0].tolist() == samples.labels.tolist() == [*range(200)]
    shutil.make_archive(root, "zip", root.parent, NAME)
    shutil.rmtree(root)
    assert source.load().fingerprint == loaded.fingerprint


def test_pacs_has_a_task_a_domain_and_no_test_picture_in_training_in_either_format(data):
    rows = []
    for number, pair in enumerate(pacs.PAIRS):
        for copy in range(10):  # each picture twice
            image = {"bytes": save(data / f"pacs/PACS/{pair}/{copy}.png", number, copy // 2)}
            rows.append({"image": image, "domain": pair.split("/")[0], "label": number % 7})
    bench = load_benchmark("pacs")
    assert bench.protocol.scenario == "domain" and bench.labels == [pacs.CLASSES] * 4
    for task in bench:
        train, test = task.data, bench.test(task.index)
        assert (len(train), len(test)) == (56, 14)
        assert (test.images[:, 0, 0, 0] == 7 * task.index + test.labels).all()
        assert not np.isin(test.digests(), train.digests()).any()
    shutil.rmtree(data / "pacs/PACS")
    pq.write_table(pa.Table.from_pylist(rows[::-1]), data / "pacs" / pacs.SHARD)
    assert load_benchmark("pacs").fingerprint == bench.fingerprint
