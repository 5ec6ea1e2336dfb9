"""What a reader does with the book: `make integration-test`. Plain pytest does not collect this."""

import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path
from textwrap import dedent

import nbformat
import pytest
from nbclient import NotebookClient

import clnb
from clnb import report
from clnb.book import leaderboard
from tests.support import tiny

ROOT = Path(__file__).parents[2]


def shell(command, programs=Path(sys.executable).parent, **more):
    path = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        command, shell=True, cwd=ROOT, env=os.environ | path | more, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def notebook(number):
    return nbformat.read(next(ROOT.glob(f"notebooks/{number}_*.ipynb")), 4)


def test_a_rows_command_gives_the_figure_beside_it():
    [board] = leaderboard.leading("permuted_digits", report.load())
    entry = next(entry for entry in board.entries if entry.runs.method == "er")
    scores = [float(acc) for acc in re.findall(r": ACC ([\d.]+)", shell(entry.runs.command))]
    assert sum(scores) / len(entry.runs.seeds) == pytest.approx(entry.mean, abs=0.5)


def test_the_command_for_a_users_own_benchmark_runs():
    result = clnb.run("er", tiny(), memory=5, progress=False)
    [again] = eval(
        report.table(result).to_dicts()[0]["command"], {"clnb": clnb, "benchmark": tiny()}
    )
    assert again.matrix == result.matrix


def test_a_benchmark_pages_commands_run_from_the_root(tmp_path):
    papermill, plan = re.findall(r"```sh\n(.*?)\n```", notebook(40).cells[-1].source, re.DOTALL)
    shell(
        f"{papermill.replace('out.ipynb', str(tmp_path / 'out.ipynb'))} -r results_dir {tmp_path}"
    )
    assert len(report.load(tmp_path)) == 2
    assert "2 done" in shell(f"{plan} --results {tmp_path}")


def test_the_readmes_python_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    exec("\n".join(blocks), {"__name__": "__main__"})


def test_the_playground_trains_when_its_button_is_pressed(monkeypatch):
    monkeypatch.setenv("CLNB_SMOKE", "1")
    chapter = notebook(64)
    end = next(n for n, cell in enumerate(chapter.cells) if "button.on_click" in cell.source)
    press = 'method.value, slots.value = "er", 5\nbutton.click()\nprint(log.value)'
    chapter.cells = [*chapter.cells[: end + 1], nbformat.v4.new_code_cell(press)]
    NotebookClient(chapter).execute()
    assert "er, lr 0.03, memory 5: ACC" in json.dumps(chapter.cells[-1].outputs)


def test_the_photos_chapter_runs_with_just_the_extras_that_it_names(tmp_path):
    chapter = notebook(65)
    [extras] = re.findall(r'pip install "\.(\[.*?\])"', chapter.cells[0].source)
    assert f"clnb{extras} @" in chapter.cells[1].source
    upload = """
        from datetime import datetime
        content = Path(scratch.name, shown[0].path).read_bytes()
        file = {"name": "mine.png", "type": "image/png", "size": len(content), "content": content}
        upload.value = [{**file, "last_modified": datetime.now()}]
        assert "Upload" not in reply.value
    """
    chapter.cells.append(nbformat.v4.new_code_cell(dedent(upload)))
    nbformat.write(chapter, tmp_path / "in.ipynb")
    venv.create(tmp_path / "fresh", with_pip=True)
    programs = tmp_path / "fresh/bin"
    shell(f'pip install --quiet --no-compile ".{extras}"', programs)
    run = f"papermill {tmp_path}/in.ipynb {tmp_path}/out.ipynb --cwd {tmp_path}"
    shell(run, programs, CLNB_SMOKE="1", PYTHONPATH="")
