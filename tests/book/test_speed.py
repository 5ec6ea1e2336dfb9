"""The speed benchmark runs, and its tables say what was measured. No test here judges a time."""

import pytest

import clnb
from clnb.book import frontier, speed
from clnb.book.timing import interfaces, measure
from clnb.experiment.records import published_folder
from tests.support import blobs, trained


def test_a_feature_is_timed_through_each_interface_that_has_it():
    found = interfaces.time_features(["Saving and loading"])
    assert list(found) == ["Command", "Python", "Notebook"] and not found["Command"]
    assert all(len(found[name]["Saving and loading"]) == 2 for name in ("Python", "Notebook"))


def test_a_method_is_timed_on_the_first_network_that_it_takes():
    found = interfaces.time_methods(["er", "eft", "offline", "l2p"])
    assert list(found) == ["er on mlp", "eft on lenet"]


def test_a_side_that_ran_on_a_fraction_is_scaled_up_and_shows_no_accuracy():
    record = measure.read(published_folder())[0]
    run = {"seconds": 10, "accuracy": 50}
    sides = {"a": {"runs": [run]}, "b": {"runs": [run], "settings": {"fraction": 0.25}}}
    rows = speed.race(record | {"comparisons": [{"title": "", "sides": sides}]}).rows
    assert [row[1:4] for row in rows] == [["50.0", "10.0", "1.0×"], ["", "about 40", "4.0×"]]


def test_moses_published_point_has_the_flops_of_our_mose():
    """The point leaves out the small heads."""
    rows = blobs(range(2), 2, (3, 32, 32))
    bench = clnb.Benchmark.from_dataset(rows, rows, 1, backbone="resnet18")
    learner = trained("mose", bench, replay_batch=0, stem="plain")
    an_image = (learner.train_flops - learner._between_flops) / (4 * len(rows))
    flops, _ = frontier.published()["MOSE"]
    assert flops == pytest.approx(an_image * frontier.MOSES_IMAGES, rel=0.01)
