"""What clnb computes once and keeps: decoded images and a network's features, under one limit."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from clnb.files import cache_folder
from clnb.settings import Strength, checked

DEFAULT_GB = 10
IN_USE_SECONDS = 3600
"""A file that was used this recently is not removed to make room for another."""


def computed_files() -> dict[Path, os.stat_result]:
    """The files that can be computed again, the one that was used longest ago first."""
    found = {}
    for pattern in ("features/*.sqlite", "decoded/*.sqlite", "decoded/*-*.*"):
        for path in cache_folder().glob(pattern):
            with suppress(FileNotFoundError):  # another run has just removed it
                found[path] = path.stat()
    return dict(sorted(found.items(), key=lambda item: item[1].st_mtime))


def limit() -> float:
    """The most bytes that those files may take."""
    given = {"CLNB_CACHE_GB": os.environ.get("CLNB_CACHE_GB") or DEFAULT_GB}
    return 1e9 * checked({"CLNB_CACHE_GB": Strength}, given)["CLNB_CACHE_GB"]


def make_room(needed: int) -> bool:
    """Remove stale files until this many more bytes fit, and say whether they do."""
    files = computed_files()
    used = sum(file.st_size for file in files.values())
    cache_folder().mkdir(parents=True, exist_ok=True)
    most = min(limit(), (used + shutil.disk_usage(cache_folder()).free) / 2)
    for path, file in files.items():
        if used + needed > most and time.time() - file.st_mtime > IN_USE_SECONDS:
            path.unlink(missing_ok=True)
            used -= file.st_size
    return used + needed <= most
