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


def _option(text: str) -> tuple[str, str | bool]:
    name, _, value = text.partition("=")
    return name, value or True


class _Gather(argparse.Action):
    """The pairs of a repeated flag, as one dict."""

    def __call__(self, parser: Any, flags: Any, pair: Any, _: Any = None) -> None:
        setattr(flags, self.dest, getattr(flags, self.dest) | dict([pair]))


def add_settings(command: argparse.ArgumentParser) -> None:
    """`--set KEY=VALUE`. A value is JSON, or else text."""
    command.add_argument(
        "--set",
        dest="settings",
        type=_setting,
        action=_Gather,
        default={},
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
        type=_option,
        action=_Gather,
        default={},
        metavar="OPTION=VALUE",
        help="an option for Slurm, such as mem=16G; may be repeated",
    )
