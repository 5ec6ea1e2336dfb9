"""MER, MIR, BCL, KDR, task-aware iCaRL and DER++."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from clnb.learners import find_method
from clnb.learners.replay.derpp import logit_error
from clnb.models import evaluating
from tests.support import begun, changed, scores, snapshot, tiny, trained

UNEVEN = ((0, 1), (2, 3, 4), (5, 6))
REPLAY = ["mer", "mir", "bcl", "kdr", "icarl_task", "derpp"]


def weights(learner):
    return torch.nn.utils.parameters_to_vector(learner.net.parameters()).detach()


@pytest.mark.parametrize(
    ("method", "scenario"), [(m, s) for m in REPLAY for s in find_method(m).scenarios]
)
def test_stored_samples_reach_training(method, scenario):
    bench = tiny(UNEVEN).configure(scenario=scenario)
    learner, replayed = trained(method, bench, 1), set()

    def note(module, inputs, logits):
        if logits.requires_grad:
            replayed.update(inputs[1].tolist())

    learner.register_forward_hook(note)
    learner.learn(bench[1])
    learner.learn(bench[2])
    assert replayed == {0, 1, 2}


@pytest.mark.parametrize("method", ["bcl", "kdr", "icarl_task", "derpp"])
def test_its_own_term_changes_the_weights(method):
    on, off = (trained(method, tiny(), 2, **s) for s in ({}, {"strength": 0}))
    assert not torch.allclose(weights(on), weights(off))


@pytest.mark.parametrize("method", ["mer", "bcl"])
def test_the_weights_keep_a_share_of_the_inner_steps_move(method):
    def move(share):
        learner, batches = begun(method, tiny(), 0, meta_lr=share, updates=2)
        start = weights(learner)
        learner.observe(batches[0])
        return weights(learner) - start

    assert move(1).any() and not move(0).any()
    torch.testing.assert_close(move(0.25), move(1) / 4, atol=1e-7, rtol=1e-3)


def test_bcl_looks_ahead_on_samples_that_its_inner_steps_never_see():
    learner, batches = begun("bcl", tiny(), memory=10, updates=3, inner_steps=2)
    steps = []
    learner.update = lambda new, old: steps.append((new, old))
    learner.observe(batches[0])
    assert [old is None for _, old in steps] == [False, False, True, False, True]
    held = steps[2][0]
    inner = torch.cat([part.x for step in steps[:2] for part in step])
    assert set(held.tasks.tolist()) == {0, 1}
    assert torch.cdist(held.x.flatten(1), inner.flatten(1)).min() > 0.01


def test_mir_replays_the_samples_that_a_real_step_would_hurt_most():
    learner, batches = begun("mir", tiny(backbone="lenet_bn"), updates=1, replay_batch=5)
    new, pool = batches[0], learner.episodic.read()
    before = snapshot(learner)
    chosen = learner.retrieve(new)
    assert not changed(before, learner)
    losses = [F.cross_entropy(learner(pool.x, pool.tasks), pool.y, reduction="none")]
    learner.update(new, None)
    losses += [F.cross_entropy(learner(pool.x, pool.tasks), pool.y, reduction="none")]
    assert torch.equal(chosen.raw, pool.raw[(losses[1] - losses[0]).topk(5).indices])


def test_mir_with_no_choice_is_er():
    er, mir = trained("er", tiny()), trained("mir", tiny(), candidates=10)
    assert torch.equal(weights(er), weights(mir))


def test_kdrs_expert_learns_apart_and_is_the_only_source_of_labels():
    bench = tiny(backbone="lenet_bn")
    learner, _ = begun("kdr", bench, updates=1)
    before, twin = snapshot(learner), deepcopy(learner)
    expert = learner.train_expert(bench[1])
    assert not changed(before, learner) and changed(snapshot(learner.net), expert.module)
    learner.learn_from(expert, bench[1])
    data = bench[1].data
    twin.learn_from(expert, replace(bench[1], data=data.relabel(1 - data.labels)))
    assert changed(before, learner) and not changed(snapshot(learner.net), twin.net)


def test_icarl_task_answers_with_the_nearest_mean_of_exemplars_under_todays_network():
    bench = tiny(UNEVEN)
    learner = trained("icarl_task", bench, memory=6)
    stored, x = learner.exemplars.read(), bench.test(0).images / 255
    assert len(stored) == 14  # 18 slots hold 2 for each of 7 classes
    with evaluating(learner):
        own = [stored.x[(stored.tasks == 0) & (stored.y == label)] for label in (0, 1)]
        means = torch.stack([learner.outputs(images, 0).mean(0) for images in own])
        distances = torch.cdist(learner.outputs(x, 0), means)
    torch.testing.assert_close(scores(learner, bench, 0), -(distances**2))


def test_derpp_keeps_its_stored_logits_and_compares_only_classes_that_existed():
    bench = tiny(UNEVEN).configure(scenario="class")
    learner = trained("derpp", bench, 1)
    first = learner.episodic.read()
    learner.learn(bench[1])
    later = learner.episodic.read()[: len(first)]
    assert torch.equal(later.logits[:, :2], first.logits)
    assert logit_error(F.pad(first.logits + 2, (0, 3), value=9), later).item() == pytest.approx(4)


def test_derpp_with_every_output_from_the_start_stores_the_logits_of_later_classes():
    bench = tiny(UNEVEN).configure(scenario="class")
    stored = trained("derpp", bench, 1, first_outputs=7).episodic.read()
    assert stored.logits.shape[1] == 7 and stored.known.all()
    assert stored.logits[:, 2:].mean() < stored.logits[:, :2].mean()


def test_derpp_without_logits_is_replay_from_a_reservoir():
    same = {"lr": 0.03, "updates": 2, "replay_batch": 5, "memory": 8}
    derpp = trained("derpp", tiny(), strength=0, label_strength=1, **same)
    assert torch.equal(weights(derpp), weights(trained("mer", tiny(), meta_lr=1, **same)))
