"""Every method learns two tasks of real digits, with its own defaults."""

import pytest

import clnb
from tests.support import needs, tiny

METHODS = clnb.learners.methods()
# NCM and L2P build on features, and a random network has poor ones.
SUITED = {
    "dualnet": {"epochs": 2, "slow_batch": 4},
    "mose": {"epochs": 1},
    "ncm": {"backbone": "lenet"},
    "l2p": {"epochs": 8, "lr": 0.005, "pool": 1, "picks": 1, "prompt_length": 1, "gentle": False},
}


@pytest.mark.parametrize("method", sorted(METHODS))
def test_two_tasks_of_small_digits_reach_85(method):
    bench = tiny([(0, 1), (2, 3)], per_class=80, side=14, epochs=3)
    # CCLL calibrates convolutions, and the MLP of so small a benchmark has none.
    bench = "split_digits" if "ccll" in method else bench
    short = SUITED.get(method, {})
    result = clnb.run(method, bench, tasks=2, progress=False, **needs(method) | short)
    learned = [result.matrix[-1 if result.learner.joint else task][task] for task in range(2)]
    assert min(*learned, result.acc) >= 85
