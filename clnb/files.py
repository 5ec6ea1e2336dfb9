"""Where clnb keeps files, and how it writes them."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

DEFAULT_FOLDER = "runs"
"""Where records go, unless the user says."""


def cache_folder() -> Path:
    """The folder for downloads and decoded images: `CLNB_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("CLNB_CACHE") or platformdirs.user_cache_dir("clnb")).expanduser()


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished writing it."""
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, str(target)) from None
    finally:
        scratch.unlink(missing_ok=True)
