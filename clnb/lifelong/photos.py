"""A photo file, as cameras and editors save it, turned into a square of pixels."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from clnb.data.pictures import upright_rgb
from clnb.extras import require

MAX_PIXELS = 250_000_000  # phones reach 200 million
FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "HEIF": (".heic", ".heif", ".hif"),
    "AVIF": (".avif",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
}
SUFFIXES = tuple(suffix for suffixes in FORMATS.values() for suffix in suffixes)


class Skipped(NamedTuple):
    """A file that was left out, and why."""

    path: str
    reason: str


def named_as_photo(name: str) -> bool:
    """Whether a file's extension is a photo's."""
    return name.lower().endswith(SUFFIXES)


@cache
def readable_formats() -> list[str]:
    """Prepare Pillow, once. Its other formats stay off, as some of them run outside programs."""
    require("pillow_heif", "photos").register_heif_opener()
    Image.init()
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    return [name for name in FORMATS if name in Image.OPEN]


def square(image: Image.Image, size: int) -> Tensor:
    """The whole photo as `[3, size, size]` floats from 0 to 255, as ONNX's Resize scales it."""
    image = upright_rgb(image)
    bands = [
        image.getchannel(band).convert("F").resize((size, size), Image.Resampling.BILINEAR)
        for band in "RGB"
    ]
    return torch.tensor(np.stack([np.asarray(band) for band in bands]))


def read(path: Path, size: int, draft: bool = False) -> Tensor | Skipped:
    """A file's `square`, or why it has none. `draft` decodes large JPEGs at a reduced size."""
    formats = readable_formats()
    too_large = Skipped(str(path), f"over the limit of {MAX_PIXELS:,} pixels")
    try:
        if not path.is_file():
            return Skipped(str(path), "no such file")
        with Image.open(path, formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                return too_large
            if draft:
                image.draft(None, (2 * size, 2 * size))
            return square(image, size)
    except Image.DecompressionBombError:
        return too_large
    except UnidentifiedImageError:
        return Skipped(str(path), "damaged, or not a photo")
    except Exception as error:  # each decoder has its own kinds of error
        return Skipped(str(path), f"cannot be read: {' '.join(str(error).split())}")
