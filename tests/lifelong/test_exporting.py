import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from clnb import lifelong
from clnb.lifelong.samples import tiny_network


@pytest.mark.parametrize("task", ["low", None])
def test_onnx_runtime_gives_the_same_answers(model, digits, learn, tmp_path, task):
    learn(model, digits / "high", "七", keep="calibration", seed=1)
    file = lifelong.export(model, tmp_path / "a.onnx", task, backbone=tiny_network)
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    sizes = [(28, 28), (9, 13), (301, 97), (20, 64)]
    files = sorted((digits / "new").glob("*/*.png"))
    images = [Image.open(f).convert("RGB").resize(sizes[n % 4]) for n, f in enumerate(files)]
    for shape in ((75, 50, 3), (28, 11, 3), (29, 11, 3), (1, 1, 3), (2, 3, 3)):
        images.append(Image.fromarray(np.random.default_rng(0).integers(0, 256, shape, np.uint8)))
    answers = lifelong.predict(model, images, task, backbone=tiny_network)
    for image, answer in zip(images, answers, strict=True):
        said, label, confidence, all_classes, _ = session.run(None, {"image": np.asarray(image)})
        assert [said[0], label[0]] == [answer.task, answer.label] == classes[all_classes.argmax()]
        assert confidence[0] == pytest.approx(answer.confidence, abs=1e-4)
    assert (
        len({answer.task for answer in answers}) == 1
        if task
        else len({a.task for a in answers}) > 1
    )
    assert file.stat().st_size < 1.6 * (model / "base.safetensors").stat().st_size
    assert b"lifelong" not in file.read_bytes()  # no path of the machine that made it


def test_a_batch_goes_through_the_classifier_and_the_tasks(model, digits, learn, tmp_path):
    learn(model, digits / "high")
    file = lifelong.export(model, tmp_path / "a.onnx", backbone=tiny_network, batch=True)
    session, files = onnxruntime.InferenceSession(file), sorted((digits / "new").glob("*/*.png"))
    photos = np.stack([np.asarray(Image.open(f).convert("RGB")) for f in files])
    photos[0] = 255
    opened = lifelong.Model(model, tiny_network)
    answers, wary = opened.predict(photos), opened.predict(photos, unknown=True)
    for count in (1, 30):
        _, labels, confidence, _, unknown = session.run(None, {"image": photos[:count]})
        assert list(labels) == [a.label for a in answers[:count]]
        assert list(confidence) == pytest.approx([a.confidence for a in answers[:count]], abs=1e-3)
        assert list(unknown) == [not a.label for a in wary[:count]]


def test_the_manuals_recipe_gives_the_answer_of_predict(grown, digits, tmp_path, monkeypatch):
    manual = Path(__file__).parents[2].joinpath("book/reference/photos.md").read_text("utf-8")
    recipe = re.search(r"## ONNX.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    lifelong.export(grown, "model.onnx", backbone=tiny_network)
    grey = np.asarray(Image.open(digits / "new/7/00000.png"))
    noise = np.random.default_rng(0).integers(0, 256, (28, 28, 3), np.uint8)
    deep, ink = grey.astype(np.uint16), np.dstack([grey * 0, 255 - grey])
    declined = []
    for pixels in (deep * 257, deep * 16, ink, noise):
        Image.fromarray(pixels).save("rose.png")
        exec(recipe, ran := {})
        [answer] = lifelong.predict(grown, "rose.png", backbone=tiny_network, exact=True)
        assert (ran["label"][0], ran["unknown"][0]) == (answer.label, answer.novelty > 1)
        assert ran["confidence"][0] == pytest.approx(answer.confidence, abs=1e-4)
        declined.append(ran["unknown"][0])
    assert declined == [False, False, False, True]
