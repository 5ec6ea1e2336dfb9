"""The one-pass benchmarks that most papers use today. One head answers for every task."""

from functools import partial

from clnb import seeds
from clnb.data.augment import Augmentation
from clnb.data.cifar import CIFAR100
from clnb.data.epoch_benchmarks import CIFAR, in_order, shuffled
from clnb.data.mnist import MNIST
from clnb.data.online_benchmarks import ORDER_SEED, TUNING_TASKS, changed_digits
from clnb.data.protocol import Protocol
from clnb.data.recipe import Recipe
from clnb.data.samples import Samples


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
]
