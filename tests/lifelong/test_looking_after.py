"""Corrections that stand, the history, erasing, and privacy."""

import csv
import hashlib
import io
import os
import shutil
import stat
from functools import partial

import numpy as np
import pytest
from PIL import Image

from clnb import InputError, lifelong
from clnb.cli import main
from clnb.files import cache_folder
from clnb.lifelong.folder import Folder
from clnb.lifelong.learned import Learned
from clnb.lifelong.samples import tiny_network, write_digits
from tests.lifelong.test_growing import OWN, counts, evaluate


def everything(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def save_again(file, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    with Image.open(file) as image:
        image.save(target.with_suffix(".jpg"), quality=95)


@pytest.mark.parametrize("correction", ["move", "merge", "remove", "forget", "swap"])
def test_a_correction_stands_when_the_folder_is_learned_again(correction, grown, digits, learn):
    some, original = sorted((digits / "low/0").iterdir())[:3], counts(grown)
    steps = {
        "move": [(lifelong.move, some, "1")],
        "merge": [(lifelong.rename_class, "0", "1")],
        "remove": [(lifelong.remove_class, "0")],
        "forget": [(lifelong.forget, some)],
        "swap": [(lifelong.rename_class, *names) for names in ("0x", "10", "x1")],
    }
    for change, *arguments in steps[correction]:
        change(grown, *arguments)
    corrected = (grown / "classes.safetensors").read_bytes()
    said = str(learn(grown, digits / "low"))
    assert (grown / "classes.safetensors").read_bytes() == corrected
    assert ("Read '0' as '1'" if correction == "merge" else "correction stands") in said
    learn(grown, digits / "low", overrule=True)
    assert counts(grown) == original
    assert evaluate(grown, digits / "new").accuracy("0") > 60


def test_a_photo_saved_again_under_its_right_label_has_one_label(grown, digits, learn, tmp_path):
    save_again(digits / "low/0/00003.png", tmp_path / "late/2/again")
    assert learn(grown, tmp_path / "late").moved == {("0", "2"): 1}
    assert learn(grown, digits / "low").corrected == {("0", "2"): 1}
    assert counts(grown)["0"] == 29


def test_a_photo_that_only_the_network_confuses_is_not_moved(tmp_path, digits, learn):
    def colour_blind():
        network = tiny_network()
        network[0].weight.data[:, 2] = 0
        return network

    learn(tmp_path / "model", digits / "low", backbone=colour_blind)
    pixels = np.array(Image.open(digits / "low/0/00000.png").convert("RGB"))
    pixels[..., 2] = 99
    (tmp_path / "late/blue").mkdir(parents=True)
    Image.fromarray(pixels).save(tmp_path / "late/blue/a.png")
    with pytest.warns(UserWarning, match="Few photos"):
        assert not learn(tmp_path / "model", tmp_path / "late", backbone=colour_blind).moved


def test_no_stray_class_is_made(grown, digits, learn, tmp_path):
    lifelong.rename_class(grown, "0", "nought")
    lifelong.rename_class(grown, "nought", "zero")
    week = learn(grown, write_digits(tmp_path / "more", [0], 40))
    assert not week.new and week.photos["zero"] == 40
    assert evaluate(grown, digits / "new").accuracy("zero") > 60
    shutil.copytree(digits / "new/1", tmp_path / "odd/one\x1b[2J")
    for attempt, cause in [
        (partial(lifelong.move, grown, digits / "low/1", "zeor"), "Did you mean 'zero'.*--new"),
        (partial(lifelong.rename_class, grown, "1", "one\x07"), "control character"),
        (partial(learn, grown, tmp_path / "odd"), "control character"),
    ]:
        with pytest.raises(InputError, match=cause):
            attempt()
    lifelong.move(grown, digits / "low/1/00000.png", "zeor", new=True)
    assert counts(grown)["zeor"] == 1


def test_undo_goes_back_through_every_change_wherever_the_folder_is(model, digits, learn, tmp_path):
    def state(folder):
        files = [*folder.glob("classes.*"), *folder.glob("tasks/*")]
        return {file.name: file.read_bytes() for file in files}

    states = []
    for change in [
        partial(learn, model, digits / "low"),
        partial(learn, model, digits / "new"),
        partial(lifelong.rename_class, model, "0", "1"),
        partial(lifelong.remove, model, "high"),
        partial(lifelong.forget, model, digits / "new/2"),
        partial(lifelong.remove_class, model, "2"),
    ]:
        states.append(state(model))
        change()
    moved = model.rename(tmp_path / "elsewhere")
    listed = [each.change for each in lifelong.history(moved)]
    assert len(listed) == 8 and listed[5] == "removing the task 'high'"
    while states:
        assert lifelong.undo(moved) == listed.pop() and state(moved) == states.pop()


@pytest.mark.parametrize("removed_before", [False, True])
def test_an_erased_class_leaves_nothing(removed_before, grown, learn, tmp_path):
    without = (grown / "classes.safetensors").read_bytes()
    (write_digits(tmp_path / "more", [4], 12) / "4").rename(tmp_path / "more/Secret")
    learn(grown, tmp_path / "more")
    lifelong.rename_class(grown, "Secret", "Private")
    samples = Learned.stored(Folder(grown)).samples.items()
    traces = [t for d, s in samples if s.label == "Private" for t in (d, s.features.tobytes())]
    assert all(trace in everything(grown) for trace in traces)
    if removed_before:
        lifelong.remove_class(grown, "Private")
    lifelong.remove_class(grown, "Private", erase=True)
    assert not any(trace in everything(grown) for trace in [*traces, b"ecret", b"rivate"])
    assert (grown / "classes.safetensors").read_bytes() == without
    assert lifelong.undo(grown) == "learning 60 photos" and list(counts(grown)) == ["0", "1", "2"]


def test_erasing_a_merged_name_does_not_take_the_class_that_it_joined(grown):
    lifelong.rename_class(grown, "0", "1")
    with pytest.raises(InputError, match="'0' is now '1'"):
        lifelong.remove_class(grown, "0", erase=True)


def test_single_photos_are_listed_forgotten_and_erased(grown, capsys):
    assert main(["classes", str(grown), "--list", "7"]) == 0
    header, (photo, name), *rest = csv.reader(io.StringIO(capsys.readouterr().out))
    assert (header, name, len(rest)) == (["id", "name"], "00000.png", 29)
    samples = Learned.stored(Folder(grown)).samples.items()
    [features] = (s.features.tobytes() for d, s in samples if d.hex().startswith(photo))
    for flags in ([], ["--erase"]):
        assert features in everything(grown)
        assert main(["classes", str(grown), "--forget", photo, *flags]) == 0
        assert counts(grown)["7"] == 29
    assert features not in everything(grown) and bytes.fromhex(photo) not in everything(grown)
    assert main(["history", str(grown)]) == 0
    assert capsys.readouterr().out.splitlines()[-1].endswith("learning 60 photos")


def test_an_erased_task_leaves_nothing(model):
    lifelong.remove(model, "high")
    lifelong.remove(model, "high", erase=True)
    assert b"high" not in everything(model) and len(lifelong.history(model)) == 1


@pytest.mark.parametrize("task", [None, "t"])
def test_a_dry_run_says_what_would_change_and_stores_nothing(task, grown, digits, learn, contents):
    before = contents(grown)
    said = str(learn(grown, digits / "new", task, dry_run=True))
    learn(grown.with_name("new"), digits / "low", task, dry_run=True)
    assert contents(grown) == before and not grown.with_name("new").exists()
    assert said.splitlines()[:-1] == str(learn(grown, digits / "new", task)).splitlines()


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_private_model_stays_private_with_every_copy(grown, digits, learn, tmp_path):
    (grown / "classes.safetensors").chmod(0o600)
    before = set(grown.rglob("*"))
    learn(grown, digits / "new")
    learn(grown, digits / "high", "t", epochs=0)
    exported = lifelong.export(grown, tmp_path / "a.onnx", backbone=tiny_network)
    files = {*grown.rglob("*.safetensors")} - before | {grown / "classes.safetensors", exported}
    assert len(files) == 5 and {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert not everything(cache_folder())


def test_the_copy_that_a_release_left_in_the_cache_is_deleted(grown):
    left = cache_folder() / "undo" / hashlib.sha256(bytes(grown.resolve())).hexdigest()[:24]
    left.mkdir(parents=True)
    (left / "copy").touch()
    lifelong.remove_class(grown, "0")
    assert not left.exists()


@pytest.mark.parametrize("task", [None, "t"])
def test_what_was_learned_is_not_scored_as_unseen(task, tmp_path, learn):
    train = write_digits(tmp_path / "set/train", (3, 5), 20)
    val = write_digits(tmp_path / "set/val", (3, 5), 4, test=True)
    for number in range(5):
        shutil.copy(train / f"3/0000{number}.png", val / f"3/copy {number}.png")
    if task is None:
        save_again(train / "5/00001.png", val / "5/again")
    learned = learn(tmp_path / "model", tmp_path / "set", task)
    found = evaluate(tmp_path / "model", tmp_path / "set")
    if task is None:
        assert learned.validation.total() == 8 and "had learned 6 of them" in str(found)
    else:
        assert len(found.photos) == 8 and "Not scored" in str(found)


def test_every_answer_stays_with_its_photo(grown, digits):
    files, opened = sorted(digits.glob("new/*/00000.png")), lifelong.Model(grown, tiny_network)
    given = [file.read_bytes() for file in files]
    given[1] = given[1][:40]
    with pytest.warns(UserWarning, match="Skipped one photo"):
        answers = opened.predict(given, top=2)
    expected = [answer.label for answer in opened.predict(files, top=2)]
    assert [answer.label for answer in answers] == [*expected[:2], "", "", *expected[4:]]
    assert answers[2].problem and not answers[0].problem


def test_an_open_model_outlives_its_folder(grown, digits, learn, tmp_path, monkeypatch):
    monkeypatch.chdir(grown.parent)
    opened = lifelong.Model(grown.name, tiny_network)
    monkeypatch.chdir(digits)
    shutil.rmtree(grown)
    assert {answer.label for answer in opened.predict("new")} == set("01267")
    learn(tmp_path / "other", digits / "high", depth=1)  # another base
    (tmp_path / "other").rename(grown)
    assert {answer.label for answer in opened.predict("new")} == {"6", "7"}


def test_novelty_its_threshold_and_groups_of_strangers(grown, tmp_path, capsys):
    (photos := tmp_path / "photos").mkdir()
    noise = np.random.default_rng(0).integers(0, 256, (28, 28, 3), np.uint8)
    for number in range(12):
        Image.fromarray(noise ^ number // 3).save(photos / f"noise {number}.png")
    write_digits(photos, [0], 5, test=True)

    def table(*flags):
        assert main(["predict", str(grown), str(photos), "--novelty", *flags, *OWN]) == 0
        return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))

    rows = table("--group")
    assert [row["group"] for row in rows] == [""] * 5 + ["1"] * 12
    middle = np.median([float(row["novelty"]) for row in rows[:4]])
    for row in table("--threshold", str(middle)):
        assert bool(row["label"]) == (float(row["novelty"]) < middle)
