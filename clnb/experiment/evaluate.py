"""Scoring a learner on test sets."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb import seeds
from clnb.data import Benchmark, Label, Samples, TaskSpec, to_float
from clnb.data.batch import rows_on
from clnb.experiment.holdings import left_as_it_was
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
    return rows_of(answers(learner, benchmark, without_task=False))["accuracy"]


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
) -> list[dict[str, Tensor]]:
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

    def answer(group: list[tuple[TaskSpec, TaskSpec]]) -> list[dict[str, Tensor]]:
        tests = [benchmark.test(theirs.index) for theirs, _ in group]
        tests = [
            task_intake.in_form(t, benchmark.protocol, protocol, False).to(device) for t in tests
        ]
        for test in tests:
            networks.fill_cache(learner, test)
        numbering = [(numbered(theirs.labels), numbered(spec.labels)) for theirs, spec in group]
        said: list[dict[str, list[Tensor]]] = [defaultdict(list) for _ in group]
        for x, parts in _shuffled(tests, size):
            known, rules = scores_of(learner, x, [spec for _, spec in group], without_task)
            among_all = {rule: columns[scores.argmax(1)] for rule, scores in rules.items()}
            for n, (rows, y) in parts.items():
                truth, own, scores = numbering[n][0][y], numbering[n][1], known[n][rows]
                said[n]["truth"].append(truth)
                said[n]["accuracy"].append(own[scores.argmax(1)])
                if benchmark.protocol.top5:
                    best = own[scores.topk(min(5, len(own))).indices]
                    said[n]["top5"].append(truth.where((best == truth[:, None]).any(1), -1))
                for rule, labels in among_all.items():
                    said[n][rule].append(labels[rows])
        return [{name: torch.cat(parts) for name, parts in each.items()} for each in said]

    pairs = list(zip(benchmark.specs, specs, strict=False))[tasks]
    # Where the task is not given, a batch of one task's images would give it away.
    blind = isinstance(learner, Learner) and protocol.scenario != "task"
    groups = [pairs] if blind and pairs else [[pair] for pair in pairs]
    with (
        left_as_it_was(learner),
        evaluating(learner),
        runtime.own_random_state(),
        runtime.uncompiled(),
    ):
        return [said for group in groups for said in answer(group)]


def _shuffled(
    tests: Sequence[Samples], size: int
) -> Iterator[tuple[Tensor, dict[int, tuple[Tensor, Tensor]]]]:
    """Batches from all the test sets, in a fixed random order, with each set's rows and labels."""
    homes = np.concatenate([np.full(len(test), n) for n, test in enumerate(tests)])
    places = np.concatenate([np.arange(len(test)) for test in tests])
    order = seeds.generator(0, "scoring").permutation(len(homes))
    batches = np.array_split(order, math.ceil(len(order) / size))
    readers = [
        test.read([rows for batch in batches if len(rows := places[batch[homes[batch] == n]])])
        for n, test in enumerate(tests)
    ]
    for batch in batches:
        read = {int(n): next(readers[n]) for n in np.unique(homes[batch])}
        raw = torch.cat([images for images, _ in read.values()])
        spots = rows_on(raw.device, homes[batch].argsort(kind="stable"))
        rows = spots.split([len(y) for _, y in read.values()])
        parts = {n: (own, y) for (n, (_, y)), own in zip(read.items(), rows, strict=True)}
        yield to_float(raw[spots.argsort()]), parts


def _labels(learner: nn.Module, benchmark: Benchmark) -> list[Label]:
    specs = [*(learner.specs if isinstance(learner, Learner) else ()), *benchmark.specs]
    return list(dict.fromkeys(label for spec in specs for label in spec.labels))


def scores_of(
    model: nn.Module, x: Tensor, specs: Sequence[TaskSpec], without_task: bool
) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The scores of each task's own classes, and of all classes under each rule.

    Only under `scenario=task` is a learner told a task, and then there is one in `specs`.
    """
    if not isinstance(model, Learner):
        takes_tasks = model.forward.__code__.co_argcount > 2
        tasks = [torch.full((len(x),), specs[0].index, device=x.device)] if takes_tasks else []
        return [model(x, *tasks)[:, specs[0].outputs]], {}
    scenario = model.protocol.scenario
    rules = model.scores_without_task(x) if without_task or scenario == "class" else {}
    if scenario == "task":
        return [model.scores(x, specs[0].index)], rules
    if scenario == "domain":
        logits = model(x, None)
        return [logits[:, spec.outputs] for spec in specs], rules
    # A method that answers by a read-out gives its trained head's scores under the rule `head`.
    scores = F.pad(rules.get("head", rules["task_unknown"]), (0, 1), value=-math.inf)
    known = [scores[:, _columns(model.specs, spec)] for spec in specs]
    return known, rules if without_task else {}


def _columns(learned: Sequence[TaskSpec], spec: TaskSpec) -> list[int]:
    """Where a task's labels stand among all classes, or -1. Of several places it takes its own."""
    places: dict[Label, int] = {}
    every = [(task.index, label) for task in learned for label in task.labels]
    for place, (task, label) in enumerate(every):
        if task == spec.index or label not in places:
            places[label] = place
    return [places.get(label, -1) for label in spec.labels]
