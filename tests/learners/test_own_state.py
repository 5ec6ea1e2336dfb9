"""What a method of one's own holds is saved or refused, and what it declares is what runs."""

import random
from collections import Counter, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import clnb
from clnb.experiment.storage import read_state, write_state
from clnb.learners import ER, Finetune
from tests.support import changed, small_cnn, snapshot, tiny, trained


class Notes:
    def __init__(self):
        self.steps, self.recent, self.labels, self.met = (
            np.int64(0),
            deque(maxlen=2),
            Counter(),
            set(),
        )


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = 0


class Keeps(Finetune):
    def build(self):
        super().build()
        self.notes, self.counting = Notes(), Counting()
        self.gain = nn.Parameter(torch.ones(()))
        self.gain_optimizer = torch.optim.Adam([self.gain], 0.1)

    def observe(self, batch):
        self.notes.steps += 1
        self.notes.recent.append(len(batch))
        self.notes.labels.update(batch.y.tolist())
        self.notes.met.add(int(batch.tasks[0]))
        self.counting.seen += len(batch)
        self.lr *= 0.9
        self.runtime.backward(self.gain.square(), self.gain_optimizer)
        self.gain_optimizer.step()
        return super().observe(batch)


def stop(step):
    if step.task == 2:
        raise KeyboardInterrupt


def test_objects_modules_and_optimisers_of_ones_own_outlast_a_resumption(tmp_path):
    unbroken = clnb.run(Keeps, tiny()).learner
    with pytest.raises(KeyboardInterrupt):
        clnb.run(Keeps, tiny(), checkpoint=tmp_path, on_step=stop)
    resumed = clnb.run(Keeps, tiny(), checkpoint=tmp_path).learner
    assert not changed(snapshot(unbroken), resumed)
    assert vars(resumed.notes) == vars(unbroken.notes) and resumed.counting.seen == 72
    assert resumed.notes.recent.maxlen == 2 and isinstance(resumed.notes.labels, Counter)


@pytest.mark.parametrize("held", [[(torch.ones(1), 0)], np.zeros(2), random.Random(0)])
def test_tensors_or_a_generator_inside_an_object_are_refused(held, tmp_path):
    learner = trained(Keeps, tiny(), 1)
    learner.notes.inner = Notes()
    learner.notes.inner.rows = held
    with pytest.raises(clnb.InputError, match="notes would be lost"):
        clnb.save(learner, tmp_path / "a.safetensors")


@pytest.mark.parametrize("annotations", [{}, {"optimiser": str, "frozen": bool}])
def test_a_setting_means_the_same_with_an_annotation(annotations):
    body = {"optimiser": "adam", "frozen": True, "__annotations__": annotations}
    learner = trained(type("Mine", (ER,), body), tiny(), 1)
    assert isinstance(learner.optimizer, torch.optim.Adam) and learner.lr == 0.001
    assert not any(weight.requires_grad for weight in learner.net.backbone.parameters())


def test_a_file_chooses_no_code_and_overwrites_no_setting(tmp_path):
    (tmp_path / "other.py").write_text("raise SystemExit")
    clnb.save(trained("independent", tiny(), 1, backbone=small_cnn), path := tmp_path / "a")
    state, about = read_state(path)
    state["_extra_state"]["backbone"] = f"{tmp_path}/other.py:make"
    write_state(path, state, about)
    loaded = clnb.load(path, backbone=small_cnn)
    loaded.learn(tiny()[1])
    assert loaded.backbone is small_cnn
    slower = trained("er", tiny(), 1, lr=0.001)
    slower.load_state_dict(trained("er", tiny(), 1, lr=0.1).state_dict())
    assert slower.lr == 0.001


def test_making_teaching_and_loading_a_learner_leave_the_callers_generator_alone(tmp_path):
    bench, before = tiny(), torch.manual_seed(5).get_state()
    clnb.save(trained("dgr", bench), tmp_path / "a")
    clnb.load(tmp_path / "a")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(("backbone", "count"), [("resnet18_slim", 20), (small_cnn, 1)])
def test_batch_norms_are_pytorchs(backbone, count):
    learner = ER(tiny(), backbone=backbone)
    assert sum(isinstance(layer, nn.BatchNorm2d) for layer in learner.modules()) == count


def test_the_loop_checks_a_task_for_a_method_with_a_learn_of_its_own():
    class Mine(Finetune):
        def learn(self, task):
            self.grow(task.spec)
            self.begin_task(task)
            self.fit(task)

        def prepare_to_answer(self):
            self.prepared = len(self.specs)

    assert clnb.run(Mine, tiny()).learner.prepared == 3


def test_the_manuals_adapter_trains_on_a_backbone_that_stays():
    page = (Path(__file__).parents[2] / "book/reference/own_method.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], scope := {"__name__": "__main__"})
    result = scope["result"]
    moved = changed(snapshot(scope["Adapted"](result.learner.protocol)), result.learner)
    assert {name.split(".")[-2] for name in moved} == {"heads", "0", "2"}
    assert not any("backbone" in name for name in moved)
