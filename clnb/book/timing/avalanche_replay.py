"""Avalanche's replay on our network and data. It runs in the environment of `make avalanche`."""

from typing import Any

import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.utils import _make_taskaware_tensor_classification_dataset
from avalanche.models import MultiHeadClassifier, MultiTaskModule
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin, ReplayPlugin
from torch import Tensor, nn

from clnb.book.timing.plain import stock_layers
from clnb.data import Task, to_float


class _HeadATask(MultiTaskModule):
    """One pass through the backbone, then Avalanche's heads, as its own examples do."""

    def __init__(self, backbone: Any, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.classifier = MultiHeadClassifier(backbone.width, classes, masking=False)

    def forward(self, x: Tensor, task_labels: Tensor) -> Tensor:
        return self.classifier(self.backbone(x), task_labels)


def prepare(tasks: list[Task]) -> Any:
    """The tasks as Avalanche's stream of experiences."""
    datasets = [
        _make_taskaware_tensor_classification_dataset(
            to_float(task.data.images.cpu()),
            task.data.labels.cpu(),
            task_labels=task.index,
            targets=task.data.labels.tolist(),
        )
        for task in tasks
    ]
    stream = list(benchmark_from_datasets(train=datasets).train_stream)
    for task, experience in zip(tasks, stream, strict=True):
        experience.task_labels = [task.index]
        experience.classes_in_this_experience = task.spec.outputs
    return stream


def train(like: Any, tasks: list[Task], stream: Any) -> nn.Module:
    """Train with the settings of the ER learner `like`, with no metrics and no logging."""
    backbone, classes = stock_layers(like.net.backbone), len(tasks[0].labels)
    model: nn.Module = _HeadATask(backbone, classes)
    if like.protocol.shared_head:
        model = nn.Sequential(backbone, backbone.linear(backbone.width, classes))
    strategy = Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), like.lr),
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=tasks[0].batch_size,
        device=like.runtime.device,
        plugins=[ReplayPlugin(like.memory * len(tasks), batch_size_mem=like.replay_batch)],
        evaluator=EvaluationPlugin(loggers=[]),
    )
    for experience in stream:
        strategy.train(experience)
    return model
