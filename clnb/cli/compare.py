"""`clnb compare`."""

from typing import Any

import clnb
from clnb.cli.arguments import add_device, add_settings, add_workers
from clnb.errors import InputError
from clnb.extras import load_pytorch


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""
    command = commands.add_parser("compare", help="referee a method against rivals")
    command.set_defaults(call=_compare)
    command.add_argument("method", help="a name from `clnb list`, or my_file.py:Mine")
    command.add_argument("benchmark", help="a name from `clnb list`, a folder, or bench.py:make")
    command.add_argument("--against", required=True, metavar="A,B", help="the rivals")
    for flag, default, what in (("--seeds", 5, "paired seeds"), ("--trials", 8, "trials a side")):
        command.add_argument(
            flag, type=int, default=default, metavar="N", help=f"{what} (default: {default})"
        )
    add_settings(command)
    add_device(command)
    add_workers(command)


def _compare(settings: dict[str, Any], **flags: Any) -> None:
    if taken := sorted(settings.keys() & {*flags, "progress"}):
        raise InputError(f"{taken[0]} is the comparison's own, and --set cannot change it.")
    load_pytorch()
    print(clnb.compare(**flags, **settings))
