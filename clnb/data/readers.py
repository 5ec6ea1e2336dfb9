"""Readers for the formats in which image sets are shipped."""

import gzip
import io
import json
import math
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import BadZipFile

import numpy as np
import torch
from PIL import Image, ImageOps
from tqdm import tqdm

from clnb.data.samples import Samples
from clnb.errors import InputError
from clnb.pictures import upright_rgb

Shape = tuple[int, int, int]
IMAGE_SUFFIXES = {
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".jpeg",
    ".jpg",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file raises into one error that names it."""
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error, struct.error) as error:
        raise InputError(
            f"Cannot read {path}: it is cut short, damaged or of another format ({error}). "
            "Replace it or remove it."
        ) from error


def read_idx(path: Path) -> np.ndarray:
    """An array of bytes in MNIST's IDX format, gzipped or not."""
    with reading(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        zeros, kind, axes = struct.unpack_from(">HBB", content)
        if (zeros, kind) != (0, 8):
            raise ValueError("not an IDX file")
        shape = struct.unpack_from(f">{axes}I", content, 4)
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * axes)
        if values.size != math.prod(shape):
            raise ValueError(f"{values.size:,} of {math.prod(shape):,} bytes")
        return values.reshape(shape).copy()


def decode(file: Path | IO[bytes], shape: Shape) -> np.ndarray:
    """An image file as `[C, H, W]` bytes, scaled and cropped about its centre where it must be."""
    channels, height, width = shape
    with Image.open(file) as opened:
        image = upright_rgb(opened).convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height))
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


@dataclass(frozen=True)
class Files:
    """The files in a folder or an archive, by their names within it."""

    root: Path
    names: Sequence[str]
    open: Callable[[str], IO[bytes]]

    def read(self, labels: Mapping[str, int], shape: Shape) -> Samples:
        """Decode the named images into memory."""
        images = np.empty((len(labels), *shape), np.uint8)
        for row, name in enumerate(tqdm(labels, "Reading images", leave=False, disable=None)):
            with reading(self.root / name), self.open(name) as file:
                images[row] = decode(file, shape)
        return Samples(
            torch.from_numpy(images), torch.tensor([*labels.values()], dtype=torch.int64)
        )


def read_files(paths: Sequence[Path], labels: Sequence[int], shape: Shape) -> Samples:
    """Decode image files into memory."""
    files = Files(Path(), (), lambda name: Path(name).open("rb"))  # noqa: SIM115
    return files.read(dict(zip(map(str, paths), labels, strict=True)), shape)


def class_names(folder: Path) -> list[str]:
    """The sorted names of a folder's class folders."""
    return sorted(p.name for p in folder.iterdir() if p.is_dir() and p.name[0] != ".")


def list_images(folder: Path, classes: Sequence[str]) -> tuple[list[Path], list[int]]:
    """The images under `folder/<class>/`, and each one's class number."""
    found = [
        (path, label)
        for label, name in enumerate(classes)
        for path in sorted((folder / name).rglob("[!.]*"))
        if path.suffix.lower() in IMAGE_SUFFIXES
    ]
    return [path for path, _ in found], [label for _, label in found]


def read_parquet(shards: Sequence[Path], shape: Shape) -> tuple[Samples, list[str]]:
    """Hugging Face's Parquet shards, and the class names that they carry."""
    import pyarrow.parquet as pq

    images, labels, names = [], [], []
    for shard in tqdm(shards, "Reading shards", leave=False, disable=None):
        with reading(shard), pq.ParquetFile(shard) as file:
            schema = file.schema_arrow
            image = "img" if "img" in schema.names else "image"
            label = "fine_label" if "fine_label" in schema.names else "label"
            for rows in file.iter_batches(1024, columns=[image, label]):
                images += [decode(io.BytesIO(i["bytes"]), shape) for i in rows[image].to_pylist()]
                labels += rows[label].to_pylist()
            info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
            names = info.get("features", {}).get(label, {}).get("names", [])
    return Samples(torch.from_numpy(np.stack(images)), torch.tensor(labels)), names
