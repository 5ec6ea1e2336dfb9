"""`ctn_plus` and `er_plus`: each ingredient does what it says, and can be turned off."""

import pytest
import torch
from torch import nn

import clnb
from clnb.data import Batch
from clnb.learners.parts.plus import PHOTOS
from clnb.metrics import stored_bytes
from clnb.models import evaluating
from tests.support import begun, changed, snapshot, tiny, trained

SGD = {"lr": 0.01}
OFF = {"average": 0, "fresh_statistics": False, "joint_statistics": False}


def small():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU())


@pytest.mark.parametrize(("method", "plain"), [("ctn_plus", "ctn"), ("er_plus", "er_distill")])
def test_with_no_ingredient_it_is_the_plain_method_and_each_one_changes_it(method, plain):
    def learned(method, **settings):
        return trained(method, tiny(), 2, backbone=small, updates=2, **SGD | settings)

    before = snapshot(learned(plain))
    assert not changed(before, learned(method, **OFF))
    on = {"optimiser": "adam", "average": 0.5, "fresh_statistics": True, "joint_statistics": True}
    for name, value in (on | {"shift": 1, "flip": True, "standardise": True}).items():
        assert "net.heads.weight" in changed(before, learned(method, **OFF | {name: value})), name


def test_a_task_ends_on_the_mean_of_its_weights_whose_copy_is_counted():
    learner, batches = begun("ctn_plus", tiny(), average=1)
    path = []
    for batch in batches:
        learner.observe(batch)
        path.append(learner.net.heads.weight.detach().clone())
    learner.end_task(tiny()[1])
    torch.testing.assert_close(learner.net.heads.weight, torch.stack(path).mean(0))
    extra = stored_bytes(learner) - stored_bytes(trained("ctn", tiny(), 2))
    assert extra == 4 * clnb.metrics.parameters(learner)


def test_statistics_are_those_of_the_whole_memory():
    learner = trained("ctn_plus", tiny(), backbone=small)
    convolution, norm, _ = learner.net.backbone.stages[0]
    maps = convolution(Batch.join(*(ring.read() for ring in learner.memories.children())).x)
    torch.testing.assert_close(norm.running_mean, maps.mean((0, 2, 3)))
    torch.testing.assert_close(norm.running_var, maps.var((0, 2, 3)))
    assert norm.momentum == 0.1


def test_a_mirrored_image_gets_the_same_answer():
    learner, x = trained("er_plus", tiny(), 1, mirror_test=True), tiny().test(0).images / 255
    with evaluating(learner):
        torch.testing.assert_close(learner.scores(x, 0), learner.scores(x.flip(3), 0))


def test_it_keeps_to_ctns_protocol_and_to_half_as_many_flops_again():
    ctn, plus = (
        clnb.run(method, tiny(), progress=False, backbone=small, **settings).record
        for method, settings in (("ctn", {}), ("ctn_plus", PHOTOS))
    )
    assert not plus["revisits"] and plus["parameters"] == ctn["parameters"]
    assert ctn["train_flops"] < plus["train_flops"] < 1.5 * ctn["train_flops"]
