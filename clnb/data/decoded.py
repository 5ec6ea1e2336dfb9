"""Decoded images on disk, so that a data set too large for memory is decoded only once."""

import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from clnb.data.readers import Shape
from clnb.files import atomic


def make_store(path: Path, count: int, shape: Shape) -> Path | None:
    """An empty store at `path` if none is there, unless it would take half of the free space."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        size = count * _slot(shape).itemsize
        if 2 * size > shutil.disk_usage(path.parent).free:
            return None
        with atomic(path) as scratch, scratch.open("wb") as file:
            file.truncate(size)
    return path


def through_store(
    store: Path, row: int, shape: Shape, decode: Callable[[], np.ndarray]
) -> np.ndarray:
    """An image from the store, or decoded and put there. A checksum shows a slot to be whole."""
    slot = np.zeros((), _slot(shape))
    with store.open("r+b", buffering=0) as file:
        file.seek(row * slot.nbytes)
        file.readinto(slot.reshape(1).view(np.uint8).data)
        if slot["check"] != zlib.crc32(slot["image"].tobytes()) + 1:
            slot["image"] = decode()
            slot["check"] = zlib.crc32(slot["image"].tobytes()) + 1
            file.seek(row * slot.nbytes)
            file.write(slot.tobytes())
    return slot["image"]


def _slot(shape: Shape) -> np.dtype:
    return np.dtype([("check", np.uint64), ("image", np.uint8, shape)])
