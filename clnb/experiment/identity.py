"""A run's identity: all that can change its numbers, and nothing else."""

import json
from collections.abc import Mapping
from typing import Any

from clnb import upgrade
from clnb.data import BENCHMARKS, Benchmark, Protocol
from clnb.data.samples import fingerprint
from clnb.learners import methods

IDENTITY = ("method", "benchmark", "seed", "settings", "fingerprint", "code")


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
    stated = {**record, "settings": upgrade.as_keyed(record["method"], stated_settings(record))}
    parts = [stated.get(name) for name in IDENTITY]
    parts += [record["revision"]] if record.get("revision", 1) != 1 else []
    return fingerprint(json.dumps(parts, sort_keys=True))[:10]


def key_on_any_data(record: Mapping[str, Any]) -> str:
    """`run_key` without the data's fingerprint, which a planned run does not know yet."""
    return run_key({**record, "fingerprint": ""})


def superseded(record: Mapping[str, Any]) -> bool:
    """Whether the record's method has been corrected since, in a way that moves such a run."""
    method = methods().get(record["method"])
    latest = upgrade.revision(method, record["benchmark"], record["settings"])
    return record.get("revision", 1) < latest
