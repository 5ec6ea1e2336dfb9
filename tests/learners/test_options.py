"""The optimiser, the schedule and weight averaging are open to every method."""

import pytest
import torch
from torch import nn

import clnb
from clnb.learners import ER, WeightAverage
from tests.support import begun, changed, snapshot, tiny, trained


@pytest.mark.parametrize("method", ["er", "ctn", "ccll", "gem", "si"])
def test_any_method_can_have_adam_and_gets_its_usual_rate(method):
    bench = tiny(shared_head=True)
    learner = trained(method, bench, 2, optimiser="adam")
    assert isinstance(learner.optimizer, torch.optim.Adam) and learner.optimizer.state
    assert (learner.lr, learner.momentum) == (1e-3, 0.9)
    assert begun(method, bench, 0, optimiser="adam", lr=0.01)[0].lr == 0.01


@pytest.mark.parametrize("method", ["apd", "hnet", "den"])
def test_a_method_whose_authors_use_adam_can_have_sgd(method):
    kinds = [type(trained(method, tiny(), 1, **s).optimizer) for s in ({}, {"optimiser": "sgd"})]
    assert kinds == [torch.optim.Adam, torch.optim.SGD]


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("steps", [1, 1, 0.1, 0.1]),
        ("cosine", [1, 0.8536, 0.5, 0.1464]),
        ("one_cycle", [0.625, 0.7813, 0.4688, 0.1563]),
    ],
)
def test_a_schedule_sets_each_epochs_rate(schedule, shares):
    rates = {}

    def note(step):
        rates[step.epoch] = step.learner.optimizer.param_groups[0]["lr"]

    settings = {"tasks": 1, "lr": 0.01, "schedule": schedule}
    settings |= {"milestones": [0.5]} if schedule == "steps" else {}
    clnb.run("er", tiny(epochs=4), progress=False, on_step=note, **settings)
    assert [100 * rate for rate in rates.values()] == pytest.approx(shares, abs=1e-3)


def test_a_share_of_one_averages_all_the_steps():
    layer, average = nn.Linear(1, 1, bias=False), WeightAverage(1.0)
    average.start(layer)
    for value in (1.0, 2.0, 6.0):
        nn.init.constant_(layer.weight, value)
        average.update(layer)
    average.copy_to(layer)
    assert layer.weight.item() == pytest.approx(3)


def test_watching_a_run_sees_every_step_and_changes_nothing():
    class Noisy(ER):
        def observe(self, batch):
            return super().observe(batch.replace(x=batch.x + torch.rand_like(batch.x)))

    seen = []

    def watch(step):
        seen.append((step.task, step.epoch, step.step))
        torch.rand(1)
        clnb.evaluate(step.learner, bench)

    bench = tiny(epochs=2)
    plain, watched = (clnb.run(Noisy, bench, progress=False, on_step=f) for f in (None, watch))
    assert seen == [(t, e, s) for t in range(3) for e in range(2) for s in range(2)]
    assert not changed(snapshot(plain.learner), watched.learner)


def test_adamw_decays_the_backbone_apart_from_its_gradient_and_spares_the_heads():
    learner, _ = begun("finetune", tiny(), optimiser="adamw", weight_decay=0.5)
    before = snapshot(learner)
    learner.step(sum(0 * weight.sum() for weight in learner.parameters()))
    for name, now in snapshot(learner).items():
        torch.testing.assert_close(now, before[name] * (1 if "heads" in name else 1 - 0.001 * 0.5))
    assert clnb.learners.ER(tiny(), optimiser="adamw").weight_decay == 0.01
    with pytest.raises(clnb.InputError, match="earlier tasks"):
        trained("wsn", tiny(), optimiser="adamw")
