import errno
import json
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clnb import InputError, lifelong
from clnb.lifelong.folder import Folder

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def in_processes(*jobs):
    """The exit code of each job, with all of them running at once."""
    processes = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_a_task_is_one_new_file(model, digits, learn, contents):
    before = contents(model)
    learn(model, digits / "high", "third")
    after = contents(model)
    assert after.pop(Folder(model).task_file("third")) and after.pop(max(model.glob("history/*")))
    assert after == before


def test_a_name_that_exists_is_refused(model, digits, learn, contents):
    before = contents(model)
    with pytest.raises(InputError, match="already has a task 'low'.*--replace"):
        learn(model, digits / "high", "low")
    assert contents(model) == before


@pytest.mark.parametrize("name", ["../out", "/tmp/x", "a\\b", "..", "", "a\nb", "x" * 101])
def test_bad_task_names(model, digits, learn, name):
    with pytest.raises(InputError, match="Bad task name"):
        learn(model, digits / "high", name)
    with pytest.raises(InputError, match="Unknown task"):
        lifelong.remove(model, name)


@given(st.text())
def test_no_name_leaves_the_folder(name):
    file = Folder("model").task_file(name)
    assert (
        file.parent == Path("model/tasks").absolute()
        and file.name.isascii()
        and file.name[0].isalnum()
    )
    assert file.name.lower() != Folder("model").task_file(name.upper() + "x").name.lower()


def test_a_folder_of_other_files_is_left_alone(digits, learn, tmp_path):
    (tmp_path / "base.safetensors").write_text("the user's own")
    for folder in (digits / "low", tmp_path):
        with pytest.raises(InputError, match="not a model folder"):
            learn(folder, digits / "high", "t")


@pytest.mark.parametrize("first", [True, False])
def test_a_full_disk_changes_nothing(model, digits, learn, contents, monkeypatch, first):
    def full(path, data):
        with path.open("wb") as file:
            file.write(data[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(model)
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(InputError, match="No space left"):
        learn(model.with_name("new") if first else model, digits / "high", "low", replace=True)
    assert contents(model) == before and not model.with_name("new").exists()


@forks
@pytest.mark.parametrize("renames", [0, 1, 2, 3])
def test_a_kill_while_the_first_task_is_stored(tmp_path, digits, learn, predict, renames):
    def killed():
        allowed, rename = iter(range(renames)), Path.replace
        Path.replace = lambda *paths: (
            os.kill(os.getpid(), signal.SIGKILL) if next(allowed, None) is None else rename(*paths)
        )
        learn(tmp_path / "model", digits / "high", "t", epochs=0)

    assert in_processes(killed) == [-signal.SIGKILL]
    learn(tmp_path / "model", digits / "high", "t", epochs=0)
    assert len(predict(tmp_path / "model", digits / "new")) == 30
    assert not list(tmp_path.rglob("*.partial"))


@forks
def test_a_kill_while_replacing_keeps_the_old_task(model, digits, learn, predict):
    def killed():
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        learn(model, digits / "high", "low", replace=True)

    before = predict(model, digits / "new")
    assert in_processes(killed) == [-signal.SIGKILL]
    assert predict(model, digits / "new") == before


@forks
def test_learning_at_once(tmp_path, digits, learn, predict):
    trained = multiprocessing.get_context("fork").Barrier(3)

    def job(name):
        changing = Folder.changing
        Folder.changing = lambda folder: (trained.wait(), changing(folder))[1]
        try:
            learn(tmp_path / "model", digits / name, name)
        except InputError as error:
            os._exit(2 if "already has" in str(error) else 1)

    codes = in_processes(*(lambda name=name: job(name) for name in ("low", "high", "low")))
    assert sorted(codes) == [0, 0, 2]
    assert [task.number for task in lifelong.tasks(tmp_path / "model")] == [1, 2]
    assert {a.task for a in predict(tmp_path / "model", digits / "new")} == {"low", "high"}


def test_a_damaged_task_is_named_and_spares_the_rest(model, digits, predict):
    file = Folder(model).task_file("high")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        predict(model, digits / "new")
    before = predict(model, digits / "new", "low")
    lifelong.remove(model, "high")
    assert predict(model, digits / "new") == before


def test_a_damaged_base_and_a_newer_format(model, digits, predict):
    weights = model / "base.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    with pytest.raises(InputError, match="base.safetensors is damaged"):
        predict(model, digits / "new")
    (model / "model.json").write_text(json.dumps({"format": 4}))
    with pytest.raises(InputError, match="needs a newer clnb"):
        predict(model, digits / "new")


def test_a_task_of_another_base_is_refused(model, digits, learn, predict):
    other = Folder(model.with_name("other"))
    learn(other.path, digits / "high", "t", depth=1)
    shutil.copy(other.task_file("t"), model / "tasks")
    with pytest.raises(InputError, match="another base"):
        predict(model, digits / "new", "t")
