"""Files of earlier releases, turned into today's form as they are read.

No other module knows what a release did. A record's key must outlive changes to the library, so
the tables that keep it steady are here too.
"""

from __future__ import annotations

import hashlib
import inspect
import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clnb.errors import InputError
from clnb.files import cache_folder

if TYPE_CHECKING:  # model folders open without PyTorch
    from clnb.data import Protocol
    from clnb.learners import Learner

Record = dict[str, Any]
Arrays = dict[str, np.ndarray]

# Settings and corrections

ADDED_OPTIONS = {
    "data_seed": None,
    "scoring": "all",
    "boundaries": True,
    "blur": 0.0,
    "eval_every": None,
    "first_classes": None,
    "class_order": None,
}
"""A benchmark's settings that some files lack, each at the value that those files ran with."""

ADDED_SETTINGS: dict[str, dict[str, Any]] = {
    "Configured": {"optimiser": "sgd", "schedule": "steps", "image_size": None, "frozen": False}
    | {"open_blocks": None, "backbone_weights": None},
    "Replaying": {"fixed_memory": False, "write_rule": None}
    | {"joint_statistics": False, "fresh_views": False},
    "CCLL": {"module_init": "random", "gate_rate": 1.0, "gate_decay": True, "gate_place": "conv"},
    "CCLLPlus": {"schedule": "one_cycle", "average": 0.0, "zero_head": False, "shortlist": 3}
    | {"router_units": 5000, "adapt": False, "correct_dense": False},
    "CTNPlus": {"every_block": False},
    "DERPP": {"first_outputs": 0},
    "DGR": {"soft_labels": False},
    "ERPlus": {"adjust_logits": False, "discriminant": False, "distort": 0.0},
    "FromScratch": {"short_batch": True},
    "GEM": {"side_statistics": False},
    "LwF": {"each_task": False},
    "L2P": {"gentle": False},
    "ICaRLTask": {"fixed_memory": False},
    **{name: {"optimiser": "adam"} for name in ("APD", "Growing", "HNET", "RPSNet")},
}
"""The same for a method's settings, under the class that gained them."""

REVISIONS = {"DERPP": 2, "MER": 2, "LwF": 2}
"""The methods whose numbers a correction has moved. Any other is at revision 1."""


def earlier_settings(method: type | None) -> dict[str, Any]:
    """What each of a method's settings means in a file that lacks it."""
    found: dict[str, Any] = {}
    for base in reversed(method.__mro__ if method else ()):
        # A class that declares a setting for itself had it from the start.
        found = {n: v for n, v in found.items() if n not in inspect.get_annotations(base)}
        found |= ADDED_SETTINGS.get(base.__name__, {})
    return {name: value for name, value in found.items() if hasattr(method, name)}


def implied(method: type | None, settings: Mapping[str, Any]) -> list[str]:
    """The settings that leave a run as it was before they existed. Its key leaves them out."""
    earlier, idle = ADDED_OPTIONS | earlier_settings(method), _idle(method, settings)
    return [name for name, value in earlier.items() if name in idle or settings[name] == value]


def revision(method: type | None, benchmark: str, settings: Mapping[str, Any]) -> int:
    """The last correction that moved the numbers of such a run."""
    one_head = settings.get("shared_head") or settings.get("scenario") == "class"
    if "LwF" in _family(method) and (not one_head or benchmark.startswith("permuted_")):
        return 1  # its correction is for a head that gains classes
    return max([1, *(REVISIONS.get(name, 1) for name in _family(method))])


def renamed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings under today's names."""
    today = dict(settings)
    if today.pop("one_cycle", True) is False:
        today["schedule"] = "steps"
    return today


def as_keyed(method: str, stated: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings in the spelling that its key is made from."""
    keyed = dict(stated)
    if method == "ccll_plus":
        keyed["one_cycle"] = keyed.get("schedule") != "steps"
        if not keyed["one_cycle"]:
            del keyed["schedule"]
    return keyed


def _family(method: type | None) -> list[str]:
    return [base.__name__ for base in method.__mro__] if method else []


def _idle(method: type | None, settings: Mapping[str, Any]) -> set[str]:
    """Added settings with no effect here. Keys depend on it, so it cannot follow the methods."""
    family, gates = _family(method), {"gate_rate", "gate_decay", "gate_place"}
    if "EFT" in family:
        return gates
    if "CCLL" in family and settings.get("channel") is False:
        return gates if settings["spatial"] else gates | {"module_init"}
    if "ERPlus" in family and settings.get("scenario") != "class":
        return {"adjust_logits", "discriminant"}
    return set()


def _filled_in(run: Record, method: type | None) -> Record:
    """A record, or a checkpoint's account of its run, with all of today's settings."""
    earlier = ADDED_OPTIONS | earlier_settings(method)
    lacking = {name: value for name, value in earlier.items() if name not in run["settings"]}
    settings, left_out = run["settings"] | lacking, [*run.get("implied", ()), *lacking]
    if "CCLLPlus" in _family(method):
        settings = renamed(settings)
        left_out = [n for n in left_out if n != "schedule" or settings[n] == "one_cycle"]
    return run | {"settings": settings, "implied": left_out}


# Records


def record(stored: Record) -> Record:
    """A record with every setting. Its `changed` names each whose default has moved since."""
    from clnb.learners import methods
    from clnb.settings import declared

    method = methods().get(stored["method"])
    if not method or declared(method).keys() - stored["settings"] - earlier_settings(method).keys():
        return _filled_in(stored, None)  # a user's own method, perhaps under a name of ours
    today = _filled_in(stored, method)
    settings, changed = today["settings"], renamed(stored["changed"])
    idle = _idle(method, settings)
    # A setting that is named, such as the backbone, can bring other defaults with it.
    while moved := {
        name: settings[name]
        for name, default in _defaults_today(method, stored, changed).items()
        if settings[name] != default and name not in {*idle, *changed}
    }:
        changed |= moved
    return today | {"changed": changed}


def _defaults_today(method: type[Learner], stored: Record, given: Record) -> dict[str, Any]:
    """What the method's settings would be now. A user's benchmark is not here to be asked."""
    from pydantic_core import to_jsonable_python

    from clnb.data import BENCHMARKS
    from clnb.settings import declared

    if shipped := BENCHMARKS.get(stored["benchmark"]):
        bounded, tasks = given.get("boundaries", True), stored["settings"].get("tasks", 1)
        protocol = replace(shipped.protocol, boundaries=bounded, tasks=tasks)
        own = {name: given[name] for name in given.keys() & declared(method).keys()}
        with suppress(InputError):  # a value that is refused today must not lock the record
            return to_jsonable_python(method.resolve(protocol, own, check=False))
    lacking = earlier_settings(method).keys() - stored["settings"].keys()
    return {name: getattr(method, name) for name in lacking}


def counted_alike(records: Sequence[Record]) -> list[Record]:
    """The records with one kind of FLOPs, and one kind of score for the same tasks.

    An older record leaves out the work between steps, and its score among all classes is a mean
    over tasks. It cannot be counted again, so the others are counted its way.
    """
    from clnb.metrics import acc

    def tasks(r: Record) -> str:
        return str([r["benchmark"], *map(r["settings"].get, ("first_classes", "class_order"))])

    steps_only = any("between_flops" not in r for r in records)
    by_task = {tasks(r) for r in records if "test_sizes" not in r}
    alike = [dict(r) for r in records]
    for r in alike:
        if steps_only and "between_flops" in r:
            r["train_flops"] -= r.pop("between_flops")
        if tasks(r) in by_task and r.pop("test_sizes", None):
            among_all = r["settings"].get("scenario") == "class" and r["also"].get("task_unknown")
            r["score"] = acc(among_all or r["matrix"])
    return alike


def counted_cheaply(record: Record) -> bool | None:
    """For a ResNet's run: whether it convolved small maps by an algorithm of fewer FLOPs."""
    if not str(record["settings"].get("backbone")).startswith("resnet"):
        return None
    return record.get("runtime", {}).get("precision") == "float32" and "revision" not in record


# Learners and checkpoints


def learner_settings(stored: Mapping[str, Any], method: type) -> dict[str, Any]:
    """The settings of a saved learner."""
    settings = earlier_settings(method) | dict(stored)
    return renamed(settings) if "CCLLPlus" in _family(method) else settings


def learner_state(state: dict[str, Any], about: Record, learner: Learner) -> dict[str, Any]:
    """A saved `state_dict`, for the `learner` that is about to take it."""
    from clnb.learners.parts.input_form import as_network_takes

    if "form" not in about["protocol"]:  # every sample was held as a float image
        learner.protocol = as_network_takes(learner.protocol, "mlp")
    state, family = dict(state), _family(type(learner))
    if "_between_flops" in (own := state.get("_extra_state", {})):
        return state
    own = {n: v for n, v in own.items() if n not in about["settings"] or v != _then(about, n, v)}
    own |= {"_between_flops": None}  # the rest of the run is counted as its start was
    own.setdefault("_sources", [[] for _ in about["specs"]])
    if "Offline" in family and isinstance(own.get("schedule"), tuple):
        own["epochs_and_batch"] = own.pop("schedule")
    if "Plus" in family:
        state.setdefault("averages._extra_state", own.pop("batches_averaged", 0))
    for name, part in learner.named_modules():
        if "Reservoir" in _family(type(part)) and f"{name}._extra_state" in state:
            state[f"{name}._extra_state"] = {"tickets": []} | state[f"{name}._extra_state"]
    return state | {"_extra_state": own}


def _then(about: Record, name: str, like: Any) -> Any:
    """A stored setting, which JSON holds as a list where the attribute is a tuple."""
    value = about["settings"][name]
    return tuple(value) if isinstance(like, tuple) and isinstance(value, list) else value


def resumed_protocol(today: Protocol, stored: Record) -> Protocol:
    """A benchmark's protocol for a run that goes on. One that began on raw values keeps them."""
    if not today.form or (stored.get("form") or {}).get("mean"):
        return today
    return replace(today, form=replace(today.form, mean=(), std=()))


def checkpoint(about: Record, method: type, today: Record, stated: set[str]) -> Record:
    """A checkpoint's header. `today` is the identity of the run that wants to go on from it.

    `given` names the settings that were no defaults, and `stated` those that the benchmark fixes.
    """
    from clnb.experiment.own_code import file_hash
    from clnb.experiment.source_code import file_of

    if "run" not in about or "given" in about:
        return about | {"given": {*about.get("given", ()), *stated}}
    began, runtime = _filled_in(about["run"], method), about["runtime"]
    moved = {
        name
        for base in _family(method)
        for name, values in _FORMER_DEFAULTS.get(base, {}).items()
        if began["settings"].get(name) in values
    }
    if not began["settings"]["boundaries"] and began["settings"].get("memory") == 50:
        moved.add("memory")  # a task's slots were the whole stream's
    given = (about["run"]["settings"].keys() - moved) | stated
    if "revision" not in began:  # it knew less of a run, and a method's defaults beat `stated`
        given -= stated
        runtime = {"tf32": runtime["device"].startswith("cuda")} | runtime
        began["settings"]["data_seed"] = today["settings"]["data_seed"]
        began["revision"] = 1
        if today["benchmark"] == f"{began['benchmark']} (own)":
            began["benchmark"] = today["benchmark"]
        if began.get("code") in (None, file_hash(method)):
            began["code"] = today["code"]
    in_a_notebook = not file_of(method) or began["settings"]["backbone"].startswith("__main__:")
    if in_a_notebook and began.get("code") and today["code"]:
        began["code"] = today["code"]  # it was a hash of bytecode, which cannot be taken again
    return about | {"run": began, "runtime": runtime, "given": given}


# These checkpoints do not say what was given, so a setting at its default of then counts as not.
_FORMER_DEFAULTS: dict[str, dict[str, list[Any]]] = {
    "CCLL": {"lr": [0.03]},
    "CCLLPlus": {"optimiser": ["adam"], "lr": [0.005], "momentum": [0.9]},
    "ClosedForm": {"backbone": ["mlp", "mlp400", "lenet", "resnet18_slim", "resnet18"]},
    "DGR": {"lr": [0.03]},
    "EFT": {"backbone": ["mlp"]},
    "ERPlus": {"replay_batch": [40], "strength": [100], "weight_decay": [0]},
    "Plus": {"lr": [0.03, 0.01], "momentum": [0]},
    "SLDA": {"shrinkage": [0.0001]},
}


# Model folders


def model_description(stored: Record) -> Record:
    """Formats 1 and 2 scale every photo bilinearly."""
    return stored if stored["format"] > 2 else stored | {"enlarging": "bilinear"}


def classes_file(header: Record, arrays: Arrays) -> tuple[Record, Arrays]:
    """Format 1 has the discriminant alone, and no notes on its photos."""
    if header["format"] > 1:
        return header, arrays
    classes, width = arrays["centres"].shape
    labels = np.repeat(np.array(header["labels"], object), header["photos"])
    notes = {"samples": [[label, "", "", 0, []] for label in labels], "renamed": {}}
    idle: Record = {"middle": width, "weight": (width, classes), "bias": classes, "rarity": classes}
    idle |= {"neighbours": (classes, 1, width + 1), "shares": (classes, 1)}
    added: Arrays = {name: np.zeros(shape, np.float32) for name, shape in idle.items()}
    added |= {
        "reach": np.ones((), np.float32),
        "parts": np.arange(classes)[:, None],
        "mix": np.array([arrays["sharpness"], 0, 0, 0], np.float32),
        "notes": np.frombuffer(json.dumps(notes).encode(), np.uint8),
    }
    return header, arrays | added


def task_file(header: Record, arrays: Arrays) -> tuple[Record, Arrays]:
    """Format 1 has no low-rank corrections and may count no photos. Formats 1 and 2 mark none."""
    if header["format"] == 1:
        header = {"counts": []} | header | {"settings": header["settings"] | {"rank": 0}}
    return header, {"marks": np.empty(0, np.uint8)} | arrays


def delete_cached_undo(folder: Path) -> None:
    """A model folder's last change was kept in the cache, where anyone could read it."""
    name = hashlib.sha256(bytes(folder.resolve())).hexdigest()[:24]
    shutil.rmtree(cache_folder() / "undo" / name, ignore_errors=True)
