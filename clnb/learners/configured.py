"""A learner's settings: which it has, and where each default comes from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from clnb.data import Protocol
from clnb.errors import InputError
from clnb.learners.parts import class_checks
from clnb.learners.parts.optimisers import ADAM_DEFAULTS, ADAMW_DEFAULTS, Optimiser, Schedule
from clnb.learners.parts.ranges import Around, Range
from clnb.models import Stem
from clnb.models.backbones import MLPS, RESNETS, check_name, family, is_pretrained
from clnb.models.pretrained import DEFAULT
from clnb.settings import Count, Rate, Share, Strength, checked, declared

Values = Mapping[str, Any]


class Configured:
    """The part of `Learner` that holds its settings. A subclass adds annotated attributes."""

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
    image_size: Annotated[Count, Field(le=1_024)] | None = None
    """Images are scaled to a square of this side. A pretrained network has a default of its own."""
    frozen: bool = False
    """Whether the backbone's weights all stay as they are."""
    open_blocks: Count | None = None
    """How many of a pretrained network's last blocks a method may change. `None` opens all."""
    backbone_weights: str | None = None
    """A safetensors file with a pretrained network's weights, in place of a download."""

    defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    """Settings for a benchmark by its name, for all `"online"` or all `"epochs"` ones, for a user's
    `"own"` data, for that on an MLP (`"own mlp"`), or for any `"pretrained"` backbone."""
    search_space: ClassVar[dict[str, Range]] = {"lr": Around(5)}
    """What `clnb.compare` tunes. A subclass's entries join these, and `None` takes one out."""
    needs_boundaries: ClassVar[bool | None] = None
    """Whether it must be told where tasks end. `None`: if it has `end_task` or `train_on`."""
    scenarios: ClassVar[tuple[Literal["task", "class"], ...]] = ("task", "class")
    """The scenarios that the method supports, its default first."""
    backbones: ClassVar[tuple[str, ...]] = ()
    """The only backbones that it supports, if it rebuilds the network."""

    @classmethod
    def ranges(cls) -> dict[str, Range]:
        """The `search_space` of the class and its bases."""
        space: dict[str, Range] = {}
        for base in reversed(cls.__mro__):
            space |= vars(base).get("search_space", {})
        return {name: choices for name, choices in space.items() if choices is not None}

    @classmethod
    def _idle_settings(cls, settings: Values) -> dict[str, bool]:
        """For groups of settings, whether they would do nothing here. A run then refuses them."""
        backbone, in_steps = settings["backbone"], settings["schedule"] == "steps"
        return {
            "stem block_relu": backbone not in [*RESNETS],
            "milestones": not in_steps,
            "decay": not (in_steps and settings["milestones"]),
        }

    @classmethod
    def resolve(cls, protocol: Protocol, settings: Values, check: bool = True) -> dict[str, Any]:
        """Every setting's value.

        Later sources win: the shared defaults, the benchmark's, then each subclass's attributes
        followed by its `defaults`, what the user stated for the benchmark, and last `settings`.
        With `check`, a backbone or scenario that the method does not support is an error.
        """
        kinds = declared(cls)
        class_checks.check_class(cls, kinds, protocol.name)
        for name in settings.keys() - kinds:
            raise class_checks.not_a_setting(cls, name, kinds)
        given = protocol.stated | checked(kinds, settings)
        places = ["online" if protocol.online else "epochs", protocol.like]
        places += ["own"] if protocol.own else []
        so_far = protocol.defaults | cls._own_defaults([*places, protocol.name]) | given
        backbone = so_far.get("backbone")
        places += ["own mlp"] if protocol.own and backbone in [*MLPS] else []
        places += [protocol.name, "pretrained" if is_pretrained(backbone) else None]
        own = cls._own_defaults(places)
        own = _overlaid(own | _budget(protocol, kinds, own, given), given)
        values = vars(Configured) | protocol.defaults_for(family(own.get("backbone"))) | own
        values = checked(kinds, {name: values[name] for name in kinds})
        if check:
            cls._check_network(values)
            cls._check_protocol(protocol, values)
        return values

    @classmethod
    def _refuse_idle(cls, protocol: Protocol, given: Values, values: Values) -> None:
        """Refuse a setting that was given another value than its default, and would do nothing."""
        idle = cls._idle_settings({**values, "scenario": protocol.scenario})
        for name in (n for names, so in idle.items() if so for n in names.split() if n in given):
            others = {n: value for n, value in given.items() if n != name}
            if values[name] != cls.resolve(protocol, others, check=False)[name]:
                raise InputError(
                    f"{name}={given[name]!r} would do nothing for {cls.__name__} with these "
                    f"settings, on the backbone {values['backbone']}. Leave it out."
                )

    @classmethod
    def _own_defaults(cls, places: Sequence[str | None]) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for base in reversed(cls.__mro__[: cls.__mro__.index(Configured)]):
            own = _overlaid(own, vars(base))
            for place in places:
                own = _overlaid(own, vars(base).get("defaults", {}).get(place, {}))
        return own

    @classmethod
    def _check_network(cls, settings: Values) -> None:
        check_name(backbone := settings["backbone"])
        for name in ("open_blocks", "backbone_weights"):
            if settings[name] and not is_pretrained(backbone):
                raise InputError(f"{name} is for a pretrained backbone, such as {DEFAULT}.")
        for name in ("frozen", "image_size"):
            if cls.backbones and settings[name]:
                raise InputError(f"{cls.__name__} rebuilds its network, and does not take {name}.")
        if cls.backbones and backbone not in cls.backbones:
            raise InputError(
                f"{cls.__name__} rebuilds its network, and supports the backbones "
                f"{', '.join(cls.backbones)}, not {backbone!r}."
            )

    @classmethod
    def supports(cls, scenario: str) -> bool:
        """Whether it runs under a scenario. One that has `task` and `class` has `domain` too."""
        return {"task", "class"} <= set(cls.scenarios) or scenario in cls.scenarios

    @classmethod
    def _check_protocol(cls, protocol: Protocol, settings: Values) -> None:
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
        if (fixed := settings.get("fixed_memory")) is False and not protocol.boundaries:
            raise InputError("With boundaries=false no task adds slots: use fixed_memory=true.")
        if not fixed and settings.get("write_rule"):
            raise InputError("write_rule is for a memory of fixed size: add fixed_memory=true.")

    @classmethod
    def _needs_boundaries(cls, settings: Values) -> bool:
        if cls.needs_boundaries is not None:
            return cls.needs_boundaries
        names = ("learn", "train_on", "end_task")
        owners = [base for base in cls.__mro__ if vars(base).keys() & names]
        return len(owners) > 1 or "class" not in cls.scenarios  # one is the base class


def _overlaid(earlier: Values, later: Values) -> dict[str, Any]:
    """`later` over `earlier`. A change to Adam drops the rates that were chosen for SGD."""
    before, after = earlier.get("optimiser", "sgd"), later.get("optimiser")
    brought = ADAM_DEFAULTS if before == "sgd" and after in ("adam", "adamw") else {}
    decay = ADAMW_DEFAULTS if before != after == "adamw" else {}
    return {**earlier, **brought, **decay, **later}


def _budget(protocol: Protocol, kinds: Values, own: Values, given: Values) -> dict[str, Any]:
    """The same memory for every replay method, where the protocol asks for a fixed one."""
    if "fixed_memory" not in kinds or not given.get("fixed_memory", True):
        return {}
    if protocol.budget:
        return {"fixed_memory": True, "memory": protocol.budget, "write_rule": "balanced"}
    if protocol.boundaries or own["fixed_memory"]:
        return {}
    return {"fixed_memory": True, "memory": own["memory"] * protocol.tasks}
