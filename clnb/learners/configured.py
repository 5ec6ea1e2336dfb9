"""A learner's settings: which it has, and where each default comes from."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from clnb.data import Protocol
from clnb.errors import InputError, unknown
from clnb.learners.parts import slips
from clnb.learners.parts.optimisers import ADAM_DEFAULTS, Optimiser, Schedule
from clnb.models import BACKBONES, Stem
from clnb.settings import Rate, Share, Strength, checked, declared


class Configured:
    """The settings that all methods share. A subclass adds its own as annotated attributes."""

    lr: Rate = 0.03
    momentum: Annotated[Share, Field(lt=1)] = 0.0
    weight_decay: Strength = 0.0
    milestones: tuple[Share, ...] = ()
    """The shares of a task's epochs after which the rate is multiplied by `decay`."""
    decay: Rate = 0.1
    backbone: str | Callable[..., Any] = "mlp"
    stem: Stem = "plain"
    block_relu: bool = True
    optimiser: Optimiser = "sgd"
    """With `"adam"`, `momentum` is β₁."""
    schedule: Schedule = "steps"
    """How the rate changes from epoch to epoch: at the `milestones`, or smoothly."""

    defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    """Settings for a benchmark by its name, or for all `"online"` or all `"epochs"` ones."""
    scenarios: ClassVar[tuple[Literal["task", "class"], ...]] = ("task", "class")
    """The scenarios that the method supports, its default first."""
    backbones: ClassVar[tuple[str, ...]] = ()
    """The only backbones that it supports, if it rebuilds the network."""
    added_settings: ClassVar[dict[str, Any]] = {"optimiser": "sgd", "schedule": "steps"}
    """Settings that came after a release, each with the value that behaves as the release did."""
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
        return {name: value for name, value in found.items() if not callable(getattr(cls, name))}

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
        own: dict[str, Any] = {}
        for base in reversed(cls.__mro__[: cls.__mro__.index(Configured)]):
            own |= vars(base)
            for key in ("online" if protocol.online else "epochs", protocol.like, protocol.name):
                own |= vars(base).get("defaults", {}).get(key, {})
        if given.get("optimiser") == "adam" and cls.earlier_settings().get("optimiser") == "sgd":
            own |= ADAM_DEFAULTS  # the method's own were chosen for SGD
        own |= given
        values = vars(Configured) | protocol.defaults_for(own.get("backbone")) | own
        values = checked(kinds, {name: values[name] for name in kinds})
        if check:
            cls._check_support(protocol, values["backbone"])
        return values

    @classmethod
    def _check_support(cls, protocol: Protocol, backbone: Any) -> None:
        if isinstance(backbone, str) and ":" not in backbone and backbone not in BACKBONES:
            raise unknown("backbone", backbone, BACKBONES)
        if cls.backbones and backbone not in cls.backbones:
            raise InputError(
                f"{cls.__name__} rebuilds its network, and supports the backbones "
                f"{', '.join(cls.backbones)}, not {backbone!r}."
            )
        if protocol.scenario not in cls.scenarios:
            raise InputError(
                f"{cls.__name__} does not support scenario={protocol.scenario}: "
                f"use scenario={cls.scenarios[0]}."
            )
