"""L2T and SI, which hold weights near their earlier values."""

import pytest
import torch
import torch.nn.functional as F

import clnb
from clnb.learners.parts.penalty import trainable
from tests.support import begun, changed, snapshot, tiny, trained

UNEVEN = ((0, 1), (2, 3, 4), (5, 6))
scenarios = pytest.mark.parametrize("scenario", ["task", "class"])


def slopes(loss, learner):
    weights = trainable(learner.net)
    return dict(zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True))


def cross_entropy(learner, batch):
    return F.cross_entropy(learner(batch.x, batch.tasks), batch.y)


@scenarios
@pytest.mark.parametrize("method", ["l2t", "si"])
def test_only_its_own_term_sets_it_apart_from_finetune(method, scenario):
    bench, same = tiny(UNEVEN).configure(scenario=scenario), {"lr": 0.03, "updates": 1}
    plain = snapshot(trained("finetune", bench, **same).net)
    assert not changed(plain, trained(method, bench, strength=0, **same).net)
    assert changed(plain, trained(method, bench, **same).net)


@scenarios
def test_l2t_pulls_towards_the_previous_weights_and_leaves_new_logits_free(scenario):
    learner, batches = begun("l2t", tiny(UNEVEN).configure(scenario=scenario), 2, strength=3)
    with torch.no_grad():
        for weight in learner.parameters():
            weight += 0.01
    pulls = slopes(learner.loss(batches[0]) - cross_entropy(learner, batches[0]), learner)
    for name, pull in pulls.items():
        expected = torch.full_like(pull, 2 * 3 * 0.01)
        if name.startswith("heads"):
            expected[:, 5 if scenario == "class" else 0 :] = 0
        torch.testing.assert_close(pull, expected, atol=1e-5, rtol=0)


def test_l2t_stores_nothing_beside_its_network_and_refuses_an_unstable_strength():
    learner = trained("l2t", tiny())
    assert clnb.metrics.stored_bytes(learner) == clnb.metrics.stored_bytes(learner.net)
    with pytest.raises(clnb.InputError, match="strength=100"):
        trained("l2t", tiny(), strength=100, lr=0.03)


def test_sis_credit_adds_up_to_the_fall_in_the_loss_under_momentum():
    learner, (batch,) = begun("si", tiny(batch_size=24), 0, lr=1e-3, momentum=0.9)
    first = cross_entropy(learner, batch).item()
    for _ in range(20):
        learner.observe(batch)
    credit = sum(weight.sum().item() for weight in learner.credit.buffers())
    assert credit == pytest.approx(first - cross_entropy(learner, batch).item(), rel=0.03)


def test_si_credits_the_cross_entropy_alone_and_divides_by_the_distance_moved():
    bench = tiny(weight_decay=0.1)  # which moves some weights uphill
    learner, batches = begun("si", bench, strength=100, damping=1e-4)
    start, credit = snapshot(learner.net), dict.fromkeys(trainable(learner.net), 0)
    earlier = snapshot(learner.penalty.importances)["/backbone/stages/1/weight"]
    for batch in batches:
        before, slope = snapshot(learner.net), slopes(cross_entropy(learner, batch), learner)
        learner.observe(batch)
        for name, weight in trainable(learner.net).items():
            credit[name] -= slope[name] * (weight.detach() - before[name])
    learner.end_task(bench[1])
    name = "backbone.stages.1.weight"
    assert credit[name].min() < 0 < credit[name].max()
    gain = credit[name].relu() / ((snapshot(learner.net)[name] - start[name]).square() + 1e-4)
    now = snapshot(learner.penalty.importances)["/backbone/stages/1/weight"]
    torch.testing.assert_close(now, earlier + gain)
    assert not list(learner.credit.buffers())
