"""Refereeing a method against rivals: who is ahead, by how much, and what is still unequal."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from clnb.data import Benchmark
from clnb.errors import InputError
from clnb.experiment.records import Record
from clnb.experiment.setup import jsonable
from clnb.files import atomic
from clnb.learners import Learner
from clnb.plans import comparison
from clnb.plans.comparison import ALIKE, NETWORK, Side
from clnb.plans.grid import check_count, spell
from clnb.plans.performing import Performer
from clnb.report.grid import Grid
from clnb.report.runs import Runs, sections
from clnb.report.scores import Difference, difference, plus_minus, summary
from clnb.settings import Count, checked

AMOUNTS = {
    "parameters": "parameters",
    "stored_bytes": "stored bytes",
    "replayed": "replayed samples",
    "updates": "updates",
    "train_flops": "FLOPs",
}
LEVEL = "too close to call"


@dataclass(frozen=True, repr=False)
class Verdict:
    """What `clnb.compare` found. Print it to read it."""

    newcomer: Side
    rivals: list[Side]
    matched: Side | None
    """The strongest rival at the newcomer's budget, unless its settings gave it that already."""
    trials: int
    files: list[Path] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def others(self) -> list[Side]:
        """The rivals, and then the matched one."""
        return [*self.rivals, *filter(None, [self.matched])]

    @property
    def confidence(self) -> float:
        """Of each interval, so that all hold together 95% of the time (Bonferroni)."""
        return 1 - 0.05 / len(self.others)

    @property
    def differences(self) -> dict[str, Difference]:
        """The newcomer minus each other side, seed by seed."""
        ours = Runs(list(self.newcomer.records))
        found = {
            side.name: difference(ours, Runs(list(side.records)), "score", self.confidence)
            for side in self.others
        }
        return {name: gap for name, gap in found.items() if gap}

    @property
    def calls(self) -> dict[str, str]:
        """Against each other side: `ahead`, `behind` or `too close to call`."""
        return {
            name: LEVEL if not gap.clear else "ahead" if gap.mean > 0 else "behind"
            for name, gap in self.differences.items()
        }

    @property
    def unequal(self) -> dict[str, dict[str, str]]:
        """For each other side, what the newcomer had more or less of."""
        return {side.name: _unequal(self.newcomer, side) for side in self.others}

    @property
    def records(self) -> list[Record]:
        """Every side's test runs."""
        return [record for side in (self.newcomer, *self.others) for record in side.records]

    def __repr__(self) -> str:
        written = [f"Wrote {file}" for file in self.files]
        return "\n\n".join([*map(repr, self._grids()), "\n".join(written)]).rstrip()

    def _repr_html_(self) -> str:
        return "\n".join(grid._repr_html_() for grid in self._grids())

    def to_markdown(self) -> str:
        """Both tables as Markdown."""
        return "\n\n".join(grid.to_markdown() for grid in self._grids()) + "\n"

    def to_latex(self) -> str:
        """Both tables as LaTeX, which needs the booktabs package."""
        return "\n\n".join(grid.to_latex() for grid in self._grids()) + "\n"

    def _grids(self) -> list[Grid]:
        ours, calls, sides = self.newcomer.name, self.calls, [self.newcomer, *self.others]
        gaps = {name: _interval(gap) for name, gap in self.differences.items()}
        scores = [
            [
                side.name,
                plus_minus(summary(Runs(list(side.records)), "score")),
                gaps.get(side.name, ""),
                calls.get(side.name, ""),
                spell(side.chosen or {}) or "its defaults",
            ]
            for side in sides
        ]
        first, seeds = self.newcomer.records[0], len(self.newcomer.records)
        among = " among all classes" * (first["settings"]["scenario"] == "class")
        method = (
            f"Accuracy{among} in percent, on {seeds} paired seed{'s' * (seeds > 1)}; ± is the "
            f"standard deviation. Each side had {self.trials} trial{'s' * (self.trials > 1)} on "
            f"held-out data. Each interval is at {100 * self.confidence:.3g}%, so that all hold "
            f"together at 95%. Hardware: {Runs(self.records).hardware}."
        )
        untuned = [s.name for s in sides if len(s.trials) < self.trials]
        budgets = [
            [side.name, _network(side), *(_short(side.amount(n)) for n in AMOUNTS), _passes(side)]
            for side in sides
        ]
        return [
            Grid(
                f"{ours} on {sections(first)[0].title}",
                ["Method", "Accuracy", f"{ours} minus it", f"{ours} is", "Chosen"],
                scores,
                [method, *(f"{name} has no setting to search." for name in untuned)],
            ),
            Grid(
                "What each side had",
                ["Method", "Network", *(h[0].upper() + h[1:] for h in AMOUNTS.values()), "Passes"],
                budgets,
                [*self._audit(), *self.remarks],
            ),
        ]

    def _audit(self) -> list[str]:
        lines = [
            f"Unequal beside {name}: {', '.join(f'{n} {how}' for n, how in found.items())}."
            if found
            else f"Nothing is unequal beside {name}."
            for name, found in self.unequal.items()
        ]
        if matched := self.matched:
            rival = next(side for side in self.rivals if side.method == matched.method)
            given = {n: v for n, v in matched.fixed.items() if (n, v) not in rival.fixed.items()}
            lines.append(
                f"The strongest rival, {rival.name}, was tuned and run again with "
                f"{spell(jsonable(given))}. Against that, {self.newcomer.name} is "
                f"{self.calls[matched.name]}."
            )
        return lines


def _interval(gap: Difference) -> str:
    if gap.margin is None:
        return f"{gap.mean:+.2f} (one seed)"
    return f"{gap.mean:+.2f} ({gap.mean - gap.margin:+.2f} to {gap.mean + gap.margin:+.2f})"


def _short(amount: float) -> str:
    return tqdm.format_sizeof(amount) if amount >= 1000 else f"{amount:.0f}"


def _network(side: Side) -> str:
    record = side.records[0]
    own = {n: record["settings"][n] for n in NETWORK[1:] if n in record["changed"]}
    return f"{record['settings']['backbone']} {spell(own)}".strip()


def _passes(side: Side) -> str:
    record = side.records[0]
    return f"{record['settings']['epochs']}{' and more' * record['revisits']}"


def _unequal(ours: Side, theirs: Side) -> dict[str, str]:
    found = {}
    a, b = (side.records[0]["settings"] for side in (ours, theirs))
    if other := [f"{n}={a.get(n)} against {b.get(n)}" for n in NETWORK if a.get(n) != b.get(n)]:
        found["network"] = f"({', '.join(other)})"
    for name, heading in AMOUNTS.items():
        mine, rivals = ours.amount(name), theirs.amount(name)
        if max(mine, rivals) > ALIKE * min(mine, rivals):
            found[heading] = f"{mine / rivals:.2g}×" if rivals else f"{_short(mine)} against none"
    if _passes(ours) != _passes(theirs):
        found["passes"] = f"{_passes(ours)} against {_passes(theirs)}"
    return found


def compare(
    method: str | type[Learner],
    benchmark: str | Benchmark,
    against: str | Sequence[str | type[Learner]],
    *,
    seeds: int | Sequence[int] = 5,
    trials: int = 8,
    results: str | Path | None = None,
    jobs: int | None = None,
    slurm: str | None = None,
    sbatch: Mapping[str, Any] | None = None,
    device: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Verdict:
    """Tune a method and its rivals alike, score them on paired seeds, and audit their budgets.

    Args:
        method: as in `clnb.run`.
        benchmark: as in `clnb.run`.
        against: the rivals, each as `method`.
        seeds: how many seeds to score, or a list of them.
        trials: runs on held-out data for each side: its defaults, then its `search_space`.
        results: a folder for the records, so that it can stop and go on. The verdict is written to
            `_compare` in it: as Markdown, as LaTeX, and as a plan that makes every run again.
        jobs: as in `clnb.reproduce`, like `slurm` and `sbatch`. They need `results`.
        device: as in `clnb.run`.
        progress: whether to tell of each run on standard error.
        settings: settings that stay fixed, for every side that has them.
    """
    given: Any = [n.strip() for n in against.split(",")] if isinstance(against, str) else against
    named = [given] if isinstance(given, type) else [rival for rival in given if rival]
    if not isinstance(seeds, Sequence):
        seeds = range(checked({"seeds": Count}, {"seeds": seeds})["seeds"])
    trials = checked({"trials": Count}, {"trials": trials})["trials"]
    check_count((len(named) + 2) * (len(seeds) + trials))
    if not (named and (seeds := list(dict.fromkeys(seeds)))):
        raise InputError("A comparison needs a rival and a seed, such as against=['er'], seeds=5.")
    workers = {"jobs": jobs, "slurm": slurm, "sbatch": sbatch}
    perform = Performer(benchmark, results, device, progress, workers)

    sides = comparison.make_sides([method, *named], benchmark, settings)
    newcomer, *rivals = comparison.tune_and_test(sides, benchmark, seeds, trials, perform)
    matched = comparison.at_budget_of(newcomer, max(rivals, key=lambda s: s.score), benchmark)
    if matched:
        [matched] = comparison.tune_and_test([matched], benchmark, seeds, trials, perform)
    verdict = Verdict(newcomer, rivals, matched, trials)
    return verdict if results is None else _written(verdict, benchmark, seeds, Path(results))


def _written(verdict: Verdict, benchmark: Any, seeds: list[int], results: Path) -> Verdict:
    sides = [verdict.newcomer, *verdict.others]
    stages = (comparison.trial_runs, comparison.final_runs)
    runs = [run for stage in stages for side in sides for run in stage(side, seeds)]
    try:
        texts = {"toml": comparison.plan_text(benchmark, runs)}
    except InputError as error:
        texts, verdict = {}, replace(verdict, remarks=[f"No plan was written. {error}"])
    texts = {"md": verdict.to_markdown(), "tex": verdict.to_latex()} | texts
    stem = re.sub(r"[^\w-]", "_", f"{sides[0].name}-{sides[0].records[0]['benchmark']}")
    files = [results.expanduser() / "_compare" / f"{stem}.{suffix}" for suffix in texts]
    for file, text in zip(files, texts.values(), strict=True):
        with atomic(file) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return replace(verdict, files=files)
