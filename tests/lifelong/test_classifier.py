"""The estimator on vectors."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from clnb import InputError
from clnb.lifelong import GrowingClassifier, cross_validation
from clnb.lifelong.evaluation import calibration_error


def blobs(classes, each, noise=1.5, seed=0):
    centres, y = np.random.default_rng(0).normal(size=(20, 24)), np.repeat(classes, each)
    return centres[y] + noise * np.random.default_rng(seed + 1).normal(size=(len(y), 24)), y


@parametrize_with_checks([GrowingClassifier()])
def test_the_checks_of_scikit_learn(estimator, check, monkeypatch):
    monkeypatch.setattr(cross_validation, "STEPS", 20)
    check(estimator)


def test_neither_the_order_nor_a_removed_class_leaves_a_trace():
    X, y = blobs(range(4), 25)
    labels, grown = np.array(["a", "bb", "c", "dddd"])[y], GrowingClassifier()
    for rows in np.array_split(np.argsort(-y + np.random.default_rng(0).normal(size=100) / 2), 3):
        grown.partial_fit(X[rows], labels[rows])
    grown.partial_fit(blobs([7], 9)[0], ["gone"] * 9).remove("gone")
    once = GrowingClassifier().fit(X, labels)
    assert list(grown.classes_) == ["a", "bb", "c", "dddd"]
    assert np.array_equal(grown.predict_proba(X + 1), once.predict_proba(X + 1))
    with pytest.raises(InputError, match="Unknown class"):
        grown.remove("gone")


def test_many_changes_take_one_fit(monkeypatch):
    (X, y), fits, fit = blobs(range(4), 10), [], cross_validation.fit
    grown = GrowingClassifier().fit(X[:20], y[:20])
    monkeypatch.setattr(cross_validation, "fit", lambda *given: fits.append(1) or fit(*given))
    grown.partial_fit(X[20:30], y[20:30]).partial_fit(X[30:], y[30:]).remove(0)
    assert set(grown.predict(X)) == set(grown.left_out_[0]) == {1, 2, 3} and fits == [1]


def test_it_is_as_accurate_as_logistic_regression_and_calibrated():
    X, y = load_digits(return_X_y=True)
    ours = GrowingClassifier().fit(X[::2], y[::2])
    rivals = (LogisticRegression(C=c, max_iter=500).fit(X[::2] / 16, y[::2]) for c in (1, 10))
    assert ours.score(X[1::2], y[1::2]) >= max(r.score(X[1::2] / 16, y[1::2]) for r in rivals)
    (X, y), (new, truth) = blobs(range(8), 60, 2.5), blobs(range(8), 300, 2.5, seed=1)
    chances = GrowingClassifier().fit(X, y).predict_proba(new)
    right = chances.argmax(1) == truth
    assert right.mean() < 0.85 and calibration_error(chances.max(1), right) < 0.05


def test_classes_need_no_flat_border_and_features_no_scale():
    X, y = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    for scale in (1e-4, 1e4):
        scaled = (X + 5) * scale
        assert GrowingClassifier().fit(scaled[::2], y[::2]).score(scaled[1::2], y[1::2]) > 0.95


def test_merging_costs_no_accuracy_and_the_class_grows_on():
    (X, y), (new, truth) = blobs(range(6), 40), blobs(range(6), 200, seed=1)
    classifier = GrowingClassifier().fit(X, y)
    before, truth = classifier.predict_proba(new), truth.clip(min=1)
    after = classifier.merge(0, into=1).predict_proba(new)
    assert after[:, 0] == pytest.approx(before[:, :2].sum(1), abs=1e-4)
    classifier.partial_fit(blobs([0, 1], 20, seed=2)[0], [1] * 40)
    assert classifier.score(new, truth) > (before.argmax(1).clip(min=1) == truth).mean() - 0.01


def test_a_class_of_three_samples_is_found_better_than_by_logistic_regression():
    X, y = map(np.concatenate, zip(blobs(range(6), 80), blobs([6, 7, 8], 3), strict=True))
    new, truth = blobs([6, 7, 8], 200, seed=1)
    rival = LogisticRegression(class_weight="balanced").fit(X, y)
    assert GrowingClassifier().fit(X, y).score(new, truth) > rival.score(new, truth) + 0.1


def test_strangers_are_novel():
    classifier = GrowingClassifier().fit(*blobs(range(8), 50, 0.7))
    known, strange = (classifier.novelty(blobs(c, 50, 0.7, 1)[0]) for c in (range(8), [10, 11]))
    assert 0.01 < (known > 1).mean() < 0.1
    assert roc_auc_score([0] * 400 + [1] * 100, [*known, *strange]) > 0.96


def test_near_copies_do_not_flatter_the_score():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 64)).repeat(5, 0) + 0.05 * rng.normal(size=(200, 64))
    truth, answers = GrowingClassifier().fit(X, np.arange(200) // 100).left_out_
    assert len(truth) == 200 and (truth == answers).mean() < 0.7  # the labels mean nothing
