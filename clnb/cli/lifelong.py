"""`clnb learn`, `classes`, `evaluate`, `predict`, `export`, `tasks` and `remove`."""

import argparse
import csv
import io
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import clnb
from clnb.cli.arguments import add_device, add_settings
from clnb.errors import InputError

_LABELLED = "one subfolder a class, or a CSV of paths and labels"
_OWN = "file.py:function, if the model was made with your own network"


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""

    def command(name: str, call: Callable[..., None], summary: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(call=call)
        parser.add_argument("model", metavar="MODEL_DIR")
        return parser

    learn = command("learn", _learn, "teach a model folder new classes, or more of known ones")
    learn.add_argument("photos", metavar="FOLDER", help=_LABELLED)
    learn.add_argument(
        "--task", metavar="NAME", help="keep these classes apart, and fixed for good"
    )
    add_device(learn)
    learn.add_argument("--backbone", metavar="NAME", help="a name of timm's, or file.py:function")
    learn.add_argument("--weights", metavar="FILE.safetensors", help="in place of a download")
    learn.add_argument("--replace", action="store_true", help="learn an existing task anew")
    add_settings(learn)

    classes = command("classes", _classes, "list a model folder's classes as CSV, or change them")
    change = classes.add_mutually_exclusive_group()
    change.add_argument("--rename", nargs=2, metavar=("OLD", "NEW"), help="merges, if NEW exists")
    change.add_argument("--remove", metavar="NAME")
    change.add_argument("--move", nargs="+", metavar="PHOTO", help="learned photos; needs --to")
    change.add_argument("--undo", action="store_true", help="take back the last change")
    classes.add_argument("--to", metavar="NAME", help="the class that --move puts them in")

    evaluate = command("evaluate", _evaluate, "score a model folder on labelled photos")
    evaluate.add_argument("photos", metavar="FOLDER", help=_LABELLED)
    evaluate.add_argument("--report", metavar="FILE.html", help="write a page with the mistakes")
    evaluate.add_argument(
        "--split", choices=["train", "val", "test"], help="default: the last there"
    )

    predict = command("predict", _predict, "label photos, as CSV on standard output")
    predict.add_argument("paths", nargs="+", metavar="PATH", help="photos, or folders of them")
    predict.add_argument("--top", type=int, default=1, metavar="K", help="answers for each photo")
    predict.add_argument("--unknown", action="store_true", help="give a stranger no label")
    for answering in (evaluate, predict):
        answering.add_argument("--task", metavar="NAME", help="default: all classes compete")
        answering.add_argument("--backbone", metavar="NAME", help=_OWN)
        add_device(answering)
        answering.add_argument(
            "--exact",
            action=argparse.BooleanOptionalAction,
            help="slower, and the same to the last bit (default: where a task may answer)",
        )

    export = command("export", _export, "write a model folder as one ONNX file")
    export.add_argument("--task", metavar="NAME", help="default: all classes")
    export.add_argument("--batch", action="store_true", help="take several photos at once")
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
        device=arguments.device,
        **checked(declared(clnb.lifelong.Settings), dict(arguments.set)),
    )
    _use_utf8()
    print(report)


def _classes(arguments: argparse.Namespace) -> None:
    lifelong, model = clnb.lifelong, arguments.model
    if (arguments.move is None) != (arguments.to is None):
        raise InputError("--move and --to go together: --move PHOTO... --to NAME.")
    if arguments.undo:
        print(f"Undid {lifelong.undo(model)}.", file=sys.stderr)
    elif arguments.rename:
        print(f"Finished {lifelong.rename_class(model, *arguments.rename)}.", file=sys.stderr)
    elif arguments.move:
        print(f"Finished {lifelong.move(model, arguments.move, arguments.to)}.", file=sys.stderr)
    elif arguments.remove is not None:
        done = lifelong.remove_class(model, arguments.remove)
        copy = lifelong.last_change.home(Path(model).expanduser())
        print(f"Finished {done}. Until the next change, --undo has it in {copy}.", file=sys.stderr)
    else:
        found = lifelong.classes(model)
        _use_utf8()
        _write_row(["class", "photos", "accuracy", "task"])
        for label, photos, accuracy, task in found:
            _write_row([label, str(photos or ""), _score(accuracy), task])


def _score(accuracy: float | None) -> str:
    return "" if accuracy is None else f"{accuracy:.1f}"


def _opening(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("backbone", "device", "exact")}


def _evaluate(arguments: argparse.Namespace) -> None:
    found = clnb.lifelong.evaluate(
        arguments.model,
        arguments.photos,
        arguments.task,
        split=arguments.split,
        report=arguments.report,
        **_opening(arguments),
    )
    _use_utf8()
    print(found)
    if arguments.report:
        print(f"Wrote {arguments.report}.", file=sys.stderr)


def _predict(arguments: argparse.Namespace) -> None:
    model = clnb.lifelong.Model(arguments.model, **_opening(arguments))
    asked = {"top": arguments.top, "unknown": arguments.unknown}
    answered = 0
    for answer in model.answers(arguments.paths, arguments.task, **asked):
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
        arguments.model,
        arguments.out,
        arguments.task,
        backbone=arguments.backbone,
        batch=arguments.batch,
    )
    print(f"Wrote {path}: {path.stat().st_size:,} bytes.", file=sys.stderr)


def _tasks(arguments: argparse.Namespace) -> None:
    tasks = clnb.lifelong.tasks(arguments.model)
    _use_utf8()
    _write_row(["task", "kind", "photos", "accuracy", "labels"])
    for task in tasks:
        accuracy = _score(task.accuracy)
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
