"""A folder of classes, or a function, wherever a benchmark's name goes."""

import shlex
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import clnb
from clnb import InputError
from clnb.cli import main
from clnb.data.streamed import StreamedSamples
from tests.support import small_digits

FUNCTION = """
import clnb
from tests.support import blobs
def make():
    return clnb.Benchmark.from_dataset(blobs("abcd", shape=[{}]), blobs("abcd", 2, [{}]), 2, lr=0.1)
"""


def write(folder, rows):
    for number, (image, label) in enumerate(row for row in rows if row[1] < 6):
        (folder / f"digit {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0].numpy()).save(folder / f"digit {label}/{number}.png")


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLNB_WORKERS", "0")
    write(tmp_path / "my photos", small_digits(10)[0])
    (tmp_path / "bench.py").write_text(FUNCTION.format(5, 5))
    return tmp_path / "my photos"


def test_a_fifth_is_the_test_set_with_every_copy_of_it_and_tasks_divides_the_classes(photos):
    for photo in list(photos.glob("digit 0/*")):
        shutil.copy(photo, photo.with_stem(f"copy of {photo.stem}"))
    bench = clnb.load_benchmark("my photos")
    assert bench.labels[0] == ["digit 0", "digit 1"] and bench.protocol.shape == (3, 8, 8)
    assert (bench.sizes, bench.test_sizes) == ([24, 16, 16], [6, 4, 4])
    assert not np.isin(bench.test(0).digests(), bench[0].data.digests()).any()
    assert [list(map(len, bench.configure(tasks=n).labels)) for n in (2, 4)] == [
        [3, 3],
        [2, 2, 1, 1],
    ]


def test_a_test_folder_is_the_test_set(tmp_path):
    for name, rows in zip(("train", "val"), small_digits(3), strict=True):
        write(tmp_path / "split" / name, rows)
    bench = clnb.load_benchmark("split/")
    assert bench.sizes == bench.test_sizes == [6, 6, 6]
    tested = sorted(image.sum().item() for image, label in small_digits(3)[1] if label < 2)
    assert sorted(bench.test(0).images[:, 0].sum((1, 2)).tolist()) == tested
    (tmp_path / "split/cats").mkdir()
    with pytest.raises(InputError, match="cats is beside train/"):
        clnb.load_benchmark("split/")


def test_too_many_for_memory_are_streamed_to_the_same_run(monkeypatch):
    held = clnb.run("er", "my photos/", class_order="seed")
    monkeypatch.setattr("clnb.data.by_path.MOST_BYTES_IN_MEMORY", 0)
    clnb.data.by_path._read.cache_clear()
    assert isinstance(clnb.load_benchmark("my photos/")[0].data, StreamedSamples)
    streamed = clnb.run("er", "my photos/", class_order="seed")
    assert torch.equal(streamed.learner.net.heads.weight, held.learner.net.heads.weight)


def test_the_content_makes_the_run_and_not_the_files_names(photos, tmp_path):
    def data(name):
        return clnb.load_benchmark(name).fingerprint

    before, photo = data("my photos"), next(photos.glob("digit 1/*"))
    photo = photo.rename(photo.with_stem("renamed"))
    assert data("my photos") == before
    Image.new("L", (8, 8)).save(photo)
    assert data("my photos") != before
    before = data("bench.py:make")
    (tmp_path / "bench.py").write_text(FUNCTION.format(6, 6))
    assert data("bench.py:make") != before


def test_a_function_gives_the_run_of_its_benchmark():
    made = clnb.imports.import_object("bench.py:make")()
    named, given = (clnb.run("er", bench, seed=1) for bench in ("bench.py:make", made))
    assert named.record["settings"] == given.record["settings"]
    assert torch.equal(named.learner.net.heads.weight, given.learner.net.heads.weight)


@pytest.mark.parametrize("name", ["my photos/", "bench.py:make"])
def test_a_plan_runs_it_from_its_own_folder_and_the_tables_command_repeats_it(
    name, tmp_path, monkeypatch, capsys
):
    (tmp_path / "plan.toml").write_text(f'[[run]]\nnotebook = "{name}"\nmethods = ["er"]')
    monkeypatch.chdir(tmp_path.parent)
    assert main(["reproduce", f"{tmp_path}/plan.toml", "--results", f"{tmp_path}/runs"]) == 0
    [record] = clnb.report.load(tmp_path / "runs")
    command = clnb.report.table([record]).sections[0].rows[0].command
    capsys.readouterr()
    assert main(shlex.split(command)[1:]) == 0
    assert f"ACC {record['acc']:.2f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nowhere/", "no folder nowhere/"),
        ("my photos/digit 1", "two classes or more"),
        ("bench.py:blobs", "failed: TypeError"),
        ("missing.py:make", "Cannot import"),
    ],
)
def test_what_is_no_benchmark_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        clnb.run("er", name)
