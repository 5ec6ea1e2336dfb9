"""A run's identity: all that can change its numbers, and nothing else.

A stored run keeps its key when a setting is added, because a setting at its earlier behaviour is
`implied`, and left out of the key. It loses its standing when the method's `revision` rises.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from clnb.data import BENCHMARKS, Benchmark, Options, Protocol
from clnb.data.samples import fingerprint
from clnb.errors import InputError
from clnb.learners import Learner, methods
from clnb.settings import declared

IDENTITY = ("method", "benchmark", "seed", "settings", "fingerprint", "code")


def earlier_settings(method: type[Learner] | None) -> dict[str, Any]:
    """What each setting of the benchmark or of `method` means in a run that lacks it."""
    if method is None:
        return dict(Options.added_settings)
    own = {name for base in method.__mro__ for name in vars(base).get("__annotations__", ())}
    return {
        n: v for n, v in Options.added_settings.items() if n not in own
    } | method.earlier_settings()


def implied(method: type[Learner] | None, settings: Mapping[str, Any]) -> list[str]:
    """The settings that leave a run as it was before they existed."""
    unused = method.unused_settings(settings) if method else ()
    earlier = earlier_settings(method)
    return [name for name, value in earlier.items() if name in unused or settings[name] == value]


def own_rules(benchmark: str | Benchmark, epochs: int) -> dict[str, Any]:
    """What a user's benchmark decides that shows in neither the settings nor the pixels."""
    if isinstance(benchmark, str):
        return {}
    protocol, shipped = benchmark.protocol, BENCHMARKS.get(benchmark.name)
    usual = shipped.protocol if shipped else Protocol("", protocol.shape, online=epochs == 1)
    names = ("online", "mean", "std", "augmentation", "top5")
    rules = {n: getattr(protocol, n) for n in names if getattr(protocol, n) != getattr(usual, n)}
    labels = [label for task in benchmark.labels for label in task]
    if not shipped and len(set(labels)) < len(labels):
        rules["shared labels"] = [labels.index(label) for label in labels]
    return rules


def stated_settings(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record's settings, less those that are implied."""
    left_out = record.get("implied", ())
    return {name: v for name, v in record.get("settings", {}).items() if name not in left_out}


def run_key(record: Mapping[str, Any]) -> str:
    """A hash that two records share only if they are of the same run."""
    stated = {**record, "settings": stated_settings(record)}
    parts = [stated.get(name) for name in IDENTITY]
    parts += [record["revision"]] if record.get("revision", 1) != 1 else []
    return fingerprint(json.dumps(parts, sort_keys=True))[:10]


def key_on_any_data(record: Mapping[str, Any]) -> str:
    """`run_key` without the data's fingerprint, which a planned run does not know yet."""
    return run_key({**record, "fingerprint": ""})


def library_method(record: Mapping[str, Any]) -> type[Learner] | None:
    """The method that made a record, unless it was a user's own."""
    method = methods().get(record["method"])
    lacking = declared(method).keys() - record["settings"].keys() if method else ()
    return method if method and all(n in method.earlier_settings() for n in lacking) else None


def superseded(record: Mapping[str, Any]) -> bool:
    """Whether the record's method has been corrected since, in a way that moves such a run."""
    method = methods().get(record["method"])
    latest = method.revision_for(record["benchmark"], record["settings"]) if method else 1
    return record.get("revision", 1) < latest


def lacking_settings(record: Mapping[str, Any]) -> dict[str, Any]:
    """Each setting that came after a record, at the value that it ran with."""
    earlier = earlier_settings(library_method(record))
    return {name: value for name, value in earlier.items() if name not in record["settings"]}


def completed(record: dict[str, Any]) -> dict[str, Any]:
    """A stored record, with each setting whose default is no longer what it ran with."""
    method, lacking = library_method(record), lacking_settings(record)
    if not method:
        return record
    settings = record["settings"] | lacking
    unused, changed = method.unused_settings(settings), dict(record["changed"])
    # A setting that is named, such as the backbone, can bring other defaults with it.
    while moved := {
        name: settings[name]
        for name, default in _defaults_today(method, record, changed).items()
        if settings[name] != default and name not in {*unused, *changed}
    }:
        changed |= moved
    if changed == record["changed"]:
        return record
    added = {name: value for name, value in lacking.items() if name in changed}
    return record | {
        "settings": record["settings"] | added,
        "implied": [*record.get("implied", ()), *added],
        "changed": changed,
    }


def _defaults_today(
    method: type[Learner], record: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """What the method's settings would be now. A user's benchmark is not here to be asked."""
    if shipped := BENCHMARKS.get(record["benchmark"]):
        protocol = replace(shipped.protocol, boundaries=given.get("boundaries", True))
        own = {name: given[name] for name in given.keys() & declared(method).keys()}
        with suppress(InputError):  # a value that is refused today must not lock the record
            return to_jsonable_python(method.resolve(protocol, own, check=False))
    return {name: getattr(method, name, old) for name, old in lacking_settings(record).items()}
