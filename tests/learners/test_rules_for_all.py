"""Rules that hold every method's defaults to plausible numbers."""

from dataclasses import replace
from functools import cache
from typing import Literal, get_args, get_origin

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import clnb
from clnb.data import Samples, TaskSpec
from clnb.experiment.setup import Setup
from clnb.runtime import Runtime
from clnb.settings import declared
from tests.support import blobs, needs, scores, small_cnn, small_digits, tiny, trained

METHODS = clnb.learners.methods()
every_method = pytest.mark.parametrize("method", sorted(METHODS))
# These take a pretrained network or minutes of a ResNet, and have such tests of their own.
HEAVY = {"l2p", "ncm", "slda", "ranpac", "anacp", "dualnet", "rpsnet", "mose"}
light_methods = pytest.mark.parametrize("method", sorted(METHODS.keys() - HEAVY))


def run(method, bench, seed=0, **more):
    quick = {n: 1 for n in ("trials", "trial_epochs") if hasattr(METHODS[method], n)}
    return clnb.run(method, bench, seed, progress=False, **quick | needs(method) | more)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(1, 300), st.integers(1, 64))
def test_every_sample_comes_once_and_no_batch_is_under_half_size(size, batch_size):
    data = Samples(torch.zeros(size, 1, 1, 1), torch.arange(size))
    task = clnb.Task(TaskSpec(0, [0], [0]), data, batch_size=batch_size)
    batches = [batch.y.tolist() for batch in task]
    assert sorted(y for batch in batches for y in batch) == list(range(size))
    assert len(batches) == len(task)
    assert all(min(size, batch_size / 2) <= len(batch) < 1.5 * batch_size for batch in batches)


@pytest.mark.parametrize(
    ("own", "size", "leftover", "momentum", "last"),
    [
        (True, 32, 8, 0.9, 40),
        (False, 32, 8, 0, 40),
        (False, 32, 8, 0.9, 8),
        (False, 32, 7, 0.9, 39),
        (False, 384, 8, 0.9, 392),
    ],
)
def test_only_a_named_benchmark_keeps_a_short_last_batch(own, size, leftover, momentum, last):
    class Sizes(clnb.learners.Finetune):
        def observe(self, batch):
            self.last = len(batch)
            return super().observe(batch)

    bench = clnb.Benchmark.from_dataset(blobs([0], size + leftover), blobs([0]), 1, batch_size=size)
    bench.protocol = replace(bench.protocol, own=own)
    assert clnb.run(Sizes, bench, momentum=momentum).learner.last == last


@cache
def shuffled_digits():
    train, test = small_digits(101, 14)
    order = torch.randperm(len(train), generator=torch.Generator().manual_seed(0))
    return [train[row] for row in order], test


@pytest.mark.parametrize("method", ["finetune", "er", "ewc", "ccll", "agem"])
def test_one_more_sample_barely_moves_the_score(method):
    train, test = shuffled_digits()
    benches = [clnb.Benchmark.from_dataset(train[:n], test, 1) for n in (1000, 1001)]
    even, odd = ([run(method, bench, seed).score for seed in range(3)] for bench in benches)
    assert min(odd) > min(even) - 10


@cache
def own_data_score(method):
    return run(method, clnb.Benchmark.from_dataset(*shuffled_digits(), 5), tasks=3).acc


@light_methods
def test_no_default_is_far_below_finetune_on_small_data(method):
    # A frozen MLP that has met two classes gives CCLL's modules little to work with.
    margin = 15 if "ccll" in method else 10
    assert own_data_score(method) > own_data_score("finetune") - margin


@every_method
def test_the_score_and_the_confusion_are_what_predict_gives_in_any_order(method):
    train, test = small_digits(6)
    groups, scenario = [[0, 1, 2, 3], [4], [5, 6]], METHODS[method].scenarios[-1]
    test = [pair for pair in test if pair[1] < 7]
    result = run(method, clnb.Benchmark.from_dataset(train, test, groups), scenario=scenario)
    backwards = clnb.Benchmark.from_dataset(train, test[::-1], groups).configure(scenario=scenario)
    assert clnb.evaluate(result.learner, backwards) == result.matrix[-1]
    for task, group in enumerate(groups):
        images, labels = zip(*(pair for pair in test if pair[1] in group), strict=True)
        assert share(result.learner.predict(list(images), task), labels) == result.matrix[-1][task]
    if scenario == "class":
        images, labels = zip(*test, strict=True)
        right = share(result.learner.predict(list(images)), labels)
        counts = torch.tensor(clnb.confusion(result, backwards).counts)
        assert right == pytest.approx(100 * counts.trace() / len(test))
        assert right == pytest.approx(result.score)


def share(answers, labels):
    return 100 * sum(a == b for a, b in zip(answers, labels, strict=True)) / len(labels)


def test_the_confusion_of_a_learner_that_infers_the_task_is_among_all_classes():
    result = run("ccll", tiny(), density_rank=None)
    images = torch.cat([tiny().test(task).images for task in range(3)])
    called = torch.tensor(clnb.confusion(result, tiny()).counts).sum(0)
    assert (
        called.tolist()
        == torch.tensor(result.learner.predict(images)).bincount(minlength=6).tolist()
    )


def another(kind, value):
    if isinstance(value, bool):
        return not value
    if get_origin(kind) is Literal:
        return next(choice for choice in get_args(kind) if choice != value)
    if isinstance(value, int):
        return 1 if value > 1 else value + 1
    return (value / 4 or 0.3) if isinstance(value, float) else [0.5] if value == [] else None


# These act only where the data calls for them, which a run of a second does not bring about.
ACTS_LATER = {
    "den": "new_filters expand_above split_above stage_share",  # once a task is hard enough
    "bic": "fixed_memory validation",  # once the memory is full
    "ewc": "anchors",  # from the third task
    "ctn": "inner_steps",  # with several updates
    "bcl": "inner_steps",
    "lwf": "each_task",  # from the third task on one head
    "icarl": "fixed_memory",
    "gem": "ridge side_statistics",  # once constraints nearly coincide; with batch norm
    "ctn_gem": "margin ridge",
    "ccll_plus": "mirror_test",  # where the benchmark mirrors
    "ccll_infer": "joined short_batch",  # on more tasks; with a leftover
    "dpcr": "short_batch",
    "ctn_plus": "fresh_statistics",  # with batch norm
    "er_plus": "fresh_statistics",
    "er_fast": "least_area jitter",  # on photos
    "ctn_authors": "side_statistics",
}
NEEDS_MORE = {"fresh_views", "soft_labels"}  # augmentation; batch norm


@pytest.mark.parametrize("method", sorted(METHODS.keys() - HEAVY - {"eft", "rcl"}))
def test_each_setting_changes_the_run_or_is_refused(method):
    bench = tiny([(0, 1), (2, 3)], per_class=15, side=4, epochs=2)

    def outcome(**more):
        result = run(method, bench, **more)
        return [scores(result.learner, bench, t).tolist() for t in (0, 1)], result.record["also"]

    usual, ignored = outcome(), set()
    values, kinds = Setup.resolve(method, bench).settings, declared(METHODS[method])
    parent = next((b for b in METHODS[method].__mro__[1:] if b in METHODS.values()), object)
    # An inherited setting is tried on the method that it comes from.
    for name in kinds.keys() - declared(parent).keys() - NEEDS_MORE - needs(method).keys():
        if (value := another(kinds[name], values[name])) is not None:
            try:
                ignored |= {name} if outcome(**{name: value}) == usual else set()
            except (clnb.InputError, clnb.Diverged):
                continue
    assert ignored <= set(ACTS_LATER.get(method, "").split())


@pytest.mark.parametrize(
    ("method", "given", "cause"),
    [
        ("eft", {"backbone": "mlp"}, "EFT transforms convolutions"),
        ("ncm", {"backbone": "mlp", "lr": 0.1}, "lr=0.1 would do nothing"),
        ("gdumb", {"schedule": "cosine"}, "would do nothing"),
        ("ctn_ewc", {"temperature": 1}, "would do nothing"),
        ("er_plus", {"discriminant": True}, "would do nothing"),
    ],
)
def test_a_setting_with_no_effect_is_refused(method, given, cause):
    with pytest.raises(clnb.InputError, match=cause):
        run(method, tiny(), **given)


@pytest.mark.parametrize("method", ["er", "derpp", "gdumb"])
def test_a_stream_without_boundaries_has_the_same_slots_in_all(method):
    bounded, flowing = (
        Setup.resolve(method, tiny(), 0, {"boundaries": b}).settings for b in (True, False)
    )
    assert (flowing["memory"], flowing["fixed_memory"]) == (3 * bounded["memory"], True)


@pytest.mark.parametrize("method", ["icarl", "icarl_task", "bic", "scr", "gdumb"])
def test_a_method_that_answers_from_a_memory_has_answers_within_a_task(method):
    bench = clnb.Benchmark.from_dataset(blobs(range(2), 100), blobs(range(2), seed=1), 1)
    assert run(method, bench, eval_every=19).curves["accuracy"][0] == [100]


def test_flops_count_the_work_between_tasks():
    plain, ewc = (run(method, tiny()).record for method in ("finetune", "ewc"))
    assert plain["between_flops"] == 0 < ewc["between_flops"]
    assert ewc["train_flops"] == plain["train_flops"] + ewc["between_flops"]


@pytest.mark.parametrize("method", ["finetune", "ctn", "gem", "si", "mir", "ewc", "ctn_authors"])
def test_every_gradient_is_scaled_in_float16(method, monkeypatch):
    scaled, taken, take = [], [], torch.autograd.grad
    scale = clnb.runtime._scaled_gradients
    monkeypatch.setattr("clnb.runtime._scaled_gradients", lambda *a: scaled.append(1) or scale(*a))
    monkeypatch.setattr("torch.autograd.grad", lambda *a, **k: taken.append(1) or take(*a, **k))
    monkeypatch.setattr("clnb.runtime.LOSS_SCALES", (32,))
    trained(method, tiny(side=2), 2, runtime=Runtime(precision="float16"))
    assert len(scaled) == len(taken) > 0


def test_scaling_keeps_a_small_gradient_and_backs_off_from_a_large_one():
    weight, runtime = torch.ones(1, requires_grad=True), Runtime(precision="float16")
    for size in (1e-9, 1e3):
        (gradient,) = runtime.gradients((weight.half().float() * size).sum(), [weight])
        assert gradient.item() == pytest.approx(size, rel=0.05)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.GRU(8, 6, batch_first=True)

    def forward(self, x):
        return self.layer(x[:, 0])[0][:, -1]


@pytest.mark.parametrize("method", ["apd", "hnet", "wsn"])
@pytest.mark.parametrize("backbone", [Recurrent, small_cnn])
def test_whatever_trains_can_be_saved(method, backbone, tmp_path):
    clnb.save(learner := trained(method, tiny(), backbone=backbone), tmp_path / "a")
    loaded = clnb.load(tmp_path / "a", backbone=backbone, device="cpu")
    assert torch.equal(scores(loaded, tiny(), 0), scores(learner, tiny(), 0))
