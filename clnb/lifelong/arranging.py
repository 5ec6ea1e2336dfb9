"""Samples in an order that only their values decide, and in the parts of merged classes.

A class that was merged from others is learned as those, and their chances are added. As one class
with two looks, it would lose samples to its rivals.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from clnb.lifelong.copies import by_class, originals


class Arranged(NamedTuple):
    """The rows by part, and shuffled within it."""

    order: np.ndarray
    parts: np.ndarray
    """Each of those rows' part, counted through all classes."""
    owners: np.ndarray
    """Each part's class."""


def arranged(X: np.ndarray, y: np.ndarray, parts: np.ndarray) -> Arranged:
    """`parts` count from 1 within a merged class. A row with 0 joins the nearest of them."""
    hashes = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in X)
    order = np.lexsort((np.frombuffer(hashes, "<u8"), y))
    y, parts = y[order], parts[order]
    for rows in by_class(y):
        loose, known = rows[parts[rows] == 0], np.setdiff1d(parts[rows], [0])
        if len(loose) and len(known):
            means = np.array([X[order[rows[parts[rows] == part]]].mean(0) for part in known])
            parts[loose] = known[originals(X[order[loose]], means, np.inf)]
    pairs, numbers = np.unique(np.c_[y, parts], axis=0, return_inverse=True)
    again = np.argsort(numbers, kind="stable")
    return Arranged(order[again], numbers[again], pairs[:, 0])


def merged(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts of two classes' rows, once they are one class."""
    source, target = (parts if parts.any() else parts + 1 for parts in (source, target))
    return np.where(source > 0, source + target.max(), 0), target
