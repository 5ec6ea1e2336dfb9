"""A pretrained network as a backbone: a trunk, a stage for each open block, and the pooling."""

import hashlib
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from clnb.data.row_store import CachedRows
from clnb.errors import InputError
from clnb.models.backbone import Backbone, Extra, Normalise, Pool, Resize
from clnb.models.hub import from_hub, on_hub
from clnb.models.own import HOOKS, checksum, keep_frozen
from clnb.models.pretrained import pretrained
from clnb.models.stages import in_a_row, split

IMAGES_A_PASS = 16
MOST_VALUES_KEPT = 40_000
"""Of the trunk's output for one image. Past this, 60,000 images would take over 5 GB."""
_PLAIN = {bool, int, float, str, tuple}


class Stage(nn.Sequential):
    """Under autocast it rounds after each part, so where the stages are cut changes no result."""

    def forward(self, h: Tensor) -> Tensor:
        # On the CPU, the fused attention's backward pass takes as long as all the rest of a step.
        plain = torch.is_grad_enabled() and h.device.type == "cpu"
        with sdpa_kernel(SDPBackend.MATH) if plain else nullcontext():
            for part in self:
                h = part(h).to(_working_type(h))
        return h


def _working_type(x: Tensor) -> torch.dtype:
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32


class PretrainedBackbone(Backbone):
    """Frozen stages cost nothing twice: `remember` puts their output in the cache.

    Args:
        name: any that `clnb learn` takes, or a vision model of Hugging Face's.
        weights: a safetensors file, in place of a download.
        size: images are scaled to a square of this side. The default is the network's own.
        frozen: whether all its weights stay as they are.
        open_blocks: how many of the last blocks are stages. The rest are a frozen trunk.
    """

    def __init__(
        self,
        name: str,
        weights: str | None = None,
        size: int | None = None,
        frozen: bool = False,
        open_blocks: int | None = None,
    ) -> None:
        load = from_hub if on_hub(name) else pretrained
        with torch.random.fork_rng([]):
            network, size, mean, std = load(
                name, Path(weights).expanduser() if weights else None, size
            )
        stages, self.shapes = _cut(in_a_row(network.eval()), size, open_blocks)
        widths = [shape[-1] if len(shape) == 2 else shape[0] for shape in self.shapes]
        super().__init__(stages, widths, activation=nn.Identity())
        self.normalise = nn.Sequential(Resize(size), Normalise(mean, std))
        self.name, self.has_trunk = name, open_blocks is not None
        self.train()
        for stage in stages if frozen else stages[: self.has_trunk]:
            keep_frozen(stage.requires_grad_(False))
            stage.register_forward_pre_hook(_without_dropout)
        for layer in stages[0].modules() if self.has_trunk else ():
            vars(layer)["_closed"] = True
        sums = _note_base(self)
        self.digest = hashlib.sha256(repr([name, size, sums]).encode()).hexdigest()[:24]
        self.layouts = [_layout(part) for part in self._parts()]
        self.versions = [_versions(part) for part in self._parts()]
        self.unchanged = len(stages) if frozen else int(self.has_trunk)
        self.register_state_dict_post_hook(_leave_base_out)
        self.register_load_state_dict_pre_hook(_put_base_back)

    def forward(self, x: Tensor, extra: Extra | None = None) -> Tensor:
        if extra is None and self.fixed() == len(self.stages):
            return self._through(len(self.stages), x)
        return super().forward(x, extra)

    def start(self, x: Tensor) -> Tensor:
        return self._through(1, x) if 1 in self.kept() else super().start(x)

    def fixed(self, sums: bool = False) -> int:
        """How many of the first stages still compute what they did when they were loaded.

        A tensor's values are checked if it counts a write, or with `sums`, as `.data` counts none.
        """
        for number, part in enumerate(self._parts()[: self.unchanged]):
            versions = _versions(part)
            written = sums or versions != self.versions[number]
            self.versions[number] = versions
            if _layout(part) != self.layouts[number] or (written and not _has_base_values(part)):
                self.unchanged = number
                break
        return self.unchanged

    def _parts(self) -> list[list[nn.Module]]:
        """The layers that each stage's output depends on, besides those of earlier stages."""
        first, *later = ([*stage.modules(), self.activation] for stage in self.stages)
        return [[*self.normalise.modules(), *first], *later]

    def kept(self) -> list[int]:
        """After how many stages an image's output goes to the cache."""
        trunk = self.has_trunk and self.shapes[0].numel() <= MOST_VALUES_KEPT
        counts = [1, len(self.stages)] if trunk else [len(self.stages)]
        fixed = self.fixed()
        return [count for count in counts if count <= fixed]

    @torch.no_grad()
    def remember(self, batches: Iterable[Tensor]) -> int:
        """Put these images' frozen features in the cache, and count those that it lacked."""
        self.fixed(sums=True)
        return sum(map(self._remember, batches))

    def _remember(self, x: Tensor) -> int:
        keys, lacked = image_keys(x), set()
        for count in self.kept():
            store = self._store(count, x)
            missing = [place for place, row in enumerate(store.read(keys)) if row is None]
            lacked.update(missing)
            for first in range(0, len(missing), IMAGES_A_PASS):
                some = missing[first : first + IMAGES_A_PASS]
                if not store.write([keys[place] for place in some], self.compute(count, x[some])):
                    break
        return len(lacked)

    def compute(self, count: int, x: Tensor) -> Tensor:
        """The output of the first `count` stages. Only a trunk's may come from the cache."""
        h = self.start(x) if count > 1 else super().start(x)
        for stage in self.stages[1:count]:
            h = stage(h)
        return h

    def _through(self, count: int, x: Tensor) -> Tensor:
        if x.requires_grad or not len(x):
            return super().start(x) if count == 1 else super().forward(x)
        store = self._store(count, x)
        rows = store.fetch(image_keys(x), lambda some: self.compute(count, x[some]), keep=False)
        return rows.to(x.device)

    def _store(self, count: int, x: Tensor) -> CachedRows:
        dtype = _working_type(x)
        where = "features" if count > 1 else f"trunk{len(self.stages)}"
        name = f"{self.digest}-{where}-{x.device.type}-{str(dtype).removeprefix('torch.')}"
        return CachedRows("features", name, self.shapes[count - 1], dtype)

    def get_extra_state(self) -> dict[str, Any]:
        return {"digest": self.digest, "unchanged": self.fixed()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if state["digest"] != self.digest:
            raise InputError(
                f"This learner was trained on other weights of {self.name}, and does not hold "
                "them. Pass their file as backbone_weights=."
            )
        self.unchanged = state["unchanged"]


def image_keys(x: Tensor) -> list[bytes]:
    """A name for each image, from its pixels: any order or share of a data set finds its rows."""
    shape, rows = repr(x.shape[1:]).encode(), x.detach().cpu().contiguous().numpy()
    return [hashlib.sha256(shape + row.tobytes()).digest()[:16] for row in rows]


@torch.no_grad()
def _cut(row: nn.Module, size: int, open_blocks: int | None) -> tuple[list[Stage], list[Any]]:
    """The stages, and the shape of what each gives for one image."""
    h = torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    trunk, blocks, tail = split(row, h, open_blocks)
    if open_blocks and open_blocks > (most := len(split(row, h).blocks)):
        raise InputError(f"Bad setting open_blocks={open_blocks}: there are {most}.")
    stages = [Stage(*map(row.get_submodule, names)) for names in (trunk, *blocks, tail)]
    stages[-1].append(Pool())
    return stages, [(h := stage(h)).shape[1:] for stage in stages]


def _without_dropout(stage: nn.Module, inputs: object) -> None:
    for layer in stage.modules() if stage.training else ():
        layer.training &= "Drop" not in type(layer).__name__


def _layout(layers: list[nn.Module]) -> list[Any]:
    """All but the weights' values that decides what these layers compute."""
    return [
        (
            type(layer),
            "forward" in vars(layer),
            [len(vars(layer)[kind]) for kind in HOOKS],
            [weight is not None and weight.requires_grad for weight in layer._parameters.values()],
            [v for n, v in vars(layer).items() if type(v) in _PLAIN and n != "training"],
        )
        for layer in layers
    ]


def _versions(layers: list[nn.Module]) -> list[tuple[int, int]]:
    tensors = (t for m in layers for t in (*m._parameters.values(), *m._buffers.values()))
    return [(id(tensor), tensor._version) for tensor in tensors if tensor is not None]


def _has_base_values(layers: list[nn.Module]) -> bool:
    return all(_checksums(layer) == vars(layer).get("_base", {}) for layer in layers)


def _checksums(layer: nn.Module) -> dict[str, int]:
    return {name: checksum(tensor) for name, tensor in _own_tensors(layer).items()}


def _own_tensors(layer: nn.Module) -> dict[str, Tensor]:
    stored = layer._buffers.keys() - layer._non_persistent_buffers_set
    buffers = {name: value for name, value in layer.named_buffers(recurse=False) if name in stored}
    return dict(layer.named_parameters(recurse=False)) | buffers


def _note_base(backbone: nn.Module) -> list[int]:
    """Mark each tensor as it was loaded. The marks follow a layer into whatever wraps it."""
    for layer in backbone.modules():
        vars(layer)["_base"] = _checksums(layer)
    return sorted(total for layer in backbone.modules() for total in vars(layer)["_base"].values())


def _as_loaded(backbone: nn.Module, prefix: str) -> dict[str, Tensor]:
    return {
        prefix + f"{path}.{name}".lstrip("."): tensor
        for path, layer in backbone.named_modules(remove_duplicate=False)
        for name, total in vars(layer).get("_base", {}).items()
        if not (tensor := getattr(layer, name)).requires_grad and checksum(tensor) == total
    }


def _leave_base_out(backbone: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    for key in _as_loaded(backbone, prefix):
        state.pop(key, None)


def _put_base_back(backbone: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for key, tensor in _as_loaded(backbone, prefix).items():
        state.setdefault(key, tensor)
