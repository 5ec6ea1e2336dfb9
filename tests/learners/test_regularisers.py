"""EWC and LwF, which store no samples."""

import pytest
import torch

from clnb.learners.parts.penalty import trainable
from tests.support import begun, changed, snapshot, tiny, trained

SAME = {"lr": 0.03, "updates": 1}
UNEVEN = ((0, 1), (2, 3, 4), (5, 6))
scenarios = pytest.mark.parametrize("scenario", ["task", "class"])


@scenarios
@pytest.mark.parametrize("method", ["ewc", "lwf"])
def test_only_its_own_term_sets_it_apart_from_finetune(method, scenario):
    bench = tiny(UNEVEN).configure(scenario=scenario)
    plain = snapshot(trained("finetune", bench, **SAME).net)
    assert not changed(plain, trained(method, bench, strength=0, **SAME).net)
    assert changed(plain, trained(method, bench, **SAME).net)


def test_ewc_holds_important_weights_at_any_strength_and_keeps_no_sample():
    bench = tiny()
    first = trained("ewc", bench, 1, **SAME)
    free, held = (trained("ewc", bench, 2, strength=s, **SAME) for s in (0, 1e9))
    assert first.penalty(trainable(first.net)) == 0
    assert first.penalty(trainable(held.net)) < first.penalty(trainable(free.net)) / 2
    assert not list(held.recent.buffers())


def test_ewcs_anchor_is_the_latest_weights_unless_each_task_keeps_its_own():
    latest, each = (trained("ewc", tiny(), 2, anchors=anchors) for anchors in ("latest", "each"))
    assert latest.penalty(trainable(latest.net)) == 0 < each.penalty(trainable(each.net))


@scenarios
def test_lwfs_term_is_zero_until_the_network_leaves_its_teacher(scenario):
    bench = tiny(UNEVEN).configure(scenario=scenario)
    learner, batches = begun("lwf", bench, 2, backbone="lenet_bn")
    x, teacher = batches[0].x, snapshot(learner.teacher)

    def term_and_slope():
        term = learner.distillation(x, learner.eval().net.backbone(x))
        slopes = torch.autograd.grad(term, list(learner.net.parameters()))
        return term.item(), max(slope.abs().max().item() for slope in slopes)

    assert term_and_slope() == pytest.approx((0, 0), abs=1e-5)
    learner.train().observe(batches[0])
    assert min(term_and_slope()) > 1e-5
    assert not changed(teacher, learner.teacher)


def test_lwf_with_one_head_holds_each_old_task_and_not_their_balance():
    learner, batches = begun("lwf", tiny(UNEVEN).configure(scenario="class"), 2)
    x, bias = batches[0].x, learner.net.heads.bias.detach()[0]
    bias[2:5] += 20  # the latest task's classes now hold all of the mass
    learner.teacher.module.heads.bias[0, 2:5] += 10
    assert learner.distillation(x, learner.net.backbone(x)).item() == pytest.approx(0, abs=1e-5)
    bias[0] += 4
    assert learner.distillation(x, learner.net.backbone(x)) > 0.01


def test_lwf_can_weigh_shared_outputs_by_the_number_of_old_tasks():
    learner, (batch, *_) = begun("lwf", tiny().configure(scenario="domain"), 2)
    features = 2 * learner.net.backbone(batch.x)
    once = learner.distillation(batch.x, features)
    learner.each_task = True
    assert learner.distillation(batch.x, features) == 2 * once > 0
