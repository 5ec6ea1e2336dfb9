"""From pixels to a probability for every class of a folder: its classifier's and its tasks'."""

import torch
from torch import Tensor, nn

from clnb.lifelong.base import Base
from clnb.lifelong.head import Head
from clnb.lifelong.headers import ClassesInfo, TaskInfo
from clnb.lifelong.task import Task, cloud_of
from clnb.lifelong.tensors import Arrays
from clnb.models.discriminant import Router

UNLIKELY = 1e-4  # a task below this chance is not worth running its own stages for


class HeadModule(nn.Module):
    """A `Head` that can move to a device, and be exported."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        for name, array in head._asdict().items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        head = Head(*map(self.get_buffer, Head._fields))
        return head.judge(head.logits(nn.functional.normalize(features), torch), torch)


class Answering(nn.Module):
    """Gives the features, `[B, classes]` probabilities, the novelty, and the classes that answer.

    With several tasks, the one with the nearest class answers, and a class's probability is its
    task's times its own within that task. `classes` has each column's task and label. The
    classifier's task is `""`.
    """

    def __init__(
        self,
        base: Base,
        tasks: list[tuple[TaskInfo, Task]],
        grown: tuple[ClassesInfo, Arrays] | None,
    ) -> None:
        super().__init__()
        self.base, self.tasks = base, nn.ModuleList(task for _, task in tasks)
        self.head = HeadModule(Head.of(grown[1])) if grown else None
        self.clouds = [task.cloud for _, task in tasks]
        photos = [torch.tensor(i.counts or [torch.inf] * len(i.labels)).float() for i, _ in tasks]
        columns = [(info.name, label) for info, _ in tasks for label in info.labels]
        clouds, own = list(self.clouds), grown[0].labels if grown else []
        if grown and tasks:
            y = grown[0].numbers()
            clouds.append(cloud_of(torch.tensor(grown[1]["features"]).float(), torch.tensor(y)))
            photos.append(torch.tensor(grown[0].photos).float())
        self.router = Router(clouds, photos) if len(clouds) > 1 else None
        # More photos of a task's class make no second class.
        names = [("" if label in own else task, label) for task, label in columns]
        names += [("", label) for label in own]
        places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        self.classes = list(places)
        self.places = [places[name] for name in names] if len(places) < len(names) else None
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        started, features = self.base.stages(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            chances = self.router.probabilities(features) if self.router else None
            nearest = self.router(features)[:, None] if self.router else None
            novelty = [cloud.strangeness(features) for cloud in self.clouds]
            last = self.head(features) if self.head else None
        parts = [self._within(n, started, features, chances) for n in range(len(self.tasks))]
        if last:
            parts.append(last[0])
            novelty.append(last[1])
        if chances is not None:
            parts = [part * chances[:, n, None] for n, part in enumerate(parts)]
        answer = [
            torch.ones_like(p) * (nearest is None or nearest == n) for n, p in enumerate(parts)
        ]
        return features, self._joined(parts), torch.stack(novelty).amin(0), self._joined(answer) > 0

    def _joined(self, parts: list[Tensor]) -> Tensor:
        columns = torch.cat(parts, 1)
        if not self.places:
            return columns
        places = torch.tensor(self.places, device=columns.device).expand_as(columns)
        return torch.zeros_like(columns[:, : len(self.classes)]).scatter_add(1, places, columns)

    def _within(self, n: int, started: Tensor, features: Tensor, chances: Tensor | None) -> Tensor:
        task = self.tasks[n]
        may_skip = task.late is not None and not torch.compiler.is_exporting()
        if may_skip and chances is not None and chances[:, n].max() < UNLIKELY:
            return features.new_zeros(len(features), len(task.get_buffer("bias")))
        return task(started, features).softmax(1)
