"""The layer of patches, and the two methods that are built on it."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import clnb
from clnb.models import evaluating
from clnb.models.patches import Patches
from clnb.models.readouts import WideDiscriminant
from tests.support import begun, blobs, changed, scores, snapshot, tiny, trained


def smooth_images(count=16):
    noise = torch.rand(count, 3, 20, 20, generator=torch.Generator().manual_seed(count))
    return F.avg_pool2d(noise, 3, 1, 1)


def test_patches_are_drawn_from_the_first_training_batch_and_never_again():
    layer = Patches((3, 20, 20), 8, 3)
    random = snapshot(layer)
    layer.eval()(smooth_images())
    assert not changed(random, layer)
    layer.train()(smooth_images())
    assert changed(random, layer) == {"filters", "centre"}
    drawn, loaded = snapshot(layer), Patches((3, 20, 20), 8, 3)
    loaded.load_state_dict(layer.state_dict())
    loaded(smooth_images(5))
    assert not changed(drawn, loaded)


@pytest.mark.parametrize("scale", [1, 255])
def test_a_filters_response_has_about_unit_variance_on_any_scale(scale):
    layer, x = Patches((3, 20, 20), 32, 3), scale * smooth_images()
    layer.draw_once(x)
    deviations = F.conv2d(x - layer.centre, layer.filters, padding=2).std((0, 2, 3))
    assert 0.8 < deviations.min() < deviations.max() <= 1


def test_patches_refuse_samples_that_are_no_images():
    rows = blobs(range(2), shape=(12,))
    with pytest.raises(clnb.InputError, match="are for images"):
        clnb.run("patch_lda", clnb.Benchmark.from_dataset(rows, rows, 1))


def test_the_wide_discriminant_is_scikit_learns_even_far_from_the_origin():
    generator, y = torch.Generator().manual_seed(0), torch.arange(300) % 3
    centres, mixing = (torch.randn(rows, 6, generator=generator) for rows in (3, 6))
    h = 1000 + centres[y] + torch.randn(300, 6, generator=generator) @ (mixing / 4 + torch.eye(6))
    ours = WideDiscriminant(6, ridge=1e-9)
    ours.grow(3)
    for rows in y.argsort().split(10):
        ours.add(h[rows], y[rows])
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(h.double(), y).predict_proba(h.double())
    torch.testing.assert_close(ours(h).softmax(1).double(), torch.tensor(theirs), atol=5e-3, rtol=0)


def test_patch_lda_learns_the_same_with_a_head_a_task_and_with_one_head():
    bench = tiny([(0, 1, 2), (3, 4)], side=14)
    apart, together = (trained("patch_lda", bench.configure(scenario=s)) for s in ("task", "class"))
    for task in range(2):
        assert torch.equal(scores(apart, bench, task), scores(together, bench, task))
    assert min(clnb.evaluate(apart, bench)) > 85 and not list(apart.parameters())


def test_er_fast_answers_from_its_average_on_a_photo_and_its_mirror_image():
    rows = blobs(range(4), 20, (3, 8, 8))
    bench = clnb.Benchmark.from_dataset(rows, rows, 2)
    learner, batches = begun("er_fast", bench, backbone="patch_net", average_rate=0.5)
    before = deepcopy(learner.average)
    learner.observe(batch := batches[0])
    networks = before, learner.average, learner.net
    for old, new, weight in zip(*(n.parameters() for n in networks), strict=True):
        torch.testing.assert_close(new, (old + weight) / 2)
    filters = [
        state["backbone.stages.0.0.filters"] for state in map(snapshot, (before.net, learner.net))
    ]
    assert torch.equal(*filters)
    with evaluating(learner):
        views = [learner.average(x, batch.tasks) for x in (batch.x, batch.x.flip(3))]
        torch.testing.assert_close(learner(batch.x, batch.tasks), (views[0] + views[1]) / 2)


def test_er_fast_raises_each_logit_by_its_classs_share_and_learns_from_its_average():
    bench = tiny().configure(scenario="class")
    learner, batches = begun("er_fast", bench, replay_batch=20, strength=2, lr=0.01)
    batch, expected = batches[0], torch.tensor([5.0, 5, 10, 10])  # of 20 old and 10 new samples
    assert not learner.net.heads.weight[0, 2:].any()
    logits, taught = learner(batch.x, batch.tasks), learner.average(batch.x, batch.tasks)
    apart = F.kl_div((logits / 4).log_softmax(1), (taught / 4).softmax(1), reduction="batchmean")
    wanted = F.cross_entropy(logits + expected.log(), batch.y) + 2 * 16 * apart
    assert apart > 1e-4
    assert learner.train_step(batch).item() == pytest.approx(wanted.item(), rel=1e-4)
