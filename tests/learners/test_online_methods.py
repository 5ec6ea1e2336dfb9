"""What defines ER-ACE, GDumb, SCR, generative replay, DualNet, EFT and WSN."""

import math

import pytest
import torch
import torch.nn.functional as F

from clnb.learners.ctn.dualnet import barlow_twins
from clnb.learners.replay.scr import contrastive_loss
from clnb.memories import Memory
from clnb.models import evaluating
from tests.support import begun, changed, needs, scores, snapshot, tiny, trained


def among_all(**defaults):
    return tiny(**defaults).configure(scenario="class")


def test_er_ace_leaves_absent_classes_to_the_replayed_samples():
    learner, batches = begun("er_ace", among_all())
    bias = learner.net.heads.bias
    [alone] = torch.autograd.grad(learner.loss(batches[0], None), bias)
    [replaying] = torch.autograd.grad(learner.loss(batches[0], learner.recall(10)), bias)
    assert not alone[0, :2].any() and alone[0, 2:].all() and replaying.all()


def test_gdumb_answers_from_its_memory_alone():
    learner = trained("gdumb", among_all(), passes=2)
    before = snapshot(learner)
    for weight in learner.parameters():
        weight.data.normal_()
    learner.prepare_to_answer()
    assert not changed(before, learner)
    learner.observe(next(iter(among_all()[2])))
    assert not any(name.startswith("net") for name in changed(before, learner))


def test_scr_has_the_contrastive_loss_and_answers_by_the_memorys_means():
    z, y = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]]), torch.tensor([0, 0, 1, 1])
    loss = contrastive_loss(z, y[:, None] == y, 0.5)
    assert float(loss) == pytest.approx(math.log(1 + 2 * math.exp(-2)))
    learner, x = trained("scr", among_all()), among_all().test(0).images / 255
    stored = learner.episodic.read()
    with evaluating(learner):
        features = F.normalize(learner.net.backbone(stored.x))
        means = F.normalize(torch.stack([features[stored.y == c].mean(0) for c in range(6)]))
        nearest = torch.cdist(F.normalize(learner.net.backbone(x)), means).argmin(1)
    assert learner.predict(x) == nearest.tolist()


def test_generative_replay_remembers_with_no_stored_image():
    bench = among_all(tasks=((0, 1), (2, 3)), per_class=100, epochs=15, batch_size=32, lr=0.1)
    learner, forgetful = trained("dgr", bench), trained("finetune", bench)
    assert not any(isinstance(part, Memory) for part in learner.modules())
    assert set(learner.dream(50).y.argmax(1).tolist()) == {0, 1}
    test = bench.test(0)
    right = [
        (torch.tensor(m.predict(test.images)) == test.labels).float().mean()
        for m in (learner, forgetful)
    ]
    assert right[0] > 0.7 and right[1] < 0.2


def test_dualnets_slow_step_needs_no_label_and_its_fast_network_scales_the_maps():
    learner, batches = begun("dualnet", tiny(per_class=4), 0, **needs("dualnet"))
    before = snapshot(learner)
    learner.slow_step(batches[0].x)
    moved = {name.rsplit(".")[name.startswith("net")] for name in changed(before, learner)}
    assert moved == {"backbone", "projector"}
    learner.fast[-1][1].weight.data.zero_()
    assert torch.equal(scores(learner, tiny(), 0)[3], learner.net.heads.bias[0])
    z = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    assert barlow_twins(z, z) < 1e-6 and float(barlow_twins(z, -z)) == pytest.approx(8, 1e-3)


@pytest.mark.parametrize("method", ["eft", "wsn"])
def test_a_later_task_changes_no_earlier_answer(method):
    bench = tiny(epochs=2, backbone="lenet_bn", weight_decay=0.01)
    learner = trained(method, bench, 1)
    before = scores(learner, bench, 0)
    learner.learn(bench[1])
    assert torch.equal(scores(learner, bench, 0), before)


def test_eft_gives_each_task_two_grouped_convolutions():
    learner = trained("eft", tiny(backbone="resnet32", per_class=2), 2)
    module = learner.net.network.stages[0][0].calibration[1]
    assert module.wide.weight.shape == (16, 8, 3, 3) and module.point.weight.shape == (16, 16, 1, 1)
    maps = torch.randn(2, 16, 4, 4)
    assert torch.equal(module(maps), module.point(maps) + module.wide(maps))


def test_wsn_uses_its_share_of_each_layer_and_trains_only_free_weights():
    learner = trained("wsn", tiny(epochs=3), 1, share=0.25)
    before = [kernel.detach().clone() for kernel in learner.kernels]
    learner.learn(tiny(epochs=3)[1])
    masks = learner.stored_masks(0), learner.stored_masks(1)
    for then, now, first, second in zip(before, learner.kernels, *masks, strict=True):
        assert float(first.float().mean()) == pytest.approx(0.25, abs=0.001)
        assert torch.equal(then[first], now[first]) and (then != now).any()
        assert (first & second).any() and (second & ~first).any()
