"""Files written by earlier releases. They are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import clnb
from clnb.experiment.records import read_record, run_key
from clnb.experiment.storage import read_state
from tests.formats.second.network import make
from tests.support import scores, small_cnn, tiny

HERE = Path(__file__).parent


def bench():
    return tiny(side=2, epochs=2)


def test_a_record_of_format_1():
    record = read_record(HERE / "record_1.json")
    assert record["acc"] == clnb.metrics.acc(record["matrix"])
    assert f"{record['acc']:.2f}" in repr(clnb.report.table([record]))


@pytest.mark.parametrize("method", ["ctn", "ccll"])
def test_a_learner_of_format_1_answers_as_it_did(method):
    path = {"ctn": "checkpoint_1/task.safetensors", "ccll": "ccll_1.safetensors"}[method]
    learner = clnb.load(HERE / path, device="cpu")
    expected = json.loads((HERE / "scores_1.json").read_text())[method]
    torch.testing.assert_close(
        scores(learner, bench(), 1)[:4], torch.tensor(expected), atol=1e-4, rtol=0
    )


def test_a_checkpoint_of_format_1_goes_on(tmp_path):
    folder = shutil.copytree(HERE / "checkpoint_1", tmp_path / "checkpoint")
    stored = read_record(HERE / "record_1.json")
    resumed = clnb.run("ctn", bench(), device="cpu", checkpoint=folder)
    assert resumed.matrix[:2] == stored["matrix"][:2] and None not in resumed.matrix[2]


BEGUN = {"ccll": {"start": "scratch"}, "derpp": {"memory": 4}, "lwf": {"scenario": "class"}}


def resume(method, tmp_path, **more):
    folder = shutil.copytree(HERE / f"checkpoint_1_{method}", tmp_path / "checkpoint")
    settings = BEGUN[method] | {"backbone": small_cnn} | more
    return clnb.run(method, tiny(epochs=2), device="cpu", checkpoint=folder, **settings)


def test_a_checkpoint_from_before_a_new_setting_ends_as_it_would_have(tmp_path, monkeypatch):
    # The stored scores took a step on each task's last four samples alone.
    monkeypatch.setattr(clnb.Task, "steps", property(lambda task: -(-task.size // 10)))
    result = resume("ccll", tmp_path)
    expected = torch.tensor(json.loads((HERE / "resumed_scores_1.json").read_text())["ccll"])
    torch.testing.assert_close(scores(result.learner, tiny(), 2)[:4], expected, atol=1e-3, rtol=0)
    assert "module_init=random" in repr(clnb.report.table(result))


@pytest.mark.parametrize("method", ["derpp", "lwf"])
def test_a_checkpoint_from_before_a_correction_goes_on_under_todays_method(method, tmp_path):
    began = read_state(HERE / f"checkpoint_1_{method}/task.safetensors")[1]["progress"]
    record = resume(method, tmp_path).record
    assert record["matrix"][0] == began["rows"]["accuracy"][0] and None not in record["matrix"][2]
    assert (record["revision"], record["finished_under_revision"]) == (1, 2)
    assert "superseded" in repr(clnb.report.table(record))


def test_an_older_checkpoint_is_not_taken_for_a_setting_that_it_lacks(tmp_path):
    with pytest.raises(clnb.InputError, match="module_init"):
        resume("ccll", tmp_path, module_init="neutral")


def test_an_older_record_shows_what_it_ran_with():
    ccll, derpp = (read_record(HERE / f"record_1_{name}.json") for name in ("ccll", "derpp"))
    assert ccll["settings"]["module_init"] == ccll["changed"]["module_init"] == "random"
    assert ["superseded" in repr(clnb.report.table(r)) for r in (ccll, derpp)] == [False, True]


SECOND = json.loads((HERE / "second/expected.json").read_text())
SETTINGS = {
    "ccll_plus": {"schedule": "steps"},
    "er_plus": {"scenario": "class", "discriminant": True, "memory": 4},
    "er": {"boundaries": False, "memory": 8, "optimiser": "adam"},
    "ewc": {"scenario": "class"},
}


def assert_answers_as_it_did(learner, method):
    expected = torch.tensor(SECOND[method]["scores"])
    torch.testing.assert_close(scores(learner, tiny(), 0)[:3], expected, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("method", SECOND)
def test_a_record_and_a_learner_of_the_second_release(method):
    assert run_key(read_record(HERE / f"second/{method}.json")) == SECOND[method]["key"]
    learner = clnb.load(HERE / f"second/{method}.safetensors", device="cpu", backbone=make)
    assert_answers_as_it_did(learner, method)


@pytest.mark.parametrize("method", SECOND)
def test_a_checkpoint_of_the_second_release_ends_as_it_would_have(method, tmp_path):
    folder = shutil.copytree(HERE / "second" / method, tmp_path / "checkpoint")
    settings = SETTINGS[method] | {"backbone": make, "device": "cpu", "checkpoint": folder}
    result = clnb.run(method, tiny(per_class=10, epochs=2), **settings)
    assert_answers_as_it_did(result.learner, method)
    stored = read_record(HERE / f"second/{method}.json")
    assert run_key(result.record) == run_key(stored)
    assert "between_flops" not in result.record  # its start was counted without them
