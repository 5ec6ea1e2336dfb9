"""CCLL's promises, kept with other modules and another schedule."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.ccll.ccll import CCLL
from clnb.learners.parts.averaging import WeightAverage
from clnb.learners.parts.optimisers import Optimiser
from clnb.learners.parts.penalty import trainable
from clnb.learners.parts.shortlist import Shortlist
from clnb.models import Backbone, Calibrated, evaluating
from clnb.models.backbones import is_pretrained
from clnb.models.low_rank import correct
from clnb.settings import Count, Share, WidthOrZero


class CCLLPlus(CCLL):
    """CCLL with a low-rank correction of each frozen kernel.

    It keeps CCLL's promises: a frozen base, no stored images, no forgetting, and under 2% more
    parameters a task on ResNet-18. CCLL's modules treat each channel alone, and a correction mixes
    them, so it takes their place. It trains with Adam, on a rate that rises and then falls.

    On a pretrained network, the last `open_blocks` get the corrections, dense layers included, and
    the base is frozen from the start. The frozen features then rank the tasks, and an image of
    unknown task goes through only the likeliest few. The rule `router` is that ranking's own
    answer, with no such pass.

    Citation: this project's own, on Singh et al., NeurIPS 2020. The correction follows RKR (Singh
    et al., CVPR 2021), and the schedule Smith and Topin, arXiv 1708.07120, 2017.

    Departures: it has no paper. Each change to CCLL has a setting that undoes it. Without
    `correct_dense`, dense layers are only scaled, as in CCLL.

    Defaults: compared on held-out training images of `cifar100_10`, with three tasks, short
    schedules and one seed; its chapter shows which. DINOv2's were compared on held-out images too,
    with a quarter of the data, and an MLP's on held-out digits. Other benchmarks are untuned.
    """

    name = "ccll_plus"
    defaults = {
        "pretrained": {"frozen": True, "open_blocks": 4, "rank": 4, "lr": 0.002, "norm": "frozen"}
        | {"density_rank": None, "average": 0.25, "zero_head": True},
        "own mlp": {"correct_dense": True, "optimiser": "sgd", "lr": 0.2, "momentum": 0},
    }

    lr = 0.005
    schedule = "one_cycle"
    momentum = 0.9
    weight_decay = 0.0
    spatial = False
    channel = False

    rank: WidthOrZero = 8
    """Of each kernel's correction. With 0 there is none."""
    optimiser: Optimiser = "adam"
    """With `"adam"`, `momentum` is β₁."""
    correct_dense: bool = False
    """Whether dense layers get a correction too. A pretrained network's always do."""
    mirror_test: bool = True
    """Whether an answer averages an image and its mirror, where training mirrors images too."""
    average: Share = 0
    """A task ends on an average of its weights, over about this share of its steps."""
    zero_head: bool = False
    """Whether a new head starts at zero. A random one's first gradients spoil good features."""

    shortlist: Count = 3
    """On a frozen pretrained network: the likeliest tasks that are tried when none is given."""
    router_units: Annotated[Count, Field(le=40_000)] = 5000
    """The random features that rank those tasks. They keep 4 × units² bytes, once."""
    adapt: bool = False
    """Whether the tasks are ranked through the first task's corrections. That costs a pass."""

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        routed = is_pretrained(settings["backbone"]) and settings["frozen"]
        return super()._idle_settings(settings) | {"shortlist router_units adapt": not routed}

    def build(self) -> None:
        super().build()
        self.averages = WeightAverage(self.average) if self.average else None
        self.router: Shortlist | None = None
        if is_pretrained(self.backbone) and self.frozen:
            plain = None if self.adapt else self.plain_twin()
            self.router = Shortlist(self.net.network.width, self.router_units, plain)
            self.revisits |= self.adapt

    def make_network(self) -> Calibrated:
        network = super().make_network()
        dense = self.correct_dense or is_pretrained(self.backbone)
        return correct(network, self.rank, dense) if self.rank else network

    def plain_twin(self) -> Backbone:
        """The backbone with no task's modules. It shares the frozen weights."""
        twin = self.make_backbone()
        own = (layer for layer in self.net.modules() if vars(layer).get("_base"))
        theirs = (layer for layer in twin.modules() if vars(layer)["_base"])
        for layer, copy in zip(own, theirs, strict=True):
            copy._parameters = layer._parameters
        return twin

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        for weight in self.heads[-1].parameters() if self.zero_head else ():
            nn.init.zeros_(weight)
        if self.router:
            self.router.grow(spec)

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        if self.averages:
            self.averages.start(self.unfrozen())
        if self.router and not self.adapt:  # the features are in the cache: no second look
            self.teach(self.router, task)

    def unfrozen(self) -> nn.Module:
        """The weights that the current task trains."""
        return nn.ParameterList(trainable(self).values())

    def observe(self, batch: Batch) -> Tensor:
        loss = super().observe(batch)
        if self.averages:
            self.averages.update(self.unfrozen())
        return loss

    def end_task(self, task: Task) -> None:
        if self.averages:
            self.averages.copy_to(self.unfrozen())
        super().end_task(task)
        if self.router and self.adapt:
            self.teach(self.router, task)

    def teach(self, router: Shortlist, task: Task) -> None:
        """Count a task's images in the router's sums."""
        for batch in Task.plain(task, 256 if self.adapt else 1024):
            router.add(self.shared_features(router, batch.x), batch, task.spec)

    def shared_features(self, router: Shortlist, x: Tensor) -> Tensor:
        """What ranks the tasks. It never changes after the first one."""
        with self.runtime.autocast(), evaluating(self):
            return (router.plain(x) if router.plain else self.net(x, 0)).float()

    def scores_without_task(self, x: Tensor) -> dict[str, Tensor]:
        if not self.router:
            return super().scores_without_task(x)
        prior = self.router.classifier(self.shared_features(self.router, x))
        with self.runtime.autocast():
            scores = self.router(x, prior, self.shortlist, self.evidence)
        return {"task_unknown": scores, "router": prior}

    def evidence(self, x: Tensor, task: int) -> Tensor:
        """What a task's own network says for each of its classes."""
        return self.task_logits(x, task)[:, self.specs[task].outputs].log_softmax(1)

    def answer(self, x: Tensor, task: int) -> tuple[Tensor, Tensor]:
        features, logits = super().answer(x, task)
        if self.training or not (self.mirror_test and self.protocol.augmentation.flip):
            return features, logits
        mirrored_features, mirrored_logits = super().answer(x.flip(3), task)
        return (features + mirrored_features) / 2, (logits + mirrored_logits) / 2
