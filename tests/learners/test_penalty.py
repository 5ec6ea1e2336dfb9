import torch
from hypothesis import given
from hypothesis import strategies as st

from clnb.learners.parts.penalty import QuadraticPenalty


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4).map(sorted), st.integers(0, 99))
def test_merged_penalties_pull_as_their_sum_does_while_the_weight_widens(sizes, seed):
    torch.manual_seed(seed)
    terms = [(torch.randn(size), torch.randn(size).relu()) for size in sizes]
    penalty, weight = QuadraticPenalty(), torch.randn(6, requires_grad=True)
    for anchor, importance in terms:
        penalty.add({"a.w": anchor}, {"a.w": importance})
    apart = sum((f * (weight[: len(f)] - anchor) ** 2).sum() / 2 for anchor, f in terms)
    merged = penalty({"a.w": weight})
    torch.testing.assert_close(*(torch.autograd.grad(p, weight) for p in (merged, apart)))


def test_moving_keeps_one_anchor_and_a_share_of_the_earlier_importance():
    penalty, weights = QuadraticPenalty(), {"w": torch.tensor([3.0])}
    assert penalty(weights) == 0
    penalty.move({"w": torch.tensor([-5.0])}, {"w": torch.tensor([4.0])})
    penalty.move({"w": torch.tensor([1.0])}, {"w": torch.tensor([1.0])}, keep=0.5)
    assert penalty(weights) == (1 + 2) * 2**2 / 2
    assert penalty(weights, ceiling=1) == 2**2 / 2
