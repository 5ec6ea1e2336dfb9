"""CTN and CCLL in everyday eager PyTorch: the yardsticks for the library's versions.

They use the same networks, losses and numbers of updates, and none of the library's fast paths.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Task
from clnb.learners import Learner
from clnb.models import Backbone, Calibration
from clnb.models.norm import BatchNorm2d
from clnb.models.small import ResponseNorm


def stock_layers(module: nn.Module) -> Any:
    """The same network and weights, in PyTorch's own layers and default memory format."""
    stock: dict[type, Any] = {
        Calibration: PlainCalibration,
        BatchNorm2d: StockBatchNorm,
    }
    for name, layer in list(module.named_modules()):
        if type(layer) in stock:
            layer.__class__ = stock[type(layer)]
        elif isinstance(layer, ResponseNorm):
            module.set_submodule(name, nn.LocalResponseNorm(9, alpha=1e-3))
    return module.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]


class StockBatchNorm(nn.BatchNorm2d):
    """PyTorch's batch norm, for maps and for dense layers."""

    def _check_input_dim(self, input: Tensor) -> None:
        pass


class PlainCalibration(nn.Module):
    """Equation 5 of the CCLL paper, symbol by symbol."""

    spatial: nn.Conv2d
    gate: nn.Conv2d
    gate_norm: nn.Module

    def forward(self, maps: Tensor, inputs: Tensor | None = None) -> Tensor:
        maps = self.spatial(maps) + maps
        return torch.sigmoid(self.gate_norm(self.gate(F.adaptive_avg_pool2d(maps, 1)))) * maps


class PlainCTN(nn.Module):
    """CTN with one output layer for all tasks, and memories that are tensors in lists."""

    def __init__(self, like: Any, tasks: int, classes: int) -> None:
        super().__init__()
        self.s = like.settings
        base: Backbone = like.net.backbone
        self.stages, self.shared, self.classes = (
            stock_layers(base).stages,
            like.net.heads.shared,
            classes,
        )
        self.head = base.linear(base.width, classes if self.shared else classes * tasks)
        self.embedding = nn.Embedding(tasks, self.s["embedding"])
        self.film = nn.ModuleList(base.linear(self.s["embedding"], 2 * w) for w in base.widths)
        self.phi = [*self.stages.parameters(), *self.head.parameters()]
        self.theta = [*self.embedding.parameters(), *self.film.parameters()]
        self.inner = torch.optim.SGD(self.phi, self.s["lr"])
        self.outer = torch.optim.SGD(self.theta, self.s["outer_lr"])
        self.episodic: list[Tensor] = []  # images, labels, tasks and soft labels
        self.semantic: list[Tensor] = []

    def forward(self, x: Tensor, tasks: Tensor) -> Tensor:
        context = self.embedding(tasks)
        for stage, film in zip(self.stages, self.film, strict=True):
            h = stage(x)
            gamma, beta = (
                self.unit(v).view(*h.shape[:2], *[1] * (h.ndim - 2))
                for v in film(context).chunk(2, 1)
            )
            x = F.relu(h) + F.relu(gamma * h + beta)
        logits = self.head(x.mean((2, 3)) if x.ndim == 4 else x)
        own = tasks[:, None] * self.classes + torch.arange(self.classes, device=x.device)
        return logits if self.shared else logits.gather(1, own)

    def unit(self, v: Tensor) -> Tensor:
        norm = v.norm(dim=1, keepdim=True)
        return v / (norm.detach() if self.s["detach_norms"] else norm)

    def inner_step(self, new: list[Tensor], old: list[Tensor]) -> None:
        loss = F.cross_entropy(self(new[0], new[2]), new[1])
        if old:
            logits = self(old[0], old[2])
            log_soft = F.log_softmax(logits / self.s["temperature"], 1)
            cloning = F.kl_div(log_soft, old[3], reduction="none").mean()
            loss = loss + F.cross_entropy(logits, old[1]) + self.s["strength"] * cloning
        self.inner.zero_grad()
        loss.backward()
        self.inner.step()

    def outer_step(self, held: list[Tensor]) -> None:
        loss = F.cross_entropy(self(held[0], held[2]), held[1])
        for weight, gradient in zip(self.theta, torch.autograd.grad(loss, self.theta), strict=True):
            weight.grad = (gradient / 2).clamp(-1, 1)
        self.outer.step()

    def learn(self, task: Task) -> None:
        ring: list[Tensor] = []
        held: list[Tensor] = []
        for batch in task:
            fields = [batch.x, batch.y, batch.tasks]
            new = [field[1:] for field in fields]
            ring = [field[-40:] for field in join(ring, new)]
            held = [field[-10:] for field in join(held, [field[:1] for field in fields])]
            for _ in range(2):
                for _ in range(2):
                    self.inner_step(new, draw(self.episodic, self.s["replay_batch"]))
                self.outer_step(draw(join(self.semantic, held), self.s["semantic_batch"]))
        with torch.no_grad():
            soft = F.softmax(self(ring[0], ring[2]) / self.s["temperature"], 1)
        self.episodic, self.semantic = join(self.episodic, [*ring, soft]), join(self.semantic, held)


def join(first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
    """The rows of two memories together."""
    return [torch.cat(pair) for pair in zip(first, second, strict=True)] if first else second


def draw(memory: list[Tensor], count: int) -> list[Tensor]:
    """Random rows of a memory."""
    rows = torch.randperm(len(memory[0]))[:count] if memory else None
    return [field[rows] for field in memory]


def plain_ccll_task(ccll: Learner, task: Task) -> None:
    """Train the newest task of a CCLL learner with stock layers and a stock loop."""
    stock_layers(ccll).train()
    trained = [p for p in ccll.parameters() if p.requires_grad]
    optimizer = torch.optim.SGD(trained, ccll.lr, ccll.momentum, weight_decay=ccll.weight_decay)
    head = ccll.get_submodule(f"heads.{task.index}")
    for batch in task:
        optimizer.zero_grad()
        F.cross_entropy(head(ccll.net(batch.x)), batch.y).backward()
        optimizer.step()
