"""A learner in one safetensors file. Nothing is pickled, and opening a file runs no code."""

import ast
import json
import zlib
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise
from torch import Tensor, nn

from clnb import upgrade
from clnb.data import Protocol, TaskSpec
from clnb.errors import InputError
from clnb.experiment.setup import jsonable
from clnb.files import atomic
from clnb.learners import Learner, find_method, method_name, methods
from clnb.learners.parts.state import unregistered
from clnb.models import BACKBONES
from clnb.models.backbones import is_pretrained
from clnb.runtime import Runtime

FORMAT = 1


def save(learner: Learner, path: str | Path) -> None:
    """Write a learner, or a result's, with its memories to one file. `clnb.load` opens it."""
    learner = getattr(learner, "learner", learner) if not isinstance(learner, Learner) else learner
    if not isinstance(learner, Learner):
        raise InputError(f"save takes a learner and then a path, not a {type(learner).__name__}.")
    write_state(path, learner_state(learner), describe(learner))


def load(
    path: str | Path,
    method: str | type[Learner] | None = None,
    *,
    device: str | None = None,
    backbone: str | Callable[..., nn.Module] | None = None,
    backbone_weights: str | Path | None = None,
) -> Learner:
    """Open a saved learner, ready to predict or to learn more tasks.

    A file never names code to run, so pass your own `method` or `backbone` again if it used one.
    A frozen pretrained backbone is only named: it is downloaded, or read from `backbone_weights`.
    """
    state, about = read_state(path)
    if method is None and about["method"] not in methods():
        raise InputError(f"{path} holds the method {about['method']}: pass its class as method=.")
    named = about["settings"]["backbone"]
    if backbone is None and named not in BACKBONES and not is_pretrained(named):
        raise InputError(f"{path} uses {about['settings']['backbone']}: pass it as backbone=.")
    found = find_method(method or about["method"])
    learner = found(
        TypeAdapter(Protocol).validate_python(about["protocol"]),
        seed=about["seed"],
        runtime=Runtime.choose(device, precision=about["runtime"]["precision"]),
        **upgrade.learner_settings(about["settings"], found)
        | ({} if backbone is None else {"backbone": backbone})
        | ({} if backbone_weights is None else {"backbone_weights": str(backbone_weights)}),
    )
    restore(learner, state, about)
    return learner.eval()


def describe(learner: Learner) -> dict[str, Any]:
    """All that it takes to rebuild a learner's layers."""
    protocol = learner.protocol
    return {
        "method": method_name(type(learner)),
        "seed": learner.seed,
        "settings": jsonable(learner.settings),
        "protocol": asdict(replace(protocol, defaults={}, stated={}))
        | {"defaults": jsonable(protocol.defaults), "stated": jsonable(protocol.stated)},
        "runtime": asdict(learner.runtime),
        "specs": [asdict(spec) for spec in learner.specs],
    }


def learner_state(learner: Learner) -> dict[str, Any]:
    """The `state_dict`, unless the learner keeps something outside it."""
    if hidden := list(unregistered(learner)):
        raise InputError(
            f"Cannot save {type(learner).__name__}: {', '.join(hidden)} would be lost. Keep "
            "tensors with register_buffer, as parameters, or in one of clnb.memories, and draw "
            "from self.rng."
        )
    return learner.state_dict()


def restore(learner: Learner, state: dict[str, Any], about: dict[str, Any]) -> None:
    """Grow a learner through the tasks that it lacks, then give it `state`."""
    with learner.runtime.own_random_state():
        for spec in about["specs"][len(learner.specs) :]:
            learner.grow(TaskSpec(**spec))
    state = upgrade.learner_state(state, about, learner)
    for name, value in state.items():
        if isinstance(value, Tensor):
            _make_room(learner, name, value)
    try:
        learner.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(
            f"The saved state does not fit {type(learner).__name__}: {error}"
        ) from None
    learner.runtime.place(learner)


def _make_room(learner: Learner, name: str, value: Tensor) -> None:
    """Some tensors appear, or change size, with the data: grown layers and late buffers."""
    path, _, leaf = name.rpartition(".")
    try:
        owner = learner.get_submodule(path)
    except AttributeError:
        return  # load_state_dict names what is missing
    current = getattr(owner, leaf, None)
    if current is None:
        owner.register_buffer(leaf, torch.empty_like(value))
    elif (current.shape, current.dtype) != (value.shape, value.dtype):
        current.data = torch.empty_like(value)


def write_state(path: str | Path, state: dict[str, Any], about: dict[str, Any]) -> None:
    """Write tensors, the plain values beside them, and a JSON description, atomically."""
    tensors = {name: value for name, value in state.items() if isinstance(value, Tensor)}
    # Python's literals keep tuples and number keys, which JSON would change.
    plain = repr({name: value for name, value in state.items() if name not in tensors})
    try:
        _literal(plain)
    except (ValueError, SyntaxError):
        raise InputError(
            "Cannot save: a get_extra_state gives more than numbers and text."
        ) from None
    about = {"format": FORMAT} | about | {"checksum": checksum_of(tensors)}
    header = {"clnb": json.dumps(about), "plain": plain}
    with atomic(path) as scratch:
        scratch.write_bytes(serialise_state(tensors, header))


def serialise_state(state: dict[str, Tensor], header: dict[str, str] | None = None) -> bytes:
    """Tensors as the bytes of a safetensors file, which wants them unshared and contiguous."""
    plain: dict[str, Any] = {"memory_format": torch.contiguous_format, "copy": True}
    return serialise({name: t.detach().to("cpu", **plain) for name, t in state.items()}, header)


def read_state(path: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `write_state` wrote: the state and the description."""
    try:
        with safe_open(Path(path).expanduser(), "pt") as file:
            header = file.metadata() or {}
            about = json.loads(header["clnb"])
            if about["format"] > FORMAT:
                raise ValueError(f"format {about['format']} needs a newer clnb")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if "checksum" in about and about["checksum"] != checksum_of(tensors):
                raise ValueError("it is damaged, as its checksum shows")
            return tensors | _literal(header["plain"]), about
    except KeyError:
        raise InputError(f"{path} was not saved by clnb.") from None
    except (OSError, SafetensorError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def checksum_of(tensors: dict[str, Tensor]) -> int:
    """A number that tells a damaged file from a sound one."""
    total = 0
    for name in sorted(tensors):
        values = tensors[name].detach().cpu().flatten().contiguous()
        total = zlib.crc32(values.view(torch.uint8).numpy().data, total) if len(values) else total
    return total


def _literal(text: str) -> Any:
    class NonFinite(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.Constant:
            return ast.Constant(float(node.id))  # repr writes inf and nan as bare names

    return ast.literal_eval(NonFinite().visit(ast.parse(text, mode="eval")))
