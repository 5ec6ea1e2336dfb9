"""CUDA's rules, checked with no GPU."""

import warnings
from functools import partial
from pkgutil import resolve_name

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import clnb
from clnb.experiment import checkpoint
from clnb.models.response_norm import ResponseNorm
from clnb.runtime import Runtime
from tests.pretend_card import on_card, pretend_card
from tests.support import blobs, changed, needs, snapshot, tiny, trained

METHODS = clnb.learners.methods()
NOT_CAPTURED = {"bic", "den", "icarl", "rpsnet"}
NOT_CAPTURED |= {"progress_compress", "dgr", "gdumb"}
# They read their features on the host, as the cache does, and have no step to capture.
CACHED = {"l2p", "ncm", "slda", "ranpac", "anacp", "patch_lda"}


@pytest.fixture
def card():
    with pretend_card() as card:
        yield card


def test_the_pretend_card_keeps_cudas_rules(card):
    there = torch.ones(2, device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        there + torch.ones(2)
    with pytest.raises(RuntimeError, match="during a capture"):
        card.record(lambda: there.sum().item())()
    weight = torch.nn.Parameter(there)
    weight.grad = torch.ones_like(weight)
    with pytest.raises(RuntimeError, match="capturable"):
        card.record(torch.optim.Adam([weight], fused=True).step)()


@pytest.mark.parametrize("method", sorted(METHODS.keys() - CACHED))
def test_every_method_trains_captures_and_resumes(method, card, tmp_path, monkeypatch):
    quick = {"trials": 1, "trial_epochs": 1, "memory": 30, "replay_batch": 4, "semantic_batch": 1}
    quick = {name: value for name, value in quick.items() if hasattr(METHODS[method], name)}
    quick |= {"backbone": "lenet"} if method in ("ccll", "ccll_plus", "eft") else needs(method)
    bench = tiny([(0, 1), (2, 3)], per_class=10, side=4, epochs=2, batch_size=4, lr=0.003)
    run = partial(
        clnb.run, method, bench, device="cuda", capture=True, checkpoint=tmp_path, **quick
    )
    write = checkpoint.write_state

    def die_within_the_second_task(file, state, about):
        write(file, state, about)
        if about["progress"]["tasks"] and "epochs_done" in about:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_EPOCH_SAVES", 0)
    monkeypatch.setattr(checkpoint, "write_state", die_within_the_second_task)
    with warnings.catch_warnings(record=True) as caught, pytest.raises(KeyboardInterrupt):
        warnings.simplefilter("always")
        run(progress=False)
    monkeypatch.setattr(checkpoint, "write_state", write)
    learner = run(progress=False).learner
    assert all(map(on_card, learner.parameters())) and len(learner.specs) == 2
    warned = any("capture=true does nothing" in str(warning.message) for warning in caught)
    assert warned == (method in NOT_CAPTURED) == (not card.captures)


@pytest.mark.parametrize("method", sorted(CACHED))
def test_a_frozen_network_runs_on_the_card(method, card):
    learner = clnb.run(method, tiny(), device="cuda", progress=False, **needs(method)).learner
    assert all(map(on_card, learner.parameters())) and len(learner.specs) == 3


@pytest.mark.parametrize("method", ["er", "ccll"])
def test_a_loaded_learner_takes_host_data_on_the_card(method, card, tmp_path):
    clnb.save(trained(method, tiny(), 2), tmp_path / "saved")
    loaded = clnb.load(tmp_path / "saved", device="cuda")
    moved = clnb.load(tmp_path / "saved", device="cpu").to("cuda")
    for learner in (loaded, moved):
        learner.learn(tiny()[2])
        assert all(map(on_card, learner.parameters())) and len(clnb.evaluate(learner, tiny())) == 3
        assert set(learner.predict(tiny().test(2).images, task=2)) <= {4, 5}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_response_norm_keeps_its_type_under_cudas_autocast(dtype):
    """There, `rsqrt` gives float32. Fake tensors have CUDA's types and no values."""
    layer = ResponseNorm(20)
    with FakeTensorMode(allow_non_fake_inputs=True):
        layer.window = torch.empty(20, 20, device="cuda")
        x = torch.empty(2, 5, 5, 20, device="cuda", dtype=dtype).permute(0, 3, 1, 2)
        torch.set_autocast_enabled("cuda", True)
        before = torch.get_autocast_dtype("cuda")
        torch.set_autocast_dtype("cuda", dtype)
        try:
            assert (x.rsqrt().dtype, layer(x).dtype) == (torch.float32, dtype)
        finally:
            torch.set_autocast_enabled("cuda", False)
            torch.set_autocast_dtype("cuda", before)


@pytest.mark.parametrize(("major", "precision"), [(6, "float32"), (7, "float16"), (9, "bfloat16")])
def test_auto_is_the_narrowest_type_that_the_card_has(major, precision, card, monkeypatch):
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: (major, 5))
    runtime = Runtime.choose("cuda", precision="auto")
    assert (runtime.precision, runtime.channels_last) == (precision, major > 6)


@pytest.mark.parametrize("native", [False, True])
def test_auto_on_a_cpu_needs_the_instructions_and_the_record_says(native, monkeypatch):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: native)
    run = partial(clnb.run, "er", tiny(per_class=2), tasks=1, precision="auto", progress=False)
    found = [run(backbone=name).record["runtime"]["precision"] for name in ("mlp", "lenet")]
    assert found == ["float32", "bfloat16" if native else "float32"]


def test_float16_scales_its_loss_so_that_small_gradients_survive():
    class Faint(clnb.learners.Finetune):
        def loss(self, batch):
            return 1e-8 * super().loss(batch)

    bench = clnb.Benchmark.from_dataset(blobs("ab"), blobs("ab"), 1, lr=1e6)
    learner = Faint(bench, runtime=Runtime(precision="float16"))
    before = snapshot(learner.net.backbone)
    learner.learn(bench[0])
    assert changed(before, learner.net.backbone) == set(before)


@pytest.mark.parametrize("tf32", [False, True])
def test_tf32_is_as_the_runtime_says_and_the_users_choice_comes_back(tf32, request):
    convolutions = torch.backends.cudnn.conv
    theirs = "ieee" if tf32 else "tf32"
    request.addfinalizer(partial(setattr, convolutions, "fp32_precision", "tf32"))
    convolutions.fp32_precision = theirs
    with Runtime(tf32=tf32).cuda_arithmetic():
        assert convolutions.fp32_precision == ("tf32" if tf32 else "ieee")
    assert convolutions.fp32_precision == theirs
    assert clnb.run("er", tiny(), tasks=1, tf32=tf32).record["runtime"]["tf32"] == tf32


@pytest.mark.parametrize("backbone", ["mlp", "resnet18_slim"])
def test_flops_are_the_same_on_any_device(backbone, card):
    run = partial(clnb.run, "er", tiny(per_class=4, side=16), tasks=1, backbone=backbone)
    assert run(device="cuda").record["train_flops"] == run(device="cpu").record["train_flops"]


def test_heads_of_many_classes_are_captured(card):
    bench = clnb.Benchmark.from_dataset(blobs(range(34), 3), blobs(range(34), 1), 2)
    clnb.run("finetune", bench, device="cuda", capture=True, progress=False)
    assert card.captures


@pytest.mark.parametrize(
    ("method", "step", "settings"),
    [
        ("dualnet", "torch.nn.functional.adaptive_avg_pool2d", {}),
        ("scr", "torch.nn.functional.grid_sample", {}),
        ("ranpac", "torch.linalg.cholesky_ex", {}),
        ("finetune", "torch.nn.functional.interpolate", {"image_size": 6}),
    ],
)
def test_the_steps_that_apples_gpu_lacks_run_on_the_host(method, step, settings, card, monkeypatch):
    real, places = resolve_name(step), []
    monkeypatch.setattr(step, lambda x, *a, **k: places.append(on_card(x)) or real(x, *a, **k))
    monkeypatch.setattr("clnb.mps.DEVICE", "cuda")
    clnb.run(method, tiny(per_class=6), tasks=2, device="cuda", **needs(method) | settings)
    assert places and not any(places)
