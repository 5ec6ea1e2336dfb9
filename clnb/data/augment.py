"""Augmentation of a whole batch at once, on the device that holds it."""

from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from clnb.data.batch import rows_on, to_float
from clnb.errors import InputError


@dataclass(frozen=True)
class Augmentation:
    """Random shifts (in pixels), mirroring and rotations (in degrees). The default does nothing."""

    shift: int = 0
    flip: bool = False
    rotate: float = 0.0

    def __call__(self, raw: Tensor, rng: np.random.Generator) -> Tensor:
        """Float images for the network, each moved by its own draw from `rng`."""
        x = to_float(raw)
        if not (len(x) and (self.shift or self.flip or self.rotate)):
            return x
        if x.ndim != 4:
            raise InputError("Only images can be shifted and mirrored: set shift=0 and flip=false.")
        count, _, height, width = x.shape
        angle = np.radians(rng.uniform(-self.rotate, self.rotate, count))
        mirror = rng.choice([-1, 1], count) if self.flip else 1
        right, down = rng.integers(-self.shift, self.shift + 1, (2, count))
        cos, sin = np.cos(angle), np.sin(angle)
        motion = [[cos * mirror, -sin, 2 * right / width], [sin * mirror, cos, 2 * down / height]]
        theta = rows_on(x.device, np.array(motion, np.float32).transpose(2, 0, 1))
        grid = F.affine_grid(theta, list(x.shape), align_corners=False)
        return F.grid_sample(x, grid, mode="nearest", align_corners=False)
