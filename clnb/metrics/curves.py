"""Scores from accuracy during the stream (Caccia et al., 2022; De Lange et al., ICLR 2023).

Each takes `result.curves`. Its `accuracy[p][j]` is task `j`'s at point `p`, which came after
`steps[p]` batches, during task `tasks[p]`. A task's last point is at its end.
With the `sizes` of the test sets, every image counts alike, and otherwise every task.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from clnb.metrics.accuracy import mean_accuracy

Curves = Mapping[str, Any]


def anytime_accuracy(curves: Curves, sizes: Sequence[int] | None = None) -> float:
    """The mean, over all points, of the accuracy on the tasks met so far."""
    return fmean(mean_accuracy(row, sizes) for row in curves["accuracy"])


def worst_case_accuracy(curves: Curves, sizes: Sequence[int] | None = None) -> float:
    """As ACC, but each earlier task counts with its lowest accuracy since it ended."""
    last, points = curves["tasks"][-1], _points(curves)
    lowest = [min(row[j] for task, row in points if task > j) for j in range(last)]
    return mean_accuracy([*lowest, points[-1][1][last]], sizes)


def stability_gap(curves: Curves, sizes: Sequence[int] | None = None) -> float:
    """How far the old tasks dip during a new one, below both where they began and where they end.

    It is a mean over the switches. Forgetting that lasts is no part of it.
    """
    gaps = []
    for new in range(1, curves["tasks"][-1] + 1):
        if new - 1 not in curves["tasks"]:  # joint training has no switch
            continue
        before = [row for task, row in _points(curves) if task == new - 1][-1]
        during = [mean_accuracy(row[:new], sizes) for task, row in _points(curves) if task == new]
        gaps.append(max(0.0, min(mean_accuracy(before, sizes), during[-1]) - min(during)))
    return fmean(gaps) if gaps else 0.0


def _points(curves: Curves) -> list[tuple[int, list[float]]]:
    return list(zip(curves["tasks"], curves["accuracy"], strict=True))
