"""The rankings hold one size each, and agree with the papers' tables and the front page."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clnb import report
from clnb.book import findings, front, leaderboard, names, others, pages
from clnb.book.papers import beside, closest, paper
from clnb.book.papers.matching import standing
from clnb.report.drawing import png
from tests.report.support import record

RECORDS = report.load()


@pytest.mark.parametrize("benchmark", names.BENCHMARKS)
def test_a_board_has_a_row_a_method_at_one_size(benchmark):
    for board in leaderboard.boards(benchmark, RECORDS):
        shared = ("tasks", "fraction", "backbone", "image_size", "tuning")
        assert len({tuple(r["settings"].get(n) for n in shared) for r in board.records}) == 1
        assert len({entry.name for entry in board.entries}) == len(board.entries)
        assert [e.mean for e in board.entries] == sorted(e.mean for e in board.entries)[::-1]


def test_a_board_shows_the_runs_of_the_papers_table():
    for table, name in (("table7", "ctn"), ("table2", "ccll")):
        part = paper(name).table(table).parts[0]
        board = leaderboard.leading(part.benchmark, RECORDS)[0]
        shown = {entry.runs.method: entry.runs.records for entry in board.entries}
        size = closest(part.cells[0], RECORDS).size_text  # a rival's: a board needs a contest
        for cell in (cell for cell in part.cells if cell.settings.get("backbone") != "lenet_bn"):
            by_size = {m.size_text: m.runs.records for m in standing(cell, RECORDS)}
            assert shown[cell.method] == by_size[size]


def test_the_choice_of_runs_never_looks_at_a_score():
    upside_down = [r | {"acc": 100 - r["acc"]} for r in RECORDS]
    chosen = [
        {e.runs.command for board in leaderboard.boards("cifar100_10", r) for e in board.entries}
        for r in (RECORDS, upside_down)
    ]
    assert chosen[0] == chosen[1]


def test_a_column_of_a_papers_table_never_mixes_scales():
    for grid in beside("ctn", "table1", RECORDS, "split_cifar100", apart=True):
        ran = [row[0] for row in grid.rows if "not run" not in row]
        assert len({"(reduced)" in label for label in ran}) == 1


@pytest.mark.parametrize(("acc", "admitted"), [(60.82, True), (65.0, False), (70.0, False)])
def test_the_finding_on_ctn_admits_a_miss_on_mini_imagenet(acc, admitted):
    records = [r | {"acc": acc} if r["benchmark"] == "split_mini_imagenet" else r for r in RECORDS]
    sentence = findings.about_ctn(records)[0]
    assert ("miniImageNet" in sentence) == ("5.0 points short" in sentence) == admitted
    assert "quirks" not in sentence  # the authors' code has the same score here


def test_the_finding_on_ctn_says_when_its_authors_code_has_no_such_miss():
    records = [r | {"acc": 65.0} if r["method"] == "ctn_authors" else r for r in RECORDS]
    assert "but not with the quirks" in findings.about_ctn(records)[0]


def test_the_findings_follow_the_records():
    assert len(findings.learned(RECORDS)) == 5 and not findings.learned([])


def test_each_published_figure_has_its_runs_in_a_plan():
    assert all(others.planned(row) for row in others.PUBLISHED)
    assert sum(len(others.beside_others(RECORDS, run).rows) for run in (True, False)) == 27


def test_the_gap_to_mammoth_follows_our_records():
    stored = [r for r in RECORDS if r["benchmark"] == "split_cifar10"]
    for accuracy, judged in {36.0: ["+2.5", "✓ within 3"], 30.0: ["-3.5", "✗ over 3"]}.items():
        moved = [{**r, "also": {"task_unknown": [[accuracy] * 5] * 5}} for r in stored]
        assert others.beside_mammoth(moved).rows[1][3:] == judged
    assert others.beside_mammoth([]).commands == ["clnb reproduce others"]


def test_the_front_pages_picture_is_of_todays_records(tmp_path):
    """Up to how fonts are drawn."""
    (tmp_path / "now.png").write_bytes(png(front.forgetting(RECORDS)))
    files = tmp_path / "now.png", Path(__file__).parents[2] / "book/static/forgetting.png"
    now, stored = (np.asarray(Image.open(f).convert("L").resize((100, 40)), float) for f in files)
    assert abs(now - stored).mean() < 3, "run `make notebooks`"


@pytest.mark.parametrize("scenario", ["task", "domain", "class"])
def test_a_run_beside_another_persons_figure_is_in_its_ranking(scenario):
    wanted = {row.method for row in others.PUBLISHED if row.settings == {"scenario": scenario}}
    (board,) = (
        board
        for board in leaderboard.boards("split_mnist", RECORDS)
        if board.scenario == scenario and board.first["settings"]["epochs"] > 1
    )
    assert {entry.runs.method for entry in board.entries} == wanted


def test_a_board_ranks_on_the_seeds_that_its_methods_share():
    lucky = [record("ctn", seed, acc, "permuted_mnist") for seed, acc in enumerate([70.0, 60.0])]
    (board,) = leaderboard.boards(
        "permuted_mnist", [*lucky, record("finetune", 0, 68.0, "permuted_mnist")]
    )
    assert [row[:3] for row in board.grid().rows] == [
        ("CTN", "70.00", "65.00 ± 7.07 (2)"),
        ("Finetune", "68.00", ""),
    ]
    assert [row[4] for row in board.grid().rows] == ["no", "yes"]  # tuned by us
    alone = board.ranking([entry for entry in board.entries if entry.runs.method == "ctn"])
    assert "too close to call" in board.sentence() and alone.entries[0].mean == 65


def test_every_method_with_a_stored_run_is_on_the_leaderboards_page():
    page = (Path(__file__).parents[2] / "notebooks/02_leaderboard.ipynb").read_text("utf-8")
    ran = {r["method"] for r in RECORDS if r["scale"] != "tuning"}
    assert [method for method in ran if f"clnb run {method} " not in page] == []


def contest(methods, scale, **settings):
    made = [record(m, 0, 80.0 - place, "permuted_mnist") for place, m in enumerate(methods)]
    return [r | {"scale": scale, "settings": r["settings"] | settings} for r in made]


def test_a_few_runs_at_the_papers_scale_stand_beside_a_wide_contest():
    wide = contest(["er", "ctn", "gem", "ewc", "finetune"], "reduced", backbone="mlp400")
    for methods, sizes in ((["er", "ctn"], [5, 2]), (["er", "ctn", "gem"], [3, 5])):
        every = leaderboard.boards("permuted_mnist", wide + contest(methods, "paper"))
        assert [len(board.entries) for board in leaderboard.featured(every)] == sizes


@pytest.mark.parametrize("size", [{"backbone": "mlp400"}, {"fraction": 0.1}])
def test_a_method_that_ran_alone_at_its_size_is_on_the_page(size, capsys):
    pages.leaderboard_page(contest(["er", "ctn"], "paper") + contest(["gem"], "reduced", **size))
    assert "clnb run gem permuted_mnist" in capsys.readouterr().out


def test_a_lead_that_further_seeds_reverse_is_not_called_a_lead():
    scores = {"ctn": [71.0, *[60.0] * 7], "er": [70.0] * 8, "finetune": [50.0]}
    runs = [record(m, *run, "permuted_mnist") for m in scores for run in enumerate(scores[m])]
    assert (
        "shares with ER, it is behind" in leaderboard.boards("permuted_mnist", runs)[0].sentence()
    )
