"""Scoring a learner on test sets."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Benchmark, Label, TaskSpec, to_float
from clnb.learners import Learner
from clnb.learners.parts import networks, task_intake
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
    return rows_of(answers(learner, benchmark, without_task, slice(first, None)))


def rows_of(tasks: Iterable[dict[str, Tensor]]) -> dict[str, list[float]]:
    """The percent of each task's `answers` that are right, under each rule."""
    rows: dict[str, list[float]] = defaultdict(list, accuracy=[])
    for said in tasks:
        truth = said.pop("truth")
        for rule, labels in said.items():
            rows[rule].append(100 * int((labels == truth).sum()) / len(truth))
    return dict(rows)


class Confusion(NamedTuple):
    """`counts[i][j]` test images of `labels[i]` were called `labels[j]`."""

    labels: list[Label]
    counts: list[list[int]]


def confusion(learner: Any, benchmark: Benchmark) -> Confusion:
    """What a learner, or a result's, calls the test images: among all classes if it can."""
    learner = learner if isinstance(learner, nn.Module) else learner.learner
    labels = _labels(learner, benchmark)
    counts = torch.zeros(len(labels) ** 2, dtype=torch.int64)
    for said in answers(learner, benchmark, without_task=True):
        # The first rule that needs no task is the one that `predict` uses.
        rules = [name for name in said if name not in ("truth", "accuracy", "top5")]
        pairs = said["truth"] * len(labels) + said[rules[0] if rules else "accuracy"]
        counts += pairs.cpu().bincount(minlength=len(counts))
    table = counts.view(len(labels), -1)
    met = (table.sum(0) + table.sum(1)).nonzero()[:, 0]
    return Confusion([labels[n] for n in met], table[met][:, met].tolist())


def answers(
    learner: nn.Module, benchmark: Benchmark, without_task: bool, tasks: slice = slice(None)
) -> Iterator[dict[str, Tensor]]:
    """For each learned task among `tasks`: its test images' `truth`, and each rule's answers.

    They are numbers of labels. Tasks may share labels, and the right label under another task is
    still right.
    """
    numbers = {label: number for number, label in enumerate(_labels(learner, benchmark))}
    specs, learned, protocol = benchmark.specs, benchmark.specs, benchmark.protocol
    if isinstance(learner, Learner):
        learned, protocol = learner.specs, learner.protocol
        task_intake.check_fit(learner, benchmark.origin)
        if protocol.boundaries:
            specs = task_intake.learned_as(learner, benchmark.origin, benchmark.specs)
        elif tasks.stop is None:  # it has no tasks, so those count whose classes it has all met
            met = set(learned[0].labels if learned else ())
            specs = list(takewhile(lambda spec: set(spec.labels) <= met, specs))
    device = next(chain(learner.parameters(), learner.buffers()), torch.empty(0)).device
    values = VALUES_A_BATCH["cpu" if device.type == "cpu" else "other"]
    size = max(16, values // math.prod(benchmark.protocol.shape))

    def numbered(labels: Iterable[Label]) -> Tensor:
        return torch.tensor([numbers[label] for label in labels], device=device)

    columns = numbered(label for spec in learned for label in spec.labels)
    runtime = learner.runtime if isinstance(learner, Learner) else Runtime()
    for theirs, spec in list(zip(benchmark.specs, specs, strict=False))[tasks]:
        test = task_intake.in_form(
            benchmark.test(theirs.index), benchmark.protocol, protocol, False
        )
        test, own = test.to(device), numbered(spec.labels)
        said: dict[str, list[Tensor]] = defaultdict(list)
        networks.fill_cache(learner, test)
        with evaluating(learner), runtime.uncompiled():
            for raw, y in test.in_order(size):
                truth = numbered(theirs.labels)[y]
                scores, rules = _scores(learner, to_float(raw), spec, without_task)
                said["truth"].append(truth)
                said["accuracy"].append(own[scores.argmax(1)])
                if benchmark.protocol.top5:
                    best = own[scores.topk(min(5, len(own))).indices]
                    said["top5"].append(truth.where((best == truth[:, None]).any(1), -1))
                for rule, among_all in rules.items():
                    said[rule].append(columns[among_all.argmax(1)])
        yield {name: torch.cat(parts) for name, parts in said.items()}


def _labels(learner: nn.Module, benchmark: Benchmark) -> list[Label]:
    specs = [*(learner.specs if isinstance(learner, Learner) else ()), *benchmark.specs]
    return list(dict.fromkeys(label for spec in specs for label in spec.labels))


def _scores(
    model: nn.Module, x: Tensor, spec: TaskSpec, without_task: bool
) -> tuple[Tensor, dict[str, Tensor]]:
    """The scores of a task's own classes, and of all classes under each rule."""
    if not isinstance(model, Learner):
        takes_tasks = model.forward.__code__.co_argcount > 2
        tasks = [torch.full((len(x),), spec.index, device=x.device)] if takes_tasks else []
        return model(x, *tasks)[:, spec.outputs], {}
    if model.protocol.boundaries and not _one_pass_serves(model):
        return model.scores(x, spec.index), model.scores_without_task(x) if without_task else {}
    rules = model.scores_without_task(x)
    every = [label for learned in model.specs for label in learned.labels]
    places = [every.index(label) if label in every else -1 for label in spec.labels]
    unmet = F.pad(rules["task_unknown"], (0, 1), value=-math.inf)
    return unmet[:, places], rules if without_task else {}


def _one_pass_serves(learner: Learner) -> bool:
    """Whether a task's scores are surely some columns of the scores among all classes."""
    names = ("forward", "scores", "scores_without_task")
    usual = all(getattr(type(learner), name) is getattr(Learner, name) for name in names)
    return usual and learner.protocol.scenario == "class"
