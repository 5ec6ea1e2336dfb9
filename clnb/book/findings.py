"""What we learned from the two papers, in sentences whose figures come from the records."""

from collections.abc import Sequence
from statistics import fmean

from clnb.book import leaderboard
from clnb.book.papers.beside import TOLERANCE
from clnb.book.papers.checks import never_forgets
from clnb.book.papers.matching import closest_alike, random_start
from clnb.book.papers.published import paper
from clnb.book.variants import runs_of
from clnb.experiment.records import Record
from clnb.report.scores import paired


def learned(records: Sequence[Record]) -> list[str]:
    """Up to five sentences. One is left out if its runs are missing, or no longer bear it out."""
    return [*about_ctn(records), *about_ccll(records)]


def about_ctn(records: Sequence[Record]) -> list[str]:
    """Whether CTN's score comes out again, and where its lead comes from."""
    ctn, control = (runs_of(m, "split_cifar100", records) for m in ("ctn", "er_distill"))
    said, theirs = [], paper("ctn").table("table1").accuracy("ctn", "split_cifar100")
    if ctn and abs((ours := fmean(r["acc"] for r in ctn)) - theirs) < TOLERANCE:
        said.append(
            f"**CTN's score comes out again:** {ours:.1f}% on Split CIFAR-100, where its paper has "
            f"{theirs}%.{_shortfall_on_mini_imagenet(records)}"
        )
    if ctn and control and (gap := paired(control, ctn)).mean > 0:
        said.append(
            "**Its lead is not its controller's doing:** plain replay that is trained in the same "
            f"way scores {gap.mean:.1f} points more."
        )
    return said


def _shortfall_on_mini_imagenet(records: Sequence[Record]) -> str:
    runs = runs_of("ctn", "split_mini_imagenet", records)
    theirs = paper("ctn").table("table1").accuracy("ctn", "split_mini_imagenet")
    short = theirs - fmean(r["acc"] for r in runs) if runs else 0
    said = f" On miniImageNet, whose public copies differ, it falls {short:.1f} points short."
    return said * (short > TOLERANCE)


def about_ccll(records: Sequence[Record]) -> list[str]:
    """Whether CCLL forgets, what its modules add, and where it stands among its rivals."""
    said, finding = [], never_forgets("ccll")(records)
    if finding and not finding.slack:
        said.append("**CCLL forgets nothing**, in every run, just as it is built to.")
    cells = paper("ccll").table("table3").parts[0].cells
    without, *_, both = closest_alike(cells[:4], records)
    if without and both and (gap := paired(both.runs.records, without.runs.records)).mean > 0:
        theirs = cells[3].paper["acc"][0] - cells[0].paper["acc"][0]
        said.append(
            f"**Its small modules work:** they add {gap.mean:.0f} points in our "
            f"{'shorter ' * bool(both.size)}runs, and {theirs:.0f} in its paper."
        )
    for board in leaderboard.leading("cifar100_10", records)[:1]:
        ccll = next((entry for entry in board.entries if entry.runs.method == "ccll"), None)
        rivals = [e for e in board.entries if e.runs.method not in ("independent", "ccll_plus")]
        if ccll and (ahead := [e for e in rivals if e.mean > ccll.mean + 2]):
            said.append(
                f"**It is not the most accurate:** when its rivals are run and not quoted, "
                f"{ahead[0].name} scores {ahead[0].mean:.0f}% and CCLL {ccll.mean:.0f}% "
                f"({board.scale})."
            )
            if random_start(ccll.runs.first["settings"]):
                said[-1] += " These runs of CCLL have a random start, which can cost a few points."
    return said
