"""A fixed memory keeps to its size, and each write rule keeps what it says."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import clnb
from clnb.data import Batch
from clnb.memories import Fixed, Memory
from tests.support import needs, tiny

REPLAY = sorted(n for n, m in clnb.learners.methods().items() if hasattr(m, "memory"))


def filled(rule, tasks, slots, seed=0, **options):
    """`tasks` has each task's labels. A sample's pixel is its place in the stream."""
    memory, seen = Fixed(slots, np.random.default_rng(seed), rule=rule, **options), 0
    for task, labels in enumerate(tasks):
        memory.grow()
        for y in torch.tensor(labels).split(7):
            x = torch.arange(seen, seen := seen + len(y)).float()
            memory.add(Batch(x, y, torch.full_like(y, task)))
    return memory


@given(
    st.sampled_from(["reservoir", "balanced", "ring"]),
    st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=30), min_size=1, max_size=4),
    st.integers(1, 12),
)
def test_it_holds_its_slots_and_knows_each_rows_task(rule, tasks, slots):
    memory = filled(rule, tasks, slots)
    stored, stream = memory.read(), [label for labels in tasks for label in labels]
    assert len(stored.x.unique()) == len(memory) == min(slots, len(stream))
    assert [stream[int(x)] for x in stored.x] == stored.y.tolist()
    assert memory.owners == stored.tasks.tolist()
    earlier = memory.sample_earlier(99)
    assert len(earlier or ()) == int((stored.tasks < len(tasks) - 1).sum())


def test_a_reservoir_follows_the_stream_and_the_other_rules_even_it_out():
    stream = [[0] * 900, [1] * 90, [2] * 30]
    assert Counter(filled("reservoir", stream, 60).read().y.tolist())[0] > 45
    for rule in ("balanced", "ring"):
        assert Counter(filled(rule, stream, 60).read().y.tolist()) == {0: 20, 1: 20, 2: 20}


def test_a_ring_keeps_the_latest_and_a_balanced_memory_a_fair_sample():
    assert sorted(filled("ring", [[0] * 50, [1] * 50], 4).read().x.tolist()) == [48, 49, 98, 99]
    means = [filled("balanced", [[0] * 200], 20, seed).read().x.mean() for seed in range(20)]
    assert np.mean(means) == pytest.approx(100, abs=10)


def test_with_a_head_a_task_equal_labels_are_other_classes():
    memory = filled("balanced", [[0] * 300, [0] * 10], 10, shared_head=False)
    assert len(memory.rows(1)) == 5


@pytest.mark.parametrize("method", sorted(set(REPLAY) - {"ctn_authors", "rpsnet", "dualnet"}))
def test_every_replay_method_keeps_to_a_fixed_memory(method):
    result = clnb.run(method, tiny(), memory=60, fixed_memory=True, progress=False, **needs(method))
    assert 48 <= sum(len(m) for m in result.learner.modules() if isinstance(m, Memory)) <= 60


def test_a_write_rule_without_a_fixed_memory_is_refused():
    with pytest.raises(clnb.InputError, match="fixed_memory=true"):
        clnb.run("er", tiny(), write_rule="ring")
