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

CTN_ORDER = (
    *(96, 44, 69, 42, 18, 85, 7, 34, 79, 12, 26, 3, 92, 2, 4, 76, 13, 74, 21, 97),
    *(80, 10, 30, 49, 47, 52, 98, 36, 78, 68, 6, 35, 9, 48, 67, 99, 93, 50, 66, 72),
    *(22, 61, 1, 82, 29, 60, 0, 70, 19, 91, 62, 54, 43, 95, 23, 81, 75, 33, 58, 63),
    *(24, 31, 28, 5, 45, 73, 15, 89, 32, 59, 17, 27, 84, 65, 94, 55, 11, 38, 8, 14),
    *(71, 16, 88, 40, 64, 56, 39, 53, 20, 41, 25, 77, 86, 51, 87, 83, 46, 37, 57, 90),
)
"""The order in the lists that CTN's authors released with DualNet, tuning classes first. Each
number is a class's place among the sorted WordNet ids."""
