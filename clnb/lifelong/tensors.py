"""A header and some arrays as one safetensors file, with no need of PyTorch."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from clnb.errors import InputError
from clnb.lifelong.headers import FORMAT

Arrays = dict[str, np.ndarray]


def pack(header: dict[str, Any], arrays: Arrays) -> bytes:
    """The file's contents."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"format": FORMAT, **header, "checksum": _checksum(arrays)}
    return save(arrays, {"clnb": json.dumps(header)})


def unpack(file: Path) -> tuple[dict[str, Any], Arrays]:
    """What `pack` was given."""
    with reading(file), safe_open(file, "numpy") as opened:
        header = parse(opened.metadata()["clnb"], file)
        arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        if header.get("checksum") not in (None, _checksum(arrays)):
            raise ValueError("its checksum is wrong")
    return header, arrays


def parse(text: str, file: Path) -> dict[str, Any]:
    """A header, unless a newer clnb wrote it."""
    header = json.loads(text)
    if header["format"] > FORMAT:
        raise InputError(f"{file} has format {header['format']}, which needs a newer clnb.")
    return header


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Whatever a damaged file raises in the block becomes one error that names it."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file} is damaged, or was not written by clnb ({reason}).") from None


def _checksum(arrays: Arrays) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, total)
    return total
