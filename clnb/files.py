"""Where clnb keeps files, and how it writes them."""

import os
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

DEFAULT_FOLDER = "runs"
"""Where records go, unless the user says."""


def cache_folder() -> Path:
    """The folder for downloads and decoded images: `CLNB_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("CLNB_CACHE") or platformdirs.user_cache_dir("clnb")).expanduser()


def shipped_folder(in_checkout: str) -> Path:
    """A folder of the repository. A wheel has it inside the package."""
    package = Path(__file__).parent
    in_wheel = package / Path(in_checkout).name
    return in_wheel if in_wheel.is_dir() else package.parent / in_checkout


@contextmanager
def atomic(path: str | Path, like: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished writing it.

    The file keeps the permissions and the group that it had. A new one takes those of `like`.
    """
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        before = next((file.stat() for file in (target, like) if file and file.is_file()), None)
        if before:
            scratch.touch(0o600)  # nobody else may open it while it is written
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if before:
            _permit(scratch, before)
        scratch.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, str(target)) from None
    finally:
        scratch.unlink(missing_ok=True)


def inert(cell: Any) -> Any:
    """A cell for a CSV. A spreadsheet runs one that starts like a formula, unless `'` leads it."""
    formula = isinstance(cell, str) and re.match(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@\t\r]", cell)
    return f"'{cell}" if formula else cell


def _permit(file: Path, like: os.stat_result) -> None:
    mode = stat.S_IMODE(like.st_mode)
    if file.stat().st_gid != like.st_gid:
        try:
            os.chown(file, -1, like.st_gid)
        except OSError:  # what one group may read is not for another
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # some disks, such as a camera's card, have no permissions
        file.chmod(mode)
