"""Under `scenario=class`, the headline is the accuracy among all classes."""

from functools import partial

import pytest

import clnb
from clnb.upgrade import counted_alike
from tests.support import blobs

# One new class a task: with the task known, any answer to the last three is right.
BENCH = clnb.Benchmark.from_dataset(
    blobs(range(5), 40), blobs(range(5), 5), [[0, 1], [2], [3], [4]]
)
run = partial(clnb.run, benchmark=BENCH, progress=False, lr=0.1)


def test_the_score_is_what_the_scenario_asks():
    told, untold, replay = run("finetune"), *(run(m, scenario="class") for m in ("finetune", "er"))
    assert told.score == told.acc == told.record["score"]
    assert untold.score == untold.record["score"] == 20 < untold.acc
    assert "seed 0: among all classes 20.00, FM" in str(untold)
    assert clnb.report.paired(replay, untold).mean == pytest.approx(replay.score - 20)


def test_tune_ranks_by_it():
    one_class = clnb.Benchmark.from_dataset(blobs(range(3), 40), blobs(range(3)), 3, lr=0.1)
    tuned = clnb.tune("er", one_class, {"replay_batch": [0, 10]}, scenario="class", progress=False)
    assert [trial.acc for trial in tuned.trials] == [100, 100]
    assert tuned.settings == {"replay_batch": 10}


def test_every_test_image_counts_alike_during_the_stream_too():
    result = run("finetune", scenario="class", eval_every=1000)
    assert result.record["test_sizes"] == [10, 5, 5, 5]
    assert result.record["worst_case_accuracy"] == result.score == 20
    assert result.record["anytime_accuracy"] == pytest.approx((100 + 100 / 3 + 25 + 20) / 4)


def test_records_that_count_differently_are_brought_to_the_older_count():
    new = run("ewc", scenario="class").record
    old = {k: v for k, v in new.items() if k not in ("test_sizes", "between_flops")}
    assert counted_alike([new]) == [new]
    recounted, same = counted_alike([new, old])
    assert same == old and recounted["score"] == clnb.metrics.acc(new["also"]["task_unknown"])
    assert recounted["train_flops"] == run("finetune", scenario="class").record["train_flops"]
