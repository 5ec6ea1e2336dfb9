"""What a frozen network made of each image, kept in the cache for every method and seed."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import torch
from torch import Tensor

from clnb.errors import InputError
from clnb.files import cache_folder

KEYS_A_QUERY = 500


def image_keys(x: Tensor) -> list[bytes]:
    """A name for each image, from its pixels: any order or share of a data set finds its rows."""
    shape, rows = repr(x.shape[1:]).encode(), x.detach().cpu().contiguous().numpy()
    return [hashlib.sha256(shape + row.tobytes()).digest()[:16] for row in rows]


class FeatureStore:
    """Rows of one shape and type, under their images' keys. Several runs may share the file."""

    def __init__(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> None:
        self.path = cache_folder() / "features" / f"{name}.sqlite"
        self.shape, self.dtype = shape, dtype

    def missing(self, keys: Sequence[bytes]) -> list[int]:
        """The places of the keys that have no row."""
        present = {key for (key,) in self._select("key", keys)}
        return [place for place, key in enumerate(keys) if key not in present]

    def read(self, keys: Sequence[bytes]) -> dict[bytes, Tensor]:
        """The rows that there are."""
        return {
            key: torch.frombuffer(bytearray(value), dtype=self.dtype).view(*self.shape)
            for key, value in self._select("key, value", keys)
        }

    def write(self, keys: Sequence[bytes], rows: Tensor) -> None:
        """Add rows. One that another run has added meanwhile stays."""
        values = rows.to("cpu", self.dtype).contiguous().view(torch.uint8).numpy()
        with self._open() as database:
            pairs = zip(keys, (row.tobytes() for row in values), strict=True)
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", pairs)

    def _select(self, columns: str, keys: Sequence[bytes]) -> Iterator[tuple[bytes, ...]]:
        with self._open() as database:
            for start in range(0, len(keys), KEYS_A_QUERY):
                some = keys[start : start + KEYS_A_QUERY]
                marks = ",".join("?" * len(some))
                yield from database.execute(
                    f"SELECT {columns} FROM features WHERE key IN ({marks})", some
                )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)"
                )
                yield database
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot keep features in {self.path}: {error}. Delete it, make room there, or "
                "name another folder in CLNB_CACHE."
            ) from error
