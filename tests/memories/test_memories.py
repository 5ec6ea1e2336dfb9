import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from clnb import Batch
from clnb.data import Augmentation
from clnb.memories import DualMemory, Reservoir, Ring

batch_sizes = st.lists(st.integers(1, 12), min_size=1, max_size=8)


def stream(sizes, task=0):
    """Batches whose labels number the samples."""
    for y in (1000 * task + torch.arange(sum(sizes))).split(sizes):
        yield Batch(y.float().view(-1, 1, 1, 1), y, torch.full_like(y, task))


def fill(memory, *tasks):
    for task, sizes in enumerate(tasks):
        memory.grow()
        for batch in stream(sizes, task):
            memory.add(batch)
    return memory


def held(memory):
    return set(memory.read().y.tolist()) if len(memory) else set()


@given(st.integers(1, 20), batch_sizes, batch_sizes)
def test_a_ring_holds_each_tasks_last_samples(slots, first, second):
    ring = fill(Ring(slots, np.random.default_rng(0)), first, second)
    earlier = set(range(sum(first))[-slots:])
    assert held(ring) == earlier | {1000 + n for n in range(sum(second))[-slots:]}
    drawn = ring.sample_earlier(100).y.tolist()
    assert sorted(drawn) == sorted(earlier)


@given(st.sampled_from([0, 1, 255, 256, 257, 600]))
def test_the_parts_of_a_memory_hold_each_row_once_and_in_order(count):
    ring = fill(Ring(600, np.random.default_rng(0)), [count] if count else [])
    parts = [part.y.tolist() for part in ring.in_parts()]
    assert sum(parts, []) == list(range(count))
    assert all(0 < len(part) <= 256 for part in parts)


def test_a_first_task_has_nothing_to_replay():
    assert fill(Ring(5, np.random.default_rng(0)), [10]).sample_earlier(3) is None


@given(st.integers(2, 30), st.sampled_from(["one", "random"]), batch_sizes, batch_sizes)
def test_the_two_memories_never_share_a_sample(slots, routing, first, second):
    dual = DualMemory(slots, 0.2, np.random.default_rng(0), routing=routing)
    trained_on = set()
    for task, sizes in enumerate([first, second]):
        dual.grow()
        for batch in stream(sizes, task):
            trained_on |= set(dual.add(batch).y.tolist())
            assert held(dual.episodic) <= trained_on
            assert not held(dual.semantic) & trained_on
    assert len(dual.episodic) + len(dual.semantic) <= 2 * slots


def test_a_reservoir_treats_every_position_alike():
    rng = np.random.default_rng(0)
    counts = np.bincount([y for _ in range(400) for y in held(fill(Reservoir(5, rng), [10, 10]))])
    assert np.abs(counts / 400 - 0.25).max() < 0.08


def test_a_reservoir_grows_with_each_task():
    assert len(fill(Reservoir(5, np.random.default_rng(0)), [20], [20], [20])) == 15


def test_samples_are_kept_unaugmented_and_augmented_when_drawn():
    raw = torch.arange(64, dtype=torch.uint8).view(1, 1, 8, 8).repeat(6, 1, 1, 1)
    ring = Ring(6, np.random.default_rng(0), Augmentation(shift=3))
    ring.grow()
    ring.add(Batch(torch.zeros(6, 1, 8, 8), torch.arange(6), torch.zeros(6).long(), raw))
    drawn = ring.sample(6)
    assert torch.equal(drawn.raw, raw) and torch.equal(ring.read().x, raw / 255)
    assert not torch.equal(drawn.x, raw / 255)


def test_a_field_may_widen_and_survives_saving():
    ring = fill(Ring(2, np.random.default_rng(0)), [2], [2])
    ring.annotate(ring.rows(0), soft=torch.ones(2, 1))
    ring.annotate(ring.rows(1), soft=torch.ones(2, 2))
    copy = Ring(2, np.random.default_rng(0))
    copy.load_state_dict(ring.state_dict())
    assert copy.read().soft.tolist() == [[1, 0], [1, 0], [1, 1], [1, 1]]
    assert copy.rows(1).tolist() == [2, 3]
