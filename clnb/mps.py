"""Steps that Apple's GPU lacks in some of the supported versions of PyTorch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

DEVICE = "mps"


def off_mps(step: Callable[..., Tensor], *inputs: Tensor, **options: Any) -> Tensor:
    """`step(*inputs, **options)`, by way of the CPU if the inputs are on that GPU."""
    if inputs[0].device.type != DEVICE:
        return step(*inputs, **options)
    return step(*(tensor.cpu() for tensor in inputs), **options).to(inputs[0].device)
