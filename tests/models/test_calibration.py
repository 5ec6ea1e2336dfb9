import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models.resnet import BasicBlock, ResNet

import clnb
from clnb.metrics import parameters
from clnb.models import Calibration, make_backbone
from tests.support import changed, snapshot


@pytest.mark.parametrize("alpha", [1, 2, 4, 8])
def test_ccll_table_3_growth(alpha):
    model = clnb.calibrate(make_backbone("resnet18", (3, 32, 32)), alpha, norm="frozen")
    assert parameters(model.task_modules(0)) == (9 * alpha + 3) * 4800


def test_a_group_size_that_does_not_divide_the_channels_is_lowered():
    assert Calibration(50, alpha=8).spatial.weight.shape == (50, 5, 3, 3)


def train(model, x):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.01)
    for _ in range(2):
        optimizer.zero_grad()
        F.cross_entropy(model.train()(x), torch.tensor([0, 1, 0, 1])).backward()
        optimizer.step()
    return model.eval()(x)


@pytest.mark.parametrize("norm", ["per_task", "statistics", "frozen"])
def test_any_cnn_learns_a_second_task_and_keeps_the_first(norm):
    torch.manual_seed(0)
    cnn = ResNet(BasicBlock, [1, 1, 1, 1], num_classes=2)
    original, x = snapshot(cnn), torch.rand(4, 3, 16, 16)
    model = clnb.calibrate(cnn, head="fc", norm=norm)
    first = train(model, x)
    assert model.add_task(classes=5) == 1
    start = snapshot(model.task_modules(1))
    assert train(model, 1 - x).shape == (4, 5)
    assert changed(start, model.task_modules(1))
    assert torch.equal(model(x, task=0), first)
    assert not changed(original, cnn)


def test_bad_input_names_its_cause():
    cnn = nn.Sequential(nn.Conv2d(1, 2, 1))
    with pytest.raises(clnb.InputError, match="alpha=0"):
        clnb.calibrate(cnn, alpha=0)
    with pytest.raises(clnb.InputError, match="no Conv2d"):
        clnb.calibrate(nn.Sequential(nn.Linear(2, 2)))
    with pytest.raises(clnb.InputError, match="no task 3"):
        clnb.calibrate(cnn)(torch.ones(2, 1, 2, 2), task=3)


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (4, 2)])
def test_a_new_module_treats_all_samples_alike_and_can_learn(alpha, beta):
    module, maps = Calibration(8, alpha, beta), torch.randn(6, 8, 5, 5) + torch.randn(6, 8, 1, 1)
    torch.testing.assert_close(module(maps), maps / 2)
    module(maps).square().sum().backward()
    assert module.spatial.weight.grad.all() and module.gate_norm.weight.grad.all()
    assert Calibration(8, init="random").channel_weights(maps).std() > 0.1
