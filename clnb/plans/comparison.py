"""A fair comparison's runs: equal tuning, paired seeds, and a rival at the newcomer's budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from clnb import seeds as seeding
from clnb.data import Benchmark, Options
from clnb.errors import Diverged, InputError, unknown
from clnb.experiment.audit import Audit, audit
from clnb.experiment.records import Record, headline
from clnb.experiment.setup import Setup
from clnb.learners import Learner, find_method, method_name
from clnb.learners.parts.ranges import pick
from clnb.models import BACKBONES
from clnb.plans.performing import Performer, Wanted
from clnb.plans.tune import Entrant, search
from clnb.runtime import Runtime
from clnb.settings import declared

NETWORK: tuple[str, ...] = ("backbone", "stem", "block_relu", "backbone_weights")
NETWORK += ("image_size", "frozen", "open_blocks")
MEMORY = ("memory", "fixed_memory", "write_rule")


def alike(first: float, second: float) -> bool:
    """Whether two amounts count as equal: within a tenth."""
    return max(first, second) <= 1.1 * min(first, second)


@dataclass(frozen=True)
class Side:
    """One method in a comparison."""

    method: str | type[Learner]
    name: str
    fixed: dict[str, Any]
    """The settings that no trial changes."""
    trials: Sequence[dict[str, Any]] = ()
    chosen: dict[str, Any] = field(default_factory=dict)
    """The trial that did best on held-out data."""
    records: Sequence[Record] = ()
    audit: Audit = Audit()
    """What a short run of the chosen settings showed."""

    @property
    def entrant(self) -> Entrant:
        """Its search. One trial leaves nothing to choose."""
        return Entrant(self.method, self.fixed, self.trials if self.trials[1:] else ())

    def test_runs(self, seeds: Sequence[int]) -> list[Wanted]:
        """Its runs on the test set."""
        return [(self.method, seed, self.fixed | self.chosen) for seed in seeds]

    @property
    def score(self) -> float:
        """Its mean over the seeds."""
        return fmean(map(headline, self.records))

    def amount(self, name: str) -> float | None:
        """The mean of a count in its records, if all have it."""
        counts = [record[name] for record in self.records if name in record]
        return fmean(counts) if len(counts) == len(self.records) else None


def make_sides(
    named: Sequence[Any], benchmark: str | Benchmark, settings: Mapping[str, Any]
) -> list[Side]:
    """Each method with the settings that it knows, all under the first one's scenario."""
    found = [find_method(method) for method in named]
    shared = declared(Options).keys() | declared(Runtime).keys()
    known = shared.union(*map(declared, found))
    for name in settings.keys() - known:
        raise unknown("setting", name, known)
    if "tuning" in settings:
        raise InputError("compare sets tuning itself: it tunes on held-out data, and then tests.")
    if len(set(found)) < len(found):
        raise InputError("A method is named twice. To compare two settings, subclass it.")
    sides: list[Side] = []
    for method, kind in zip(named, found, strict=True):
        fixed = {n: v for n, v in settings.items() if n in shared or n in declared(kind)}
        fixed |= {"scenario": sides[0].fixed["scenario"]} if sides else {}
        fixed["scenario"] = Setup.resolve(method, benchmark, 0, fixed).options.scenario
        name = method_name(kind)
        taken = any(side.name == name for side in sides)
        sides.append(Side(method, f"{name} (2)" if taken else name, fixed))
    return sides


def trial_points(side: Side, benchmark: str | Benchmark, trials: int) -> list[dict[str, Any]]:
    """The defaults, then points that cover each range evenly (a Latin hypercube).

    They depend on a setting's name and not on the method, so that two copies get the same ones.
    """
    kind = find_method(side.method)
    space = kind.ranges()
    for name in space.keys() - declared(kind).keys():
        raise unknown(f"setting in {kind.__name__}.search_space:", name, declared(kind))
    defaults = Setup.resolve(side.method, benchmark, 0, side.fixed).learner_settings
    free = {n: r for n, r in space.items() if n not in side.fixed}
    places = [(k + 0.5) / trials for k in range(trials) if k != trials // 2]  # not the middle
    orders = {n: seeding.generator(0, "trials", n).permutation(places).tolist() for n in free}
    points = [
        {n: pick(r, defaults[n], orders[n][trial]) for n, r in free.items()}
        for trial in range(trials - 1)
    ]
    return [{}, *points] if free else [{}]


def tune_and_test(
    sides: Sequence[Side], seeds: Sequence[int], trials: int, perform: Performer
) -> list[Side]:
    """Choose each side's settings on held-out data, run them on every seed, and audit them."""
    sides = [replace(side, trials=trial_points(side, perform.benchmark, trials)) for side in sides]
    winners = iter(search([side.entrant for side in sides if side.trials[1:]], seeds[:1], perform))
    sides = [replace(s, chosen=next(winners).settings if s.trials[1:] else {}) for s in sides]
    tested = iter(perform([run for side in sides for run in side.test_runs(seeds)]))
    for place, side in enumerate(sides):
        records = [next(tested) for _ in seeds]
        if None in records:
            raise Diverged(
                f"{side.name} diverged on seed {seeds[records.index(None)]} at its best settings, "
                f"{side.chosen}. Narrow its search_space."
            )
        setup = Setup.resolve(side.method, perform.benchmark, seeds[0], side.fixed | side.chosen)
        found = audit(setup, "cpu" if perform.workers.get("slurm") else perform.device)
        sides[place] = replace(side, records=list(filter(None, records)), audit=found)
    return sides


def at_budget_of(newcomer: Side, rival: Side, benchmark: str | Benchmark) -> Side | None:
    """The rival with the newcomer's network, memory, updates and replay, if that changes it.

    The last three are matched by what the runs counted, whatever the newcomer calls them.
    """
    ours, theirs = (
        Setup.resolve(side.method, benchmark, 0, side.fixed).learner_settings
        for side in (newcomer, rival)
    )
    change = {n: ours[n] for n in (*NETWORK, *MEMORY) if n in ours.keys() & theirs.keys()}
    # Frozen at random weights, a rival would be crippled and not matched.
    if not newcomer.audit.pretrained or ours["backbone"] in BACKBONES:
        del change["frozen"]

    def match(setting: str, count: str, already: float = 1) -> None:
        a, b = newcomer.amount(count), rival.amount(count)
        if setting in theirs and a and b and not alike(a, b * already):
            change[setting] = max(1, round(theirs[setting] * a / b / already))

    if change.get("fixed_memory") in (None, theirs.get("fixed_memory")):
        match("memory", "stored_samples")
    match("updates", "updates")
    if change.get("memory") == theirs.get("memory") or "replay_batch" not in ours:
        steps = change["updates"] / theirs["updates"] if "updates" in change else 1
        match("replay_batch", "replayed", steps)
    elif "replay_batch" in theirs:  # a small memory caps what is replayed, so counts would mislead
        change["replay_batch"] = ours["replay_batch"]
    change = {name: value for name, value in change.items() if value != theirs[name]}
    try:
        Setup.resolve(rival.method, benchmark, 0, rival.fixed | change)
    except InputError:  # it cannot take that network, and the audit goes on saying so
        change = {name: value for name, value in change.items() if name not in NETWORK}
    return Side(rival.method, f"{rival.name}, matched", rival.fixed | change) if change else None
