"""Plans on a real Slurm. `make slurm-test` starts one; no other cluster is ever used."""

import ipaddress
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import clnb
from clnb.experiment.records import read_folder
from clnb.plans import slurm
from tests.experiment.support import TINY, TINY_TOML, begun, wait_until, write_mine, write_plan

on_slurm = pytest.mark.skipif("CLNB_TEST_SLURM" not in os.environ, reason="run make slurm-test")


def call(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def listening():
    """The addresses on which the test cluster's processes accept connections."""
    found = []
    for process in psutil.Process().parent().children(recursive=True):
        if process.name() in ("slurmctld", "slurmd", "munged"):
            found += [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
    return found


@on_slurm
def test_the_cluster_listens_on_the_loopback_alone():
    assert len(listening()) >= 2
    assert all(ipaddress.ip_address(address).is_loopback for address in listening())


@on_slurm
def test_a_job_that_is_pre_empted_and_then_out_of_time_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "SECONDS_BETWEEN_LOOKS", 1)
    write_mine(tmp_path)
    stalls = [tmp_path / "stall0.1", tmp_path / "stall0.2"]
    for stall in stalls:
        stall.touch()
    plan = write_plan(
        tmp_path,
        'methods = ["mine.py:Mine"]',
        f'settings = [{{ {TINY_TOML} }}, {{ {TINY_TOML}, fault = "raise" }}]',
    )
    results = tmp_path / "my results"
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(clnb.reproduce, plan, results, slurm="low")
            wait_until(lambda: not stalls[0].exists() or running.done())
            call("sbatch", "--partition=high", "--output=/dev/null", "--wait", "--wrap=true")
            wait_until(lambda: not stalls[1].exists() or running.done())
            job = call("squeue", "--noheader", "--states=running", "--format=%i").strip()
            call("scancel", "--signal=USR2", job)  # what Slurm sends before the time limit
            summary = running.result(timeout=600)
        finally:
            call("scancel", "--me")

    assert [item.state for item in summary.items] == ["ran", "failed"]
    assert "on purpose" in summary.failed[0].reason
    assert [task for task in begun(tmp_path) if task[0] == "0"] == [
        "0.0",
        "0.1",
        "0.1",
        "0.2",
        "0.2",
    ]
    log = (results / "_logs" / f"{summary.items[0].name}.log").read_text()
    assert log.count("started") == 3 and "failed" not in log
    [record] = read_folder(results).records
    assert record["matrix"] == clnb.run("er", "permuted_digits", progress=False, **TINY).matrix


@on_slurm
def test_what_slurm_refuses_is_named(tmp_path):
    with pytest.raises(clnb.InputError, match="Unknown partition 'lwo'.*'low'"):
        clnb.reproduce("quick", tmp_path, slurm="lwo")
    with pytest.raises(clnb.InputError, match="Slurm refused.*memroy"):
        clnb.reproduce("quick", tmp_path, slurm="low", sbatch={"memroy": "1G"})


def test_a_machine_without_slurm_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(clnb.InputError, match="no sbatch"):
        clnb.reproduce("quick", tmp_path, slurm="gpu")
