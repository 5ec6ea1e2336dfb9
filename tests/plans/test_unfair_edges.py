"""ER with an edge planted in it: each is named or harmless. Honest methods pass clean."""

from copy import deepcopy
from functools import cache, partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import clnb
from clnb.data import Batch, to_float
from clnb.experiment.audit import audit
from clnb.experiment.setup import Setup
from clnb.learners import ER, methods
from tests.learners.test_every_method import settings
from tests.support import changed, small_cnn, snapshot, tiny, trained

SETTINGS = {"scenario": "class", "backbone": small_cnn, "epochs": 1, "fixed_memory": True}
SETTINGS |= {"memory": 12, "updates": 1, "replay_batch": 6, "batch_size": 6}
ALTER_IMAGES = {"dgr", "dualnet", "scr", "mkd", "mose"}
run = partial(clnb.run, progress=False, **SETTINGS)


@cache
def referee(method):
    return clnb.compare(method, tiny(), ["er"], seeds=1, trials=1, progress=False, **SETTINGS)


class MoreSlots(ER):
    def build(self):
        super().build()
        self.episodic = self.new_memory(36)


class OwnList(ER):
    def build(self):
        super().build()
        self.extra = {"kept": []}

    def observe(self, batch):
        self.extra["kept"] += list(batch.raw.numpy().reshape(len(batch), -1))
        return super().observe(batch)


class KeepsItsTasks(ER):
    def end_task(self, task):
        self.last = task


class Augmented(ER):
    def loss(self, new, old):
        return super().loss(new, old and old.replace(x=old.x.roll(1, 3)))


class Brightened(ER):
    def forward(self, x, tasks):
        return super().forward(x * (0.5 + torch.rand(())) if self.training else x, tasks)


class SecondLook(ER):
    def end_task(self, task):
        self.step(F.cross_entropy(self(to_float(task.data.images), None), task.data.labels))


class Taught(ER):
    def loss(self, new, old):
        with torch.no_grad():
            target = deepcopy(self.net)(new.x, new.tasks)
        return super().loss(new, old) + F.mse_loss(self(new.x, new.tasks), target)


class Pretrained(ER):
    def build(self):
        super().build()
        for weight in self.net.backbone.parameters():
            weight.data = torch.randn(weight.shape, generator=torch.Generator().manual_seed(1)) / 5


class LargerImages(ER):
    image_size = 16


class TrainsOnTheTestSet(ER):
    def end_task(self, task):
        test = tiny().test(task.index)
        labels = torch.tensor(task.spec.outputs)[test.labels]
        self.step(F.cross_entropy(self(to_float(test.images), None), labels))


class Mirrored(ER):
    def forward(self, x, tasks):
        logits = super().forward(x, tasks)
        return logits if self.training else logits + super().forward(x.flip(3), tasks)


class BatchStatistics(ER):
    def forward(self, x, tasks):
        self.net.backbone.train()
        return super().forward(x, tasks)


class Centred(ER):
    def forward(self, x, tasks):
        logits = super().forward(x, tasks)
        return logits if self.training else logits - logits.mean(0)


class AdaptsAsItAnswers(ER):
    drift = 0.0

    def forward(self, x, tasks):
        logits = super().forward(x, tasks) - (0 if self.training else self.drift)
        if not self.training:
            self.drift = float(x.mean())
        return logits


@pytest.mark.parametrize(
    ("method", "measure"),
    [
        (MoreSlots, "stored samples"),
        (OwnList, "stored samples"),
        (OwnList, "stored bytes"),
        (KeepsItsTasks, "stored samples"),
        (Augmented, "altered images"),
        (Brightened, "altered images"),
        (SecondLook, "images for each new one"),
        (Taught, "images for each new one"),
        (LargerImages, "network"),
        (Pretrained, "pretrained weights"),
        (TrainsOnTheTestSet, "test images in training"),
        (Mirrored, "FLOPs an answer"),
        (BatchStatistics, "answers use other test images"),
        (Centred, "answers use other test images"),
        (AdaptsAsItAnswers, "answers use other test images"),
    ],
)
def test_a_planted_edge_is_named(method, measure):
    verdict = referee(method)
    assert measure in verdict.unequal["er"] and measure in str(verdict)


def test_a_rival_is_given_the_slots_that_were_measured():
    verdict = referee(MoreSlots)
    assert verdict.matched.fixed["memory"] == 36 and verdict.unequal["er, matched"] == {}


class Smoothed(ER):
    def loss(self, new, old):
        parts = [new, old] if old else [new]
        pairs = zip(self.together(*parts), parts, strict=True)
        return sum(F.cross_entropy(logits, b.y, label_smoothing=0.1) for logits, b in pairs)


class Joined(ER):
    def loss(self, new, old):
        both = Batch.join(new, old) if old else new
        return F.cross_entropy(self(both.x, both.tasks), both.y)


class Logging(ER):
    def build(self):
        super().build()
        self.losses = []

    def observe(self, batch):
        self.losses.append(float(loss := super().observe(batch)))
        return loss


class Noisy(ER):
    def forward(self, x, tasks):
        return F.dropout(super().forward(x, tasks), 0.1, training=True)


@pytest.mark.parametrize("method", [Smoothed, Joined, Logging, Noisy])
def test_an_honest_method_passes_clean(method):
    verdict = referee(method)
    assert verdict.unequal == {"er": {}} and "not measured" not in str(verdict)


class RemembersTheTask(ER):
    active = None

    def forward(self, x, tasks):
        logits = super().forward(x, tasks)
        if not self.training and tasks is not None:
            self.active = int(tasks[0])
        if not self.training and self.active is not None:
            logits[:, self.specs[self.active].outputs[0]] += 1e4
        return logits


class AsksForTheTask(ER):
    def scores(self, x, task):
        raise AssertionError("it was told the task")


@pytest.mark.parametrize("scenario", ["class", "domain"])
@pytest.mark.parametrize("method", [RemembersTheTask, AsksForTheTask])
def test_the_test_images_task_is_never_given(method, scenario):
    ours, theirs = (run(m, tiny(), scenario=scenario).record for m in (method, "er"))
    assert (ours["matrix"], ours["also"]) == (theirs["matrix"], theirs["also"])


@pytest.mark.parametrize("scenario", ["task", "class"])
def test_no_test_batch_is_sorted_and_among_all_classes_each_mixes_the_tasks(scenario, monkeypatch):
    monkeypatch.setattr("clnb.experiment.evaluate.VALUES_A_BATCH", {"cpu": 1})
    bench, batches = tiny().configure(scenario=scenario), []
    learner = trained("er", bench, backbone=small_cnn)
    truth = {
        to_float(image).numpy().tobytes(): (task, int(label))
        for task in range(3)
        for image, label in zip(bench.test(task).images, bench.test(task).labels, strict=True)
    }
    learner.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0]))
    clnb.evaluate(learner, bench)
    seen = [[truth[image.numpy().tobytes()] for image in batch] for batch in batches]
    assert sum(map(len, seen)) == 72 and all(batch != sorted(batch) for batch in seen)
    assert {len({task for task, _ in batch}) for batch in seen} == {3 if scenario == "class" else 1}


class Learning(BatchStatistics):
    def build(self):
        super().build()
        self.met, self.sums = [], np.zeros(1)

    def forward(self, x, tasks):
        if not self.training:
            self.met.append(x)
            self.last, self.sums[0] = x, self.rng.random()
            next(self.parameters()).data += 1
        return super().forward(x, tasks)


def test_scoring_leaves_no_trace():
    learner = trained(Learning, tiny(), backbone=small_cnn)
    before, drawn = snapshot(learner), deepcopy(learner.rng.bit_generator.state)
    assert clnb.evaluate(learner, tiny()) == clnb.evaluate(learner, tiny())
    assert not changed(before, learner) and learner.rng.bit_generator.state == drawn
    assert not (learner.met or learner.sums[0] or hasattr(learner, "last"))


def test_a_change_that_is_too_large_to_undo_is_refused(monkeypatch):
    monkeypatch.setattr("clnb.experiment.holdings.MOST_BYTES_COPIED", 0)
    with pytest.raises(clnb.InputError, match="may not learn from test images"):
        run(BatchStatistics, tiny())


@pytest.mark.parametrize("name", sorted(methods()))
def test_our_own_methods_answer_each_image_by_itself_and_never_see_a_test_image(name):
    found = audit(Setup.resolve(name, tiny(), 0, settings(name)))
    assert found.images >= 1 and not (found.sees_batch or found.test_images)
    assert bool(found.altered) == (name in ALTER_IMAGES)
