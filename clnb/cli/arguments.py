"""Flags that several commands share."""

import argparse
import json
from typing import Any

from clnb.files import DEFAULT_FOLDER


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected key=value, got {text!r}")
    try:
        return name.strip(), json.loads(value)
    except ValueError:
        return name.strip(), value.strip()


def add_settings(command: argparse.ArgumentParser) -> None:
    """`--set KEY=VALUE`, which gives a list of pairs. A value is JSON, or else text."""
    command.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a setting; may be repeated",
    )


def add_device(command: argparse.ArgumentParser) -> None:
    """`--device`."""
    command.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the best present)")


def add_workers(command: argparse.ArgumentParser) -> None:
    """Where many runs are done, and where their records go."""
    command.add_argument(
        "--results",
        default=DEFAULT_FOLDER,
        metavar="DIR",
        help="the folder of records (default: %(default)s)",
    )
    command.add_argument(
        "--jobs", type=int, metavar="N", help="runs side by side (default: 1; on Slurm, no limit)"
    )
    command.add_argument("--slurm", metavar="PARTITION", help="submit a job array, and wait for it")
    command.add_argument(
        "--sbatch",
        type=lambda text: text.partition("=")[::2],
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="an option for Slurm, such as mem=16G; may be repeated",
    )


def workers(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_workers`, as `clnb.reproduce` takes them."""
    sbatch = {option: value or True for option, value in arguments.sbatch}
    return {name: getattr(arguments, name) for name in ("results", "jobs", "slurm")} | {
        "sbatch": sbatch
    }
