"""A large first task, the classes' order, and the average over the tasks."""

from statistics import fmean

import pytest
import torch

import clnb
from clnb import Benchmark, InputError
from tests.support import blobs, tiny


def numbered(classes, tasks, **defaults):
    """Each sample is its class's number, under a name that sorts as the number does."""
    rows = [(torch.tensor([float(n) / 100]), f"c{n:03}") for n in range(classes)] * 2
    return Benchmark.from_dataset(rows, rows, tasks, **defaults)


def test_fifty_and_then_five_tens_in_icarls_order_keep_each_sample_under_its_label():
    bench = numbered(100, 10).configure(first_classes=50, tasks=6, class_order="icarl")
    assert [len(labels) for labels in bench.labels] == [50, 10, 10, 10, 10, 10]
    assert bench.labels[0][:5] == ["c068", "c056", "c078", "c008", "c023"]
    for task in bench:
        for samples in (task.data, bench.test(task.index)):
            held = [f"c{round(100 * x.item()):03}" for x in samples.images]
            assert held == [task.labels[place] for place in samples.labels]
            assert sorted(held) == sorted(2 * task.labels)


def test_ones_own_classes_follow_the_seed_only_if_asked():
    bench = numbered(10, 5)
    assert bench.configure(seed=1).labels == bench.labels
    orders = [bench.configure(seed=seed, class_order="seed").labels for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]
    assert bench.configure(class_order="seed").configure(class_order=None).labels == bench.labels


def test_a_list_holds_labels_or_their_places_and_tasks_still_stops_early():
    for order in (["c003", "c000", "c002", "c001"], [3, 0, 2, 1]):
        bench = numbered(4, 2).configure(class_order=order, tasks=1)
        assert [task.labels for task in bench] == [["c003", "c000"]]


def test_a_random_transform_follows_its_class():
    class Noisy(list):
        def __getitem__(self, row):
            x, y = super().__getitem__(row)
            return x + torch.rand(1) / 2, y

    rows = Noisy([(torch.tensor([float(n)]), n) for n in range(4)] * 3)
    task = Benchmark.from_dataset(rows, rows, 2).configure(class_order=[3, 0, 2, 1])[0]
    first, second = (next(task.epoch(number)) for number in range(2))
    assert first.x.floor().flatten().tolist() == [task.labels[y] for y in first.y]
    assert not torch.isin(first.x, second.x).any()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"first_classes": 5, "tasks": 3}, "Cannot make 3 tasks from 6 classes, with first_"),
        ({"first_classes": 9}, "first_classes=9"),
        ({"class_order": [0, 1, 2]}, r"leaves out \[3, 4, 5\]"),
        ({"class_order": [0, 0, 1, 2, 3, 4]}, "0 twice"),
        ({"class_order": ["cat"]}, "'cat' and no class"),
        ({"class_order": "icarl2"}, "class_order"),
    ],
)
def test_what_cannot_be_divided_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        clnb.run("er", tiny(), **settings)


def test_tasks_that_share_classes_are_refused():
    with pytest.raises(InputError, match="share no class"):
        clnb.load_benchmark("permuted_digits", class_order="seed")


def test_incremental_accuracy_is_the_mean_share_of_right_answers_after_each_task(tmp_path):
    settings = {"first_classes": 3, "tasks": 4, "class_order": [5, 4, 3, 2, 1, 0]}
    bench = tiny().configure(scenario="class", **settings)
    learner, shares, images, labels = clnb.learners.ER(bench), [], [], []
    for task in bench:
        learner.learn(task)
        images += list(bench.test(task.index).images)
        labels += [task.labels[place] for place in bench.test(task.index).labels]
        shares.append(fmean(map(int.__eq__, learner.predict(images), labels)))
    result = clnb.run("er", tiny(), scenario="class", checkpoint=tmp_path, **settings)
    assert result.incremental_accuracy == pytest.approx(100 * fmean(shares))
    assert result.record["incremental_accuracy"] == result.incremental_accuracy
    again = clnb.run("er", tiny(), scenario="class", checkpoint=tmp_path, **settings)
    assert again.matrix == result.matrix
    assert clnb.run("er", tiny(), scoring="ends").incremental_accuracy is None
    other = clnb.run("er", tiny(), scenario="class", **settings | {"first_classes": 2})
    assert len(clnb.report.table([result, other]).sections) == 2


def test_a_run_that_began_on_raw_values_goes_on_with_them(tmp_path, monkeypatch):
    def stop(step):
        if step.task:
            raise KeyboardInterrupt

    rows = [(30 * x, y) for x, y in blobs("abcd", shape=[5])]
    with monkeypatch.context() as earlier:
        earlier.setattr("clnb.data.custom.WIDE", 1000)
        raw = Benchmark.from_dataset(rows, rows, 2, lr=1e-4)
    with pytest.raises(KeyboardInterrupt):
        clnb.run("er", raw, checkpoint=tmp_path, on_step=stop)
    resumed = clnb.run("er", Benchmark.from_dataset(rows, rows, 2, lr=1e-4), checkpoint=tmp_path)
    assert torch.equal(
        resumed.learner.net.heads.weight, clnb.run("er", raw).learner.net.heads.weight
    )
