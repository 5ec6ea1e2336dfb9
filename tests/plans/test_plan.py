import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clnb
from clnb.plans.grid import expand
from clnb.plans.notebooks import shipped_notebooks
from clnb.plans.plan import read_plan
from clnb.summaries import plans as shipped_plans
from tests.experiment.support import write_mine, write_plan

TABLES = [name for name in shipped_plans() if "_table" in name or "_figure" in name]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", shipped_plans())
def test_every_run_of_a_shipped_plan_resolves(name):
    runs = read_plan(name).runs
    assert runs and {run.benchmark for run in runs} <= shipped_notebooks().keys()
    if name in TABLES:
        scale = {"ctn_figure3": "tuning", "ctn_table2": "reduced"}.get(name, "paper")
        assert {run.resolve().scale for run in runs} == {scale}
        assert {run.seed for run in runs} == set(range(5))


def test_paper_holds_every_tables_runs_once():
    keys = [run.key for run in read_plan("paper").runs]
    assert len(keys) == len(set(keys))
    assert {run.key for name in TABLES for run in read_plan(name).runs} <= set(keys)


def test_ctn_replays_no_more_than_one_tasks_episodic_memory():
    for run in read_plan("ctn_table2").runs + read_plan("ctn_figure2").runs:
        if run.method == "ctn":
            settings = run.identity["settings"]
            assert settings["replay_batch"] == min(64, round(0.8 * settings["memory"]))


@pytest.mark.parametrize("benchmark_name", clnb.data.BENCHMARKS)
def test_each_benchmark_has_a_notebook_that_takes_runs_as_parameters(benchmark_name):
    cells = nbformat.read(shipped_notebooks()[benchmark_name], 4).cells
    [parameters] = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    names = {line.partition(" =")[0] for line in parameters.source.splitlines()}
    assert {"methods", "seeds", "settings", "results_dir", "device"} <= names
    assert f'benchmark = "{benchmark_name}"' in cells[-2].source


values = st.lists(st.integers(1, 99), min_size=1, max_size=3, unique=True)


@given(values, values, values)
def test_a_grid_gives_each_combination_once(seeds, memories, updates):
    variants = [{"updates": count} for count in updates]
    runs = expand("permuted_digits", ["er", "ctn"], seeds, variants, {"memory": memories})
    found = [(r.method, r.seed, r.settings["memory"], r.settings["updates"]) for r in runs]
    wanted = [(m, s, a, b) for m in ("er", "ctn") for s in seeds for a in memories for b in updates]
    assert sorted(found) == sorted(wanted)


def test_runs_that_resolve_alike_are_one_run(tmp_path):
    plan = write_plan(
        tmp_path, 'methods = "er"', "settings = [{}, { memory = 50 }, { memory = 5 }]"
    )
    assert [run.identity["settings"]["memory"] for run in read_plan(plan).runs] == [50, 5]


def test_an_include_can_be_cut_down(tmp_path):
    (tmp_path / "small.toml").write_text(
        '[[include]]\nplan = "ctn_table3"\nonly = "split_cifar100"\n'
        "seeds = [7]\nsettings = { fraction = 0.1 }"
    )
    (tmp_path / "both.toml").write_text('include = ["small.toml", "small.toml"]')
    runs = read_plan(tmp_path / "both.toml").runs
    assert len(runs) == 5
    assert {(r.benchmark, r.seed, r.settings["fraction"]) for r in runs} == {
        ("split_cifar100", 7, 0.1)
    }
    assert sum(run.settings.get("bilevel") is False for run in runs) == 2


def test_a_plan_from_a_windows_editor_finds_its_files_from_any_folder(tmp_path):
    write_mine(tmp_path / "mes méthodes")
    text = "# é\n[[run]]\nnotebook = 'split_digits'\nmethods = ['.\\mes méthodes\\mine.py:Mine']\n"
    (tmp_path / "plan.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    [run] = read_plan(tmp_path / "plan.toml").runs
    assert run.identity["method"] == "Mine"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('methods = ["er"]\nseed = [1]', "run 1: Unknown parameter 'seed'. Did you mean 'seeds'"),
        ('methods = ["ctnn"]', "Unknown method 'ctnn'. Did you mean 'ctn'"),
        ('methods = ["er"]\nsettings = { memroy = 5 }', "'memroy'. Did you mean 'memory'"),
        ('methods = ["er"]\ngrid = { lr = [0.1, -1] }', "Bad setting lr=-1"),
        ('methods = ["er"]\ngrid = { lr = 0.1 }', "a list of values for lr"),
        ('methods = ["er"]\ngrid = { lr = [1] }\nsettings = { lr = 2 }', "lr is in both"),
        ('methods = ["er"]\nseeds = 5', r"Bad seeds 5: .*\[0, 1, 2\]"),
        ("methods = []", "Bad methods"),
        ("seeds = [0]", "needs a line such as methods"),
        ('methods = ["gone.py:Mine"]', "gone.py"),
        ('methods = ["code\\mine.py:Mine"]', "line 3.*single quotes"),
        ('methods = ["code\\new.py:Mine"]', "single quotes"),
        ("methods = [er]", "not TOML.*line 3"),
        (f'methods = "er"\nseeds = {[*range(999)]}\ngrid.lr = {[*range(999)]}', "998,001 runs"),
    ],
    ids=lambda text: text[:30],
)
def test_a_slip_in_a_run_is_named(tmp_path, line, message):
    with pytest.raises(clnb.InputError, match=f"plan.toml.*{message}"):
        read_plan(write_plan(tmp_path, line))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"format = 2", "reads format = 1, not 2"),
        (b"", "nothing to run"),
        (b"[[runs]]", "Unknown key 'runs'. Did you mean 'run'"),
        (b'[[run]]\nnotebook = "svnh"', "Did you mean 'svhn'"),
        (b'[[run]]\nnotebook = "gone.ipynb"', "Cannot read the notebook"),
        (b'include = ["plan.toml"]', "includes itself"),
        (b'include = ["quik"]', "Did you mean 'quick'"),
        (b'include = [{ plan = "quick", only = "svhn" }]', "Unknown benchmark of that plan"),
        ("format = 1".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_slip_in_a_plan_is_named(tmp_path, content, message):
    (tmp_path / "plan.toml").write_bytes(content)
    with pytest.raises(clnb.InputError, match=message):
        read_plan(tmp_path / "plan.toml")


def test_a_stored_plan_may_name_a_setting_as_it_was_then(tmp_path):
    lines = 'methods = ["ccll_plus"]', "settings = { one_cycle = false }"
    [run] = read_plan(write_plan(tmp_path, *lines, notebook="split_digits")).runs
    assert run.settings == {"schedule": "steps"}
