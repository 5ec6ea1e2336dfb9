"""Scoring a learner on test sets."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from clnb.data import Benchmark, to_float
from clnb.learners import Learner
from clnb.learners.parts import admission
from clnb.models import evaluating
from clnb.runtime import Runtime

# Batches of about this many input values keep a CPU's caches warm.
VALUES_A_BATCH = {"cpu": 400_000, "other": 4_000_000}


def evaluate(learner: nn.Module, benchmark: Benchmark) -> list[float]:
    """The accuracy in percent on each task learned so far: one row of the accuracy matrix.

    Any module with `forward(x, tasks)` or `forward(x)` can stand in for a `Learner`. It is scored
    on every task.
    """
    return score(learner, benchmark)["accuracy"]


def score(
    learner: nn.Module, benchmark: Benchmark, without_task: bool = False, first: int = 0
) -> dict[str, list[float]]:
    """A row for `accuracy`, for `top5` where the benchmark has it, and for each task-free rule.

    The row begins at task `first`.
    """
    specs = learned = benchmark.specs
    protocol = benchmark.protocol
    if isinstance(learner, Learner):
        specs = admission.learned_as(learner, benchmark.origin, benchmark.specs)
        learned, protocol = learner.specs, learner.protocol
    device = next(learner.parameters(), torch.empty(0)).device
    values = VALUES_A_BATCH["cpu" if device.type == "cpu" else "other"]
    size = max(16, values // math.prod(benchmark.protocol.shape))
    # Tasks may share labels, and then the right label under another task is still right.
    labels = [label for spec in learned for label in spec.labels]
    numbers = {label: number for number, label in enumerate(labels)}
    column_label = torch.tensor([numbers[label] for label in labels], device=device)
    rows: dict[str, list[float]] = defaultdict(list, accuracy=[])
    runtime = learner.runtime if isinstance(learner, Learner) else Runtime()
    with evaluating(learner), runtime.uncompiled():
        for theirs, spec in list(zip(benchmark.specs, specs, strict=False))[first:]:
            test = admission.in_form(
                benchmark.test(theirs.index), benchmark.protocol, protocol, False
            )
            test = test.to(device)
            if theirs.labels != spec.labels:  # the same classes in another order
                places = torch.tensor([spec.labels.index(label) for label in theirs.labels])
                test = test.relabel(places.to(device)[test.labels])
            own_label = torch.tensor([numbers[label] for label in spec.labels], device=device)
            right: dict[str, list[Tensor]] = defaultdict(list)
            for raw, y in test.in_order(size):
                x = to_float(raw)
                scores = _scores(learner, x, spec.index, spec.outputs)
                right["accuracy"].append(scores.argmax(1) == y)
                if benchmark.protocol.top5:
                    best = scores.topk(min(5, len(spec.labels))).indices
                    right["top5"].append((best == y[:, None]).any(1))
                if without_task and isinstance(learner, Learner):
                    for rule, scores in learner.scores_without_task(x).items():
                        right[rule].append(column_label[scores.argmax(1)] == own_label[y])
            for name, hits in right.items():
                rows[name].append(100 * int(torch.cat(hits).sum()) / len(test))
    return dict(rows)


def _scores(model: nn.Module, x: Tensor, task: int, outputs: list[int]) -> Tensor:
    if isinstance(model, Learner):
        return model.scores(x, task)
    takes_tasks = model.forward.__code__.co_argcount > 2
    tasks = [torch.full((len(x),), task, device=x.device)] if takes_tasks else []
    return model(x, *tasks)[:, outputs]
