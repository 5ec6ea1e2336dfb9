"""What we learned from the two papers, in sentences whose figures come from the records."""

from collections.abc import Sequence
from statistics import fmean

from clnb.book import leaderboard
from clnb.book.names import REFERENCES
from clnb.book.papers.beside import TOLERANCE
from clnb.book.papers.checks import never_forgets, reaches
from clnb.book.papers.matching import closest_alike
from clnb.book.papers.noise import gap
from clnb.book.papers.published import Cell, as_authors_ran, paper
from clnb.experiment.records import Record
from clnb.report.loading import runs_of
from clnb.report.runs import Runs


def learned(records: Sequence[Record]) -> list[str]:
    """Up to five sentences. One is left out if its runs are missing, or do not bear it out."""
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
    if (
        ctn
        and control
        and (lead := gap(Runs(control), Runs(ctn), "acc", records))
        and lead.mean > 0
    ):
        said.append(
            "**On equal terms its controller shows no gain:** plain replay that is trained in the "
            f"same way scores {lead.mean:.1f} points more ({lead.basis})."
        )
    return said


def _shortfall_on_mini_imagenet(records: Sequence[Record]) -> str:
    theirs = paper("ctn").table("table1").accuracy("ctn", "split_mini_imagenet")
    cell = Cell("ctn", "split_mini_imagenet", paper={"acc": [theirs]})
    ours, authors = reaches(cell)(records), reaches(as_authors_ran(cell))(records)
    if not (ours and ours.exact and ours.slack < 0):
        return ""
    said = f" On miniImageNet, ours falls {TOLERANCE - ours.slack:.1f} points short"
    reached = authors and authors.exact and authors.slack >= 0
    return f"{said}, but not with the quirks of its authors' code." if reached else f"{said}."


def about_ccll(records: Sequence[Record]) -> list[str]:
    """Whether CCLL forgets, what its modules add, and where it stands among its rivals."""
    said, finding = [], never_forgets("ccll")(records)
    if finding and not finding.slack:
        said.append("**CCLL forgets nothing**, in every run, just as it is built to.")
    cells = paper("ccll").table("table3").parts[0].cells
    without, *_, both = closest_alike(cells[:4], records)
    if (
        without
        and both
        and (gain := gap(both.runs, without.runs, "acc", records))
        and gain.mean > gain.margin
    ):
        theirs = cells[3].paper["acc"][0] - cells[0].paper["acc"][0]
        said.append(
            f"**Its small modules work:** they add {gain.mean:.0f} points in our "
            f"{'shorter runs' if both.size else 'runs'}, and {theirs:.0f} in its paper."
        )
    for board in leaderboard.leading("cifar100_10", records)[:1]:
        ranked = {entry.runs.method: entry for entry in board.entries}
        rivals = [m for m in ranked if m not in REFERENCES and not m.startswith("ccll")]
        if "ccll" not in ranked or not rivals:
            continue
        best = ranked[rivals[0]]
        if (lead := gap(best.runs, ranked["ccll"].runs, "acc", records)) and lead.mean > 0:
            said.append(
                f"**It {'is not' if lead.clear else 'may not be'} the most accurate:** when its "
                f"rivals are run and not quoted, {best.name} is {lead.mean:.1f} points ahead "
                f"({lead.basis}), with {board.scale}."
            )
    return said
