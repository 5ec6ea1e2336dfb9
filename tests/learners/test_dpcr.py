"""DPCR's sums follow the features, and its head is their ridge regression."""

import torch
import torch.nn.functional as F
from torch.testing import assert_close

from clnb.learners.regularisation.dpcr import fitted_map
from tests.support import begun, small_cnn, tiny, trained

BENCH = tiny(per_class=30).configure(scenario="class")


def test_after_a_linear_drift_the_head_is_the_ridge_regression_of_all_images():
    """The last layer's channels are scaled, which changes the features by an exact linear map."""
    learner = trained("dpcr", BENCH, 1, backbone=small_cnn, ridge=0.1, inertia=1e-12)
    learner.grow(BENCH[1].spec)
    *_, last = (m for m in learner.net.modules() if isinstance(m, torch.nn.Conv2d))
    scale = torch.linspace(0.5, 3, 8)
    last.weight.data *= scale.view(-1, 1, 1, 1)
    last.bias.data *= scale
    learner.end_task(BENCH[1])
    seen = [learner.features_of(learner.net, BENCH[task]) for task in (0, 1)]
    h, y = map(torch.cat, zip(*seen, strict=True))
    weight = torch.linalg.solve(h.T @ h + 0.1 * torch.eye(8), h.T @ F.one_hot(y).double())
    assert_close(learner.weight, F.normalize(weight.T).float(), atol=1e-2, rtol=0)


def test_the_map_leaves_alone_what_the_new_images_do_not_show():
    then = F.pad(torch.randn(50, 2, generator=torch.Generator().manual_seed(0)), (0, 1)).double()
    found = fitted_map(then, 2 * then, 1e-6)
    assert_close(found, torch.tensor([2.0, 2, 1]).diag().double(), atol=1e-4, rtol=0)


def test_the_loss_is_cross_entropy_on_new_classes_plus_distillation_on_old_ones():
    learner, (batch, *_) = begun("dpcr", BENCH, 1, strength=7)
    learner.net.scale.data += 20
    logits, then = learner.net(batch.x), learner.teacher(batch.x)
    old = F.kl_div((logits[:, :2] / 2).log_softmax(1), (then / 2).softmax(1), reduction="batchmean")
    assert old > 0.01
    assert_close(learner.update(batch), F.cross_entropy(logits[:, 2:], batch.y - 2) + 7 * old)
