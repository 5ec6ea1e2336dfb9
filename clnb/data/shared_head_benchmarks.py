"""The benchmarks that most papers use today. One head answers for every task."""

from dataclasses import replace
from functools import partial

from clnb import seeds
from clnb.data.augment import Augmentation
from clnb.data.cifar import CIFAR10, CIFAR100
from clnb.data.epoch_benchmarks import CIFAR, LARGE, PRETRAINED, in_order, shuffled
from clnb.data.mnist import MNIST
from clnb.data.online_benchmarks import ORDER_SEED, TUNING_TASKS, changed_digits
from clnb.data.pacs import PACS, by_domain
from clnb.data.protocol import Protocol
from clnb.data.recipe import Recipe
from clnb.data.samples import Samples
from clnb.data.tiny_imagenet import TINY_IMAGENET

# The protocol of Buzzega et al. (NeurIPS 2020).
_DER = {"backbone": "resnet18", "scenario": "class", "batch_size": 32, "lr": 0.03}
_SPLIT_CIFAR10 = Protocol(
    "split_cifar10",
    CIFAR.shape,
    online=False,
    defaults=_DER | {"tasks": 5, "epochs": 50},
    by_backbone={"pretrained": PRETRAINED},
    paper_backbones=("resnet18",),
    mean=(0.4914, 0.4822, 0.4465),
    std=(0.2470, 0.2435, 0.2616),
    augmentation=Augmentation(shift=4, flip=True),
    budget=500,
)
_TINY_IMAGENET = replace(
    _SPLIT_CIFAR10,
    name="tiny_imagenet",
    shape=TINY_IMAGENET.shape,
    defaults=_DER | {"tasks": 10, "epochs": 100},
    mean=(0.4802, 0.4481, 0.3975),
    std=(0.2764, 0.2689, 0.2816),
)
_PACS = replace(
    _SPLIT_CIFAR10,
    name="pacs",
    shape=PACS.shape,
    defaults=_DER | {"tasks": 4, "epochs": 30, "scenario": "domain", "stem": "imagenet"},
    paper_backbones=(),
    mean=LARGE.mean,
    std=LARGE.std,
    augmentation=Augmentation(shift=16, flip=True),
)


def _turn(samples: Samples, task: int) -> Samples:
    from torchvision.transforms.v2 import InterpolationMode, functional  # slow to import

    angle = seeds.generator(ORDER_SEED, "angle", task).uniform(0, 180)
    turn = partial(functional.rotate, angle=angle, interpolation=InterpolationMode.BILINEAR)
    return samples.map(turn)


RECIPES = [
    Recipe(
        Protocol(
            "split_mnist",
            (1, 28, 28),
            defaults={"tasks": 5, "backbone": "mlp", "scenario": "class"},
            paper_backbones=("mlp", "mlp400"),
            budget=500,
        ),
        [MNIST.load],
        partial(in_order, per_task=2),
        seeded=False,
    ),
    Recipe(
        Protocol(
            "rotated_mnist",
            (1, 28, 28),
            defaults={"tasks": 20, "backbone": "mlp", "shared_head": True},
            like="permuted_mnist",
            tuning_tasks=TUNING_TASKS,
            paper_backbones=("mlp",),
        ),
        [MNIST.load],
        partial(changed_digits, tasks=20, change=_turn),
    ),
    Recipe(
        Protocol(
            "online_cifar100",
            CIFAR.shape,
            defaults={"tasks": 20, "backbone": "resnet18_slim", "scenario": "class"},
            paper_backbones=("resnet18_slim",),
            mean=CIFAR.mean,
            std=CIFAR.std,
            augmentation=Augmentation(shift=4, flip=True),
            budget=2000,
        ),
        [CIFAR100.load],
        partial(shuffled, per_task=5),
    ),
    Recipe(_SPLIT_CIFAR10, [CIFAR10.load], partial(in_order, per_task=2), seeded=False),
    Recipe(_TINY_IMAGENET, [TINY_IMAGENET.load], partial(in_order, per_task=20), seeded=False),
    Recipe(_PACS, [PACS.load], by_domain, seeded=False),
]
