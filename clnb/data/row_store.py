"""Tensors on disk that are slow to compute again: decoded images, and a network's features."""

import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import torch
from torch import Tensor

from clnb.cache import make_room
from clnb.errors import InputError
from clnb.files import cache_folder

Key = bytes | int


class Rows:
    """Tensors of one shape and type, each under a key. A damaged row counts as absent.

    With no `file` they are in a scratch file of SQLite's, which is private and has no name.
    """

    def __init__(self, shape: Sequence[int], dtype: torch.dtype, file: Path | str = "") -> None:
        self.shape, self.dtype = tuple(shape), dtype
        self._database = sqlite3.connect(file, timeout=600)
        self._database.execute("PRAGMA synchronous = OFF")  # each row has a checksum
        self._database.execute("CREATE TABLE IF NOT EXISTS rows (key PRIMARY KEY, sum, value)")

    def get(self, key: Key) -> Tensor | None:
        """The key's row, if it has one."""
        found = self._database.execute("SELECT sum, value FROM rows WHERE key = ?", [key])
        for checksum, value in found.fetchall():
            if isinstance(value, bytes) and checksum == _checksum(key, value):
                return torch.frombuffer(bytearray(value), dtype=self.dtype).view(self.shape)
        return None

    def put(self, keys: Sequence[Key], rows: Tensor) -> None:
        """Keep a row for each key."""
        values = rows.to("cpu", self.dtype).contiguous().view(torch.uint8).numpy()
        with self._database:
            for key, value in zip(keys, (row.tobytes() for row in values), strict=True):
                entry = key, _checksum(key, value), value
                self._database.execute("REPLACE INTO rows VALUES (?, ?, ?)", entry)

    def close(self) -> None:
        """Let go of the file."""
        self._database.close()


class CachedRows:
    """`Rows` that every run shares, in the cache and under its limit."""

    def __init__(self, kind: str, name: str, shape: Sequence[int], dtype: torch.dtype) -> None:
        self.path = cache_folder() / kind / f"{name}.sqlite"
        self.shape, self.dtype = shape, dtype

    def fetch(
        self, keys: Sequence[Key], compute: Callable[[list[int]], Tensor], keep: bool = True
    ) -> Tensor:
        """Each key's row. `compute` is given the places of those that are absent."""
        rows = self.read(keys)
        if absent := [place for place, row in enumerate(rows) if row is None]:
            computed = compute(absent).cpu()
            if keep:
                self.write([keys[place] for place in absent], computed)
            for place, row in zip(absent, computed, strict=True):
                rows[place] = row
        return torch.stack(rows)  # type: ignore[arg-type]

    def read(self, keys: Sequence[Key]) -> list[Tensor | None]:
        """Each key's row, or `None`."""
        with self._damage_removed(), self._open() as rows:
            return [rows.get(key) for key in keys]
        return [None] * len(keys)

    def write(self, keys: Sequence[Key], values: Tensor) -> bool:
        """Keep rows if there is room for them, and say whether they were kept."""
        with self._damage_removed(), self._open() as rows:
            if make_room(values.nbytes):
                rows.put(keys, values)
                return True
        return False

    def _open(self) -> closing[Rows]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(0o600)  # the rows may show private photos
        return closing(Rows(self.shape, self.dtype, self.path))

    @contextmanager
    def _damage_removed(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(
                f"Cannot use {self.path}: {error}. Run `clnb cache --clear`, or name another "
                "folder in CLNB_CACHE."
            ) from error
        except sqlite3.DatabaseError:
            self.path.unlink(missing_ok=True)


def _checksum(key: Key, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(repr(key).encode()))
