"""Fitting a `Head` to every sample, and choosing its mix on samples that are left out in turn."""

import math
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor

from clnb.lifelong.arranging import arranged
from clnb.lifelong.copies import by_class, families
from clnb.lifelong.head import CHUNK, Head, farness
from clnb.models.gaussians import Gaussians

FOLDS = 5
SHRINKAGE = 0.3  # round scatter that is added, in units of the mean variance
PENALTY, START, RATE = 0.05, 10, 0.1  # the regression's L2, first sharpness and step
BATCH, STEPS, EPOCHS = 256, 300, 1.5  # it takes the longer of these two
MOST_NEIGHBOURS, FEWEST_NEIGHBOURS = 20_000, 10  # in all, and a class
MOST_SCORED, FEWEST_SCORED = 15_000, 10
LARGE = 5_000_000  # samples times classes. Past it, one fold holds enough to score.
DECLINED = 0.05  # the share of a known class's samples whose novelty is above 1
PLAIN_MIX = (0.25, 0.0, 0.0, 0.0)  # where there is nothing to score
USUAL_MIX = (0.02, 0.6, 0.4, 4.0)  # where the search starts
DOUBT = 0.05  # its pull back to there
LEAST_MIX, MOST_MIX = (1e-5, 1e-3, 1e-3, 4), (3, 30, 30, 6)
MOST_WEIGHT = 10  # of a small class's sample, as classes count the same
RIVALS = 20  # the likeliest classes of a sample, which alone bear on the mix


class Fitted(NamedTuple):
    """A head, and how it does on samples of which it has seen no copy."""

    head: Head
    truth: np.ndarray
    answers: np.ndarray


def fit(features: np.ndarray, classes: np.ndarray, parts: np.ndarray) -> Fitted:
    """Learn from every row, and score an even sample of them. The head is on NumPy."""
    order, y, owners = arranged(features, classes, parts)
    features = features[order]
    most = max(FOLDS, MOST_SCORED // len(owners)) if len(y) > MOST_SCORED else len(y)
    family, folds = _folds(features, y, most)
    scored = folds == 0 if len(y) * len(owners) > LARGE else folds >= 0
    rows = np.flatnonzero(scored & (family < most))
    logits, head = _logits(features, y, folds, features[rows], folds[rows]), _plain(features, y)
    if len(rows) >= FEWEST_SCORED:
        limit = farness(logits, torch).quantile(1 - DECLINED).clamp_min(1e-6)
        head = head._replace(mix=_best_mix(logits, torch.tensor(y[rows])), limit=limit)
    widest = np.bincount(owners).max()
    padded = [np.r_[own, np.full(widest - len(own), len(owners))] for own in by_class(owners)]
    head = Head(*(array.numpy() for array in head))._replace(parts=np.array(padded))
    answers = [head.judge(chunk.numpy(), np)[0].argmax(1) for chunk in logits.split(CHUNK)]
    return Fitted(head, owners[y[rows]], np.concatenate(answers))


def as_if_new(
    features: np.ndarray,
    classes: np.ndarray,
    parts: np.ndarray,
    queries: np.ndarray,
    of: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The logits of queries that are copies `of` some rows, each by a head without its row.

    It also gives the queries' places, since a class's only sample cannot be left out.
    """
    order, y, _ = arranged(features, classes, parts)
    folds = _folds(features := features[order], y, None)[1]
    own = folds[order.argsort()[of]]
    places = np.flatnonzero(own >= 0)
    return places, _logits(features, y, folds, queries[places], own[places]).numpy()


def _folds(features: np.ndarray, y: np.ndarray, most: int | None) -> tuple[np.ndarray, np.ndarray]:
    family = families(features, y, most)
    return family, np.where(np.bincount(y, family)[y] > 0, family % FOLDS, -1)


def _logits(
    features: np.ndarray, y: np.ndarray, folds: np.ndarray, queries: np.ndarray, own: np.ndarray
) -> Tensor:
    logits = torch.empty(len(queries), int(y.max()) + 1, len(PLAIN_MIX))
    for fold in np.unique(own):
        others = _plain(features[folds != fold], y[folds != fold])
        for places in torch.tensor(np.flatnonzero(own == fold)).split(CHUNK):
            logits[places] = others.logits(torch.tensor(queries[places.numpy()]), torch)
    return logits


def _plain(rows: np.ndarray, numbers: np.ndarray) -> Head:
    """A head with no fitted mix. All classes count the same, however many samples they have."""
    features, y = torch.from_numpy(rows), torch.from_numpy(numbers)
    counts, width, middle = y.bincount(), features.shape[1], features.mean(0)
    centred = features - middle
    spread = float(centred.square().sum(1).mean()) or 1.0
    means = torch.zeros(len(counts), width).index_add_(0, y, centred) / counts[:, None]
    within, spare = centred - means[y], len(y) - len(counts)
    # One made-up sample with round scatter keeps this defined when each class has only one.
    scatter = within.T @ within + 0.3 * spread / width * torch.eye(width)
    measured = Gaussians.of_covariance(means, scatter / (spare + 1))
    gaussians = measured.widened((SHRINKAGE + width / (spare + 1)) * measured.variances.mean())
    whiten = gaussians.whiten(torch.eye(width).double()).float()
    # A mean of n samples is off by 1/n of a sample's distance, which must not count against it.
    usual = (measured.variances / gaussians.variances).sum().float()
    weight, bias = _regression(centred / spread**0.5, y, means / spread**0.5)

    most = min(int(counts.max()), max(FEWEST_NEIGHBOURS, MOST_NEIGHBOURS // len(counts)))
    kept = torch.arange(most) < counts[:, None]
    points = centred[((counts.cumsum(0) - counts)[:, None] + torch.arange(most))[kept]] @ whiten
    head = Head(
        middle=middle,
        whiten=whiten,
        centres=means @ whiten,
        noise=usual / counts,
        weight=weight / spread**0.5,
        bias=bias,
        reach=points.norm(dim=1).mean().clamp_min(1e-6),
        neighbours=torch.zeros(len(counts), most, width + 1),
        shares=kept / kept.sum(1, keepdim=True),
        rarity=1 / counts.clamp_min(2),
        parts=torch.arange(len(counts))[:, None],
        mix=torch.tensor(PLAIN_MIX),
        limit=torch.tensor(torch.inf),
    )
    head.neighbours[kept] = head.directions(points, torch).half().float()
    return head


def _regression(x: Tensor, y: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
    """Logistic regression on rows of about length 1, from the classifier of the nearest mean.

    It learns beside each class's log frequency and answers without it (Menon et al., 2021).
    """
    prior, batches = y.bincount().log(), math.ceil(len(y) / BATCH)
    x = F.pad(x, (0, 1), value=1)
    weight = START * torch.cat([means.T, means.square().sum(1)[None] / -2])
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    steps = max(STEPS, int(EPOCHS * batches))
    # Adam is written out, as the first use of torch.optim takes longer than this whole fit.
    first, second = torch.zeros_like(weight), torch.zeros_like(weight)
    for step, rows in enumerate(islice(cycle(order.tensor_split(batches)), steps), 1):
        errors = torch.addmm(prior, x[rows], weight).softmax(1)
        errors[torch.arange(len(rows)), y[rows]] -= 1
        gradient = weight.addmm(x[rows].T, errors, beta=PENALTY / len(y), alpha=1 / len(rows))
        first.lerp_(gradient, 0.1)
        second.lerp_(gradient.square_(), 0.001)
        rate = RATE * (1 - step / steps) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        weight.addcdiv_(first, second.sqrt().add_(1e-9), value=-rate)
    return weight[:-1], weight[-1]


def _best_mix(logits: Tensor, y: Tensor) -> Tensor:
    """The one that fits best, by Brier's score: a mislabel would rule the log loss."""
    classes, usual = logits.shape[1], torch.tensor(USUAL_MIX).double()
    likely = (logits @ usual.float()).topk(min(classes, RIVALS)).indices
    logits = logits.take_along_dim(likely[..., None], 1).double()
    # Even a perfect score leaves a chance of 1 in n + 2 that the next sample is wrong.
    truth = (likely == y[:, None]).double()
    truth += (1 / classes - truth) / (len(y) + 2)
    weights = (len(y) / classes / y.bincount()[y]).clamp_max(MOST_WEIGHT).double()

    @torch.enable_grad()
    def error(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = torch.tensor(values, requires_grad=True)
        brier = ((logits @ (usual * logs.exp())).softmax(1) - truth).square().sum(1) @ weights
        total = brier + DOUBT * logs.square().sum()
        return total.item(), torch.autograd.grad(total, logs)[0].numpy()

    bounds = np.log(np.divide([LEAST_MIX, MOST_MIX], USUAL_MIX)).T
    best = minimize(error, np.zeros(len(usual)), jac=True, bounds=bounds, tol=1e-6).x
    return (usual * torch.tensor(best).exp()).float()
