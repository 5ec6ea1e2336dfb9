import numpy as np
import pytest
import torch

from clnb.data import Batch
from clnb.memories import Reservoir


def stream(memory, sizes, first_task=0):
    """Each sample's label is its place in its task."""
    for task, size in enumerate(sizes, first_task):
        memory.grow()
        memory.add(Batch(torch.zeros(size, 1), torch.arange(size), torch.full((size,), task)))
    return memory


def kept(sizes, slots=50, seeds=20):
    memories = (stream(Reservoir(slots, np.random.default_rng(s)), sizes) for s in range(seeds))
    return Batch.join(*(memory.read() for memory in memories))


@pytest.mark.parametrize("tasks", [3, 10, 30])
def test_equal_tasks_keep_equal_shares(tasks):
    shares = kept([500] * tasks).tasks.bincount() / 20
    assert shares.sum() == pytest.approx(50 * tasks)
    assert shares.min() > 44 and shares.max() < 56


def test_a_tasks_first_arrivals_have_no_advantage():
    samples = kept([500] * 10)
    fifths = (samples.y[samples.tasks == 9] // 100).bincount()
    assert fifths.max() < 1.3 * fifths.min()


def test_a_larger_task_keeps_more():
    shares = kept([200, 600]).tasks.bincount() / 20
    assert shares.tolist() == pytest.approx([25, 75], abs=3)


def test_a_saved_reservoir_goes_on_alike():
    memory = stream(Reservoir(5, np.random.default_rng(0)), [40, 40])
    copy = Reservoir(5, np.random.default_rng(1))
    copy.load_state_dict(memory.state_dict())
    memory.rng = np.random.default_rng(1)
    assert stream(memory, [40], 2).read().y.tolist() == stream(copy, [40], 2).read().y.tolist()
