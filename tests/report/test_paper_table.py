import shutil
import subprocess

import pytest

from clnb import InputError, report
from tests.report.support import record


def runs(method, *accuracies, benchmark="split_mnist", **changed):
    return [record(method, s, acc, benchmark, **changed) for s, acc in enumerate(accuracies)]


def without_memory(records):
    return [r | {"settings": r["settings"] | {"memory": 0}} for r in records]


RECORDS = [
    *runs("er", 70.0, 71.0, 72.0),
    *runs("my_50%", 75.0, 76.1, 77.0, 20.0),
    *runs("er", 80.0, 85.0, 82.0, memory=200),
    *runs("my_50%", 84.0, 83.0, 83.0, memory=200, lr=0.3),
    *without_memory(runs("finetune", 20.0, 21.0, 22.0)),
    *runs("er", 60.0, benchmark="svhn"),
    *runs("my_50%", 90.0, benchmark="svhn"),
    record("er", 0, 99.0, "split_mnist", {"scale": "tuning"}, tuning=True),
]


def test_a_column_has_one_benchmark_one_memory_and_shared_seeds():
    table = report.paper_table(RECORDS)
    assert list(zip(table.over, table.header, strict=True))[1:] == [
        ("split_mnist", "50 a task"),
        ("split_mnist", "200 a task"),
        ("svhn", "50 a task"),
    ]
    assert table.rows == [
        ["er", "71.00 ± 1.00", "82.33 ± 2.52", "60.00"],
        ["my_50%", "76.03 ± 1.00", "83.33 ± 0.58", "90.00"],
        ["finetune", "21.00 ± 1.00", "21.00 ± 1.00", ""],
    ]


def test_bold_needs_an_interval_that_leaves_out_zero():
    table = report.paper_table(RECORDS)
    assert table.bold == [(1, 1)]
    assert table.to_latex().count(r"\textbf{") == 1 and "**76.03" in table.to_markdown()
    assert "<b>76.03" in table._repr_html_()


def test_settings_show_only_where_they_tell_runs_apart():
    table = report.paper_table(runs("er", 70.0, lr=0.1) + runs("er", 60.0, lr=0.1, updates=1))
    assert [row[0] for row in table.rows] == ["er", "er updates=1"]
    with pytest.raises(InputError, match="no records"):
        report.paper_table(RECORDS[-1])


def compile_latex(text, folder):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (folder / "table.tex").write_text(page % f"\n{text}\n", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "table.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_the_latex_compiles(tmp_path):
    compile_latex(
        report.paper_table(RECORDS).to_latex() + report.table(RECORDS).to_latex(), tmp_path
    )
