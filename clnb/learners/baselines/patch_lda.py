"""A linear discriminant on a layer of image patches, with no gradient and no stored sample."""

import torch
from torch import Tensor

from clnb.data import Batch, TaskSpec
from clnb.learners.parts.closed_form import ClosedForm
from clnb.learners.parts.ranges import Around
from clnb.models.readouts import ClassMeans, WideDiscriminant
from clnb.settings import Rate


class PatchLDA(ClosedForm):
    """Class means and one covariance, on patches cut from the first batch.

    The features never change and the classifier only keeps sums, so nothing that was counted is
    lost, and the order of the later samples does not matter. Nothing is pretrained. It learns no
    features, so it is the score that a method which does learn them should beat. Its covariance
    takes 5 MB with `patches`, and 85 MB with `patches_wide`.

    Citation: this project's own, from the features of Coates and Ng, ICML 2011, and the classifier
    of Hayes and Kanan, CVPR Workshops 2020.

    Departures: it has no paper.

    Defaults: 39 kinds of features and four ridges were scored on a tenth of the training images of
    `split_cifar100` and `online_cifar100`, held out. Wider ones score more, and cost more.
    """

    name = "patch_lda"
    scenarios = ("task", "class")
    needs_boundaries = False
    search_space = {"ridge": Around(10)}
    defaults = {"online_cifar100": {"backbone": "patches_wide", "mirror": True}}

    backbone = "patches"
    ridge: Rate = 0.01
    """The variance that is added in every direction, as a share of the mean one."""
    mirror: bool = False
    """Whether an image's features are averaged with its mirror image's, at twice the cost."""

    def make_classifier(self, width: int) -> ClassMeans:
        return WideDiscriminant(width, self.ridge)

    def features(self, x: Tensor) -> Tensor:
        views = (x, x.flip(-1)) if self.mirror else (x,)
        return torch.stack([self.net.backbone(view).float() for view in views]).mean(0)

    def first_class(self, task: int) -> int:
        """All tasks share the covariance, so their classes are numbered in one row."""
        earlier = () if self.protocol.shared_head else self.specs[:task]
        return sum(len(spec.outputs) for spec in earlier)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.net.grow(self.first_class(spec.index) + len(spec.outputs))

    def observe(self, batch: Batch) -> Tensor:
        return super().observe(batch.replace(y=batch.y + self.first_class(len(self.specs) - 1)))

    def scores(self, x: Tensor, task: int) -> Tensor:
        outputs = torch.tensor(self.specs[task].outputs, device=x.device)
        return self(x, None)[:, self.first_class(task) + outputs]
