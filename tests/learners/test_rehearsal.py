"""iCaRL, BiC and RPSNet, which replay exemplars and answer without the task."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F

import clnb
from clnb.learners import BiC, RPSNet, methods
from clnb.learners.isolation import rpsnet
from clnb.learners.parts.losses import divergence
from clnb.models import evaluating
from tests.support import PAIRS, changed, scores, snapshot, tiny, trained

SMALL = {"icarl": {}, "bic": {}, "rpsnet": {"stem": "maxpool"}}
every = pytest.mark.parametrize("method", SMALL)


def classes(*groups, **defaults):
    return tiny(*groups, **defaults).configure(scenario="class")


def images(batch):
    return {image.numpy().tobytes() for image in batch.raw}


@every
def test_exemplars_reach_training_and_the_teacher_is_not_kept(method):
    seen = []

    class Watched(methods()[method]):
        def loss(self, logits, y, then):
            seen.append((set(y.tolist()), then is not None))
            return super().loss(logits, y, then)

    result = clnb.run(Watched, tiny(PAIRS[:2]), progress=False, memory=20, **SMALL[method])
    assert all(bool(labels & {0, 1}) for labels, taught in seen if taught) and seen[-1][1]
    assert result.record["also"]["task_unknown"][1][0] <= result.matrix[1][0]
    assert result.record["parameters"] <= clnb.metrics.parameters(result.learner.net) + 4


@every
def test_too_small_a_memory_is_refused_before_training(method):
    learner = methods()[method](classes(), memory=1)
    with pytest.raises(clnb.InputError, match="memory=1"):
        learner.learn(classes()[0])
    assert learner.train_flops == 0


@pytest.mark.parametrize("method", ["icarl", "bic"])
def test_tasks_may_share_their_labels(method):
    result = clnb.run(method, tiny([(0, 1), (0, 1)], epochs=5), progress=False, lr=0.1)
    assert min(result.record["also"]["task_unknown"][1]) > 85


def test_icarl_answers_with_the_nearest_mean_of_its_exemplars_present_features():
    bench = classes()
    learner = trained("icarl", bench, memory=13, fixed_memory=True)
    kept, x = learner.exemplars.read(), bench.test(0).images / 255
    assert kept.y.bincount().tolist() == [2] * 6
    with evaluating(learner):
        features = F.normalize(learner.net.backbone(kept.x))
        means = F.normalize(torch.stack([features[kept.y == c].mean(0) for c in range(6)]))
        nearest = torch.cdist(F.normalize(learner.net.backbone(x)), means).argmin(1)
    assert learner.predict(x) == nearest.tolist()


def test_icarls_old_outputs_learn_the_teacher_and_its_new_ones_the_labels():
    learner, then = trained("icarl", classes(), 2), torch.tensor([[1.0, -2.0]] * 2)
    logits = torch.zeros(2, 4, requires_grad=True)
    learner.loss(logits, torch.tensor([0, 3]), then).backward()
    targets = torch.cat([then.sigmoid(), torch.tensor([[0.0, 0], [0, 1]])], 1)
    torch.testing.assert_close(logits.grad, (0.5 - targets) / 2)


def test_bics_second_stage_lowers_inflated_new_logits_and_changes_nothing_else():
    bench = classes(epochs=3)
    learner = trained("bic", bench, 2, memory=20, lr=0.2, correction_decay=1e-3)
    learner.corrections[1].zero_()
    learner.net.heads.bias.data[0, 2:] += 5
    before, old, new = snapshot(learner), scores(learner, bench, 0), scores(learner, bench, 1)
    right = sum(label < 2 for label in learner.predict(bench.test(0).images))
    learner.fit_correction()
    assert changed(before, learner) == {"corrections.1"}
    assert torch.equal(scores(learner, bench, 0), old)
    assert torch.equal(scores(learner, bench, 1).argmax(1), new.argmax(1))
    assert sum(label < 2 for label in learner.predict(bench.test(0).images)) > right


def test_bics_validation_images_are_balanced_and_never_trained_on():
    used = set()

    class Watched(BiC):
        def rehearse(self, task, teacher):
            used.update(*map(images, task.plain()))
            super().rehearse(task, teacher)

    learner = trained(Watched, classes(), memory=20)
    held = learner.held_out.read()
    assert held.y.bincount().tolist() == [1] * 6
    assert images(learner.exemplars.read()) <= used and not images(held) & used
    assert learner.held_out.capacity + learner.exemplars.capacity == 3 * 20


def grown(method, tasks):
    bench = classes(5)
    learner = methods()[method](bench)
    for spec in bench.specs[:tasks]:
        learner.grow(spec)
    return learner


def test_bic_distils_in_proportion_to_the_old_classes():
    logits, then, y = torch.randn(3, 8), torch.randn(3, 6), torch.arange(3)
    expected = F.cross_entropy(logits, y) / 4 + 3 / 4 * divergence(then, logits[:, :6], 2)
    torch.testing.assert_close(grown("bic", 4).loss(logits, y, then), expected)


@pytest.mark.parametrize(("tasks", "weight"), [(3, 1), (5, 5)])
def test_rpsnet_distils_over_all_classes_and_more_with_more_tasks(tasks, weight):
    learner, y = grown("rpsnet", tasks), torch.tensor([0, 2 * tasks - 1])
    then = torch.randn(2, 2 * tasks - 2)
    target = torch.cat([then, torch.tensor([[0.0, 0.0], [0.0, 1.0]])], 1)
    torch.testing.assert_close(learner.loss(target, y, then), F.cross_entropy(target, y))

    # The old logits are still the teacher's, but the new classes have outgrown them.
    logits = target + F.pad(torch.full((2, 2), 5.0), (2 * tasks - 2, 0))
    wanted, now = (z.div(2).softmax(1)[:, :-2] for z in (target, logits))
    lost = (wanted * (wanted / now).log()).sum(1).mean()
    expected = F.cross_entropy(logits, y) + weight * lost
    torch.testing.assert_close(learner.loss(logits, y, then), expected)


def test_rpsnet_adds_a_path_freezes_the_old_one_and_goes_on_after_loading(tmp_path):
    bench = classes(per_class=5)
    learner = trained("rpsnet", bench, 1, switch_every=1, parallel=2, trials=1, stem="maxpool")
    first, size = snapshot(learner.paths), clnb.metrics.parameters(learner.paths)
    learner.learn(bench[1])
    path = learner.paths.paths[1]
    assert not changed(first, learner.paths)
    assert len(path) == 9 and set(path) == {0, 1}
    assert [len(learner.paths.active(stage)) for stage in range(9)] == [1 + m for m in path]
    new = sum(m * clnb.metrics.parameters(learner.paths.routes[0][s]) for s, m in enumerate(path))
    assert clnb.metrics.parameters(learner.paths) == size + new
    clnb.save(learner, tmp_path / "saved")
    loaded = clnb.load(tmp_path / "saved", device="cpu")
    for one in (learner, loaded):
        one.learn(bench[2])
    assert not changed(snapshot(learner), loaded)


def test_rpsnet_keeps_the_path_that_scores_best_on_held_out_data(monkeypatch):
    tried, sizes = [], []

    def accuracy(learner, held):
        tried.append(deepcopy(learner.paths.paths[-1]))
        sizes.append(held.size)
        return [0.5, 0.9, 0.7][len(tried) - 1]

    monkeypatch.setattr(rpsnet, "accuracy", accuracy)
    learner = trained(RPSNet, classes(per_class=4), 2, switch_every=1, trials=3, stem="maxpool")
    assert len({tuple(path) for path in tried}) == 3 and sizes == [2] * 3
    assert learner.paths.paths[1] == tried[1]
