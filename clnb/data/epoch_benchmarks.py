"""The many-epoch benchmarks of the CCLL paper, and their small twin on the shipped digits."""

from dataclasses import replace
from functools import partial

from clnb import seeds
from clnb.data.augment import Augmentation
from clnb.data.cifar import CIFAR10, CIFAR100
from clnb.data.mnist import digits
from clnb.data.protocol import Protocol
from clnb.data.recipe import Recipe, split
from clnb.data.source import ImageSet
from clnb.data.streamed import StreamedSource
from clnb.data.svhn import SVHN
from clnb.data.task import Part

# The paper gives the rates and schedules; the rest is from the same authors' EFT code.
SGD = {"batch_size": 128, "lr": 0.01, "momentum": 0.9, "weight_decay": 5e-3}
RESNET = {"epochs": 150, "milestones": (50 / 150, 100 / 150, 125 / 150), "decay": 0.1}
LENET = {"epochs": 100, "milestones": (0.2, 0.4, 0.6, 0.8), "decay": 0.5}
PRETRAINED = {"epochs": 3, "batch_size": 48, "weight_decay": 0.0, "milestones": ()}
FACES = {"epochs": 70, "milestones": (20 / 70, 40 / 70, 60 / 70)}

CIFAR = Protocol(
    "cifar",
    (3, 32, 32),
    online=False,
    defaults=SGD | RESNET | {"backbone": "resnet18"},
    by_backbone={"lenet": LENET, "lenet_bn": LENET, "pretrained": PRETRAINED},
    like="cifar100_10",
    paper_backbones=("resnet18",),
    mean=(0.5071, 0.4865, 0.4409),
    std=(0.2673, 0.2564, 0.2762),
    augmentation=Augmentation(shift=4, flip=True, rotate=10),
)
LARGE = replace(
    CIFAR,
    shape=(3, 224, 224),
    defaults=CIFAR.defaults | {"tasks": 10, "stem": "imagenet"},
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
    augmentation=Augmentation(shift=16, flip=True, rotate=10),
    top5=True,
)
IMAGENET100 = StreamedSource(
    "imagenet100", LARGE.image_shape, 100, elsewhere="Get ILSVRC 2012 from https://image-net.org/."
)
MS_CELEB_10K = StreamedSource(
    "ms_celeb_10k", LARGE.image_shape, 10_000, elsewhere="Its publisher has withdrawn it."
)


def in_order(images: ImageSet, seed: int, tuning: bool, per_task: int) -> list[Part]:
    """The classes in their own order."""
    return split(images, range(len(images.classes)), per_task)


def shuffled(images: ImageSet, seed: int, tuning: bool, per_task: int) -> list[Part]:
    """The classes in an order for each seed."""
    return split(
        images, seeds.generator(seed, "classes").permutation(len(images.classes)), per_task
    )


def tasks_shuffled(images: ImageSet, seed: int, tuning: bool, per_task: int) -> list[Part]:
    """The tasks of `in_order`, in an order for each seed."""
    tasks = in_order(images, seed, tuning, per_task)
    return [tasks[index] for index in seeds.generator(seed, "tasks").permutation(len(tasks))]


def _ten_then_hundred(ten: ImageSet, hundred: ImageSet, seed: int, tuning: bool) -> list[Part]:
    # Copies without class names number both sets from 0, which would make them share labels.
    apart = [label + 10 if isinstance(label, int) else label for label in hundred.classes]
    later = shuffled(replace(hundred, classes=apart), seed, tuning, per_task=10)
    return in_order(ten, seed, tuning, per_task=10) + later[:5]


def _cifar100(per_task: int, *more_backbones: str) -> Recipe:
    tasks = 100 // per_task
    protocol = replace(
        CIFAR,
        name=f"cifar100_{per_task}",
        defaults=CIFAR.defaults | {"tasks": tasks},
        paper_backbones=("resnet18", *more_backbones),
    )
    return Recipe(protocol, [CIFAR100.load], partial(shuffled, per_task=per_task))


RECIPES = [
    Recipe(
        Protocol(
            "split_digits",
            (1, 28, 28),
            online=False,
            defaults=SGD
            | {"tasks": 5, "backbone": "lenet", "epochs": 3, "batch_size": 32, "weight_decay": 0},
            mean=(0.1307,),
            std=(0.3081,),
        ),
        [digits],
        partial(in_order, per_task=2),
        seeded=False,
    ),
    Recipe(
        replace(
            CIFAR,
            name="svhn",
            defaults=CIFAR.defaults | {"tasks": 5},
            mean=(0.4377, 0.4438, 0.4728),
            std=(0.1980, 0.2010, 0.1970),
            augmentation=Augmentation(shift=4, rotate=10),  # a mirrored digit is not that digit
        ),
        [SVHN.load],
        partial(tasks_shuffled, per_task=2),
    ),
    _cifar100(10, "lenet", "lenet_bn"),
    _cifar100(20),
    _cifar100(50),
    Recipe(
        replace(
            CIFAR,
            name="cifar10_100",
            defaults=CIFAR.defaults | {"tasks": 6, "backbone": "resnet32"},
            paper_backbones=("resnet32", "resnet18"),
        ),
        [CIFAR10.load, CIFAR100.load],
        _ten_then_hundred,
    ),
    Recipe(
        replace(LARGE, name="imagenet100"),
        [IMAGENET100.load],
        partial(shuffled, per_task=10),
    ),
    Recipe(
        replace(LARGE, name="ms_celeb_10k", defaults=LARGE.defaults | FACES),
        [MS_CELEB_10K.load],
        partial(shuffled, per_task=1000),
    ),
]
