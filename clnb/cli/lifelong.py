"""`clnb learn`, `predict`, `export`, `tasks` and `remove`."""

import argparse
import csv
import io
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import clnb
from clnb.cli.arguments import add_settings
from clnb.errors import InputError

_OWN = "file.py:function, if the model was made with your own network"


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""

    def command(name: str, call: Callable[..., None], summary: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(call=call)
        parser.add_argument("model", metavar="MODEL_DIR")
        return parser

    learn = command("learn", _learn, "add a task to a model folder, from your photos")
    learn.add_argument(
        "photos", metavar="FOLDER", help="one subfolder a class, or a CSV of paths and labels"
    )
    learn.add_argument("--task", required=True, metavar="NAME")
    learn.add_argument("--backbone", metavar="NAME", help="a name of timm's, or file.py:function")
    learn.add_argument("--weights", metavar="FILE.safetensors", help="in place of a download")
    learn.add_argument("--replace", action="store_true", help="learn an existing task anew")
    add_settings(learn)

    predict = command("predict", _predict, "label photos, as CSV on standard output")
    predict.add_argument("paths", nargs="+", metavar="PATH", help="photos, or folders of them")
    predict.add_argument("--task", metavar="NAME", help="default: inferred for each photo")
    predict.add_argument("--backbone", metavar="NAME", help=_OWN)

    export = command("export", _export, "write a model folder as one ONNX file")
    export.add_argument("--task", metavar="NAME", help="default: all, with the task inferred")
    export.add_argument("--out", required=True, metavar="FILE.onnx")
    export.add_argument("--backbone", metavar="NAME", help=_OWN)

    command("tasks", _tasks, "list a model folder's tasks, as CSV")
    remove = command("remove", _remove, "remove a task from a model folder")
    remove.add_argument("--task", required=True, metavar="NAME")


def _learn(arguments: argparse.Namespace) -> None:
    from clnb.settings import checked, declared  # slow to import, and `--help` has no need of it

    report = clnb.lifelong.learn(
        arguments.model,
        arguments.photos,
        arguments.task,
        backbone=arguments.backbone,
        weights=arguments.weights,
        replace=arguments.replace,
        **checked(declared(clnb.lifelong.Settings), dict(arguments.set)),
    )
    _use_utf8()
    print(report)


def _predict(arguments: argparse.Namespace) -> None:
    model = clnb.lifelong.Model(arguments.model, arguments.backbone)
    answered = 0
    for answer in model.answers(arguments.paths, arguments.task):
        if not isinstance(answer, clnb.lifelong.Answer):
            print(f"clnb: skipped {answer.path}: {answer.reason}", file=sys.stderr)
            continue
        if not answered:
            _use_utf8()
            _write_row(answer._fields)
        _write_row([answer.path, answer.task, answer.label, f"{answer.confidence:.6f}"])
        answered += 1
    if not answered:
        raise InputError("None of the photos could be read.")


def _export(arguments: argparse.Namespace) -> None:
    path = clnb.lifelong.export(
        arguments.model, arguments.out, arguments.task, backbone=arguments.backbone
    )
    print(f"Wrote {path}: {path.stat().st_size:,} bytes.", file=sys.stderr)


def _tasks(arguments: argparse.Namespace) -> None:
    tasks = clnb.lifelong.tasks(arguments.model)
    _use_utf8()
    _write_row(["task", "kind", "photos", "accuracy", "labels"])
    for task in tasks:
        accuracy = "" if task.accuracy is None else f"{task.accuracy:.1f}"
        _write_row([task.name, task.kind, str(task.photos), accuracy, " | ".join(task.labels)])


def _remove(arguments: argparse.Namespace) -> None:
    clnb.lifelong.remove(arguments.model, arguments.task)
    print(f"Removed the task {arguments.task!r}.", file=sys.stderr)


def _use_utf8() -> None:
    """Names come in any script, which the encoding of a Windows pipe cannot hold."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def _write_row(cells: Iterable[str]) -> None:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it."""
    formula = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@\t\r]")
    line = io.StringIO()
    csv.writer(line).writerow(f"'{cell}" if formula.match(cell) else cell for cell in cells)
    print(line.getvalue().removesuffix("\r\n"), flush=True)
