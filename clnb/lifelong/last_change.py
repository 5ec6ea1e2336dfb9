"""The file that a model folder's last change replaced.

It waits in the user's cache and not in the folder, where a removed class must leave nothing.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clnb.errors import InputError
from clnb.files import atomic, cache_folder


def home(folder: Path) -> Path:
    """Where a model folder's copy is kept."""
    return cache_folder() / "undo" / _name(bytes(folder.resolve()))


def _name(contents: bytes | None) -> str:
    return hashlib.sha256(contents or b"").hexdigest()[:24]


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


@contextmanager
def undoable(folder: Path, file: Path, contents: bytes | None, change: str) -> Iterator[None]:
    """Around a block that gives `file` these contents. The older copy stays until it has."""
    entry = home(folder) / _name(contents)
    header = json.dumps([file.relative_to(folder).as_posix(), change]).encode()
    with atomic(entry) as scratch:
        scratch.write_bytes(header + b"\n" + (_read(file) or b""))
    yield
    forget(folder, but=entry)


def forget(folder: Path, but: Path | None = None) -> None:
    """Delete a folder's copies."""
    for entry in set(home(folder).glob("*")) - {but}:
        with suppress(OSError):
            entry.unlink()  # type: ignore[union-attr]


def restore(folder: Path) -> str:
    """Put the copy back, and say which change that undid. Hold the folder's lock."""
    for entry in home(folder).glob("[!.]*"):
        header, _, before = entry.read_bytes().partition(b"\n")
        name, change = json.loads(header)
        if _name(_read(folder / name)) == entry.name:  # or that change never came about
            if before:
                with atomic(folder / name) as scratch:
                    scratch.write_bytes(before)
            else:
                (folder / name).unlink()
            forget(folder)
            return change
    raise InputError(
        f"{folder} has no change to undo. Only the last one can be, on the machine that made it."
    )
