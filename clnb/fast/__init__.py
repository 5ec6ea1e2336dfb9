"""Optional accelerations. `Runtime.place` makes the one call to them, and all runs without it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from clnb.data import Batch
from clnb.fast import mlp_gradients
from clnb.fast.cuda_graphs import Graph
from clnb.fast.response_norm import FastResponseNorm
from clnb.learners import Learner
from clnb.models.response_norm import ResponseNorm
from clnb.runtime import Runtime


def attach(module: nn.Module, runtime: Runtime) -> None:
    """Give a learner, or any network, the fast paths that suit it."""
    for layer in module.modules() if runtime.fused else ():
        if type(layer) is ResponseNorm:
            layer.__class__ = FastResponseNorm
    if isinstance(module, Learner):
        written = mlp_gradients.updates_for(module) if runtime.fused else {}
        vars(module)["_fast_steps"] = Steps(module, written) if written or runtime.capture else None


class Steps:
    """Makes a learner's `tensor_step` updates: in written-out form, or as CUDA graphs, or both."""

    def __init__(self, learner: Learner, written: dict[str, Callable[..., Tensor]]) -> None:
        self.learner, self.written = learner, written

    def __call__(self, update: Any, *batches: Batch | None) -> Tensor:
        step = self.written.get(update.__name__) or partial(update, self.learner)
        if not self.learner.runtime.capture:
            return step(*batches)
        shapes = tuple(b and tuple((n, v.shape) for n, v in vars(b).items()) for b in batches)
        return self.learner.graphs.setdefault((update, shapes), Graph()).run(step, batches)
