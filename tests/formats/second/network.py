"""The backbone of the files beside it. They know it by this text, so it never changes."""

from torch import nn


def make():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 8, 3))
