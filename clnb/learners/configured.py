"""A learner's settings: which it has, and where each default comes from."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from clnb.data import Protocol
from clnb.errors import InputError
from clnb.learners.parts import slips
from clnb.learners.parts.optimisers import ADAM_DEFAULTS, Optimiser, Schedule
from clnb.learners.parts.ranges import Around, Range
from clnb.models import Stem
from clnb.models.backbones import check_name, family, is_pretrained
from clnb.models.pretrained import DEFAULT
from clnb.settings import Count, Rate, Share, Strength, checked, declared, taken_names


class Configured:
    """The settings that all methods share. A subclass adds its own as annotated attributes."""

    lr: Rate = 0.03
    """The learning rate."""
    momentum: Annotated[Share, Field(lt=1)] = 0.0
    """SGD's momentum, or Adam's β₁."""
    weight_decay: Strength = 0.0
    """The pull of weights towards 0. The heads of earlier tasks do not feel it."""
    milestones: tuple[Share, ...] = ()
    """The shares of a task's epochs after which the rate is multiplied by `decay`."""
    decay: Rate = 0.1
    """What the rate is multiplied by at each of the `milestones`."""
    backbone: str | Callable[..., Any] = "mlp"
    """The network: a built-in name, a pretrained one, `file.py:function`, or a module."""
    stem: Stem = "plain"
    """A ResNet's first layer: 3×3, 3×3 and then pooling, or 7×7 and then pooling."""
    block_relu: bool = True
    """Whether a ReLU follows each block of a ResNet. CTN's code has none."""
    optimiser: Optimiser = "sgd"
    """It starts anew for each task. Asking for Adam brings `lr=0.001` and `momentum=0.9`."""
    schedule: Schedule = "steps"
    """How the rate changes from epoch to epoch: at the `milestones`, or smoothly."""
    image_size: Count | None = None
    """Images are scaled to a square of this side. A pretrained network has a default of its own."""
    frozen: bool = False
    """Whether the backbone's weights all stay as they are."""
    open_blocks: Count | None = None
    """How many of a pretrained network's last blocks a method may change. `None` opens all."""
    backbone_weights: str | None = None
    """A safetensors file with a pretrained network's weights, in place of a download."""

    defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    """Settings for a benchmark by its name, for all `"online"` or all `"epochs"` ones, or for any
    `"pretrained"` backbone."""
    search_space: ClassVar[dict[str, Range]] = {"lr": Around(5)}
    """What `clnb.compare` tunes. A subclass's entries join these, and `None` takes one out."""
    needs_boundaries: ClassVar[bool | None] = None
    """Whether it must be told where tasks end. `None`: only if it has `end_task` or `learn`."""
    scenarios: ClassVar[tuple[Literal["task", "class"], ...]] = ("task", "class")
    """The scenarios that the method supports, its default first."""
    backbones: ClassVar[tuple[str, ...]] = ()
    """The only backbones that it supports, if it rebuilds the network."""
    added_settings: ClassVar[dict[str, Any]] = {
        "optimiser": "sgd",
        "schedule": "steps",
        "image_size": None,
        "frozen": False,
        "open_blocks": None,
        "backbone_weights": None,
    }
    """Settings that came after a release, each with the value that behaves as the release did."""
    former_defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    """By benchmark, the defaults that moved as a setting was added. Older checkpoints keep them."""
    revision = 1
    """Raise it when a correction changes the method's numbers, so that older runs count as stale.

    A run that resumes from an older checkpoint keeps that revision, in `self.revision`.
    """

    @classmethod
    def earlier_settings(cls) -> dict[str, Any]:
        """What each setting meant in a run that was stored without it."""
        found: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            # A class that declares a setting for itself had it from the start.
            found = {n: v for n, v in found.items() if n not in inspect.get_annotations(base)}
            found |= vars(base).get("added_settings", {})
        taken = taken_names(cls)
        return {name: value for name, value in found.items() if name not in taken}

    @classmethod
    def added(cls, name: str, settings: Mapping[str, Any]) -> Any:
        """One of the `added_settings`, or `None` if the class has its own meaning for the name."""
        return settings[name] if name in cls.earlier_settings() else None

    @classmethod
    def ranges(cls) -> dict[str, Range]:
        """The `search_space` of the class and its bases."""
        space: dict[str, Range] = {}
        for base in reversed(cls.__mro__):
            space |= vars(base).get("search_space", {})
        return {name: choices for name, choices in space.items() if choices is not None}

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> set[str]:
        """Those of the `added_settings` that have no effect beside these other `settings`."""
        return set()

    @classmethod
    def revision_for(cls, benchmark: str, settings: Mapping[str, Any]) -> int:
        """The last revision that changed the numbers of such a run."""
        return 1 if "revision" in declared(cls) else cls.revision

    @classmethod
    def resolve(
        cls, protocol: Protocol, settings: Mapping[str, Any], check: bool = True
    ) -> dict[str, Any]:
        """Every setting's value.

        Later sources win: the shared defaults, the benchmark's, then each subclass's attributes
        followed by its `defaults`, what the user stated for the benchmark, and last `settings`.
        With `check`, a backbone or scenario that the method does not support is an error.
        """
        kinds = declared(cls)
        slips.check_class(cls, kinds, protocol.name)
        for name in settings.keys() - kinds:
            raise slips.not_a_setting(cls, name, kinds)
        given = protocol.stated | checked(kinds, settings)
        places = ["online" if protocol.online else "epochs", protocol.like, protocol.name]
        own = cls._own_defaults(places)
        if is_pretrained((own | given).get("backbone")):
            own = cls._own_defaults([*places, "pretrained"])
        own |= _budget(protocol, kinds, given)
        if given.get("optimiser") == "adam" and cls.earlier_settings().get("optimiser") == "sgd":
            own |= ADAM_DEFAULTS  # the method's own were chosen for SGD
        own |= given
        values = vars(Configured) | protocol.defaults_for(family(own.get("backbone"))) | own
        values = checked(kinds, {name: values[name] for name in kinds})
        if check:
            cls._check_network(values)
            cls._check_protocol(protocol, values)
        return values

    @classmethod
    def _own_defaults(cls, places: Sequence[str | None]) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for base in reversed(cls.__mro__[: cls.__mro__.index(Configured)]):
            own |= vars(base)
            for place in places:
                own |= vars(base).get("defaults", {}).get(place, {})
        return own

    @classmethod
    def _check_network(cls, settings: Mapping[str, Any]) -> None:
        check_name(backbone := settings["backbone"])
        for name in ("open_blocks", "backbone_weights"):
            if cls.added(name, settings) and not is_pretrained(backbone):
                raise InputError(f"{name} is for a pretrained backbone, such as {DEFAULT}.")
        for name in ("frozen", "image_size"):
            if cls.backbones and cls.added(name, settings):
                raise InputError(f"{cls.__name__} rebuilds its network, and does not take {name}.")
        if cls.backbones and backbone not in cls.backbones:
            raise InputError(
                f"{cls.__name__} rebuilds its network, and supports the backbones "
                f"{', '.join(cls.backbones)}, not {backbone!r}."
            )

    @classmethod
    def supports(cls, scenario: str) -> bool:
        """`domain` suits a method that can do without the task, and does not need one output a
        class."""
        return {"task", "class"} <= set(cls.scenarios) or scenario in cls.scenarios

    @classmethod
    def _check_protocol(cls, protocol: Protocol, settings: Mapping[str, Any]) -> None:
        if not protocol.boundaries and cls._needs_boundaries(settings):
            raise InputError(
                f"{cls.__name__} must be told where tasks end, so it cannot run with "
                "boundaries=false. er, er_ace, derpp, mir, gdumb and scr can."
            )
        if not cls.supports(protocol.scenario):
            raise InputError(
                f"{cls.__name__} does not support scenario={protocol.scenario}: "
                f"use scenario={cls.scenarios[0]}."
            )
        if (fixed := cls.added("fixed_memory", settings)) is False and not protocol.boundaries:
            raise InputError("With boundaries=false no task adds slots: use fixed_memory=true.")
        if not fixed and cls.added("write_rule", settings):
            raise InputError("write_rule is for a memory of fixed size: add fixed_memory=true.")

    @classmethod
    def _needs_boundaries(cls, settings: Mapping[str, Any]) -> bool:
        if cls.needs_boundaries is not None:
            return cls.needs_boundaries
        hooks = [
            name for base in cls.__mro__ for name in ("learn", "end_task") if name in vars(base)
        ]
        return len(hooks) > 2 or "class" not in cls.scenarios  # two are the base class's own


def _budget(
    protocol: Protocol, kinds: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The same memory for every replay method, where the protocol asks for a fixed one."""
    if "fixed_memory" not in kinds or not given.get("fixed_memory", True):
        return {}
    if protocol.budget:
        return {"fixed_memory": True, "memory": protocol.budget, "write_rule": "balanced"}
    return {} if protocol.boundaries else {"fixed_memory": True}
