import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from clnb.data import Batch
from clnb.learners.parts.fisher import fisher_diagonal
from clnb.learners.parts.penalty import trainable
from clnb.models import Network, make_backbone
from tests.support import changed, snapshot


def unusual():
    """A grouped convolution, layers with no rule, a layer on 3 axes and a layer used twice."""
    twice = nn.Linear(6, 6)
    convolutions = nn.Conv2d(1, 4, 3, padding="same"), nn.Conv2d(4, 4, 3, 2, groups=2)
    rows = nn.GroupNorm(2, 4), nn.Flatten(2), nn.Linear(9, 2), nn.Flatten()
    return nn.Sequential(*convolutions, *rows, nn.Linear(8, 6), twice, nn.Tanh(), twice)


def network(backbone, shared=False):
    torch.manual_seed(0)
    net = Network(make_backbone(backbone, (1, 8, 8)), shared)
    net.grow(2)
    net.grow(3)
    return net


def samples(count):
    return Batch(torch.rand(count, 1, 8, 8), torch.arange(count) % 2, torch.arange(count) // 2 % 2)


def squares(net, batch, row, label):
    loss = F.cross_entropy(net(batch.x[[row]], batch.tasks[[row]]), torch.tensor([label]))
    return [g.square() for g in torch.autograd.grad(loss, list(net.parameters()))]


@pytest.mark.parametrize(
    ("backbone", "shared"), [("mlp", True), ("resnet18_slim", False), (unusual, False)]
)
def test_it_is_the_mean_of_each_samples_squared_gradient_in_any_batches(backbone, shared):
    net, batch = network(backbone, shared), samples(4)
    net(batch.x, batch.tasks)  # moves the running statistics off 0 and 1
    before = snapshot(net)
    whole = fisher_diagonal(net, trainable(net), [batch])
    in_parts = fisher_diagonal(net, trainable(net), [batch[:1], batch[1:]])
    assert net.training and not changed(before, net)
    each = [squares(net.eval(), batch, row, batch.y[row]) for row in range(4)]
    for name, own in zip(whole, zip(*each, strict=True), strict=True):
        for found in (whole, in_parts):
            torch.testing.assert_close(found[name], sum(own) / 4, rtol=1e-3, atol=1e-7)


def test_opposite_gradients_do_not_cancel():
    net, batch = network("mlp", shared=True), samples(2)
    nn.init.zeros_(net.heads.weight)
    net.heads.bias.data = torch.tensor([[0, 0, -100.0]])  # the biases' gradients are ±(½, -½)
    found = fisher_diagonal(net, trainable(net), [batch])["heads.bias"]
    torch.testing.assert_close(found, torch.tensor([[0.25, 0.25, 0]]))


def test_drawn_labels_give_the_true_fisher():
    net, one = network("mlp", shared=True), samples(1)
    net.heads.bias.data = torch.tensor([[0, 1, 2.0]])
    p = net(one.x, None).softmax(1).detach()
    weights, rng = {"bias": net.heads.bias}, np.random.default_rng(0)
    found = fisher_diagonal(net, weights, [one[[0] * 1000]], rng)["bias"]
    torch.testing.assert_close(found, p * (1 - p), atol=0.03, rtol=0)
