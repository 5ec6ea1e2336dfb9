"""Progressive networks (Rusu et al., arXiv 1606.04671, 2016)."""

from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, nn

from clnb.data import TaskSpec
from clnb.learners.parts.per_task import PerTaskLearner
from clnb.models.columns import Activations, Column
from clnb.models.layers import hidden_layers, standardiser
from clnb.settings import Rate


class PGN(PerTaskLearner):
    """Freeze what was learned, and give each task a column that reads the others.

    Every layer of the new column but the first also receives, through an adapter, the layer
    below it in all earlier columns. Only the new column and its adapters train, so nothing is
    forgotten, while the adapters together grow with the square of the number of tasks.

    Citation: Rusu, Rabinowitz, Desjardins, Soyer, Kirkpatrick, Kavukcuoglu, Pascanu and Hadsell,
    Progressive Neural Networks, arXiv 1606.04671, 2016.

    Departures: the paper is about reinforcement learning, with columns of one size. Here later
    columns are narrow, so that ten CIFAR tasks take about the capacity that the CCLL paper lists;
    ``width=1`` gives full ones. An adapter's scalars start at 1.

    Defaults: the CIFAR settings are the benchmark's, and untuned.
    """

    name = "pgn"
    backbones = ("lenet", "mlp")
    backbone = "lenet"
    defaults = {"permuted_mnist": {"backbone": "mlp", "width": 1.0, "lr": 0.1}}

    width: Annotated[Rate, Field(le=1_000)] = 0.125
    """The width of every column after the first, as a share of the backbone's."""

    columns: Any

    def build(self) -> None:
        self.normalise = standardiser(self.protocol.mean, self.protocol.std)
        self.columns = nn.ModuleList()

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        column = Column(
            hidden_layers(self.backbone, self.protocol.shape),
            channels=self.protocol.shape[0],
            classes=max(spec.outputs) + 1,
            share=self.width if spec.index else 1.0,
            others=[earlier.widths for earlier in self.columns],
        )
        self.columns.requires_grad_(False).append(column)

    def task_logits(self, x: Tensor, task: int) -> Tensor:
        """Equation 2. Each earlier column runs with its own adapters, as when it was trained."""
        x = self.normalise(x)
        earlier: list[Activations] = []
        for column in self.columns[:task]:
            earlier.append(column.activations(x, earlier))
        return self.columns[task](x, earlier)
