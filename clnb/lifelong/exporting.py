"""A model folder as one ONNX file, from a photo's pixels to its label."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clnb.errors import InputError
from clnb.extras import require
from clnb.files import atomic
from clnb.lifelong.base import Base
from clnb.lifelong.model import Model
from clnb.lifelong.task import Task, TaskInfo
from clnb.models.discriminant import Router
from clnb.models.pretrained import Backbone

FORMAT = 1
OPSET = 18  # the first whose Resize can antialias


class _Tasks(nn.Module):
    """Probabilities for all tasks' classes in a row, which are 0 outside the inferred task."""

    def __init__(self, base: Base, tasks: list[Task]) -> None:
        super().__init__()
        self.base, self.tasks = base, nn.ModuleList(tasks)
        self.router = Router([task.cloud for task in tasks])

    def forward(self, pixels: Tensor) -> Tensor:
        started = self.base.start(pixels)
        features = self.base.late(started.clone())
        answers = [task(started, features)[0].softmax(0) for task in self.tasks]
        if len(answers) == 1:
            return answers[0]
        nearest = self.router(features)
        return torch.cat([answer * (nearest == n) for n, answer in enumerate(answers)])


def export(
    model: str | Path,
    out: str | Path,
    task: str | None = None,
    *,
    backbone: Backbone | None = None,
) -> Path:
    """Write one task to an ONNX file, or all of them with the inference of the task.

    The graph takes `image`, one upright RGB photo of any size as uint8 `[height, width, 3]`. It
    gives `task`, `label`, `confidence` and `probabilities`.
    """
    onnx = require("onnx", "onnx")
    require("onnxscript", "onnx")
    target = Path(out).expanduser()
    opened = Model(model, backbone)
    if target.is_dir() or target.suffix.lower() != ".onnx":
        raise InputError(f"Cannot export to {target}: name a file that ends in .onnx.")
    infos, tasks = zip(*opened.tasks(task), strict=True)
    size = opened.base.info.size
    try:
        with _quiet():
            program = torch.onnx.export(
                _Tasks(opened.base, list(tasks)).eval(),
                (torch.zeros(1, 3, size, size),),
                input_names=["pixels"],
                output_names=["probabilities"],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"PyTorch cannot export this backbone to ONNX: {reason}") from error
    assert program is not None
    proto = program.model_proto
    _add_scaling(onnx, proto.graph, size)
    _add_labels(onnx, proto, list(infos))
    with atomic(target) as scratch:
        scratch.write_bytes(proto.SerializeToString())
    return target


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's notes are about PyTorch's internals, which the user cannot act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _add_scaling(onnx: Any, graph: Any, size: int) -> None:
    """What `photos.square` does."""
    node, types = onnx.helper.make_node, onnx.TensorProto
    for name, values in {"clnb.axis": [0], "clnb.shape": [1, 3, size, size]}.items():
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.int64), name))
    steps = [
        node("Transpose", ["image"], ["clnb.planes"], perm=[2, 0, 1]),
        node("Unsqueeze", ["clnb.planes", "clnb.axis"], ["clnb.batch"]),
        node("Cast", ["clnb.batch"], ["clnb.floats"], to=types.FLOAT),
        node(
            "Resize",
            ["clnb.floats", "", "", "clnb.shape"],
            ["pixels"],
            mode="linear",
            antialias=1,
            exclude_outside=1,
        ),
    ]
    for step in reversed(steps):
        graph.node.insert(0, step)
    image = onnx.helper.make_tensor_value_info("image", types.UINT8, ["height", "width", 3])
    graph.input[0].CopyFrom(image)


def _add_labels(onnx: Any, proto: Any, infos: list[TaskInfo]) -> None:
    graph, helper, types = proto.graph, onnx.helper, onnx.TensorProto
    classes = [(info.name, label) for info in infos for label in info.labels]
    for name, column in (("clnb.tasks", 0), ("clnb.labels", 1)):
        texts = np.array([pair[column] for pair in classes], object)
        graph.initializer.append(onnx.numpy_helper.from_array(texts, name))
    graph.node.append(helper.make_node("ArgMax", ["probabilities"], ["clnb.best"], keepdims=1))
    outputs = [
        ("task", "clnb.tasks", types.STRING),
        ("label", "clnb.labels", types.STRING),
        ("confidence", "probabilities", types.FLOAT),
    ]
    for place, (name, source, kind) in enumerate(outputs):
        graph.node.append(helper.make_node("Gather", [source, "clnb.best"], [name]))
        graph.output.insert(place, helper.make_tensor_value_info(name, kind, [1]))
    for step in graph.node:  # the exporter notes stack traces, with this machine's paths
        step.ClearField("metadata_props")
    helper.set_model_props(proto, {"clnb_format": str(FORMAT), "classes": json.dumps(classes)})
