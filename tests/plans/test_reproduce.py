import json
import os
import subprocess
import sys

import nbformat
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import clnb
from clnb.cli import main
from clnb.data.download import Download
from clnb.experiment.records import read_folder, write_record
from clnb.plans import reproduce, worker
from clnb.plans.estimate import Estimate, Timings
from clnb.plans.grid import Run
from clnb.plans.results import Results
from clnb.plans.slurm import BATCH_SECONDS, pack
from clnb.plans.summary import Item
from tests.experiment.support import TINY, TINY_TOML, begun, write_mine, write_plan


@pytest.fixture(autouse=True)
def nothing_published_or_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduce, "published_folder", lambda: tmp_path / "published")
    monkeypatch.setattr(Download, "fetch", lambda *_: pytest.fail("a download was tried"))


@pytest.fixture
def no_workers(monkeypatch):
    monkeypatch.setattr(worker.Worker, "do", lambda *_: pytest.fail("a worker was started"))


@pytest.fixture(scope="module")
def record():
    return clnb.run("er", "permuted_digits", progress=False, **TINY).record | {"cpu_seconds": None}


def write_notebook(path, parameters, code):
    cells = [nbformat.v4.new_code_cell(source) for source in (parameters, code)]
    cells[0].metadata.tags = ["parameters"]
    spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), path)


def test_a_plan_outlives_a_run_that_raises_and_one_that_kills_its_process(tmp_path, capsys, record):
    write_mine(tmp_path)
    plan = write_plan(
        tmp_path,
        'methods = ["mine.py:Mine"]',
        f"settings = {{ {TINY_TOML} }}",
        'grid = { fault = ["raise", "die", ""] }',
    )
    results = tmp_path / "my {results}"
    assert main(["reproduce", str(plan), "--results", str(results)]) == 1
    assert begun(tmp_path) == ["raise0.0", "die0.0", "0.0", "0.1", "0.2"]
    printed = capsys.readouterr().out
    assert "1 ran, 0 already done, 2 failed" in printed
    assert "on purpose" in printed and "The process died" in printed
    logs = [line.partition("Log: ")[2] for line in printed.splitlines() if "Log: " in line]
    assert len(logs) == 2 and "Traceback" in (tmp_path / logs[0]).read_text()
    [made] = read_folder(results).records
    assert made["matrix"] == record["matrix"]


def test_plain_runs_need_no_jupyter(tmp_path, monkeypatch):
    for package in ("papermill", "jupyter_client", "ipykernel", "nbformat", "matplotlib"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('not installed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    plan = write_plan(tmp_path, 'methods = ["er"]', f"settings = {{ {TINY_TOML} }}")
    command = [sys.executable, "-m", "clnb", "reproduce", plan, "--results", tmp_path / "runs"]
    assert "1 ran" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_run_whose_code_was_edited_is_not_stored_under_its_old_name(tmp_path):
    run, results = Run(write_mine(tmp_path), "permuted_digits", 0, TINY), Results(tmp_path / "runs")
    name = results.name(run.resolve().identity())
    with (tmp_path / "mine.py").open("a") as source:
        source.write("# edited\n")
    assert "changed while it waited" in results.attempt(run, name, None, progress=False)
    assert not results.record(name)


def test_a_dry_run_names_the_data_that_is_missing(tmp_path, monkeypatch, no_workers):
    monkeypatch.setenv("CLNB_DATA", str(tmp_path))
    more = '[[run]]\nnotebook = "svhn"\nmethods = ["ccll"]'
    plan = write_plan(tmp_path, 'methods = ["ccll"]', more, notebook="imagenet100")
    summary = clnb.reproduce(plan, tmp_path / "runs", dry_run=True)
    assert [item.state for item in summary.items] == ["no data", "left"]
    assert "No data for imagenet100: There is no copy" in str(summary)
    assert "1 cannot run" in str(summary) and "download first: the data of svhn" in str(summary)


def test_what_has_a_record_starts_no_worker(tmp_path, record, no_workers):
    write_record(record, tmp_path / "runs/any name.json")
    plan = write_plan(tmp_path, 'methods = ["er"]', f"settings = {{ {TINY_TOML}, memory = 50 }}")
    assert clnb.reproduce(plan, tmp_path / "runs").counts == {"skipped": 1}


def test_a_record_of_other_data_does_not_count(tmp_path, record):
    write_record(record | {"fingerprint": "other"}, tmp_path / "runs/er.json")
    plan = write_plan(tmp_path, 'methods = ["er"]', f"settings = {{ {TINY_TOML} }}")
    assert clnb.reproduce(plan, tmp_path / "runs", dry_run=True).counts == {"left": 1}


def test_missing_data_fails_its_runs_by_name(tmp_path, no_workers):
    plan = write_plan(tmp_path, 'methods = ["ccll"]', notebook="imagenet100")
    [failed] = clnb.reproduce(plan, tmp_path / "runs").failed
    assert "imagenet100" in failed.reason and failed.reason in failed.log.read_text()


def test_a_dry_run_lists_and_estimates_and_touches_nothing(tmp_path, record, no_workers, capsys):
    write_record(record | {"seconds": 600.0}, tmp_path / "runs/er.json")
    identity = Run("er", "svhn", 0, {}).identity | {"fingerprint": "not here"}
    write_record(record | identity, tmp_path / "runs/svhn.json")
    plan = write_plan(
        tmp_path,
        f'methods = ["er", "ctn"]\nseeds = [0, 1, 2]\nsettings = {{ {TINY_TOML} }}',
        '[[run]]\nnotebook = "svhn"\nmethods = ["er"]',
    )
    before = sorted(tmp_path.rglob("*"))
    assert main(["reproduce", str(plan), "--results", str(tmp_path / "runs"), "--dry-run"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "permuted_digits seed 0 seeds 1,2 20 min er tasks=3" in printed
    assert "2 done, 5 left" in printed and "About 20 min for 2" in printed
    assert "No estimate for 3" in printed
    assert sorted(tmp_path.rglob("*")) == before


def test_an_estimate_scales_with_the_work_and_prefers_this_folder(record):
    own, published = record | {"seconds": 10.0}, record | {"seconds": 99.0}
    identity = Run("er", "permuted_digits", 0, TINY | {"fraction": 0.5}).identity
    assert Timings([own], [published]).estimate(identity).seconds == pytest.approx(100)
    assert Timings([], [published]).estimate(identity).seconds == pytest.approx(990)
    assert Timings([own | {"cpu_seconds": 4.0}]).estimate(identity).seconds == pytest.approx(40)
    assert Timings([own | {"method": "ctn"}]).estimate(identity) is None


MEET = """
import json, os, pathlib, sys, time
assert size != 3, "three is too many"
pathlib.Path(f"{size}.json").write_text(json.dumps([sys.executable, results_dir, dict(os.environ)]))
for _ in range(6000):
    if len(list(pathlib.Path().glob("*.json"))) == 2:
        break
    time.sleep(0.1)
else:
    raise TimeoutError("the other notebook never ran beside this one")
"""


def test_own_notebooks_run_side_by_side_once_with_a_share_of_the_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 7)
    monkeypatch.setattr(worker, "visible_cards", lambda: ["4", "5"])
    write_notebook(tmp_path / "own.ipynb", "size = 0\nresults_dir = None", MEET)
    plan = write_plan(tmp_path, "grid = { size = [1, 2, 3] }", notebook="own.ipynb")
    summary = clnb.reproduce(plan, tmp_path / "runs", jobs=2)
    assert [item.state for item in summary.items] == ["ran", "ran", "failed"]
    assert "three is too many" in summary.failed[0].reason
    seen = [json.loads((tmp_path / f"{size}.json").read_text()) for size in (1, 2)]
    assert {(python, folder) for python, folder, _ in seen} == {
        (sys.executable, str(tmp_path / "runs"))
    }
    shares = {(env["OMP_NUM_THREADS"], env["CUDA_VISIBLE_DEVICES"]) for *_, env in seen}
    assert shares == {("3", "4"), ("3", "5")}

    assert clnb.reproduce(plan, tmp_path / "runs", dry_run=True).counts == {"skipped": 2, "left": 1}
    (tmp_path / "more.toml").write_text('include = ["plan.toml", "quick"]')
    with_new_runs = clnb.reproduce(tmp_path / "more.toml", tmp_path / "runs", dry_run=True)
    assert not with_new_runs.counts["skipped"]
    write_notebook(tmp_path / "own.ipynb", "size = 0", "print('edited')")
    assert clnb.reproduce(plan, tmp_path / "runs", dry_run=True).counts == {"left": 3}


def test_a_mistyped_parameter_exits_2(tmp_path, capsys, no_workers):
    write_notebook(tmp_path / "own.ipynb", "size = 0", "")
    assert main(["reproduce", str(write_plan(tmp_path, "sise = 1", notebook="own.ipynb"))]) == 2
    assert "parameter of own.ipynb: 'sise'. Did you mean 'size'?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--jobs", "0"], "jobs=0"),
        (["--device", "tpu"], "'tpu' is not here"),
        (["--sbatch", "mem=1G"], "--slurm"),
        (["--results", __file__], "is a file"),
    ],
)
def test_a_bad_flag_exits_2(flags, message, tmp_path, capsys, no_workers):
    assert main(["reproduce", "quick", "--results", str(tmp_path), *flags]) == 2
    assert message in capsys.readouterr().err


def test_list_names_the_plans(capsys):
    assert main(["list"]) == 0
    assert "ctn_table1" in capsys.readouterr().out.partition("Plans")[2]


def jobs_of(seconds):
    estimates = [time and Estimate(time, frozenset()) for time in seconds]
    run = Run("er", "svhn", 0, {})
    return [worker.Job(Item(run, str(n), estimate=e), None, None) for n, e in enumerate(estimates)]


@given(st.lists(st.none() | st.floats(1, 2000), min_size=1), st.integers(1, 5))
def test_batches_hold_each_run_once_and_only_short_runs_share(seconds, count):
    jobs = jobs_of(seconds)
    batches = pack(jobs, count)
    assert [job for batch in batches for job in batch] == jobs
    for batch in (batch for batch in batches if len(batch) > 1):
        assert sum(job.item.estimate.seconds for job in batch) <= 2 * BATCH_SECONDS


@pytest.mark.parametrize(("count", "sizes"), [(1, [6]), (2, [3, 3]), (8, [1] * 6)])
def test_short_runs_fill_every_task_that_may_run_at_once(count, sizes):
    assert list(map(len, pack(jobs_of([10] * 6), count))) == sizes
