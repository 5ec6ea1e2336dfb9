from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import clnb
from clnb.book.growth import task_bytes
from clnb.learners.parts.task_inference import (
    Density,
    Moments,
    by_density,
    by_entropy,
    by_relative_distance,
)
from clnb.metrics import stored_bytes
from clnb.models import evaluating
from tests.support import begun, changed, snapshot, tiny

either_protocol = pytest.mark.parametrize("epochs", [1, 4])
bench = cache(lambda epochs: tiny(per_class=60, epochs=epochs, lr=0.1))


@cache
def run(epochs, **settings):
    return clnb.run("ccll", bench(epochs), device="cpu", progress=False, **settings)


def fitted(features, y, classes, rank):
    width = features.shape[1]
    moments, density = Moments(classes, width), Density(classes, width, rank)
    for rows in torch.arange(len(y)).split(7):
        moments.add(features[rows], y[rows])
    density.fit(moments, list(range(classes)))
    return density


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(1, 3))
def test_at_full_rank_the_distance_is_mahalanobis(seed, width, classes):
    torch.manual_seed(seed)
    y, points = torch.arange(90) % classes, torch.randn(5, width)
    features = torch.randn(90, width) @ (torch.eye(width) + 0.3) + y[:, None]
    means = torch.stack([features[y == label].mean(0) for label in range(classes)])
    precision = torch.cov((features - means[y]).T, correction=0).inverse()
    gaps = points[:, None] - means
    expected = ((gaps @ precision) * gaps).sum(2).amin(1)
    found = fitted(features, y, classes, width)(points)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


@given(st.integers(0, 1000), st.integers(0, 12))
def test_at_any_rank_a_tasks_own_distance_averages_the_width(seed, rank):
    torch.manual_seed(seed)
    features = torch.randn(60, 10) * torch.arange(1, 11)
    distances = fitted(features, torch.zeros(60), 1, rank)(features)
    assert distances.mean().item() == pytest.approx(10, rel=1e-3)


@pytest.mark.parametrize("features", [torch.zeros(9, 6), torch.ones(1, 6), torch.eye(6)[:2]])
def test_dead_features_and_empty_classes_give_finite_scores(features):
    density = fitted(features, torch.zeros(len(features)), 2, 4)
    points = torch.cat([features, features + 1])
    logits = torch.zeros(len(points), 2)
    assert by_density(logits, density(points)).isfinite().all()
    assert by_relative_distance(logits, density(points), density.length(points)).isfinite().all()


@given(st.integers(0, 1000), st.integers(0, 12), st.sampled_from([8, 60]))
def test_at_any_rank_a_tasks_own_length_averages_one(seed, rank, count):
    torch.manual_seed(seed)
    y = torch.arange(count) % 2
    features = torch.randn(count, 10) * torch.arange(1, 11) + 5 * y[:, None]
    assert fitted(features, y, 2, rank).length(features).mean().item() == pytest.approx(1, rel=1e-3)


def test_weak_features_pass_for_members_unless_their_length_counts():
    torch.manual_seed(0)
    y = torch.arange(400) % 4
    own = (torch.randn(400, 32) + torch.eye(32)[y] * 3).relu()
    density, logits = fitted(own, y, 4, 4), torch.zeros(400, 4)
    weak = 0.3 * torch.randn(400, 32).relu()
    plain = [by_density(logits, density(h)).mean() for h in (own, weak)]
    relative = [
        by_relative_distance(logits, density(h), density.length(h)).mean() for h in (own, weak)
    ]
    assert plain[0] < plain[1] and relative[0] > relative[1]


def test_old_samples_fade():
    moments = Moments(1, 1)
    for value in (4.0, 1.0):
        moments.add(torch.tensor([[value]]), torch.zeros(1), keep=0.5)
    assert (moments.counts.item(), moments.sums.item(), moments.products.item()) == (1.5, 3, 9)


@given(st.integers(0, 1000))
def test_the_entropy_rule_picks_the_surest_task_and_its_best_class(seed):
    torch.manual_seed(seed)
    logits = 3 * torch.randn(4, 5)  # one image, on four tasks of five classes
    task = torch.distributions.Categorical(logits=logits).entropy().argmin()
    assert by_entropy(logits).argmax() == 5 * task + logits[task].argmax()


def test_a_task_of_few_classes_is_not_surer_for_that():
    assert by_entropy(torch.tensor([[0.1, 0]])).max() < by_entropy(torch.eye(10)[:1] * 3).max()


@either_protocol
@pytest.mark.parametrize("rule", ["task_unknown", "relative"])
def test_the_density_finds_the_task_more_often_than_entropy(epochs, rule):
    """`run` refuses a second look at a one-pass task."""
    result = run(epochs)
    unknown, entropy = (result.record["also"][name][-1] for name in (rule, "entropy"))
    assert sum(unknown) / 3 > max(70, sum(entropy) / 3)
    assert all(u <= known for u, known in zip(unknown, result.matrix[-1], strict=True))


@either_protocol
def test_predict_uses_the_relative_distance(epochs):
    result, test = run(epochs), bench(epochs).test(1)
    right = torch.tensor(result.learner.predict(test.images)) == test.labels + 2
    assert 100 * right.float().mean().item() == pytest.approx(
        result.record["also"]["relative"][-1][1]
    )


@either_protocol
def test_inferring_the_task_changes_nothing_else(epochs):
    plain = run(epochs, density_rank=None)
    assert list(plain.record["also"]) == ["entropy"]
    assert plain.matrix == run(epochs).matrix
    assert not changed(snapshot(plain.learner), run(epochs).learner)


@either_protocol
def test_only_the_compact_form_is_kept(epochs):
    added = (
        run(epochs).record["stored_bytes"] - run(epochs, density_rank=None).record["stored_bytes"]
    )
    assert added == 3 * 4 * ((2 + 16) * 256 + 16 + 1)


def test_growing_without_data_gives_the_true_bytes():
    learner = type(run(1).learner)(bench(1))
    first = stored_bytes(learner)
    added = [task_bytes(learner, lambda spec=spec: learner.grow(spec)) for spec in bench(1).specs]
    assert first + sum(added) == run(1).record["stored_bytes"]


def test_an_inferred_answer_does_not_depend_on_the_batch():
    learner, x = run(1, backbone="lenet_bn", lr=0.01).learner, bench(1).test(0).images / 255
    before = snapshot(learner.train())
    with evaluating(learner):
        alone, among_others = learner.scores_without_task(x[:1]), learner.scores_without_task(x)
    for rule in ("relative", "task_unknown", "entropy"):
        torch.testing.assert_close(alone[rule], among_others[rule][:1], atol=1e-4, rtol=1e-4)
    assert not changed(before, learner)


def test_a_learner_saved_in_the_middle_of_one_pass_keeps_its_sums(tmp_path):
    learner, batches = begun("ccll", bench(1))
    for batch in batches:
        learner.observe(batch)
    clnb.save(learner, tmp_path / "saved")
    loaded = clnb.load(tmp_path / "saved", device="cpu")
    loaded.end_task(bench(1)[1])
    assert not changed(snapshot(run(1).learner.densities[1]), loaded.densities[1])
