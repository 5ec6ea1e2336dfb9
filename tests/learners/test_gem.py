"""GEM, A-GEM and the projection that they share."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clnb.learners.parts import projection
from tests.support import begun, changed, snapshot, tiny, trained

seeds = st.integers(0, 999)


@given(seeds, st.integers(1, 12), st.integers(1, 12))
def test_the_minimum_meets_the_conditions_for_optimality(seed, count, width):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, width))
    gram, linear = rows @ rows.T, rows @ rng.normal(size=width)
    u = projection.non_negative_minimum(gram, linear)
    slopes = gram @ u + linear
    assert u.min() >= 0 and slopes.min() > -1e-6 and abs(u @ slopes) < 1e-6


@given(seeds, st.integers(1, 6), st.sampled_from([0, 0.5]))
def test_a_projected_gradient_opposes_no_row(seed, count, margin):
    torch.manual_seed(seed)
    rows, gradient = torch.randn(count, 10).double(), torch.randn(10).double()
    turned = projection.project(gradient, rows, margin)
    assert (rows @ turned).min() > -1e-8
    if (rows @ gradient).min() >= 0:
        assert torch.equal(turned, gradient)
    else:
        assert torch.linalg.lstsq(rows.T, turned - gradient).solution.min() > margin - 1e-8


@pytest.mark.parametrize("method", ["gem", "agem"])
def test_an_opposing_gradient_is_turned_and_no_buffer_moves(method):
    learner, _ = begun(method, tiny(backbone="lenet_bn"), margin=0, ridge=0)
    before = snapshot(learner)
    row = projection.memory_gradients(learner, projection.earlier_tasks(learner.episodic))[0]
    gradient = torch.randn_like(row) * row.std() - row
    turned = learner.constrain(gradient)
    assert not changed(before, learner)
    assert abs(turned @ row) < 1e-3 * row @ row
    assert row.norm() / 2 < turned.norm() < gradient.norm()
    assert torch.equal(learner.constrain(row), row)


def test_with_one_earlier_task_agem_is_gem_and_neither_is_finetune():
    bench = tiny().configure(scenario="class")
    gem, agem = (trained(m, bench, 2, margin=0, ridge=0, lr=0.1).net for m in ("gem", "agem"))
    torch.testing.assert_close(snapshot(gem), snapshot(agem))
    plain = snapshot(trained("finetune", bench, 2, lr=0.1, updates=1).net)
    assert changed(plain, gem)
    assert not changed(plain, trained("gem", bench, 2, lr=0.1, memory=0).net)


@pytest.mark.parametrize("method", ["gem", "agem"])
def test_side_statistics_let_the_memory_move_batch_norm_and_no_weight(method):
    learner, _ = begun(method, tiny(backbone="lenet_bn"), side_statistics=True)
    before = snapshot(learner)
    learner.constrain(torch.zeros(sum(w.numel() for w in projection.stepped(learner))))
    moved = {name.rpartition(".")[2] for name in changed(before, learner)}
    assert moved == {"running_mean", "running_var", "num_batches_tracked"}
