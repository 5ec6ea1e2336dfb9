"""`clnb reproduce PLAN --for TIME`."""

import zipfile
from types import SimpleNamespace

import pytest

import clnb
from clnb.book import colab
from clnb.book.papers import Cell, settle, settling
from clnb.book.papers.checks import leads
from clnb.book.papers.claims import Claim
from clnb.book.papers.scoreboard import Verdict
from clnb.cli import main
from clnb.plans import time_limit
from clnb.plans.estimate import Estimate
from clnb.plans.grid import Run
from clnb.plans.summary import Item, Summary

# It waits in its second task until the file `go` exists.
WAITS = """
import time
from pathlib import Path
from clnb.learners import Finetune

class Waits(Finetune):
    def begin_task(self, task):
        here = Path(__file__).parent
        with (here / "begun").open("a") as log:
            log.write(str(task.index))
        while task.index and not (here / "go").exists():
            time.sleep(0.1)
        super().begin_task(task)
"""
PLAN = """
[[run]]
notebook = "permuted_digits"
methods = ["waits.py:Waits"]
settings = { tasks = 2, fraction = 0.02 }

[[run]]
notebook = "core50"
methods = ["er"]
"""


@pytest.mark.parametrize(
    ("text", "seconds"), [("2h", 7200), ("1h30m", 5400), ("0.5 min", 30), (9, 9)]
)
def test_a_time_has_its_unit(text, seconds):
    assert time_limit.seconds(text) == seconds


@pytest.mark.parametrize("text", ["2", "soon", "0h", "-1h", ""])
def test_a_bad_time_is_refused(text, capsys):
    assert main(["reproduce", "quick", f"--for={text}"]) == 2
    assert "Bad time" in capsys.readouterr().err


def test_the_cheapest_whole_claims_come_first_and_first_seeds_before_later_ones():
    seconds = {"ctn": 50, "er": 10, "mir": 30, "gem": 500, "agem": 5, "finetune": 1}
    items = [
        Item(Run(method, "svhn", seed, {}), f"{method}{seed}", estimate=Estimate(time, frozenset()))
        for seed in (1, 0)
        for method, time in seconds.items()
    ]

    def claim(*others, on="svhn"):
        checks = [leads(Cell("ctn", on), Cell(other, on)) for other in others]
        return Verdict(Claim("", "", "", checks), "not run")

    out_of_reach = claim("agem")
    out_of_reach.claim.checks.extend(claim("agem", on="core50").claim.checks)
    claims = [claim("gem"), claim("er", "mir"), claim("er"), out_of_reach]
    order = [item.name for item in settling.most_claims_first(items, claims, [])]
    assert order[:6] == ["er0", "mir0", "ctn0", "gem0", "agem0", "finetune0"]
    assert all(name.endswith("1") for name in order[6:])


def test_a_card_gets_as_many_runs_as_its_memory_and_the_cores_allow(monkeypatch):
    monkeypatch.setattr("clnb.runtime._usable", clnb.runtime.torch.device)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    found = []
    for cores, memory in ((2, 16e9), (16, 16e9), (16, 80e9)):
        card = SimpleNamespace(total_memory=memory)
        monkeypatch.setattr("os.sched_getaffinity", lambda _, n=cores: range(n), raising=False)
        monkeypatch.setattr("torch.cuda.get_device_properties", lambda _, card=card: card)
        found.append(time_limit.side_by_side("cuda"))
    assert found == [2, 4, 8]


def test_it_stops_at_a_checkpoint_goes_on_and_names_the_verdicts_that_changed(
    tmp_path, monkeypatch
):
    (tmp_path / "waits.py").write_text(WAITS)
    (plan := tmp_path / "plan.toml").write_text(PLAN)
    begun, results = tmp_path / "begun", tmp_path / "runs"

    def verdicts(records):
        done = any(record["method"] == "Waits" for record in records)
        return [Verdict(Claim("Table 0", "It ends.", "", []), "held" if done else "not run")]

    # The time is up once the second task has begun, however busy the machine is.
    clock = SimpleNamespace(monotonic=lambda: 1e9 * (begun.exists() and "1" in begun.read_text()))
    monkeypatch.setattr(settling, "all_verdicts", verdicts)
    with monkeypatch.context() as stopped:
        for module in ("reproduce", "worker"):
            stopped.setattr(f"clnb.plans.{module}.time", clock)
        first = settle(plan, "1h", results)
    assert first.counts == {"left": 1, "no data": 1} and not first.failed
    assert "No data for core50" in str(first) and first.notes == ("No verdict changed.",)
    (tmp_path / "go").touch()
    second = settle(plan, "1h", results)
    assert second.counts == {"ran": 1, "no data": 1} and begun.read_text() == "011"
    assert second.notes == ("It ends. (Table 0) Was: not run. Now: held.",)
    assert colab.pack(results, tmp_path / "records.zip") == 1
    zipfile.ZipFile(tmp_path / "records.zip").extractall(tmp_path / "sent")
    assert clnb.report.load(tmp_path / "sent") == clnb.report.load(results)


def test_the_limit_also_covers_judging_the_claims_before_and_after(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    given = {}

    def verdicts(records):
        clock.now += 4
        return []

    def reproduce(*_, time_limit, **__):
        given["seconds"] = time_limit
        return Summary(tmp_path, [], dry_run=True)

    for module in ("cli.reproduce", "plans.time_limit", "book.papers.settling"):
        monkeypatch.setattr(f"clnb.{module}.time", clock)
    monkeypatch.setattr(settling, "all_verdicts", verdicts)
    monkeypatch.setattr(settling, "reproduce", reproduce)
    assert main(["reproduce", "quick", "--for", "25s"]) == 0
    assert given == {"seconds": 25 - 2 * 4}
