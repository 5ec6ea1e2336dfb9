"""What `ncm`, `slda` and `ranpac` share: frozen features, and a classifier that only counts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from clnb.data import Augmentation, Batch, Task
from clnb.errors import InputError
from clnb.learners.base import Learner, Observe
from clnb.models import Network, evaluating
from clnb.models.patches import Patches
from clnb.models.pretrained import DEFAULT
from clnb.models.readouts import ClassMeans


class Readout(Network):
    """A backbone with a closed-form classifier in place of trained heads."""

    def __init__(self, backbone: nn.Module, classifier: ClassMeans) -> None:
        nn.Module.__init__(self)
        self.backbone, self.classifier = backbone, classifier  # type: ignore[assignment]

    def grow(self, classes: int) -> None:
        self.classifier.grow(classes)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        return self.classifier(self.backbone(x))


class ClosedForm(Learner):
    """A subclass gives `make_classifier`. No gradient is taken."""

    scenarios: ClassVar[tuple[Literal["task", "class"], ...]] = ("class",)
    search_space = {"lr": None}
    defaults = dict.fromkeys(("clinc150", "banking77"), {"backbone": "identity"})

    backbone, frozen = DEFAULT, True

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        training = "lr momentum weight_decay optimiser schedule milestones decay rank"
        return super()._idle_settings(settings) | {training: not settings.get("adapt")}

    def make_classifier(self, width: int) -> ClassMeans:
        """The classifier for features of this width."""
        raise NotImplementedError

    def build(self) -> None:
        if not self.frozen:
            raise InputError(f"{type(self).__name__} needs features that stay: use frozen=true.")
        backbone = self.make_backbone()
        self.net = Readout(backbone, self.make_classifier(backbone.width))

    def make_optimizer(self, parameters: object) -> torch.optim.Optimizer:
        """One with nothing to train."""
        return torch.optim.SGD([{"params": []}])

    def fit(
        self, task: Task, observe: Observe | None = None, trains: nn.Module | None = None
    ) -> None:
        """Sums gain nothing from a second pass."""
        once = replace(task, epochs=1, augmentation=Augmentation())
        super().fit(once, observe, trains)

    def features(self, x: Tensor) -> Tensor:
        """What the classifier counts and answers from."""
        return self.net.backbone(x)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        return self.net.classifier(self.features(x))

    def observe(self, batch: Batch) -> Tensor:
        for layer in self.net.backbone.modules():
            if isinstance(layer, Patches):
                layer.draw_once(self.net.backbone.normalise(batch.x))
        with evaluating(self), self.runtime.autocast():
            features = torch.cat([self.features(x) for x in batch.x.split(64)])
        self.net.classifier.add(features, batch.y)
        return torch.zeros((), device=batch.y.device)

    def prepare_to_answer(self) -> None:
        self.net.classifier.solve()
