"""Records: one JSON file a run, from which every table and figure is drawn."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError, model_validator

from clnb import metrics, upgrade
from clnb.errors import InputError
from clnb.experiment.identity import run_key
from clnb.files import atomic, shipped_folder

FORMAT = 1

Record = dict[str, Any]
Matrix = list[list[float | None]]


class _Required(BaseModel):
    """What every reader of a record may count on."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    method: str
    benchmark: str
    seed: int
    settings: dict[str, Any]
    changed: dict[str, Any]
    scale: str
    matrix: Matrix
    also: dict[str, Matrix]
    acc: float
    fm: float | None
    la: float | None
    seconds: float
    train_seconds: float
    parameters: int
    stored_bytes: int
    fingerprint: str
    hardware: dict[str, Any]
    cpu_seconds: float | None = None
    train_flops: int = 0
    between_flops: int = 0
    test_sizes: list[PositiveInt] = []
    revisits: bool = False
    runtime: dict[str, Any] = {}
    code: str | None = None
    implied: list[str] = []
    revision: int = 1

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> "_Required":
        for matrix in (self.matrix, *self.also.values()):
            if not matrix or any(len(row) != len(matrix) for row in matrix):
                raise ValueError("the matrix is not square")
        if len(self.test_sizes) not in (0, len(self.matrix)):
            raise ValueError("test_sizes does not match the matrix")
        for name in ("acc", "fm", "la"):
            stated, true = getattr(self, name), getattr(metrics, name)(self.matrix)
            if stated is not None and not abs(stated - true) < 0.01:
                raise ValueError(f"{name} is {stated:g}, and the matrix gives {true:g}")
        return self


def record_path(folder: str | Path, record: Mapping[str, Any]) -> Path:
    """Where a run's record belongs in a results folder. `record` may be just its identity."""
    benchmark, method = (re.sub(r"[^\w-]", "_", record[name]) for name in ("benchmark", "method"))
    return Path(folder, benchmark, f"{method}-seed{record['seed']}-{run_key(record)}.json")


def scenario_matrix(record: Mapping[str, Any]) -> Matrix:
    """The matrix of what the scenario asks: among all classes under `class`, else task by task."""
    among_all = record["settings"].get("scenario") == "class" and record["also"].get("task_unknown")
    return among_all or record["matrix"]


def weights(record: Mapping[str, Any]) -> list[int] | None:
    """Among all classes every test image counts alike. Otherwise every task does."""
    return record.get("test_sizes") if scenario_matrix(record) is not record["matrix"] else None


def score_after(record: Mapping[str, Any], task: int) -> float:
    """The scenario's accuracy on the tasks so far, or NaN if they were not all scored then."""
    return metrics.mean_accuracy(scenario_matrix(record)[task][: task + 1], weights(record))


def headline(record: Mapping[str, Any]) -> float:
    """A record's `score`: the scenario's accuracy after the last task."""
    return score_after(record, len(record["matrix"]) - 1)


def incremental_accuracy(record: Mapping[str, Any]) -> float | None:
    """The mean of the score after each task (Rebuffi et al., 2017), if all those were taken."""
    mean = fmean(score_after(record, task) for task in range(len(record["matrix"])))
    return None if math.isnan(mean) else mean


def chip(record: Mapping[str, Any]) -> str:
    """The GPU or the processor that a run was trained on."""
    return str(record["hardware"].get("gpu") or record["hardware"].get("processor"))


def brief(record: Mapping[str, Any]) -> str:
    """The headline, for a line of progress."""
    among_all = scenario_matrix(record) is not record["matrix"]
    return f"ACC {headline(record):.2f}{' among all classes' if among_all else ''}"


def record_text(record: Record) -> str:
    """A record as JSON, one field a line."""
    lines = (f" {json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in record.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def write_record(record: Record, path: str | Path) -> None:
    """Write a record atomically."""
    with atomic(path) as scratch:
        scratch.write_text(record_text(record), encoding="utf-8")


def read_record(path: str | Path) -> Record:
    """One record. A damaged one is an error that names the file and the fault."""
    try:
        record = json.loads(Path(path).expanduser().read_bytes())
        if not isinstance(record, dict) or not isinstance(record.get("format"), int):
            raise ValueError("it has no format number")
        if record["format"] > FORMAT:
            raise ValueError(f"format {record['format']} needs a newer clnb")
        _Required.model_validate(record)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise InputError(f"Cannot read the record {path}: {field} {fault['msg']}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the record {path}: {error}.") from None
    return upgrade.record(record)


@dataclass(frozen=True)
class Folder:
    """The records under a folder, and a message for each file that is damaged."""

    records: list[Record]
    damaged: list[str]


def read_folder(folder: str | Path) -> Folder:
    """Every record under a folder. Names that start with `.` or `_` hold other things."""
    found = Folder([], [])
    for path in sorted(Path(folder).rglob("*.json")):
        parts = path.relative_to(folder).parts
        if not any(part[0] in "._" for part in parts):
            try:
                found.records.append(read_record(path))
            except InputError as error:
                found.damaged.append(str(error))
        elif "-seed" in path.name and not any(part[0] in "._" for part in parts[:-2]):
            with suppress(InputError):  # a name such as "(v2) data" gives a folder with a _
                if record_path("", record := read_record(path)).parts == path.parts[-2:]:
                    found.records.append(record)
    return found


def published_folder() -> Path:
    """The book's results."""
    return shipped_folder("book/results")
