"""Released folders must give their answers for ever. Never rewrite `format_1/` or `format_2/`.

The first is of commit c7ca924, and the second of bc91fdd.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file
from torch import nn

from clnb import lifelong
from clnb.lifelong.samples import write_digits

STORED = Path(__file__).with_name("format_1")
GROWN = Path(__file__).with_name("format_2")


def network():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, 2), nn.ReLU(), nn.Conv2d(4, 4, 3, 2), nn.Flatten(), nn.Linear(36, 8)
    )


def images():
    sizes = [(16, 16), (40, 23), (7, 9), (28, 28)]
    ramps = [np.arange(h * w * 3).reshape(h, w, 3) * (h + 2) % 256 for h, w in sizes]
    return [Image.fromarray(ramp.astype(np.uint8)) for ramp in ramps]


@pytest.mark.parametrize("task", ["calibrated", "linear", None])
def test_the_stored_answers(task):
    """Up to rounding, which differs between processors."""
    expected = json.loads((STORED / "answers.json").read_text())[task or "inferred"]
    answers = lifelong.predict(STORED, images(), task, backbone=network)
    if task is None:  # the stored confidence left out the doubt about the task
        assert [list(a[1:3]) for a in answers] == [row[:2] for row in expected]
        assert all(a.confidence < row[2] for a, row in zip(answers, expected, strict=True))
    else:
        assert [[*a[1:3], pytest.approx(a.confidence, abs=1e-5)] for a in answers] == expected


def test_a_released_folder_grows_and_keeps_its_answers(tmp_path, digits):
    folder = shutil.copytree(STORED, tmp_path / "model")
    before = lifelong.predict(folder, images(), "calibrated", backbone=network)
    lifelong.learn(folder, digits / "high", backbone=network)
    assert lifelong.predict(folder, images(), "calibrated", backbone=network) == before
    everything = lifelong.predict(folder, images()[0], backbone=network, top=99)
    assert {a.task for a in everything} == {"", "calibrated"}  # its 6 and 7 are the linear task's
    assert sum(a.confidence for a in everything) == pytest.approx(1, abs=1e-3)


def test_a_released_folder_goes_on_enlarging_bilinearly(tmp_path, digits):
    folder, small = shutil.copytree(STORED, tmp_path / "model"), images()[2]
    [before] = lifelong.predict(folder, small, "calibrated", backbone=network)
    lifelong.learn(folder, digits / "high", backbone=network)
    lifelong.learn(tmp_path / "new", digits / "high", backbone=network, size=16)
    old, new = (lifelong.Model(path, network).info for path in (folder, tmp_path / "new"))
    assert (old.enlarging, new.enlarging) == ("bilinear", "bicubic")
    assert old.model_copy(update={"enlarging": "bicubic"}).identity != old.identity
    file = lifelong.export(folder, tmp_path / "a.onnx", "calibrated", backbone=network)
    [said] = onnxruntime.InferenceSession(file).run(["confidence"], {"image": np.asarray(small)})
    assert said[0] == pytest.approx(before.confidence, abs=1e-5)


def test_the_arithmetic_of_format_1_to_the_last_bit():
    base = load_file(STORED / "base.safetensors")
    task = load_file(next(STORED.glob("tasks/calibrated-*")))
    base, task = ({n: t.clone() for n, t in tensors.items()} for tensors in (base, task))
    mean, std = (255 * torch.tensor(v).view(3, 1, 1) for v in ([0.5, 0.4, 0.3], [0.2, 0.3, 0.4]))
    for image in images():
        bands = [b.convert("F").resize((16, 16), Image.Resampling.BILINEAR) for b in image.split()]
        x = (torch.tensor(np.stack(bands))[None] - mean) / std
        x = F.conv2d(x, base["0.weight"], base["0.bias"], 2).relu()
        x = F.conv2d(x, base["2.weight"], base["2.bias"], 2)
        x = x + F.conv2d(x, task["calibration.0.spatial"], padding=1, groups=4)
        gate = x.mean((2, 3), keepdim=True) * task["calibration.0.gate"]
        x = x * (2 * (gate + task["calibration.0.bias"]).sigmoid())
        x = F.linear(x.flatten(1), base["4.weight"], base["4.bias"]) * task["calibration.1.scale"]
        confidence = F.linear(x, task["weight"], task["bias"])[0].softmax(0).max().item()
        [answer] = lifelong.predict(STORED, image, "calibrated", backbone=network)
        assert answer.confidence == confidence


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("classes", {"top": 3}),
        ("classes, unknown", {"unknown": True}),
        ("task", {"task": "corrected"}),
        ("both", {"top": 2}),
        ("both, unknown", {"unknown": True}),
    ],
)
def test_the_stored_answers_of_a_classifier_beside_a_task(tmp_path, case, options):
    stored = json.loads((GROWN / "answers.json").read_text())
    folder = shutil.copytree(GROWN, tmp_path / "model")
    if case.startswith("classes"):
        shutil.rmtree(folder / "tasks")
        assert [list(info) for info in lifelong.classes(folder)] == stored["listed"]
    new = write_digits(tmp_path / "new", (0, 1, 2, 6, 7), 2, test=True)
    answers = lifelong.predict(folder, new, backbone=network, **options)
    assert [[*a[1:3], pytest.approx(a.confidence, abs=1e-4)] for a in answers] == stored[case]


def test_a_released_classifier_is_corrected_and_grows(tmp_path, digits):
    folder = shutil.copytree(GROWN, tmp_path / "model")
    before = lifelong.predict(folder, images(), "corrected", backbone=network)
    lifelong.move(folder, digits / "low/0/00000.png", "1")
    week = lifelong.learn(folder, digits / "low", backbone=network)
    assert week.repeated == 35 and week.photos == {"0": 29, "1": 31, "2": 30}
    assert all(member.name for member in lifelong.members(folder, "2"))
    assert lifelong.predict(folder, images(), "corrected", backbone=network) == before
    assert "lists no photos" in str(lifelong.evaluate(folder, digits / "new", backbone=network))
