"""A variational autoencoder (Kingma and Welling, ICLR 2014), which generative replay draws from."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _dense(*widths: int) -> nn.Module:
    first, hidden, last = widths
    return nn.Sequential(
        nn.Linear(first, hidden),
        nn.ReLU(),
        nn.Linear(hidden, hidden),
        nn.ReLU(),
        nn.Linear(hidden, last),
    )


class Autoencoder(nn.Module):
    """Two hidden layers each way, for samples of `shape` with values from 0 to 1."""

    def __init__(self, shape: Sequence[int], latents: int, hidden: int = 400) -> None:
        super().__init__()
        self.shape, self.latents = shape, latents
        self.encoder = _dense(math.prod(shape), hidden, 2 * latents)
        self.decoder = _dense(latents, hidden, math.prod(shape))

    def losses(self, x: Tensor) -> Tensor:
        """Each sample's reconstruction error plus its code's KL from the prior, for one value."""
        x = x.flatten(1).clamp(0, 1)
        mean, log_variance = self.encoder(x).chunk(2, 1)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        error = F.binary_cross_entropy_with_logits(self.decoder(code), x, reduction="none")
        kl = (mean.square() + log_variance.exp() - 1 - log_variance) / 2
        return (error.sum(1) + kl.sum(1)) / x.shape[1]

    def forward(self, count: int) -> Tensor:
        """New samples."""
        code = torch.randn(count, self.latents, device=next(self.parameters()).device)
        return self.decoder(code).sigmoid().view(count, *self.shape)
