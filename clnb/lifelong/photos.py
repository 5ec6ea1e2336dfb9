"""A photo file, as cameras and editors save it, turned into a square of pixels."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from clnb.errors import InputError
from clnb.extras import require
from clnb.pictures import upright_rgb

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


def quick_square(image: Image.Image, size: int) -> Tensor:
    """`square` to within its rounding to bytes, in a third of the time."""
    small = upright_rgb(image).resize((size, size), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(small)).permute(2, 0, 1).float()


def from_array(array: np.ndarray) -> list[Image.Image]:
    """The photo in `[H, W]` or `[H, W, 3]`, or those in `[N, H, W, 3]`: 0 to 255, or 0 to 1."""
    colour = array.ndim in (3, 4) and array.shape[-1] in (1, 3, 4)
    usable = array.size and array.dtype.kind in "uif" and 0 <= array.min() <= array.max() <= 255
    if not (usable and (colour or array.ndim == 2)):
        raise InputError(
            f"An array of photos is [height, width, 3] or [count, height, width, 3], in RGB from 0 "
            f"to 255 or 0 to 1. This one is {list(array.shape)} of {array.dtype}."
        )
    if array.dtype.kind == "f":
        array = (array * (255 if array.max() <= 1 else 1)).round()
    photos = array.astype(np.uint8) if array.ndim == 4 else [array.astype(np.uint8)]
    return [Image.fromarray(p[..., 0] if colour and p.shape[-1] == 1 else p) for p in photos]


def pixels(photo: Path | Image.Image, size: int, quick: bool) -> Tensor | Skipped:
    """The square of a file or of an image."""
    if isinstance(photo, Path):
        return read(photo, size, quick)
    return (quick_square if quick else square)(photo, size)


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
                image.draft(None, (size, size))
            return (quick_square if draft else square)(image, size)
    except Image.DecompressionBombError:
        return too_large
    except UnidentifiedImageError:
        return Skipped(str(path), "damaged, or not a photo")
    except Exception as error:  # each decoder has its own kinds of error
        return Skipped(str(path), f"cannot be read: {' '.join(str(error).split())}")
