"""The one place that decides device, memory format, precision, compilation and capture."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from clnb.allocator import reuse_freed_memory
from clnb.errors import InputError
from clnb.models.response_norm import ResponseNorm
from clnb.settings import Count, checked, declared
from clnb.threads import sleep_while_waiting

LOSS_SCALES = (1024, 32, 1)


@dataclass(frozen=True)
class Runtime:
    """How a run computes. Make one with `Runtime.choose`."""

    device: str = "cpu"
    """Where it computes. It is an argument of a run, and no setting."""
    threads: Annotated[Count, Field(le=1_024)] = 1
    """Small steps gain little from a second one. For many runs, use one each and `--jobs`."""
    channels_last: bool = True
    """The memory format of convolutions."""
    precision: Literal["float32", "bfloat16", "float16", "auto"] = "float32"
    """The type of each forward pass. `auto` is the narrowest that the chip has instructions for."""
    fused: bool = True
    """Whether to use the written-out gradients of the MLP and of LeNet's normalisation."""
    compile: bool = False
    """Whether the backbone goes through `torch.compile`."""
    capture: bool = False
    """Whether each step is replayed as a CUDA graph."""
    tf32: bool = False
    """Whether a card's float32 convolutions may round to TF32, which is faster."""

    @classmethod
    def choose(cls, device: str | torch.device | None = None, **settings: Any) -> "Runtime":
        """Fill in what is not given: CUDA, then Apple's GPU, then the CPU, on the plain path."""
        device = os.environ.get("CLNB_DEVICE") or None if device in (None, "auto") else device
        chosen = _usable(device) if device else _best_device()
        settings = checked(declared(cls), settings)
        defaults = {"threads": torch.get_num_threads(), "channels_last": chosen.type == "cpu"}
        if settings.get("precision") == "auto":
            settings["precision"] = _fastest_type(chosen)
            defaults["channels_last"] |= settings["precision"] != "float32"
        runtime = cls(str(chosen), **checked(declared(cls), defaults | settings))
        _check_precision(runtime, chosen)
        if runtime.threads > 1:
            sleep_while_waiting()
        if runtime.capture and chosen.type != "cuda":
            raise InputError(f"capture=true needs a CUDA device, and this run is on {chosen}.")
        return runtime

    def place(self, module: nn.Module) -> None:
        """Move a module to the device, and lay out its convolutions."""
        module.to(self.device)
        for layer in module.modules():
            if isinstance(layer, ResponseNorm):
                layer.fused = self.fused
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
        dtype = torch.float16 if self.precision == "float16" else torch.bfloat16
        return torch.autocast(torch.device(self.device).type, dtype, cache_enabled=False)

    def gradients(self, loss: Tensor, weights: Iterable[Tensor]) -> list[Tensor]:
        """The gradient of `loss` for each of `weights`, and zeros where it has none."""
        weights = list(weights)
        if self.precision != "float16":
            return list(torch.autograd.grad(loss, weights, materialize_grads=True))
        found = zip(_scaled_gradients(loss, weights), weights, strict=True)
        return [torch.zeros_like(w) if gradient is None else gradient for gradient, w in found]

    def backward(self, loss: Tensor, optimizer: torch.optim.Optimizer, again: bool = False) -> None:
        """Set `grad` on an optimiser's weights, and no others. `again` keeps the graph."""
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        for weight in weights:
            weight.grad = None
        if self.precision != "float16":
            return loss.backward(inputs=weights, retain_graph=again)
        for weight, gradient in zip(weights, _scaled_gradients(loss, weights), strict=True):
            weight.grad = None if gradient is None else torch.empty_like(weight).copy_(gradient)

    def seed(self, seed: int) -> None:
        """Restart PyTorch's generators of the host and of this device."""
        torch.default_generator.manual_seed(seed)
        if self.device != "cpu":
            torch.manual_seed(seed)

    def own_random_state(self) -> AbstractContextManager[Any]:
        """Whatever the block draws or seeds, the caller's generators are left as they were."""
        device = torch.device(self.device)
        return torch.random.fork_rng([device] if device.type == "cuda" else [])

    def wait(self) -> None:
        """Block until the device has finished, so that a clock reads true."""
        if self.device != "cpu":
            torch.accelerator.synchronize(self.device)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Use this runtime's threads, and hand the caller's threads and random state back."""
        threads, device = torch.get_num_threads(), torch.device(self.device)
        cards = [device] if device.type == "cuda" else []
        cudnn = self.cuda_arithmetic() if cards else nullcontext()
        current = torch.cuda.device(device) if cards else nullcontext()
        torch.set_num_threads(self.threads)
        reuse_freed_memory()
        try:
            with self.own_random_state(), cudnn, current:
                yield
        finally:
            torch.set_num_threads(threads)

    @contextmanager
    def cuda_arithmetic(self) -> Iterator[None]:
        """Repeatable kernels, and float32 that is float32 unless `tf32` is set."""
        cudnn: Any = torch.backends.cudnn
        convolutions = "tf32" if self.tf32 else "ieee"
        wanted = [
            (cudnn, "deterministic", True),
            (cudnn, "benchmark", False),
            (cudnn.conv, "fp32_precision", convolutions),
            (cudnn.rnn, "fp32_precision", convolutions),
            (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
        ]
        before = [(owner, name, getattr(owner, name)) for owner, name, _ in wanted]
        try:
            for setting in wanted:
                setattr(*setting)
            yield
        finally:
            for setting in before:
                setattr(*setting)


def _scaled_gradients(loss: Tensor, weights: list[Tensor]) -> list[Tensor | None]:
    """Small gradients vanish in float16, so the loss is scaled as far as they stay finite."""
    for scale in LOSS_SCALES:
        found = torch.autograd.grad(scale * loss, weights, retain_graph=True, allow_unused=True)
        if torch.stack([g.isfinite().all() for g in found if g is not None]).all():
            break
    return [None if gradient is None else gradient.float() / scale for gradient in found]


def _fastest_type(device: torch.device) -> str:
    """The narrowest type that the chip has instructions for. An emulated one is slower."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


def _check_precision(runtime: Runtime, device: torch.device) -> None:
    if runtime.precision == "float16" and runtime.capture:
        raise InputError("capture=true cannot record float16, whose loss scaling reads the device.")
    if (runtime.precision, device.type) == ("bfloat16", "cuda") and _fastest_type(
        device
    ) != "bfloat16":
        warnings.warn(
            "This card has no bfloat16, so its convolutions will be slow. Use precision=auto.",
            stacklevel=4,
        )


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
