"""From pixels to a probability for every class of a folder: its classifier's and its tasks'."""

import torch
from torch import Tensor, nn

from clnb.lifelong.base import Base
from clnb.lifelong.learned import Grown
from clnb.lifelong.task import Task, TaskInfo
from clnb.models.discriminant import Router

UNLIKELY = 1e-4  # a task below this chance is not worth running its own stages for


class Answering(nn.Module):
    """Gives `[B, classes]` probabilities, each photo's strangeness, and the classes that answer.

    With several tasks, the one with the nearest class answers, and a class's probability is its
    task's times its own within that task. Above a strangeness of 1, a photo is of no class.
    `classes` has each column's task and label. The classifier's task is `""`.
    """

    def __init__(self, base: Base, tasks: list[tuple[TaskInfo, Task]], grown: Grown | None) -> None:
        super().__init__()
        self.base, self.tasks = base, nn.ModuleList(task for _, task in tasks)
        self.classifier = grown.classifier if grown else None
        self.clouds = [task.cloud for _, task in tasks]
        photos = [torch.tensor(i.counts or [torch.inf] * len(i.labels)).float() for i, _ in tasks]
        columns = [(info.name, label) for info, _ in tasks for label in info.labels]
        clouds, own = list(self.clouds), grown.info.labels if grown else []
        if grown:
            clouds.append(grown.cloud)
            photos.append(torch.tensor(grown.info.photos).float())
        self.router = Router(clouds, photos) if len(clouds) > 1 else None
        # More photos of a task's class make no second class.
        names = [("" if label in own else task, label) for task, label in columns]
        names += [("", label) for label in own]
        places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        self.classes = list(places)
        self.places = [places[name] for name in names] if len(places) < len(names) else None

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        started = self.base.start(pixels)
        features = self.base.late(started.clone()).float()
        with torch.autocast(pixels.device.type, enabled=False):
            chances = self.router.probabilities(features) if self.router else None
            nearest = self.router(features)[:, None] if self.router else None
            strangeness = [cloud.strangeness(features) for cloud in self.clouds]
            last = self.classifier(features) if self.classifier else None
        parts = [self._within(n, started, features, chances) for n in range(len(self.tasks))]
        if last:
            parts.append(last[0])
            strangeness.append(last[1])
        if chances is not None:
            parts = [part * chances[:, n, None] for n, part in enumerate(parts)]
        answer = [
            torch.ones_like(p) * (nearest is None or nearest == n) for n, p in enumerate(parts)
        ]
        return self._joined(parts), torch.stack(strangeness).amin(0), self._joined(answer) > 0

    def _joined(self, parts: list[Tensor]) -> Tensor:
        columns = torch.cat(parts, 1)
        if not self.places:
            return columns
        places = torch.tensor(self.places, device=columns.device).expand_as(columns)
        return torch.zeros_like(columns[:, : len(self.classes)]).scatter_add(1, places, columns)

    def _within(self, n: int, started: Tensor, features: Tensor, chances: Tensor | None) -> Tensor:
        task = self.tasks[n]
        may_skip = (
            chances is not None and task.late is not None and not torch.compiler.is_exporting()
        )
        if may_skip and chances is not None and chances[:, n].max() < UNLIKELY:
            return features.new_zeros(len(features), len(task.get_buffer("bias")))
        return task(started, features).softmax(1)


def ranked(probabilities: Tensor, may_answer: Tensor) -> list[int]:
    """One photo's classes: its answer, and then the others by their probability."""
    first = int((probabilities * may_answer).argmax())
    order = probabilities.argsort(descending=True, stable=True).tolist()
    return [first, *(place for place in order if place != first)]
