"""A whole data set as one unscored task, to train a base on before a benchmark begins."""

from typing import Literal

from clnb import seeds
from clnb.data import Protocol, Task, TaskSpec
from clnb.data.cifar import CIFAR10, CIFAR100
from clnb.data.mnist import MNIST, digits
from clnb.data.svhn import SVHN
from clnb.errors import InputError

DataSet = Literal["cifar10", "cifar100", "svhn", "mnist", "digits"]
SOURCES = {source.name: source for source in (CIFAR10, CIFAR100, SVHN, MNIST)}


def check_shape(name: DataSet, protocol: Protocol) -> None:
    """Refuse a data set whose images are not like the benchmark's. No data is read."""
    shape = SOURCES.get(name, MNIST).shape
    if shape != protocol.shape:
        raise InputError(
            f"Bad setting pretrain={name}: its images are {list(shape)}, and those of "
            f"{protocol.name} are {list(protocol.shape)}."
        )


def pretraining_task(name: DataSet, like: Task, epochs: int | None, fraction: float) -> Task:
    """A data set's training images, with the batch size, augmentation and device of `like`."""
    images = digits() if name == "digits" else SOURCES[name].load()
    seed = seeds.derive(like.seed, "pretraining")
    data = images.train.divide(fraction, seeds.generator(seed, "part"))[0]
    spec = TaskSpec(0, images.classes, list(range(len(images.classes))))
    data = data.to(like.data.labels.device)
    return Task(spec, data, epochs or like.epochs, like.batch_size, like.augmentation, seed)
