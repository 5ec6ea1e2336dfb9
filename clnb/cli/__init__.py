"""The `clnb` command: it parses arguments and calls the library."""

import argparse
import errno
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import clnb
from clnb.cli import cache, compare, lifelong, listing, reproduce, run
from clnb.errors import Diverged, InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="clnb", description=clnb.__doc__)
    parser.add_argument("--version", action="version", version=f"clnb {clnb.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for group in (listing, run, reproduce, compare, lifelong, cache):
        group.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit code is 2 for bad input and 1 for work that failed."""
    warnings.formatwarning = lambda message, *_, **__: f"clnb: warning: {message}\n"
    try:
        flags = vars(_parser().parse_args(argv))
        return flags.pop("call")(**flags) or 0
    except (InputError, OSError, Diverged) as error:
        print(f"clnb: {error}", file=sys.stderr)
        no_room = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return 1 if isinstance(error, Diverged) or no_room else 2
    except KeyboardInterrupt:
        print("clnb: interrupted", file=sys.stderr)
        return 130
