"""Multi-level Online Sequential Experts (Yan, Wang, Ma and Zhong, CVPR 2024)."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec, to_float
from clnb.data.views import distorted, filled, is_photo
from clnb.learners.parts.tensor_step import tensor_step
from clnb.learners.replay.scr import SCR, contrastive_loss
from clnb.models import Backbone, Heads
from clnb.models.backbones import RESNETS
from clnb.models.experts import Experts
from clnb.models.heads import MASKED

MOST_A_CLASS = 7  # replayed samples in a step


class MOSE(SCR):
    """Train every stage of a ResNet as a classifier, and let all of them answer.

    Each stage is an expert, with its own features, head and contrastive loss. The last one is also
    pulled towards the others' features. An answer is the class whose mean in the memory is nearest,
    on average over the experts. A step sees each of about 100 images four times, so it is costly.

    Citation: Yan et al., Orchestrate Latent Expertise: Advancing Online Continual Learning with
    Multi-Level Supervision and Reverse Self-Distillation, CVPR 2024.

    Departures: it follows the authors' code, but a crop is square, and Adam starts anew for each
    task. While the memory has too few samples of a task, some come twice. A memory that grows with
    the tasks is ER's ring. The heads have no output for a class that has not come yet.

    Defaults: the authors'.
    """

    name = "mose"
    needs_boundaries = True
    backbones = tuple(RESNETS)

    optimiser, lr, weight_decay, updates, replay_batch = "adam", 1e-3, 1e-4, 1, 64

    absent: Tensor

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {"joint_statistics fresh_views": True}

    def make_backbone(self) -> Backbone:
        return Experts(super().make_backbone())

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory)
        experts = range(self.net.backbone.count)
        width = self.net.backbone.width // len(experts)
        self.projector = nn.Sequential(*(nn.Linear(width, self.embedding) for _ in experts))
        self.classifiers: Any = nn.Sequential(
            *(Heads(width, self.protocol.shared_head) for _ in experts)
        )
        self.adapter = nn.Linear(width, width)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        for heads in self.classifiers:
            heads.grow(max(spec.outputs) + 1)

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        absent = torch.ones_like(self.net.heads.bias[0], dtype=torch.bool)
        absent[task.spec.outputs] = False
        self.register_buffer("absent", absent, persistent=False)

    def observe(self, batch: Batch) -> Tensor:
        for _ in range(self.updates):
            loss = self.orchestrate(self.four_views(self.new_set(batch)), self.mixed_set(batch))
        self.episodic.add(batch)
        return loss

    def new_set(self, batch: Batch) -> Batch:
        """The batch, filled up with stored samples of its own task."""
        rows, first = self.episodic.rows(len(self.specs) - 1), len(self.specs) == 1
        count = self.replay_batch if first else max(0, self.replay_batch // 2 - len(batch))
        rows = self.rng.permutation(rows)[:count]
        return filled(batch, self.episodic.read(rows) if len(rows) else None, count)

    def mixed_set(self, batch: Batch) -> Batch | None:
        """Views of earlier tasks' samples, and of as many new ones as keep the classes even."""
        classes = sum(len(spec.outputs) for spec in self.specs)
        new = min(len(batch), self.replay_batch * len(self.specs[-1].outputs) // classes)
        old = self.episodic.sample_earlier(min(self.replay_batch - new, MOST_A_CLASS * classes))
        return old and self.four_views(Batch.join(batch[:new], old))

    def four_views(self, batch: Batch) -> Batch:
        """Each image and its mirror image, plain and distorted. Only photos are mirrored."""
        x = to_float(batch.raw)
        plain = [x, x.flip(3)] if is_photo(x) else [x]
        x = torch.cat(plain)
        x = torch.cat([x, distorted(x, self.rng, least_area=0.3, jitter=0, grey=0.25)])
        return Batch(x, batch.y.repeat(2 * len(plain)), batch.tasks.repeat(2 * len(plain)))

    @tensor_step
    def orchestrate(self, new: Batch, mixed: Batch | None) -> Tensor:
        """One step on every expert's losses, and on the last one's distance from the others."""
        both = Batch.join(new, mixed) if mixed else new
        with self.runtime.autocast():
            features = self.net.backbone(both.x).chunk(len(self.classifiers), 1)
            student = F.normalize(self.adapter(features[-1]).float())
        losses = [(student - F.normalize(h.detach().float())).norm() for h in features[:-1]]
        same = self.same_class(both)
        for h, project, heads in zip(features, self.projector, self.classifiers, strict=True):
            z, logits = F.normalize(project(h.float())), heads(h.float(), both.tasks)
            losses.append(contrastive_loss(z, same, self.temperature))
            own = logits[: len(new)].masked_fill(self.absent, MASKED)
            losses.append(F.cross_entropy(own, new.y))
            if mixed:
                losses.append(2 * F.cross_entropy(logits[len(new) :], mixed.y))
        return self.step(torch.stack(losses).sum())

    def unit(self, features: Tensor) -> Tensor:
        """Each expert's features at the same length, so that a product is their mean cosine."""
        experts = features.unflatten(1, (len(self.classifiers), -1))
        return F.normalize(F.normalize(experts, dim=2).flatten(1))
