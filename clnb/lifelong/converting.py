"""A pretrained network as `encoder.onnx`, which answers long before PyTorch has started."""

import hashlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

from clnb.data.text_encoder import load_text_encoder
from clnb.errors import InputError
from clnb.extras import require
from clnb.lifelong.base import Base
from clnb.lifelong.encoding import OnnxEncoder
from clnb.lifelong.folder import ENCODER, TOKENIZER
from clnb.lifelong.headers import BaseInfo, TextInfo
from clnb.lifelong.sources import Text

OPSET = 18  # the first whose Resize can antialias
GELU_OPSET = 20  # the first with GELU as one step
_PROBES = ["Hello", "Where is my ORDER? It's the 2nd week, and still no sign of it. Danke schön!"]


def to_onnx(module: nn.Module, example: Tensor, extra: str, **options: Any) -> Any:
    """A module's graph, whose input is named `input`."""
    require("onnxscript", extra)
    options = {"opset_version": OPSET, "input_names": ["input"], "verbose": False, **options}
    try:
        with _quiet():
            program = torch.onnx.export(module.eval(), (example,), dynamo=True, **options)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"PyTorch cannot export this backbone to ONNX: {reason}") from error
    assert program is not None
    proto = program.model_proto
    for step in proto.graph.node:  # the exporter notes stack traces, with this machine's paths
        step.ClearField("metadata_props")
    return proto


@contextmanager
def _quiet() -> Iterator[None]:
    """These libraries' notes are about their internals, which the user cannot act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


class _ClassTokenOnly(nn.Module):
    """A transformer's last block. Only the first token is read after it, so the rest stop early."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        first = (tokens + block.ls1(block.attn(block.norm1(tokens))))[:, :1]
        return first + block.ls2(block.mlp(block.norm2(first)))


def photo_encoder(base: Base) -> tuple[BaseInfo, dict[str, bytes]]:
    """The default backbone with 8-bit weights, and the description that names it."""
    lean = deepcopy(base)
    last = max(n for n, name in enumerate(base.info.late) if name.startswith("blocks."))
    lean.late[last] = _ClassTokenOnly(lean.late[last])
    example = torch.zeros(1, 3, base.info.size, base.info.size)
    graph = to_onnx(lean, example, "photos", opset_version=GELU_OPSET)
    quantise = require("onnxruntime.quantization", "photos").quantize_dynamic
    with TemporaryDirectory() as scratch, _quiet():
        # With the full range, products overflow on processors that lack VNNI.
        file = Path(scratch, ENCODER)
        quantise(graph, file, ["MatMul"], per_channel=True, reduce_range=True)
        contents = file.read_bytes()
    return base.info.model_copy(update={"encoder": _sha256(contents)}), {ENCODER: contents}


class _Embedding(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Tensor) -> Tensor:
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        return self.network(inputs)["sentence_embedding"]


def text_encoder(name: str) -> tuple[TextInfo, dict[str, bytes]]:
    """A model of Sentence Transformers', by its name on Hugging Face or its folder."""
    advice = (
        "Give --backbone the name of a Sentence Transformers model, or offline a folder with one."
    )
    with _quiet():
        network = load_text_encoder(name, advice)
    if not hasattr(network.tokenizer, "backend_tokenizer"):
        raise InputError(f"{name} has no tokenizer that can be stored. Choose another encoder.")
    tokenizer = deepcopy(network.tokenizer.backend_tokenizer)
    tokenizer.no_padding()
    tokenizer.enable_truncation(network.max_seq_length)
    example = torch.tensor([tokenizer.encode(_PROBES[1]).ids])
    graph = to_onnx(_Embedding(network), example, "text", dynamic_shapes=({1: "tokens"},))
    files = {ENCODER: graph.SerializeToString(), TOKENIZER: tokenizer.to_str().encode()}
    info = TextInfo(
        backbone=Path(name).name if Path(name).is_dir() else name,
        prompt=network.prompts.get(network.default_prompt_name) or "",
        tokenizer=_sha256(files[TOKENIZER]),
        encoder=_sha256(files[ENCODER]),
    )
    ours = OnnxEncoder(info, files)([Text(probe) for probe in _PROBES])
    for read, theirs in zip(ours, network.encode(_PROBES, normalize_embeddings=True), strict=True):
        if read.features @ theirs < 0.999:  # type: ignore[union-attr]
            raise InputError(
                f"{name} gives other features as an ONNX file. Choose another encoder."
            )
    return info, files


def _sha256(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
