"""APD's weights: shared, masked for each task, plus a sparse addition (Yoon et al., ICLR 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from clnb.models.supplied_weights import SuppliedWeights


class Decomposition(nn.Module):
    """One task's version of one shared weight S: S ⊙ sigmoid(v) + A, with one v an output unit.

    A is dense while its task is learned. After `store`, only its `values` at `places` are left.
    """

    places: Tensor

    def __init__(self, shared: Tensor, mask: Tensor | None = None) -> None:
        super().__init__()
        neutral = shared.new_zeros(len(shared), *[1] * (shared.ndim - 1))
        self.mask = nn.Parameter(neutral if mask is None else mask.detach().clone())
        self.values = nn.Parameter(torch.zeros_like(shared))
        self.register_buffer("places", shared.new_empty(0, dtype=torch.int32))

    def masked(self, shared: Tensor) -> Tensor:
        """S ⊙ sigmoid(v)."""
        return shared * self.mask.sigmoid()

    def forward(self, shared: Tensor) -> Tensor:
        if self.values.ndim > 1:
            return torch.addcmul(self.values, shared, self.mask.sigmoid())
        return self.masked(shared).flatten().index_add(0, self.places, self.values).view_as(shared)

    @torch.no_grad()
    def store(self, addition: Tensor, threshold: float) -> None:
        """Make A the entries of `addition` that are larger than `threshold`."""
        self.places = (addition.flatten().abs() > threshold).nonzero()[:, 0].int()
        self.values = nn.Parameter(addition.flatten()[self.places], requires_grad=False)


class TaskNetwork(nn.Module):
    """All that one task owns: a decomposition of each shared weight, biases, norms and a head."""

    def __init__(
        self, backbone: SuppliedWeights, parts: Sequence[Decomposition], head: nn.Linear
    ) -> None:
        super().__init__()
        self.backbone, self.parts, self.head = backbone, nn.ModuleList(parts), head

    def weights(self, shared: Sequence[Tensor]) -> list[Tensor]:
        """θ, layer by layer."""
        return [part(weight) for part, weight in zip(self.parts, shared, strict=True)]

    def forward(self, x: Tensor, shared: Sequence[Tensor]) -> Tensor:
        return self.head(self.backbone(x, self.weights(shared)))
