"""The commands of a model folder: `learn`, `classes`, `history`, `predict` and their kin."""

import argparse
import csv
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import clnb
from clnb.cli.arguments import add_device, add_settings
from clnb.errors import InputError
from clnb.files import inert

_LABELLED = "one subfolder a class, or a CSV of labels and paths or texts"
_ASKED = "photos or folders of them; texts, or CSVs with a text column"
_ERASE = "from the history too, for good"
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
    learn.add_argument(
        "--backbone",
        metavar="NAME",
        help="a name of timm's, or file.py:function; for texts, multilingual or a model's name",
    )
    learn.add_argument("--weights", metavar="FILE.safetensors", help="in place of a download")
    learn.add_argument("--replace", action="store_true", help="learn an existing task anew")
    learn.add_argument("--overrule", action="store_true", help="ignore your earlier corrections")
    learn.add_argument("--dry-run", action="store_true", help="say what would change")
    add_settings(learn)

    classes = command("classes", _classes, "list a model folder's classes as CSV, or change them")
    change = classes.add_mutually_exclusive_group()
    change.add_argument("--list", metavar="NAME", help="a class's photos or texts, with their ids")
    change.add_argument("--rename", nargs=2, metavar=("OLD", "NEW"), help="merges, if NEW exists")
    change.add_argument("--remove", metavar="NAME")
    change.add_argument("--forget", nargs="+", metavar="PHOTO", help="photos, texts or their ids")
    change.add_argument("--move", nargs="+", metavar="PHOTO", help="likewise; needs --to")
    classes.add_argument("--to", metavar="NAME", help="the class that --move puts them in")
    classes.add_argument("--new", action="store_true", help="let --to name a new class")
    classes.add_argument("--erase", action="store_true", help=f"--remove or --forget {_ERASE}")

    history = command("history", _history, "list a model folder's changes, as CSV")
    for either in (change, history):
        either.add_argument("--undo", action="store_true", help="take back the last change")

    evaluate = command("evaluate", _evaluate, "score a model folder on labelled photos or texts")
    evaluate.add_argument("photos", metavar="FOLDER", help=_LABELLED)
    evaluate.add_argument("--report", metavar="FILE.html", help="write a page with the mistakes")
    evaluate.add_argument(
        "--split", choices=["train", "val", "test"], help="default: the last there"
    )

    predict = command("predict", _predict, "label photos or texts, as CSV on standard output")
    predict.add_argument("paths", nargs="+", metavar="PATH", help=_ASKED)
    predict.add_argument("--top", type=int, default=1, metavar="K", help="answers for each")
    predict.add_argument("--unknown", action="store_true", help="give a stranger no label")
    predict.add_argument("--novelty", action="store_true", help="add how strange each one is")
    predict.add_argument(
        "--threshold", type=float, metavar="X", help="--unknown, above this novelty (default: 1)"
    )
    predict.add_argument("--group", action="store_true", help="--unknown, and number alike ones")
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
    remove.add_argument("--erase", action="store_true", help=_ERASE)


def _learn(settings: dict[str, Any], **flags: Any) -> None:
    from clnb.settings import checked, declared  # slow to import, and `--help` has no need of it

    report = clnb.lifelong.learn(**flags, **checked(declared(clnb.lifelong.Settings), settings))
    _use_utf8()
    print(report)


def _classes(model: str, to: str | None, new: bool, erase: bool, **change: Any) -> None:
    lifelong = clnb.lifelong
    if (change["move"] is None) != (to is None) or (new and not change["move"]):
        raise InputError("--move and --to go together: --move PHOTO... --to NAME [--new].")
    if erase and change["remove"] is None and not change["forget"]:
        raise InputError("--erase goes with --remove NAME or --forget PHOTO.")
    match change:
        case {"undo": True}:
            _history(model, undo=True)
        case {"rename": [old, name]}:
            _finished(lifelong.rename_class(model, old, name))
        case {"move": [*moved]} if to is not None:
            _finished(lifelong.move(model, _items(model, moved), to, new=new))
        case {"remove": str(name)}:
            _finished(lifelong.remove_class(model, name, erase=erase), erase)
        case {"forget": [*forgotten]}:
            _finished(lifelong.forget(model, _items(model, forgotten), erase=erase), erase)
        case {"list": str(name)}:
            _write_table(lifelong.Member._fields, lifelong.members(model, name))
        case _:
            rows = [
                [c.label, c.photos, _score(c.accuracy), c.task] for c in lifelong.classes(model)
            ]
            _write_table(["class", f"{_noun(model)}s", "accuracy", "task"], rows)


def _finished(change: str, erased: bool | None = None) -> None:
    advice = {
        None: "",
        False: " `clnb history --undo` brings it back, until you repeat this with --erase.",
        True: " The model knows nothing of it now, so delete it from what you learn from too.",
    }
    print(f"Finished {change}.{advice[erased]}", file=sys.stderr)


def _history(model: str, undo: bool) -> None:
    if undo:
        print(f"Undid {clnb.lifelong.undo(model)}.", file=sys.stderr)
    else:
        _write_table(clnb.lifelong.Change._fields, clnb.lifelong.history(model))


def _noun(model: str) -> str:
    from clnb.lifelong.folder import Folder

    return Folder(model).info().noun


def _items(model: str, words: list[str]) -> Sequence[str | Path]:
    """To a model of texts, a word is a table if it is a file or named as one, and else a text."""
    if _noun(model) == "photo":
        return words
    named = re.compile(r"\S+\.(csv|tsv|txt)", re.IGNORECASE).fullmatch
    return [Path(w) if named(w) or os.path.isfile(w) else w for w in words]  # noqa: PTH113 (it never raises)


def _score(accuracy: float | None) -> str:
    return "" if accuracy is None else f"{accuracy:.1f}"


def _evaluate(**flags: Any) -> None:
    found = clnb.lifelong.evaluate(**flags)
    _use_utf8()
    print(found)
    if flags["report"]:
        print(f"Wrote {flags['report']}.", file=sys.stderr)


def _predict(model: str, paths: list[str], novelty: bool, **asked: Any) -> None:
    opening = {name: asked.pop(name) for name in ("backbone", "device", "exact")}
    opened = clnb.lifelong.Model(model, **opening)
    extra = [name for name, shown in {"novelty": novelty, "group": asked["group"]}.items() if shown]
    noun, answered, last = opened.info.noun, 0, None
    for answer in opened.answers(_items(model, paths), **asked):
        if answer.problem and noun == "photo":  # a table's empty text keeps its row
            if answer is not last:
                print(f"clnb: skipped {answer.path}: {answer.problem}", file=sys.stderr)
            last = answer
            continue
        if not answered:
            _write_table(["text" if noun == "text" else "path", *answer._fields[1:], *extra], [])
        more = {"novelty": "" if answer.problem else f"{answer.novelty:.4f}", "group": answer.group}
        _write_row([*answer[:3], f"{answer.confidence:.6f}", *(more[name] for name in extra)])
        answered += 1
    if not answered:
        raise InputError(f"None of the {noun}s could be read.")


def _export(**flags: Any) -> None:
    path = clnb.lifelong.export(**flags)
    print(f"Wrote {path}: {path.stat().st_size:,} bytes.", file=sys.stderr)


def _tasks(model: str) -> None:
    tasks = clnb.lifelong.tasks(model)
    rows = [[t.name, t.kind, t.photos, _score(t.accuracy), " | ".join(t.labels)] for t in tasks]
    _write_table(["task", "kind", "photos", "accuracy", "labels"], rows)


def _remove(model: str, task: str, erase: bool) -> None:
    clnb.lifelong.remove(model, task, erase=erase)
    _finished(f"removing the task {task!r}", erase)


def _use_utf8() -> None:
    """Names come in any script, which the encoding of a Windows pipe cannot hold."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def _write_table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    _use_utf8()
    for row in (header, *rows):
        _write_row(row)


def _write_row(cells: Iterable[Any]) -> None:
    line = io.StringIO()
    csv.writer(line).writerow(map(inert, cells))
    print(line.getvalue().removesuffix("\r\n"), flush=True)
