"""ACC, FM and LA (appendix A of the CTN paper), and transfer (Lopez-Paz and Ranzato, 2017).

`matrix[i][j]` is the accuracy on task `j` after task `i`. Entries above the diagonal are ignored,
and each result is in the matrix's own unit.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clnb.errors import InputError


def _square(matrix: Any) -> np.ndarray:
    rows = matrix.tolist() if hasattr(matrix, "tolist") else list(matrix)
    tasks = len(rows)
    if not tasks or any(np.shape(row) not in ((i + 1,), (tasks,)) for i, row in enumerate(rows)):
        raise InputError("An accuracy matrix has a row and a column for each task.")
    return np.array([[*row, *[None] * (tasks - len(row))] for row in rows], float)


def mean_accuracy(row: Any, sizes: Sequence[int] | None = None) -> float:
    """The mean over the tasks in `row`, or with their `sizes` over all their test images."""
    weights = sizes[: len(row)] if sizes and len(set(sizes)) > 1 else None
    return float(np.average(np.array(row, float), weights=weights))


def acc(matrix: Any) -> float:
    """Average accuracy: the mean over all tasks, after the last one."""
    return float(_square(matrix)[-1].mean())


def fm(matrix: Any) -> float:
    """Forgetting: how far each task but the last ends below its earlier best, on average."""
    a = _square(matrix)
    drops = [a[j:-1, j].max() - a[-1, j] for j in range(len(a) - 1)]
    return float(np.mean(drops)) if drops else 0.0


def la(matrix: Any) -> float:
    """Learning accuracy: the mean over all tasks, each just after it was learned."""
    return float(_square(matrix).diagonal().mean())


def bwt(matrix: Any) -> float:
    """Backward transfer: what later tasks added to each earlier one. Forgetting is negative."""
    a = _square(matrix)
    return float((a[-1] - a.diagonal())[:-1].mean()) if len(a) > 1 else 0.0


def fwt(matrix: Any, untrained: Any) -> float:
    """Forward transfer: how far each later task starts above an `untrained` network's accuracy.

    This one reads `matrix[j - 1][j]`, the accuracy on task `j` just before it is learned.
    """
    ahead = _square(matrix).diagonal(1)
    if np.isnan(ahead).any() or np.shape(untrained) != (len(ahead) + 1,):
        raise InputError(
            "Forward transfer needs matrix[j - 1][j], and an untrained accuracy for each task. "
            "With eval_every, a run whose tasks all have the same outputs records it as fwt."
        )
    return float((ahead - np.array(untrained)[1:]).mean()) if len(ahead) else 0.0
