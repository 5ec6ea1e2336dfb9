"""DEN and RCL, which add units to one network."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import clnb
from clnb.learners import RCL
from clnb.learners.isolation import rcl
from clnb.models import make_backbone
from clnb.models.layers import Layer, hidden_layers
from clnb.models.policy import Policy
from clnb.models.resizable import Resizable
from tests.support import scores, tiny, trained

NEVER = 1e9
LENET = [20, 50, 800, 500]


def grown(method, bench, **settings):
    """A learner on LeNet that has learned the first task and made room for the second."""
    learner = trained(method, bench, 1, backbone="lenet", **settings)
    learner.grow(bench[1].spec)
    return learner


def copies(parameters):
    return [weight.detach().clone() for weight in parameters]


@pytest.mark.parametrize("name", ["lenet", "mlp"])
def test_at_its_first_widths_the_network_is_the_usual_backbone(name):
    usual, x = make_backbone(name, (3, 10, 8)), torch.rand(2, 3, 10, 8)
    net = Resizable(hidden_layers(name, (3, 10, 8)), 3, nn.Identity(), channels_last=True)
    net.add_task(4)
    own = [tensor for pair in zip(net.weights, net.biases, strict=True) for tensor in pair]
    for mine, theirs in zip(own, usual.parameters(), strict=True):
        mine.data = theirs.data.view_as(mine)
    torch.testing.assert_close(net(x, 0), usual(x) @ net.heads[0][:, :, 0].T + net.head_biases[0])


@given(st.lists(st.integers(0, 3), min_size=3, max_size=3))
def test_later_units_never_reach_an_earlier_task(counts):
    torch.manual_seed(0)
    layers, x = [Layer(3, 25, conv=True), Layer(9, 4), Layer(9, 1)], torch.rand(2, 1, 4, 4)
    net = Resizable(layers, 1, nn.Identity(), channels_last=False)
    net.add_task(2)
    logits = net(x, 0)
    net.add_task(3)
    net.widen(counts)
    for weight, new in net.outside(net.widths[0]).items():
        weight.data += new * torch.rand_like(weight)
    torch.testing.assert_close(net(x, 0), logits)
    assert net.widths[1] == [a + b for a, b in zip(net.widths[0], counts, strict=True)]


def test_den_grows_only_past_its_thresholds():
    def widths(**settings):
        settings = {"expand_above": NEVER, "split_above": NEVER} | settings
        return trained("den", tiny(), 2, backbone="lenet", **settings).net.widths[1]

    assert widths() == LENET
    assert widths(expand_above=0) == widths(split_above=0) == [22, 52, 810, 510]
    assert widths(expand_above=0, group_shrink=1) == LENET  # group sparsity deleted them all


def test_dens_first_task_is_sparse_and_a_later_one_retrains_only_what_it_selects():
    bench = tiny(epochs=2)
    learner = grown("den", bench, shrink=5e-3, weight_decay=0.1)
    net = learner.net
    assert net.weights[3].eq(0).float().mean() > 0.2
    masks, before = learner.select(bench[1]), copies(net.weights)
    top = masks[net.biases[3]]
    assert torch.equal(top, net.heads[1].ne(0).any(0)[:, 0]) and 0 < top.sum() < 500
    assert torch.equal(masks[net.biases[2]], before[3][top].ne(0).any(0)[:, 0])
    learner.train_stage(bench[1], masks)
    for weight, then in zip(net.weights, before, strict=True):
        assert (weight != then).any() and not ((weight != then) & ~masks[weight]).any()


def test_den_gives_a_drifted_unit_back_and_appends_what_it_became():
    bench = tiny()
    learner = grown("den", bench, new_filters=1)
    net, first = learner.net, scores(learner, bench, 0)
    weights, biases = copies(net.weights), copies(net.biases)
    net.weights[1].data[7] += 0.1
    net.weights[1].data[8] += 1e-2  # past the threshold too, but not as far
    assert learner.split(weights, biases) == 1
    assert net.widths == [LENET, [20, 51, 800, 500]]
    assert torch.equal(net.weights[1][50], weights[1][7] + 0.1)
    net.weights[1].data[8] = weights[1][8]
    torch.testing.assert_close(scores(learner, bench, 0), first)


def test_dens_penalty_holds_the_old_weights():
    def drift(strength):
        learner = trained("den", tiny(epochs=4), 2, strength=strength, split_above=NEVER)
        return (learner.net.weights[1][:256, :256] - first).norm()

    first = trained("den", tiny(epochs=4), 1).net.weights[1]
    assert drift(100) < drift(0) / 2


def test_rcl_moves_no_old_weight_even_under_weight_decay():
    bench = tiny()
    early, late = (trained("rcl", bench, n, trials=2, weight_decay=0.1) for n in (2, 3))
    for then, now in zip(early.net.weights, late.net.weights, strict=True):
        assert torch.equal(now[: then.shape[0], : then.shape[1]], then)
    assert sum(late.net.widths[2]) > sum(late.net.widths[1])
    torch.testing.assert_close(scores(late, bench, 1), scores(early, bench, 1))


def test_the_controller_learns_to_prefer_the_best_action():
    torch.manual_seed(0)
    policy, hits = Policy([2, 3], lr=0.01, width=16), []
    for _ in range(150):
        actions, log_probability = policy.sample()
        policy.reinforce(log_probability, 5 + (actions[0] == 1) + (actions[1] == 3))
        hits.append(actions == [1, 3])
    assert sum(hits[-30:]) > 20  # chance is 1 in 12


def test_rcl_tries_proposals_from_one_start_and_keeps_the_best_on_held_out_data(monkeypatch):
    trials, rewards, scored = [], [], []

    class Watched(RCL):
        def train_widened(self, task, counts):
            trials.append((counts, task.size, self.net.heads[-1].detach().clone()))
            super().train_widened(task, counts)

    def accuracy(learner, held):
        scored.append(held.size)
        return [0.5, 0.9, 0.7][len(scored) - 1]

    monkeypatch.setattr(rcl, "accuracy", accuracy)
    monkeypatch.setattr(Policy, "reinforce", lambda _, __, reward: rewards.append(reward))
    learner = trained(Watched, tiny(), 2, trials=3)
    counts, sizes, starts = zip(*trials, strict=True)
    assert len({tuple(c) for c in counts}) == 3 and counts[3] == counts[1]
    assert sizes == (22, 22, 22, 24) and scored == [2, 2, 2]
    assert all(torch.equal(start, starts[0]) for start in starts)
    assert rewards[1] == pytest.approx(0.9 - 1e-4 * sum(counts[1]))
    assert learner.net.widths[1] == [256 + count for count in counts[1]]


def test_a_task_too_small_to_hold_anything_out_is_refused():
    with pytest.raises(clnb.InputError, match="none is left to train on"):
        trained("rcl", tiny(per_class=1))
