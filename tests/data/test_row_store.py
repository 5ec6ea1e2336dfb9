import os
import sqlite3
from contextlib import closing

import pytest
import torch

from clnb import InputError
from clnb.data.row_store import CachedRows, Rows


def numbered(keys, width=4):
    return torch.tensor(keys).float()[:, None].expand(-1, width)


def fetched(store, keys):
    """The keys whose rows had to be computed."""
    asked, width = [], store.shape[0]

    def compute(places):
        asked.extend(keys[place] for place in places)
        return numbered(asked, width)

    assert torch.equal(store.fetch(keys, compute), numbered(keys, width))
    return asked


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32])
def test_scratch_rows_come_back_as_they_were(dtype):
    values = (9 * torch.rand(3, 2, 5)).to(dtype)
    with closing(Rows((2, 5), dtype)) as rows:
        rows.put([0, 1, b"two"], values)
        assert torch.equal(torch.stack([rows.get(key) for key in (0, 1, b"two")]), values)
        assert rows.get(2) is None


@pytest.mark.parametrize(
    "damage",
    ["value = zeroblob(16)", "value = x'00'", "value = NULL", "(sum, value) = ({other})"],
)
def test_a_row_is_computed_once_unless_it_is_damaged(damage):
    store = CachedRows("features", "test", [4], torch.float32)
    assert (fetched(store, [1, 2]), fetched(store, [3, 2, 1])) == ([1, 2], [3])
    damage = damage.format(other="SELECT sum, value FROM rows WHERE key = 1")
    with closing(sqlite3.connect(store.path)) as database, database:
        database.execute(f"UPDATE rows SET {damage} WHERE key = 2")
    assert (fetched(store, [1, 2, 3]), fetched(store, [2])) == ([2], [])


def test_the_limit_removes_the_stalest_store_and_then_stops_keeping(monkeypatch):
    monkeypatch.setenv("CLNB_CACHE_GB", "0.001")
    stores = [CachedRows("features", name, [100_000], torch.float32) for name in "abc"]
    for used, store in enumerate(stores[:2]):
        fetched(store, [1])
        os.utime(store.path, (used, used))
    fetched(stores[2], [1])
    assert [store.path.exists() for store in stores] == [False, True, True]
    assert fetched(stores[2], [1, 2, 3]) == fetched(stores[2], [1, 2, 3]) == [2, 3]
    assert sum(path.stat().st_size for path in stores[2].path.parent.iterdir()) < 1e6


def test_a_bad_limit_is_named(monkeypatch):
    monkeypatch.setenv("CLNB_CACHE_GB", "10GB")
    with pytest.raises(InputError, match="CLNB_CACHE_GB"):
        fetched(CachedRows("features", "test", [4], torch.float32), [1])
