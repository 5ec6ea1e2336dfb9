"""The base class of every method."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, ClassVar, get_args

import numpy as np
import torch
from torch import Tensor, nn

from clnb import seeds
from clnb.data import Batch, Benchmark, Label, Protocol, Task, TaskSpec, as_images, to_float
from clnb.errors import InputError, unknown
from clnb.fast import mlp_gradients
from clnb.learners.configured import Configured
from clnb.learners.parts import (
    between_steps,
    class_checks,
    input_form,
    networks,
    optimisers,
    task_intake,
    unbounded,
)
from clnb.learners.parts.loss_watch import LossWatch
from clnb.learners.parts.monitor import Monitor
from clnb.learners.parts.state import plain_state, restore_plain_state
from clnb.metrics import FlopCounter
from clnb.models import Backbone, Heads, Network, separate_statistics
from clnb.models.frozen import evaluating
from clnb.models.norm import BatchNorm, batch_norms
from clnb.models.own import frozen_by_user
from clnb.runtime import Runtime

Observe = Callable[[Batch], Tensor]


class Learner(Configured, nn.Module):
    """A continual-learning method. A new one needs only `observe`.

    Args:
        benchmark: a benchmark or its protocol. The learner keeps none of its data.
        seed: decides initialisation and replay. The default is the benchmark's seed.
        runtime: the device and precision. The default is the benchmark's device.
        settings: any of the class's settings.
    """

    name: ClassVar[str]
    revisits = False
    """Whether the method sees a task's data more than once, even in a one-pass benchmark."""
    joint: ClassVar[bool] = False
    """Whether it trains only in `finish`, so that only the matrix's last row exists."""
    replaces_weights: ClassVar[bool] = False
    """Whether it trains something else in place of the backbone's weights."""

    net: Any
    optimizer: torch.optim.Optimizer

    def __init__(
        self,
        benchmark: Benchmark | Protocol,
        *,
        seed: int | None = None,
        runtime: Runtime | None = None,
        **settings: Any,
    ) -> None:
        nn.Module.__init__(self)
        self.protocol = benchmark if isinstance(benchmark, Protocol) else benchmark.protocol
        self.seed: int = getattr(benchmark, "seed", 0) if seed is None else seed
        self.runtime = runtime or Runtime.choose(getattr(benchmark, "device", "cpu"))
        self.settings = self.resolve(self.protocol, settings)
        vars(self).update(self.settings)
        self.specs: list[TaskSpec] = []
        self.rng = np.random.default_rng()
        self.train_flops = 0
        self._between_flops: int | None = 0  # the part of those that was spent outside the steps
        self._cache_use = [0, 0]  # training images with cached features, and those computed for it
        self._sources: list[list[Any]] = []  # each task's benchmark, and its number there
        self._monitor = Monitor()
        self._steps: dict[str, Callable[..., Tensor]] = {}
        self._graphs: dict[Any, Any] = {}
        self.protocol = networks.as_cache_needs(self)
        with self.runtime.own_random_state():
            if self.backbones or self.replaces_weights:  # they may read the shape before a task
                self.protocol = input_form.as_network_takes(self.protocol, self.backbone)
            self.reseed("build")
            self.build()

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, nn.Module | nn.Parameter) and name in vars(self).get("settings", ()):
            raise InputError(
                f"self.{name} is a setting of {type(self).__name__}, and would hide this "
                f"{type(value).__name__}. Keep it under another name."
            )
        super().__setattr__(name, value)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """A learner that is moved with `to` goes on where it was put."""
        here = torch.device(self.runtime.device)
        if (there := fn(torch.empty(0, device=here)).device).type != here.type:
            self.runtime = replace(self.runtime, device=str(there), capture=False)
        return super()._apply(fn, recurse)

    # What a method overrides.

    def build(self) -> None:
        """Make the parts that exist before any task."""
        self.net = Network(self.make_backbone(), self.protocol.shared_head)

    def grow(self, spec: TaskSpec) -> None:
        """Add what a new task needs, with no data. Loading replays this. Call `super()` first."""
        if spec.index != len(self.specs):
            raise InputError(f"Tasks come in order: expected {len(self.specs)}, got {spec.index}.")
        self.specs.append(spec)
        class_checks.guard_optimisers(self)
        self.reseed("grow", spec.index)
        if isinstance(getattr(self, "net", None), Network):
            self.net.grow(max(spec.outputs) + 1)

    def begin_task(self, task: Task) -> None:
        """Prepare to train on a task, with a new optimiser."""
        self.runtime.place(self.train())
        for part in self.modules():
            if isinstance(part, Backbone):
                input_form.refuse_strides_on_one_pixel(part, self.runtime)
                self.runtime.compile_module(part.stages[0])  # its shapes stay as tasks are added
        self.optimizer = self.make_optimizer(self.parameters())
        self.begin_epoch(task, 0)

    def observe(self, batch: Batch) -> Tensor:
        """Learn from one batch and return the loss."""
        raise InputError(f"{type(self).__name__} needs an observe(self, batch) method.")

    def end_task(self, task: Task) -> None:
        """Whatever the method does once a task has ended."""

    def prepare_to_answer(self) -> None:
        """Whatever must precede an answer, at a task's end or within it. It changes no training."""

    def finish(self) -> None:
        """Whatever the method does once no more tasks will come."""

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        """Logits for float images, each on its own task's head. A shared head needs no `tasks`."""
        return self.net(x, tasks)

    def train_on(self, task: Task) -> None:
        """The phases of one task. Only a method with several of them overrides this."""
        if not self.specs and type(self).begin_task is Learner.begin_task:
            class_checks.refuse_early_optimiser(self)
        self.grow(task.spec)
        self.begin_task(task)
        self.fit(task)
        self.end_task(task)

    # Training, and tools for it.

    def learn(self, task: Task) -> None:
        """Learn one task, after checking that it fits what was learned before."""
        with task_intake.taking(self, task) as task:
            if self.protocol.boundaries:
                self.train_on(task)
            else:
                unbounded.flow(self, task)

    def make_backbone(self) -> Backbone:
        """A new backbone, as the settings describe it."""
        self.protocol = input_form.as_network_takes(self.protocol, self.backbone)
        backbone = networks.as_settings_say(self)
        if self.replaces_weights and frozen_by_user(backbone):
            raise InputError(
                f"{type(self).__name__} replaces the backbone's weights, so it cannot keep those "
                "that are frozen. Unfreeze them, or choose another method."
            )
        return backbone

    def make_optimizer(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        """The `optimiser` on those `parameters` that are not frozen."""
        groups = [group for group in self.parameter_groups(parameters) if group["params"]]
        if self.optimiser in ("adam", "adamw"):
            decoupled = self.optimiser == "adamw"
            return optimisers.adam(groups, self.lr, self.momentum, self.runtime.capture, decoupled)
        if self.optimiser != "sgd":  # a subclass may have widened the setting's type
            raise unknown("optimiser", self.optimiser, get_args(optimisers.Optimiser))
        return optimisers.sgd(groups, self.lr, self.momentum)

    def parameter_groups(self, parameters: Iterable[nn.Parameter]) -> list[dict[str, Any]]:
        """The optimiser's groups: the weights that decay, then the heads."""
        trained = [p for p in parameters if p.requires_grad]
        # All tasks' heads share a tensor, so weight decay would wear the earlier ones away.
        heads = {p for m in self.modules() if isinstance(m, Heads) for p in m.parameters()}
        return [
            {"params": [p for p in trained if p not in heads], "weight_decay": self.weight_decay},
            {"params": [p for p in trained if p in heads]},
        ]

    def step(self, loss: Tensor) -> Tensor:
        """One step of `self.optimizer` down `loss`. No other weight gets a gradient."""
        self.runtime.backward(loss, self.optimizer)
        self.optimizer.step()
        return loss.detach()

    def log_scalar(self, name: str, value: Tensor | float) -> None:
        """Send a figure to TensorBoard, if the run has one. Call it outside a `tensor_step`."""
        self._monitor.logged(name, value)

    def together(self, *batches: Batch) -> list[Tensor]:
        """Each batch's logits, as from a forward pass of its own, but in one pass where it can."""
        norms = batch_norms(self)
        if len(batches) == 1 or not all(isinstance(layer, BatchNorm) for layer in norms):
            return [self(batch.x, batch.tasks) for batch in batches]
        sizes = [len(batch) for batch in batches]
        with separate_statistics(norms, sizes):
            logits = self(torch.cat([b.x for b in batches]), torch.cat([b.tasks for b in batches]))
        return list(logits.split(sizes))

    def fit(
        self, task: Task, observe: Observe | None = None, trains: nn.Module | None = None
    ) -> None:
        """Pass every batch of every epoch to `observe`, on the schedule of `self.optimizer`.

        With an `observe` of your own, name the module that it `trains`: the learner, or a network
        outside it. A killed run can then resume at an epoch's end, and not only at a task's.
        """
        with between_steps.uncounted():
            for epoch in self._monitor.epochs(task, self if observe is None else trains):
                self.fit_epoch(task, epoch, observe)

    def fit_epoch(self, task: Task, epoch: int, observe: Observe | None = None) -> None:
        """One epoch of `fit`. The first step's FLOPs, scaled up, stand for the epoch's."""
        self.begin_epoch(task, epoch)
        self._observe_epoch(task, epoch, observe or self.observe)

    @between_steps.uncounted()
    def _observe_epoch(self, task: Task, epoch: int, observe: Observe) -> None:
        watch = LossWatch(task.index, epoch, self.lr)
        for step, batch in enumerate(task.epoch(epoch)):
            if step:
                loss = observe(batch)
            else:
                with self.runtime.uncompiled(), FlopCounter() as counter:
                    loss = observe(batch)
                self.train_flops += counter.flops * task.size // len(batch)
            watch.add(loss)
            self._monitor.stepped(task, epoch, step, loss)
        watch.finish(self)

    def begin_epoch(self, task: Task, epoch: int) -> None:
        """Set the epoch's learning rate and random streams."""
        self.reseed("epoch", task.index, epoch)
        self._choose_steps(epoch)
        factor = self.rate_factor(epoch, task.epochs)
        for group in self.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor

    def rate_factor(self, epoch: int, epochs: int) -> float:
        """The share of `lr` that an epoch trains at."""
        return optimisers.rate_factor(self.schedule, epoch, epochs, self.milestones, self.decay)

    def _choose_steps(self, epoch: int) -> None:
        """The one place where a `tensor_step` can get a faster stand-in."""
        self._steps = mlp_gradients.updates_for(self)
        if not epoch:
            self._graphs.clear()
        for graph in self._graphs.values():
            graph.expire()

    def reseed(self, *purpose: str | int) -> None:
        """Restart `self.rng` and PyTorch's generator from the seed and `purpose` alone."""
        self.rng.bit_generator.state = seeds.generator(self.seed, *purpose).bit_generator.state
        self.runtime.seed(seeds.derive(self.seed, "torch", *purpose))

    # Answering.

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        with self.runtime.autocast():
            return super().__call__(*args, **kwargs).float()

    def scores(self, x: Tensor, task: int) -> Tensor:
        """A score for each of a task's classes, in the order of its `labels`."""
        tasks = torch.full((1,), task, device=x.device).expand(len(x))
        return self(x, tasks)[:, self.specs[task].outputs]

    def scores_without_task(self, x: Tensor) -> dict[str, Tensor]:
        """A score for each class of each task in turn, under each rule that needs no task."""
        if self.protocol.scenario != "class":
            return {}
        return {"task_unknown": self(x, None)[:, [i for spec in self.specs for i in spec.outputs]]}

    def predict(self, images: Any, task: int | None = None) -> list[Label]:
        """The label of each image, as the user named it.

        `images` is a tensor, an array, a PIL image or a list of them, in bytes or in floats as in
        training. Tasks count from 0. Leave `task` out if the method can answer without it.
        """
        if not self.specs or (task is not None and task not in range(len(self.specs))):
            raise InputError(f"No task {task}: {len(self.specs)} were learned, counted from 0.")
        task = 0 if len(self.specs) == 1 else task
        labels = [label for s in self.specs if task in (None, s.index) for label in s.labels]
        best: list[int] = []
        with evaluating(self), self.runtime.uncompiled():
            for raw in filter(
                len, as_images(images, self.protocol.shape, self.protocol.form).split(256)
            ):
                x = to_float(raw.to(self.runtime.device))
                rules = self.scores_without_task(x) if task is None else {"": self.scores(x, task)}
                if not rules:
                    raise InputError(f"{type(self).__name__} needs the task: predict(x, task=0).")
                best += next(iter(rules.values())).argmax(1).tolist()
        return [labels[place] for place in best]

    # Saving.

    def get_extra_state(self) -> dict[str, Any]:
        """Plain data, such as a counter, is saved with the tensors."""
        return plain_state(self)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        restore_plain_state(self, state)
