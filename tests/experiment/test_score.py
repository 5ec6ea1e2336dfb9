"""Under `scenario=class`, the headline is the accuracy among all classes."""

from functools import partial

import pytest

import clnb
from tests.support import blobs

# One new class a task: with the task known, any answer to the last three is right.
BENCH = clnb.Benchmark.from_dataset(
    blobs(range(5), 40), blobs(range(5), 5), [[0, 1], [2], [3], [4]]
)
run = partial(clnb.run, benchmark=BENCH, progress=False, lr=0.1)


def test_the_score_is_what_the_scenario_asks():
    told, untold, replay = run("finetune"), *(run(m, scenario="class") for m in ("finetune", "er"))
    assert told.score == told.acc == told.record["score"]
    assert untold.score == untold.record["score"] == 25 < untold.acc
    assert "seed 0: among all classes 25.00, FM" in str(untold)
    assert clnb.report.paired(replay, untold).mean == pytest.approx(replay.score - 25)


def test_tune_ranks_by_it():
    one_class = clnb.Benchmark.from_dataset(blobs(range(3), 40), blobs(range(3)), 3, lr=0.1)
    tuned = clnb.tune("er", one_class, {"replay_batch": [0, 10]}, scenario="class", progress=False)
    assert [trial.acc for trial in tuned.trials] == [100, 100]
    assert tuned.settings == {"replay_batch": 10}
