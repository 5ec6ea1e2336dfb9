import torch
from hypothesis import given
from hypothesis import strategies as st

from clnb.models.gaussians import Gaussians


@given(st.integers(0, 999), st.integers(1, 12), st.booleans())
def test_distances_and_logits_are_those_of_the_inverted_covariance(seed, rows, as_factor):
    torch.manual_seed(seed)
    means, factor, points = (torch.randn(count, 6).double() for count in (3, rows, 5))
    covariance = factor.T @ factor
    classes = (
        Gaussians.of_factor(means, factor)
        if as_factor
        else Gaussians.of_covariance(means, covariance)
    ).widened(0.5)
    gaps = points[:, None] - means
    wanted = (gaps @ (covariance + 0.5 * torch.eye(6)).inverse() * gaps).sum(2)
    torch.testing.assert_close(classes.distances(points), wanted)
    weight, bias = classes.linear()
    torch.testing.assert_close((points @ weight.T + bias).softmax(1), (wanted / -2).softmax(1))
