"""The one place that decides device, memory format, precision, compilation and capture."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn

from clnb.allocator import reuse_freed_memory
from clnb.errors import InputError
from clnb.settings import Count, checked, declared


@dataclass(frozen=True)
class Runtime:
    """How a run computes. Make one with `Runtime.choose`."""

    device: str = "cpu"
    threads: Count = 1
    channels_last: bool = True
    precision: Literal["float32", "bfloat16"] = "float32"
    fused: bool = True
    compile: bool = False
    capture: bool = False

    @classmethod
    def choose(cls, device: str | torch.device | None = None, **settings: Any) -> "Runtime":
        """Fill in what is not given: CUDA, then Apple's GPU, then the CPU, on the plain path."""
        chosen = _usable(device) if device not in (None, "auto") else _best_device()
        defaults = {"threads": torch.get_num_threads(), "channels_last": chosen.type == "cpu"}
        runtime = cls(str(chosen), **checked(declared(cls), defaults | settings))
        if runtime.capture and chosen.type != "cuda":
            raise InputError(f"capture=true needs a CUDA device, and this run is on {chosen}.")
        return runtime

    def place(self, module: nn.Module) -> None:
        """Move a module to the device, lay out its convolutions, and attach the fast paths."""
        from clnb import fast  # it builds on the learners, which build on this file

        fast.attach(module, self)
        module.to(self.device)
        if self.channels_last:
            for layer in module.modules():
                if isinstance(layer, nn.Conv2d) and "_keeps_layout" not in vars(layer):
                    layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)

    def compile_module(self, module: nn.Module) -> None:
        """Compile a module in place, if this runtime compiles."""
        if self.compile:
            # CCLL needs a graph for each task, and past this limit PyTorch quietly stops compiling.
            torch._dynamo.config.recompile_limit = 128
            module.compile()

    def uncompiled(self) -> AbstractContextManager[Any]:
        """For passes too few to repay a compilation of their own."""
        return torch.compiler.set_stance("force_eager") if self.compile else nullcontext()

    def autocast(self) -> AbstractContextManager[Any]:
        """The precision of one forward pass. Its weight cache is off: updates make it stale."""
        if self.precision == "float32":
            return nullcontext()
        return torch.autocast(torch.device(self.device).type, torch.bfloat16, cache_enabled=False)

    def wait(self) -> None:
        """Block until the device has finished, so that a clock reads true."""
        if self.device != "cpu":
            torch.accelerator.synchronize(self.device)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Use this runtime's threads, and hand the caller's threads and random state back."""
        threads, device = torch.get_num_threads(), torch.device(self.device)
        cards = [device] if device.type == "cuda" else []
        cudnn = torch.backends.cudnn.flags(enabled=True, deterministic=True)
        current = torch.cuda.device(device) if cards else nullcontext()
        torch.set_num_threads(self.threads)
        reuse_freed_memory()
        try:
            with torch.random.fork_rng(cards), cudnn, current:
                yield
        finally:
            torch.set_num_threads(threads)


def _best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def _usable(name: Any) -> torch.device:
    cards = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda", *cards] if cards else [])]
    present += ["mps"] if torch.backends.mps.is_available() else []
    if str(name) not in present:
        raise InputError(
            f"Device {str(name)!r} is not here. This machine has: {', '.join(present)}."
        )
    return torch.device(name)
