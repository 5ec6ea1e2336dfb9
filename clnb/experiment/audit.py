"""Experiments that show what a method really does, whatever its settings say.

They take a short run of their own, because watching every layer's input would slow a real one.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from clnb import seeds
from clnb.data import Benchmark, Protocol, Samples, Task, to_float
from clnb.experiment.evaluate import scores_of
from clnb.experiment.holdings import left_as_it_was
from clnb.experiment.setup import Setup
from clnb.learners import Learner
from clnb.learners.parts.task_intake import in_form
from clnb.metrics import FlopCounter
from clnb.models import evaluating

TASKS, IMAGES_A_TASK = 2, 200
"""The size of the short run."""
ASKED = 8
"""Test images that are answered twice, in different company."""
SKETCH = 32
"""An image is known by this many random projections."""


@dataclass(frozen=True)
class Audit:
    """What the short run showed."""

    pretrained: int = 0
    """Weights that no seed changes, so that they come from somewhere else."""
    images: float = 0
    """The images that reached a network, for each new one. It is 0 if none was seen to."""
    altered: float = 0
    """The share of those that were no image of the benchmark: augmented, generated or foreign."""
    test_images: int = 0
    """How many of them were test images."""
    answer_flops: float = 0
    """For one test image."""
    sees_batch: bool = False
    """Whether an answer depends on the other test images."""


def audit(setup: Setup, device: str | None = None) -> Audit:
    """Train on a little of the first tasks, and watch."""
    plain: dict[str, Any] = {"fused": False, "compile": False, "capture": False}
    runtime = replace(setup.runtime(device), precision="float32", **plain)
    with runtime.active():
        benchmark = setup.load(runtime.device)
        other, learner = (
            setup.method(benchmark, runtime=runtime, seed=setup.seed + n, **setup.learner_settings)
            for n in (1, 0)
        )
        pretrained = _weights_in_common(learner, other)
        tasks = [_shortened(benchmark[n]) for n in range(min(TASKS, len(benchmark)))]
        with _watching(learner.protocol) as seen:
            for task in tasks:
                learner.learn(task)
            learner.finish()

        def sketches(samples: list[Samples]) -> Tensor:
            shaped = [in_form(s, benchmark.protocol, learner.protocol, False) for s in samples]
            parts = [to_float(x) for s in shaped for x, _ in s.in_order(256)]
            return torch.cat([_sketch(x) for part in parts for x in _forms(part, learner.protocol)])

        reached = torch.cat(seen) if seen else torch.empty(0, SKETCH)
        trained = _among(reached, sketches([task.data for task in tasks]))
        tested = _among(reached[~trained], sketches([benchmark.test(t.index) for t in tasks]))
        return Audit(
            pretrained,
            len(reached) / sum(task.size for task in tasks),
            int((~tested).sum()) / max(1, len(reached)),
            int(tested.sum()),
            *_answering(learner, benchmark),
        )


def _shortened(task: Task) -> Task:
    share = min(1, IMAGES_A_TASK / task.size)
    return replace(task, data=task.data.divide(share, seeds.generator(0, "audit"))[0], epochs=1)


def _weights_in_common(first: nn.Module, second: nn.Module) -> int:
    """Zeros, ones and identities are the same for every seed too, and are no pretraining."""
    pairs = zip(first.parameters(), second.parameters(), strict=False)
    return sum(
        a.numel() for a, b in pairs if torch.equal(a, b) and len(a.flatten()[:99].unique()) > 2
    )


@contextmanager
def _watching(protocol: Protocol) -> Iterator[list[Tensor]]:
    """Sketches of the samples that go into any network, by its outermost layer alone."""
    seen: list[Tensor] = []
    entered: list[nn.Module] = []

    def before(module: nn.Module, inputs: Any) -> None:
        x = inputs[0] if inputs else None
        if entered or isinstance(module, Learner) or type(x) is not Tensor or x.ndim < 2:
            return
        if x.shape[1:].numel() == math.prod(protocol.shape) and list(module.parameters()):
            entered.append(module)
            seen.append(_sketch(x))

    def after(module: nn.Module, *_: Any) -> None:
        if module in entered:
            entered.clear()

    with register_module_forward_pre_hook(before), register_module_forward_hook(after):
        yield seen


def _forms(x: Tensor, protocol: Protocol) -> list[Tensor]:
    """An image is unaltered as it is, and as the benchmark standardises it."""
    if not (protocol.mean and protocol.std and x.ndim == 4):
        return [x]
    mean, std = (x.new_tensor(each).view(-1, 1, 1) for each in (protocol.mean, protocol.std))
    return [x, (x - mean) / std]


def _sketch(x: Tensor) -> Tensor:
    flat = x.detach().flatten(1).float().cpu()
    return flat @ _directions(flat.shape[1])


@cache
def _directions(size: int) -> Tensor:
    return torch.randn(size, SKETCH, generator=torch.Generator().manual_seed(0))


def _among(sketches: Tensor, known: Tensor) -> Tensor:
    """For each sketch, whether it is one of the `known`, up to rounding."""
    nearest = [torch.cdist(part.double(), known.double()).amin(1) for part in sketches.split(1024)]
    return torch.cat(nearest) <= 1e-4 * sketches.norm(dim=1)


def _answering(learner: Learner, benchmark: Benchmark) -> tuple[float, bool]:
    """The FLOPs of an answer, and whether the same images get other scores in other company."""
    test = in_form(benchmark.test(0), benchmark.protocol, learner.protocol, False)
    rows = seeds.generator(0, "audit").choice(len(test), 3 * ASKED, replace=len(test) < 3 * ASKED)
    asked, *companies = to_float(next(test.read([rows]))[0]).split(ASKED)
    answers, among_all = [], learner.protocol.scenario == "class"
    with left_as_it_was(learner), evaluating(learner), FlopCounter() as counter:
        for company in companies:
            learner.reseed("audit")  # an answer may be drawn at random, and still be its own
            known, rules = scores_of(
                learner, torch.cat([asked, company]), benchmark.specs[:1], among_all
            )
            answers.append(torch.cat([*known, *rules.values()], 1)[:ASKED])
    alike = torch.allclose(answers[0], answers[1], rtol=1e-3, atol=1e-4)
    return counter.flops / (4 * ASKED), not alike
