"""An evaluation as one page that needs no other file."""

import base64
import io
from collections import Counter
from html import escape
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from clnb.files import atomic
from clnb.lifelong.photos import readable_formats
from clnb.lifelong.report import mistakes, printable, skipped_lines
from clnb.pictures import upright_rgb

MOST_MISTAKES = 200
MOST_CLASSES_DRAWN = 40
_STYLE = """
:root { color-scheme: light dark }
body { font: 16px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 0 auto; padding: 1rem }
table { border-collapse: collapse } td, th { padding: .25rem .6rem; text-align: right }
tr { border-bottom: 1px solid #8884 } td:last-child, th:last-child { overflow-wrap: anywhere }
.scroll { overflow-x: auto } .matrix td { text-align: center }
.matrix thead th { writing-mode: vertical-rl; text-align: end }
.matrix tbody th { position: sticky; left: 0; background: Canvas }
.photos { display: grid; grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: 1rem }
figure { margin: 0; font-size: .85rem; overflow-wrap: anywhere }
li { margin: .5rem 0; overflow-wrap: anywhere }
img { max-width: 100%; display: block }
"""


def write(evaluation: Any, path: str | Path, like: Path | None) -> Path:
    """Write the page with the permissions of the file `like`, and return its path."""
    doubted, noun = evaluation.mislabels, evaluation.noun
    show = _pictures if noun == "photo" else _texts
    header, *rows = ([row[-1], *row[:-1]] for row in evaluation.by_class())
    body = [
        "<h1>How the model did</h1>",
        *(f"<p>{_text(line)}</p>" for line in evaluation.headline()),
        f"<h2>By class</h2><p><i>Found</i> is the share of a class's {noun}s that got its name. "
        f"<i>Right</i> is the share of the {noun}s with that answer that deserved it.</p>",
        f"<table>{_row(header, 'th')}{''.join(_row(row, 'td') for row in rows)}</table>",
        "<h2>Confusion matrix</h2>",
        _matrix(evaluation.answers),
        f"<h2>Likely mislabels: {len(doubted):,}</h2><p>The model doubts these labels most. If one "
        f"is wrong, give the {noun} the right label and learn it again.</p>",
        show(doubted),
        f"<h2>Other mistakes: {len(evaluation.mistakes) - len(doubted):,}</h2>",
        show(evaluation.mistakes[len(doubted) :]),
        *(f"<p>{_text(line)}</p>" for line in skipped_lines(evaluation.skipped)),
    ]
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>How the model did</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
    )
    with atomic(path, like) as scratch:
        scratch.write_text(page + "\n".join(body) + "</html>\n", encoding="utf-8")
    return Path(path).expanduser()


def _text(text: str) -> str:
    return escape(printable(text))


def _row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _matrix(answers: Counter[tuple[str, str]]) -> str:
    worst = [label for true, said, _ in mistakes(answers) for label in (true, said)]
    every = list(dict.fromkeys([*worst, *(true for true, _ in answers)]))
    labels, totals = sorted(every[:MOST_CLASSES_DRAWN]), Counter(t for t, _ in answers.elements())

    def cell(true: str, said: str) -> str:
        count, colour = answers[true, said], "0,114,178" if true == said else "213,94,0"
        strength = 0.15 + 0.55 * count / totals[true] if count else 0
        return f'<td style="background:rgba({colour},{strength:.2f})">{count or ""}</td>'

    lines = (
        f"<tr><th>{_text(true)}</th>{''.join(cell(true, said) for said in labels)}</tr>"
        for true in labels
    )
    cut = f" These are the {len(labels)} most confused classes." if every[len(labels) :] else ""
    return (
        f'<p>A row is a label, and a column an answer.{cut}</p><div class="scroll" tabindex="0">'
        f'<table class="matrix"><thead>{_row(["", *labels], "th")}</thead>'
        f"<tbody>{''.join(lines)}</tbody></table></div>"
    )


def _verdict(mistake: Any) -> str:
    label, answer = _text(mistake.label), _text(mistake.answer)
    return f"Labelled <b>{label}</b>. Answer: <b>{answer}</b>, {mistake.confidence:.0%}."


def _more(mistakes: list[Any]) -> str:
    return f"<p>The first {MOST_MISTAKES} are shown.</p>" if mistakes[MOST_MISTAKES:] else ""


def _pictures(photos: list[Any]) -> str:
    figures = (
        f'<figure><img alt="A photo labelled {_text(p.label)}" src="{_thumbnail(p.path)}">'
        f"<figcaption>{_verdict(p)}<br><small>{_text(p.path)}</small></figcaption></figure>"
        for p in photos[:MOST_MISTAKES]
    )
    return f'<div class="photos">{"".join(figures)}</div>{_more(photos)}'


def _texts(texts: list[Any]) -> str:
    items = (
        f'<li><q dir="auto">{escape(t.path[:1000])}</q><br><small>{_verdict(t)}</small></li>'
        for t in texts[:MOST_MISTAKES]
    )
    return f"<ul>{''.join(items)}</ul>{_more(texts)}"


def _thumbnail(path: str) -> str:
    with Image.open(path, formats=readable_formats()) as image:
        image.draft(None, (160, 160))
        small = ImageOps.pad(upright_rgb(image), (160, 160), color="#888")
    small.save(jpeg := io.BytesIO(), "jpeg", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
