"""The classifier that grows: linear discriminant analysis on every learned photo's features.

It is fitted anew from all of them at each change, so the order of the changes leaves no trace.
"""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FOLDS = 5
SHRINKAGE = 0.3  # round scatter that is added, in units of the mean variance
DECLINED = 0.05  # the share of a known class's photos that `unknown` turns away
MOST_SCORED = 20_000  # photos that set the confidence and the limit
FEWEST_SCORED = 10


class Classifier(nn.Module):
    """Gives each class's probability, and how strange a photo is: above 1, it is of no class."""

    whiten: Tensor
    centres: Tensor
    noise: Tensor
    sharpness: Tensor
    limit: Tensor

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name in ("whiten", "centres", "noise", "sharpness", "limit"):
            self.register_buffer(name, tensors[name].float())

    @classmethod
    def plain(cls, features: Tensor, y: Tensor, classes: int) -> Self:
        """From features of length 1, with no fitted confidence. All classes count the same."""
        counts, width = y.bincount(minlength=classes), features.shape[1]
        means = class_means(features, y, classes)
        within, spare = features - means[y], len(y) - int(counts.count_nonzero())
        # One made-up photo with round scatter keeps this defined when each class has only one.
        covariance = (within.T @ within + 0.2 / width * torch.eye(width)).double() / (spare + 1)
        variances, axes = torch.linalg.eigh(covariance)
        widened = variances + (SHRINKAGE + width / (spare + 1)) * variances.mean()
        whiten = (axes / widened.sqrt()).float()
        # A mean of n photos is off by 1/n of a photo's distance, which must not count against it.
        usual = (variances / widened).sum()
        noise = torch.where(counts > 0, usual / counts, -1e9)
        rest = {"sharpness": torch.tensor(0.25), "limit": torch.tensor(torch.inf)}
        return cls(whiten=whiten, centres=means @ whiten, noise=noise, **rest)

    def distances(self, features: Tensor) -> Tensor:
        """The squared Mahalanobis distance to each class's true mean, as far as it can be told."""
        points = F.normalize(features.float()) @ self.whiten
        lengths = points.square().sum(1, keepdim=True) + self.centres.square().sum(1)
        return lengths - 2 * points @ self.centres.T - self.noise

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.judge(self.distances(features))

    def judge(self, distances: Tensor) -> tuple[Tensor, Tensor]:
        """`forward`, from the distances."""
        return (-self.sharpness * distances).softmax(1), _farness(distances) / self.limit


def _farness(distances: Tensor) -> Tensor:
    """A stranger is about as far from its nearest class as from the others."""
    nearest = distances.amin(1)
    return nearest / distances.mean(1).clamp_min(1e-6) if distances.shape[1] > 1 else nearest


class Fitted(NamedTuple):
    """A classifier, and how it does on photos that it has not seen."""

    classifier: Classifier
    rows: Tensor
    """The photos that were scored: all whose class has another, up to `MOST_SCORED`."""
    distances: Tensor
    """Theirs to each class, each by a classifier that was fitted without it."""


def class_means(features: Tensor, y: Tensor, classes: int) -> Tensor:
    """Each class's mean features."""
    sums = torch.zeros(classes, features.shape[1]).index_add_(0, y, features)
    return sums / y.bincount(minlength=classes).clamp_min(1)[:, None]


def fit(features: Tensor, y: Tensor, classes: int, scored: Tensor | None = None) -> Fitted:
    """Learn from every photo, and set the confidence by cross-validation.

    The rows come sorted by class. `scored` names the rows to score, in place of an even sample.
    """
    features, counts = features.float(), y.bincount(minlength=classes)
    place = torch.arange(len(y)) - (counts.cumsum(0) - counts)[y]
    rows = torch.arange(len(y)) if scored is None else scored
    most = max(FOLDS, MOST_SCORED // classes) if scored is None and len(y) > MOST_SCORED else len(y)
    rows = rows[(counts[y[rows]] > 1) & (place[rows] < most)]
    distances = torch.empty(len(rows), classes)
    for fold in range(FOLDS):
        kept = (place % FOLDS != fold) | (counts[y] == 1)
        if (left_out := ~kept[rows]).any():
            others = Classifier.plain(features[kept], y[kept], classes)
            distances[left_out] = others.distances(features[rows[left_out]])
    classifier = Classifier.plain(features, y, classes)
    if len(rows) >= FEWEST_SCORED:
        classifier.sharpness = _best_sharpness(distances, y[rows])
        classifier.limit = _farness(distances).quantile(1 - DECLINED).clamp_min(1e-6)
    return Fitted(classifier, rows, distances)


def _best_sharpness(distances: Tensor, y: Tensor) -> Tensor:
    """The one that fits best, by Brier's score: a mislabel would rule the log loss."""
    step, choices = len(y) * distances.shape[1] // 2_000_000 + 1, torch.logspace(-2.5, 0.5, 31)
    distances, truth = distances[::step], F.one_hot(y[::step], distances.shape[1])
    # Even a perfect score leaves a chance of 1 in n + 2 that the next photo is wrong.
    truth = truth + (1 / distances.shape[1] - truth) / (len(truth) + 2)
    errors = [((-choice * distances).softmax(1) - truth).square().sum() for choice in choices]
    return choices[torch.stack(errors).argmin()]
