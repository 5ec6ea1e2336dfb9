from functools import cache

import pytest

from clnb.book.papers import Cell, beside, closest, counts, paper, sweeps
from clnb.book.papers.beside import on_both_splits
from clnb.book.papers.checks import leads, never_forgets, reaches, steady
from clnb.book.papers.claims import Claim
from clnb.book.papers.published import as_authors_ran
from clnb.book.papers.scoreboard import CLAIMS, decide, how_firm, scoreboard, verdicts
from clnb.experiment.setup import Setup
from clnb.plans.plan import read_plan
from tests.report.support import record

MNIST, CIFAR, TENTH = "permuted_mnist", "split_cifar100", {"fraction": 0.1}
CTN, ER, GEM = (Cell(method, MNIST, paper={"acc": [79.0]}) for method in ("ctn", "er", "gem"))
TABLES = [(name, key) for name in ("ctn", "ccll") for key in paper(name).tables]


def runs(method, *accuracies, **changed):
    return [record(method, seed, acc, MNIST, **changed) for seed, acc in enumerate(accuracies)]


@cache
def planned(plan):
    """A made-up record for each run in a plan, with the run's real settings."""
    found = []
    for run in read_plan(plan).runs:
        if run.seed < 3:
            setup = Setup.resolve(run.method, run.benchmark, run.seed, run.settings)
            fields = {"settings": setup.settings, "changed": setup.changed, "scale": setup.scale}
            fields |= {"revision": setup.identity("")["revision"]}
            fields |= {"also": {"top5": [[90.0]]}, "hardware": {"gpu": "Some GPU"}}
            found.append(record(run.method, run.seed, 80.0, run.benchmark, fields))
    return found


@pytest.mark.parametrize(("name", "key"), TABLES)
def test_the_command_under_a_table_fills_every_row_at_the_papers_scale(name, key):
    table = paper(name).table(key)
    records = planned(table.plan)
    for part in table.parts:
        for cell in part.cells:
            assert (match := closest(cell, records)) and match.exact, cell


@pytest.mark.parametrize("key", ["table1", "table2", "table3"])
def test_one_plan_runs_the_main_tables_as_their_authors_did(key):
    records = planned("ctn_as_run")
    for part in paper("ctn").table(key).parts:
        for cell in (c for c in part.cells if as_authors_ran(c) != c):
            assert (match := closest(as_authors_ran(cell), records)) and match.exact, cell


@pytest.mark.parametrize("name", CLAIMS)
def test_the_command_beside_a_claim_settles_it(name):
    for claim in CLAIMS[name]():
        if claim.plan:
            records = planned(claim.plan)
            assert all((f := check(records)) and f.exact for check in claim.checks), claim.text


def test_the_sweeps_plans_make_their_figures():
    (sweep,) = sweeps.memory_sweeps("split_cifar100", planned("ctn_figure2"))
    assert len(sweep) == 3 * 4 * len(sweeps.MEMORY_SIZES)
    assert "not run" not in str(sweeps.semantic_shares(planned("ctn_figure3")))


def test_the_closest_run_is_the_most_faithful_and_not_the_best():
    small, retuned = runs("ctn", 90.0, fraction=0.1), runs("ctn", 95.0, lr=0.5)
    assert closest(CTN, retuned + small + runs("ctn", 10.0)).runs.first["acc"] == 10
    assert str(closest(CTN, retuned + small)) == "seed 0; reduced fraction=0.1"


@pytest.mark.parametrize(
    "changed",
    [{"memory": 200}, {"strength": 0}, {"tuning": True}, {"scenario": "class"}, {"backbone": "x"}],
)
def test_a_variant_never_stands_for_the_method(changed):
    assert closest(CTN, runs("ctn", 80.0, **changed)) is None


def test_a_table_labels_both_sides_and_reports_a_miss():
    (grid,) = beside("ctn", "table1", runs("ctn", 70.0, 72.0), MNIST)
    rows = {row[0]: dict(zip(grid.header, row, strict=True)) for row in grid.rows}
    assert (rows["CTN"]["Paper's ACC"], rows["CTN"]["Our ACC"]) == ("79.01 ± 0.65", "71.00 ± 1.41")
    assert rows["GEM"]["Our ACC"] == "not run"
    assert "CTN -8.0" in str(grid)


def test_the_count_of_verdicts_tells_the_close_ones_apart():
    assert "6 of the 51" in how_firm([]) and "5 held, 1 did not, and 0 are" in how_firm([])
    assert "6 held, 1 did not, and 0 are" in how_firm(runs("ctn", 79.0, 79.1, 79.2))
    assert "5 held, 1 did not, and 1 are" in how_firm(runs("ctn", 76.0))


def test_a_short_schedule_may_be_retuned_and_the_longest_run_stands():
    longer, tiny = runs("ctn", 60.0, epochs=15, lr=0.1), runs("ctn", 70.0, epochs=2)
    assert closest(CTN, tiny + longer).runs.first["acc"] == 60


def test_of_two_retuned_schedules_the_one_with_more_seeds_stands():
    one = runs("ctn", 70.0, epochs=15, lr=0.1)
    two = runs("ctn", 60.0, 61.0, epochs=15, lr=0.2, batch_size=32)
    assert closest(CTN, one + two).runs.seeds == [0, 1]


def test_a_gap_is_explained_only_where_there_is_one():
    far, near = (str(beside("ctn", "table7", runs("bcl", acc), MNIST)[0]) for acc in (85.0, 78.0))
    assert "decide much" in far and "decide much" not in near
    assert "We tuned BCL" in near


def test_a_reduced_run_is_marked_in_its_own_row():
    (grid,) = beside("ctn", "table1", runs("ctn", 50.0, fraction=0.1) + runs("er", 70.0), MNIST)
    assert [row[0] for row in grid.rows if "reduced" in row[0]] == ["CTN (reduced)"]
    assert "Ours for CTN: seed 0; reduced fraction=0.1; Some CPU." in grid.notes


def ours(table, records, column="Our ACC"):
    (grid,) = beside("ctn", table, records, CIFAR)
    return {row[0]: row[grid.header.index(column)] for row in grid.rows}


def test_an_ablation_shows_runs_of_one_size():
    whole, tenth = (record("ctn", 0, acc, CIFAR, **c) for acc, c in [(67.0, {}), (52.0, TENTH)])
    ablated = record("ctn", 0, 50.0, CIFAR, strength=0, **TENTH)
    assert ours("table3", [tenth, whole])["CTN"] == "67.00"
    found = ours("table3", [whole, tenth, ablated])
    assert (found["CTN (reduced)"], found["no cloning (reduced)"]) == ("52.00", "50.00")


@pytest.mark.parametrize("differs", ["processor", "model"])
def test_seconds_come_from_timed_runs_on_one_processor(differs):
    def timing(method, seed, seconds, processor, busy=2.0):
        fields = {"train_seconds": seconds, "cpu_seconds": busy}
        hardware = {"processor": "Some CPU", differs: processor}
        return record(method, seed, 50.0, CIFAR, fields | {"hardware": hardware})

    records = [timing("er", 0, 10, "fast"), timing("er", 1, 20, "slow")]
    records += [timing("ctn", 0, 40, "slow"), timing("ctn", 1, 90, "slow", busy=1.0)]
    records += [timing("gem", 0, 70, "slow", busy=1.0)]
    found = ours("table5", records, "Our seconds")
    assert (found["ER-Ring"], found["CTN"], found["GEM"]) == ("20.0", "40.0", "not timed")
    er, ctn = Cell("er", CIFAR), Cell("ctn", CIFAR)
    assert leads(ctn, er, score="train_seconds")(records) is None  # seed 0 ran on two machines
    records.append(timing("ctn", 2, 45, "slow"))
    records.append(timing("er", 2, 25, "slow"))
    assert leads(ctn, er, score="train_seconds")(records).slack == 20


def test_a_lead_names_the_settings_that_both_sides_share():
    records = [record("ctn", 0, 55.0, CIFAR, **TENTH), record("er", 0, 50.0, CIFAR, **TENTH)]
    found = leads(Cell("ctn", CIFAR, TENTH), Cell("er", CIFAR, TENTH))(records)
    assert "the accuracy of CTN is 5.0 above that of ER" in found.evidence


def test_a_remark_on_a_reduced_run_goes_with_it():
    tables = [
        beside("ctn", "table7", [record("agem", 0, 58.0, CIFAR, **c)], CIFAR) for c in (TENTH, {})
    ]
    assert ["rate is too high" in str(grid) for (grid,) in tables] == [True, False]


def test_the_papers_task_unknown_figures_stand_apart():
    (grid,) = beside("ccll", "table1", [])
    rpsnet = dict(zip(grid.header, grid.rows[1], strict=True))
    assert (rpsnet["Paper's ACC"], rpsnet["Paper's ACC, task unknown"]) == ("", "88.91")


@pytest.mark.parametrize(
    ("records", "label"),
    [
        (runs("ctn", 80.0) + runs("er", 70.0) + runs("gem", 70.0), "held"),
        (runs("ctn", 80.0) + runs("er", 79.94) + runs("gem", 70.0), "too close to call"),
        (runs("ctn", 80.0) + runs("er", 85.0), "did not hold"),
        (runs("ctn", 80.0) + runs("er", 81.0), "too close to call, in part at the paper's scale"),
        (runs("ctn", 80.0) + runs("er", 70.0), "held, in part at the paper's scale"),
        (runs("ctn", 80.0) + runs("er", 90.0, **TENTH), "not run"),
        (
            runs("ctn", 50.0, **TENTH) + runs("er", 60.0, **TENTH),
            "did not hold, at a smaller scale",
        ),
    ],
)
def test_only_clear_runs_at_the_papers_scale_settle_a_claim(records, label):
    assert decide(Claim("", "", "", [leads(CTN, ER), leads(CTN, GEM)]), records).label == label


def test_one_seed_borrows_the_spread_of_the_nearest_runs_and_names_them():
    pair = runs("ctn", 80.0) + runs("er", 75.0)
    far = runs("mir", 50.0, 50.1, 50.2, **TENTH)
    assert not leads(CTN, ER)(pair + far).close
    found = leads(CTN, ER)(pair + far + runs("gem", 70.0, 72.0, 74.0))
    assert found.close and "± 6.0 on one seed, from the spread of GEM's 3 seeds" in found.evidence


@pytest.mark.parametrize(
    ("check", "accuracies", "close"),
    [
        (reaches, [78.0], False),
        (reaches, [76.0], True),
        (reaches, [75.0, 76.0, 77.0], True),
        (reaches, [73.0, 74.0, 75.0], False),
        (steady, [79.0, 80.0, 81.0], True),
        (steady, [79.9, 80.0, 80.1], False),
        (steady, [70.0, 80.0, 90.0], False),
    ],
)
def test_a_miss_or_a_spread_within_the_noise_says_so(check, accuracies, close):
    assert check(CTN)(runs("ctn", *accuracies)).close == close


def test_the_authors_conditions_have_a_column_and_a_verdict_of_their_own():
    split, network = {"class_order": "ctn"}, {"block_relu": True}
    scores = [("ctn", 67.0, {}), ("er", 72.0, {}), ("er", 61.0, split | network)]
    scores += [("ctn_authors", 68.0, split), ("gem", 64.0, {}), ("gem", 62.0, split | network)]
    scores += [("mir", 65.0, {}), ("mir", 63.0, network)]
    records = [record(method, 0, acc, CIFAR, **own) for method, acc, own in scores]
    assert ours("table1", records)["ER-Ring"] == "72.00"
    theirs = ours("table1", records, "As its authors ran it")
    assert (theirs["ER-Ring"], theirs["CTN"]) == ("61.00", "68.00")
    assert not theirs["GEM"]  # their GEM also moves batch norm's statistics
    assert not theirs["MIR"]  # their tasks have other classes
    (row,) = (r for r in scoreboard("ctn", records, True, False).rows if "100, CTN beats" in r[0])
    assert row[1] == "✗ did not hold" and row[2].startswith("✓ held") and "1 of 5" in row[2]


def test_the_two_splits_stand_side_by_side_where_both_were_run_whole():
    scores = [("er", 62.0, {}), ("er", 60.0, {"class_order": "ctn"}), ("mir", 63.0, {})]
    scores += [("mir", 50.0, {"class_order": "ctn", "tasks": 3})]
    records = [record(m, 0, acc, CIFAR, block_relu=True, **own) for m, acc, own in scores]
    assert on_both_splits(records).rows == [
        ["ER-Ring", "61.36 ± 1.01", "62.00 (seed 0)", "60.00 (seed 0)"]
    ]
    assert not on_both_splits([]).rows


@pytest.mark.parametrize(("theirs", "close"), [(66.0, True), (62.0, False), (55.0, False)])
def test_what_our_departures_cost_ctn_cannot_refute_its_paper(theirs, close):
    scores = [("ctn", 61.0), ("er", 67.0), ("ctn_authors", theirs)]
    records = [record(method, 0, acc, CIFAR) for method, acc in scores]
    records += [record("ctn", 0, 61.0, CIFAR, strength=0)]
    records += [record("ctn_authors", 0, 90.0, CIFAR, class_order="ctn")]  # other tasks: no measure
    for settings in ({}, {"strength": 0}):
        finding = leads(Cell("ctn", CIFAR, settings), Cell("er", CIFAR))(records)
        assert finding.slack == pytest.approx(-6) and finding.close == close
        assert ("cost CTN 5.0" in finding.evidence) == close


def test_rows_with_unequal_seeds_are_also_shown_on_those_that_they_share():
    records = [record("ctn", seed, 66.0 + 2 * seed, CIFAR) for seed in (0, 1)]
    found = ours("table1", [*records, record("er", 0, 66.5, CIFAR)], "Ours on seed 0")
    assert (found["CTN"], found["ER-Ring"]) == ("66.00", "66.50")


def test_a_column_of_costs_has_runs_of_one_length():
    def lenet(method, **size):
        return record(method, 0, 60.0, "cifar100_10", backbone="lenet", **size)

    records = [lenet("ccll") | {"train_flops": 10**14}]
    records += [lenet(method, epochs=15) for method in ("ccll", "ewc")]
    assert {row[-1] for row in counts.ccll_capacities(records).rows} == {"", "1.00G"}


def test_a_figure_is_reached_within_two_points():
    assert reaches(CTN)(runs("ctn", 77.5)).slack > 0 > reaches(CTN)(runs("ctn", 76.5)).slack


def test_a_reduced_run_that_falls_short_is_quoted_and_refutes_nothing():
    claim = Claim("Table 1", "", "ctn_table1", [reaches(CTN)])
    verdict = decide(claim, runs("ctn", 50.0, fraction=0.1))
    assert verdict.label == "not run" and "50.00" in verdict.evidence


@pytest.mark.parametrize(
    ("theirs", "smaller"),
    [
        ([40.0], "held"),
        ([49.0], "too close to call"),
        ([51.0], "too close to call"),
        ([60.0], "did not hold"),
        ([49.0, 50.1, 50.9], "held"),
        ([40.0, 58.0, 45.0], "too close to call"),
    ],
)
def test_a_smaller_scale_gives_one_of_three_verdicts(theirs, smaller):
    records = runs("ctn", 50.0, 51.0, 52.0, **TENTH) + runs("er", *theirs, **TENTH)
    verdict = decide(Claim("", "", "", [leads(CTN, ER)]), records)
    assert (
        verdict.label == f"{smaller}, at a smaller scale" and "10% of the data" in verdict.rests_on
    )


def test_a_smaller_verdict_never_mixes_sizes():
    records = runs("ctn", 50.0, **TENTH) + runs("er", 40.0, **TENTH) + runs("gem", 40.0, **TENTH)
    records += runs("ctn", 55.0, fraction=0.25) + runs("er", 65.0, fraction=0.25)
    verdict = decide(Claim("", "", "", [leads(CTN, ER), leads(CTN, GEM)]), records)
    assert verdict.word == "held" and verdict.rests_on.endswith("2 on 10% of the data")


def test_a_run_with_another_start_stands_for_no_row_of_ccll():
    assert closest(Cell("ccll", MNIST), runs("ccll", 60.0)) is not None
    assert closest(Cell("ccll", MNIST), runs("ccll", 60.0, module_init="random")) is None


def test_a_verdict_uses_the_runs_that_the_table_shows():
    shown = [record("er", seed, 70.0, MNIST, epochs=5, lr=0.1) for seed in (1, 2)]
    records = shown + runs("er", 60.0, epochs=5, lr=0.2) + runs("ctn", 65.0, epochs=5)
    assert closest(ER, records).runs.records == shown
    assert leads(CTN, ER)(records) is None  # not the other ER, though it shares CTN's seed


def test_a_superseded_run_stands_for_nothing():
    old, new = (record("mer", fields={"revision": n}, benchmark=MNIST) for n in (1, 2))
    assert closest(Cell("mer", MNIST), [old]) is None
    assert closest(Cell("mer", MNIST), [old, new]).runs.records == [new]


def test_a_control_is_compared_at_each_size_that_was_run():
    full = runs("ctn", 79.0) + runs("er", 76.0)
    tenth = runs("ctn", 50.0, fraction=0.1) + runs("er", 51.0, fraction=0.1)
    rows = sweeps.paired_control("ctn", ["er"], [CTN.benchmark], tenth + full).rows
    assert [row[2].split()[0] for row in rows] == ["+3.00", "-1.00"]


def test_any_change_of_an_old_task_refutes_no_forgetting():
    still = record("ccll", fields={"matrix": [[80.0, None], [80.0, 70.0]]})
    assert never_forgets("ccll")([still]).slack == 0
    assert never_forgets("ccll")([still, record("ccll")]).slack == -5


def test_with_no_records_only_the_counts_are_decided():
    found = verdicts("ctn", []) + verdicts("ccll", [])
    assert all((v.word == "not run") == (v.claim.plan is not None) for v in found)
    (failed,) = [v for v in found if v.word == "did not hold"]
    assert "59,200" in failed.claim.text


def test_a_task_stores_more_than_the_paper_counts():
    first, second = counts.ccll_stored_bytes(2)
    assert second - first > 4 * counts.ccll_growth().task_parameters
