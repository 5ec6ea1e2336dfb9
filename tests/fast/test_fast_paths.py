"""Each fast path computes the update of the plain code that it replaces."""

from copy import deepcopy

import pytest
import torch
from torch import nn

import clnb
from clnb.book.timing.plain import PlainCTN, plain_ccll_task
from clnb.fast import mlp_gradients
from clnb.learners import CTN
from clnb.learners.ctn import ctn as ctn_module
from clnb.metrics import FlopCounter
from clnb.models import Controller
from clnb.models.response_norm import ResponseNorm
from clnb.runtime import Runtime
from tests.support import begun, snapshot, tiny, trained


@pytest.mark.parametrize(
    ("method", "settings"), [("er", {}), ("ctn", {}), ("ctn", {"detach_norms": True})]
)
def test_written_out_gradients_train_as_autograd_does(method, settings):
    bench = tiny(shared_head=True)
    fast, plain = (clnb.run(method, bench, fused=f, **settings).learner for f in (True, False))
    used_autograd = [side.net.heads.weight.grad is not None for side in (fast, plain)]
    assert used_autograd == [False, True]
    torch.testing.assert_close(snapshot(fast), snapshot(plain), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("fused", [False, True])
def test_response_norm_is_pytorchs(fused):
    Runtime(fused=fused).place(layer := ResponseNorm(20))
    x = 30 * torch.rand(2, 20, 5, 5, generator=torch.Generator().manual_seed(0))
    ours, stock = layer(x.requires_grad_()), nn.LocalResponseNorm(9, alpha=1e-3)(x)
    gradients = [torch.autograd.grad(y, x, x.detach().sin()) for y in (ours, stock)]
    torch.testing.assert_close([ours, gradients[0]], [stock, gradients[1]])


def test_one_pass_for_two_batches_keeps_their_statistics_apart():
    learner, (new, old, *_) = begun("er", tiny(), backbone="lenet_bn")
    twice = deepcopy(learner)
    expected = [twice(batch.x, batch.tasks) for batch in (new, old)]
    torch.testing.assert_close(learner.together(new, old), expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(snapshot(learner), snapshot(twice))


@pytest.mark.parametrize("backbone", ["mlp", "resnet18_slim"])
def test_ctn_steps_as_the_plain_loop_does(backbone):
    bench = tiny(side=32, shared_head=True, tasks=[range(4), range(4)], per_class=4)
    ctn, (new, held) = begun("ctn", bench, backbone=backbone, stem="maxpool", updates=4)
    plain = PlainCTN(deepcopy(ctn), tasks=2, classes=4)
    ours = [*ctn.net.parameters(), *ctn.controller.parameters()]
    for theirs, weight in zip([*plain.phi, *plain.theta], ours, strict=True):
        theirs.data.copy_(weight.view_as(theirs) if weight.ndim != 4 else weight)
    old = ctn.memories.episodic.sample_earlier(40)
    ctn.inner_step(new, old)
    ctn.outer_step(held)
    plain.inner_step([new.x, new.y, new.tasks], [old.x, old.y, old.tasks, old.soft])
    plain.outer_step([held.x, held.y, held.tasks])
    for theirs, weight in zip([*plain.phi, *plain.theta], ours, strict=True):
        torch.testing.assert_close(weight.reshape(theirs.shape), theirs, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("groups", [{}, {"alpha": 2, "beta": 5}])
def test_ccll_steps_as_the_plain_modules_do(groups):
    bench = tiny(batch_size=24)
    ccll, batches = begun("ccll", bench, backbone="lenet_bn", momentum=0.9, **groups)
    plain = deepcopy(ccll)
    ccll.observe(batches[0])
    plain_ccll_task(plain, bench[1])
    torch.testing.assert_close(snapshot(ccll.net), snapshot(plain.net), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("method", "backbone"), [("ctn", "mlp"), ("ccll", "lenet")])
def test_everything_runs_without_the_fast_paths(method, backbone):
    bench = tiny(shared_head=True, backbone=backbone)
    sides = [snapshot(trained(method, bench, runtime=Runtime(fused=f))) for f in (True, False)]
    torch.testing.assert_close(*sides, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("method", mlp_gradients.AS_WRITTEN)
def test_the_written_out_gradients_know_todays_code(method):
    """After an edit, check that the first test here passes with the new checksum."""
    learner = trained(method, tiny(shared_head=True), 1)
    assert mlp_gradients.code_checksum(learner) == mlp_gradients.AS_WRITTEN[method]


@pytest.mark.parametrize(
    ("owner", "name"),
    [(CTN, "loss"), (CTN, "outer_loss"), (Controller, "forward"), (ctn_module, "cloning")],
)
def test_an_edit_of_a_method_runs(owner, name, monkeypatch):
    calls, code = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or code(*a, **k))
    learner = trained("ctn", tiny(shared_head=True))
    assert calls and learner.net.heads.weight.grad is not None


def test_a_hook_or_a_subclass_of_the_same_name_runs():
    class ER(clnb.learners.ER):
        name = "er"

    calls, hooked = [], clnb.learners.ER(bench := tiny(shared_head=True))
    hooked.net.backbone.register_forward_hook(lambda *_: calls.append(1))
    hooked.learn(bench[0])
    assert calls and trained(ER, bench).net.heads.weight.grad is not None


@pytest.mark.parametrize("method", ["er", "ctn", "ccll"])
def test_a_step_costs_the_same_arithmetic_at_any_task(method):
    bench, flops = tiny([[0, 1]] * 40, per_class=10, side=4, batch_size=20), {}
    learner = clnb.learners.find_method(method)(
        bench, **({"semantic_batch": 8} if method == "ctn" else {})
    )
    for task in bench:
        before = learner.train_flops
        learner.learn(task)
        flops[task.index] = learner.train_flops - before
    assert flops[39] == flops[9] > 0


def test_flops_count_groups_and_the_backward_pass():
    conv, x = nn.Conv2d(4, 4, 3, padding=1, groups=4), torch.ones(1, 4, 5, 5, requires_grad=True)
    with FlopCounter() as counter:
        conv(x).sum().backward()
    assert counter.flops == 3 * 2 * 100 * 9
