"""Fetching a file whole, or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pooch

from clnb.errors import InputError

RETRIES = 2


@dataclass(frozen=True)
class Download:
    """A file, the addresses that serve it, and its published sum: MD5 or SHA-256."""

    name: str
    urls: Sequence[str]
    checksum: str
    large: bool = False
    """Whether it takes too long to fetch for a plan that has a time limit."""

    @property
    def _algorithm(self) -> str:
        return "md5" if len(self.checksum) == 32 else "sha256"

    def matches(self, path: Path) -> bool:
        """Whether `path` is this very file."""
        return pooch.file_hash(path, self._algorithm) == self.checksum

    def fetch(self, folder: Path, advice: str) -> None:
        """Put the file in `folder`, or say what went wrong at each address and give `advice`."""
        registry, failures = {self.name: f"{self._algorithm}:{self.checksum}"}, []
        for url in self.urls:
            files = pooch.Pooch(folder, "", registry, {self.name: url}, retry_if_failed=RETRIES)
            try:
                files.fetch(self.name, progressbar=True)
                return
            except ValueError:
                failures.append(f"{url} (wrong checksum: it was cut short, or is something else)")
            except OSError as error:
                failures.append(f"{url} ({error})")
        raise InputError(f"Cannot download {self.name} from {' or '.join(failures)}. {advice}")
