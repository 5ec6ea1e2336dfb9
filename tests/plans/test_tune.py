import pytest

import clnb
from tests.experiment.support import begun, write_mine
from tests.support import PAIRS, small_digits, tiny

FAST = {"backbone": "mlp", "progress": False}


def test_the_best_point_wins_with_its_evidence():
    tuned = clnb.tune("er", tiny(), {"lr": [1e-9, 0.1, 1e20]}, seeds=[0, 1], **FAST)
    assert tuned.settings == {"lr": 0.1}
    best, worst, diverged = tuned.trials
    runs = [clnb.run("er", tiny(), seed, lr=0.1, tuning=True, **FAST) for seed in (0, 1)]
    assert best.acc == pytest.approx((runs[0].acc + runs[1].acc) / 2) and best.acc > worst.acc
    assert diverged.acc is None and "diverged" in str(tuned)
    assert [record["scale"] for record in tuned.records] == ["tuning"] * 4


def test_the_test_set_has_no_say():
    train, test = small_digits()
    mislabelled = [(image, label ^ 1) for image, label in test]
    benchmarks = [clnb.Benchmark.from_dataset(train, t, PAIRS) for t in (test, mislabelled)]
    honest, misled = (clnb.tune("er", b, {"lr": [0.01, 0.1]}, **FAST) for b in benchmarks)
    assert [r["matrix"] for r in honest.records] == [r["matrix"] for r in misled.records]
    assert clnb.run("er", benchmarks[0], **FAST).acc != clnb.run("er", benchmarks[1], **FAST).acc


def test_a_search_with_a_folder_repeats_nothing(tmp_path):
    method, fixed = write_mine(tmp_path), FAST | {"results": tmp_path / "runs", "fraction": 0.05}
    clnb.tune(method, "permuted_digits", {"lr": [0.1]}, **fixed)
    tuned = clnb.tune(method, "permuted_digits", {"lr": [0.1, 0.03]}, **fixed)
    assert len(tuned.trials) == 2
    assert begun(tmp_path) == ["0.0", "0.1", "0.2"] * 2  # the three tuning tasks, once a point


def test_a_winner_at_the_grids_edge_gets_a_warning():
    with pytest.warns(UserWarning, match="best lr, 0.1, is at the grid's edge"):
        clnb.tune("er", tiny(), {"lr": [1e-9, 1e-8, 0.1]}, **FAST)


def test_a_grid_that_always_diverges_has_no_winner():
    with pytest.raises(clnb.Diverged, match="every point"):
        clnb.tune("er", tiny(), {"lr": [1e20]}, **FAST)


@pytest.mark.parametrize(
    ("grid", "more", "message"),
    [
        ({"lr": [0.1, -1]}, {}, "lr=-1"),
        ({"lr": []}, {}, "list of values for lr"),
        ({"lr": [0.1]}, {"lr": 0.2}, "lr is in both"),
        ({"lr": [0.1]}, {"tuning": False}, "never scores on a test set"),
        ({"lr": [0.1]}, {"seeds": 3}, "Bad seeds"),
    ],
)
def test_a_slip_is_found_before_anything_runs(tmp_path, grid, more, message):
    with pytest.raises(clnb.InputError, match=message):
        clnb.tune(write_mine(tmp_path), "permuted_digits", grid, **more)
    assert not begun(tmp_path)
