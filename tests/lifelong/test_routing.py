import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from clnb.models.discriminant import SHRINKAGE, Cloud, Router


@given(seed=st.integers(0, 999), classes=st.lists(st.integers(2, 4), min_size=2, max_size=4))
def test_the_task_is_that_of_the_nearest_class_by_mahalanobis_distance(seed, classes):
    torch.manual_seed(seed)
    residuals = [torch.randn(30, 8) * torch.rand(8) ** 3 for _ in classes]
    centres = [F.normalize(torch.randn(count, 8)) for count in classes]
    features = torch.randn(20, 8)
    covariance = sum(r.T @ r / len(r) for r in residuals)
    covariance += SHRINKAGE * covariance.trace() / 8 * torch.eye(8)
    offsets = [F.normalize(features)[:, None] - c for c in centres]
    distances = torch.stack([(o @ covariance.inverse() * o).sum(2).amin(1) for o in offsets])
    router = Router([Cloud.around(*pair) for pair in zip(centres, residuals, strict=True)])
    assert torch.equal(router(features), distances.argmin(0))


def test_tasks_with_one_photo_a_class_have_no_scatter():
    clouds = [Cloud.around(centres, torch.zeros(2, 4)) for centres in torch.eye(4).split(2)]
    assert Router(clouds)(torch.eye(4)).tolist() == [0, 0, 1, 1]
