import os

import pytest

import clnb
from clnb.experiment.records import read_folder
from clnb.plans.sweep import RunsFailed, run_missing
from tests.experiment.support import TINY, begun, forked, wait_until, write_mine

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def sweep(folder, seeds=(0,), **settings):
    method = f"{folder / 'mine.py'}:Mine"
    return run_missing("permuted_digits", [method], seeds, TINY | settings, folder / "runs")


@pytest.fixture
def folder(tmp_path):
    write_mine(tmp_path)
    return tmp_path


def test_with_no_parameters_nothing_is_read_or_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_missing("imagenet100").folder is None
    assert not list(tmp_path.iterdir())


def test_only_a_sound_record_of_the_same_run_is_skipped(folder):
    [first] = sweep(folder).records
    assert sweep(folder, memory=50).records == [first] and len(begun(folder)) == 3
    assert not list(folder.glob("runs/.checkpoints/*/*"))

    [file] = folder.glob("runs/*/*.json")
    file.write_text(file.read_text()[:100])
    assert sweep(folder).records[0]["matrix"] == first["matrix"] and len(begun(folder)) == 6

    with (folder / "mine.py").open("a") as source:
        source.write("# edited\n")
    sweep(folder)
    assert len(read_folder(folder / "runs").records) == 2


def test_two_versions_of_a_file_are_two_methods(folder):
    methods = [write_mine(folder / version) for version in ("old", "new")]
    with (folder / "new/mine.py").open("a") as source:
        source.write("# edited\n")
    records = run_missing("permuted_digits", methods, 0, TINY, folder / "runs").records
    assert len({record["code"] for record in records}) == 2
    assert begun(folder / "old") == begun(folder / "new") == ["0.0", "0.1", "0.2"]


def test_a_failure_is_logged_and_stops_nothing(folder):
    variants = [TINY | {"fault": "raise"}, TINY]
    done = run_missing("permuted_digits", f"{folder}/mine.py:Mine", 0, variants, folder / "runs")
    assert len(done.records) == 1
    with pytest.raises(RunsFailed, match="fault=raise.*ZeroDivisionError: on purpose") as failure:
        done.check()
    assert "Traceback" in (folder / str(failure.value).rpartition("See ")[2]).read_text()


def test_a_slip_is_found_before_anything_runs(folder):
    with pytest.raises(clnb.InputError, match="Unknown method 'nope'"):
        run_missing("permuted_digits", [f"{folder}/mine.py:Mine", "nope"], [0], TINY, folder)
    assert not begun(folder)


@needs_fork
def test_processes_that_share_a_folder_repeat_nothing(folder):
    for process in [forked(sweep, folder, range(4)) for _ in range(3)]:
        process.join()
        assert process.exitcode == 0
    assert sorted(begun(folder)) == [f"{seed}.{task}" for seed in range(4) for task in range(3)]
    found = read_folder(folder / "runs")
    assert len(found.records) == 4 and not found.damaged


@needs_fork
def test_a_run_whose_process_dies_is_taken_over_from_its_checkpoint(folder):
    (folder / "stall0.1").touch()
    first = forked(sweep, folder)
    wait_until(lambda: not (folder / "stall0.1").exists())
    second = forked(sweep, folder, [0, 1])
    wait_until(lambda: "1.2" in begun(folder))
    first.kill()
    second.join()
    assert begun(folder) == ["0.0", "0.1", "1.0", "1.1", "1.2", "0.1", "0.2"]
    [record] = sweep(folder).records
    assert record["matrix"] == clnb.run("er", "permuted_digits", progress=False, **TINY).matrix
