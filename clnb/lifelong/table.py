"""A CSV of paths and labels, as people and spreadsheets write it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from clnb.errors import InputError
from clnb.lifelong.labels import split_named
from clnb.lifelong.photos import named_as_photo

MAX_BYTES = 200_000_000
_PREAMBLE = 50  # lines of titles and notes that may stand above the first photo
_PATH_NAMES = ("path", "filepath", "imagepath", "file", "filename", "image", "photo")
_LABEL_NAMES = ("label", "labels", "class", "classname", "category")
_WANTED = "Give a folder with one subfolder a class, or a CSV with the columns path and label."
_SPLIT_NAMES = ("set", "subset", "partition", "usage")
_NUMBERING = re.compile(r"(image|photo|row)?(id|idx|index|no|nr|n|row)|unnamed\d*")

Row = tuple[int, list[str]]


def read_table(table: Path) -> Iterator[tuple[int, str, str]]:
    """Each row's line number, path and label."""
    return (row[:3] for row in read_rows(table))


def read_rows(table: Path) -> Iterator[tuple[int, str, str, str]]:
    """Each row's line number, path, label and split."""
    if table.stat().st_size > MAX_BYTES:
        raise InputError(f"{table} is over the limit of {MAX_BYTES:,} bytes for a CSV. {_WANTED}")
    try:
        text = table.read_text(encoding="utf-8-sig")
        complete = _Completer(table)
        delimiter, start, columns = _layout(table, text, complete)
        for line, cells in _rows(text, delimiter):
            if line >= start and cells != columns.header:  # joined files repeat their header
                path, label, split = ("".join(cells[i : i + 1]) for i in columns.wanted)
                if "\n" in path + label:
                    raise InputError(
                        f"{table}, line {line}: a path or label runs over several lines. "
                        "Remove the line break, or close the quote."
                    )
                if any(cells[columns.width :]):
                    raise InputError(
                        f"{table}, line {line}: a stray {delimiter!r}. "
                        "Put a cell that holds one in double quotes."
                    )
                yield line, complete(path), label.replace("\N{NO-BREAK SPACE}", " "), split
    except UnicodeDecodeError:
        raise InputError(f"{table} is not UTF-8 text. {_WANTED} Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"Cannot read {table} as CSV: {error}.") from None


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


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


class _Columns:
    """Which cells hold the path, the label and the split, from the header if there is one."""

    def __init__(self, table: Path, header: list[str], first: list[str], photos: list[int]) -> None:
        self.header, self.width = header, len(header or first)
        names = [re.sub(r"[\W_]", "", name.lower()) for name in header]
        path = next((i for n in _PATH_NAMES for i in photos if names[i : i + 1] == [n]), photos[0])
        labels = [i for i, name in enumerate(names) if name == "label"]
        labels = labels or [i for i, name in enumerate(names) if name in _LABEL_NAMES]
        splits = [
            i
            for i, (name, cell) in enumerate(zip(names, first, strict=False))
            if name == "split" or (name in _SPLIT_NAMES and split_named(cell))
        ]
        others = {path, *splits, *(i for i, name in enumerate(names) if _NUMBERING.fullmatch(name))}
        others |= {0} if names[:1] == [""] and first[0].isdigit() else set()  # pandas' index
        labels = labels or [i for i, cell in enumerate(first) if cell and i not in others]
        if not labels:
            raise InputError(f"{table} has no label column: add one, and name it `label`.")
        if len(labels) != 1:
            raise InputError(
                f"Cannot tell which column of {table} holds the labels: name one of them `label`."
            )
        self.wanted = (path, labels[0], splits[0] if splits else self.width)


def _layout(table: Path, text: str, complete: _Completer) -> tuple[str, int, _Columns]:
    """The delimiter, first line and columns. The first row that names a photo shows them."""
    layouts = []
    for delimiter in ",;\t|":
        above: Row = (0, [])
        for line, cells in islice(_rows(text, delimiter), _PREAMBLE):
            photos = [i for i, cell in enumerate(cells) if named_as_photo(cell)]
            photos = photos or [i for i, cell in enumerate(cells) if complete(cell) != cell]
            if len(cells) > 1 and photos:
                layouts.append((line, len(above[1]) < 2, delimiter, above, cells, photos))
                break
            if len(cells) > 1 and not {"path", "label"} <= {name.lower() for name in above[1]}:
                above = (line, cells)
    if not layouts:
        raise InputError(f"{table} has no line with a photo's path and a label. {_WANTED}")
    line, headless, delimiter, above, first, photos = min(layouts, key=lambda x: x[:2])
    return delimiter, line if headless else above[0] + 1, _Columns(table, above[1], first, photos)
