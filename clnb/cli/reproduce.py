"""`clnb reproduce`."""

import time
from typing import Any

import clnb
from clnb.cli.arguments import add_device, add_workers
from clnb.extras import load_pytorch


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""
    command = commands.add_parser("reproduce", help="run what a plan lists and has no record yet")
    command.set_defaults(call=_reproduce)
    command.add_argument("plan", help="a name from `clnb list`, or a TOML file")
    add_workers(command)
    command.add_argument(
        "--for",
        dest="limit",
        metavar="TIME",
        help="such as 2h: do first what settles the most claims, and stop when the time is up",
    )
    add_device(command)
    command.add_argument(
        "--dry-run", action="store_true", help="list what is done and left, and estimate the time"
    )


def _reproduce(plan: str, limit: str | None, **options: Any) -> int:
    began = time.monotonic()
    load_pytorch(trains=False)
    if limit is None:
        summary = clnb.reproduce(plan, **options)
    else:
        from clnb.book.papers import settle  # slow to import, and `--help` has no need of it
        from clnb.plans.time_limit import remaining

        summary = settle(plan, remaining(limit, began), **options)
    print(summary)
    return 1 if summary.failed else 0
