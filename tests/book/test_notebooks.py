"""What every committed notebook must have, checked without running it."""

import json
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
import yaml

from book.address import ADDRESS, set_repository, stamp

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
URL = yaml.safe_load((ROOT / "_config.yml").read_text("utf-8"))["repository"]["url"]
MACHINE_PATH = re.compile(r"(?<![\w./])/(home|Users|root|tmp|work|var|opt|usr)/|site-packages")
WIDGET = "application/vnd.jupyter.widget"


@pytest.fixture(params=NOTEBOOKS, ids=lambda path: path.stem)
def notebook(request):
    return nbformat.read(request.param, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def test_it_has_a_title_an_install_cell_and_parameters(notebook):
    assert notebook.cells[0].source.startswith("# ")
    (install,), (parameters,) = tagged(notebook, "install"), tagged(notebook, "parameters")
    assert install is code_cells(notebook)[0]
    assert ADDRESS.search(install.source)[2] == URL, "run `make address`"
    assert not re.search("--upgrade| -U", install.source)
    assert re.search("^smoke = False", parameters.source, re.MULTILINE)
    assert not tagged(notebook, "injected-parameters")


def test_it_was_executed_from_top_to_bottom_without_errors(notebook):
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1)), "run `make notebooks`"
    assert outputs(notebook)
    for output in outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr", output


def test_it_holds_no_path_of_the_machine_that_ran_it(notebook):
    text = re.sub(r"[A-Za-z0-9+/]{200,}", "", json.dumps(notebook))  # images, in base64
    assert not MACHINE_PATH.search(text)


def test_its_widgets_have_their_state(notebook):
    state = notebook.metadata.get("widgets", {}).get(f"{WIDGET}-state+json", {}).get("state", {})
    for output in outputs(notebook):
        if view := output.get("data", {}).get(f"{WIDGET}-view+json"):
            assert view["model_id"] in state


def test_its_figures_have_alt_text(notebook):
    bare = [output for output in outputs(notebook) if "image/png" in output.get("data", {})]
    assert not bare, "finish each figure with clnb.report.show"


def test_its_computed_sentences_hold_nothing_that_the_book_would_show_raw(notebook):
    for output in outputs(notebook):
        said = output.get("data", {}).get("text/markdown", "")
        assert not re.search(r"\$.+\$|\.(ipynb|md)[)#]", said), "use a Markdown cell for this"


def test_every_notebook_is_in_the_table_of_contents_once():
    parts = yaml.safe_load((ROOT / "_toc.yml").read_text("utf-8"))["parts"]
    chapters = [chapter for part in parts for chapter in part["chapters"]]
    chapters += [section for chapter in chapters for section in chapter.get("sections", ())]
    globs = [chapter["glob"] for chapter in chapters if "glob" in chapter]
    assert sorted(path for glob in globs for path in ROOT.glob(f"{glob}.ipynb")) == NOTEBOOKS


def test_solutions_are_folded_in_jupyter(notebook):
    assert all(cell.metadata.jupyter.source_hidden for cell in tagged(notebook, "hide-cell"))


def test_the_route_leads_on_and_takes_an_hour():
    front = (ROOT / "book/intro.md").read_text("utf-8")
    steps = re.findall(r"^\d\. .*notebooks/(\w+\.ipynb).* (\d+) minutes", front, re.MULTILINE)
    assert sum(int(minutes) for _, minutes in steps) == 60
    for (name, minutes), (following, _) in pairwise(steps):
        text = (ROOT / "notebooks" / name).read_text("utf-8")
        assert f"About {minutes} minutes" in text
        assert re.search(rf"one-hour route.*Next: .*{following}", text)


def test_the_pages_name_the_same_repository():
    for page in [ROOT / "README.md", *ROOT.glob("book/**/*.md")]:
        assert {found[2] for found in ADDRESS.finditer(page.read_text("utf-8"))} <= {URL}, page


def test_a_new_address_is_stamped_and_nothing_else_moves(tmp_path):
    (tmp_path / "notebooks").mkdir()
    copy, url = Path(shutil.copy(NOTEBOOKS[0], tmp_path / "notebooks")), "https://example.org/a/b"
    shutil.copy(ROOT / "_config.yml", tmp_path)
    set_repository(tmp_path, url, "colab")
    config = yaml.safe_load((tmp_path / "_config.yml").read_text("utf-8"))
    assert config["repository"] == {"url": url, "branch": "colab"}
    assert stamp(tmp_path) == [copy]
    assert copy.read_text("utf-8") == NOTEBOOKS[0].read_text("utf-8").replace(URL, url)
    assert stamp(tmp_path) == []


def test_the_workflow_stamps_its_address_only_after_the_formatter_has_looked():
    workflow = (ROOT / ".github/workflows/book.yml").read_text("utf-8")
    assert workflow.index(".ci/run") < workflow.index("address.py") < workflow.index("make book")


def test_the_makefiles_name_only_tests_that_exist():
    text = "".join(file.read_text("utf-8") for file in [ROOT / "Makefile", *ROOT.glob("*.mk")])
    named = re.findall(r"tests/[\w/]+\.py", text)
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_a_failed_install_stops_with_its_cause(monkeypatch):
    failed = subprocess.CompletedProcess([], 1, b"", b"repository not found")
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    monkeypatch.setattr("subprocess.run", lambda *_, **__: failed)
    for source in {tagged(nbformat.read(path, 4), "install")[0].source for path in NOTEBOOKS}:
        with pytest.raises(RuntimeError, match="repository not found"):
            exec(source, {})


def test_the_contents_list_no_benchmark_with_records_as_not_run():
    parts = yaml.safe_load((ROOT / "_toc.yml").read_text("utf-8"))["parts"]
    (page,) = (c for part in parts for c in part["chapters"] if c.get("file") == "book/not_run")
    listed = [path for each in page["sections"] for path in ROOT.glob(f"{each['glob']}.ipynb")]
    stored = {record.parent.name for record in ROOT.glob("book/results/*/*.json")}
    assert listed and not stored & {path.stem.partition("_")[2] for path in listed}
