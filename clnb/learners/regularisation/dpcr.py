"""DPCR (He, Fang, Xu, Cui, Li, Chen, Zeng and Zhuang, ICML 2025)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.parts.from_scratch import FromScratch
from clnb.learners.parts.losses import divergence
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.tensor_step import tensor_step
from clnb.models import Frozen, Network, evaluating
from clnb.models.heads import MASKED
from clnb.settings import Rate, Strength


class CosineNetwork(Network):
    """Its logits are the cosines between features and class weights, times one learned scale."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__(backbone, shared_head=True)  # type: ignore[arg-type]
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, x: Tensor, tasks: Tensor | None = None) -> Tensor:
        cosines = F.linear(F.normalize(self.backbone(x)), F.normalize(self.heads.weight[0]))
        return self.scale * cosines.float()


class DPCR(FromScratch):
    """Distil, move the old classes' sums with the features, and solve a head.

    The network trains as in LwF. The classifier is a ridge regression, which needs only sums of
    features and of their products. Those of old classes are out of date after each task, so a
    linear map from the old features to the new ones, fitted on the new images, brings them along.
    No sample is stored.

    Citation: He et al., Semantic Shift Estimation via Dual-Projection and Classifier
    Reconstruction for Exemplar-Free Class-Incremental Learning, ICML 2025.

    Departures: the paper also projects each class's sums on that class's span. The authors' code
    keeps every direction whose singular value is above 0, which after rounding is all of them, so
    we leave the step out and keep one sum of products where they keep one a class. The map is
    fitted on plain images, and pulled towards the identity, so that a small task cannot wipe out
    what it does not show. `distortion` stands in for AutoAugment.

    Defaults: the authors' λ, τ, γ and rates, on a schedule that rises and falls. They were the best
    of five trials on held-out images of `cifar100_10`, with 20 epochs and one seed. Other
    benchmarks are untuned.
    """

    name = "dpcr"
    search_space = {"strength": Around(3), "ridge": Around(10)}
    defaults = {
        "cifar100_10": {"lr": 0.05, "first_rate": 2, "first_epochs": 3, "weight_decay": 5e-4}
        | {"schedule": "one_cycle", "distortion": 0.5},
    }

    strength: Strength = 10
    """λ: the weight of the old classes' answers."""
    temperature: Rate = 2
    """τ: how much those answers are softened."""
    ridge: Rate = 200
    """γ: what the classifier's regression adds to the diagonal."""
    inertia: Rate = 1e-3
    """How strongly the map is pulled towards the identity, over the features' mean square."""

    sums: Tensor
    products: Tensor
    weight: Tensor
    absent: Tensor

    def build(self) -> None:
        self.net = CosineNetwork(self.make_backbone())
        width = self.net.backbone.width
        self.register_buffer("sums", torch.zeros(0, width))
        self.register_buffer("products", torch.zeros(width, width))

    def grow(self, spec: TaskSpec) -> None:
        if spec.index:
            self.teacher = Frozen(self.net)
        super().grow(spec)
        classes = self.net.heads.sizes[0]
        self.sums = F.pad(self.sums, (0, 0, 0, classes - len(self.sums)))
        self.register_buffer("weight", torch.zeros_like(self.sums))
        absent = torch.tensor([n not in spec.outputs for n in range(classes)])
        self.register_buffer("absent", absent.to(self.sums.device))

    @tensor_step
    def update(self, batch: Batch) -> Tensor:
        """Cross-entropy among the new classes, and distillation among the old ones."""
        with self.runtime.autocast():
            logits = self.net(batch.x)
            loss = F.cross_entropy(logits.masked_fill(self.absent, MASKED), batch.y)
            if len(self.specs) > 1:
                then = self.teacher(batch.x)
                now = logits[:, : then.shape[1]]
                loss = loss + self.strength * divergence(then, now, self.temperature)
        return self.step(loss)

    def end_task(self, task: Task) -> None:
        now, y = self.features_of(self.net, task)
        sums, products = self.sums.cpu().double(), self.products.cpu().double()
        if task.index:
            then, _ = self.features_of(self.teacher.module, task)
            shift = fitted_map(then, now, self.inertia)
            sums, products = sums @ shift, shift.T @ products @ shift
        sums, products = sums.index_add(0, y, now), products + now.T @ now
        weight = torch.linalg.solve(products + self.ridge * torch.eye(len(products)), sums.T).T
        self.sums.copy_(sums)
        self.products.copy_(products)
        self.weight.copy_(F.normalize(weight))

    def features_of(self, network: Any, task: Task) -> tuple[Tensor, Tensor]:
        """A network's features of a task's images, in float64 on the CPU, and their classes."""
        with evaluating(self), self.runtime.autocast():
            h, y = zip(*((network.backbone(b.x), b.y) for b in task.plain()), strict=True)
        return torch.cat(h).cpu().double(), torch.cat(y).cpu()

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        if not self.weight.any():  # within a task, the sums are out of date
            return self.net(x)
        features = self.net.backbone(x).float()
        with torch.autocast(x.device.type, enabled=False):
            return features @ self.weight.T


def fitted_map(then: Tensor, now: Tensor, inertia: float) -> Tensor:
    """The matrix P for which `then @ P` is nearest to `now`. What `then` lacks stays as it is."""
    products = then.T @ then
    pull = (inertia * products.diagonal().mean() + 1e-12) * torch.eye(len(products)).double()
    return torch.linalg.solve(products + pull, then.T @ now + pull)
