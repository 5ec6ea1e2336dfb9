"""Getting records: from a folder, from results, and by their settings."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from clnb.errors import InputError
from clnb.experiment.identity import stated_settings, superseded
from clnb.experiment.records import Record, published_folder, read_folder
from clnb.experiment.run import Result
from clnb.experiment.setup import Setup

Records = Result | Record | Iterable[Result | Record]
"""A result or a record, or many of either."""


def load(folder: str | Path | None = None) -> list[Record]:
    """Every record under a folder, or the published ones. Each damaged file gets a warning."""
    if folder is not None and not Path(folder).expanduser().is_dir():
        raise InputError(f"There is no folder of records at {folder}.")
    found = read_folder(published_folder() if folder is None else Path(folder).expanduser())
    for message in found.damaged:
        warnings.warn(message, stacklevel=2)
    return found.records


def as_records(given: Records) -> list[Record]:
    """A list of records, from results or records."""
    many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    items: list[Any] = list(given) if many else [given]  # type: ignore[arg-type]
    records = [item.record if isinstance(item, Result) else item for item in items]
    for record in records:
        if not (isinstance(record, dict) and "matrix" in record):
            raise InputError(
                f"Expected results of clnb.run or records, not a {type(record).__name__}. "
                "To read a folder, use clnb.report.load."
            )
    return records


def select(records: Records, **wanted: Any) -> list[Record]:
    """The records whose fields or settings have these values. A list means any of its values.

    `select(records, benchmark="permuted_mnist", method=["ctn", "er"], changed={})` gives two
    methods at their defaults.
    """
    found = as_records(records)
    for name, value in wanted.items():
        allowed = [value, *value] if isinstance(value, list | tuple | range) else [value]
        found = [r for r in found if (r if name in r else r["settings"]).get(name) in allowed]
    return found


def runs_of(method: str, benchmark: str, records: Records, **settings: Any) -> list[Record]:
    """The records of a method with these settings and otherwise its defaults, by seed."""
    wanted = Setup.resolve(method, benchmark, settings=settings).identity("")
    found = select(records, benchmark=benchmark, method=wanted["method"], code=wanted["code"])
    found = [
        r for r in found if stated_settings(r) == stated_settings(wanted) and not superseded(r)
    ]
    return sorted(found, key=lambda record: record["seed"])
