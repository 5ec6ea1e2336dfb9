import shutil
from collections import Counter

import pytest
import torch
from PIL import Image

from clnb import InputError, lifelong
from clnb.lifelong import measure
from clnb.lifelong.new_task import _choose
from clnb.lifelong.samples import tiny_network, write_digits
from clnb.lifelong.task import Task, calibrated
from clnb.models.discriminant import Cloud


def test_tasks_are_learned_and_told_apart(model, digits, predict):
    answers = predict(model, digits / "new")
    right = [answer for answer in answers if f"/{answer.label}/" in answer.path]
    assert len(answers) == 30 and len(right) >= 24
    assert all(answer.task == ("low" if answer.label < "5" else "high") for answer in answers)
    for answer in answers[::7]:
        [given] = predict(model, answer.path, answer.task)
        assert given.label == answer.label and given.confidence >= answer.confidence


def test_old_answers_survive_adding_replacing_and_removing(model, digits, learn, predict):
    before = predict(model, digits / "new", "low")
    learn(model, digits / "low", "same labels", keep="calibration", seed=1)
    learn(model, digits / "new", "high", replace=True)
    assert [task.name for task in lifelong.tasks(model)] == ["low", "high", "same labels"]
    assert predict(model, digits / "new", "same labels") != before
    lifelong.remove(model, "high")
    assert predict(model, digits / "new", "low") == before
    assert {answer.task for answer in predict(model, digits / "new")} <= {"low", "same labels"}


def test_an_open_model_follows_its_folder(model, digits, learn):
    opened = lifelong.Model(model, tiny_network)
    assert {a.label for a in opened.predict(digits / "new", "high")} == {"6", "7"}
    learn(model, digits / "low", "high", replace=True)
    assert {a.label for a in opened.predict(digits / "new", "high")} == {"0", "1", "2"}


def test_an_answer_depends_on_neither_batch_nor_threads(model, digits):
    opened = lifelong.Model(model, tiny_network)
    together = opened.predict(digits / "new")
    assert [opened.predict(answer.path)[0] for answer in together] == together
    with Image.open(together[0].path) as image:
        assert opened.predict(image)[0][1:] == together[0][1:]
    torch.set_num_threads(3)
    try:
        assert opened.predict(digits / "new") == together
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)


def test_calibration_starts_as_the_identity_and_then_learns(model):
    opened = lifelong.Model(model, tiny_network).network("low")
    started, _ = opened.base.stages(255 * torch.rand(3, 3, 28, 28))
    assert torch.equal(calibrated(opened.base.late)(started), opened.base.late(started))
    stored = opened.tasks[0].tensors()
    fresh = calibrated(opened.base.late).task_modules(0).state_dict(prefix="calibration.")
    assert len(fresh) == 4 and not any(torch.equal(stored[name], fresh[name]) for name in fresh)


def test_calibration_is_kept_only_if_it_is_better():
    cloud = Cloud.around(torch.ones(2, 3), torch.eye(3))
    task = Task(torch.ones(2, 3), torch.ones(2), cloud)
    broken = Task(torch.full((2, 3), torch.nan), torch.ones(2), cloud)

    def kept(score, candidate=task):
        candidates = {"linear": task, "calibration": candidate}
        return _choose(candidates, {"linear": 80, "calibration": score}, lifelong.Settings())

    assert [kept(79), kept(80), kept(81)] == ["linear", "linear", "calibration"]
    assert kept(81, broken) == "linear"


def test_the_report(tmp_path, digits, learn):
    photos = shutil.copytree(digits / "low", tmp_path / "photos")
    write_digits(photos, [7], 1)
    (photos / "1" / "cut.png").write_bytes(b"\x89PNG")
    with pytest.warns(UserWarning, match=r"Few photos of '7' \(1\)"):
        report = learn(tmp_path / "model", photos, "t")
    assert report.photos == {"0": 30, "1": 30, "2": 30, "7": 1}
    for pairs in report.answers.values():
        assert Counter(true for true, _ in pairs.elements()) == {"0": 6, "1": 6, "2": 6}
    assert report.accuracy() == pytest.approx(100 - sum(c[2] for c in report.confusions) / 0.18)
    assert report.task_bytes == next((tmp_path / "model/tasks").iterdir()).stat().st_size
    for part in ("linear head", "cut.png", f"{report.task_bytes:,} bytes"):
        assert part in str(report)


def test_copies_of_a_photo_are_never_held_out_against_it(tmp_path, learn):
    photos = write_digits(tmp_path / "photos", (0, 1), 1)
    for file in list(photos.glob("*/*.png")):
        for number in range(9):
            shutil.copy(file, file.with_name(f"copy {number}.png"))
    assert learn(tmp_path / "model", photos, "t").accuracy() is None


def test_a_seed_gives_the_same_task_again(tmp_path, digits, learn, predict, model):
    learn(tmp_path / "again", digits / "low", "low", keep="calibration")
    assert predict(tmp_path / "again", digits / "new") == predict(model, digits / "new", "low")


def test_a_class_with_no_readable_photo(tmp_path, learn):
    photos = write_digits(tmp_path / "photos", (0, 1), 1)
    (photos / "1" / "00000.png").write_text("<html>")
    with pytest.raises(InputError, match="No photo of the class '1'"):
        learn(tmp_path / "model", photos, "t")
    assert not (tmp_path / "model").exists()


def test_fifty_tasks_in_one_folder():
    record = measure.many_tasks(50)
    assert record["tasks"] == record["unchanged"] == 50 and record["inferred_answers_agree"]


def test_held_out_photos_are_learned_in_the_end(tmp_path, digits, learn, predict):
    for name, holdout in (("some", 0.5), ("none", 0)):
        learn(tmp_path / name, digits / "low", "t", holdout=holdout, keep="linear")
    assert predict(tmp_path / "some", digits / "new") == predict(tmp_path / "none", digits / "new")


def test_calibration_is_tried_only_where_the_head_is_often_wrong(tmp_path, learn):
    easy, hard = (write_digits(tmp_path / str(d), d, 40) for d in ((0, 1), (3, 4, 5, 8, 9)))
    assert list(learn(tmp_path / "model", easy, "easy").answers) == ["linear"]
    assert list(learn(tmp_path / "model", hard, "hard").answers) == ["linear", "calibration"]


def test_replacing_names_the_classes_it_loses_and_can_be_undone(model, digits, learn, contents):
    before = contents(model)
    with pytest.warns(UserWarning, match="loses its classes '0', '1', '2'"):
        learn(model, digits / "high", "low", replace=True)
    assert "low" in lifelong.undo(model) and contents(model) == before
