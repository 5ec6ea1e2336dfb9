"""Where a plan stands: what is done, what is left and what failed."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clnb.plans.estimate import Estimate, duration
from clnb.plans.grid import Run, spell
from clnb.plans.notebooks import Notebook
from clnb.plans.results import Results

State = Literal["skipped", "left", "ran", "failed", "no data"]


@dataclass
class Item:
    """One run or notebook of a plan. `skipped` means that it was done before the plan started."""

    work: Run | Notebook
    name: str
    state: State = "left"
    estimate: Estimate | None = None
    reason: str = ""
    log: Path | None = None

    @property
    def group(self) -> tuple[str, str]:
        """Its benchmark or notebook, and what sets it apart there, seeds aside."""
        if isinstance(self.work, Run):
            return self.work.benchmark, self.work.variant
        return self.work.path.name, spell(self.work.parameters)

    def is_done(self, results: Results) -> bool:
        """Whether the folder has its record, or its executed notebook."""
        if isinstance(self.work, Run):
            return results.record(self.name) is not None
        return results.notebook(self.name).exists()

    def __str__(self) -> str:
        return str(self.work) if isinstance(self.work, Run) else " ".join(self.group).strip()


@dataclass(frozen=True, repr=False)
class Summary:
    """What `clnb.reproduce` did, or would do. Print it to read it."""

    folder: Path
    items: list[Item]
    dry_run: bool = False
    notes: tuple[str, ...] = ()

    @property
    def failed(self) -> list[Item]:
        """The runs that failed, each with its `reason` and `log`."""
        return [item for item in self.items if item.state == "failed"]

    @property
    def counts(self) -> Counter[State]:
        """How many are `skipped`, `left`, `ran` and `failed`, and how many have `no data`."""
        return Counter(item.state for item in self.items)

    def __repr__(self) -> str:
        counts = self.counts
        absent = {item.group[0]: item.reason for item in self.items if item.state == "no data"}
        no_data = [f"No data for {benchmark}: {reason}" for benchmark, reason in absent.items()]
        if self.dry_run:
            total = f"{counts['skipped']} done, {counts['left']} left in {self.folder}."
            if absent:
                total += f" {counts['no data']} cannot run."
            return "\n".join([*self._table(), total, *no_data, *self._time(), *self.notes])
        lines = [f"Failed: {item}\n  {item.reason}\n  Log: {item.log}" for item in self.failed]
        total = f"{counts['ran']} ran, {counts['skipped']} already done, {counts['failed']} failed."
        if counts["left"]:
            total += f" Time ran out with {counts['left']} left: the same command goes on."
        return "\n".join([*lines, *no_data, f"{total} Results: {self.folder}", *self.notes])

    def _table(self) -> list[str]:
        groups: dict[tuple[str, str], list[Item]] = {}
        for item in self.items:
            groups.setdefault(item.group, []).append(item)
        rows = [("benchmark", "done", "left", "time", "run")]
        for (notebook, variant), items in sorted(groups.items(), key=lambda group: group[0][0]):
            done, left = ([i for i in items if i.state == state] for state in ("skipped", "left"))
            known = [item.estimate.seconds for item in left if item.estimate]
            time = duration(sum(known)) if known else "unknown" if left else "-"
            if any(item.state == "no data" for item in items):
                time = "no data"
            rows.append((notebook, _seeds(done), _seeds(left), time, variant))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

    def _time(self) -> list[str]:
        known = [item.estimate for item in self.items if item.state == "left" and item.estimate]
        lines = []
        if known:
            hardware = ", ".join(sorted({name for each in known for name in each.hardware}))
            lines.append(
                f"About {duration(sum(each.seconds for each in known))} for {len(known)} of them, "
                f"one at a time, judged from records made on: {hardware}."
            )
        if blind := self.counts["left"] - len(known):
            lines.append(
                f"No estimate for {blind}: no record has the same method, benchmark and backbone."
            )
        return lines


def _seeds(items: list[Item]) -> str:
    seeds = [str(item.work.seed) for item in items if isinstance(item.work, Run)]
    if seeds:
        return f"{'seeds' if len(seeds) > 1 else 'seed'} {','.join(seeds)}"
    return "yes" if items else "-"
