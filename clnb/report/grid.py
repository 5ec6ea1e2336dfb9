"""Cells of text, laid out for a terminal, a notebook, Markdown or LaTeX."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

_LATEX = {"\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$", "†": r"$\dagger$"}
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

    @classmethod
    def of(cls, title: str, columns: Mapping[str, Sequence[str]], **more: Any) -> "Grid":
        """A grid of these columns, less those that are empty. `more` are its other fields."""
        kept = {heading: cells for heading, cells in columns.items() if any(cells)}
        return cls(title, list(kept), list(zip(*kept.values(), strict=True)), **more)

    def __repr__(self) -> str:
        cells = [[_printable(cell) for cell in row] for row in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        below = [*self.notes, *(f"  {command}" for command in self.commands)]
        return "\n".join(map(_printable, [self.title, *lines, *below]))

    def _repr_html_(self) -> str:
        body = "\n".join(self._line("td", row) for row in self.rows)
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        kind = "clnb-table clnb-main" if self.main else "clnb-table"
        return (
            f'<div class="{kind} tex2jax_ignore mathjax_ignore">'
            f'<p><b>{escape(self.title)}</b></p><div style="overflow-x:auto" tabindex="0"><table>'
            f"<thead>{self._line('th', self.header)}</thead>\n<tbody>{body}</tbody></table></div>"
            f"{notes}{self._commands()}</div>"
        )

    def _line(self, tag: str, cells: Sequence[str]) -> str:
        parts = []
        for heading, cell in zip(self.header, cells, strict=True):
            # Short cells are figures, which must not break across lines.
            whole = tag == "td" and (len(cell) <= 16 or heading in self.unbroken)
            style, text = "text-align:left" + (";white-space:nowrap" if whole else ""), escape(cell)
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
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        table = "\n".join(f"| {' | '.join(map(_markdown, row))} |" for row in rows)
        commands = "\n".join(f"    {_printable(command)}" for command in self.commands)
        parts = [f"**{_markdown(self.title)}**", table, *map(_markdown, self.notes), commands]
        return "\n\n".join(filter(None, parts))

    def to_latex(self) -> str:
        """The table as a LaTeX float, which needs the booktabs package."""
        # The braces keep a cell that starts with [ or * from being read as part of the last \\.
        head, *rows = (
            "{}" + " & ".join(map(_latex, r)) + r" \\" for r in [self.header, *self.rows]
        )
        caption = _latex(" ".join([f"{self.title}.", *self.notes]))
        return "\n".join(
            [
                *(f"% {_printable(command)}" for command in self.commands),
                rf"\begin{{table}}\caption{{{caption}}}",
                rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
                *[r"\toprule", head, r"\midrule", *rows, r"\bottomrule"],
                r"\end{tabular}\end{table}",
            ]
        )
