"""What defines MKD and MOSE, checked against their authors' formulas written out plainly."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F

import clnb
from clnb.data import to_float
from clnb.metrics import FlopCounter
from clnb.models import evaluating, make_backbone
from clnb.models.experts import Experts
from tests.support import begun, blobs, tiny, trained


def photos(tasks=2, count=10):
    rows = blobs(range(2 * tasks), count, (3, 8, 8))
    return clnb.Benchmark.from_dataset(rows, rows, tasks)


def test_mkd_learns_the_teachers_answers_on_the_distorted_view_from_both_views():
    learner, batches = begun("mkd", tiny())
    batch = batches[0].replace(x=batches[0].x.flip(2))
    taught = (learner.teacher(batch.x, batch.tasks) / 4).softmax(1)
    distorted, plain = (learner(x, batch.tasks) for x in (batch.x, to_float(batch.raw)))
    apart = [
        F.kl_div((z / 4).log_softmax(1), taught, reduction="batchmean") for z in (distorted, plain)
    ]
    wanted = F.cross_entropy(distorted, batch.y) + 5.5 * 16 * (apart[0] + apart[1]) / 2
    assert learner.distil(batch).item() == pytest.approx(wanted.item(), rel=1e-4)


def test_mkds_teacher_moves_its_share_and_the_mean_of_both_networks_answers():
    learner, batches = begun("mkd", tiny(), teacher_rate=0.5, lr=0.01)
    before = deepcopy(learner.teacher)
    learner.observe(batch := batches[0])
    mean = deepcopy(learner.net).requires_grad_(False)
    networks = before, learner.teacher, learner.net, mean
    for old, new, student, both in zip(*(n.parameters() for n in networks), strict=True):
        assert not torch.equal(old, student)
        torch.testing.assert_close(new, (old + student) / 2)
        both.lerp_(new, 0.5)
    with evaluating(learner):
        torch.testing.assert_close(learner(batch.x, batch.tasks), mean(batch.x, batch.tasks))


def test_mkd_needs_no_boundaries():
    rows = blobs(range(4), 100)
    bench = clnb.Benchmark.from_dataset(rows, rows, 2)
    assert clnb.run("mkd", bench, boundaries=False, strength=0.5, progress=False).score > 90


@pytest.fixture(scope="module")
def mose():
    return begun("mose", photos(), backbone="resnet18_slim", stem="maxpool", replay_batch=8)


def test_moses_loss_is_each_experts_three_and_one_norm_for_each_earlier_expert(mose):
    learner, batches = deepcopy(mose)
    new, mixed = learner.four_views(batches[0]), learner.mixed_set(batches[0])
    x, y, tasks = (torch.cat([vars(new)[n], vars(mixed)[n]]) for n in ("x", "y", "tasks"))
    experts, wanted = learner.net.backbone(x).split(160, 1), 0
    others = ~torch.eye(len(y), dtype=torch.bool)
    alike = ((y + 2 * tasks)[:, None] == y + 2 * tasks) & others
    for number, h in enumerate(experts):
        z, logits = F.normalize(learner.projector[number](h)), learner.classifiers[number](h, tasks)
        near = (z @ z.T / 0.07).exp() * others
        wanted -= torch.stack(
            [(n[a] / n.sum()).log().mean() for n, a in zip(near, alike, strict=True)]
        ).mean()
        wanted += F.cross_entropy(logits[:40], new.y) + 2 * F.cross_entropy(logits[40:], mixed.y)
        if number < 3:
            wanted += torch.dist(F.normalize(learner.adapter(experts[3])), F.normalize(h))
    assert learner.orchestrate(new, mixed).item() == pytest.approx(wanted.item(), rel=1e-4)


def test_mose_answers_with_the_class_that_is_nearest_on_average_over_the_experts(mose):
    learner, batches = mose
    stored, x = learner.episodic.read(), batches[0].x
    with evaluating(learner):
        pairs = zip(*(learner.net.backbone(v).split(160, 1) for v in (stored.x, x)), strict=True)
        distances = 0
        for known, asked in pairs:
            means = torch.stack([F.normalize(known)[stored.y == c].mean(0) for c in (0, 1)])
            distances += torch.cdist(F.normalize(asked), F.normalize(means)) ** 2 / 4
        torch.testing.assert_close(2 - 2 * learner.scores(x, 0), distances, atol=1e-4, rtol=0)


def test_a_step_of_mose_has_the_authors_384_images_and_spares_old_classes_on_the_new_set():
    rows = blobs(range(12), 10, (3, 4, 4))
    bench = clnb.Benchmark.from_dataset(rows, rows, [range(10), range(10, 12)])
    learner = clnb.learners.MOSE(bench.configure(scenario="class"), backbone="resnet32", memory=100)
    for task in bench.configure(scenario="class"):
        learner.grow(task.spec)
        learner.begin_task(task)
        for batch in task:
            learner.episodic.add(batch)
    new, mixed = learner.four_views(learner.new_set(batch)), learner.mixed_set(batch)
    assert (len(new), len(mixed), int((mixed.y >= 10).sum())) == (128, 256, 40)
    assert new.y.min() >= 10
    torch.testing.assert_close(new.x[32:64], new.x[:32].flip(3))
    learner.orchestrate(new, None)
    for heads in learner.classifiers:
        assert heads.weight.grad[0].any(1).tolist() == [False] * 10 + [True] * 2


def test_the_last_expert_is_the_resnet_itself():
    resnet, x = make_backbone("resnet18_slim", (3, 16, 16)), torch.rand(3, 3, 16, 16)
    torch.testing.assert_close(Experts(resnet)(x)[:, -160:], resnet(x))


@pytest.mark.parametrize("method", ["mkd", "mose", "er_fast"])
def test_the_recorded_flops_are_those_of_every_step(method):
    settings = {"backbone": "resnet32", "replay_batch": 24}
    learner, batches = begun(method, photos(1), 0, **settings)
    with FlopCounter() as counter:
        for batch in batches:
            learner.observe(batch)
    whole = trained(method, photos(1), **settings)
    assert whole.train_flops - whole._between_flops == counter.flops
