"""Blurry tasks (Bang et al., CVPR 2021): a share of each task's samples turns up in the others."""

from collections.abc import Sequence

import numpy as np
import torch

from clnb import seeds
from clnb.data.samples import Samples
from clnb.data.task import Label, TaskSpec
from clnb.errors import InputError


def with_visitors(labels: Sequence[list[Label]], tasks: int) -> list[list[Label]]:
    """Each task's own labels, and then those of the others among the first `tasks`."""
    every = [label for own in labels[:tasks] for label in own]
    return [list(dict.fromkeys([*own, *every])) for own in labels]


def arrivals(
    homes: Sequence[tuple[list[Label], Samples]], spec: TaskSpec, share: float, seed: int
) -> Samples:
    """The samples of every task that end up in this one, labelled by their place in its labels."""
    images, labels = [], []
    for home, (own, samples) in enumerate(homes):
        if type(samples) is not Samples:
            raise InputError("blur needs a benchmark whose images are all in memory.")
        rng, count = seeds.generator(seed, "blur", home), len(samples)
        away = (rng.random(count) < share) * rng.integers(1, max(2, len(homes)), count)
        here = samples.take(np.flatnonzero((home + away) % len(homes) == spec.index))
        images.append(here.images)
        labels.append(torch.tensor([spec.labels.index(label) for label in own])[here.labels])
    return Samples(torch.cat(images), torch.cat(labels))
