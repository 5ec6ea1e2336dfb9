"""The benchmarks of the CTN paper, from small stand-ins for their data."""

import io
import shutil
from dataclasses import replace
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import clnb
from clnb import InputError
from clnb.data import BENCHMARKS, load_benchmark
from clnb.data.core50 import CORE50
from clnb.data.mini_imagenet import MINI_IMAGENET
from clnb.data.samples import Samples
from clnb.data.source import ImageSet

SMALL = replace(CORE50, sizes=(100, 50), downloads=())


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("CLNB_DATA", str(tmp_path))
    monkeypatch.setitem(BENCHMARKS, "core50", replace(BENCHMARKS["core50"], sources=[SMALL.load]))
    return tmp_path


def picture(size, colour, kind):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), kind)
    return file.getvalue()


def write_core50(data):
    """Each frame's red is its setting's number, and its green is its object's."""
    (data / "core50").mkdir()
    with ZipFile(path := data / "core50/core50_128x128.zip", "w") as archive:
        for o in range(1, 51):
            for s in (1, 11, (3, 7, 10)[o % 3]):
                name = f"core50_128x128/s{s}/o{o}/C_{s:02}_{o:02}_000.png"
                archive.writestr(name, picture((128, 128), (s, o, 0), "png"))
        archive.writestr("__MACOSX/core50_128x128/s1/o1/._C_01_01_000.png", "not a frame")
    return path


def test_core50_has_a_task_for_each_category_and_is_tested_in_three_settings(data):
    archive = write_core50(data)
    bench = load_benchmark("core50")
    assert len(bench) == 10 and bench[9].labels == ["o46", "o47", "o48", "o49", "o50"]
    for samples, settings in ((bench[1].data, {1, 11}), (bench.test(1), {3, 7, 10})):
        assert samples.images.shape[1:] == (3, 84, 84)
        assert set(samples.images[:, 0, 0, 0].tolist()) == settings
        assert samples.images[:, 1, 0, 0].tolist() == (samples.labels + 6).tolist()
    shutil.unpack_archive(archive, archive.parent)
    archive.unlink()
    assert load_benchmark("core50").fingerprint == bench.fingerprint
    assert len(clnb.run("finetune", "core50", tasks=1, progress=False).matrix) == 1


def test_a_cut_archive_or_a_damaged_frame_of_core50_is_named(data):
    archive = write_core50(data)
    shutil.unpack_archive(archive, archive.parent)
    (data / "core50/core50_128x128/s1/o2/C_01_02_000.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match="C_01_02_000.png: it is cut short"):
        SMALL.load()
    shutil.rmtree(data / "core50/core50_128x128")
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(InputError, match="core50_128x128.zip: it is cut short"):
        SMALL.load()


def test_mini_imagenet_sets_three_tasks_apart_and_fits_photos_of_any_size(data, monkeypatch):
    small = [replace(MINI_IMAGENET, sizes=(100, 100)).load]
    monkeypatch.setitem(
        BENCHMARKS, name := "split_mini_imagenet", replace(BENCHMARKS[name], sources=small)
    )
    for split in ("train", "val"):
        for number in range(100):
            (folder := data / "mini_imagenet" / split / f"n{number:08}").mkdir(parents=True)
            (folder / "a.JPEG").write_bytes(picture((84 + number, 84), (number, 0, 0), "jpeg"))
    scored, tuning = (load_benchmark("split_mini_imagenet", tuning=t) for t in (False, True))
    assert (len(scored), len(tuning)) == (17, 3)
    assert len({label for task in (*scored, *tuning) for label in task.labels}) == 100
    assert scored.test(0).images.shape == (5, 3, 84, 84)
    theirs, held = (load_benchmark(name, class_order="ctn", tuning=t) for t in (False, True))
    assert (theirs.labels[0][0], held.labels[0][0]) == ("n00000076", "n00000096")
    assert len({label for task in theirs.labels + held.labels for label in task}) == 100
    assert theirs.configure(seed=1).labels == theirs.labels
    with pytest.raises(InputError, match="give split_mini_imagenet by name"):
        scored.configure(class_order="ctn")
    with pytest.raises(InputError, match="split_cifar100 and split_mini_imagenet alone"):
        load_benchmark("split_digits", class_order="ctn")


def test_cifars_ctn_order_gives_the_tasks_that_the_authors_script_makes(monkeypatch):
    one_each = Samples(torch.zeros(100, 3, 32, 32, dtype=torch.uint8), torch.arange(100))
    sources = [lambda: ImageSet(one_each, one_each, list(range(100)), "")]
    monkeypatch.setitem(
        BENCHMARKS, name := "split_cifar100", replace(BENCHMARKS[name], sources=sources)
    )
    held, scored = (load_benchmark(name, class_order="ctn", tuning=t) for t in (True, False))
    renamed = torch.randperm(100, generator=torch.Generator().manual_seed(0))
    assert renamed[torch.tensor(held.labels + scored.labels)].flatten().tolist() == [*range(100)]
    assert len(scored) == 17 and scored.labels != load_benchmark(name).labels


def test_mini_imagenets_pickles_are_not_opened(data):
    (data / "mini_imagenet").mkdir()
    (data / "mini_imagenet/mini-imagenet-cache-train.pkl").write_bytes(b"")
    with pytest.raises(InputError, match="pkl files are not read"):
        load_benchmark("split_mini_imagenet")


def test_mini_imagenet_is_scored_on_the_hubs_validation_shards_and_counted(data):
    (folder := data / "mini_imagenet").mkdir()
    for split, each in {"train": 3, "validation": 2, "test": 1}.items():
        images = [{"bytes": picture((8, 8), (each, 0, 0), "png")}] * 100 * each
        table = pa.table({"image": images, "label": list(range(100)) * each})
        pq.write_table(table, folder / f"{split}-00000-of-00001.parquet")
    with pytest.raises(InputError, match="300 training and 200 test images.* 50,000 and 10,000"):
        MINI_IMAGENET.load()
