"""What every method must do. A new method is picked up by its name."""

from functools import cache

import pytest
import torch

import clnb
from clnb.experiment import checkpoint
from clnb.learners.parts.closed_form import ClosedForm
from clnb.models import evaluating
from tests.support import changed, needs, scores, small_digits, snapshot, tiny

METHODS = clnb.learners.methods()
every_method = pytest.mark.parametrize("method", sorted(METHODS))
# Uneven tasks, labels that are not numbers, and a last batch of one sample in the first task.
GROUPS = [["d3", "d7", "d0"], ["d4", "d1"], ["d9", "d2", "d5", "d8"]]
# Settings that shorten a method's own searches, where it has them.
QUICK = {"trials": 2, "trial_epochs": 1}


@cache
def bench():
    train, test = ([(x, f"d{y}") for x, y in split] for split in small_digits(7))
    return clnb.Benchmark.from_dataset(train, test, GROUPS, epochs=2, lr=0.01, momentum=0.5)


def settings(method):
    supported = METHODS[method].backbones or ["lenet_bn"]
    quick = {name: value for name, value in QUICK.items() if hasattr(METHODS[method], name)}
    backbone = {"backbone": "lenet_bn" if "lenet_bn" in supported else supported[0]}
    return quick | backbone | needs(method)


def run(method, **more):
    """It also scores within each task, which neither training nor resuming may notice."""
    return clnb.run(method, bench(), progress=False, eval_every=5, **settings(method), **more)


unbroken = cache(run)


class Killed(Exception):
    pass


@every_method
def test_a_resumed_run_is_the_unbroken_one(method, tmp_path, monkeypatch):
    """The run dies after every save: at each epoch of each phase, and between tasks."""
    write, writes = checkpoint.write_state, []

    def write_then_die(*arguments):
        write(*arguments)
        writes.append(arguments[0].name)
        raise Killed

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_EPOCH_SAVES", 0)
    monkeypatch.setattr(checkpoint, "write_state", write_then_die)
    resumed = None
    while resumed is None and len(writes) < 40:
        try:
            resumed = run(method, checkpoint=tmp_path)
        except Killed:
            continue
    assert writes.count("task.safetensors") == 3
    assert writes[-2].startswith("epoch") or issubclass(METHODS[method], ClosedForm)
    assert resumed.curves == unbroken(method).curves
    assert all(resumed.record[n] == unbroken(method).record[n] for n in ("updates", "replayed"))
    assert resumed.record["train_flops"] == unbroken(method).record["train_flops"]
    assert resumed.matrix == unbroken(method).matrix
    assert resumed.record["also"] == unbroken(method).record["also"]
    assert not changed(snapshot(unbroken(method).learner), resumed.learner)


@every_method
def test_a_saved_learner_gives_the_same_scores(method, tmp_path):
    learner = unbroken(method).learner
    clnb.save(learner, tmp_path / "learner.safetensors")
    loaded = clnb.load(tmp_path / "learner.safetensors", device="cpu")
    for task in range(3):
        assert torch.equal(scores(loaded, bench(), task), scores(learner, bench(), task))
    images = bench().test(2).images
    assert loaded.predict(images, task=2) == learner.predict(images, task=2)


@every_method
def test_evaluation_does_not_change_training(method):
    evaluated = unbroken(method).learner
    tasks = bench().configure(scenario=evaluated.protocol.scenario)
    learner = METHODS[method](tasks, **settings(method))
    for task in tasks:
        learner.learn(task)
    learner.finish()
    assert not changed(snapshot(evaluated), learner)


@every_method
def test_predictions_are_the_users_labels_of_the_given_task(method):
    learner = unbroken(method).learner
    images = torch.cat([bench().test(task).images for task in range(3)])
    for task, group in enumerate(GROUPS):
        assert set(learner.predict(images, task=task)) <= set(group)
        assert scores(learner, bench(), task).shape[1] == len(group)


@every_method
def test_an_answer_does_not_depend_on_the_batch(method):
    learner, x = unbroken(method).learner, bench().test(0).images / 255
    with evaluating(learner):
        alone, among_others = learner.scores(x[:1], 0), learner.scores(x, 0)[:1]
    torch.testing.assert_close(alone, among_others, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("method", sorted(n for n, m in METHODS.items() if hasattr(m, "memory")))
def test_there_may_be_fewer_slots_than_classes(method):
    try:
        result = clnb.run(method, tiny([range(5), range(5, 10)], 4), memory=3, **settings(method))
    except clnb.InputError as error:
        assert "memory" in str(error)
    else:
        assert scores(result.learner, tiny([range(5)], 4), 0).isfinite().all()
