import csv
import io
import shlex
import statistics
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import clnb
from clnb import report, upgrade
from clnb.cli import main
from clnb.experiment.records import read_record, record_path, write_record
from tests.report.support import record

accuracies = st.lists(st.floats(0, 95), min_size=2, max_size=6)


@given(accuracies)
def test_a_row_is_the_mean_and_sample_deviation_over_seeds(values):
    (row,) = report.table(record(seed=s, acc=v) for s, v in enumerate(values)).to_dicts()
    assert row["acc"] == pytest.approx(statistics.mean(values))
    assert row["acc_std"] == pytest.approx(statistics.stdev(values))
    assert row["runs"] == len(values)


def test_the_text_shows_what_a_figure_rests_on():
    text = str(report.table([record(seed=s, acc=70.0 + s, memory=25) for s in range(3)]))
    for part in ("71.00 ± 1.00", "memory=25", "0-2", "reduced", "Some CPU", "--set memory=25"):
        assert part in text
    assert "±" not in str(report.table(record()))


@pytest.mark.parametrize(
    "other",
    [
        record(seed=1, benchmark="split_digits"),
        record(seed=1, scenario="class"),
        record(seed=1, fraction=0.1),
        record(seed=1, tuning=True),
        record(seed=1, fields={"fingerprint": "other"}),
    ],
)
def test_other_data_or_another_scenario_gets_its_own_section(other):
    first, second = report.table([record(), other]).sections
    assert first.title != second.title


@pytest.mark.parametrize(
    "other",
    [
        record(seed=1, memory=10),
        record(seed=1, memory=10, fields={"changed": {}}),  # a default has moved since
        record(seed=1, fields={"code": "edited"}),
        record(seed=0, acc=10.0),
    ],
)
def test_different_runs_are_never_averaged_and_can_be_told_apart(other):
    (section,) = report.table([record(), other]).sections
    assert len({row.label for row in section.rows}) == 2


def test_a_copied_record_counts_once():
    assert report.table([record(), record()]).to_dicts()[0]["runs"] == 1


def test_scores_without_the_task_have_their_own_column():
    unknown = record("icarl", fields={"also": {"task_unknown": [[None, None], [30.0, 40.0]]}})
    table = report.table([record(), unknown])
    assert list(table.to_frame().acc) == [80, 80]
    assert [row.get("acc_task_unknown") for row in table.to_dicts()] == [None, 35]
    assert "ACC, task unknown" in str(table)


def test_a_method_that_revisits_data_is_marked():
    offline = record("offline", fields={"revisits": True, "fm": None, "la": None})
    text = str(report.table([record(), offline]))
    assert "offline †" in text and "er †" not in text


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({}, None),
        ({"cpu_seconds": 1.0}, None),
        ({"cpu_seconds": 1.9}, 1.0),
        ({"hardware": {"gpu": "A card"}, "shared_card": True, "cpu_seconds": 2.0}, None),
        ({"hardware": {"gpu": "Some GPU"}}, 1.0),
    ],
)
def test_a_run_that_shared_its_core_shows_no_time(fields, seconds):
    table = report.table(record(fields=fields), costs=True)
    assert table.to_dicts()[0]["train_seconds"] == seconds
    assert ("not timed" in str(table)) == (seconds is None)


def test_a_users_text_stays_text():
    table = report.table(record("=<script>_a|b&\x1b"))
    assert "<script>" not in table._repr_html_() and "&lt;script&gt;" in table._repr_html_()
    assert r"\<script\>\_a\|b" in table.to_markdown()
    assert r"\_a$|$b\&" in table.to_latex()
    assert "\x1b" not in str(table)
    assert next(csv.DictReader(io.StringIO(table.to_csv())))["method"].startswith("'=")


def test_the_command_repeats_the_run(tmp_path):
    settings = {"tasks": 2, "fraction": 0.02, "milestones": (0.5, 0.75)}
    result = clnb.run("finetune", "permuted_digits", seed=3, progress=False, **settings)
    command = shlex.split(report.table(result).to_dicts()[0]["command"])
    main([*command[1:], "--out", str(tmp_path / "again.json")])
    again = read_record(tmp_path / "again.json")
    assert (again["settings"], again["matrix"]) == (result.record["settings"], result.matrix)


def test_load_names_a_damaged_file_and_keeps_the_rest(tmp_path):
    write_record(record(), record_path(tmp_path, record()))
    (tmp_path / "cut.json").write_text('{"format": 1, "meth')
    with pytest.warns(UserWarning, match="cut.json"):
        assert report.load(tmp_path) == list(map(upgrade.record, [record()]))


def test_bad_input_is_named(tmp_path):
    with pytest.raises(clnb.InputError, match="nowhere"):
        report.load(tmp_path / "nowhere")
    with pytest.raises(clnb.InputError, match="report.load"):
        report.table("runs")


def test_select_takes_fields_settings_and_lists():
    records = [record(), record("ctn"), record("ctn", memory=10)]
    assert report.select(records, method=["ctn", "gem"], changed={}) == [records[1]]
    assert report.select(records, memory=10) == [records[2]]


def test_paired_differences_use_shared_seeds_and_students_t():
    ctn = [record("ctn", seed, acc) for seed, acc in enumerate([51.0, 72.0, 93.0, 10.0])]
    er = [record("er", seed, acc) for seed, acc in enumerate([50.0, 70.0, 90.0])]
    lead = report.paired(ctn, er)
    assert (lead.mean, lead.seeds, lead.clear) == (2, [0, 1, 2], False)
    assert lead.margin == pytest.approx(4.303 / 3**0.5, abs=1e-3)
    for other in ([record(seed=9)], [record(fraction=0.5)], [record(), record(memory=1)]):
        with pytest.raises(clnb.InputError):
            report.paired(ctn, other)


def test_tables_need_only_the_core_install():
    code = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "matplotlib", "seaborn", "IPython", "ipywidgets"]))
from clnb import report, upgrade
from tests.report.support import record
print(report.table(record()), report.table(record()).to_csv())
report.style
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "80.00" in done.stdout
    assert "its `notebooks` extra" in done.stderr


def test_a_row_does_not_average_two_ways_of_counting_flops():
    def run(seed, flops, **fields):
        fields |= {"train_flops": flops, "runtime": {"precision": "float32"}}
        return record(seed=seed, fields=fields, backbone="resnet18_slim")

    shown = str(report.table([run(0, 4 * 10**9), run(1, 6 * 10**9, revision=1)], costs=True))
    assert "4.00G" in shown
    assert "count fewer FLOPs" in shown
    alike = [run(0, 4 * 10**9, revision=1), run(1, 6 * 10**9, revision=1)]
    assert "5.00G" in str(report.table(alike, costs=True))


def test_two_methods_that_no_seed_changes_have_no_interval():
    a, b = (
        [record(m, seed, acc) for seed in range(3)] for m, acc in (("ncm", 70.0), ("slda", 75.0))
    )
    assert not report.paired(a, b).clear and "one run each" in str(report.paired(a, b))


def test_a_table_never_mixes_two_ways_of_counting():
    also = {"task_unknown": [[85.0, None], [10.0, 50.0]]}
    old = record("er", fields={"also": also}, scenario="class")
    new = old | {
        "method": "ewc",
        "train_flops": 15 * 10**8,
        "between_flops": 5 * 10**8,
        "test_sizes": [30, 10],
    }

    def figures(*records):
        rows = report.table(records).to_dicts()
        return [(row["score"], row["acc_task_unknown"], row["train_flops"]) for row in rows]

    assert figures(new) == [(20, 20, 1.5e9)]
    assert figures(old, new) == [(30, 30, 1e9)] * 2 and report.paired(new, old).mean == 0
