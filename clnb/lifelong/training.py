"""The two candidates for a task: a linear head, and calibration that starts from that head."""

import math
from copy import deepcopy
from itertools import chain, islice

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.lifelong.cache import Cache
from clnb.lifelong.encoding import bar
from clnb.lifelong.settings import Settings
from clnb.lifelong.task import Task, calibrated
from clnb.models.discriminant import Cloud
from clnb.seeds import generator

CHUNK = 1024  # rows of features in memory at once
HEAD_RATE = 0.015  # shares of the rate: the head is already trained,
KERNEL_RATE = 0.1  # and nine weights of a kernel move each output


def hold_out(cache: Cache, settings: Settings) -> tuple[Tensor, Tensor]:
    """The rows to train on, and those held out. Copies of a photo stay on one side."""
    distinct: dict[int, set[bytes]] = {}
    for number, digest in zip(cache.classes, cache.digests, strict=True):
        distinct.setdefault(number, set()).add(digest)
    held: set[tuple[int, bytes]] = set()
    for number, digests in distinct.items():
        count = min(math.ceil(round(settings.holdout * len(digests), 6)), len(digests) - 1)
        ordered = sorted(digests)
        order = generator(settings.seed, "holdout", number).permutation(len(ordered))
        held |= {(number, ordered[i]) for i in order[:count]}
    is_held = torch.tensor([row in held for row in zip(cache.classes, cache.digests, strict=True)])
    return (~is_held).nonzero()[:, 0], is_held.nonzero()[:, 0]


class Head(nn.Module):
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
    """Trains on some rows of a cache."""

    def __init__(self, cache: Cache, rows: Tensor, settings: Settings) -> None:
        self.cache, self.rows, self.settings = cache, rows, settings
        self.y = torch.tensor(cache.classes)
        chunks = rows.split(CHUNK)
        mean = torch.stack([cache.features[c].sum(0) for c in chunks]).sum(0) / len(rows)
        squares = torch.stack([(cache.features[c] - mean).square().mean(1).sum() for c in chunks])
        spread = (squares.sum() / len(rows)).sqrt().clamp(min=1e-6)
        self.head = Head(int(self.y.max()) + 1, mean, spread)
        self.cloud = self._cloud()

    def _cloud(self) -> Cloud:
        features, y = self.cache.features, self.y
        centres = torch.zeros(self.head.weight.shape)
        for chunk in self.rows.split(CHUNK):
            centres.index_add_(0, y[chunk], F.normalize(features[chunk]))
        centres /= y[self.rows].bincount()[:, None]
        sample = self.rows[:: math.ceil(len(self.rows) / CHUNK)]
        return Cloud.around(centres, F.normalize(features[sample]) - centres[y[sample]])

    def linear(self) -> Task:
        """Logistic regression on the frozen features."""
        head = self.head
        optimiser = torch.optim.LBFGS(
            head.parameters(), max_iter=100, history_size=10, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            optimiser.zero_grad()
            total = self.settings.l2 * len(head.mean) * head.weight.square().sum() / 2
            (total / len(self.rows)).backward()
            for chunk in self.rows.split(CHUNK):
                logits = head(self.cache.features[chunk])
                loss = F.cross_entropy(logits, self.y[chunk], reduction="sum")
                (loss / len(self.rows)).backward()
                total = total.detach() + loss.detach()
            return total / len(self.rows)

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
        with bar("Calibrating", steps, progress) as shown:
            for batch in islice(batches, steps):
                optimiser.zero_grad()
                F.cross_entropy(head(network(self.cache.started[batch])), self.y[batch]).backward()
                optimiser.step()
                schedule.step()
                shown.update()
        return Task(*head.folded(), self.cloud, network)

    def _batches(self, epoch: int) -> tuple[Tensor, ...]:
        order = generator(self.settings.seed, "order", epoch).permutation(len(self.rows))
        return self.rows[torch.from_numpy(order)].split(self.settings.batch_size)

    def guesses(self, task: Task, rows: Tensor) -> list[int]:
        """The class that a task gives each row."""
        guesses: list[int] = []
        for batch in rows.split(self.settings.batch_size) if len(rows) else ():
            features = self.cache.features[batch]
            started = features if task.late is None else self.cache.started[batch]
            guesses += task(started, features).argmax(1).tolist()
        return guesses
