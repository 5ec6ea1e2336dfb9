"""The one-pass benchmarks of the CTN paper, and their small twin on the shipped digits."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from clnb import seeds
from clnb.data import cifar, mini_imagenet
from clnb.data.cifar import CIFAR100
from clnb.data.core50 import CORE50
from clnb.data.mini_imagenet import MINI_IMAGENET
from clnb.data.mnist import MNIST, digits
from clnb.data.protocol import Protocol
from clnb.data.recipe import Recipe, split
from clnb.data.samples import Samples
from clnb.data.source import ImageSet
from clnb.data.task import Part

TUNING_TASKS = 3
IMAGES_A_TASK = 1000
# The paper keeps one task order for all its seeds.
ORDER_SEED = 0


def changed_digits(
    images: ImageSet, seed: int, tuning: bool, tasks: int, change: Callable[[Samples, int], Samples]
) -> list[Part]:
    """Each task has all ten digits, under its own `change`."""
    parts = []
    for task in range(TUNING_TASKS) if tuning else range(TUNING_TASKS, TUNING_TASKS + tasks):
        rows = seeds.generator(seed, "images", task).permutation(len(images.train))
        train = images.train.take(rows[:IMAGES_A_TASK])
        # All tasks share one test set, so tuning is scored on unused training images instead.
        unused = rows[IMAGES_A_TASK:][: len(images.test)]
        test = images.train.take(unused) if tuning else images.test
        parts.append(Part(images.classes, change(train, task), change(test, task)))
    return parts


def _shuffle(samples: Samples, task: int) -> Samples:
    pixels = torch.from_numpy(seeds.generator(ORDER_SEED, "pixels", task).permutation(28 * 28))
    flat = samples.images.flatten(1)
    return Samples(flat.gather(1, pixels.expand_as(flat)).view_as(samples.images), samples.labels)


def _split_in_fives(
    images: ImageSet, seed: int, tuning: bool, order: Sequence[int] = ()
) -> list[Part]:
    classes = order or seeds.generator(ORDER_SEED, "classes").permutation(len(images.classes))
    return split(images, classes[: 5 * TUNING_TASKS] if tuning else classes[5 * TUNING_TASKS :], 5)


def _by_category(images: ImageSet, seed: int, tuning: bool) -> list[Part]:
    """CORe50's objects in order, as in CTN's code: o1 to o5 are one category, and so on."""
    names = [str(name) for name in images.classes]
    return split(images, sorted(range(len(names)), key=lambda c: (len(names[c]), names[c])), 5)


_MLP = {"backbone": "mlp", "shared_head": True}
_SLIM = {"tasks": 17, "backbone": "resnet18_slim", "stem": "maxpool", "block_relu": False}
# The batch size and the scaling to ±1 are those of CTN's code. Its Table 4 counts the 7×7 stem.
_CORE50 = _SLIM | {"tasks": 10, "backbone": "resnet18", "stem": "imagenet", "batch_size": 32}

RECIPES = [
    Recipe(
        Protocol(
            "permuted_digits",
            (1, 28, 28),
            defaults=_MLP | {"tasks": 5},
            like="permuted_mnist",
            tuning_tasks=TUNING_TASKS,
        ),
        [digits],
        partial(changed_digits, tasks=5, change=_shuffle),
    ),
    Recipe(
        Protocol(
            "permuted_mnist",
            (1, 28, 28),
            defaults=_MLP | {"tasks": 20},
            tuning_tasks=TUNING_TASKS,
            paper_backbones=("mlp",),
        ),
        [MNIST.load],
        partial(changed_digits, tasks=20, change=_shuffle),
    ),
    Recipe(
        Protocol(
            "split_cifar100",
            (3, 32, 32),
            defaults=_SLIM,
            tuning_tasks=TUNING_TASKS,
            paper_backbones=("resnet18_slim",),
        ),
        [CIFAR100.load],
        _split_in_fives,
        seeded=False,
        ctn_parts=partial(_split_in_fives, order=cifar.CTN_ORDER),
    ),
    Recipe(
        Protocol(
            "split_mini_imagenet",
            MINI_IMAGENET.shape,
            defaults=_SLIM,
            tuning_tasks=TUNING_TASKS,
            paper_backbones=("resnet18_slim",),
        ),
        [MINI_IMAGENET.load],
        _split_in_fives,
        seeded=False,
        ctn_parts=partial(_split_in_fives, order=mini_imagenet.CTN_ORDER),
    ),
    Recipe(
        Protocol(
            "core50",
            CORE50.shape,
            defaults=_CORE50,
            paper_backbones=("resnet18",),
            mean=(0.5,),
            std=(0.5,),
        ),
        [CORE50.load],
        _by_category,
        seeded=False,
    ),
]
