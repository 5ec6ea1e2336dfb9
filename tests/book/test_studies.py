"""A chapter's own experiment, stored once and read from then on."""

import pytest

from clnb import InputError, report
from clnb.book.studies import Study


def test_a_run_is_measured_once_and_found_by_all_its_settings(tmp_path):
    calls = []

    def square(side, seed=0):
        calls.append((side, seed))
        return {"area": side**2}

    measuring = Study("squares", square, tmp_path, measure=True)
    assert measuring(side=3) == measuring(side=3, seed=0) == {"area": 9}
    assert measuring(side=3, seed=1) and calls == [(3, 0), (3, 1)]
    assert measuring.cost().startswith("The 2 stored runs")
    assert report.load(tmp_path) == []

    reading = Study("squares", square, tmp_path)
    assert reading(side=3) == {"area": 9}
    with pytest.raises(InputError, match='No run is stored with .*"side": 4'):
        reading(side=4)
    assert len(calls) == 2


def test_further_settings_reach_the_experiment_as_they_were_given(tmp_path):
    study = Study("echo", lambda first, **more: more, tmp_path, measure=True)
    assert [study(first=0, rate=rate) for rate in (1, 2)] == [{"rate": 1}, {"rate": 2}]


def test_measuring_never_writes_among_the_books_runs_unasked():
    with pytest.raises(InputError, match="set results_dir"):
        Study("squares", dict, measure=True)
