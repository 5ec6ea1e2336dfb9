"""A batch of samples."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Batch:
    """Tensors with one row a sample.

    `x` is ready for the network (float, augmented), `y` is each sample's index among the logits,
    `tasks` is its task's number, and `raw` is the unaugmented image that a memory keeps.
    Further named fields, such as stored logits, travel with the rows.
    """

    def __init__(
        self, x: Tensor, y: Tensor, tasks: Tensor, raw: Tensor | None = None, **fields: Tensor
    ) -> None:
        self.x, self.y, self.tasks = x, y, tasks
        self.raw = x if raw is None else raw
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Tensor:
        raise AttributeError(f"This batch has no field {name!r}, only {', '.join(vars(self))}.")

    def __len__(self) -> int:
        return self.y.shape[0]

    def __getitem__(self, rows: slice | Tensor | Sequence[int]) -> "Batch":
        return Batch(**{name: value[rows] for name, value in vars(self).items()})

    def __repr__(self) -> str:
        return f"Batch({', '.join(f'{n}={list(v.shape)}' for n, v in vars(self).items())})"

    def replace(self, **fields: Tensor) -> "Batch":
        """A batch with these fields added or replaced."""
        return Batch(**(vars(self) | fields))

    @staticmethod
    def join(*batches: "Batch") -> "Batch":
        """One batch of all the rows, with the fields that every batch has."""
        shared = [name for name in vars(batches[0]) if all(name in vars(b) for b in batches)]
        return Batch(**{name: torch.cat([vars(b)[name] for b in batches]) for name in shared})


def to_float(raw: Tensor) -> Tensor:
    """Bytes become floats from 0 to 1. Other types stay as they are."""
    return raw.float().div_(255) if raw.dtype == torch.uint8 else raw


def rows_on(device: torch.device, rows: np.ndarray) -> Tensor:
    """Send numbers drawn on the host to a device, without waiting for a CUDA device."""
    return torch.from_numpy(rows).to(device, non_blocking=device.type == "cuda")
