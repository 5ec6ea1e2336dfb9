"""Our runs for CTN's figures, which have no printed numbers, and for the control that it lacks."""

from collections.abc import Sequence

from clnb.book.papers.beside import NAMES, NOT_RUN, our_score, with_runs
from clnb.book.papers.matching import closest_alike, matches, pairs
from clnb.book.papers.published import Cell
from clnb.experiment.records import Record
from clnb.report.grid import Grid
from clnb.report.loading import select
from clnb.report.runs import sections
from clnb.report.scores import difference

MEMORY_SIZES = range(50, 201, 25)
SEMANTIC_SHARES = (0.1, 0.2, 0.3, 0.4)


def with_memory(method: str, benchmark: str, memory: int) -> Cell:
    """A point of CTN's Figure 2. CTN replays 64 samples, or all of a task's if that is fewer."""
    replay = {"replay_batch": min(64, memory * 4 // 5)} if method == "ctn" else {}
    return Cell(method, benchmark, {"memory": memory} | replay)


def with_share(share: float, benchmark: str = "split_cifar100") -> Cell:
    """A point of CTN's Figure 3."""
    return Cell("ctn", benchmark, {"tuning": True, "semantic_share": share})


def memory_sweeps(benchmark: str, records: Sequence[Record]) -> list[list[Record]]:
    """The records for CTN's Figure 2: a list for each amount of data with several memory sizes."""
    own, found = select(records, benchmark=benchmark), []
    for size in sorted({r["settings"]["memory"] for r in own if "memory" in r["settings"]}):
        for method in ("ctn", "er", "mir", "gem"):
            for match in matches(with_memory(method, benchmark, size), own):
                if match.differences == match.size:
                    found += match.runs.records
    groups = [[r for row in section.rows for r in row.records] for section in sections(found)]
    return [group for group in groups if len({r["settings"]["memory"] for r in group}) > 1]


def semantic_shares(records: Sequence[Record], benchmark: str = "split_cifar100") -> Grid:
    """Our runs for CTN's Figure 3."""
    found = closest_alike([with_share(share, benchmark) for share in SEMANTIC_SHARES], records)
    columns = {"Semantic share": [f"{share:.0%}" for share in SEMANTIC_SHARES]}
    columns["Our ACC"] = [our_score(match, "acc") or NOT_RUN for match in found]
    if any(found):
        columns |= {f"Our {NAMES[n]}": [our_score(m, n) for m in found] for n in ("fm", "la")}
    title = f"For Figure 3 of the CTN paper: {benchmark}, on the tuning tasks"
    return with_runs(title, columns, found, [], "ctn_figure3")


def paired_control(
    method: str, others: Sequence[str], benchmarks: Sequence[str], records: Sequence[Record]
) -> Grid:
    """How far `method` is ahead of each other method, on the seeds and data that they share."""
    rows, commands = [], []
    for benchmark in benchmarks:
        for other in others:
            found = pairs(Cell(method, benchmark), Cell(other, benchmark), records)
            if not found:
                rows.append([benchmark, other, NOT_RUN, ""])
            for ours, theirs in found:
                lead = difference(ours.runs, theirs.runs)
                rows.append([benchmark, other, str(lead), f"{theirs}; {theirs.runs.hardware}"])
                commands += [ours.runs.command, theirs.runs.command]
    notes = ["To run the rest: clnb reproduce paper"] if any(NOT_RUN in row for row in rows) else []
    header = ["Benchmark", "Against", "Lead in ACC", "Its runs"]
    title = f"Our {method} minus each other method, on paired seeds"
    return Grid(title, header, rows, notes, list(dict.fromkeys(commands)))
