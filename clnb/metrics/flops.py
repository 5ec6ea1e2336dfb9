"""Counting the arithmetic that a piece of code really does."""

from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode


class FlopCounter(TorchDispatchMode):
    """`with FlopCounter() as counter:` counts products, convolutions and attention, backward too.

    A multiplication and an addition are two FLOPs. PyTorch's own counter is not used, because it
    ignores groups in a weight's gradient, and CCLL's modules are all grouped.
    """

    flops = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.removesuffix("_")
        if name in ("mm", "bmm", "addmm", "baddbmm"):
            self.flops += 2 * result.numel() * args[1 if "add" in name else 0].shape[-1]
        elif name == "convolution":
            self.flops += 2 * result.numel() * args[1].shape[1:].numel()
        elif name == "convolution_backward":
            self.flops += 2 * args[0].numel() * args[2].shape[1:].numel() * sum(args[-1][:2])
        elif name.startswith("_scaled_dot_product"):
            backward = name.endswith("backward")  # its first argument is the output's gradient
            queries, keys = args[backward], args[backward + 1]
            self.flops += (8 if backward else 4) * queries.numel() * keys.shape[-2]
        return result
