"""`clnb cache`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from clnb.files import cache_folder


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""
    command = commands.add_parser("cache", help="show what the cache holds, or clear it")
    command.set_defaults(call=_cache)
    command.add_argument(
        "--clear", action="store_true", help="remove the features and the decoded images"
    )


def _cache(clear: bool) -> None:
    from clnb.cache import computed_files, limit  # the other commands start without pydantic

    most = limit()
    if clear:
        print(f"Removed {_size(files := computed_files())}.")
        for path in files:
            path.unlink(missing_ok=True)
    print(cache_folder())
    for entry in sorted(cache_folder().glob("*/")):
        print(f"  {entry.name:<16}{_size(entry.rglob('*')):>12}")
    print(
        f"Features and decoded images take {_size(computed_files())} of at most "
        f"{most / 1e6:,.0f} MB (CLNB_CACHE_GB). --clear removes them, and leaves the data sets."
    )


def _size(paths: Iterable[Path]) -> str:
    return f"{sum(path.stat().st_size for path in paths if path.is_file()) / 1e6:,.1f} MB"
