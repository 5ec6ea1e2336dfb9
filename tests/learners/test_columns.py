"""Progressive networks and Progress and Compress, whose columns read other columns."""

import pytest
import torch

import clnb
from clnb.data import Protocol, TaskSpec
from clnb.learners import PGN
from clnb.learners.parts.losses import divergence
from clnb.learners.parts.penalty import trainable
from tests.support import begun, changed, scores, snapshot, tiny, trained


def test_pgn_forgets_nothing():
    bench = tiny(momentum=0.9, weight_decay=0.01)
    early, late = (trained("pgn", bench, tasks, backbone="lenet") for tasks in (2, 3))
    for task in range(2):
        assert torch.equal(scores(early, bench, task), scores(late, bench, task))


def test_a_column_reads_every_earlier_layer_and_is_alone_once_its_adapters_are_zero():
    bench = tiny()
    learner, batches = begun("pgn", bench, 2, backbone="lenet")
    x, column = batches[0].x, learner.columns[2]
    before = snapshot(learner)
    learner.observe(batches[0])
    assert changed(before, learner) == {f"columns.2.{name}" for name in column.state_dict()}
    assert [len(adapter.scales) for adapter in column.adapters] == [2] * 4
    with torch.no_grad():
        logits = learner.task_logits(x, 2)
        learner.columns[1].adapters[0].scales += 1  # earlier columns run with their own adapters
        assert not torch.equal(learner.task_logits(x, 2), logits)
        for adapter in column.adapters:
            next(adapter.connect.parameters()).zero_()
        assert torch.equal(learner.task_logits(x, 2), column(x))


def test_ten_cifar_columns_take_about_the_capacity_that_the_ccll_paper_lists():
    learner, sizes = PGN(Protocol("cifar", (3, 32, 32))), []
    for index in range(10):
        learner.grow(TaskSpec(index, list(range(10)), list(range(10))))
        sizes.append(clnb.metrics.parameters(learner))
    assert sizes[-1] / sizes[0] == pytest.approx(1.71, abs=0.1)


def test_progress_leaves_the_base_and_compress_leaves_the_teacher():
    bench = tiny(epochs=3)
    learner, batches = begun("progress_compress", bench, backbone="lenet", lr=0.01)
    x, base = batches[0].x, snapshot(learner.net)
    teacher = learner.progress(bench[1])
    assert not changed(base, learner.net)
    target = teacher(x).detach()
    gap = divergence(target, learner(x, batches[0].tasks))
    learner.compress(bench[1], teacher)
    assert torch.equal(teacher(x), target)
    assert divergence(target, learner(x, batches[0].tasks)) < gap


def test_compress_is_held_back_by_the_fisher_and_only_the_heads_grow():
    bench = tiny(epochs=3)
    first = trained("progress_compress", bench, 1)
    free, held = (trained("progress_compress", bench, 2, strength=s) for s in (0, 1e6))
    assert first.penalty(trainable(held.net)) < first.penalty(trainable(free.net)) / 2
    assert clnb.metrics.parameters(held) - clnb.metrics.parameters(first) == 2 * (256 + 1)
