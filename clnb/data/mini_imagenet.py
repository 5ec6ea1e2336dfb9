"""miniImageNet (Vinyals et al., 2016): 100 of ImageNet's classes, at 84×84.

It has no official files, and public copies hold different photos. The copy that few-shot learning
uses is three pickles. Opening a pickle can run code, and we know of no published checksum for
these, so they are not read.
"""

from clnb.data.source import Source

MINI_IMAGENET = Source(
    "mini_imagenet",
    (3, 84, 84),
    classes=100,
    elsewhere="Hugging Face has it as timm/mini-imagenet, under ImageNet's terms. The "
    "mini-imagenet-cache-*.pkl files are not read, because opening a pickle can run code.",
    sizes=(50_000, 10_000),
    test_splits=("validation", "val", "test"),  # Hugging Face's `test` has only 50 a class
)
