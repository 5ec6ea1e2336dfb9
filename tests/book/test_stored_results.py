"""The stored records belong to today's code, and the README quotes them truly."""

import nbformat
import pytest

from clnb.book import leaderboard, names
from clnb.book.front import headline_table
from clnb.book.papers import closest, paper
from clnb.book.rivals import entries, latest
from clnb.experiment.identity import key_on_any_data, stated_settings, superseded
from clnb.experiment.records import published_folder, read_folder
from clnb.plans.notebooks import shipped_notebooks
from clnb.plans.plan import read_plan
from clnb.report import select
from clnb.report.scores import score
from clnb.upgrade import counted_alike
from tests.book.test_notebooks import ROOT, outputs

STORED = read_folder(published_folder())
README = (ROOT / "README.md").read_text("utf-8")


def stored_markdown(notebook):
    stored = outputs(nbformat.read(notebook, 4))
    return "\n".join(output.get("data", {}).get("text/markdown", "") for output in stored)


@pytest.fixture(scope="module")
def leaderboard_page():
    return stored_markdown(ROOT / "notebooks" / "02_leaderboard.ipynb")


def test_a_shipped_plan_makes_every_stored_record_with_todays_defaults():
    planned = {run.key for plan in ("cpu", "gpu") for run in read_plan(plan).runs}
    assert STORED.records and not STORED.damaged
    for record in STORED.records:
        assert key_on_any_data(record) in planned, record["method"]


def test_the_readmes_table_is_the_leaderboards():
    assert headline_table(STORED.records) in README


@pytest.mark.parametrize("benchmark", names.BENCHMARKS)
def test_a_benchmarks_page_and_the_leaderboard_were_executed_with_todays_records(
    benchmark, leaderboard_page
):
    page = stored_markdown(shipped_notebooks()[benchmark])
    own = [record for record in STORED.records if record["benchmark"] == benchmark]
    assert ("There is no record of it yet" in page) == (not own)
    for board in leaderboard.leading(benchmark, STORED.records):
        assert board.sentence() in page
        assert board.sentence() in leaderboard_page


def test_each_rival_of_ccll_runs_with_the_winner_of_its_search():
    searched, final = (
        entries("ccll_rivals", "cifar100_10", STORED.records, tuning) for tuning in (True, False)
    )
    final = [entry for entry in final if not entry.one_head]
    rivals = [entry.run for entry in latest(final) if not entry.run.method.startswith("ccll")]
    assert len(rivals) == 15
    for run in rivals:
        tried = [entry.record for entry in searched if entry.run.method == run.method]
        most = max(len(record["matrix"]) for record in tried)
        tried = [record for record in tried if len(record["matrix"]) == most]
        best = stated_settings(max(tried, key=lambda record: record["acc"]))
        assert len(tried) > 1
        assert best | {"tuning": False, "tasks": 10, "epochs": 15} == stated_settings(run.identity)


@pytest.mark.parametrize("benchmark", ["split_cifar100", "cifar100_10"])
def test_each_successor_runs_with_the_best_of_as_many_trials_as_ours(benchmark):
    def method_settings(entry):
        stated = stated_settings(entry.run.identity)
        return {name: stated[name] for name in stated.keys() - {"tuning", "tasks", "epochs"}}

    searched, final = (entries("successors", benchmark, STORED.records, t) for t in (True, False))
    for entry in final:
        tried = [trial for trial in searched if trial.run.method == entry.run.method]
        most = max(trial.record["acc"] for trial in tried)
        best = [method_settings(trial) for trial in tried if trial.record["acc"] == most]
        assert len(tried) == 4 and method_settings(entry) in best


def test_a_rival_with_one_head_keeps_the_settings_of_its_other_run():
    final = latest(entries("ccll_rivals", "cifar100_10", [], tuning=False))
    settings = {entry.label: entry.run.identity["settings"] for entry in final}
    for method in ("finetune", "lwf", "ewc", "si"):
        one_head = settings[f"{method} (one head)"] | {"precision": "bfloat16"}
        assert one_head == settings[method] | {"scenario": "class"}


def test_the_rivals_chapter_and_the_papers_tables_show_the_same_runs():
    final = latest(entries("ccll_rivals", "cifar100_10", STORED.records, tuning=False))
    shown = [entry.record for entry in final]
    tables = [paper("ccll").table(name).parts[0] for name in ("table2", "figure3")]
    cells = [cell for part in tables for cell in part.cells if cell.method != "ccll"]
    short = select(STORED.records, epochs=15)
    found = [match.runs.first for cell in cells if (match := closest(cell, short))]
    assert len(found) == 9 and all(record in shown for record in found)


def test_the_rivals_chapter_and_the_leaderboard_show_the_same_run_of_ccll():
    final = latest(entries("ccll_rivals", "cifar100_10", STORED.records, tuning=False))
    (shown,) = (entry.record for entry in final if entry.label == "ccll")
    board = leaderboard.leading("cifar100_10", STORED.records)[0]
    assert any(shown in entry.runs.records for entry in board.entries)


def test_no_stored_record_is_superseded():
    assert not any(map(superseded, STORED.records))


def test_a_large_first_task_keeps_its_score_beside_records_without_test_sizes():
    own = select(STORED.records, benchmark="cifar100_10")
    (large,) = (r for r in counted_alike(own) if r["settings"]["first_classes"])
    assert any("test_sizes" not in record for record in own)
    assert score(large, "task_unknown") == pytest.approx(79.43)
