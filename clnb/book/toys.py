"""A network and a stream small enough for a chapter to train many times over."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from clnb.data import Benchmark, Part, Protocol, Samples
from clnb.data.mnist import digits

# Chosen on held-out training images.
SGD = {"lr": 0.3, "momentum": 0.9, "milestones": (0.75,)}
STYLES: dict[str, tuple[range, Callable[[Tensor], Tensor]]] = {
    "0-4": (range(5), lambda images: images),
    "5-9": (range(5, 10), lambda images: images),
    "0-4 turned": (range(5), lambda images: images.rot90(1, (2, 3)).contiguous()),
    "5-9 negative": (range(5, 10), lambda images: 255 - images),
}
"""The tasks of `styled_digits`: each one's digits, and what is done to their images."""


def small_cnn() -> nn.Sequential:
    """Three convolutions, each with batch norm and ReLU, from a digit to 32 maps of 4×4."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 8), (8, 16), (16, 32)):
        conv = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


def styled_digits(**settings: Any) -> Benchmark:
    """Four tasks of five shipped digits: 0-4, 5-9, 0-4 turned on their side, and 5-9 in negative.

    The default backbone is `small_cnn`. The settings are those of `clnb.load_benchmark`.
    """
    source, parts = digits(), []
    for classes, restyle in STYLES.values():
        chosen = (split.of_classes(classes) for split in (source.train, source.test))
        train, test = (Samples(restyle(split.images), split.labels) for split in chosen)
        parts.append(Part(list(classes), train, test))
    defaults = {"backbone": small_cnn, "epochs": 4, "batch_size": 50} | SGD
    protocol = Protocol("styled_digits", (1, 28, 28), online=False, defaults=defaults)
    return Benchmark(protocol, parts).configure(**settings)
