"""The diagonal of the Fisher information: a mean of squared gradients, one gradient a sample.

Squaring a batch's gradient gives another quantity, in which samples cancel. A backward pass for
each sample is right but slow. Here one pass serves a batch: in evaluation mode no sample affects
another, so a layer's input and its output's gradient hold every sample's own gradient.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch
from clnb.data.batch import rows_on
from clnb.models import Heads, evaluating
from clnb.models.norm import BatchNorm, BatchNorm1d, BatchNorm2d
from clnb.runtime import Runtime

SAMPLES_A_PASS = 32

Squares = tuple[Tensor, Tensor]
"""The squared gradients of a layer's weight and of its bias, each summed over the samples."""


def fisher_diagonal(
    model: nn.Module,
    weights: Mapping[str, Tensor],
    batches: Iterable[Batch],
    rng: np.random.Generator | None = None,
) -> dict[str, Tensor]:
    """The mean of (∂ log p(label | x) / ∂ weight)² for each of `weights`, by name.

    `model(x, tasks)` gives the logits. With `rng`, each label is drawn from the model's own
    prediction, which estimates the true Fisher. Without it the batches' labels are used, which
    gives the empirical one. No weight, gradient or buffer of `model` changes.
    """
    sums, count = {weight: torch.zeros_like(weight) for weight in weights.values()}, 0
    with evaluating(model), torch.enable_grad():
        for batch in batches:
            count += len(batch)
            for start in range(0, len(batch), SAMPLES_A_PASS):
                _add_squares(sums, model, batch[start : start + SAMPLES_A_PASS], rng)
    return {name: sums[weight] / max(count, 1) for name, weight in weights.items()}


def _add_squares(
    sums: dict[Tensor, Tensor], model: nn.Module, batch: Batch, rng: np.random.Generator | None
) -> None:
    runtime = getattr(model, "runtime", Runtime())
    logits, calls = _watched_pass(model, batch, sums)
    labels = batch.y if rng is None else _draw(logits.detach(), rng)
    loss = F.cross_entropy(logits, labels, reduction="sum")
    outputs = [output for _, output in calls.values()]
    deltas = runtime.gradients(loss, outputs) if calls else ()
    rest = dict(sums)
    with torch.no_grad():
        for (layer, (inputs, _)), delta in zip(calls.items(), deltas, strict=True):
            squares = _RULES[type(layer)](layer, delta.float(), inputs[0].float(), *inputs[1:])
            for weight, square in zip((layer.weight, layer.bias), squares, strict=True):
                if weight in rest:
                    rest.pop(weight).add_(square.reshape(weight.shape))
    # Layers with no rule, as a user's backbone may have, take a pass for each sample.
    for row in range(len(batch)) if rest else ():
        one = slice(row, row + 1)
        loss = F.cross_entropy(model(batch.x[one], batch.tasks[one]), labels[one])
        gradients = runtime.gradients(loss, rest)
        for total, gradient in zip(rest.values(), gradients, strict=True):
            total.addcmul_(gradient, gradient)


def _watched_pass(
    model: nn.Module, batch: Batch, wanted: Mapping[Tensor, Tensor]
) -> tuple[Tensor, dict[Any, tuple[Any, Tensor]]]:
    """The logits, and the inputs and output of each layer that has a rule and ran once."""
    calls: dict[Any, list[tuple[Any, Tensor]]] = defaultdict(list)

    def watch(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        calls[layer].append((inputs, output))
        return output.clone()  # an in-place ReLU may follow

    layers: list[Any] = [layer for layer in model.modules() if _has_rule(layer)]
    hooks = [layer.register_forward_hook(watch) for layer in layers if layer.weight in wanted]
    with torch.compiler.set_stance("force_eager"):
        logits = model(batch.x, batch.tasks)
    for hook in hooks:
        hook.remove()
    once = {layer: seen[0] for layer, seen in calls.items() if len(seen) == 1}
    return logits, {layer: call for layer, call in once.items() if len(call[1]) == len(batch)}


def _has_rule(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d) and (
        isinstance(layer.padding, str) or layer.padding_mode != "zeros"
    ):
        return False
    return type(layer) in _RULES and getattr(layer, "track_running_stats", True)


def _draw(logits: Tensor, rng: np.random.Generator) -> Tensor:
    """A class from each row's softmax, by the Gumbel-max trick."""
    noise = rng.gumbel(size=logits.shape).astype(np.float32)
    return (logits + rows_on(logits.device, noise)).argmax(1)


def _summed(weight_gradients: Tensor, bias_gradients: Tensor) -> Squares:
    return weight_gradients.square().sum(0), bias_gradients.square().sum(0)


def _linear(layer: nn.Linear, delta: Tensor, x: Tensor) -> Squares:
    if x.ndim > 2:
        delta, x = delta.flatten(1, -2), x.flatten(1, -2)
        return _summed(delta.mT @ x, delta.sum(1))
    # A sample's gradient is an outer product, whose square is the outer product of the squares.
    return delta.square().T @ x.square(), delta.square().sum(0)


def _heads(layer: Heads, delta: Tensor, x: Tensor, tasks: Tensor) -> Squares:
    heads = torch.zeros_like(tasks) if layer.shared else tasks
    squares = F.one_hot(heads, len(layer.weight))[:, :, None] * delta.square()[:, None]
    return squares.flatten(1).T @ x.square(), squares.sum(0)


def _convolution(layer: Any, delta: Tensor, x: Tensor) -> Squares:
    patches = F.unfold(x, layer.kernel_size, layer.dilation, layer.padding, layer.stride)
    delta, groups = delta.flatten(2), (layer.groups, -1)
    return _summed(delta.unflatten(1, groups) @ patches.unflatten(1, groups).mT, delta.sum(2))


def _batch_norm(layer: BatchNorm, delta: Tensor, x: Tensor) -> Squares:
    standard = F.batch_norm(x, layer.running_mean, layer.running_var, eps=layer.eps)
    shape = (*x.shape[:2], -1)
    return _summed((delta * standard).reshape(shape).sum(2), delta.reshape(shape).sum(2))


_RULES: dict[type, Callable[..., Squares]] = {
    nn.Linear: _linear,
    Heads: _heads,
    nn.Conv2d: _convolution,
    BatchNorm1d: _batch_norm,
    BatchNorm2d: _batch_norm,
}
