"""The quadratic penalty that holds weights near earlier values, as in EWC."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

Weights = Mapping[str, Tensor]


def trainable(module: nn.Module) -> dict[str, Tensor]:
    """The weights of a module that are not frozen, by name."""
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


class QuadraticPenalty(nn.Module):
    """½ Σ importance · (weight - anchor)². It is 0 until `add` or `move` is first called.

    A weight may have grown since it was anchored, as heads do. Its new entries are free.
    """

    def __init__(self) -> None:
        super().__init__()
        self.anchors, self.importances = nn.Module(), nn.Module()

    def forward(self, weights: Weights, ceiling: float | None = None) -> Tensor:
        """The penalty, with no importance above `ceiling`.

        An SGD step overshoots the anchor where rate × strength × importance passes 1, and
        diverges past 2. A `ceiling` of 1 / (rate × strength) rules both out.
        """
        total = next(iter(weights.values()), torch.empty(0)).new_zeros(())
        for name, anchor, importance in self._stored(weights):
            drift = _corner(weights[name], anchor) - anchor
            with torch.no_grad():
                pull = drift * (importance if ceiling is None else importance.clamp(max=ceiling))
            # With `pull` held constant, this product has the gradient and twice the value.
            product = (pull * drift).sum()
            total = total + product - product.detach() / 2
        return total

    @torch.no_grad()
    def add(self, weights: Weights, importances: Weights) -> None:
        """Add a penalty anchored at `weights` to those already held.

        A sum of quadratics is one quadratic and a constant, so nothing grows with the tasks:
        importances add up, and the anchor is the mean of the anchors, weighted by importance.
        """
        earlier = list(self._stored(weights))
        self.move(weights, importances)
        for name, anchor, importance in earlier:
            total = _corner(self.importances.get_buffer(_key(name)), importance)
            share = torch.where(total > 0, importance / total, 0)
            _corner(self.anchors.get_buffer(_key(name)), anchor).lerp_(anchor, share)

    @torch.no_grad()
    def move(self, weights: Weights, importances: Weights, keep: float = 1.0) -> None:
        """Anchor at `weights` alone, with `importances` plus `keep` times the earlier ones."""
        totals = {name: importances[name].clone() for name in weights}
        for name, _, importance in self._stored(weights):
            _corner(totals[name], importance).add_(importance, alpha=keep)
        for name, weight in weights.items():
            self.anchors.register_buffer(_key(name), weight.detach().clone())
            self.importances.register_buffer(_key(name), totals[name])

    def _stored(self, weights: Weights) -> Iterator[tuple[str, Tensor, Tensor]]:
        for name in weights:
            if (anchor := getattr(self.anchors, _key(name), None)) is not None:
                yield name, anchor, getattr(self.importances, _key(name))


def _key(name: str) -> str:
    return "/" + name.replace(".", "/")  # a buffer's name holds no dot


def _corner(grown: Tensor, earlier: Tensor) -> Tensor:
    """The entries of `grown` that were there when it had the shape of `earlier`."""
    return grown if grown.shape == earlier.shape else grown[tuple(map(slice, earlier.shape))]
