import json
import sys

import pytest
import timm
import torch
from safetensors.torch import save_model
from torch import nn

from clnb import InputError, lifelong
from clnb.lifelong import backbones
from clnb.lifelong.base import Base
from clnb.lifelong.samples import tiny_network


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", refuse)


@pytest.mark.parametrize(
    ("name", "first_late"), [("test_resnet.r160_in1k", "layer3.0"), ("test_vit", "blocks.4")]
)
def test_a_timm_network_from_a_file_opens_offline(tmp_path, digits, name, first_late):
    weights, model = tmp_path / "w.safetensors", tmp_path / "model"
    save_model(timm.create_model(name), weights)
    options = {"backbone": name, "weights": weights, "size": 32, "epochs": 1}
    lifelong.learn(model, digits / "high", "a", keep="calibration", **options)
    lifelong.learn(model, digits / "high", "b", keep="linear", **options)
    weights.unlink()
    opened = lifelong.Model(model)
    assert opened.info.late[0] == first_late
    assert {answer.label for answer in opened.predict(digits / "new", "a")} == {"6", "7"}


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext", "test_efficientnet"])
def test_the_stages_compute_what_the_network_does(name):
    network = timm.create_model(name, num_classes=0, **{"img_size": 32} if "vit" in name else {})
    base = Base.new(network, None, lifelong.Settings(size=32, mean=(0, 0, 0), std=(1, 1, 1)))
    pixels = 255 * torch.rand(2, 3, 32, 32)
    assert base.info.early
    torch.testing.assert_close(base(pixels), network.eval()(pixels / 255))


def test_the_8_bit_file_answers_alone_and_as_the_network_does(tmp_path, digits, monkeypatch):
    weights, model = tmp_path / "w.safetensors", tmp_path / "model"
    torch.manual_seed(0)
    save_model(timm.create_model("test_vit"), weights)
    lifelong.learn(model, digits / "high", backbone="test_vit", weights=weights, size=32)
    monkeypatch.setattr(backbones, "QUANTISED", {"test_vit"})
    lifelong.learn(model, digits / "low")  # a folder that lacks the file gains it
    exact = lifelong.predict(model, digits / "new", exact=True)
    (model / "base.safetensors").unlink()
    quick = lifelong.predict(model, digits / "new")
    assert sum(a.label == b.label for a, b in zip(quick, exact, strict=True)) >= 28
    (model / "encoder.onnx").write_bytes(b"")
    with pytest.raises(InputError, match="encoder.onnx is damaged"):
        lifelong.Model(model)


def test_a_network_that_is_not_a_row_is_calibrated_whole(tmp_path, digits):
    class Branches(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = nn.Conv2d(3, 4, 5, 4), nn.Conv2d(3, 4, 5, 4)

        def forward(self, x):
            return self.left(x).relu() * self.right(x)

    lifelong.learn(tmp_path, digits / "high", "t", backbone=Branches, size=28, keep="calibration")
    opened = lifelong.Model(tmp_path, Branches)
    assert opened.info.early == [] and len(opened.predict(digits / "new")) == 30


@pytest.mark.parametrize("backbone", [None, "test_resnet.r160_in1k"])
def test_no_network_says_what_to_do(tmp_path, digits, backbone):
    with pytest.raises(InputError, match="Cannot download.*huggingface.co.*--weights"):
        lifelong.learn(tmp_path / "model", digits / "high", "t", backbone=backbone)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backbone": "resnet81"}, "Unknown backbone"),
        ({"backbone": "resnet18.no_such_tag"}, "Unknown backbone"),
        ({"backbone": tiny_network, "weights": "w.pt"}, "not a .safetensors"),
        ({"backbone": tiny_network, "size": 64}, "fails on an input"),
        ({"backbone": list}, "must be a torch module"),
        ({"size": 100}, "multiple of 14"),
        ({"epoch": 1}, "Did you mean 'epochs'"),
    ],
)
def test_bad_backbones_and_settings(tmp_path, digits, options, cause):
    with pytest.raises(InputError, match=cause):
        lifelong.learn(tmp_path / "model", digits / "high", "t", **options)


def test_the_first_task_fixes_the_base(model, digits, learn, tmp_path):
    other = tiny_network()
    nn.init.zeros_(other[0].bias)
    save_model(other, tmp_path / "w.safetensors")
    changes = {
        "has the backbone": {"backbone": "resnet18"},
        "has size=28": {"size": 56},
        "other weights": {"weights": tmp_path / "w.safetensors"},
    }
    for cause, change in changes.items():
        with pytest.raises(InputError, match=cause):
            learn(model, digits / "high", "t", **change)


def test_changed_code_is_noticed(model):
    changed = tiny_network()
    changed[1] = nn.Tanh()
    with pytest.raises(InputError, match="no longer computes"):
        lifelong.Model(model, changed)


def test_a_folder_names_no_code_to_run(model):
    with pytest.raises(InputError, match="Pass it again"):
        lifelong.Model(model)
    facts = json.loads((model / "model.json").read_text())
    facts["backbone"] = "clnb.lifelong.samples:tiny_network"
    (model / "model.json").write_text(json.dumps(facts))
    with pytest.raises(InputError, match="Unknown backbone"):
        lifelong.Model(model)


def test_a_missing_extra_is_named(model, digits, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match="`photos` extra"):
        lifelong.learn(model.with_name("new"), digits / "high", "t")
    with pytest.raises(InputError, match="`photos` extra"):
        lifelong.export(model, model.with_name("a.onnx"))
