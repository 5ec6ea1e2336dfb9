"""A CSV of labelled photos or texts, as people and spreadsheets write it."""

import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from clnb.errors import InputError
from clnb.lifelong.labels import split_named
from clnb.lifelong.photos import named_as_photo

MAX_BYTES = 200_000_000
_PREAMBLE = 50  # lines of titles and notes that may stand above the first row
_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"  # no text holds it, so a lone column keeps its commas
_PATH_NAMES = ("path", "filepath", "imagepath", "file", "filename", "image", "photo")
_LABEL_NAMES = ("label", "labels", "class", "classname", "category", "intent")
_WANTED = "Give a folder of class folders, or a CSV with the columns label and path or text."
_SPLIT_NAMES = ("set", "subset", "partition", "usage")
_NUMBERING = re.compile(r"(image|photo|row)?(id|idx|index|no|nr|n|row)|unnamed\d*")

Cells = tuple[int, list[str]]


class Row(NamedTuple):
    """One line of a table. `item` is a photo's path, or a text."""

    line: int
    item: str
    label: str
    split: str


class _Layout(NamedTuple):
    delimiter: str
    start: int
    header: list[str]
    width: int
    wanted: tuple[int, int, int]
    """The columns of the item, the label and the split. One that is absent is past the last."""


def holds_texts(table: Path) -> bool:
    """Whether a table has a `text` column. Beside photos' paths, that is only their caption."""
    text = _contents(table)
    if not (found := _text_header(table, text)):
        return False
    _, (_, header), (_, first) = found
    others = (cell for name, cell in zip(header, first, strict=False) if _plain(name) != "text")
    complete = _Completer(table)
    return not any(named_as_photo(path := complete(c)) and _is_there(table, path) for c in others)


def photo_rows(table: Path) -> Iterator[Row]:
    """The rows of a table of photos."""
    text, complete = _contents(table), _Completer(table)
    for row in _read(table, text, _photo_layout(table, text, complete)):
        if "\n" in row.item:
            raise _broken(table, row.line)
        yield row._replace(item=complete(row.item))


def text_rows(table: Path, labelled: bool = True) -> Iterator[Row]:
    """The rows of a table with a `text` column."""
    text = _contents(table)
    if not (found := _text_header(table, text)):
        raise InputError(f"{table} needs a column named `text`, and a row below it.")
    delimiter, (line, header), (_, first) = found
    column, absent = [_plain(name) for name in header].index("text"), len(header)
    wanted = _columns(table, header, first, column) if labelled else (column, absent, absent)
    # An unclosed quote would swallow the rows after it, which `strict` refuses.
    return _read(table, text, _Layout(delimiter, line + 1, header, absent, wanted), strict=True)


def _contents(table: Path) -> str:
    if table.stat().st_size > MAX_BYTES:
        raise InputError(f"{table} is over the limit of {MAX_BYTES:,} bytes for a CSV. {_WANTED}")
    try:
        return table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{table} is not UTF-8 text. {_WANTED} Save it as CSV UTF-8.") from None


def _read(table: Path, text: str, layout: _Layout, strict: bool = False) -> Iterator[Row]:
    for line, cells in _cells(table, text, layout.delimiter, layout.start, strict):
        if cells != layout.header:  # joined files repeat their header
            item, label, split = ("".join(cells[i : i + 1]) for i in layout.wanted)
            if "\n" in label:
                raise _broken(table, line)
            if any(cells[layout.width :]):
                raise InputError(
                    f"{table}, line {line}: a stray {layout.delimiter!r}. "
                    "Put a cell that holds one in double quotes."
                )
            yield Row(line, item, label.replace("\N{NO-BREAK SPACE}", " "), split)


def _broken(table: Path, line: int) -> InputError:
    return InputError(
        f"{table}, line {line}: a path or label runs over several lines. "
        "Remove the line break, or close the quote."
    )


def _cells(
    table: Path, text: str, delimiter: str, start: int = 1, strict: bool = False
) -> Iterator[Cells]:
    """Each row that is not empty, with the number of its first line."""
    lines, line = islice(io.StringIO(text), start - 1, None), start
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{table}, line {line}: {error}. Close each quote, and double those inside a cell."
        ) from None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_there(table: Path, path: str) -> bool:
    return os.path.exists(table.parent / path.replace("\\", "/"))  # noqa: PTH110 (it never raises)


class _Completer:
    """Gives an id with no extension its photo's path: beside the CSV, or where Kaggle puts it."""

    def __init__(self, table: Path) -> None:
        self.home, self.places = table.parent, ("", table.stem, "train", "images")
        self.listed: dict[Path, dict[str, str]] = {}

    def __call__(self, cell: str) -> str:
        for place in self.places if cell and not named_as_photo(cell) else ():
            wanted = Path(place, cell.replace("\\", "/"))
            if name := self._photos(self.home / wanted.parent).get(wanted.name):
                return str(wanted.with_name(name))
        return cell

    def _photos(self, folder: Path) -> dict[str, str]:
        if folder not in self.listed:
            self.listed[folder] = {}
            with suppress(OSError, ValueError):  # most cells name no folder
                files = sorted(folder.iterdir())
                self.listed[folder] = {f.stem: f.name for f in files if named_as_photo(f.name)}
        return self.listed[folder]


def _columns(table: Path, header: list[str], first: list[str], item: int) -> tuple[int, int, int]:
    """Which cells hold the item, the label and the split, from the header if there is one."""
    names = [_plain(name) for name in header]
    labels = [i for i, name in enumerate(names) if name == "label"]
    labels = labels or [i for i, name in enumerate(names) if name in _LABEL_NAMES]
    splits = [
        i
        for i, (name, cell) in enumerate(zip(names, first, strict=False))
        if name == "split" or (name in _SPLIT_NAMES and split_named(cell))
    ]
    others = {item, *splits, *(i for i, name in enumerate(names) if _NUMBERING.fullmatch(name))}
    others |= {0} if names[:1] == [""] and first[0].isdigit() else set()  # pandas' index
    labels = labels or [i for i, cell in enumerate(first) if cell and i not in others]
    if not labels:
        raise InputError(f"{table} has no label column: add one, and name it `label`.")
    if len(labels) != 1:
        raise InputError(
            f"Cannot tell which column of {table} holds the labels: name one of them `label`."
        )
    return item, labels[0], splits[0] if splits else len(header or first)


def _text_header(table: Path, text: str) -> tuple[str, Cells, Cells] | None:
    """The delimiter, the row that names a `text` column, and the row after it."""
    found = []
    for delimiter in _ONE_COLUMN + _DELIMITERS:
        for number, line in enumerate(islice(io.StringIO(text), _PREAMBLE), 1):
            _, names = next(_cells(table, line, delimiter), (0, []))
            if "text" in (name.lower() for name in names):
                first = next(_cells(table, text, delimiter, number + 1), None)
                found += [(delimiter, (number, names), first)] if first else []
                break
    return min(found, key=lambda each: each[1][0], default=None)


def _photo_layout(table: Path, text: str, complete: _Completer) -> _Layout:
    """The first row that names a photo shows the delimiter and the columns."""
    layouts = []
    for delimiter in _DELIMITERS:
        above: Cells = (0, [])
        for line, cells in islice(_cells(table, text, delimiter), _PREAMBLE):
            photos = [i for i, cell in enumerate(cells) if named_as_photo(cell)]
            photos = photos or [i for i, cell in enumerate(cells) if complete(cell) != cell]
            if len(cells) > 1 and photos:
                layouts.append((line, len(above[1]) < 2, delimiter, above, cells, photos))
                break
            if len(cells) > 1 and not {"path", "label"} <= {name.lower() for name in above[1]}:
                above = (line, cells)
    if not layouts:
        raise InputError(f"{table} has no line with a photo's path and a label. {_WANTED}")
    line, headless, delimiter, (top, header), first, photos = min(layouts, key=lambda x: x[:2])
    names = [_plain(name) for name in header]
    path = next((i for n in _PATH_NAMES for i in photos if names[i : i + 1] == [n]), photos[0])
    wanted = _columns(table, header, first, path)
    return _Layout(delimiter, line if headless else top + 1, header, len(header or first), wanted)
