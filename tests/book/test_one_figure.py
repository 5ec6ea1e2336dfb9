"""Two pages give one group of runs one figure, or each says which seeds it shows."""

import re
from collections import defaultdict
from html import unescape

import nbformat

from clnb.report import Grid
from tests.book.test_notebooks import NOTEBOOKS, outputs

ACCURACY = re.compile(r"(Our )?ACC$|Accuracy|Among all classes|ACC, task known|Ours$|On all its")


def texts(tag, html):
    return [
        unescape(re.sub("<.*?>", "", t)) for t in re.findall(f"<{tag}(?: .*?)?>(.*?)</{tag}>", html)
    ]


def figures(html):
    """For each row that has a command: its group of runs and kind of score, figure and seeds."""
    for table in html.split('<div class="clnb-table')[1:]:
        header, commands = texts("th", table), texts("pre", table)
        rows = [texts("td", row) for row in re.findall("<tr>(<td.*?)</tr>", table)]
        rows = [
            row
            for row in rows
            if any(re.match(r"\d+\.\d", cell) for cell in row) and "not run" not in row
        ]
        title = texts("b", table)[0]
        for row, command in zip(rows, commands, strict=False) if len(rows) <= len(commands) else ():
            if not (run := re.search(r"clnb run (.*) --seed", command)):
                continue
            for heading, cell in zip(header, row, strict=True):
                if ACCURACY.match(heading) and (figure := re.match(r"\d+\.\d+", cell)):
                    among_all = "among all classes" in f"{heading} {title}".lower()
                    among_all |= "ACC is among all classes" in table or heading == "Ours"
                    group = frozenset(run[1].split()), among_all
                    yield group, float(figure[0]), seeds_of(heading, command)


def seeds_of(heading, command):
    """Those that the column's heading names, or else those of the row's command."""
    if span := re.search(r"seeds (\d+)-(\d+)", heading):
        return tuple(range(int(span[1]), int(span[2]) + 1))
    named = re.search(r"seeds? [\d, ]+", heading) or re.search(r"s in [\d ]+|--seed \d+", command)
    return tuple(map(int, re.findall(r"\d+", named[0])))


def conflicts(pages):
    seen = defaultdict(dict)
    for page, html in pages:
        for group, figure, seeds in figures(html):
            seen[group, seeds][figure] = page
    return [found for found in seen.values() if max(found) - min(found) > 0.06], len(seen)


def test_the_books_tables_agree():
    pages = [
        (path.stem, output.get("data", {}).get("text/html", ""))
        for path in NOTEBOOKS
        for output in outputs(nbformat.read(path, 4))
    ]
    differing, groups = conflicts(pages)
    assert groups > 200 and differing == []


def test_a_second_figure_needs_other_seeds():
    def page(heading, figure):
        command = "for s in 0 1 2; do clnb run ccll cifar100_10 --seed $s; done"
        return heading, Grid(
            "", ["Method", heading], [["CCLL", figure]], [], [command]
        )._repr_html_()

    assert conflicts([page("ACC", "63.7"), page("Accuracy", "66.1")])[0]
    assert not conflicts([page("ACC", "63.7"), page("Accuracy, seed 0", "66.1")])[0]
