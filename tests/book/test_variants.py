"""Tables of stored runs that differ in a few settings."""

import clnb
from clnb.book.lessons import verdict
from clnb.book.variants import planned_variants, variants
from clnb.plans.grid import Run
from tests.report.support import record


def test_a_variant_with_no_record_says_so_with_a_command_that_any_shell_takes():
    grid = variants("Rates", "split_digits", [("ccll", {"milestones": [0.6, 0.85]})], [], epochs=2)
    assert grid.rows[0][1] == "not run"
    assert grid.commands == [
        "clnb run ccll split_digits --set epochs=2 --set 'milestones=[0.6,0.85]'"
    ]


def test_variants_and_verdicts_go_by_the_scenarios_score():
    shared = {"scenario": "class", "tasks": 2, "fraction": 0.1, "epochs": 1, "backbone": "mlp"}
    first, second = (clnb.run(m, "split_digits", **shared) for m in ("finetune", "er"))
    gap = second.score - first.score
    assert abs(gap - (second.acc - first.acc)) > 1
    rows, records = [("finetune", {}), ("er", {})], [first.record, second.record]
    grid = variants("Replay", "split_digits", rows, records, **shared)
    assert grid.rows[1][1:3] == [f"{second.score:.2f}", f"{gap:+.1f}"]
    assert "ACC is among all classes." in grid.notes
    assert verdict([second], [first]).startswith(f"{gap:+.2f}")


def test_a_plans_variants_name_only_the_settings_in_which_they_differ(tmp_path):
    (tmp_path / "plan.toml").write_text("""
[[run]]
notebook = "split_digits"
methods = ["er", "finetune"]
seeds = [0, 1]
settings = { epochs = 2, milestones = [0.5] }

[[run]]
notebook = "split_digits"
methods = ["er"]
grid = { tuning = [true], lr = [0.1, 0.3] }
""")
    final, trials = (
        planned_variants("", "split_digits", str(tmp_path / "plan.toml"), [], tuning)
        for tuning in (False, True)
    )
    assert [row[0] for row in final.rows] == ["er", "finetune"]
    assert [row[0] for row in trials.rows] == ["er lr=0.1", "er lr=0.3"]
    assert trials.notes == ["Every row has tuning=true."]


def test_a_difference_on_fewer_seeds_shows_the_figures_that_give_it():
    def made_up(method, seed, acc):
        return record(acc=acc, fields=Run(method, "split_digits", seed, {}).identity)

    records = [made_up("er", 0, 70.0), made_up("er", 1, 60.0), made_up("finetune", 0, 68.0)]
    grid = variants("", "split_digits", [("er", {}), ("finetune", {})], records)
    assert grid.rows[1][2] == "-2.0 (68.0 − 70.0 on seed 0)"
