"""Each claim of a paper, with a verdict at its own scale or at one smaller one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clnb.book.papers.beside import NOT_RUN
from clnb.book.papers.checks import Finding, in_words
from clnb.book.papers.claims import Claim, ccll_claims, ctn_claims
from clnb.errors import unknown
from clnb.experiment.records import Record
from clnb.report.grid import Grid

HELD, FAILED, CLOSE = "held", "did not hold", "too close to call"
SMALLER = "{}, at a smaller scale"
MARKS = {
    HELD: ("✓", "#009E73"),
    FAILED: ("✗", "#D55E00"),
    CLOSE: ("≈", "#E69F00"),
    NOT_RUN: ("○", "#C8C8C8"),
}
CLAIMS = {"ctn": ctn_claims, "ccll": ccll_claims}


@dataclass(frozen=True)
class Verdict:
    """What the records say of a claim."""

    claim: Claim
    outcome: str
    """`held`, `did not hold` or `not run`, at the paper's own scale and settings."""
    hint: str = ""
    """What partial or reduced runs suggest, if the outcome is `not run`."""
    evidence: str = ""
    """The check that came out worst for the claim."""
    noisy: bool = False
    smaller: str = ""
    """`held`, `did not hold` or `too close to call` at `scale`, if the outcome is `not run`."""
    scale: str = ""

    @property
    def label(self) -> str:
        """The verdict as the scoreboard prints it."""
        return SMALLER.format(self.smaller) if self.smaller else self.outcome


def decide(claim: Claim, records: Sequence[Record]) -> Verdict:
    """One failed check at the paper's scale refutes a claim; it takes all of them to uphold it."""
    found = [finding for check in claim.checks if (finding := check(records))]
    exact, checks = [finding for finding in found if finding.exact], len(claim.checks)
    if not found:
        return Verdict(claim, NOT_RUN)
    if len(exact) == checks or any(finding.slack < 0 for finding in exact):
        worst = _worst(exact)
        outcome = FAILED if worst.slack < 0 else HELD
        return Verdict(claim, outcome, "", worst.evidence, _noisy(exact))
    reduced = _at_one_size([f for f in found if not (f.exact or f.absolute)])
    if not (used := exact + reduced):
        return Verdict(claim, NOT_RUN, "", _worst(found).evidence)
    refuting = [finding for finding in used if finding.slack < 0 and not finding.close]
    close = [finding for finding in used if finding.close]
    hint = FAILED if _worst(used).slack < 0 else HELD
    hint += f" ({len(used)} of {checks} comparisons run)" * (len(used) < checks)
    hint += ", in reduced or changed runs" * bool(reduced)
    scale = [reduced[0].size or "other settings"] if reduced else []
    scale += [f"{len(used)} of {checks} comparisons"] * (len(used) < checks)
    smaller = FAILED if refuting else CLOSE if close else HELD
    evidence = _worst(refuting or close or used).evidence
    return Verdict(claim, NOT_RUN, hint, evidence, _noisy(used), smaller, "; ".join(scale))


def _at_one_size(findings: list[Finding]) -> list[Finding]:
    """The findings at the size that answers the most checks, the most faithful if several do."""
    by_size = defaultdict(list)
    for finding in [*findings, *(other for first in findings for other in first.smaller)]:
        by_size[finding.size].append(finding)
    return max(by_size.values(), key=len, default=[])


def _worst(findings: list[Finding]) -> Finding:
    return min(findings, key=lambda finding: finding.slack)


def _noisy(findings: list[Finding]) -> bool:
    failed = [finding.noisy for finding in findings if finding.slack < 0]
    return all(failed) if failed else any(finding.noisy for finding in findings)


def verdicts(name: str, records: Sequence[Record]) -> list[Verdict]:
    """The verdict on each claim of the `ctn` or the `ccll` paper."""
    if name not in CLAIMS:
        raise unknown("paper", name, CLAIMS)
    return [decide(claim, records) for claim in CLAIMS[name]()]


def all_verdicts(records: Sequence[Record]) -> list[Verdict]:
    """The verdict on each claim of both papers."""
    return [verdict for name in CLAIMS for verdict in verdicts(name, records)]


def tally(records: Sequence[Record]) -> Grid:
    """How many claims of each paper have each verdict."""
    counts = [Counter(verdict.label for verdict in verdicts(name, records)) for name in CLAIMS]
    labels = [HELD, FAILED, *(SMALLER.format(word) for word in (HELD, FAILED, CLOSE)), NOT_RUN]
    rows = [[label, *(str(count[label]) for count in counts)] for label in labels]
    return Grid("The papers' claims", ["Verdict", *(name.upper() for name in CLAIMS)], rows)


def how_firm(records: Sequence[Record]) -> str:
    """How many claims have a verdict at the papers' scale, and how many could yet change."""
    every = all_verdicts(records)
    settled = [verdict for verdict in every if verdict.outcome != NOT_RUN]
    said = f"**{len(settled)} of the {len(every)} claims** have a verdict at the papers' own scale."
    if unsure := sum(verdict.noisy for verdict in settled):
        said += f" More seeds could change {unsure} of those verdicts, marked with a question mark."
    return said


def plot_tally(records: Sequence[Record]) -> Any:
    """A square for each claim. Colour and symbol give its verdict. A smaller run's is pale."""
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(6.4, 1.9), layout="constrained")
    for row, name in enumerate(CLAIMS):
        found = [
            (v.smaller or v.outcome, bool(v.smaller), v.noisy) for v in verdicts(name, records)
        ]
        found.sort(key=lambda each: (list(MARKS).index(each[0]), *each[1:]))
        for column, (word, smaller, noisy) in enumerate(found):
            symbol, colour = MARKS[word]
            symbol += "\n?" * (noisy and not smaller)
            look: dict[str, Any] = {"facecolor": colour, "alpha": 0.35 if smaller else 1}
            ax.add_patch(plt.Rectangle((column, row - 0.42), 0.88, 0.84, **look))
            ink = "black" if smaller or word in (CLOSE, NOT_RUN) else "white"
            ax.text(column + 0.44, row, symbol, ha="center", va="center", color=ink)
    keys = [plt.Rectangle((0, 0), 1, 1, fc=c, label=f"{s} {w}") for w, (s, c) in MARKS.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    ax.set_yticks(range(len(CLAIMS)), [name.upper() for name in CLAIMS])
    widest = max(len(list(claims())) for claims in CLAIMS.values())
    ax.set(xlim=(0, widest), ylim=(1.5, -0.5), xticks=[])
    ax.set_xlabel("one square a claim; pale ones were judged on smaller runs than the paper's")
    ax.spines[:].set_visible(False)
    return figure


def scoreboard(name: str, records: Sequence[Record], run: bool | None = None) -> Grid:
    """The claims of the `ctn` or the `ccll` paper: all, or those that were `run` or were not."""
    rows, plans = [], set()
    for verdict in verdicts(name, records):
        if run not in (None, verdict.label != NOT_RUN):
            continue
        claim, said = verdict.claim, []
        if verdict.evidence:
            said.append(f"{verdict.evidence}.")
            said += ["That is its worst case."] * (len(claim.checks) > 1 and bool(claim.plan))
        if verdict.smaller:
            said.append(f"Judged on {_scale_in_words(verdict.scale)}.")
        if verdict.noisy and verdict.smaller != CLOSE:
            said.append("More seeds could change this.")
        if verdict.outcome == NOT_RUN:
            said.append(f"The plan {claim.plan} settles it.")
            plans.add(f"clnb reproduce {claim.plan}")
        symbol = MARKS[verdict.smaller or verdict.outcome][0]
        rows.append([f"{claim.text} ({claim.where})", f"{symbol} {verdict.label}", " ".join(said)])
    header, colours = ["Claim", "Verdict", "Evidence"], dict(MARKS.values())
    title = f"The {name.upper()} paper"
    return Grid(title, header, rows, commands=sorted(plans), colours=colours, main=True)


def _scale_in_words(scale: str) -> str:
    def words(part: str) -> str:
        settings = dict(re.findall(r"(\w+)=(\S+)", part))
        return in_words(settings) if settings else part

    return ", in ".join(map(words, scale.split("; ")))
