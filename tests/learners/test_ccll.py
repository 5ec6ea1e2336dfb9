import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import clnb
from clnb.learners.ccll.ccll import CCLL
from clnb.learners.parts import pretraining
from clnb.metrics import parameters
from clnb.models import Calibration
from tests.support import begun, changed, scores, snapshot, tiny, trained

NORMS = ["per_task", "statistics", "frozen"]
# All that is known to move a frozen network: running statistics, weight decay and momentum.
HARSH = {"weight_decay": 0.05, "momentum": 0.9, "lr": 0.002}
bench = cache(lambda: tiny(epochs=2))


def small():
    first = [nn.Conv2d(1, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU()]
    return nn.Sequential(*first, nn.Conv2d(8, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU())


SMALL = HARSH | {"backbone": small}


def base(learner):
    layers = learner.net.network.stages[0]
    return torch.cat([layers[0].weight.flatten(), layers[3].weight.flatten()]).detach().clone()


def modules(learner, task):
    return nn.ModuleList(m for m in learner.net.task_modules(task) if isinstance(m, Calibration))


def norms(learner, task):
    own = learner.net.task_modules(task)
    return nn.ModuleList(m for m in own if not isinstance(m, Calibration))


@pytest.mark.parametrize("backbone", ["lenet_bn", "resnet18_slim"])
@pytest.mark.parametrize("norm", NORMS)
def test_old_logits_never_change_even_across_saving(norm, backbone, tmp_path):
    learner, first_seen = CCLL(bench(), backbone=backbone, norm=norm, **HARSH), []
    for task in bench():
        learner.learn(task)
        first_seen.append(scores(learner, bench(), task.index))
        if task.index == 1:
            clnb.save(learner, tmp_path / "saved")
            learner = clnb.load(tmp_path / "saved", device="cpu")
    for task, logits in enumerate(first_seen):
        assert logits.std(0).min() > 0
        assert torch.equal(scores(learner, bench(), task), logits)


def test_a_new_process_learns_on_and_gives_the_same_old_logits(tmp_path):
    learner = trained("ccll", bench(), 2, backbone="lenet_bn", **HARSH)
    clnb.save(learner, tmp_path / "saved")
    save_file({"x": bench().test(0).images / 255}, tmp_path / "x")
    script = f"""
import torch, clnb
from safetensors.torch import load_file, save_file
from tests.support import tiny
torch.set_num_threads(1)
learner = clnb.load({str(tmp_path / "saved")!r}, device="cpu")
learner.learn(tiny(epochs=2)[2])
x = load_file({str(tmp_path / "x")!r})["x"]
with clnb.models.evaluating(learner):
    save_file({{"logits": learner.scores(x, 0).contiguous()}}, {str(tmp_path / "logits")!r})
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
    assert torch.equal(load_file(tmp_path / "logits")["logits"], scores(learner, bench(), 0))


@pytest.mark.parametrize("norm", NORMS)
def test_a_later_task_changes_nothing_that_was_there(norm):
    learner = CCLL(bench(), norm=norm, **SMALL)
    untrained = base(learner)
    learner.learn(bench()[0])
    assert not torch.equal(base(learner), untrained)
    before = snapshot(learner)
    learner.learn(bench()[1])
    assert not changed(before, learner)


def test_modules_start_from_the_previous_tasks_and_all_learn():
    learner, batches = begun("ccll", bench(), 2, **SMALL | {"weight_decay": 0})
    previous = snapshot(modules(learner, 1))
    assert not changed(previous, modules(learner, 2))
    assert changed(previous, modules(learner, 0))
    learner.observe(batches[0])
    # Batch norm divides a gate's weight out again, so its gradient is next to nothing.
    learns = {name for name in previous if not name.endswith("gate.weight")}
    assert changed(previous, modules(learner, 2)) >= learns


def test_from_scratch_the_modules_owe_nothing_to_the_previous_task():
    slow, fast = (
        begun("ccll", bench(), start="scratch", **SMALL | {"lr": lr})[0] for lr in (0.01, 0.1)
    )
    assert changed(snapshot(modules(slow, 0)), modules(fast, 0))
    assert not changed(snapshot(modules(slow, 1)), modules(fast, 1))


def test_without_train_base_the_base_never_learns():
    learner = CCLL(bench(), train_base=False, **SMALL)
    untrained, before = base(learner), snapshot(modules(learner, 0))
    learner.learn(bench()[0])
    assert torch.equal(base(learner), untrained)
    assert changed(before, modules(learner, 0))


@pytest.mark.parametrize(
    ("settings", "a_channel"),
    [
        ({}, 12),
        ({"alpha": 4}, 39),
        ({"beta": 2}, 13),
        ({"spatial": False}, 3),
        ({"channel": False}, 9),
        ({"spatial": False, "channel": False}, 0),
    ],
)
def test_the_ablations_have_the_modules_they_name(settings, a_channel):
    assert (
        parameters(modules(trained("ccll", bench(), 2, **SMALL, **settings), 1)) == 16 * a_channel
    )


@pytest.mark.parametrize(
    ("norm", "own"),
    [
        ("per_task", {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"}),
        ("statistics", {"running_mean", "running_var", "num_batches_tracked"}),
        ("frozen", set()),
    ],
)
def test_norm_says_what_a_task_keeps_of_the_batch_norms(norm, own):
    learner = trained("ccll", bench(), 2, norm=norm, **SMALL)
    differ = changed(snapshot(norms(learner, 0)), norms(learner, 1))
    assert {name.split(".")[-1] for name in differ} == own


def test_a_batch_of_mixed_tasks_gives_each_sample_its_own_tasks_logits():
    learner, x = trained("ccll", bench(), **SMALL).eval(), bench().test(0).images[:3] / 255
    alone = [learner.task_logits(x[row : row + 1], task) for row, task in enumerate([2, 0, 1])]
    torch.testing.assert_close(learner(x, torch.tensor([2, 0, 1])), torch.cat(alone))


PRETRAINED = SMALL | {"pretrain": "digits", "pretrain_fraction": 0.01}
full_size = cache(lambda: tiny(per_class=5, side=28, epochs=2))


def test_a_pretrained_base_is_frozen_or_trained_on_the_first_task():
    untrained = base(CCLL(full_size(), **SMALL))
    pretrained = base(begun("ccll", full_size(), 0, **PRETRAINED)[0])
    assert not torch.equal(pretrained, untrained)
    frozen = trained("ccll", full_size(), train_base=False, **PRETRAINED)
    assert torch.equal(base(frozen), pretrained)
    assert not torch.equal(base(trained("ccll", full_size(), 1, **PRETRAINED)), pretrained)
    assert [head.out_features for head in frozen.heads] == [2, 2, 2]


def test_a_pretrained_learner_loads_and_learns_on_without_that_data(tmp_path, monkeypatch):
    result = clnb.run("ccll", full_size(), tasks=2, device="cpu", progress=False, **PRETRAINED)
    assert result.record["changed"]["pretrain"] == "digits"
    clnb.save(result.learner, tmp_path / "saved")
    monkeypatch.delattr(pretraining, "digits")
    loaded = clnb.load(tmp_path / "saved", device="cpu", backbone=small)
    loaded.learn(full_size()[2])
    assert torch.equal(scores(loaded, full_size(), 1), scores(result.learner, full_size(), 1))


def test_pretraining_on_other_sized_images_is_refused():
    with pytest.raises(clnb.InputError, match=r"pretrain=cifar10.*\[3, 32, 32\].*\[1, 8, 8\]"):
        CCLL(bench(), pretrain="cifar10")
