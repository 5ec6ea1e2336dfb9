"""ER's and CTN's updates on the MLP, with the gradients written out.

A step on the MLP is a millisecond of arithmetic, and autograd's bookkeeping costs several more.
These classes make the same updates without it, each weight's gradient and SGD step in one matrix
product. Nothing here is needed to understand the methods: `fused=false` turns it off, and so
does any edit of the code that it stands in for.
"""

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch
from clnb.memories import Memory
from clnb.models.backbones import MLPS

Coefficients = list[tuple[Tensor, Tensor]]
# grad * (output > 0), in one kernel.
through_relu = torch.ops.aten.threshold_backward.default

STOOD_IN_FOR = ["__call__", "forward", "start", "finish", "together", "step", "update", "loss"]
STOOD_IN_FOR += ["shared", "transform", "inner_step", "cloning_loss", "outer_step", "outer_loss"]
STOOD_IN_FOR += ["coefficients", "side_pass"]
"""The methods, of a learner or of any of its layers, that the written-out updates do not call."""
AS_WRITTEN = {"er": 2105792942, "ctn": 2661409364}
"""`code_checksum` of the two learners whose gradients these are."""


def updates_for(learner: Any) -> dict[str, Callable[..., Tensor]]:
    """What can stand in for each update: only ER's or CTN's own, by plain SGD on a one-head MLP."""
    plain = (
        learner.runtime.fused
        and learner.runtime.precision == "float32"
        and learner.backbone in MLPS
        and learner.protocol.shared_head
        and type(learner.optimizer) is torch.optim.SGD
        and not any(g["momentum"] or g["weight_decay"] for g in learner.optimizer.param_groups)
        and all(weight.requires_grad for weight in learner.parameters())
        and not any(m._forward_hooks or m._forward_pre_hooks for m in learner.modules())
    )
    name = getattr(learner, "name", None)
    if not (plain and name in AS_WRITTEN and code_checksum(learner) == AS_WRITTEN[name]):
        return {}
    if name == "er":
        return {"update": WrittenReplay(learner).update}
    usual = learner.bilevel and learner.inner_loss == "separate" and learner.cloning == "code"
    steps = WrittenCTN(learner)
    return {"inner_step": steps.update, "outer_step": steps.outer_step} if usual else {}


def code_checksum(learner: Any) -> int:
    """A number that a subclass, another layer, or an edit of a method changes."""
    parts = [m for m in learner.modules() if not isinstance(m, Memory)]
    words = [base.__name__ for base in type(learner).__mro__]
    for part in parts:
        # PyTorch's own layers change with its version, and are known by name.
        stock = getattr(nn, type(part).__name__, None) is type(part)
        found = [getattr(part, name, None) for name in ([] if stock else STOOD_IN_FOR)]
        words += [type(part).__name__, *map(_source, filter(callable, found))]
    return zlib.crc32("\n".join(words).encode())


def _source(method: Any) -> str:
    function = getattr(method, "__func__", method)
    if function in vars(nn.Module).values():
        return ""
    inner = inspect.unwrap(function)  # a decorator may change what it wraps, so both count
    names = getattr(getattr(inner, "__code__", None), "co_names", ())
    called = [inspect.unwrap(f) for n in names if inspect.isfunction(f := inner.__globals__.get(n))]
    return "".join(_text(getattr(f, "__code__", None)) for f in (function, inner, *called))


@cache
def _text(code: Any) -> str:
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):  # such as a function typed at the prompt
        return "unknown"


class WrittenReplay:
    """`ER.update` for one task. It shares the learner's weights."""

    def __init__(self, learner: Any) -> None:
        first, second = learner.net.backbone.stages
        self.hidden = [(layer.weight, layer.bias) for layer in (first[1], second)]
        self.learner, self.heads = learner, learner.net.heads

    @property
    def head(self) -> tuple[Tensor, Tensor]:
        """The shared head's weight and bias."""
        return self.heads.weight[0], self.heads.bias[0]

    @torch.no_grad()
    def update(self, new: Batch, old: Batch | None) -> Tensor:
        """One step on CE(new) + CE(old), and the term that a subclass adds on `old`."""
        parts = [new] if old is None else [new, old]
        logits, saved = self.forward(torch.cat([part.x for part in parts]), self.modulation(parts))
        pieces = logits.split([len(part) for part in parts])
        loss, slope = cross_entropy(pieces[0], new.y)
        if old is not None:
            old_loss, old_slope = self.replay_loss(pieces[1], old)
            loss, slope = loss + old_loss, torch.cat([slope, old_slope])
        self.descend(slope, saved)
        return loss

    def modulation(self, parts: list[Batch]) -> Coefficients:
        """Each hidden layer's scale and shift. ER has none."""
        return []

    def replay_loss(self, logits: Tensor, old: Batch) -> tuple[Tensor, Tensor]:
        """The loss on replayed samples, and its gradient with respect to their logits."""
        return cross_entropy(logits, old.y)

    def forward(self, x: Tensor, coefficients: Coefficients) -> tuple[Tensor, list[Any]]:
        """The logits, and what each layer's gradient will need."""
        saved: list[Any] = []
        x = x.flatten(1)
        for layer, (weight, bias) in enumerate(self.hidden):
            h = F.linear(x, weight, bias)
            if coefficients:
                gamma, beta = coefficients[layer]
                specific = torch.addcmul(beta, gamma, h).relu_()
                saved.append((x, h, gamma, specific))
                x = h.relu().add_(specific)
            else:
                saved.append((x, h, None, None))
                x = h.relu()
        return F.linear(x, *self.head), [*saved, x]

    def descend(self, slope: Tensor, saved: list[Any]) -> None:
        """Backpropagate the logits' gradient, and update each layer once it has been passed."""
        rate, inputs = self.learner.optimizer.param_groups[0]["lr"], saved.pop()
        for weight, bias in (self.head, *self.hidden[::-1]):
            below = slope @ weight if saved else None
            weight.addmm_(slope.T, inputs, alpha=-rate)
            bias.sub_(slope.sum(0), alpha=rate)
            if below is not None:
                inputs, h, gamma, specific = saved.pop()
                slope = through_relu(below, h, 0)
                if gamma is not None:
                    slope.addcmul_(through_relu(below, specific, 0), gamma)


class WrittenCTN(WrittenReplay):
    """`CTN.inner_step` and `CTN.outer_step`, for one task."""

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        controller = learner.controller
        self.controller = controller
        self.layers = [(layer.weight, layer.bias) for layer in controller.layers]
        self.strength, self.temperature = learner.strength, learner.temperature
        self.detach_norms = controller.detach_norms

    def modulation(self, parts: list[Batch]) -> Coefficients:
        context = self.controller.embeddings.index_select(
            0, torch.cat([part.tasks for part in parts])
        )
        return [self.unit_pair(context, *layer)[0].unbind(1) for layer in self.layers]  # type: ignore[misc]

    def replay_loss(self, logits: Tensor, old: Batch) -> tuple[Tensor, Tensor]:
        loss, slope = super().replay_loss(logits, old)
        tau, soft = self.temperature, old.soft
        gap = (logits / tau).softmax(1).sub_(F.pad(soft, (0, logits.shape[1] - soft.shape[1])))
        slope.add_(gap, alpha=self.strength / (tau * soft.numel()))
        return loss.add_(self.learner.cloning_loss(logits, soft), alpha=self.strength), slope

    @torch.no_grad()
    def outer_step(self, held: Batch) -> Tensor:
        """One step of the controller down the cross-entropy on `held`."""
        context = self.controller.embeddings.index_select(0, held.tasks)
        pairs = [self.unit_pair(context, *layer) for layer in self.layers]
        logits, saved = self.forward(held.x, [unit.unbind(1) for unit, _ in pairs])  # type: ignore[misc]
        loss, slope = cross_entropy(logits, held.y)
        gradients: list[Tensor] = []
        to_context = torch.zeros_like(context)
        for layer, above in ((1, self.head), (0, self.hidden[1])):
            (_, h, gamma, specific), (unit, norms) = saved[layer], pairs[layer]
            below = slope @ above[0]
            to_beta = through_relu(below, specific, 0)
            if layer:
                slope = through_relu(below, h, 0).addcmul_(to_beta, gamma)
            to_pair = torch.stack([to_beta * h, to_beta], 1)
            if not self.detach_norms:  # a unit vector cannot move along itself
                to_pair.addcmul_(unit, (to_pair * unit).sum(2, keepdim=True), value=-1)
            to_pair = to_pair.div_(norms).flatten(1)
            to_context.addmm_(to_pair, self.layers[layer][0])
            gradients[:0] = to_pair.T @ context, to_pair.sum(0)
        rows = torch.ops.aten.embedding_dense_backward(
            to_context, held.tasks, len(self.controller.embeddings), -1, False
        )
        self.learner.step_controller([rows, *gradients])
        return loss

    @staticmethod
    def unit_pair(context: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """γ/‖γ‖ and β/‖β‖ as `[B, 2, width]`, and the norms."""
        pair = F.linear(context, weight, bias).view(context.shape[0], 2, -1)
        norms = torch.linalg.vector_norm(pair, dim=2, keepdim=True)
        return pair.div_(norms), norms


def cross_entropy(logits: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The mean cross-entropy, and its gradient: (softmax - one-hot) / samples."""
    log_p = logits.log_softmax(1)
    slope = log_p.exp().scatter_(1, y[:, None], -1.0, reduce="add").div_(y.shape[0])
    return F.nll_loss(log_p, y), slope
