"""CTN's controller (Pham, Liu, Sahoo and Hoi, ICLR 2021, section 2.1 and appendix B.2)."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Controller(nn.Module):
    """c_θ: from a task's embedding to a scale γ and a shift β for each stage of the backbone."""

    def __init__(
        self,
        widths: Sequence[int],
        embedding: int,
        detach_norms: bool = False,
        linear: Callable[[int, int], nn.Linear] = nn.Linear,
    ) -> None:
        super().__init__()
        self.detach_norms = detach_norms
        self.embeddings = nn.Parameter(torch.empty(0, embedding))
        self.layers = nn.ModuleList(linear(embedding, 2 * width) for width in widths)

    def grow(self) -> None:
        """Add a task's embedding."""
        new = torch.randn(1, self.embeddings.shape[1]).to(self.embeddings)
        self.embeddings = nn.Parameter(torch.cat([self.embeddings.detach(), new]))

    def coefficients(self, stage: int, tasks: Tensor) -> tuple[Tensor, Tensor]:
        """γ/‖γ‖ and β/‖β‖ of equation 1, each `[len(tasks), width]`."""
        pair = self.layers[stage](F.embedding(tasks, self.embeddings)).unflatten(1, (2, -1))
        norms = torch.linalg.vector_norm(pair, dim=2, keepdim=True)
        gamma, beta = (pair / (norms.detach() if self.detach_norms else norms)).unbind(1)
        return gamma, beta

    def forward(self, stage: int, h: Tensor, tasks: Tensor) -> Tensor:
        """The task-specific features of equation 1. The backbone adds ReLU(h): equation 2."""
        one_task = tasks.stride(0) == 0  # as in evaluation, where one number is expanded
        gamma, beta = self.coefficients(stage, tasks[:1] if one_task else tasks)
        if h.ndim == 4:
            gamma, beta = gamma[:, :, None, None], beta[:, :, None, None]
        elif h.ndim == 3:  # a transformer's tokens
            gamma, beta = gamma[:, None], beta[:, None]
        return torch.addcmul(beta, gamma, h).relu_()
