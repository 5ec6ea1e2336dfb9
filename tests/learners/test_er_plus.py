"""What `er_plus` adds among all classes."""

import pytest
import torch
import torch.nn.functional as F

import clnb
from clnb import upgrade
from clnb.experiment.setup import Setup
from clnb.models import evaluating
from tests.support import begun, changed, small_cnn, snapshot, tiny, trained

SMALL = {"backbone": small_cnn, "updates": 1, "strength": 0, "fixed_memory": True, "memory": 30}
ALL_ON = SMALL | {"adjust_logits": True, "discriminant": True, "distort": 0.5}


def among_all():
    return tiny().configure(scenario="class")


def test_a_network_that_knows_nothing_is_not_pushed_towards_the_new_classes():
    def push(adjust_logits):
        learner, _ = begun("er_plus", among_all(), **SMALL, adjust_logits=adjust_logits)
        heads, batch = learner.net.heads, next(iter(among_all()[1]))
        heads.weight.data.zero_(), heads.bias.data.zero_()
        new = batch[:8].replace(y=torch.tensor([2, 3] * 4))
        old = batch[:4].replace(y=torch.arange(4))
        return torch.autograd.grad(learner.loss(new, old), heads.bias)[0][0]

    assert (push(False)[2:] < -0.1).all()
    torch.testing.assert_close(push(True), torch.zeros(4))


def test_the_discriminant_is_that_of_the_memory_and_changes_no_training():
    bench = among_all()
    plain, learner = (trained("er_plus", bench, **SMALL, discriminant=on) for on in (False, True))
    assert not changed(snapshot(plain), learner)
    old, x = learner.episodic.read(), bench.test(0).images / 255
    with evaluating(learner), evaluating(plain):
        stored, asked = (F.normalize(learner.net.backbone(each)).double() for each in (old.x, x))
        rules = learner.scores_without_task(x)
        torch.testing.assert_close(rules["head"], plain.scores_without_task(x)["task_unknown"])
    means = torch.stack([stored[old.y == label].mean(0) for label in range(6)])
    spread = (stored - means[old.y]).T.cov(correction=0)
    inverse = (spread + 3 * spread.diagonal().mean() * torch.eye(len(spread))).inverse()
    offsets = asked[:, None] - means
    distances = ((offsets @ inverse) * offsets).sum(2)
    assert torch.equal(rules["task_unknown"].argmax(1), distances.argmin(1))


def test_distort_changes_that_share_of_the_replayed_images():
    learner, batches = begun("er_plus", among_all(), **SMALL, distort=0.3)
    seen, loss, old = [], learner.loss, learner.recall(10)
    learner.loss = lambda new, old: seen.append(old.x) or loss(new, old)
    learner.update(batches[0], old)
    assert (seen[0] != old.x).flatten(1).any(1).tolist() == [True] * 3 + [False] * 7


@pytest.mark.parametrize("strength", [0, 10])
def test_it_saves_resumes_and_is_scored_in_the_stream_without_a_change(strength, tmp_path):
    bench, settings = among_all(), ALL_ON | {"strength": strength}
    whole = clnb.run("er_plus", bench, eval_every=1, progress=False, **settings).learner
    clnb.save(trained("er_plus", bench, 2, **settings), tmp_path / "two.safetensors")
    loaded = clnb.load(tmp_path / "two.safetensors", backbone=small_cnn)
    images = bench.test(0).images
    assert loaded.predict(images) == trained("er_plus", bench, 2, **settings).predict(images)
    loaded.learn(bench[2])
    assert not changed(snapshot(whole), loaded)


def test_a_checkpoint_from_before_its_tuning_keeps_the_defaults_that_it_began_with():
    former = {"lr": 0.03, "replay_batch": 40, "strength": 100, "weight_decay": 0}
    today = Setup.resolve("er_plus", "online_cifar100")
    began = Setup.resolve("er_plus", "online_cifar100", 0, former).identity("")
    assert today.as_begun(began, former).settings == today.settings  # it named them: another run
    for name in ("adjust_logits", "discriminant", "distort"):
        del began["settings"][name]
    about = upgrade.checkpoint({"run": began, "runtime": {}}, today.method, began, set())
    resumed = today.as_begun(about["run"], about["given"]).settings
    assert began["settings"].items() <= resumed.items()
    assert not (resumed["adjust_logits"] or resumed["discriminant"] or resumed["distort"])
