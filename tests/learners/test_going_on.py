"""A saved learner takes new data alone, and refuses a benchmark that is not what it learned."""

import pytest
import torch

import clnb
from clnb import Benchmark, InputError
from tests.support import blobs, needs, tiny, trained

METHODS = clnb.learners.methods()


def week(labels, convert=lambda x: x, **defaults):
    sets = ([(convert(x), y) for x, y in blobs(labels, n, seed=n)] for n in (30, 5))
    return Benchmark.from_dataset(*sets, 1, **{"epochs": 4} | defaults)


def as_bytes(x):
    return (255 * x).to(torch.uint8)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"rpsnet"}))
def test_a_loaded_learner_learns_new_data_alone(method, tmp_path):
    short = {"trials": 1} if hasattr(METHODS[method], "trials") else needs(method)
    clnb.save(clnb.run(method, week("ab"), progress=False, **short), tmp_path / "saved")
    learner, later = clnb.load(tmp_path / "saved"), week("cd", as_bytes)
    learner.learn(later[0])
    learner.finish()
    answers = learner.predict(later.test(0).images, task=1)
    right = 10 * sum(a == b for a, b in zip(answers, "cccccddddd", strict=True))
    assert set(answers) <= set("cd") and clnb.evaluate(learner, later) == [right]


@pytest.mark.parametrize("method", ["er", "icarl"])
def test_one_head_answers_for_old_new_and_returning_classes(method):
    learner = clnb.run(method, week("ab", as_bytes), scenario="class", progress=False).learner
    learner.learn(week("cd")[0])
    learner.learn(week("ae")[0])
    assert [spec.outputs for spec in learner.specs] == [[0, 1], [2, 3], [0, 4]]
    assert learner.predict([x for x, _ in blobs("abcde", 1, seed=9)]) == list("abcde")


def test_a_task_of_the_same_benchmark_goes_onto_the_learners_own_head():
    bench = Benchmark.from_dataset(blobs(range(6), 30), blobs(range(6), 5), 3, epochs=4)
    learner = clnb.run("icarl", bench, tasks=2, progress=False).learner
    learner.learn(bench[2])
    assert learner.predict(bench.test(2).images) == [4] * 5 + [5] * 5
    assert clnb.evaluate(learner, bench) == [100] * 3


def test_a_task_cannot_be_repeated_or_skipped():
    learner = trained("er", tiny(), 1)
    for index, cause in ((0, "has been learned"), (2, "expected 1, got 2")):
        with pytest.raises(InputError, match=cause):
            learner.learn(tiny()[index])
    assert len(learner.specs) == 1


def test_a_benchmark_that_does_not_match_is_refused():
    learner = trained("er", week("ab", as_bytes))
    standardised = week("ab", lambda x: 6 * x - 3)
    for other, cause in ((tiny(side=4), "shape"), (standardised, "Transform them alike")):
        with pytest.raises(InputError, match=cause):
            learner.learn(other[0])
        with pytest.raises(InputError, match=cause):
            clnb.evaluate(learner, other)
    with pytest.raises(InputError, match="other classes"):
        clnb.evaluate(learner, week("xy"))


def test_another_draw_of_the_same_data_is_refused():
    bench = tiny()
    other = Benchmark(bench.protocol, bench._parts[::-1], data_fingerprint=bench.fingerprint)
    learner = trained("er", bench, 2)
    with pytest.raises(InputError, match="seed"):
        learner.learn(other[2])
    with pytest.raises(InputError, match="seed"):
        clnb.evaluate(learner, other)
    permuted = clnb.run("er", "permuted_digits", tasks=1, fraction=0.1, progress=False).learner
    with pytest.raises(InputError, match="does not match"):
        clnb.evaluate(permuted, clnb.load_benchmark("permuted_digits", tuning=True))


def test_a_new_test_set_is_scored_by_its_labels_in_any_order():
    learner = trained("er", week("ab"))
    assert clnb.evaluate(learner, Benchmark.from_dataset(*[blobs("ab")] * 2, [["b", "a"]])) == [100]
