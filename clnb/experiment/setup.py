"""A run before it starts: its method, benchmark and seed, and every setting resolved."""

import warnings
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic_core import to_jsonable_python

from clnb import upgrade
from clnb.data import BENCHMARKS, Benchmark, Options, Protocol, find_benchmark, load_benchmark
from clnb.errors import InputError
from clnb.experiment.identity import own_rules
from clnb.experiment.own_code import own_code
from clnb.learners import Learner, find_method, method_name, methods
from clnb.learners.parts.class_checks import not_a_setting
from clnb.models import BACKBONES
from clnb.models.backbones import MLPS, family
from clnb.runtime import Runtime
from clnb.settings import Size, checked, declared

# Shared by name, so that one set of settings can go to several methods.
REPLAY_SETTINGS = ("memory", "replay_batch", "updates")

SAME_KERNELS = ("capture",)
"""Settings that decide only how the arithmetic is launched, and so make no other run."""


@dataclass(frozen=True)
class Setup:
    """What to run. `Setup.resolve` checks every name and value, and reads no data."""

    method: type[Learner]
    benchmark: str | Benchmark
    seed: int
    protocol: Protocol
    options: Options
    learner_settings: dict[str, Any]
    runtime_settings: dict[str, Any]
    given: frozenset[str] = frozenset()
    """The settings that the user named."""
    revision: int | None = None
    """The method's revision, if the run began under an older one."""

    @classmethod
    def resolve(
        cls,
        method: str | type[Learner],
        benchmark: str | Benchmark,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> "Setup":
        """Divide `settings` among the benchmark, the learner and the runtime, and add defaults."""
        found, settings = find_method(method), dict(settings or {})
        seed = getattr(benchmark, "seed", 0) if seed is None else seed
        seed = checked({"seed": Size}, {"seed": seed})["seed"]
        owners = [declared(Options), declared(found), declared(Runtime)]
        del owners[2]["device"]
        for name in sorted(owners[1].keys() & {*owners[0], *owners[2]}):
            raise InputError(
                f"{found.__name__} has a setting named {name}, which is the run's own. "
                "Pass it to run, or give the setting another name."
            )
        known = [name for owner in owners for name in owner]
        for name in sorted(settings.keys() - known):
            if name not in REPLAY_SETTINGS:
                raise not_a_setting(found, name, known, f"setting of {method_name(found)}:")
            warnings.warn(f"{method_name(found)} has no use for {name}.", stacklevel=3)
        stream, learner, runtime = ({n: settings[n] for n in o if n in settings} for o in owners)

        if isinstance(benchmark, Benchmark):
            protocol, defaults = benchmark.protocol, asdict(benchmark.options)
        else:
            protocol = find_benchmark(benchmark).protocol
            backbone = found.resolve(protocol, learner, check=False)["backbone"]
            with_backbone = protocol.by_backbone.get(str(family(backbone)), {})
            defaults = {n: value for n, value in with_backbone.items() if n in owners[0]}
            defaults["scenario"] = protocol.defaults.get("scenario")
        bounded = (defaults | stream).get("boundaries", True) is not False
        defaults["scenario"] = _scenario(found, defaults["scenario"]) if bounded else "class"
        options = Options.resolve(protocol, **defaults | stream)
        options = replace(options, data_seed=_data_seed(benchmark, seed, options.data_seed))
        protocol = options.apply(protocol)
        values = found.resolve(protocol, learner)
        if found in methods().values():  # a user's subclass may have its own use for any setting
            found._refuse_idle(protocol, learner, values)
        runtime = checked(owners[2], runtime)
        return cls(found, benchmark, seed, protocol, options, values, runtime, frozenset(settings))

    def as_begun(self, began: Mapping[str, Any], given: Container[str]) -> "Setup":
        """This run with the defaults that it began with. `began` is its checkpoint's identity."""
        then, now = began["settings"], self.settings
        moved = {
            name: then[name]
            for name in self.learner_settings.keys() & then.keys() - self.given
            if name not in given and then[name] != now[name]
        }
        if "backbone_weights" in moved or moved.get("backbone", "mlp") not in BACKBONES:
            moved = {}  # a file never chooses code to run, or another file to read
        revision = min(began["revision"], self._revision())
        return replace(self, learner_settings=self.learner_settings | moved, revision=revision)

    def runtime(self, device: str | None = None) -> Runtime:
        """How the run computes on `device`."""
        runtime = Runtime.choose(device, **self.runtime_settings)
        auto = self.runtime_settings.get("precision") == "auto"
        if auto and runtime.device == "cpu" and self.learner_settings["backbone"] in MLPS:
            return replace(runtime, precision="float32")  # its products are too small to gain
        return runtime

    def load(self, device: str = "cpu") -> Benchmark:
        """The benchmark with its data."""
        where: dict[str, Any] = {"seed": self.seed, "device": device} | asdict(self.options)
        if isinstance(self.benchmark, Benchmark):
            return self.benchmark.configure(**where)
        return load_benchmark(self.benchmark, **where)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting as JSON holds it. The runtime's appear only if the user set them."""
        return jsonable(asdict(self.options) | self.learner_settings | self.runtime_settings)

    @property
    def changed(self) -> dict[str, Any]:
        """The settings that differ from the defaults: enough to repeat the run."""
        settings, backbone = self.settings, self.learner_settings["backbone"]
        plain = self._defaults({})
        # A backbone brings defaults of its own, such as its schedule.
        chosen = {"backbone": backbone}
        if settings.get("fixed_memory") is False:  # it brings back the method's own memory
            chosen["fixed_memory"] = False
        defaults = self._defaults(chosen) | {name: plain[name] for name in chosen}
        if self.options.tuning:
            defaults["tasks"] = self.protocol.tuning_tasks or defaults["tasks"]
        changed = {n: v for n, v in settings.items() if n not in defaults or v != defaults[n]}
        return {name: value for name, value in changed.items() if name not in SAME_KERNELS}

    @property
    def scale(self) -> str:
        """`paper` with the paper's data, tasks, epochs and backbone, else `tuning` or `reduced`."""
        if self.options.tuning:
            return "tuning"
        smaller = self.changed.keys() & {"tasks", "fraction", "epochs", "stem", "first_classes"}
        papers = self.learner_settings["backbone"] in self.protocol.paper_backbones
        return "paper" if papers and not smaller else "reduced"

    def identity(self, data: str | None = None) -> dict[str, Any]:
        """The part of a record that says which run it is. `data` is the data's fingerprint."""
        given, rules = self.benchmark, own_rules(self.benchmark, self.options.epochs)
        if data is None:
            data = (
                find_benchmark(given).fingerprint() if isinstance(given, str) else given.fingerprint
            )
        name = self.protocol.name
        if isinstance(given, Benchmark) and name in BENCHMARKS and (rules or not given.shipped):
            name += " (own)"  # or it would pass for the shipped one, and get its command
        return {
            "method": method_name(self.method),
            "benchmark": name,
            "seed": self.seed,
            **self.keyed_settings(),
            "fingerprint": data,
            "code": own_code(self.method, self.learner_settings, rules),
        }

    def keyed_settings(self) -> dict[str, Any]:
        """The part of `identity` that needs neither the data nor the user's code."""
        settings = self.settings
        implied = upgrade.implied(self.method, settings)
        implied += [name for name in SAME_KERNELS if name in settings]
        return {"settings": settings, "implied": implied, "revision": self._revision()}

    def _revision(self) -> int:
        return self.revision or upgrade.revision(self.method, self.protocol.name, self.settings)

    def _defaults(self, learner: dict[str, Any]) -> dict[str, Any]:
        protocol = self.protocol
        with_backbone = protocol.defaults_for(family(learner.get("backbone")))
        options = Options.resolve(replace(protocol, defaults=with_backbone))
        options = replace(
            options, scenario=_scenario(self.method, protocol.defaults.get("scenario"))
        )
        return jsonable(asdict(options) | self.method.resolve(protocol, learner, check=False))


def _scenario(method: type[Learner], wanted: str | None) -> Any:
    """The benchmark's own scenario if the method supports it, and else the method's."""
    return wanted if wanted and method.supports(wanted) else method.scenarios[0]


def jsonable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as JSON holds them. A function or a module appears as its import path."""

    def path(value: Any) -> str:
        named = value if hasattr(value, "__qualname__") else type(value)
        return f"{named.__module__}:{named.__qualname__}"

    return {n: path(v) if callable(v) else to_jsonable_python(v) for n, v in settings.items()}


def _data_seed(benchmark: str | Benchmark, seed: int, wanted: int | None) -> int | None:
    """`data_seed` in one spelling: `None` wherever it would change nothing."""
    if isinstance(benchmark, str):
        return wanted if find_benchmark(benchmark).seeded and wanted != seed else None
    if benchmark.drawn_with is not None and wanted not in (None, benchmark.drawn_with):
        raise InputError(
            f"This {benchmark.name} was drawn with seed {benchmark.drawn_with}. "
            f"For data_seed={wanted}, give the benchmark by name."
        )
    return benchmark.data_seed(seed)
