"""One plan's runs side by side."""

import pytest

from clnb.book.rivals import (
    NAME_HEIGHT,
    entries,
    latest,
    plot_storage,
    revisions,
    search,
    standings,
)
from clnb.plans.plan import read_plan
from tests.report.support import record

PLAN = """
[[run]]
notebook = "split_digits"
methods = ["finetune", "ewc", "si"]

[[run]]
notebook = "split_digits"
methods = ["ewc"]
grid = { tuning = [true], strength = [1, 10, 100] }
"""


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    return str(tmp_path / "plan.toml")


def made_up(plan, scores):
    runs = read_plan(plan).runs
    return [record(acc=acc, fields=runs[place].identity) for place, acc in scores.items()]


def test_standings_rank_the_test_runs_and_name_those_with_no_record(plan):
    records = made_up(plan, {0: 60.0, 1: 70.5, 3: 99.0})
    grid = standings("Rivals", entries(plan, "split_digits", records, tuning=False))
    assert [row[:3] for row in grid.rows] == [
        ["ewc", "70.5", "+10.5"],
        ["finetune", "60.0", "+0.0"],
        ["si", "not run", ""],
    ]


def test_a_search_shows_what_varied_with_the_best_first(plan):
    records = made_up(plan, {1: 99.0, 3: 50.0, 4: 55.0})
    grid = search("Search", entries(plan, "split_digits", records, tuning=True))
    assert grid.rows == [["ewc", "strength=10: 55.0", "strength=1: 50.0; strength=100: not run"]]


def test_a_later_run_of_a_method_takes_its_place_even_if_it_scores_lower(plan):
    found = entries(plan, "split_digits", made_up(plan, {3: 55.0, 5: 50.0}), tuning=True)
    assert [entry.record["acc"] for entry in latest(found)] == [50]
    assert [row[:3] for row in revisions("Revised", found).rows] == [
        ["ewc", "strength=1", "55.0"],
        ["ewc", "strength=10", "not run"],
        ["ewc", "strength=100", "50.0"],
    ]


def test_a_method_that_ran_once_has_no_revision(plan):
    assert not revisions("Revised", entries(plan, "split_digits", [], tuning=False)).rows


def test_the_figure_keeps_apart_the_names_of_points_that_coincide(plan):
    records = made_up(plan, {0: 60.0, 1: 60.0, 2: 70.0})
    (ax,) = plot_storage(entries(plan, "split_digits", records, tuning=False)).axes
    assert {name.get_text(): name.xy[1] for name in ax.texts} == {
        "finetune": 60,
        "ewc": 60,
        "si": 70,
    }
    assert [name.xyann[1] for name in ax.texts] == [60, 60 + NAME_HEIGHT, 70]


def test_the_figure_writes_a_name_on_the_left_if_a_point_is_on_its_right(plan):
    records = made_up(plan, {0: 60.0, 1: 60.5})
    records[0]["stored_bytes"], records[1]["stored_bytes"] = 1000, 1400
    (ax,) = plot_storage(entries(plan, "split_digits", records, tuning=False)).axes
    assert [name.xyann[0] < name.xy[0] for name in ax.texts] == [True, False]
