"""Cells of text, laid out for a terminal, a notebook, Markdown or LaTeX."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape, unescape
from itertools import groupby, zip_longest
from typing import Any

_LATEX = {"\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$", "†": r"$\dagger$"}
_LATEX |= {"×": r"$\times$", "−": "$-$", "≈": r"$\approx$", "✓": "", "✗": "", "○": ""}
_LATEX |= {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"${c}$" for c in "<>|"}


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|<>&$#~])", r"\\\1", _printable(text))


def _latex(text: str) -> str:
    return _printable(text).translate(str.maketrans(_LATEX))


@dataclass
class Grid:
    """A table of plain text, with notes and commands under it. Each format escapes the text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = field(default_factory=list)
    commands: Sequence[str] = field(default_factory=list)
    unbroken: Sequence[str] = ()
    """Headings of the columns whose cells stay on one line in HTML, however long."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Where a cell of this text leads, in HTML."""
    colours: Mapping[str, str] = field(default_factory=dict)
    """The colour of the bar beside a cell that starts with this text, in HTML."""
    main: bool = False
    """Whether it is its page's answer. Then it must fit a desktop's width."""
    over: Sequence[str] = ()
    """A second heading for each column. In LaTeX, neighbours that have the same one share it."""
    bold: Collection[tuple[int, int]] = ()
    """The row and column of each cell to set in bold. A terminal puts a star after it."""

    @classmethod
    def of(cls, title: str, columns: Mapping[str, Sequence[str]], **more: Any) -> "Grid":
        """A grid of these columns, less those that are empty. `more` are its other fields."""
        kept = {heading: cells for heading, cells in columns.items() if any(cells)}
        return cls(title, list(kept), list(zip(*kept.values(), strict=True)), **more)

    def _cells(self, text: Callable[[str], str], bold: str) -> list[list[str]]:
        """The headings and then the rows, escaped by `text`. Bold cells fill the pattern `bold`."""
        headings = [", ".join(filter(None, pair)) for pair in zip_longest(self.over, self.header)]
        return [
            [(bold if (i, j) in self.bold else "%s") % text(cell) for j, cell in enumerate(row)]
            for i, row in enumerate([headings, *self.rows], -1)
        ]

    def __repr__(self) -> str:
        cells = self._cells(_printable, "%s *")
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        below = [*self.notes, *(f"  {command}" for command in self.commands)]
        return "\n".join(map(_printable, [self.title, *lines, *below]))

    def _repr_html_(self) -> str:
        head, *rows = self._cells(escape, "<b>%s</b>")
        body = "\n".join(self._line("td", row) for row in rows)
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        kind = "clnb-table clnb-main" if self.main else "clnb-table"
        return (
            f'<div class="{kind} tex2jax_ignore mathjax_ignore">'
            f'<p><b>{escape(self.title)}</b></p><div style="overflow-x:auto" tabindex="0"><table>'
            f"<thead>{self._line('th', head)}</thead>\n<tbody>{body}</tbody></table></div>"
            f"{notes}{self._commands()}</div>"
        )

    def _line(self, tag: str, cells: Sequence[str]) -> str:
        parts = []
        for heading, text in zip(self.header, cells, strict=True):
            cell = unescape(text)
            # Short cells are figures, which must not break across lines.
            whole = tag == "td" and (len(cell) <= 16 or heading in self.unbroken)
            style = "text-align:left" + (";white-space:nowrap" if whole else "")
            for start, colour in self.colours.items():
                if cell.startswith(start):
                    style += f";border-left:5px solid {colour}"
            if cell in self.links:
                text = f'<a href="{escape(self.links[cell])}">{text}</a>'
            parts.append(f'<{tag} style="{style}">{text}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    def _commands(self) -> str:
        """Each in a block of its own, under its row's name if each row has one."""
        named = len(self.commands) == len(self.rows) > 1
        blocks = "".join(
            (f"<p><small>{escape(self.rows[place][0])}</small></p>" if named else "")
            + f'<pre style="white-space:pre-wrap">{escape(command)}</pre>'
            for place, command in enumerate(self.commands)
        )
        return blocks and f"<details><summary>Commands</summary>{blocks}</details>"

    def to_markdown(self) -> str:
        """The table as Markdown."""
        head, *rows = self._cells(_markdown, "**%s**")
        table = "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])
        commands = "\n".join(f"    {_printable(command)}" for command in self.commands)
        parts = [f"**{_markdown(self.title)}**", table, *map(_markdown, self.notes), commands]
        return "\n\n".join(filter(None, parts))

    def to_latex(self) -> str:
        """The table as a LaTeX float, which needs the booktabs package."""
        cells = [list(map(_latex, self.header)), *self._cells(_latex, r"\textbf{%s}")[1:]]
        # The braces keep a cell that starts with [ or * from being read as part of the last \\.
        head, *rows = ("{}" + " & ".join(row) + r" \\" for row in cells)
        spans = [
            rf"\multicolumn{{{len(list(same))}}}{{c}}{{{_latex(over)}}}"
            for over, same in groupby(self.over)
        ]
        return "\n".join(
            [
                *(f"% {_printable(command)}" for command in self.commands),
                rf"\begin{{table}}\centering\small\caption{{{_latex(self.title)}.}}",
                r"\smallskip",
                rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
                r"\toprule",
                *([" & ".join(spans) + r" \\"] if spans else []),
                *[head, r"\midrule", *rows, r"\bottomrule"],
                r"\end{tabular}",
                rf"\par\smallskip\footnotesize\raggedright{{}}{_latex(' '.join(self.notes))}",
                r"\end{table}",
            ]
        )
