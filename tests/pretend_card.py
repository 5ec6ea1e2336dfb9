"""A pretend CUDA card. It is not a real one.

The arithmetic is the CPU's. Each storage is tagged as on the card or on the host, and operations
follow CUDA's rules on mixing the two, and on what may happen during a capture. It knows nothing of
streams, cuDNN or real kernels, so it says nothing of speed or of their faults.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CARD = torch.device("cuda", 0)
READS_A_VALUE = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "new_tensor"}
READS_A_VALUE |= {"nonzero", "unique", "bincount", "equal"}
MAY_MIX = {"copy_", "__set__", "view_as", "expand_as", "backward", "grad"}
MAY_MIX |= {"_has_compatible_shallow_copy_type"}


def on_card(tensor):
    return getattr(tensor.untyped_storage(), "on_card", False)


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def tagged(value, card=True):
    for tensor in tensors_in(value):
        tensor.untyped_storage().on_card = card
    return value


def names_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def for_host(value):
    return "cpu" if names_card(value) else value


class Card(TorchFunctionMode):
    capturing, captures = False, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self.attribute(function, args[0])
        if name in ("to", "cpu"):
            return self.move(function, args, kwargs)
        inputs = list(tensors_in([args, list(kwargs.values())]))
        card = any(map(on_card, inputs))
        if kwargs.get("device") is not None:
            card, kwargs["device"] = names_card(kwargs["device"]), for_host(kwargs["device"])
            self.waits(name, card and name in ("tensor", "as_tensor"))
        elif card and name not in MAY_MIX:
            self.check(name, args, inputs)
        result = function(*args, **kwargs)
        return tagged(result) if card and (name != "copy_" or on_card(args[0])) else result

    def attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name in ("device", "is_cuda", "is_cpu") and on_card(tensor):
            return {"device": CARD, "is_cuda": True, "is_cpu": False}[name]
        return tagged(getter(tensor)) if name == "grad" and on_card(tensor) else getter(tensor)

    def move(self, function, args, kwargs):
        places = (*args[1:], kwargs.get("device"))
        goal = next((p for p in places if isinstance(p, str | torch.device | Tensor)), args[0])
        card = on_card(goal) if isinstance(goal, Tensor) else names_card(goal)
        card = card and function.__name__ == "to"
        result = function(*map(for_host, args), **{n: for_host(v) for n, v in kwargs.items()})
        self.waits("a copy", card != on_card(args[0]))
        return tagged(result if card == on_card(args[0]) else result.clone(), card)

    def check(self, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        self.waits(name, name in READS_A_VALUE)
        host = [t for t in inputs if not on_card(t) and (t.ndim or name == "stack")]
        if name == "cat":
            host = [t for t in host if t.shape != (0,)]
        if name in ("__getitem__", "__setitem__") and on_card(args[0]):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            gathers = [i for i in index if isinstance(i, Tensor | list)]
            for i in gathers:
                self.waits(
                    "an index", isinstance(i, list) or not on_card(i) or i.dtype == torch.bool
                )
            host = [t for t in host if gathers and any(t is value for value in args[2:])]
        if host:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        for group in zip(*args[:4], strict=True) if name == "_fused_adam_" else ():
            layouts = {
                tuple(s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1) for t in group
            }
            if len(layouts) > 1:
                raise RuntimeError("fused Adam needs one layout for a weight and its gradient")

    def waits(self, what, does=True):
        if does and self.capturing:
            raise RuntimeError(f"{what} waits for the card during a capture")

    def record(self, work, replaces=None):
        """A capture runs nothing, so its first replay stands for it, under a capture's rules."""
        self.captures += 1
        stream = mock.Mock(is_capturing=lambda: True)
        told = {
            "torch.cuda.is_available": lambda: True,
            "torch.cuda.is_current_stream_capturing": lambda: True,
            "torch.accelerator.current_accelerator": lambda **_: torch.device("cuda"),
            "torch.accelerator.current_stream": lambda *_: stream,
        }
        pending = [True]

        def replay():
            with replaced(told if pending else {}):
                self.capturing = bool(pending and pending.pop())
                try:
                    return work()
                finally:
                    self.capturing = False

        return replay


@contextmanager
def replaced(replacements):
    with ExitStack() as stack:
        for path, value in replacements.items():
            stack.enter_context(mock.patch(path, value))
        yield


@contextmanager
def pretend_card():
    """Within this, `device="cuda"` is the pretend card."""
    card = Card()
    without_a_driver = {
        "clnb.runtime._usable": torch.device,
        "clnb.runtime.Runtime.wait": lambda _: None,
        "clnb.runtime.Runtime.active": lambda _: nullcontext(),
        "clnb.runtime.Runtime.own_random_state": lambda _: torch.random.fork_rng([]),
        "clnb.experiment.machine.hardware": lambda _: {},
        "clnb.experiment.machine.card_is_shared": lambda _: False,
        "clnb.fast.cuda_graphs.record": card.record,
        "clnb.fast.cuda_graphs.warm_up": lambda work: work(),
    }
    with replaced(without_a_driver), card:
        yield card
