import pytest
import torch
from torch import nn

import clnb
from clnb.metrics import parameters
from clnb.models import BACKBONES, Controller, Frozen, Heads, Network, make_backbone
from tests.support import changed, snapshot, tiny


def classifier(name, shape, classes, stem="plain"):
    net = Network(make_backbone(name, shape, stem), shared_head=True)
    net.grow(classes)
    return net


def controller(net, embedding, tasks):
    made = Controller(net.backbone.widths, embedding)
    for _ in range(tasks):
        made.grow()
    return made


def test_ctn_table_4():
    mlp = classifier("mlp", (1, 28, 28), 10)
    assert (parameters(mlp), parameters(controller(mlp, 16, 20))) == (269_322, 17_728)
    slim = classifier("resnet18_slim", (3, 32, 32), 15, "maxpool")
    assert (parameters(slim), parameters(controller(slim, 64, 3))) == (1_095_555, 20_992)
    assert parameters(classifier("resnet18", (3, 84, 84), 50, "imagenet")) == 11_202_162


@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 21, 34)])
def test_every_backbone_trains_on_a_single_image_of_any_shape(name, shape):
    backbone = make_backbone(name, shape, "maxpool")
    features = backbone(torch.rand(1, *shape))
    (features @ torch.ones(backbone.width, requires_grad=True)).backward()
    assert features.shape == (1, backbone.width) and features.isfinite().all()


def test_resnet32_has_31_layers_of_3x3_convolutions():
    layers = make_backbone("resnet32", (3, 32, 32)).modules()
    assert sum(getattr(layer, "kernel_size", None) == (3, 3) for layer in layers) == 31


def test_uneven_heads_each_answer_for_their_own_task():
    heads = Heads(6)
    for classes in (3, 2, 4):
        before = heads.weight.detach().clone()
        heads.grow(classes)
        assert torch.equal(heads.weight[: len(before), : before.shape[1]], before)
    features = torch.randn(3, 6)
    logits = heads(features, torch.arange(3))
    assert (logits.softmax(1) > 0).sum(1).tolist() == [3, 2, 4]
    torch.testing.assert_close(logits[1, :2], heads.weight[1, :2] @ features[1] + heads.bias[1, :2])


def test_a_teacher_stays_as_it_was():
    teacher = Frozen(make_backbone("lenet_bn", (1, 8, 8))).train()
    before = snapshot(teacher)
    assert not teacher(torch.rand(4, 1, 8, 8)).requires_grad
    assert not changed(before, teacher)


def own_cnn():
    return nn.Sequential(nn.Conv2d(1, 6, 3), nn.BatchNorm2d(6), nn.ReLU())


@pytest.mark.parametrize("method", ["er", "ctn", "ccll"])
@pytest.mark.parametrize("backbone", [own_cnn, own_cnn(), f"{__file__}:own_cnn"])
def test_a_users_backbone(method, backbone, tmp_path):
    result = clnb.run(method, tiny(), backbone=backbone, checkpoint=tmp_path / "checkpoint")
    assert result.learner.predict(tiny().test(1).images[0], task=1)[0] in (2, 3)
    clnb.save(result.learner, tmp_path / "saved")
    with pytest.raises(clnb.InputError, match="pass it as backbone="):
        clnb.load(tmp_path / "saved")
    assert not changed(
        snapshot(result.learner), clnb.load(tmp_path / "saved", backbone=backbone, device="cpu")
    )


@pytest.mark.parametrize(
    ("backbone", "cause"),
    [(lambda: nn.Conv2d(3, 4, 1), "fails on images"), (lambda: nn.Flatten(2), "must return")],
)
def test_an_unfit_backbone_is_refused(backbone, cause):
    with pytest.raises(clnb.InputError, match=cause):
        clnb.run("er", tiny(), backbone=backbone)
