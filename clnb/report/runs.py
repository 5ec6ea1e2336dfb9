"""Records, gathered into the groups that may be averaged and the groups that may be compared."""

import json
import shlex
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from clnb.data import BENCHMARKS
from clnb.data.by_path import is_path
from clnb.errors import InputError
from clnb.experiment.identity import stated_settings, superseded
from clnb.experiment.records import Record, chip
from clnb.learners import methods
from clnb.models import BACKBONES
from clnb.models.backbones import is_pretrained
from clnb.plans.grid import assignment
from clnb.report.loading import Records, as_records
from clnb.upgrade import counted_alike

# Runs that differ in one of these saw different data or answered a different question.
CONDITIONS = (
    *("scenario", "tasks", "fraction", "tuning", "data_seed", "boundaries", "blur"),
    *("first_classes", "class_order"),
)
SUPERSEDED = "(superseded)"
SCENARIOS = {"class": "trained without task labels", "domain": "the same outputs for every task"}


def pretrained_base(record: Record) -> str:
    """The name of a run's pretrained network. Such runs share no section with others."""
    backbone = record["settings"].get("backbone")
    return backbone if is_pretrained(backbone) else ""


def mean_and_spread(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean and the sample standard deviation, which one value does not have."""
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


@dataclass
class Runs:
    """Records that differ in their seed alone: one row of a table."""

    records: list[Record]
    changed: dict[str, Any] = field(default_factory=dict)
    """The settings that set this row apart from the defaults and from its neighbours."""
    remark: str = ""

    @property
    def first(self) -> Record:
        """A record that stands for all of them."""
        return self.records[0]

    @property
    def method(self) -> str:
        """The method's name."""
        return self.first["method"]

    @property
    def seeds(self) -> list[int]:
        """The seeds, in order."""
        return [record["seed"] for record in self.records]

    @property
    def settings(self) -> str:
        """What differs from the defaults, leaving out what the whole section shares."""
        own = [assignment(n, v) for n, v in self.changed.items() if n not in CONDITIONS]
        return " ".join(filter(None, [*own, self.remark]))

    @property
    def label(self) -> str:
        """The method and its changed settings."""
        return f"{self.method} {self.settings}".strip()

    def label_without(self, *names: str) -> str:
        """The label of a line along which these settings vary."""
        rest = {name: value for name, value in self.changed.items() if name not in names}
        return replace(self, changed=rest).label

    @property
    def hardware(self) -> str:
        """The device that each record was trained on."""
        return "; ".join(sorted(set(map(chip, self.records))))

    @property
    def command(self) -> str:
        """What repeats these runs: a shell command, or Python for a user's own method or data."""
        benchmark, seeds = self.first["benchmark"], self.seeds
        backbone = self.first["settings"].get("backbone", "mlp")
        in_memory = ":" in backbone and ".py:" not in backbone and not is_pretrained(backbone)
        shipped = benchmark in BENCHMARKS
        own = self.method not in methods() or (
            self.first.get("code") and shipped and backbone in BACKBONES
        )
        named = shipped or is_path(benchmark)
        if own or in_memory or not named:
            method = self.method if own else repr(self.method)
            data = repr(benchmark) if named else "benchmark"
            values = {name: repr(value) for name, value in self.changed.items()}
            values |= {"backbone": "backbone"} if in_memory and "backbone" in values else {}
            settings = "".join(f", {name}={value}" for name, value in values.items())
            return f"[clnb.run({method}, {data}, seed{settings}) for seed in {seeds}]"
        sets = "".join(f" --set {shlex.quote(assignment(*item))}" for item in self.changed.items())
        run = f"clnb run {self.method} {shlex.quote(benchmark)}{sets} --seed"
        if len(seeds) == 1:
            return f"{run} {seeds[0]}"
        return f"for s in {' '.join(map(str, seeds))}; do {run} $s; done"


def asked(runs: Runs) -> str:
    """What the scenario's accuracy is among."""
    questions = {"class": "among all classes", "domain": "task not given"}
    return questions.get(runs.first["settings"].get("scenario"), "task known")


def on_shared_seeds(rows: Sequence[Runs]) -> list[Runs]:
    """The rows, cut down to the seeds that all of them have. If there are none, as they are."""
    shared = set.intersection(*(set(row.seeds) for row in rows)) if rows else set()
    cut = [replace(row, records=[r for r in row.records if r["seed"] in shared]) for row in rows]
    return cut if shared else list(rows)


@dataclass
class Section:
    """Rows that share their benchmark, data and scenario, so that they can be compared."""

    title: str
    rows: list[Runs]


def sections(given: Records, varying: str | None = None) -> list[Section]:
    """Records divided into sections and rows, each in the order of its first record.

    A `varying` setting, which a figure puts on an axis, divides no sections.
    """
    found: dict[str, list[Record]] = defaultdict(list)
    for record in counted_alike(as_records(given)):
        conditions = [record["settings"].get(name) for name in CONDITIONS if name != varying]
        conditions.append(pretrained_base(record))
        found[repr([record["benchmark"], record["fingerprint"], conditions])].append(record)
    titles = [_title(records[0], varying) for records in found.values()]
    return [
        Section(
            f"{title}, data {own[0]['fingerprint']}" if titles.count(title) > 1 else title,
            _rows(own),
        )
        for title, own in zip(titles, found.values(), strict=True)
    ]


def only_section(records: Records) -> Section:
    """The one section of records that a single picture can show."""
    if len(found := sections(records)) != 1:
        titles = "; ".join(section.title for section in found) or "none"
        raise InputError(f"This takes records of one benchmark and scenario. Got: {titles}.")
    return found[0]


def _title(record: Record, varying: str | None) -> str:
    settings, tasks = record["settings"], len(record["matrix"])
    fraction = settings.get("fraction", 1)
    parts = {
        "benchmark": record["benchmark"],
        "tasks": "1 task" if tasks == 1 else f"{tasks} tasks",
    }
    if fraction != 1:
        parts["fraction"] = f"{100 * fraction:g}% of the training data"
    if settings.get("scenario") in SCENARIOS:
        parts["scenario"] = SCENARIOS[settings["scenario"]]
    if settings.get("boundaries") is False:
        parts["boundaries"] = "no task boundaries"
    if settings.get("blur"):
        parts["blur"] = f"blur {settings['blur']}"
    if first := settings.get("first_classes"):
        parts["first_classes"] = f"{first} classes in the first"
    if order := settings.get("class_order"):
        parts["class_order"] = f"class order {order if isinstance(order, str) else 'as listed'}"
    if pretrained_base(record):
        parts["backbone"] = f"pretrained {pretrained_base(record)}"
    if settings.get("tuning"):
        parts["tuning"] = "scored on tuning data"
    if settings.get("data_seed") is not None:
        parts["data_seed"] = f"the data of seed {settings['data_seed']}"
    return ", ".join(text for name, text in parts.items() if name != varying)


def _rows(records: list[Record]) -> list[Runs]:
    groups: dict[str, list[dict[int, Record]]] = defaultdict(list)
    for record in records:
        key = [record["method"], stated_settings(record), record["scale"], record.get("code")]
        key.append(record.get("revision", 1))
        repeats, seed = groups[json.dumps(key, sort_keys=True)], record["seed"]
        # A seed counts once in a mean. If it came out differently, it goes to a further row.
        for by_seed in repeats:
            if by_seed.setdefault(seed, record)["matrix"] == record["matrix"]:
                break
        else:
            repeats.append({seed: record})
    rows = [Runs([s[n] for n in sorted(s)]) for repeats in groups.values() for s in repeats]
    alike: dict[str, list[Runs]] = defaultdict(list)
    for row in rows:
        row.changed = dict(row.first["changed"])
        row.remark = SUPERSEDED if superseded(row.first) else ""
        alike[row.label].append(row)
    for twins in alike.values():
        _tell_apart(twins)
    return rows


def _tell_apart(rows: list[Runs]) -> None:
    """Rows can share a label because a default moved, or a user's code did."""
    settings = [row.first["settings"] for row in rows]
    moved = {n for own in settings for n in own if own[n] != settings[0].get(n)}
    seen: dict[str, int] = defaultdict(int)
    for row, own in zip(rows, settings, strict=True):
        row.changed |= {name: own[name] for name in sorted(moved & own.keys())}
        seen[row.label] += 1
        if seen[row.label] > 1:
            row.remark = f"{row.remark} (version {seen[row.label]})".strip()
