"""Networks that do not hold their own weights."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call


def drop_values(tensors: Iterable[Tensor]) -> None:
    """Take the values out of these parameters or buffers, so that they count and store nothing."""
    for tensor in tensors:
        if tensor.ndim:
            tensor.requires_grad_(False).data = tensor.new_empty([0] * tensor.ndim)


class SuppliedWeights(nn.Module):
    """`network` without the parameters in `names`, which each call supplies, in that order.

    It keeps the rest, batch norm's running statistics included.
    """

    def __init__(self, network: nn.Module, names: Iterable[str], channels_last: bool) -> None:
        super().__init__()
        self.network = network
        self.kernels = torch.channels_last if channels_last else torch.contiguous_format
        self.shapes = {name: network.get_parameter(name).shape for name in names}
        drop_values(map(network.get_parameter, self.shapes))

    def forward(self, x: Tensor, weights: Sequence[Tensor]) -> Tensor:
        laid_out = (w.to(memory_format=self.kernels) if w.ndim == 4 else w for w in weights)
        return functional_call(self.network, dict(zip(self.shapes, laid_out, strict=True)), x)
