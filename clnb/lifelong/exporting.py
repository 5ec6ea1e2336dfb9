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
from clnb.lifelong.answering import Answering
from clnb.lifelong.model import Model
from clnb.models.pretrained import Backbone

FORMAT = 1
OPSET = 18  # the first whose Resize can antialias


class _Probabilities(nn.Module):
    def __init__(self, answering: Answering, batch: bool) -> None:
        super().__init__()
        self.answering, self.batch = answering, batch

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        probabilities, strangeness, may_answer = self.answering(pixels)
        probabilities = probabilities * may_answer
        return probabilities if self.batch else probabilities[0], strangeness > 1


def export(
    model: str | Path,
    out: str | Path,
    task: str | None = None,
    *,
    backbone: Backbone | None = None,
    batch: bool = False,
) -> Path:
    """Write a model folder, or one task of it, to an ONNX file.

    The graph takes `image`, one upright RGB photo of any size as uint8 `[height, width, 3]`. It
    gives `task`, `label`, `confidence` and `probabilities`. With `batch`, it takes
    `[count, height, width, 3]`, each output has a row a photo, and there is a fifth: `unknown`.
    """
    onnx = require("onnx", "onnx")
    require("onnxscript", "onnx")
    target = Path(out).expanduser()
    opened = Model(model, backbone)
    if target.is_dir() or target.suffix.lower() != ".onnx":
        raise InputError(f"Cannot export to {target}: name a file that ends in .onnx.")
    answering = opened.answering(task)
    size = opened.base.info.size
    try:
        with _quiet():
            program = torch.onnx.export(
                _Probabilities(answering, batch).eval(),
                (torch.zeros(1 + batch, 3, size, size),),
                dynamic_shapes=({0: "count"},) if batch else None,
                input_names=["pixels"],
                output_names=["probabilities", "unknown"],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"PyTorch cannot export this backbone to ONNX: {reason}") from error
    assert program is not None
    proto = program.model_proto
    if not batch:  # released programs unpack four outputs
        proto.graph.output.pop()
    _add_scaling(onnx, proto.graph, size, batch)
    _add_labels(onnx, proto, answering.classes, batch)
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


def _add_scaling(onnx: Any, graph: Any, size: int, batch: bool) -> None:
    """What `photos.square` does."""
    node, types = onnx.helper.make_node, onnx.TensorProto
    for name, values in {"clnb.axis": [0], "clnb.shape": [size, size]}.items():
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.int64), name))
    steps = [
        node("Identity", ["image"], ["clnb.photos"])
        if batch
        else node("Unsqueeze", ["image", "clnb.axis"], ["clnb.photos"]),
        node("Transpose", ["clnb.photos"], ["clnb.batch"], perm=[0, 3, 1, 2]),
        node("Cast", ["clnb.batch"], ["clnb.floats"], to=types.FLOAT),
        node(
            "Resize",
            ["clnb.floats", "", "", "clnb.shape"],
            ["pixels"],
            axes=[2, 3],
            mode="linear",
            antialias=1,
            exclude_outside=1,
        ),
    ]
    for step in reversed(steps):
        graph.node.insert(0, step)
    shape = ["count"] * batch + ["height", "width", 3]
    image = onnx.helper.make_tensor_value_info("image", types.UINT8, shape)
    graph.input[0].CopyFrom(image)


def _add_labels(onnx: Any, proto: Any, classes: list[tuple[str, str]], batch: bool) -> None:
    graph, helper, types = proto.graph, onnx.helper, onnx.TensorProto
    for name, column in (("clnb.tasks", 0), ("clnb.labels", 1)):
        texts = np.array([pair[column] for pair in classes], object)
        graph.initializer.append(onnx.numpy_helper.from_array(texts, name))
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([-1], np.int64), "clnb.last"))
    node, keep = helper.make_node, int(not batch)
    steps = [
        node("ArgMax", ["probabilities"], ["clnb.best"], axis=int(batch), keepdims=keep),
        node("Gather", ["clnb.tasks", "clnb.best"], ["task"]),
        node("Gather", ["clnb.labels", "clnb.best"], ["label"]),
        node("ReduceMax", ["probabilities", "clnb.last"], ["confidence"], keepdims=keep),
    ]
    graph.node.extend(steps)
    outputs = {"task": types.STRING, "label": types.STRING, "confidence": types.FLOAT}
    for place, (name, kind) in enumerate(outputs.items()):
        shape = ["count" if batch else 1]
        graph.output.insert(place, helper.make_tensor_value_info(name, kind, shape))
    for step in graph.node:  # the exporter notes stack traces, with this machine's paths
        step.ClearField("metadata_props")
    helper.set_model_props(proto, {"clnb_format": str(FORMAT), "classes": json.dumps(classes)})
