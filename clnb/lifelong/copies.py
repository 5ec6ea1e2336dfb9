"""Near copies, such as a photo that was saved again. One must never be scored against another."""

from collections.abc import Iterator

import numpy as np

NEAR = 0.1  # a squared distance, as a share of the `spread`
CHUNK = 20_000_000  # distances in memory at once


def by_class(y: np.ndarray) -> list[np.ndarray]:
    """The rows of each class."""
    return np.split(np.argsort(y, kind="stable"), np.bincount(y).cumsum()[:-1])


def spread(features: np.ndarray, y: np.ndarray) -> float:
    """The mean squared distance between two samples of one class."""
    classes = [rows for rows in by_class(y) if len(rows)]
    scatter = sum(len(rows) * features[rows].var(0, np.float64).sum() for rows in classes)
    return float(2 * scatter / max(1, len(y) - len(classes)))


def _distances(features: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    middle = others.mean(0, np.float32)  # small terms lose less when they are subtracted below
    others = others - middle
    lengths, step = np.square(others).sum(1), max(1, CHUNK // len(others))
    for start in range(0, len(features), step):
        chunk = features[start : start + step] - middle
        yield np.square(chunk).sum(1)[:, None] + lengths - 2 * chunk @ others.T


def originals(features: np.ndarray, others: np.ndarray, within: float) -> np.ndarray:
    """For each row, the nearest row of `others` if it is a copy of that, and else -1."""
    found = (np.where(d.min(1) <= within, d.argmin(1), -1) for d in _distances(features, others))
    return np.concatenate([np.empty(0, int), *found])


def families(features: np.ndarray, y: np.ndarray, most: int | None = None) -> np.ndarray:
    """A number for each row, counted from 0 within its class, which copies share.

    Only the first `most` rows of a class are searched for copies.
    """
    within, numbers = NEAR * spread(features, y), np.empty(len(y), int)
    for rows in by_class(y):
        own = np.arange(len(rows))
        near = (d <= within for d in _distances(features[rows], features[rows[:most]]))
        first = np.concatenate([np.where(n.any(1), n.argmax(1), len(rows)) for n in near])
        first = np.minimum(first, own)
        numbers[rows] = np.unique(first[first], return_inverse=True)[1]
    return numbers
