"""A model folder as one ONNX file, from a photo's pixels or a text's tokens to its label."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clnb.errors import InputError
from clnb.extras import require
from clnb.files import atomic
from clnb.lifelong.answering import HeadModule
from clnb.lifelong.converting import to_onnx
from clnb.lifelong.encoding import OnnxEncoder
from clnb.lifelong.folder import ENCODER, TOKENIZER
from clnb.lifelong.headers import BaseInfo, TextInfo
from clnb.lifelong.model import Model
from clnb.models.pretrained import Backbone

FORMAT = 2
_OUTPUTS = ["probabilities", "unknown"]


class _Outputs(nn.Module):
    def __init__(self, network: nn.Module, batch: bool) -> None:
        super().__init__()
        self.network, self.batch = network, batch

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.network, HeadModule):
            probabilities, novelty = self.network(inputs)
        else:
            _, probabilities, novelty, may_answer = self.network(inputs)
            probabilities = probabilities * may_answer
        return probabilities if self.batch else probabilities[0], novelty > 1


def export(
    model: str | Path,
    out: str | Path,
    task: str | None = None,
    *,
    backbone: Backbone | None = None,
    batch: bool = False,
) -> Path:
    """Write a model folder, or one task of it, to an ONNX file.

    The graph takes `image`, one upright RGB photo of any size as uint8 `[height, width, 3]`, or
    `tokens`, one text as int64 `[1, length]`. It gives `task`, `label`, `confidence`,
    `probabilities` and `unknown`. With `batch` it takes `[count, height, width, 3]`, and each
    output has a row a photo.
    """
    onnx, target = require("onnx", "photos"), Path(out).expanduser()
    opened = Model(model, backbone, exact=True)
    if target.is_dir() or target.suffix.lower() != ".onnx":
        raise InputError(f"Cannot export to {target}: name a file that ends in .onnx.")
    if target.resolve().parent == opened.folder.path.resolve():
        raise InputError(f"Cannot export to {target}: name a file outside the model folder.")
    classes = opened.scorer(task).classes
    notes = {"clnb_format": str(FORMAT), "classes": json.dumps(classes)}
    if isinstance(opened.info, TextInfo):
        if batch:
            raise InputError("--batch is for photos: the file for texts takes one at a time.")
        files = OnnxEncoder.stored_files(opened.folder, opened.info)
        proto = _for_texts(onnx, files[ENCODER], opened.scorer().head)
        notes |= {"tokenizer": files[TOKENIZER].decode(), "prompt": opened.info.prompt}
    else:
        size, shapes = opened.info.size, ({0: "count"},) if batch else None
        network, example = opened.network(task), torch.zeros(1 + batch, 3, size, size)
        options = {"output_names": _OUTPUTS, "dynamic_shapes": shapes}
        proto = to_onnx(_Outputs(network, batch), example, "photos", **options)
        _add_scaling(onnx, proto.graph, opened.info, batch)
    _add_labels(onnx, proto.graph, classes, batch)
    onnx.helper.set_model_props(proto, notes)
    with atomic(target, opened.folder.most_private()) as scratch:
        scratch.write_bytes(proto.SerializeToString())
    return target


def _for_texts(onnx: Any, contents: bytes, head: Any) -> Any:
    """The folder's encoder, and then the head."""
    encoder = onnx.compose.add_prefix(onnx.load_from_string(contents), "encoder.")
    module, example = _Outputs(HeadModule(head), False), torch.zeros(1, len(head.middle))
    last = to_onnx(module, example, "text", output_names=_OUTPUTS)
    last.ir_version = encoder.ir_version
    del last.metadata_props[:]
    proto = onnx.compose.merge_models(encoder, last, [(encoder.graph.output[0].name, "input")])
    proto.graph.node.insert(0, onnx.helper.make_node("Identity", ["tokens"], ["encoder.input"]))
    proto.graph.input[0].name = "tokens"
    return proto


def _add_scaling(onnx: Any, graph: Any, info: BaseInfo, batch: bool) -> None:
    """What `photos.square` does."""
    node, types = onnx.helper.make_node, onnx.TensorProto

    def resize(source: str, shape: str, target: str, **how: Any) -> Any:
        inputs = [source, "", "", shape]
        return node("Resize", inputs, [target], axes=[2, 3], exclude_outside=1, **how)

    constants: dict[str, Any] = {
        "clnb.axis": np.array([0], np.int64),
        "clnb.shape": np.full(2, info.size, np.int64),
    }
    steps = [
        node("Identity", ["image"], ["clnb.photos"])
        if batch
        else node("Unsqueeze", ["image", "clnb.axis"], ["clnb.photos"]),
        node("Transpose", ["clnb.photos"], ["clnb.batch"], perm=[0, 3, 1, 2]),
        node("Cast", ["clnb.batch"], ["clnb.floats"], to=types.FLOAT),
    ]
    if info.enlarging == "bilinear":
        steps.append(resize("clnb.floats", "clnb.shape", "input", mode="linear", antialias=1))
    else:  # one of the two resizes is to the shape that the photo has, which does nothing
        steps += [
            node("Shape", ["clnb.floats"], ["clnb.sides"], start=2),
            node("ReduceMax", ["clnb.sides"], ["clnb.longest"]),
            node("Greater", ["clnb.longest", "clnb.shape"], ["clnb.large"]),
            node("Where", ["clnb.large", "clnb.shape", "clnb.sides"], ["clnb.between"]),
            resize("clnb.floats", "clnb.between", "clnb.shrunk", mode="linear", antialias=1),
            resize("clnb.shrunk", "clnb.shape", "clnb.enlarged", mode="cubic", cubic_coeff_a=-0.5),
            node("Clip", ["clnb.enlarged", "clnb.black", "clnb.white"], ["input"]),
        ]
        constants |= {"clnb.black": np.float32(0), "clnb.white": np.float32(255)}
    for name, values in constants.items():
        graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    for step in reversed(steps):
        graph.node.insert(0, step)
    shape = ["count", "height", "width", 3][0 if batch else 1 :]
    image = onnx.helper.make_tensor_value_info("image", types.UINT8, shape)
    graph.input[0].CopyFrom(image)


def _add_labels(onnx: Any, graph: Any, classes: list[tuple[str, str]], batch: bool) -> None:
    helper, types = onnx.helper, onnx.TensorProto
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
