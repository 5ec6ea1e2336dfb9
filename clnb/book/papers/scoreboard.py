"""Each claim of a paper, with a verdict at its own scale or at one smaller one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

from clnb.book.papers.beside import AUTHORS, NOT_RUN
from clnb.book.papers.checks import Finding
from clnb.book.papers.claims import Claim, ccll_claims, ctn_claims
from clnb.book.papers.published import as_authors_ran
from clnb.errors import unknown
from clnb.experiment.records import Record
from clnb.report.grid import Grid

HELD, FAILED, CLOSE = "held", "did not hold", "too close to call"
PARTLY, SMALLER = "in part at the paper's scale", "at a smaller scale"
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
    word: str
    """`held`, `did not hold`, `too close to call` or `not run`."""
    evidence: str = ""
    """The check that came out worst for the claim."""
    scope: str = ""
    """`PARTLY` or `SMALLER`, unless the paper's own scale and settings decided it."""
    rests_on: str = ""
    """Which runs gave a verdict that has a `scope`."""

    @property
    def settled(self) -> bool:
        """Whether it was judged at the paper's own scale and settings."""
        return self.word != NOT_RUN and not self.scope

    @property
    def label(self) -> str:
        """The verdict as the scoreboard prints it."""
        return f"{self.word}, {self.scope}" if self.scope else self.word


def decide(claim: Claim, records: Sequence[Record]) -> Verdict:
    """One check that clearly fails refutes a claim. It takes all of them, clearly, to uphold it."""
    found = [sizes for check in claim.checks if (sizes := check.at_each_size(records))]
    exact, checks = [sizes[0] for sizes in found if sizes[0].exact], len(claim.checks)
    if len(exact) == checks or _judge(exact)[0] == FAILED:
        return Verdict(claim, *_judge(exact))
    # A smaller run can show who leads, and not whether a figure is reached.
    reduced = [] if claim.figure else _at_one_size([sizes for sizes in found if not sizes[0].exact])
    if not (exact or reduced):
        return Verdict(claim, NOT_RUN, _judge([sizes[0] for sizes in found])[1])
    size = reduced[0].size if reduced else ""
    counts = {
        "at the paper's scale": exact,
        f"on {size or 'other settings'}": reduced,
    }
    parts = " and ".join(f"{len(own)} {where}" for where, own in counts.items() if own)
    rests_on = (
        f"Of its {checks} comparisons, we ran {parts}"
        if checks > 1
        else f"Run on {size or 'other settings'}"
    )
    return Verdict(claim, *_judge(exact + reduced), PARTLY if exact else SMALLER, rests_on)


def _judge(findings: list[Finding]) -> tuple[str, str]:
    """The word for these findings, and the evidence of the worst that bears on it."""
    refuting = [finding for finding in findings if finding.slack < 0 and not finding.close]
    close = [finding for finding in findings if finding.close]
    for word, own in ((FAILED, refuting), (CLOSE, close), (HELD, findings)):
        if own:
            return word, min(own, key=lambda finding: finding.slack).evidence
    return NOT_RUN, ""


def _at_one_size(checks: list[list[Finding]]) -> list[Finding]:
    """The findings at the size that answers the most checks, the most faithful if several do."""
    by_size = defaultdict(list)
    for finding in filter(None, chain(*zip_longest(*checks))):
        by_size[finding.size].append(finding)
    return max(by_size.values(), key=len, default=[])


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
    labels = sorted(sum(counts, Counter()))
    rows = [[label, *(str(count[label]) for count in counts)] for label in labels]
    return Grid("The papers' claims", ["Verdict", *(name.upper() for name in CLAIMS)], rows)


def how_firm(records: Sequence[Record]) -> str:
    """How many claims were judged at the papers' scale, and how many of those the seeds decide."""
    every = all_verdicts(records)
    words = Counter(verdict.word for verdict in every if verdict.settled)
    return (
        f"**{words.total()} of the {len(every)} claims** were judged at the papers' own scale: "
        f"{words[HELD]} held, {words[FAILED]} did not, and {words[CLOSE]} are too close to call."
    )


def plot_tally(records: Sequence[Record]) -> Any:
    """A square for each claim. Colour and symbol give its verdict. One with a `scope` is pale."""
    import matplotlib.pyplot as plt

    rows = defaultdict(list)
    for name in CLAIMS:
        for verdict in sorted(verdicts(name, records), key=lambda v: not v.claim.figure):
            kind = "figures" if verdict.claim.figure else "comparisons"
            rows[f"{name.upper()}'s {kind}"].append(verdict)
    figure, ax = plt.subplots(figsize=(6.4, 2.2), layout="constrained")
    for row, found in enumerate(rows.values()):
        found.sort(key=lambda verdict: (list(MARKS).index(verdict.word), verdict.scope))
        for column, verdict in enumerate(found):
            symbol, colour = MARKS[verdict.word]
            look: dict[str, Any] = {"facecolor": colour, "alpha": 0.35 if verdict.scope else 1}
            ax.add_patch(plt.Rectangle((column, row - 0.42), 0.88, 0.84, **look))
            ink = "white" if verdict.label in (HELD, FAILED) else "black"
            ax.text(column + 0.44, row, symbol, ha="center", va="center", color=ink)
    keys = [plt.Rectangle((0, 0), 1, 1, fc=c, label=f"{s} {w}") for w, (s, c) in MARKS.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    ax.set_yticks(range(len(rows)), list(rows))
    ax.set(xlim=(0, max(map(len, rows.values()))), ylim=(len(rows) - 0.5, -0.5), xticks=[])
    ax.set_xlabel("one square a claim; pale ones rest on smaller runs, or on a part")
    ax.spines[:].set_visible(False)
    return figure


def scoreboard(
    name: str, records: Sequence[Record], run: bool | None = None, figures: bool | None = None
) -> Grid:
    """The claims of the `ctn` or the `ccll` paper.

    `run` keeps those that have a verdict, or have none. `figures` keeps those that state a figure,
    or the comparisons. Where the authors' conditions are not equal terms, both have a verdict.
    """
    theirs = list(ctn_claims(as_authors_ran)) if name == "ctn" else list(CLAIMS[name]())
    rows, plans = [], set()
    for verdict, published in zip(verdicts(name, records), theirs, strict=True):
        claim = verdict.claim
        if run not in (None, verdict.word != NOT_RUN) or figures not in (None, claim.figure):
            continue
        said = [verdict.evidence, verdict.rests_on]
        if len(claim.checks) > 1 and claim.plan and verdict.evidence:
            said[0] += ". That is its worst case"
        if not verdict.settled:
            said.append(f"The plan {claim.plan} settles it")
            plans.add(f"clnb reproduce {claim.plan}")
        rows.append(
            {
                "Claim": f"{claim.text} ({claim.where})",
                "On equal terms" if figures is False else "Verdict": _marked(verdict),
                AUTHORS: _under_authors_conditions(published, claim, records),
                "Evidence": " ".join(f"{sentence}." for sentence in said if sentence),
            }
        )
    columns = {heading: [row[heading] for row in rows] for row in rows[:1] for heading in row}
    title, colours = f"The {name.upper()} paper", dict(MARKS.values())
    return Grid.of(title, columns, commands=sorted(plans), colours=colours, main=True)


def _marked(verdict: Verdict) -> str:
    return f"{MARKS[verdict.word][0]} {verdict.label}"


def _under_authors_conditions(theirs: Claim, ours: Claim, records: Sequence[Record]) -> str:
    own = [a for a, b in zip(theirs.checks, ours.checks, strict=True) if a.cells != b.cells]
    if not any(check(records) for check in own):
        return f"{MARKS[NOT_RUN][0]} {NOT_RUN}" if own else ""
    verdict, ran = decide(theirs, records), sum(bool(check(records)) for check in theirs.checks)
    part = f" ({ran} of {len(theirs.checks)} run)" if verdict.scope == PARTLY else ""
    return _marked(verdict) + part
