"""What a CUDA graph asks of a step. All but the last tests run without a GPU."""

import warnings
from functools import partial

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import clnb
from clnb.fast import cuda_graphs as capture
from clnb.runtime import Runtime
from tests.support import begun, changed, needs, snapshot, tiny, trained

CASES = [
    ("finetune", "lenet_bn"),
    ("er", "mlp"),
    ("er", "lenet_bn"),
    ("ctn", "mlp"),
    ("ctn", "lenet_bn"),
    ("ccll", "lenet_bn"),
]
cases = pytest.mark.parametrize(("method", "backbone"), CASES)
WAITS_FOR_THE_DEVICE = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal"}


def bench(backbone):
    return tiny(per_class=30, shared_head=backbone == "mlp", backbone=backbone, lr=0.01)


def settings(method):
    return {"semantic_batch": 4} if method == "ctn" else {}


class Kernels(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        shapes = [a.shape for a in args if isinstance(a, torch.Tensor)]
        self.calls.append((func.overloadpacket.__name__, shapes))
        return func(*args, **(kwargs or {}))


@cases
def test_every_step_runs_the_same_kernels_and_reads_no_value(method, backbone):
    full_soon = {"memory": 10} if method in ("er", "ctn") else {}
    learner, batches = begun(method, bench(backbone), **settings(method) | full_soon)
    learner.observe(batches[0])
    learner.observe(batches[1])
    steps = []
    for batch in batches[2:4]:
        with Kernels() as kernels:
            learner.observe(batch)
        steps.append(kernels.calls)
    assert steps[0] == steps[1]
    assert not {name for name, _ in steps[0]} & WAITS_FOR_THE_DEVICE


@pytest.mark.parametrize("method", ["er", "ctn", "ccll"])
def test_the_loss_is_one_graph_with_no_break(method):
    learner, (new, *_) = begun(method, bench("lenet_bn"))
    memory = {"er": "episodic", "ctn": "memories.episodic"}.get(method)
    batches = [new, learner.get_submodule(memory).sample_earlier(10)] if memory else [new]
    compiled = torch.compile(learner.loss, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(*batches), learner.loss(*batches))


@cases
def test_replaying_recorded_kernels_trains_as_the_plain_path_does(method, backbone, monkeypatch):
    """A trace stands in for the CUDA graph: it too repeats kernels, and runs no Python."""
    learner = clnb.learners.find_method(method)(
        bench(backbone), runtime=Runtime(capture=True), **settings(method)
    )
    recorded = []

    def record(work, replaces):
        live = [t for t in learner.state_dict().values() if isinstance(t, torch.Tensor)]
        before = [t.clone() for t in live]
        recorded.append(make_fx(work)())
        for tensor, value in zip(live, before, strict=True):
            tensor.copy_(value)  # recording a CUDA graph runs nothing
        return torch.no_grad()(recorded[-1])

    monkeypatch.setattr(capture, "record", record)
    monkeypatch.setattr(capture, "warm_up", lambda work: work())
    for task in list(bench(backbone))[:2]:
        learner.learn(task)
    plain = trained(method, bench(backbone), 2, **settings(method))
    assert len(recorded) >= 2
    assert not changed(snapshot(plain), learner)


@pytest.mark.parametrize("method", ["er", "ctn", "ccll"])
def test_bfloat16_trains_float32_weights(method):
    result = clnb.run(method, tiny(epochs=3), precision="bfloat16", tasks=2, lr=0.1, device="cpu")
    assert {p.dtype for p in result.learner.parameters()} == {torch.float32}
    assert result.record["runtime"]["precision"] == "bfloat16" and result.la > 55


def test_capture_needs_cuda():
    with pytest.raises(clnb.InputError, match="needs a CUDA device"):
        clnb.run("er", tiny(), device="cpu", capture=True)


@pytest.mark.gpu
@cases
def test_cuda_graphs_train_as_the_plain_path_does(method, backbone):
    plain, captured = (
        clnb.run(method, bench(backbone), device="cuda", capture=c, **settings(method)).learner
        for c in (False, True)
    )
    assert any(graph.inputs for graph in captured._graphs.values())
    torch.testing.assert_close(snapshot(captured), snapshot(plain), atol=1e-3, rtol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("method", sorted(clnb.learners.methods()))
def test_every_method_learns_the_same_on_cuda_with_and_without_graphs(method):
    quick = {"trials": 1, "trial_epochs": 1, "semantic_batch": 4}
    quick = {n: v for n, v in quick.items() if hasattr(clnb.learners.find_method(method), n)}
    quick |= {"backbone": "lenet_bn"} if method.startswith(("ccll", "eft")) else needs(method)
    data = tiny([(0, 1), (2, 3), (4, 5)], per_class=30, epochs=3, lr=0.003)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "capture=true does nothing")
        plain, captured = (
            clnb.run(method, data, device="cuda", capture=c, progress=False, **quick)
            for c in (False, True)
        )
    torch.testing.assert_close(
        snapshot(captured.learner), snapshot(plain.learner), atol=1e-3, rtol=1e-3
    )
    for count in ("train_flops", "updates"):
        assert captured.record[count] == plain.record[count]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("method", ["er", "ctn", "ccll"])
def test_a_run_on_cuda_resumes_and_its_learner_loads_on_the_cpu(method, precision, tmp_path):
    def stop(step):
        if step.task == 2:
            raise KeyboardInterrupt

    run = partial(clnb.run, method, "split_digits", device="cuda", precision=precision, tasks=3)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path / "run", on_step=stop, progress=False)
    resumed, whole = run(checkpoint=tmp_path / "run", progress=False), run(progress=False)
    assert resumed.matrix == whole.matrix and whole.la > 80
    clnb.save(whole.learner, tmp_path / "saved")
    loaded = clnb.load(tmp_path / "saved", device="cpu")
    scores = clnb.evaluate(loaded, clnb.load_benchmark("split_digits", tasks=3))
    assert scores == pytest.approx(whole.matrix[-1], abs=2)


@pytest.mark.gpu
@cases
def test_a_step_on_cuda_never_waits_for_the_device(method, backbone):
    learner, batches = begun(method, bench(backbone).configure(device="cuda"), **settings(method))
    learner.observe(batches[0])
    before = snapshot(learner)
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.observe(batches[1])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert changed(before, learner)


@pytest.mark.gpu
def test_ccll_forgets_nothing_in_bfloat16_on_cuda():
    fast = {"precision": "bfloat16", "channels_last": True, "capture": True}
    result = clnb.run("ccll", "split_digits", device="cuda", backbone="resnet18", **fast)
    assert result.fm == 0 and result.acc > 85
