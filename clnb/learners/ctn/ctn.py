"""Contextual Transformation Networks (Pham, Liu, Sahoo and Hoi, ICLR 2021).

Equation numbers are the paper's. Where its text and its released code differ, the default is the
code's, which made the paper's figures, and the text's version is a setting.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.parts.losses import cloning, divergence
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.replaying import Replaying
from clnb.learners.parts.tensor_step import tensor_step
from clnb.memories.dual import DualMemory, Routing
from clnb.models import Controller, evaluating, untracked_statistics
from clnb.settings import Count, Rate, Repeats, Share, Size, Strength, Width


class CTN(Replaying):
    """A small controller transforms shared features for each task.

    The controller turns a task's embedding into a scale and a shift for the features. The base
    network trains on the stream and an episodic memory, and clones its own earlier answers. The
    controller trains on a semantic memory, whose samples the base never trains on.

    Citation: Pham, Liu, Sahoo and Hoi, Contextual Transformation Networks for online continual
    learning, ICLR 2021.

    Departures: the defaults are the released code's, without its two bugs and its stale forward
    pass, and the outer step takes a sample of fixed size. The page on departures lists each choice.
    """

    name = "ctn"
    search_space = {"strength": Around(10), "outer_lr": Around(5)}
    scenarios = ("task",)
    defaults = {
        "online": {"lr": 0.01},
        "epochs": {"updates": 1, "inner_steps": 1, "semantic_batch": 32, "strength": 10},
        "permuted_mnist": {"lr": 0.03, "outer_lr": 0.1, "embedding": 16, "detach_norms": False},
        "core50": {"lr": 0.003, "outer_lr": 0.03, "replay_batch": 32, "strength": 10}
        | {"updates": 2, "inner_steps": 1},
    }

    semantic_share: Share = 0.2
    """The share of the slots that goes to the semantic memory."""
    replay_batch: Size = 40
    """Stored samples replayed in a step."""
    semantic_batch: Count = 64
    """Samples of the semantic memory in an outer step."""
    updates: Repeats = 4
    """Inner steps a batch. An outer step follows every `inner_steps` of them, and the last."""
    inner_steps: Count = 2
    """Inner steps between two outer steps."""
    outer_lr: Rate = 0.05
    """β: the controller's learning rate."""
    strength: Strength = 100
    """λ of equation 6."""
    temperature: Rate = 5
    """τ: how much the stored answers are softened."""
    embedding: Width = 64
    """The length of the vector that stands for a task."""
    bilevel: bool = True
    """`False` is Table 3's ablation: no semantic memory, and the inner step trains all."""
    detach_norms: bool = True
    """Whether the norms of γ and β count as constants in the gradient."""
    routing: Routing = "one"
    """What the semantic memory takes of a batch: one sample, or its share at random."""
    inner_loss: Literal["separate", "union"] = "separate"
    """A mean and batch statistics each for the new and the replayed batch, or one for both."""
    cloning: Literal["code", "paper"] = "code"
    """KL(stored ‖ current) averaged over classes, or KL(current ‖ stored) summed over them."""
    soft_labels: Literal["training", "evaluation"] = "training"
    """The mode of batch norm while soft labels are computed."""

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {
            "semantic_share semantic_batch outer_lr routing": not settings["bilevel"],
            "temperature cloning soft_labels": not settings["strength"],
        }

    def build(self) -> None:
        super().build()
        base, share = self.net.backbone, self.semantic_share if self.bilevel else 0
        self.controller = Controller(base.widths, self.embedding, self.detach_norms, base.linear)
        self.memories = DualMemory(
            self.memory, share, self.rng, routing=self.routing, make=self.new_memory
        )

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.controller.grow()
        self.memories.grow()

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        if self.bilevel:
            self.optimizer = self.make_optimizer(self.net.parameters())

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        return self.transform(self.shared(x, tasks), tasks)

    def shared(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        """The features below the controller."""
        return self.net.backbone.start(x)

    def transform(self, shared: Tensor, tasks: Tensor | None) -> Tensor:
        """Equations 1 and 2: from the shared features to each task's logits."""
        features = self.net.backbone.finish(shared, partial(self.controller, tasks=tasks))
        return self.net.heads(features, tasks)

    def observe(self, batch: Batch) -> Tensor:
        """Algorithm 1, lines 5 to 14."""
        new, loss = self.memories.add(batch), batch.x.new_zeros(())
        for done, view in enumerate(self.views(new, self.updates), 1):
            if len(new):
                loss = self.inner_step(
                    view, self.memories.episodic.sample_earlier(self.replay_batch)
                )
            due = done % self.inner_steps == 0 or done == self.updates
            if due and (held := self.memories.semantic.sample(self.semantic_batch)):
                self.outer_step(held)
        return loss

    @tensor_step
    def inner_step(self, new: Batch, old: Batch | None) -> Tensor:
        """Equation 4: train the base and the heads. The controller stays as it is."""
        return self.step(self.loss(new, old))

    def loss(self, new: Batch, old: Batch | None) -> Tensor:
        """Equation 6."""
        if old is None:
            return F.cross_entropy(self(new.x, new.tasks), new.y)
        if self.inner_loss == "union":
            union = Batch.join(new, old)
            logits = self(union.x, union.tasks)
            loss, replayed = F.cross_entropy(logits, union.y), logits[len(new) :]
        else:
            logits, replayed = self.together(new, old)
            loss = F.cross_entropy(logits, new.y) + F.cross_entropy(replayed, old.y)
        return (
            loss + self.strength * self.cloning_loss(replayed, old.soft) if self.strength else loss
        )

    def cloning_loss(self, logits: Tensor, soft: Tensor) -> Tensor:
        """How far the answers on replayed samples have moved since their task ended."""
        if self.cloning == "code":
            return cloning(logits, soft, self.temperature)
        stored = soft.clamp_min(1e-30).log()
        return divergence(logits[:, : soft.shape[1]] / self.temperature, stored)

    @tensor_step
    def outer_step(self, held: Batch) -> Tensor:
        """Equation 5: train the controller on samples that the base has never trained on."""
        loss = self.outer_loss(held)
        self.step_controller(self.runtime.gradients(loss, self.controller.parameters()))
        return loss.detach()

    @torch.no_grad()
    def step_controller(self, gradients: Sequence[Tensor]) -> None:
        """θ ← θ − β ∇, with ∇ shared out over a batch's outer steps and clamped to ±1."""
        outer_steps = -(-self.updates // self.inner_steps)
        for weight, gradient in zip(self.controller.parameters(), gradients, strict=True):
            weight.sub_((gradient / outer_steps).clamp_(-1, 1), alpha=self.outer_lr)

    def outer_loss(self, held: Batch) -> Tensor:
        """Cross-entropy, with no gradient for what lies below the controller."""
        with self.side_pass(), self.runtime.autocast():
            with torch.no_grad():
                shared = self.net.backbone.start(held.x)
            return F.cross_entropy(self.transform(shared, held.tasks), held.y)

    def side_pass(self) -> AbstractContextManager[Any]:
        """A pass that does not train the base leaves batch norm's running statistics alone."""
        return untracked_statistics(self)

    @torch.no_grad()
    def end_task(self, task: Task) -> None:
        """Algorithm 1, line 15: store the soft labels that later tasks clone."""
        episodic = self.memories.episodic
        if len(rows := episodic.rows(task.index)):
            stored = episodic.read(rows)
            with self.side_pass() if self.soft_labels == "training" else evaluating(self):
                logits = self(stored.x, stored.tasks)
            episodic.annotate(rows, soft=(logits / self.temperature).softmax(1))
