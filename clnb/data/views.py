"""Strongly distorted copies of a batch, for losses that compare two views of one image."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data.batch import Batch, rows_on
from clnb.mps import off_mps

DIGIT_AREA = 0.7  # a digit needs its ends


def is_photo(x: Tensor) -> bool:
    """Whether a batch holds colour images, whose classes a mirror leaves as they are."""
    return x.ndim == 4 and x.shape[1] == 3 and x.shape[2] > 1


def distorted(
    x: Tensor,
    rng: np.random.Generator,
    least_area: float = 0.2,
    jitter: float = 0.4,
    grey: float = 0.2,
) -> Tensor:
    """A random crop of each image. Colour photos are also mirrored, recoloured or made grey.

    A crop keeps `least_area` or more. Brightness, contrast and saturation change by up to `jitter`,
    and a share `grey` loses its colour. Samples that are no images lose a fifth of their values.
    """

    def draw(values: np.ndarray) -> Tensor:
        return rows_on(x.device, values.astype(np.float32))

    count = len(x)
    if x.ndim != 4 or x.shape[2] == 1:
        return x * draw(rng.random(x.shape) > 0.2).to(x.dtype)
    colour = is_photo(x)
    side = np.sqrt(rng.uniform(least_area if colour else max(least_area, DIGIT_AREA), 1, count))
    right, down = rng.uniform(-1, 1, (2, count)) * (1 - side)
    mirror = rng.choice([-1, 1], count) if colour else 1
    theta = np.array([[side * mirror, 0 * side, right], [0 * side, side, down]]).transpose(2, 0, 1)
    grid = F.affine_grid(draw(theta), list(x.shape), align_corners=False)
    x = off_mps(F.grid_sample, x, grid, padding_mode="border", align_corners=False)
    if not (colour and (jitter or grey)):
        return x
    factors = 1 + rng.uniform(-jitter, jitter, (3, count)) * (rng.random(count) < 0.8)
    factors[2] *= rng.random(count) > grey  # no saturation at all
    brightness, contrast, saturation = draw(factors)[:, :, None, None, None]
    x = torch.lerp(x.mean((1, 2, 3), keepdim=True), x, contrast) * brightness
    return torch.lerp(x.mean(1, keepdim=True), x, saturation)


def filled(new: Batch, old: Batch | None, count: int) -> Batch:
    """`new` and `count` more samples: those of `old`, and repeats while a memory has too few.

    So every step has one shape, which a CUDA graph needs, and the first step's FLOPs are typical.
    """
    both, size = Batch.join(new, old) if old else new, len(new) + count
    return both if len(both) == size else both[torch.arange(size, device=new.y.device) % len(both)]
