"""Streams with no boundaries, blurred tasks, the domain scenario, and scores during the stream."""

from collections import Counter
from functools import partial

import pytest
import torch

import clnb
from clnb import InputError, metrics
from clnb.experiment import checkpoint
from clnb.experiment.setup import Setup
from clnb.learners import Finetune
from tests.support import changed, needs, snapshot, tiny

run = partial(clnb.run, progress=False)
FREE = ["finetune", "er", "er_ace", "derpp", "mir", "mer", "agem", "gdumb", "scr", "ncm", "slda"]
FREE += ["ranpac", "anacp", "mkd", "patch_lda"]


def test_without_boundaries_nothing_tells_of_tasks_and_the_head_follows_the_labels():
    told = []

    class Spy(Finetune):
        def grow(self, spec):
            told.append("grow")
            super().grow(spec)

        def observe(self, batch):
            told.append((set(batch.tasks.tolist()), self.net.heads.sizes[0], int(batch.y.max())))
            return super().observe(batch)

    run(Spy, tiny(), boundaries=False, batch_size=1)
    tasks, sizes, largest = zip(*told[1:], strict=True)
    assert told[0] == "grow" and set().union(*tasks) == {0}
    assert list(sizes) == [max(largest[: step + 1]) + 1 for step in range(72)]


@pytest.mark.parametrize("method", sorted(clnb.learners.methods()))
def test_a_method_runs_without_boundaries_or_is_refused_by_name(method):
    if method in FREE:
        result = run(method, tiny(epochs=3), boundaries=False, **needs(method))
        assert result.score == metrics.acc(result.record["also"]["task_unknown"]) > 100 / 6
    else:
        name = clnb.learners.find_method(method).__name__
        with pytest.raises(InputError, match=f"{name} must be told where tasks end"):
            run(method, tiny(), boundaries=False, **needs(method))


def test_a_stream_without_boundaries_resumes_with_its_optimiser(tmp_path, monkeypatch):
    go = partial(run, "er", tiny(), boundaries=False, blur=0.2, optimiser="adam", eval_every=2)
    write = checkpoint.write_state

    def write_then_die(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "write_state", write_then_die)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            go(checkpoint=tmp_path)
    resumed, whole = go(checkpoint=tmp_path), go()
    assert resumed.curves == whole.curves and not changed(snapshot(whole.learner), resumed.learner)
    clnb.save(whole, tmp_path / "saved")
    assert (
        clnb.evaluate(clnb.load(tmp_path / "saved"), tiny().configure(blur=0.2)) == whole.matrix[-1]
    )


def test_blur_moves_its_share_and_loses_nothing():
    plain = tiny(per_class=100).configure(scenario="class")
    blurred, found = plain.configure(blur=0.3), Counter()
    for task in blurred:
        named = dict(zip(task.spec.outputs, task.labels, strict=True))
        labels = [named[y] for y in task.data.labels.tolist()]
        assert 0.2 < sum(label // 2 != task.index for label in labels) / 200 < 0.4
        found.update(zip(labels, (x.numpy().tobytes() for x in task.data.images), strict=True))
        assert torch.equal(blurred.test(task.index).images, plain.test(task.index).images)
    whole = [
        (int(y), x.numpy().tobytes())
        for t in plain
        for x, y in zip(*vars(t.data).values(), strict=True)
    ]
    assert found == Counter(whole)


def test_in_the_domain_scenario_all_tasks_share_two_outputs():
    result = run("er", tiny(), scenario="domain", eval_every=2)
    assert result.learner.net.heads.sizes == [2] and "fwt" in result.record
    assert "fwt" not in run("er", tiny(), eval_every=2).record
    for method in ("ctn", "icarl"):
        with pytest.raises(InputError, match="scenario=domain"):
            run(method, tiny(), scenario="domain")


def test_curves_have_a_point_at_every_step_asked_for_and_at_each_end():
    result, plain = (
        run("er", tiny(per_class=15), scenario="class", eval_every=n) for n in (2, None)
    )
    assert result.curves["steps"] == [2, 3, 4, 6, 8, 9] and plain.curves is None
    assert result.curves["accuracy"][-1] == plain.record["also"]["task_unknown"][-1]
    assert (result.record["updates"], result.record["replayed"]) == (27, 180)


def test_scores_of_a_curve_and_transfer():
    curves = {"tasks": [0, 1, 1, 1], "accuracy": [[90], [40, 60], [70, 80], [80, 90]]}
    assert metrics.anytime_accuracy(curves) == 75
    assert metrics.worst_case_accuracy(curves) == 65
    assert metrics.stability_gap(curves) == 40
    matrix = [[90, 30, 0], [70, 80, 25], [60, 85, 99]]
    assert (metrics.bwt(matrix), metrics.fwt(matrix, [0, 10, 15])) == (-12.5, 15)
    with pytest.raises(InputError, match="eval_every"):
        metrics.fwt([[90], [70, 80]], [10, 10])


def test_the_confusion_matrix_agrees_with_the_score():
    result = run("er", tiny(), scenario="class")
    labels, counts = clnb.confusion(result, tiny())
    assert labels == list(range(6)) and [sum(row) for row in counts] == [12] * 6
    assert 100 * torch.tensor(counts).trace() / 72 == pytest.approx(result.score)


def test_tensorboard_gets_the_curve(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    curves = run("er", tiny(), eval_every=2, tensorboard=tmp_path).curves
    points = events.EventAccumulator(str(tmp_path)).Reload().Scalars("accuracy/task_0")
    written = {point.step: point.value for point in points}
    assert list(written) == curves["steps"]
    assert list(written.values()) == pytest.approx([row[0] for row in curves["accuracy"]])


@pytest.mark.parametrize("method", ["er", "derpp", "icarl", "scr"])
def test_the_benchmark_sets_the_scenario_and_one_memory_for_all(method):
    setup = Setup.resolve(method, "online_cifar100")
    wanted = {"scenario": "class", "memory": 2000, "fixed_memory": True}
    assert wanted.items() <= setup.settings.items() and not setup.changed
    growing = Setup.resolve(method, "split_mnist", 0, {"fixed_memory": False})
    assert Setup.resolve(method, "split_mnist", 0, growing.changed).settings == growing.settings


def test_tensorboard_gets_the_loss_and_what_a_method_logs(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")

    class Logs(clnb.learners.Finetune):
        def observe(self, batch):
            self.log_scalar("size", len(batch))
            return super().observe(batch)

    losses = []
    run(Logs, tiny(), tensorboard=tmp_path, on_step=lambda step: losses.append(float(step.loss)))
    stored = events.EventAccumulator(str(tmp_path)).Reload()
    assert [event.value for event in stored.Scalars("loss")] == pytest.approx(losses)
    assert [(e.step, e.value) for e in stored.Scalars("size")][:2] == [(1, 10), (2, 14)]
