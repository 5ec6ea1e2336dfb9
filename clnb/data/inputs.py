"""The one reader of a user's samples: images in any usual form, vectors, series and tokens."""

import io
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from clnb.data.batch import to_float
from clnb.data.protocol import Form
from clnb.errors import InputError
from clnb.pictures import depth, upright

Kind = Literal["auto", "images", "values"]
PIXEL_TYPES = {"uint8", "uint16"}
BRIGHT = 32
"""Whole numbers up to 255 are taken for pixels only if some are above this."""


def as_array(sample: Any) -> np.ndarray:
    """One sample in its own type. A picture or its file gives `[C, H, W]`."""
    if isinstance(sample, Mapping) and {"bytes", "path"} <= sample.keys():  # Hugging Face's
        sample = io.BytesIO(sample["bytes"]) if sample["bytes"] else sample["path"]
    if isinstance(sample, str | os.PathLike | io.BytesIO):
        try:
            file = sample if isinstance(sample, io.BytesIO) else Path(sample).expanduser()
            with Image.open(file, formats=("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")) as opened:
                return as_array(opened)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(
                f"Cannot read {str(sample)[:80]!r} as an image file ({type(error).__name__}). "
                "If it is text, turn it into token ids first."
            ) from None
    if isinstance(sample, Image.Image):
        image = upright(sample)
        array = np.atleast_3d(np.array(image)).transpose(2, 0, 1)
        return array.clip(0, 65535).astype(np.uint16) if image.mode[0] == "I" else array
    if isinstance(sample, Tensor):
        sample = sample.detach().cpu()
        sample = sample.float() if sample.is_floating_point() else sample
    try:
        array = np.array(sample.numpy() if isinstance(sample, Tensor) else sample)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "buif" or not array.ndim or not array.size:
        raise InputError(
            f"A sample is an image or an array of real numbers, and not {str(sample)[:60]!r}."
        )
    return array


def stack(arrays: Sequence[np.ndarray], what: str) -> np.ndarray:
    """The samples as one array. Grey pictures among coloured ones become coloured."""
    coloured = {array.shape[1:] for array in arrays if array.ndim == 3 and len(array) == 3}
    arrays = [a.repeat(3, 0) if len(a) == 1 and a.shape[1:] in coloured else a for a in arrays]
    first = arrays[0]
    for number, array in enumerate(arrays):
        if array.shape != first.shape:
            raise InputError(
                f"Sample {number} of {what} is {list(array.shape)} and the first is "
                f"{list(first.shape)}: add a transform that resizes them alike, or pads them."
            )
        if array.dtype != first.dtype and {array.dtype.name, first.dtype.name} & PIXEL_TYPES:
            raise InputError(
                f"Sample {number} of {what} is {array.dtype} and the first is {first.dtype}, so "
                "their scales differ. Convert them alike."
            )
    return np.stack(arrays)


def read(
    samples: np.ndarray, what: str, kind: Kind = "auto", like: Form | None = None
) -> tuple[Tensor, Form]:
    """`[N, ...]` as a benchmark holds it, and its form. `like` is the form to read it as."""
    _check_finite(samples, what)
    samples = samples.astype(samples.dtype.newbyteorder("="), copy=False)
    white = None if kind == "values" else _white(samples, kind, like)
    if white and samples.dtype.name not in {*PIXEL_TYPES, "bool"} and not like and kind == "auto":
        warnings.warn(
            f"{what.capitalize()} holds whole numbers from 0 to 255, so they are read as pixels "
            "and scaled to 0–1. To keep them as they are, pass kind='values'.",
            stacklevel=5,
        )
    if white in (1, 255):
        samples = samples.astype(np.uint8, copy=False) * np.uint8(255 // white)
    elif white:
        samples = samples.astype(np.float32) / np.float32(white)
    else:
        whole = samples.dtype.kind in "iu"
        samples = samples.astype(np.int64 if whole else np.float32, copy=False)
    samples = samples if kind == "values" else _channels_first(samples, kind)
    if kind != "values" and not like and samples.ndim == 4:
        _refuse_channels_last(samples.shape[1:], what)
    tensor = torch.from_numpy(np.ascontiguousarray(samples))
    if tensor.dtype == torch.uint8:
        return tensor, Form()
    low, high = (bound.item() for bound in tensor.aminmax())
    return tensor, Form(
        "floats" if tensor.is_floating_point() else "integers", low, high, white or 255
    )


def _check_finite(samples: np.ndarray, what: str) -> None:
    if samples.dtype.kind == "f":
        largest = np.finfo(np.float32).max
        sound = (np.abs(samples) <= largest).reshape(len(samples), -1).all(1)
        if not sound.all():
            raise InputError(
                f"Sample {sound.argmin()} of {what} has a value that is NaN or not finite "
                f"({(~sound).sum()} of {len(sound)} do). Fill those in, or leave the samples out."
            )


def _white(samples: np.ndarray, kind: Kind, like: Form | None) -> int | None:
    """The value that means white, if these are pixels in whole numbers."""
    shape, name = samples.shape[1:], samples.dtype.name
    if like and like.type == "integers":
        return None
    if name == "uint8":
        return 255
    pictured = kind == "images" or (like and like.type == "bytes") or _is_picture_shaped(shape)
    if name == "bool":
        return 1 if pictured or len(shape) == 2 else None
    if name == "uint16" and (pictured or (len(shape) == 2 and min(shape) >= 8)):
        return like.white if like and like.white > 255 else 2 ** depth(samples.max()) - 1
    if not pictured or (like and not like.unit):
        return None
    floor = 1 if kind == "images" or like else BRIGHT
    in_range = samples.min() >= 0 and floor < samples.max() <= 255
    return 255 if in_range and (samples == samples.round()).all() else None


def _is_picture_shaped(shape: tuple[int, ...]) -> bool:
    if len(shape) == 2:
        return shape[0] == shape[1] or min(shape) >= 16
    return len(shape) == 3 and min(shape[0], shape[2]) <= 4


def _channels_first(samples: np.ndarray, kind: Kind) -> np.ndarray:
    shape, is_bytes = samples.shape[1:], samples.dtype == np.uint8
    floats = samples.dtype.kind == "f"
    pixels = is_bytes or (floats and samples.min() >= 0 and samples.max() <= 1)
    if len(shape) == 2:
        grey = is_bytes or kind == "images" or (floats and _is_picture_shaped(shape))
        return samples[:, None] if grey else samples
    if len(shape) != 3 or shape[0] in (1, 3):
        return samples
    has_opacity = shape[0] > 4 and ((shape[2] == 4 and pixels) or (shape[2] == 2 and is_bytes))
    if shape[2] in (1, 3) or has_opacity:
        return _on_white(samples.transpose(0, 3, 1, 2))
    return samples


def _refuse_channels_last(shape: tuple[int, ...], what: str) -> None:
    if shape[0] == shape[1] > max(3, shape[2]):
        raise InputError(
            f"Samples of {what} are {list(shape)}, which would be read as {shape[0]} channels. "
            "Move the channels to the front, or pass kind='values' if they are there."
        )


def _on_white(images: np.ndarray) -> np.ndarray:
    """Images whose last channel may be their opacity, without it."""
    if images.shape[1] in (1, 3):
        return images
    white = 255 if images.dtype == np.uint8 else 1
    opacity = images[:, -1:].astype(np.float32) / white
    shown = images[:, :-1] * opacity + white * (1 - opacity)
    return shown.round().astype(np.uint8) if white == 255 else shown


def check_alike(form: Form, other: Form, what: str, than: str, refuse: bool = False) -> None:
    """Refuse bytes beside floats of another scale, and warn of two scales that are far apart.

    Tasks may differ so by design. With `refuse`, standardised values beside 0 to 1 are an error.
    """
    sizes = sorted(max(abs(f.low), abs(f.high)) for f in (form, other))
    message = f"{what.capitalize()} holds {form}, and {than} {other}. Transform them alike."
    types = form.type, other.type
    lower, upper = sorted((form, other), key=lambda f: f.low)
    shifted = upper.unit and upper.low >= 0 and lower.low < -0.3 and not lower.unit
    if ("bytes" in types and form.unit != other.unit) or (refuse and shifted):
        raise InputError(message)
    if types == ("floats", "floats") and (shifted or sizes[1] > 20 * sizes[0]):
        warnings.warn(message, stacklevel=4)


def conform(samples: Tensor, shape: Sequence[int], form: Form | None) -> Tensor:
    """Samples that `read` gave, in the shape and the type that a learner takes."""
    own, wanted = tuple(samples.shape[1:]), tuple(shape)
    if len(own) == len(wanted) == 3 and own[1:] == wanted[1:]:
        if (own[0], wanted[0]) == (1, 3):
            samples = samples.expand(-1, 3, -1, -1)
        elif (own[0], wanted[0]) == (3, 1) and (samples == samples[:, :1]).all():
            samples = samples[:, :1]
    if not same_shape(samples.shape[1:], wanted):
        raise InputError(f"Expected images of shape {list(wanted)}, got {list(own)}.")
    samples = samples.reshape(-1, *wanted)
    if form and form.type == "integers":
        if samples.is_floating_point() and not torch.equal(samples, samples.round()):
            raise InputError("This learner takes whole numbers, such as token ids, and not floats.")
        return samples.long()
    if form and form.type == "bytes" and samples.dtype != torch.uint8:
        return (samples * 255).round().clamp(0, 255).to(torch.uint8)
    stays_bytes = samples.dtype == torch.uint8 and not (form and form.type == "floats")
    return samples if stays_bytes else to_float(samples).float()


def same_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two shapes differ only in axes of length 1."""
    return [n for n in first if n != 1] == [n for n in second if n != 1]


def as_images(images: Any, shape: Sequence[int], form: Form | None = None) -> Tensor:
    """One sample or several, in any form that a data set may have, as `[B, *shape]`."""
    picture = isinstance(images, Image.Image | str | os.PathLike | Mapping)
    if not picture and not len(images := images if hasattr(images, "__len__") else list(images)):
        return torch.empty(0, *shape)
    if isinstance(images, list | tuple) and not isinstance(images[0], int | float | np.number):
        return torch.cat([to_float(as_images(image, shape, form)) for image in images])
    array = as_array(images)
    several = same_shape(array.shape[1:], shape) or array.ndim > max(3, len(shape))
    samples = array if several and not picture else array[None]
    # With no form, all but bytes are taken as they come.
    as_trained = form or Form("floats", -np.inf, np.inf)
    laid_out = samples.shape[1:] == tuple(shape)
    as_is = laid_out and not as_trained.unit and samples.dtype.name not in PIXEL_TYPES
    tensor, own = read(samples, "the input", "values" if as_is else "auto", as_trained)
    if form and "bytes" in (own.type, form.type) and own.unit != form.unit:
        check_alike(own, form, "the input", "the training set had")
    return conform(tensor, shape, form if as_trained.type == "integers" else None)
