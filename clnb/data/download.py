"""Fetching a file whole, or not at all."""

import hashlib
import shutil
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from tqdm import tqdm

from clnb.errors import InputError
from clnb.files import atomic

ATTEMPTS = 3
PAUSE_SECONDS = 2


@dataclass(frozen=True)
class Download:
    """A file, the addresses that serve it, and its published MD5 sum."""

    name: str
    urls: Sequence[str]
    md5: str
    large: bool = False
    """Whether it takes too long to fetch for a plan that has a time limit."""

    def matches(self, path: Path) -> bool:
        """Whether `path` is this very file."""
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        return digest.hexdigest() == self.md5

    def fetch(self, folder: Path, advice: str) -> None:
        """Put the file in `folder`, or say what went wrong at each address and give `advice`."""
        if (folder / self.name).exists():
            return
        failures, worth_a_try = {}, deque((url, 1) for url in self.urls)
        while worth_a_try:
            url, attempt = worth_a_try.popleft()
            time.sleep(PAUSE_SECONDS * (attempt - 1))
            try:
                with atomic(folder / self.name) as scratch:
                    self._copy(url, scratch)
                return
            except (OSError, HTTPException) as error:
                failures[url] = f"{url} ({error})"
                if attempt < ATTEMPTS and _may_pass(error):
                    worth_a_try.append((url, attempt + 1))
        tried = " or ".join(failures.values())
        raise InputError(f"Cannot download {self.name} from {tried}. {advice}")

    def _copy(self, url: str, scratch: Path) -> None:
        with urlopen(url, timeout=30) as response, scratch.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0)) or None
            with tqdm.wrapattr(file, "write", size, desc=self.name, leave=False) as counted:
                shutil.copyfileobj(response, counted)
        if size and scratch.stat().st_size < size:
            raise ConnectionResetError("the file was cut short")
        if not self.matches(scratch):
            raise OSError("wrong checksum: the file was cut short, or is something else")


def _may_pass(error: Exception) -> bool:
    """A busy server or a dropped line may. A missing file, or no network at all, will not."""
    if isinstance(error, HTTPError):
        return error.code == 429 or error.code >= 500
    cause = getattr(error, "reason", error)
    return isinstance(cause, TimeoutError | ConnectionResetError | HTTPException)
