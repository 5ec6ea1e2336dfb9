"""Turning a gradient so that it does not raise the loss on stored samples, as in GEM."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch
from clnb.learners.base import Learner
from clnb.learners.parts.tensor_step import tensor_pass
from clnb.memories import Ring
from clnb.models import untracked_statistics


def stepped(learner: Learner) -> list[Tensor]:
    """The weights that the learner's optimiser moves."""
    return [weight for group in learner.optimizer.param_groups for weight in group["params"]]


def flat_gradient(learner: Learner, loss: Tensor) -> Tensor:
    """The gradient of `loss` for the `stepped` weights, as one vector."""
    gradients = learner.runtime.gradients(loss, stepped(learner))
    return torch.cat([gradient.reshape(-1) for gradient in gradients])


def step_along(learner: Learner, gradient: Tensor) -> None:
    """One step of the optimiser, given a vector such as `flat_gradient` makes."""
    weights = stepped(learner)
    for weight, part in zip(weights, gradient.split([w.numel() for w in weights]), strict=True):
        weight.grad = part.view(weight.shape)
    learner.optimizer.step()


def _cross_entropy(learner: Learner, batch: Batch) -> Tensor:
    return F.cross_entropy(learner(batch.x, batch.tasks), batch.y)


@tensor_pass
def loss_and_gradient(learner: Learner, batch: Batch) -> tuple[Tensor, Tensor]:
    """A batch's cross-entropy, and its `flat_gradient`."""
    loss = _cross_entropy(learner, batch)
    return loss.detach(), flat_gradient(learner, loss)


@tensor_pass
def _side_gradient(learner: Learner, batch: Batch) -> Tensor:
    with untracked_statistics(learner):
        return flat_gradient(learner, _cross_entropy(learner, batch))


def memory_gradients(learner: Learner, batches: Sequence[Batch], tracked: bool = False) -> Tensor:
    """A row for each batch: the gradient of its cross-entropy. No buffer moves unless `tracked`."""
    weights = stepped(learner)
    rows = weights[0].new_empty(len(batches), sum(weight.numel() for weight in weights))
    for row, batch in zip(rows, batches, strict=True):
        row.copy_(
            loss_and_gradient(learner, batch)[1] if tracked else _side_gradient(learner, batch)
        )
    return rows


def earlier_tasks(ring: Ring) -> list[Batch]:
    """The stored samples of each task before the current one."""
    rows = map(ring.rows, range(ring.task))
    return [ring.read(own, augment=True) for own in rows if len(own)]


def project(gradient: Tensor, rows: Tensor, margin: float = 0.0, ridge: float = 0.0) -> Tensor:
    """GEM's gradient: g if it opposes no row of G, and else g + Gᵀv.

    v minimises ½ vᵀ(GGᵀ + ridge · I)v + (Gg)ᵀv subject to v ≥ margin. With both settings at 0,
    the result is the nearest vector to g that opposes no row.
    """
    overlaps = rows @ gradient
    if not (overlaps < 0).any():
        return gradient
    gram = (rows @ rows.T).cpu().double().numpy() + ridge * np.eye(len(rows))
    linear = overlaps.cpu().double().numpy() + margin * gram.sum(1)
    v = margin + non_negative_minimum(gram, linear)
    return torch.addmv(gradient, rows.T, torch.from_numpy(v).to(gradient))


def non_negative_minimum(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The u ≥ 0 that minimises ½ uᵀ gram u + linearᵀu."""
    from scipy.optimize import nnls  # slow to import

    if not (np.isfinite(gram).all() and np.isfinite(linear).all()):
        return np.zeros(len(linear))  # the run has diverged, which its loss will show
    # With gram = AᵀA and linear = -Aᵀb, this is least squares. Dependent rows shorten A.
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-12 * values.max()
    roots, axes = np.sqrt(values[kept]), vectors.T[kept]
    return nnls(roots[:, None] * axes, -(axes @ linear) / roots, maxiter=30 * len(linear))[0]
