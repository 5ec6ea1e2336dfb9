"""Every format of a data set gives the same images, and every damaged one a clear error."""

import gzip
import hashlib
import io
import json
import pickle
import struct
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torchvision import datasets

from clnb import InputError
from clnb.data import cifar
from clnb.data.download import Download
from clnb.data.mnist import MD5, MNIST, digits
from clnb.files import cache_folder

SMALL = replace(MNIST, sizes=(40, 40), downloads=())
ROWS = np.concatenate([np.flatnonzero(digits().test.labels == d)[:4] for d in range(10)])
IMAGES, LABELS = digits().test.images[ROWS, 0].numpy(), digits().test.labels[ROWS].numpy()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLNB_DATA", str(tmp_path))
    (tmp_path / "mnist").mkdir()
    return tmp_path / "mnist"


def write_idx(folder):
    for name in MD5:
        array = IMAGES if "images" in name else LABELS.astype(np.uint8)
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (folder / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "png")
    return file.getvalue()


def write_parquet(folder):
    about = {
        "huggingface": json.dumps({"info": {"features": {"label": {"names": list("0123456789")}}}})
    }
    for split in ("train", "test"):
        for shard, rows in enumerate([slice(39, 19, -1), slice(20)]):
            columns = {"image": [{"bytes": png(i)} for i in IMAGES[rows]], "label": LABELS[rows]}
            pq.write_table(
                pa.table(columns, metadata=about), folder / f"{split}-0000{shard}-of-00002.parquet"
            )


def write_images(folder):
    for split in ("train", "test"):
        for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
            (folder / split / str(label)).mkdir(parents=True, exist_ok=True)
            (folder / split / str(label) / f"{number}.PNG").write_bytes(png(image))
        (folder / split / "3" / "._0.png").write_bytes(b"resource fork")


formats = pytest.mark.parametrize("write", [write_idx, write_parquet, write_images])


@formats
def test_every_format_gives_the_same_data(write, folder):
    write(folder)
    loaded, expected = SMALL.load(), digits().test.take(ROWS).canonical()
    assert torch.equal(loaded.train.images, expected.images)
    assert torch.equal(loaded.test.labels, expected.labels)
    assert loaded.classes == list(range(10))


@formats
def test_a_cut_file_is_named_and_nothing_is_cached(write, folder):
    write(folder)
    victim = max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    victim.write_bytes(victim.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{victim.name}: it is cut short"):
        SMALL.load()
    assert not list(cache_folder().rglob("*.*"))


@pytest.mark.parametrize(
    ("write", "name", "cause"),
    [
        (write_idx, "t10k-labels-idx1-ubyte.gz", "lacks t10k-labels"),
        (write_parquet, "train-00001-of-00002.parquet", "1 of 2 train shards"),
        (write_images, "test/0/0.PNG", "39 test images"),
    ],
)
def test_a_missing_file_is_noticed(write, name, cause, folder):
    write(folder)
    (folder / name).unlink()
    with pytest.raises(InputError, match=cause):
        SMALL.load()


@pytest.fixture
def served(tmp_path_factory, monkeypatch):
    """MNIST's files on a local server, and a source that downloads them from it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("clnb.data.download.RETRIES", 0)
    write_idx(root := tmp_path_factory.mktemp("served"))
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    downloads = [
        Download(
            f.name,
            [f"{address}/dead", f"{address}/{f.name}"],
            hashlib.md5(f.read_bytes()).hexdigest(),
        )
        for f in sorted(root.iterdir())
    ]
    yield root, replace(SMALL, downloads=downloads)
    server.shutdown()
    server.server_close()


def test_a_web_page_in_place_of_a_file_is_refused_and_the_download_goes_on_later(served, folder):
    root, source = served
    victim = root / "train-images-idx3-ubyte.gz"
    victim.write_text("<html>Moved</html>")
    with pytest.raises(InputError) as error:
        source.load()
    assert all(
        part in str(error.value) for part in (victim.name, "checksum", str(folder), "ylecun/mnist")
    )
    assert sorted(p.name[:4] for p in (cache_folder() / "mnist").iterdir()) == ["t10k", "t10k"]
    write_idx(root)
    fixed = [
        replace(d, checksum=hashlib.md5((root / d.name).read_bytes()).hexdigest())
        for d in source.downloads
    ]
    assert len(replace(source, downloads=fixed).load().train) == 40
    assert not list(folder.iterdir())


def test_cifars_official_archive_is_unpickled_only_with_the_published_sums(folder, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (100, 3072), np.uint8)
    names = [f"class {n}" for n in range(100)]
    content = pickle.dumps(
        {"data": pixels, "fine_labels": list(range(100)), "fine_label_names": names}
    )
    archive = folder.parent / "cifar100" / "cifar-100-python.tar.gz"
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz") as packed:
        for name in ("train", "test", "meta"):
            member = tarfile.TarInfo(f"cifar-100-python/{name}")
            member.size = len(content)
            packed.addfile(member, io.BytesIO(content))
    with pytest.raises(InputError, match="cut short or damaged"):
        cifar.CIFAR100.load()

    source = cifar._source(100, "cifar-100-python", hashlib.md5(archive.read_bytes()).hexdigest())
    with pytest.raises(InputError, match="missing or damaged"):
        source.load()

    md5 = hashlib.md5(content).hexdigest()
    monkeypatch.setattr(datasets.CIFAR100, "train_list", [["train", md5]])
    monkeypatch.setattr(datasets.CIFAR100, "test_list", [["test", md5]])
    monkeypatch.setitem(datasets.CIFAR100.meta, "md5", md5)
    loaded = replace(source, sizes=None).load()
    assert np.array_equal(loaded.train.images.flatten(1), pixels) and loaded.classes == names
