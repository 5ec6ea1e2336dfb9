from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import clnb
from clnb.book.growth import growth, task_bytes
from clnb.metrics import parameters
from clnb.models import make_backbone

CIFAR = (3, 32, 32)
backbone = cache(lambda name: make_backbone(name, CIFAR))


@pytest.mark.parametrize(
    ("alpha", "spatial", "channel", "printed"),
    [
        (1, False, False, (0.0, 0.0)),
        (1, False, True, (0.1286, 0.0009)),
        (1, True, False, (0.3857, 0.9955)),
        (1, True, True, (0.5143, 0.9964)),
        (2, True, True, (0.9000, 1.9919)),
        (4, True, True, (1.6715, 3.9829)),
        (8, True, True, (3.2144, 7.9650)),
    ],
)
def test_table_3_to_the_last_digit(alpha, spatial, channel, printed):
    cost = growth(backbone("resnet18"), CIFAR, 60, alpha, spatial=spatial, channel=channel)
    assert (round(cost.parameter_percent, 4), round(cost.flop_percent, 4)) == printed


@pytest.mark.parametrize(("name", "printed"), [("lenet", 100.7), ("lenet_bn", 101.6)])
def test_table_2_capacity(name, printed):
    assert round(growth(backbone(name), CIFAR, 100, norms=True).capacity(10), 1) == printed


def test_figure_4_ends_at_11_8_million():
    assert round(growth(backbone("resnet18"), CIFAR, 100).parameters_after(10), -5) == 11_800_000


def small(width):
    layers = [nn.Conv2d(1, width, 3), nn.BatchNorm2d(width), nn.Conv2d(width, 6, 1, 2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(24, 5))


@given(st.integers(1, 12), st.integers(1, 8), st.integers(1, 8), *[st.booleans()] * 4)
def test_the_count_is_that_of_the_real_modules(width, alpha, beta, spatial, channel, dense, norms):
    parts = {"spatial": spatial, "channel": channel, "dense": dense}
    norm = "per_task" if norms else "frozen"
    model = clnb.calibrate(small(width), alpha, beta, norm=norm, **parts)
    cost = growth(small(width), (1, 6, 6), 0, alpha, beta, norms=norms, **parts)
    assert cost.task_parameters == parameters(model.task_modules(0))


def test_true_bytes_include_what_the_paper_leaves_out():
    model = clnb.calibrate(backbone("resnet18"))
    counted, scales_and_shifts, statistics, counters = 57_600, 9_600, 2 * 9_600, 40
    expected = 4 * (counted + scales_and_shifts + statistics) + 8 * counters
    assert task_bytes(model, model.add_task) == expected


def test_on_large_images_the_parameters_are_the_papers_but_its_flops_of_0_98_are_not():
    network = make_backbone("resnet18", (3, 224, 224), "imagenet")
    costs = [growth(network, (3, 224, 224), classes) for classes in (100, 10_000)]
    assert [round(cost.parameter_percent, 2) for cost in costs] == [0.51, 0.35]
    assert [round(cost.flop_percent, 2) for cost in costs] == [1.23, 1.23]
