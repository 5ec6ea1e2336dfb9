"""The two candidates for a task: a linear head, and calibration that starts from that head."""

import math
from copy import deepcopy
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data.row_store import Rows
from clnb.lifelong.copies import by_class, families
from clnb.lifelong.encoding import shown
from clnb.lifelong.settings import Settings
from clnb.lifelong.task import Task, calibrated, cloud_of
from clnb.seeds import generator

HEAD_RATE = 0.015  # shares of the rate: the head is already trained,
KERNEL_RATE = 0.1  # and nine weights of a kernel move each output


class Encoded(NamedTuple):
    """A task's photos after their one pass through the base."""

    features: Tensor
    y: Tensor
    started: Rows | None
    """The output of the base's early stages under each row's number, if calibration may need it."""

    def early(self, rows: Tensor) -> Tensor:
        """Some rows of `started`."""
        assert self.started
        return torch.stack([self.started.get(row) for row in rows.tolist()]).float()  # type: ignore[misc]


def hold_out(photos: Encoded, settings: Settings) -> tuple[Tensor, Tensor]:
    """The rows to train on, and those held out. Near copies of a photo stay on one side."""
    y = photos.y.numpy()
    family, held = families(F.normalize(photos.features).numpy(), y), np.zeros(len(y), bool)
    for number, rows in enumerate(by_class(y)):
        distinct = int(family[rows].max()) + 1
        count = min(math.ceil(round(settings.holdout * distinct, 6)), distinct - 1)
        order = generator(settings.seed, "holdout", number).permutation(distinct)
        held[rows] = np.isin(family[rows], order[:count])
    return torch.tensor(np.flatnonzero(~held)), torch.tensor(np.flatnonzero(held))


class LinearHead(nn.Module):
    """A linear layer on standardised features, so that one penalty suits every backbone."""

    def __init__(self, classes: int, mean: Tensor, spread: Tensor) -> None:
        super().__init__()
        self.mean, self.spread = mean, spread
        self.weight = nn.Parameter(torch.zeros(classes, len(mean)))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        return F.linear((features - self.mean) / self.spread, self.weight, self.bias)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The same function as one weight and bias."""
        weight = self.weight / self.spread
        return weight, self.bias - weight @ self.mean


class Trainer:
    """Trains on some of a task's photos."""

    def __init__(self, photos: Encoded, rows: Tensor, settings: Settings) -> None:
        self.photos, self.rows, self.settings = photos, rows, settings
        self.features, self.y = photos.features[rows], photos.y[rows]
        spread = self.features.var(0, correction=0).mean().sqrt().clamp(min=1e-6)
        self.head = LinearHead(int(self.y.max()) + 1, self.features.mean(0), spread)
        self.cloud = cloud_of(F.normalize(self.features), self.y)

    def linear(self) -> Task:
        """Logistic regression on the frozen features."""
        head = self.head
        optimiser = torch.optim.LBFGS(
            head.parameters(), max_iter=100, history_size=10, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            optimiser.zero_grad()
            penalty = self.settings.l2 * len(head.mean) * head.weight.square().sum() / 2
            loss = F.cross_entropy(head(self.features), self.y) + penalty / len(self.rows)
            loss.backward()
            return loss

        optimiser.step(objective)
        return Task(*head.folded(), self.cloud)

    def calibration(self, late: nn.Module, progress: bool) -> Task:
        """Calibration of the `late` stages. Its first step starts where `linear` ended."""
        settings, head = self.settings, deepcopy(self.head)
        with torch.random.fork_rng([]):
            torch.manual_seed(settings.seed)
            network = calibrated(late, settings.rank)
        modules = list(network.task_modules(0).parameters())
        # What mixes many values moves each output further, so it gets a lower rate.
        mixing = {p for p in modules if sum(side > 1 for side in p.shape) > 1}
        optimiser = torch.optim.Adam(
            [
                {"params": [p for p in modules if p not in mixing], "lr": settings.lr},
                {"params": [p for p in modules if p in mixing], "lr": settings.lr * KERNEL_RATE},
                {"params": head.parameters(), "lr": settings.lr * HEAD_RATE},
            ]
        )
        per_epoch = math.ceil(len(self.rows) / settings.batch_size)
        steps = min(settings.epochs * per_epoch, settings.max_steps)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        batches = chain.from_iterable(map(self._batches, range(settings.epochs)))
        for batch in shown(islice(batches, steps), "Calibrating", steps, progress):
            optimiser.zero_grad()
            logits = head(network(self.photos.early(batch)))
            F.cross_entropy(logits, self.photos.y[batch]).backward()
            optimiser.step()
            schedule.step()
        return Task(*head.folded(), self.cloud, network)

    def _batches(self, epoch: int) -> tuple[Tensor, ...]:
        order = generator(self.settings.seed, "order", epoch).permutation(len(self.rows))
        return self.rows[torch.from_numpy(order)].split(self.settings.batch_size)

    def guesses(self, task: Task, rows: Tensor) -> list[int]:
        """The class that a task gives each row."""
        guesses: list[int] = []
        for batch in rows.split(self.settings.batch_size) if len(rows) else ():
            features = self.photos.features[batch]
            started = features if task.late is None else self.photos.early(batch)
            guesses += task(started, features).argmax(1).tolist()
        return guesses
