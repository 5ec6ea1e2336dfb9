"""Files written by the first release of each format. They are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import clnb
from clnb.experiment.records import read_record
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


@pytest.mark.parametrize("method", BEGUN)
def test_a_checkpoint_from_before_a_correction_ends_as_it_would_have(method, tmp_path):
    result = resume(method, tmp_path)
    expected = torch.tensor(json.loads((HERE / "resumed_scores_1.json").read_text())[method])
    torch.testing.assert_close(scores(result.learner, tiny(), 2)[:4], expected, atol=1e-3, rtol=0)
    label = {"ccll": "module_init=random"}.get(method, "superseded")
    assert label in repr(clnb.report.table(result))


def test_an_older_checkpoint_is_not_taken_for_a_setting_that_it_lacks(tmp_path):
    with pytest.raises(clnb.InputError, match="module_init"):
        resume("ccll", tmp_path, module_init="neutral")


def test_an_older_record_shows_what_it_ran_with():
    ccll, derpp = (read_record(HERE / f"record_1_{name}.json") for name in ("ccll", "derpp"))
    assert ccll["settings"]["module_init"] == ccll["changed"]["module_init"] == "random"
    assert ["superseded" in repr(clnb.report.table(r)) for r in (ccll, derpp)] == [False, True]
