"""Groups among the samples that a model declined. A large one is probably a new class."""

from collections import Counter

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from clnb.errors import InputError

LOOSE = 1.5  # times as far apart as two samples of a known class, on average
FEWEST = 5  # samples in a group
MOST = 10_000  # samples to group, as the work grows with their square


def groups(features: np.ndarray, usual: float) -> list[int | None]:
    """Each row's group, numbered from the largest, or `None` for a row that has too few like it.

    `usual` is the mean squared distance between two samples of a known class.
    """
    if len(features) > MOST:
        raise InputError(f"{len(features):,} were declined. The limit for grouping is {MOST:,}.")
    if len(features) < FEWEST:
        return [None] * len(features)
    found = fclusterdata(features, LOOSE * usual, "distance", "sqeuclidean", method="average")
    large = [group for group, size in Counter(found).most_common() if size >= FEWEST]
    numbers = {group: number for number, group in enumerate(large, 1)}
    return [numbers.get(group) for group in found]
