"""`clnb run`."""

import os
from pathlib import Path
from typing import Any

import clnb
from clnb.cli.arguments import add_device, add_settings
from clnb.errors import InputError
from clnb.extras import load_pytorch


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""
    run = commands.add_parser("run", help="train a method on a benchmark")
    run.set_defaults(call=_run)
    run.add_argument("method", help="a name from `clnb list`, or my_file.py:Mine")
    run.add_argument("benchmark", help="a name from `clnb list`, a folder, or bench.py:make")
    run.add_argument("--seed", type=int, default=0, metavar="N")
    add_device(run)
    add_settings(run)
    run.add_argument("--out", type=Path, metavar="RECORD.json", help="write the run's record")
    run.add_argument("--checkpoint", metavar="DIR", help="save here as the run goes, and resume")
    run.add_argument("--tensorboard", metavar="DIR", help="write scores here as the run goes")


def _run(out: Path | None, device: str, checkpoint: str, tensorboard: str, **what: Any) -> None:
    load_pytorch()
    from clnb.experiment.run import execute  # slow to import, and `--help` has no need of it
    from clnb.experiment.setup import Setup

    setup = Setup.resolve(**what)
    if out:
        _check_writable(out.expanduser())
    result = execute(setup, device, checkpoint, tensorboard=tensorboard)
    print(result)
    for name, matrix in result.record["also"].items():
        print(f"{name}: ACC {clnb.metrics.acc(matrix):.2f}")
    if out:
        result.save(out)


def _check_writable(path: Path) -> None:
    """Refuse before the run, not after it."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: --out takes a file in a folder that you may write.")
