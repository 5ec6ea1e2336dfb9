"""Which of our runs stand for a run in a paper.

There is one rule, `standing`: at each size, one group of runs stands for a cell, in every table and
every verdict. The choice never looks at a score.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any

from clnb.book.papers.published import Cell
from clnb.data.catalogue import BENCHMARKS
from clnb.experiment.identity import superseded
from clnb.experiment.records import Record
from clnb.plans.grid import spell
from clnb.report.loading import select
from clnb.report.runs import Runs, assignment, sections
from clnb.report.scores import timed
from clnb.report.tables import seeds_named
from clnb.runtime import Runtime
from clnb.settings import declared

SIZE = ("tasks", "fraction", "epochs", "backbone", "stem")
# A change in one of these makes another row of a paper's table, or another problem.
VARIANTS = (
    *("memory", "semantic_share", "bilevel", "scenario", "shared_head", "tuning", "data_seed"),
    *("alpha", "beta", "spatial", "channel", "start", "train_base", "pretrain", "gate_place"),
    *("block_relu", "blur", "boundaries", "fixed_memory", "first_classes", "class_order"),
    *("module_init", "side_statistics", "leak", "stale_forward", "replay_current"),
)
# These change how a run is computed or scored, and not what it learns.
INCIDENTAL = (*declared(Runtime), "scoring", "density_rank")


@dataclass(frozen=True)
class Match:
    """Runs of ours, and the settings in which they differ from the paper's run."""

    runs: Runs
    differences: dict[str, Any]

    @property
    def exact(self) -> bool:
        """Whether these are the paper's data, size and settings."""
        return not self.differences

    @property
    def size(self) -> dict[str, Any]:
        """The differences that make it a smaller run."""
        return {name: value for name, value in self.differences.items() if name in SIZE}

    @property
    def size_text(self) -> str:
        """`size` in one spelling, so that runs of one size can be grouped by it."""
        return spell(dict(sorted(self.size.items())))

    def __str__(self) -> str:
        changes = " ".join(assignment(*item) for item in self.differences.items())
        scale = "paper's scale" if not self.size else "reduced"
        return f"{seeds_named(self.runs.seeds)}; {scale} {changes}".strip()


def matches(cell: Cell, records: Sequence[Record]) -> list[Match]:
    """Every group of runs that can stand for `cell`, the most faithful first."""
    backbone = BENCHMARKS[cell.benchmark].protocol.defaults["backbone"]
    wanted, found = {"backbone": backbone} | cell.settings, []
    own_records = select(records, benchmark=cell.benchmark, method=cell.method)
    for section in sections(
        [record for record in own_records if not (superseded(record) or record.get("code"))]
    ):
        for runs in section.rows:
            own = {"backbone": backbone} | runs.first["settings"]
            differences = {
                name: own.get(name)
                for name in runs.changed | wanted
                if name not in INCIDENTAL and (name not in wanted or own.get(name) != wanted[name])
            }
            if not any(_is_another_run(wanted, *item) for item in differences.items()):
                found.append(Match(runs, differences))
    return sorted(found, key=distance)


def standing(cell: Cell, records: Sequence[Record]) -> list[Match]:
    """The runs that stand for `cell` at each size that has been run, the most faithful first."""
    by_size: dict[str, Match] = {}
    for match in matches(cell, records):
        by_size.setdefault(match.size_text, match)
    return list(by_size.values())


def closest(cell: Cell, records: Sequence[Record]) -> Match | None:
    """The runs that are most like `cell`, or `None` if it has not been run."""
    return next(iter(standing(cell, records)), None)


def closest_alike(cells: Sequence[Cell], records: Sequence[Record]) -> list[Match | None]:
    """Runs for each cell, all of one size: the most faithful size that fills the most cells."""
    options = [standing(cell, records) for cell in cells]
    choices = [
        [next((match for match in found if match.size == leader.size), None) for found in options]
        for leader in sorted(chain(*options), key=distance)
    ]
    return max(choices, key=_filled, default=[None] * len(cells))


def closest_timed(cells: Sequence[Cell], records: Sequence[Record]) -> list[Match | None]:
    """`closest_alike` among the timed runs of one device and thread count, so seconds compare."""
    devices = defaultdict(list)
    for record in filter(timed, records):
        model, threads = record["hardware"].get("model"), record.get("runtime", {}).get("threads")
        devices[Runs([record]).hardware, model, threads].append(record)
    choices = [closest_alike(cells, own) for own in devices.values()]
    found = max(choices, key=_filled, default=[None] * len(cells))
    # An untimed run shows no seconds, so it can fill a gap with its FLOPs.
    size = next((match.size for match in found if match), None)
    untimed = [record for record in records if not timed(record)]
    return [
        match or next((m for m in standing(cell, untimed) if size in (None, m.size)), None)
        for cell, match in zip(cells, found, strict=True)
    ]


def pairs(first: Cell, second: Cell, records: Sequence[Record]) -> list[tuple[Match, Match]]:
    """Runs for two cells with the same data and a seed in common: one pair for each size."""
    return [
        (a, b)
        for a, b in product(standing(first, records), standing(second, records))
        if a.size == b.size
        and a.runs.first["fingerprint"] == b.runs.first["fingerprint"]
        and set(a.runs.seeds) & set(b.runs.seeds)
    ]


def _filled(found: list[Match | None]) -> tuple[int, int]:
    ran = [match for match in found if match]
    return len(ran), sum(match.exact for match in ran)


def _is_another_run(wanted: dict[str, Any], name: str, value: Any) -> bool:
    if name == "backbone":  # a smaller ResNet may stand in for a ResNet, but nothing else may
        return not (wanted[name].startswith("resnet") and str(value).startswith("resnet"))
    if name == "strength":  # zero switches a term off
        return 0 in (value, wanted.get(name))
    return name in VARIANTS or (name in wanted and name not in ("stem", "replay_batch"))


def distance(match: Match) -> tuple[float, ...]:
    """Sorts the most faithful runs first."""
    settings = match.runs.first["settings"]
    work = len(match.runs.first["matrix"]) * settings.get("fraction", 1) * settings.get("epochs", 1)
    retuned = len(match.differences) - len(match.size)
    needless = 0 if "epochs" in match.size else retuned  # a shorter schedule needs its own rate
    return needless, -work, len(match.size), -len(match.runs.seeds), retuned
