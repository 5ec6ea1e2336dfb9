"""The results that the pages without code state in words are those of the records."""

import json
from pathlib import Path

import pytest

from clnb import report
from clnb.book import leaderboard
from clnb.book.papers.noise import gap
from clnb.experiment.records import published_folder

BOOK = Path(__file__).parents[2] / "book"
RECORDS = report.load()
LEADS = {
    "well ahead of CTN and ER on Split CIFAR-100": ("split_cifar100", "er_plus", "ctn er", 5),
    "ahead of SCR, DER++, ER-ACE and ER": ("online_cifar100", "er_plus", "scr derpp er_ace er", 0),
    "ahead of CCLL and plain training on LeNet": ("cifar100_10", "lwf", "ccll finetune", 0),
    "ahead of DPCR on CIFAR-100": ("cifar100_10", "ccll_infer", "dpcr", 5),
}


@pytest.mark.parametrize("advice", LEADS)
def test_a_lead_that_the_advice_names_is_clear(advice):
    assert advice in (BOOK / "choosing.md").read_text("utf-8")
    benchmark, first, others, least = LEADS[advice]
    boards = leaderboard.boards(benchmark, RECORDS)
    board = next(board for board in boards if {first, *others.split()} <= board.methods)
    runs = {entry.runs.method: entry.runs for entry in board.entries}
    for other in others.split():
        lead = gap(runs[first], runs[other], board.score, RECORDS)
        assert lead.clear and lead.mean > least, other


@pytest.mark.parametrize(
    ("benchmark", "method"),
    [
        ("split_cifar100", "patch_lda"),
        ("split_cifar100", "er_fast"),
        ("online_cifar100", "patch_lda"),
    ],
)
def test_the_patch_methods_lead_every_resnet_in_one_pass(benchmark, method):
    entries = [(b, e) for b in leaderboard.boards(benchmark, RECORDS) for e in b.entries]
    best = max(entry.mean for board, entry in entries if "ResNet" in board.scale)
    assert next(entry.mean for _, entry in entries if entry.runs.method == method) > best + 3


def test_the_manual_quotes_the_photo_records():
    weeks, accuracy, scale = (
        json.loads((published_folder() / f"_photos/{name}.json").read_text("utf-8"))
        for name in ("weeks", "accuracy", "scale")
    )
    *leads, on_mixed = (found["ours"] - found["regression"] for found in accuracy["sets"].values())
    speed, wrong = weeks["speed"]["photos_a_cpu_second"], weeks["mislabels"]
    page = (BOOK / "reference/photos.md").read_text("utf-8")
    for quote in (
        f"{min(leads):.1f} to {max(leads):.1f} points above",
        f"and {on_mixed:.0f} above it",
        f"**{weeks['weeks'][-1]['test']:.1f}%** among ten classes",
        f"AUROC is {accuracy['sets']['CLINC150']['auroc']:.2f}",
        f"{wrong['found']} of {wrong['planted']} that were planted",
        f"{sum(week['cpu_seconds'] for week in weeks['weeks']):.0f} CPU seconds for the four",
        f"takes {scale['cpu_seconds']:.1f} CPU seconds",
        f"{speed['default']:.0f} photos a CPU second",
        f"scores {accuracy['eight_bits']['8 bits']:.1f}% on",
    ):
        assert quote in page
