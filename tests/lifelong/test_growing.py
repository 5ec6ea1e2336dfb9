"""One classifier that grows week by week, and can be corrected and checked."""

import errno
import os
import shutil
import signal
from functools import partial
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clnb import InputError, lifelong
from clnb.cli import main
from clnb.lifelong.samples import tiny_network, write_digits
from tests.lifelong.test_folder import forks, in_processes

evaluate = partial(lifelong.evaluate, backbone=tiny_network)
OWN = ["--backbone", "clnb.lifelong.samples:tiny_network"]


def counts(model):
    return {info.label: info.photos for info in lifelong.classes(model)}


def test_any_order_of_weeks_gives_the_classifier_of_all_at_once(tmp_path, digits, learn, predict):
    learn(tmp_path / "once", write_digits(tmp_path / "all", (0, 1, 2, 7), 20))
    weeks = [((7,), 20), ((2, 0), 12), ((1, 2), 20), ((0,), 20)]
    for number, (classes, count) in enumerate(weeks):
        week = learn(tmp_path / "weekly", write_digits(tmp_path / str(number), classes, count))
        shutil.rmtree(tmp_path / str(number))
    assert week.repeated == 12 and not week.new and counts(tmp_path / "weekly")["0"] == 20
    once, weekly = (predict(tmp_path / name, digits / "new") for name in ("once", "weekly"))
    assert [a.label for a in once] == [a.label for a in weekly]
    assert [a.confidence for a in once] == pytest.approx([a.confidence for a in weekly], abs=1e-3)


def test_a_week_names_the_older_classes_that_a_new_one_is_confused_with(tmp_path, learn):
    learn(tmp_path / "model", write_digits(tmp_path / "one", (0, 4), 40))
    week = learn(tmp_path / "model", write_digits(tmp_path / "two", (9,), 40))
    assert week.new == ["9"] and set(week.confusions[0][:2]) == {"4", "9"}
    assert week.accuracy("4") < week.before["4"][1] and "(new)" in str(week)


def test_three_photos_get_a_warning_and_a_fair_chance(grown, tmp_path, learn):
    with pytest.warns(UserWarning, match="Few photos"):
        learn(grown, write_digits(tmp_path / "few", (4,), 3))
    assert evaluate(grown, write_digits(tmp_path / "test", (4,), 50, test=True)).accuracy() > 50


def test_a_removed_class_leaves_no_trace_in_the_answers(grown, tmp_path, digits, learn, predict):
    without = predict(grown, digits / "new", top=9)
    learn(grown, write_digits(tmp_path / "more", (4,), 12))
    lifelong.remove_class(grown, "4")
    assert predict(grown, digits / "new", top=9) == without
    assert [lifelong.undo(grown) for _ in range(4)][0] == "removing '4'" and not counts(grown)
    with pytest.raises(InputError, match="no change to undo"):
        lifelong.undo(grown)


def test_renaming_merging_and_moving(grown, digits, learn, tmp_path):
    lifelong.rename_class(grown, "0", "Zero")
    assert "merging" in lifelong.rename_class(grown, "7", "1")
    lifelong.move(grown, sorted((digits / "low/2").iterdir())[:3], "6")
    assert counts(grown) == {"1": 60, "2": 27, "6": 33, "Zero": 30}
    shutil.copytree(digits / "high/7", tmp_path / "again/zero")
    with pytest.warns(UserWarning, match="'zero' as 'Zero'"):
        assert learn(grown, tmp_path / "again").moved == {("1", "Zero"): 30}


def test_a_photo_under_two_labels_is_left_out(tmp_path, digits, learn):
    photos = shutil.copytree(digits / "low", tmp_path / "photos")
    shutil.copy(photos / "0/00000.png", photos / "1/copy.png")
    week = learn(tmp_path / "model", photos)
    assert week.photos == {"0": 29, "1": 30, "2": 30} and len(week.skipped) == 2


def test_splits_are_used_as_they_are_meant(tmp_path, learn):
    write_digits(tmp_path / "set/train", (0, 1), 12)
    write_digits(tmp_path / "set/val", (0, 1), 3, test=True)
    write_digits(tmp_path / "set/test", (0, 1, 5), 5, test=True)
    week = learn(tmp_path / "model", tmp_path / "set")
    assert week.photos == {"0": 12, "1": 12} and week.validation.total() == 6
    found = evaluate(tmp_path / "model", tmp_path / "set")
    assert len(found.photos) == 10 and found.strangers == {"5": 5}


def test_mislabels_are_found_among_photos_that_were_learned(tmp_path, learn):
    photos = write_digits(tmp_path / "photos", (0, 1, 7), 100)
    planted = [(photos / "0" / f"{n:05}.png").rename(photos / "1" / f"x{n}.png") for n in range(6)]
    week = learn(tmp_path / "model", photos)
    found = evaluate(tmp_path / "model", photos)
    assert found.accuracy() == week.accuracy()
    assert len({p.path for p in found.mislabels} & set(map(str, planted))) >= 5
    assert len(found.mislabels) < 12


def test_top_unknown_and_arrays(grown, digits, predict):
    with Image.open(file := digits / "new/0/00000.png") as image:
        grey = np.asarray(image)
    [best], top = predict(grown, file), predict(grown, file, top=9)
    assert top[0] == best and sum(a.confidence for a in top) == pytest.approx(1) and len(top) == 5
    for array in (grey, grey / 255, np.stack([grey] * 3, 2)[None]):
        assert predict(grown, array)[0][1:] == best[1:]
    noise = np.random.default_rng(0).integers(0, 256, (20, 28, 28, 3))
    # To this tiny network noise is only a little stranger than a digit, so a few get through.
    assert sum(not a.label for a in predict(grown, noise, unknown=True)) >= 15
    assert sum(bool(a.label) for a in predict(grown, digits / "new", unknown=True)) >= 25
    with pytest.raises(InputError, match="height, width"):
        predict(grown, np.zeros((3, 28, 28)))


def test_names_stay_text_in_the_page_and_the_csv(grown, digits, tmp_path, capsys):
    name, photos, page = '=<script>"&', tmp_path / "photos", tmp_path / "page.html"
    shutil.copytree(digits / "new/1", photos / name)
    assert main(["classes", str(grown), "--rename", "0", name]) == 0
    assert main(["classes", str(grown)]) == 0
    assert '"\'=<script>""&",30,' in capsys.readouterr().out
    assert main(["evaluate", str(grown), str(photos), "--report", str(page), *OWN]) == 0
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page.read_text("utf-8"))
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert "script" not in dict(tags) and len(sources) == 6
    assert all(source.startswith("data:image/jpeg") for source in sources)


def changes(model, digits, learn):
    return {
        "learn": partial(learn, model, digits / "new"),
        "rename": partial(lifelong.rename_class, model, "0", "1"),
        "remove": partial(lifelong.remove_class, model, "0"),
        "undo": partial(lifelong.undo, model),
    }


@pytest.mark.parametrize("change", ["learn", "rename", "remove", "undo"])
def test_a_full_disk_leaves_the_folder_and_its_undo(change, grown, digits, learn, contents):
    before, write = contents(grown), Path.write_bytes

    def full(path, data):
        write(path, data[:10] if grown in path.parents else data)
        if grown in path.parents:
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", full)
        changes(grown, digits, learn)[change]()
    assert contents(grown) == before and lifelong.undo(grown) == "learning 60 photos"


@forks
@pytest.mark.parametrize("change", ["learn", "remove", "undo"])
def test_a_kill_leaves_the_classes_as_they_were(change, grown, digits, learn):
    def killed():
        rename = Path.replace
        Path.replace = lambda a, b: (
            os.kill(os.getpid(), signal.SIGKILL) if grown == a.parent else rename(a, b)
        )
        changes(grown, digits, learn)[change]()

    before = (grown / "classes.safetensors").read_bytes()
    assert in_processes(killed) == [-signal.SIGKILL]
    assert (grown / "classes.safetensors").read_bytes() == before
    lifelong.remove_class(grown, "0")
    assert len(lifelong.history(grown)) == 3
    assert not list(grown.rglob("*.partial"))


def test_bad_input_is_named(grown, model, digits, learn, predict):
    for attempt, cause in [
        (partial(lifelong.remove_class, grown, "9"), "Unknown class"),
        (partial(lifelong.remove_class, model, "0"), "belongs to the task 'low'"),
        (partial(lifelong.rename_class, grown, "0", " "), "not empty"),
        (partial(lifelong.move, grown, digits / "new/0", "1"), "has not learned"),
        (partial(learn, grown, digits / "new", epochs=1), "epochs is for a task"),
        (partial(learn, grown, digits / "new", replace=True), "--replace is for a task"),
        (partial(evaluate, grown, digits / "new", report=grown / "model.json"), "ends in .html"),
        (partial(predict, grown, digits / "new", top=0), "top=0"),
    ]:
        with pytest.raises(InputError, match=cause):
            attempt()
    file = grown / "classes.safetensors"
    file.write_bytes(file.read_bytes()[:-99] + bytes(99))
    with pytest.raises(InputError, match="classes.safetensors is damaged"):
        predict(grown, digits / "new")
