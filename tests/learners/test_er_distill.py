import pytest
import torch

from clnb.data import BENCHMARKS
from clnb.learners.ctn.ctn import CTN
from clnb.learners.replay.er_distill import ERDistill
from tests.support import changed, snapshot, tiny, trained


@pytest.mark.parametrize("benchmark", sorted(BENCHMARKS))
def test_its_defaults_are_ctns(benchmark):
    ours, ctns = (method.resolve(BENCHMARKS[benchmark].protocol, {}) for method in (ERDistill, CTN))
    assert ours.items() <= ctns.items()


@pytest.mark.parametrize("scenario", ["task", "class"])
def test_only_cloning_sets_it_apart_from_er(scenario):
    bench, same = tiny().configure(scenario=scenario), {"lr": 0.01, "updates": 2, "replay_batch": 9}
    er = snapshot(trained("er", bench, **same).net)
    plain = snapshot(trained("er_distill", bench, strength=0, **same).net)
    torch.testing.assert_close(plain, er)
    assert changed(plain, trained("er_distill", bench, **same).net)


def test_soft_labels_are_the_answers_when_their_task_ended():
    bench = tiny(backbone="lenet_bn")
    learner = trained("er_distill", bench, 1, updates=1)
    before, stored = snapshot(learner), learner.episodic.read()
    learner.end_task(bench[0])
    assert not changed(before, learner)
    torch.testing.assert_close(stored.soft, (learner(stored.x, stored.tasks) / 5).softmax(1))
    learner.learn(bench[1])
    assert torch.equal(learner.episodic.read().soft[: len(stored)], stored.soft)
