"""The papers' claims, each with the checks that decide it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from clnb.book import names
from clnb.book.papers import counts
from clnb.book.papers.beside import TOLERANCE
from clnb.book.papers.checks import Check, counted, leads, never_forgets, reaches, steady
from clnb.book.papers.published import Cell, paper
from clnb.book.papers.sweeps import MEMORY_SIZES, SEMANTIC_SHARES, with_memory, with_share

CIFAR, MINI = "split_cifar100", "split_mini_imagenet"


@dataclass(frozen=True)
class Claim:
    """Something that a paper says. It holds if all its checks pass."""

    where: str
    text: str
    plan: str | None
    checks: list[Check]

    @property
    def figure(self) -> bool:
        """Whether it states a figure, which can come out again, and not who leads."""
        return all(check.figure for check in self.checks)

    @property
    def cells(self) -> list[Cell]:
        """The runs that settle it."""
        return [cell for check in self.checks for cell in check.cells]


def _parts(name: str, table: str) -> list[dict[str, Cell]]:
    return [{c.label: c for c in part.cells} for part in paper(name).table(table).parts]


def _ahead(rows: dict[str, Cell], first: str, others: str, **how: Any) -> list[Check]:
    return [leads(rows[first], rows[other], **how) for other in others.split(", ")]


def ctn_claims(terms: Callable[[Cell], Cell] = lambda cell: cell) -> Iterator[Claim]:
    """What the CTN paper says about its experiments, on equal terms or on other `terms`."""

    def parts(table: str) -> list[dict[str, Cell]]:
        return [{n: terms(cell) for n, cell in rows.items()} for rows in _parts("ctn", table)]

    def at(method: str, benchmark: str, memory: int) -> Cell:
        return terms(with_memory(method, benchmark, memory))

    rivals, main = "GEM, A-GEM, MER, ER-Ring, MIR", parts("table1")
    claim = partial(Claim, "Table 1", plan="ctn_table1")
    for rows in main:
        ctn = rows["CTN"]
        score = ctn.paper["acc"][0]
        where = names.benchmark(ctn.benchmark)
        yield claim(f"CTN scores {score} on {where}.", checks=[reaches(ctn)])
        yield claim(f"On {where}, CTN beats {rivals}.", checks=_ahead(rows, "CTN", rivals))
    pairs = [(rows["CTN"], rows[other]) for rows in main for other in rivals.split(", ")]
    checks = [leads(other, ctn, score="fm") for ctn, other in pairs]
    yield claim("CTN forgets less than those rivals, on all four benchmarks.", checks=checks)
    checks = [leads(ctn, other, score="la") for ctn, other in pairs]
    yield claim("CTN learns new tasks better than those rivals.", checks=checks)
    gap = max(r["Independent"].paper["acc"][0] - r["CTN"].paper["acc"][0] for r in main)
    checks = [leads(rows["CTN"], rows["Independent"], by=-gap - TOLERANCE) for rows in main]
    yield claim(
        f"CTN is close to a network for each task: {gap:.0f} behind at most.", checks=checks
    )
    apart = {"CTN", "Independent", "Offline", *rivals.split(", ")}
    checks = [leads(r["CTN"], r[n]) for r in parts("table7") for n in r if n not in apart]
    yield Claim("Table 7", "CTN beats the further baselines too.", "ctn_table7", checks)

    scarce = parts("table2")
    checks = [c for r in scarce for c in _ahead(r, "CTN", "GEM, ER-Ring, MIR", by=8 - TOLERANCE)]
    yield Claim("Table 2", "With little data, CTN leads by 8 or more.", "ctn_table2", checks)
    for part, first, second in [
        ("The controller", "controller alone", "ER-Ring"),
        ("The bilevel step", "no cloning", "controller alone"),
        ("Behavioural cloning", "CTN", "no cloning"),
    ]:
        checks = [leads(rows[first], rows[second]) for rows in parts("table3")]
        yield Claim("Table 3", f"{part} adds accuracy.", "ctn_table3", checks)
    for backbone, (_, added) in paper("ctn").counts.items():
        check = counted(backbone, partial(_controller, backbone), added, 0)
        yield Claim(
            "Table 4", f"The controller of {backbone} has {added:,} weights.", None, [check]
        )
    timed = parts("table5")[1:]
    checks = [leads(r[n], r["CTN"], score="train_seconds") for r in timed for n in ("MIR", "GEM")]
    yield Claim("Table 5", "On a ResNet, CTN trains faster than MIR and GEM.", "ctn_table1", checks)
    checks = [c for r in parts("table8") for c in _ahead(r, "CTN", "CTN-EWC, CTN-GEM")]
    yield Claim("Table 8", "Cloning serves CTN better than EWC or GEM.", "ctn_table8", checks)

    claim = partial(Claim, "Figure 2", plan="ctn_figure2")
    images, others = (CIFAR, MINI), ("er", "mir", "gem")
    points = [(m, b, size) for m in others for b in images for size in MEMORY_SIZES]
    checks = [leads(at("ctn", *point[1:]), at(*point)) for point in points]
    yield claim("CTN leads ER, MIR and GEM at every memory size.", checks=checks)
    lines = [(method, benchmark) for method in ("ctn", *others) for benchmark in images]
    checks = [leads(at(*line, 200), at(*line, 50)) for line in lines]
    yield claim("All four gain from a larger memory.", checks=checks)
    checks = [leads(at("ctn", b, 175), Cell("offline", b), -TOLERANCE) for b in images]
    yield claim("With 175 slots, CTN is level with Offline.", plan="paper", checks=checks)
    checks = [leads(with_share(0.2), with_share(s)) for s in SEMANTIC_SHARES if s != 0.2]
    yield Claim("Figure 3", "A semantic share of 20% is best.", "ctn_figure3", checks)


def _controller(backbone: str) -> int:
    return counts.ctn_parameters(backbone)[1]


def _grown(what: str, *modules: Any) -> float:
    return getattr(counts.ccll_growth(*modules), what)


def _capacity(backbone: str) -> float:
    return counts.lenet_growth(backbone).capacity(10)


def _scores(where: str, plan: str, cell: Cell, what: str, score: str = "acc") -> Claim:
    text = f"CCLL scores {cell.paper[score][0]:g} {what}."
    return Claim(where, text, plan, [reaches(cell, score)])


def _lead(where: str, plan: str, first: Cell, other: Cell, by: float, score: str = "acc") -> Claim:
    text = f"{first.label} leads {other.label} by {by:g} on {first.benchmark}, both told the task."
    return Claim(where, text, plan, [leads(first, other, by - TOLERANCE, score)])


def ccll_claims() -> Iterator[Claim]:
    """What the CCLL paper says about its experiments."""
    yield Claim("Abstract, Figure 6", "CCLL forgets nothing.", "quick", [never_forgets("ccll")])
    (rows,) = _parts("ccll", "table1")
    yield _scores("Table 1", "ccll_table1", rows["CCLL"], "on svhn")
    yield _lead("Table 1", "ccll_table1", rows["CCLL"], rows["RPSNet"], 9.3)
    yield _lead("Table 1", "ccll_table1", rows["CCLL"], rows["GEM"], 22.6)

    (rows,) = _parts("ccll", "table2")
    both, rivals = [rows["CCLL"], rows["CCLL with batch norm"]], "L2T, EWC, P&C, PGN, DEN, RCL, APD"
    for cell in both:
        yield _scores("Table 2", "ccll_table2", cell, f"on {cell.settings['backbone']}")
    checks = _ahead(rows, "CCLL", rivals)
    yield Claim("Table 2", f"On LeNet, CCLL beats {rivals}.", "ccll_table2", checks)
    sizes = {cell.settings["backbone"]: cell.paper["capacity"][0] for cell in both}
    checks = [
        counted(f"{b}, in percent of one network", partial(_capacity, b), size, 1)
        for b, size in sizes.items()
    ]
    yield Claim(
        "Table 2",
        "Ten tasks add 0.7% to LeNet, or 1.6% with batch norm, as the paper counts.",
        None,
        checks,
    )

    (rows,) = _parts("ccll", "table3")
    claim = partial(Claim, "Table 3", plan="ccll_table3")
    yield _scores("Table 3", "ccll_table3", rows["CCLL"], "on cifar10_100 with ResNet-18")
    checks = _ahead(rows, "CCLL", "channel-wise alone, spatial alone")
    yield claim("Each of the two modules adds accuracy.", checks=checks)
    checks = _ahead(rows, "CCLL", "no modules", by=22 - TOLERANCE)
    yield claim("Without both, CCLL loses 22.", checks=checks)
    checks = [leads(rows[f"alpha = {alpha}"], rows["CCLL"]) for alpha in (2, 4, 8)]
    yield claim("A larger alpha adds accuracy.", checks=checks)
    grown = sorted(paper("ccll").counts["growth"], key=lambda row: row[:3] != [1, True, True])
    checks = [
        counted(f"{what.replace('_', ' ')}, alpha={row[0]}", partial(_grown, what, *row[:3]), n, 4)
        for row in grown
        for what, n in zip(("parameter_percent", "flop_percent"), row[3:], strict=True)
    ]
    yield claim("A task adds the stated parameters and FLOPs.", plan=None, checks=checks)

    for rows, other, by in zip(
        _parts("ccll", "table4"), ("RPSNet", "BiC"), (23.8, 9.7), strict=True
    ):
        ccll = rows["CCLL"]
        yield _scores("Table 4", "ccll_table4", ccll, f"top-5 on {ccll.benchmark}", "top5")
        yield _lead("Table 4", "ccll_table4", ccll, rows[other], by, "top5")
    scratch, *pretrained = _parts("ccll", "table5")[0].values()
    checks = [leads(cell, scratch, -TOLERANCE) for cell in pretrained]
    yield Claim("Table 5", "A base trained on other data does as well.", "ccll_table5", checks)
    checks = [steady(scratch)]
    yield Claim("Table 5", "The choice of the first task matters little.", "ccll_table5", checks)

    rows, rivals = _parts("ccll", "figure3")[0], "LwF, SI, EWC, iCaRL, RPSNet"
    checks = _ahead(rows, "CCLL", rivals)
    yield Claim("Figure 3", f"On ResNet-18, CCLL beats {rivals}.", "ccll_figure3", checks)
    yield _lead("Figure 3", "ccll_figure3", rows["CCLL"], rows["RPSNet"], 26)
    yield _lead("Figure 3", "ccll_figure3", rows["CCLL, alpha = 4"], rows["RPSNet"], 29)
    total = paper("ccll").counts["millions"]["CCLL"]
    check = counted(
        "millions of parameters",
        lambda: counts.ccll_growth(classes=100).parameters_after(10) / 1e6,
        total,
        1,
    )
    yield Claim("Figure 4", f"After ten tasks, CCLL has {total}M parameters.", None, [check])
    hnet, ccll, anew, untrained = _parts("ccll", "figure5")[0].values()
    claim = partial(Claim, "Figure 5", plan="ccll_figure5")
    yield _lead("Figure 5", "ccll_figure5", ccll, hnet, 5.7)
    yield claim("Starting from the last task's modules helps.", checks=[leads(ccll, anew)])
    yield claim("A trained base helps.", checks=[leads(anew, untrained)])
