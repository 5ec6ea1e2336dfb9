"""Strongly distorted copies of a batch, for losses that compare two views of one image."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data.batch import rows_on
from clnb.mps import off_mps

LEAST_AREA = 0.2
JITTER = 0.4


def distorted(x: Tensor, rng: np.random.Generator) -> Tensor:
    """A random crop of each image. Colour photos are also mirrored, recoloured or made grey.

    Samples that are no images lose a fifth of their values instead.
    """

    def draw(values: np.ndarray) -> Tensor:
        return rows_on(x.device, values.astype(np.float32))

    count = len(x)
    if x.ndim != 4 or x.shape[2] == 1:
        return x * draw(rng.random(x.shape) > 0.2).to(x.dtype)
    colour = x.shape[1] == 3
    side = np.sqrt(rng.uniform(LEAST_AREA if colour else 0.7, 1, count))  # a digit needs its ends
    right, down = rng.uniform(-1, 1, (2, count)) * (1 - side)
    mirror = rng.choice([-1, 1], count) if colour else 1
    theta = np.array([[side * mirror, 0 * side, right], [0 * side, side, down]]).transpose(2, 0, 1)
    grid = F.affine_grid(draw(theta), list(x.shape), align_corners=False)
    x = off_mps(F.grid_sample, x, grid, padding_mode="border", align_corners=False)
    if not colour:
        return x
    factors = 1 + rng.uniform(-JITTER, JITTER, (3, count)) * (rng.random(count) < 0.8)
    factors[2] *= rng.random(count) > 0.2  # no saturation at all
    brightness, contrast, saturation = draw(factors)[:, :, None, None, None]
    x = torch.lerp(x.mean((1, 2, 3), keepdim=True), x, contrast) * brightness
    return torch.lerp(x.mean(1, keepdim=True), x, saturation)
