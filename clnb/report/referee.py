"""Refereeing a method against rivals: who is ahead, by how much, and what is still unequal."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clnb.data import Benchmark
from clnb.data.samples import fingerprint
from clnb.errors import InputError
from clnb.experiment.records import Record, run_key
from clnb.experiment.setup import jsonable
from clnb.files import atomic
from clnb.learners import Learner
from clnb.plans import comparison
from clnb.plans.comparison import Side
from clnb.plans.grid import check_count, spell
from clnb.plans.performing import Performer, plan_text
from clnb.report import fairness
from clnb.report.grid import Grid
from clnb.report.runs import Runs, asked, sections
from clnb.report.scores import Difference, difference, plus_minus, summary
from clnb.report.tables import seeds_named
from clnb.settings import Count, checked
from clnb.upgrade import counted_alike

LEVEL, ONE_RUN = "too close to call", "one run each"
NOT_CHECKED = "how the defaults and search ranges were chosen, and what a pretrained network saw"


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
        """Against each other side: `ahead`, `behind`, `too close to call` or `one run each`."""
        return {name: _call(gap) for name, gap in self.differences.items()}

    @property
    def unequal(self) -> dict[str, dict[str, str]]:
        """For each other side, what the newcomer had more or less of."""
        return {side.name: fairness.unequal(self.newcomer, side) for side in self.others}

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
                spell(side.chosen) or "its defaults",
            ]
            for side in sides
        ]
        section = sections(self.newcomer.records)[0]
        header = ["Method", "Accuracy", f"{ours} minus it", f"{ours} is", "Chosen"]
        had = [
            [n[0].upper() + n[1:], *(fairness.shown(n, s) for s in sides)]
            for n in fairness.MEASURES
        ]
        return [
            Grid(
                f"{ours} and its rivals on {section.title}",
                header,
                scores,
                self._method(section.rows[0]),
            ),
            Grid(
                f"What {ours} and each rival had",
                ["", *(s.name for s in sides)],
                had,
                self._audit(),
            ),
        ]

    def _method(self, runs: Runs) -> list[str]:
        sides = [self.newcomer, *self.others]
        notes = [f"Accuracy is in percent, {asked(runs)}, on {seeds_named(runs.seeds)}."]
        if len(runs.seeds) > 1:
            notes[0] += (
                " ± is the standard deviation. Each interval is of paired differences, at "
                f"{100 * self.confidence:.3g}%, so that all hold together at 95%."
            )
        if tuned := [side.name for side in sides if side.trials[1:]]:
            notes.append(f"{self.trials} trials on held-out data for each of: {'; '.join(tuned)}.")
        if untuned := [side.name for side in sides if not side.trials[1:]]:
            notes.append(f"Not tuned: {'; '.join(untuned)}.")
        if len(runs.seeds) > 1 and ONE_RUN in self.calls.values():
            notes.append("Where no seed changes either side, there is no interval.")
        return [*notes, f"Hardware: {Runs(self.records).hardware}."]

    def _audit(self) -> list[str]:
        sides = [self.newcomer, *self.others]
        lines = [fault for side in sides for fault in fairness.faults(side)]
        for side in self.others:
            found = ", ".join(f"{name} {how}" for name, how in self.unequal[side.name].items())
            checked = len(fairness.MEASURES) - len(fairness.unmeasured(self.newcomer, side))
            equal = f"Beside {side.name}, the {checked} measures above are equal within a tenth."
            lines.append(f"Unequal beside {side.name}: {found}." if found else equal)
        if matched := self.matched:
            rival = next(side for side in self.rivals if side.method == matched.method)
            given = {n: v for n, v in matched.fixed.items() if (n, v) not in rival.fixed.items()}
            lines.append(
                f"The strongest rival, {rival.name}, was tuned and run again with "
                f"{spell(jsonable(given))}. Against that: {self.calls[matched.name]}."
            )
        lines.append("Pretrained weights and the last five rows are from a short, watched run.")
        return [*lines, f"Not checked: {NOT_CHECKED}.", *self.remarks]


def _call(gap: Difference) -> str:
    if gap.margin is None:
        return ONE_RUN
    return LEVEL if not gap.clear else "ahead" if gap.mean > 0 else "behind"


def _interval(gap: Difference) -> str:
    if gap.margin is None:
        return f"{gap.mean:+.2f}"
    return f"{gap.mean:+.2f} ({gap.mean - gap.margin:+.2f} to {gap.mean + gap.margin:+.2f})"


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
    newcomer, *rivals = comparison.tune_and_test(sides, seeds, trials, perform)
    matched = comparison.at_budget_of(newcomer, max(rivals, key=lambda s: s.score), benchmark)
    if matched:
        [matched] = comparison.tune_and_test([matched], seeds, trials, perform)
    # A folder may hold records that were counted in an older way.
    sides = [newcomer, *rivals, *filter(None, [matched])]
    alike = iter(counted_alike([record for side in sides for record in side.records]))
    newcomer, *others = (replace(side, records=[next(alike) for _ in seeds]) for side in sides)
    verdict = Verdict(newcomer, others[: len(rivals)], others[-1] if matched else None, trials)
    return verdict if results is None else _written(verdict, benchmark, seeds, Path(results))


def _written(verdict: Verdict, benchmark: Any, seeds: list[int], results: Path) -> Verdict:
    sides = [verdict.newcomer, *verdict.others]
    runs = [run for side in sides for run in side.entrant.runs(benchmark, seeds[:1])]
    runs += [run for side in sides for run in side.test_runs(seeds)]
    try:
        texts = {"toml": plan_text(benchmark, runs)}
    except InputError as error:
        texts, verdict = {}, replace(verdict, remarks=[f"No plan was written. {error}"])
    texts = {"md": verdict.to_markdown(), "tex": verdict.to_latex()} | texts
    which = fingerprint(*map(run_key, verdict.records), str(verdict.trials))[:8]
    stem = re.sub(r"[^\w-]", "_", f"{sides[0].name}-{sides[0].records[0]['benchmark']}-{which}")
    files = [results.expanduser() / "_compare" / f"{stem}.{suffix}" for suffix in texts]
    for file, text in zip(files, texts.values(), strict=True):
        with atomic(file) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return replace(verdict, files=files)
