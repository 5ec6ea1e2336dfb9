"""A photo file, as cameras and editors save it, turned into a square of pixels."""

import hashlib
import importlib
import io
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from clnb.errors import InputError
from clnb.extras import require
from clnb.lifelong.headers import BaseInfo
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
_PLUGINS = ("Jpeg", "Png", "WebP", "Avif", "Bmp", "Gif", "Tiff")
SUFFIXES = tuple(suffix for suffixes in FORMATS.values() for suffix in suffixes)
Photo = Path | Image.Image | bytes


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
    for plugin in _PLUGINS:  # `Image.init` loads all of Pillow's, which is slow
        with suppress(ModuleNotFoundError):  # AVIF's came with Pillow 11.2
            importlib.import_module(f"PIL.{plugin}ImagePlugin")
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    return [name for name in FORMATS if name in Image.OPEN]


def _bicubic(image: Image.Image, info: BaseInfo) -> bool:
    return info.enlarging == "bicubic" and max(image.size) <= info.size


def square(image: Image.Image, info: BaseInfo) -> np.ndarray:
    """The whole photo as `[3, size, size]` floats from 0 to 255, as ONNX's Resize scales it."""
    image, shape, cubic = upright_rgb(image), (info.size, info.size), _bicubic(image, info)
    how = Image.Resampling.BICUBIC if cubic else Image.Resampling.BILINEAR
    bands = [image.getchannel(band).convert("F").resize(shape, how) for band in "RGB"]
    pixels = np.stack([np.asarray(band) for band in bands])
    return pixels.clip(0, 255) if cubic else pixels  # a cubic overshoots at edges


def quick_square(image: Image.Image, info: BaseInfo) -> np.ndarray:
    """`square` to within its rounding to bytes, in a third of the time."""
    if _bicubic(image, info):  # in bytes, Pillow would also clip between its two passes
        return square(image, info)
    small = upright_rgb(image).resize((info.size, info.size), Image.Resampling.BILINEAR)
    return np.asarray(small).transpose(2, 0, 1).astype(np.float32, order="C")


def digest(pixels: np.ndarray) -> bytes:
    """Equal for copies of a photo."""
    return hashlib.sha256(pixels.data).digest()


def colours(pixels: np.ndarray) -> bytes:
    """The mean colours of a grid of three by three, which saving a photo again barely moves."""
    cells = (Image.fromarray(band).resize((3, 3), Image.Resampling.BOX) for band in pixels)
    return np.stack([np.asarray(cell) for cell in cells]).round().astype(np.uint8).tobytes()


def alike(one: bytes, other: bytes) -> bool:
    """Whether two photos' `colours` are known, and as near as those of a photo saved again."""
    return bool(one and other) and all(abs(a - b) <= 2 for a, b in zip(one, other, strict=True))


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


def read(photo: Photo, info: BaseInfo, quick: bool = False) -> np.ndarray | Skipped:
    """A photo's `square`, or why it has none. `quick` decodes large JPEGs at a reduced size."""
    scale, path = quick_square if quick else square, str(photo) if isinstance(photo, Path) else ""
    formats = readable_formats()
    too_large = Skipped(path, f"over the limit of {MAX_PIXELS:,} pixels")
    try:
        if isinstance(photo, Image.Image):
            return scale(photo, info)
        if isinstance(photo, Path) and not photo.is_file():
            return Skipped(path, "no such file")
        file = io.BytesIO(photo) if isinstance(photo, bytes) else photo
        with Image.open(file, formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                return too_large
            if quick:
                image.draft(None, (info.size, info.size))
            return scale(image, info)
    except Image.DecompressionBombError:
        return too_large
    except UnidentifiedImageError:
        return Skipped(path, "damaged, or not a photo")
    except Exception as error:  # each decoder has its own kinds of error
        return Skipped(path, f"cannot be read: {' '.join(str(error).split())}")
