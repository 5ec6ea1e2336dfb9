"""`ccll_plus` keeps CCLL's promises, and each change does what it says."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import clnb
from clnb.data import Augmentation, TaskSpec
from clnb.learners import CCLLPlus
from clnb.metrics import parameters
from clnb.models import evaluating
from clnb.models.low_rank import CorrectedConv, LowRank
from tests.support import changed, check_old_scores_stay, snapshot, tiny, trained

HARSH = {"weight_decay": 0.05, "momentum": 0.9}
AS_CCLL = {"rank": 0, "spatial": True, "channel": True, "optimiser": "sgd", "schedule": "steps"}


def small():
    first = [nn.Conv2d(1, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU()]
    return nn.Sequential(*first, nn.Conv2d(8, 8, (3, 2), 2, 1, groups=2), nn.BatchNorm2d(8))


def corrected(learner):
    return [layer for layer in learner.modules() if isinstance(layer, CorrectedConv)]


@pytest.mark.parametrize("backbone", ["lenet_bn", "resnet18_slim"])
@pytest.mark.parametrize("more", [{}, {"spatial": True, "start": "scratch", "train_base": False}])
def test_old_logits_never_change_even_across_saving(backbone, more, tmp_path):
    bench = tiny(epochs=2)
    check_old_scores_stay(CCLLPlus(bench, backbone=backbone, **HARSH | more), bench, tmp_path)


def test_a_later_task_changes_each_kernel_by_a_matrix_of_low_rank_and_leaves_the_base():
    bench = tiny(epochs=2)
    learner = trained("ccll_plus", bench, 1, backbone=small, rank=2, **HARSH)
    before = snapshot(learner)
    learner.learn(bench[1])
    assert not changed(before, learner)
    for layer in corrected(learner):
        conv, (first, second) = layer.conv, layer.corrections
        change = second(conv.weight) - conv.weight
        assert torch.linalg.matrix_rank(change.transpose(1, 2).flatten(2).flatten(0, 1), 1e-6) == 2
        assert not torch.equal(first.left, second.left)
        x = torch.randn(3, conv.in_channels, 8, 8)
        geometry = (conv.stride, conv.padding, conv.dilation, conv.groups)
        torch.testing.assert_close(
            layer(x), F.conv2d(x, conv.weight + change, conv.bias, *geometry)
        )


def test_a_correction_starts_at_zero_or_as_the_previous_tasks():
    conv = nn.Conv2d(3, 4, 3)
    assert torch.equal(LowRank(conv, 2)(conv.weight), conv.weight)
    for start in ("previous", "scratch"):
        learner = trained("ccll_plus", tiny(), 1, backbone=small, start=start)
        learner.grow(tiny()[1].spec)
        first, second = corrected(learner)[0].corrections
        assert first.left.any()
        assert torch.equal(second.left, first.left * (start == "previous"))


def test_a_task_adds_at_most_two_percent_to_resnet18():
    learner = CCLLPlus(clnb.data.find_benchmark("cifar100_10").protocol)
    base, sizes = parameters(learner.make_backbone()), []
    for index in range(2):
        learner.grow(TaskSpec(index, list(range(10)), list(range(10))))
        sizes.append(parameters(learner))
    assert 0.01 < (sizes[1] - sizes[0]) / base <= 0.02


def test_with_every_change_undone_it_is_ccll():
    shared = {"backbone": small, "lr": 0.01, "milestones": (0.5,)} | HARSH
    before = snapshot(trained("ccll", tiny(epochs=2), 2, **shared))
    assert not changed(before, trained("ccll_plus", tiny(epochs=2), 2, **shared | AS_CCLL))
    for name, value in {"rank": 1, "optimiser": "adam", "schedule": "one_cycle"}.items():
        learner = trained("ccll_plus", tiny(epochs=2), 2, **shared | AS_CCLL | {name: value})
        assert "heads.1.weight" in changed(before, learner), name


def test_the_rate_rises_and_then_falls_towards_zero():
    factors = [CCLLPlus(tiny()).rate_factor(epoch, 50) for epoch in range(50)]
    assert factors[:10] == sorted(factors[:10]) and factors[10:] == sorted(factors[10:])[::-1]
    assert 0 < factors[-1] < factors[0] < 0.1 and 0.95 < max(factors) <= 1


def test_an_image_and_its_mirror_agree_only_where_training_mirrors():
    learner, x = trained("ccll_plus", tiny(), 1, backbone=small), tiny().test(0).images / 255
    mirroring = deepcopy(learner)
    mirroring.protocol = replace(learner.protocol, augmentation=Augmentation(flip=True))
    with evaluating(learner), evaluating(mirroring):
        assert not torch.allclose(learner.scores(x, 0), learner.scores(x.flip(3), 0))
        torch.testing.assert_close(mirroring.scores(x, 0), mirroring.scores(x.flip(3), 0))
