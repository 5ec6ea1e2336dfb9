import json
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
from clnb.plans import reproduce, workers
from clnb.plans.estimate import Timings
from clnb.plans.grid import Run
from clnb.plans.jobs import BATCH_SECONDS, pack
from clnb.plans.kernel import Kernel
from tests.experiment.support import TINY, TINY_TOML, begun, write_mine, write_plan


@pytest.fixture(autouse=True)
def nothing_published_or_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduce, "published_folder", lambda: tmp_path / "published")
    monkeypatch.setattr(Download, "fetch", lambda *_: pytest.fail("a download was tried"))


@pytest.fixture
def no_kernels(monkeypatch):
    monkeypatch.setattr(Kernel, "execute", lambda *_: pytest.fail("a kernel was started"))


@pytest.fixture(scope="module")
def record():
    return clnb.run("er", "permuted_digits", progress=False, **TINY).record | {"cpu_seconds": None}


def write_notebook(path, parameters, code):
    cells = [nbformat.v4.new_code_cell(source) for source in (parameters, code)]
    cells[0].metadata.tags = ["parameters"]
    spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), path)


def test_a_plan_outlives_a_run_that_raises_and_one_that_kills_its_kernel(tmp_path, capsys, record):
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
    executed = [path.read_text() for path in results.glob("_notebooks/*/*.ipynb")]
    assert any("image/png" in text and f"{made['acc']:.2f}" in text for text in executed)


def test_what_has_a_record_starts_no_kernel(tmp_path, record, no_kernels):
    write_record(record, tmp_path / "runs/any name.json")
    plan = write_plan(tmp_path, 'methods = ["er"]', f"settings = {{ {TINY_TOML}, memory = 50 }}")
    assert clnb.reproduce(plan, tmp_path / "runs").counts == {"skipped": 1}


def test_a_record_of_other_data_does_not_count(tmp_path, record):
    write_record(record | {"fingerprint": "other"}, tmp_path / "runs/er.json")
    plan = write_plan(tmp_path, 'methods = ["er"]', f"settings = {{ {TINY_TOML} }}")
    assert clnb.reproduce(plan, tmp_path / "runs", dry_run=True).counts == {"left": 1}


def test_missing_data_fails_its_runs_by_name(tmp_path, no_kernels):
    plan = write_plan(tmp_path, 'methods = ["ccll"]', notebook="imagenet100")
    [failed] = clnb.reproduce(plan, tmp_path / "runs").failed
    assert "imagenet100" in failed.reason and failed.reason in failed.log.read_text()


def test_a_dry_run_lists_and_estimates_and_touches_nothing(tmp_path, record, no_kernels, capsys):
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
    monkeypatch.setattr(workers, "visible_cards", lambda: ["4", "5"])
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


def test_a_mistyped_parameter_exits_2(tmp_path, capsys, no_kernels):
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
def test_a_bad_flag_exits_2(flags, message, tmp_path, capsys, no_kernels):
    assert main(["reproduce", "quick", "--results", str(tmp_path), *flags]) == 2
    assert message in capsys.readouterr().err


def test_list_names_the_plans(capsys):
    assert main(["list"]) == 0
    assert "ctn_table1" in capsys.readouterr().out.partition("Plans")[2]


@given(
    st.lists(st.tuples(st.sampled_from(["svhn", "split_digits"]), st.none() | st.floats(1, 2000))),
    st.integers(1, 5),
)
def test_batches_hold_each_run_once_and_only_short_runs_share(kinds, count):
    runs = {str(i): Run("er", benchmark, i, {}) for i, (benchmark, _) in enumerate(kinds)}
    seconds = {str(i): time for i, (_, time) in enumerate(kinds)}
    batches = pack(runs, seconds, count)
    assert sorted(name for batch in batches for name in batch) == sorted(runs)
    for batch in (batch for batch in batches if len(batch) > 1):
        assert len({runs[name].benchmark for name in batch}) == 1
        assert all(seconds[name] or runs[name].benchmark == "split_digits" for name in batch)
        assert sum(seconds[name] or 0 for name in batch) <= 2 * BATCH_SECONDS


@pytest.mark.parametrize(("count", "sizes"), [(1, [6]), (2, [3, 3]), (8, [1] * 6)])
def test_short_runs_start_one_kernel_a_worker(count, sizes):
    runs = {str(seed): Run("er", "split_digits", seed, {}) for seed in range(6)}
    assert list(map(len, pack(runs, dict.fromkeys(runs), count))) == sizes
