"""`ccll_infer` keeps CCLL's promises, and its questions are the discriminants they claim to be."""

import pytest
import torch
from torch.testing import assert_close

import clnb
from clnb.data import Batch, Options, TaskSpec, to_float
from clnb.experiment.holdings import stored_samples
from clnb.learners import CCLLInfer
from clnb.learners.parts.questions import in_turn
from clnb.metrics import parameters, stored_bytes
from clnb.models import evaluating
from clnb.models.low_rank import CorrectedConv
from tests.support import begun, check_old_scores_stay, scores, small_cnn, tiny, trained


def digits(*tasks, **more):
    return tiny(*tasks, **more).configure(scenario="class")


@pytest.mark.parametrize("backbone", ["mlp", "lenet_bn"])
@pytest.mark.parametrize("more", [{"stacked": False}, {"rotations": True, "distortion": 0.5}])
def test_answers_for_a_known_task_never_change_and_no_image_is_kept(backbone, more, tmp_path):
    bench = digits(epochs=2)
    learner = CCLLInfer(bench, backbone=backbone, directions=40, **more)
    learner = check_old_scores_stay(learner, bench, tmp_path)
    assert stored_samples(learner) == 0


def test_the_questions_in_turn_give_probabilities():
    first, second = torch.tensor([[0.1, 0.3, 0.4, 0.2]]), torch.tensor([[0.75, 0.25]])
    found = in_turn([first.log(), second.log()], [2, 2]).exp()
    assert_close(found, torch.tensor([[0.1, 0.3, 0.6 * 0.75, 0.6 * 0.25]]))


@pytest.mark.parametrize(("joined", "networks"), [(1, [1]), (5, [0, 1])])
def test_a_question_is_the_discriminant_of_its_own_and_all_later_images(joined, networks):
    bench = digits([(0, 1), (2, 3), (4, 5, 6)])
    learner = trained("ccll_infer", bench, directions=8, joined=joined, rotations=True)
    batches = [batch for task in (1, 2) for batch in bench[task].plain()]
    x, y = torch.cat([b.x for b in batches]), torch.cat([b.y for b in batches]) - 2
    with evaluating(learner):
        h = torch.cat([learner.projections[n](learner.features(x, n)) for n in networks], 1)
    means = torch.stack([h[y == label].mean(0) for label in range(5)])
    covariance = torch.cov((h - means[y]).T, correction=0)
    added = learner.roundness * h.shape[1] / (len(h) - 4) * covariance.diagonal().mean() + 1e-4
    weight = torch.linalg.solve(covariance + added * torch.eye(h.shape[1]), means.T)
    expected = h @ weight - (weight.T * means).sum(1) / 2
    assert_close(learner.questions[1](h), expected, rtol=1e-2, atol=0.05)


def test_the_questions_find_the_task_far_better_than_the_heads():
    result = clnb.run("ccll_infer", digits(per_class=60, epochs=3), progress=False)
    heads = sum(result.record["also"]["head"][-1]) / 3
    assert result.score > heads + 15


@pytest.mark.parametrize(("stacked", "rank"), [(True, 3), (False, 1)])
def test_stacked_corrections_add_their_ranks(stacked, rank):
    learner = trained("ccll_infer", digits(epochs=2), backbone=small_cnn, rank=1, stacked=stacked)
    *_, layer = (layer for layer in learner.modules() if isinstance(layer, CorrectedConv))
    change = layer.corrections(layer.conv.weight) - layer.conv.weight
    assert torch.linalg.matrix_rank(change.transpose(1, 2).flatten(2).flatten(0, 1), 1e-6) == rank


@pytest.mark.parametrize("backbone", ["mlp", small_cnn])
def test_a_new_task_starts_as_the_previous_network(backbone):
    learner, (batch, *_) = begun("ccll_infer", digits(epochs=2), 2, backbone=backbone)
    with evaluating(learner):
        assert_close(learner.features(batch.x, 2), learner.features(batch.x, 1))


def test_each_turn_of_a_class_is_a_class_and_an_answer_reads_all_four():
    learner, _ = begun("ccll_infer", digits(), 1, rotations=True)
    x = to_float(digits().test(1).images[:1])
    turned = learner.turned(Batch(x.expand(4, -1, -1, -1), torch.full((4,), 3), torch.ones(4)))
    assert turned.y.tolist() == [1, 3, 5, 7]
    assert torch.equal(turned.x, torch.cat([x.rot90(k, (2, 3)) for k in range(4)]))
    with evaluating(learner):
        logits = learner.heads[1](learner.net(turned.x))
        expected = (logits - logits.mean(1, keepdim=True)).gather(1, turned.y[:, None]).mean()
        assert_close(learner.scores(x, 1)[0, 1], expected)


def test_rotations_are_refused_for_what_is_not_square():
    rows = [(torch.rand(1, 4, 6), n % 2) for n in range(8)]
    with pytest.raises(clnb.InputError, match="square images"):
        clnb.run("ccll_infer", clnb.Benchmark.from_dataset(rows, rows, 1), rotations=True)


def test_a_task_costs_under_5_percent_of_resnet18_and_ten_keep_less_than_dpcrs_authors():
    protocol = clnb.data.find_benchmark("cifar100_10").protocol
    learner = CCLLInfer(Options(scenario="class").apply(protocol))
    base = parameters(learner.make_backbone())
    sizes = []
    for task in range(10):
        outputs = list(range(10 * task, 10 * task + 10))
        learner.grow(TaskSpec(task, outputs, outputs))
        sizes.append(parameters(learner))
    assert 0 < sizes[-1] - sizes[-2] < 0.05 * base
    assert stored_bytes(learner.questions) + stored_bytes(learner.projections) < 100 * 512**2 * 4


def test_only_the_first_task_gets_more_epochs_and_another_rate():
    steps = {}

    def note(step):
        steps[step.task, step.epoch] = step.learner.optimizer.param_groups[0]["lr"]

    settings = {"first_epochs": 3, "first_rate": 2, "schedule": "steps", "lr": 0.001}
    clnb.run("ccll_infer", digits(), tasks=2, progress=False, on_step=note, **settings)
    assert steps == {(0, 0): 0.002, (0, 1): 0.002, (0, 2): 0.002, (1, 0): 0.001}


@pytest.mark.parametrize("method", ["ccll_infer", "dpcr"])
def test_a_few_leftover_images_take_no_step_of_their_own(method):
    bench = digits([(0, 1)], per_class=24, batch_size=40)
    runs = (clnb.run(method, bench, momentum=0.9, **more) for more in ({}, {"short_batch": True}))
    assert [result.record["updates"] for result in runs] == [1, 2]


def test_where_tasks_share_labels_a_known_task_is_scored_on_its_own_head():
    bench = digits(epochs=3).configure(blur=0.3)
    result = clnb.run("ccll_infer", bench, progress=False)
    for task, spec in enumerate(bench.specs):
        right = scores(result.learner, bench, task).argmax(1) == bench.test(task).labels
        assert len(spec.labels) > 2
        assert result.matrix[-1][task] == pytest.approx(100 * right.float().mean().item())
