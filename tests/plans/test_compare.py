"""The referee finds copies level, flags a larger budget, and writes what repeats it."""

from functools import partial

import pytest

import clnb
from clnb import InputError
from clnb.cli import main
from clnb.learners import ER, Finetune
from clnb.plans import performing
from clnb.plans.plan import read_plan
from tests.support import tiny

compare = partial(clnb.compare, seeds=3, trials=3, progress=False)
LEVEL = "too close to call"


class Renamed(ER):
    pass


class Thrice(ER):
    """It hides its extra steps from the settings."""

    def observe(self, batch):
        self.episodic.add(batch)
        for _ in range(3 * self.updates):
            loss = self.update(batch, self.recall(self.replay_batch))
        return loss


def test_a_renamed_copy_is_level_and_nothing_is_unequal():
    verdict = compare(Renamed, tiny(), ["er"])
    assert verdict.calls == {"er": LEVEL} and verdict.unequal == {"er": {}} and not verdict.matched
    assert verdict.newcomer.trials == verdict.rivals[0].trials


def test_thrice_the_updates_is_flagged_and_level_once_matched():
    verdict = compare(Thrice, tiny(per_class=30), ["er", "finetune"], scenario="class", lr=0.03)
    assert {"updates": "3×", "FLOPs": "3×"}.items() <= verdict.unequal["er"].items()
    assert verdict.calls["finetune"] == "ahead" and verdict.calls["er, matched"] == LEVEL
    assert verdict.matched.fixed["updates"] == 9 and verdict.unequal["er, matched"] == {}
    assert verdict.confidence == pytest.approx(1 - 0.05 / 3)
    assert "updates=9" in str(verdict) and r"\toprule" in verdict.to_latex()


def test_settings_are_chosen_on_held_out_data_and_a_diverged_trial_loses(monkeypatch):
    class Wild(Finetune):
        search_space = {"lr": [1e20, 1e20]}

    seen, execute = [], performing.execute
    monkeypatch.setattr(performing, "execute", lambda s, *a: seen.append(s) or execute(s, *a))
    assert compare(Wild, tiny(), "finetune").newcomer.chosen == {}
    assert [setup.options.tuning for setup in seen] == [True] * 6 + [False] * 6


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_the_command_writes_a_plan_and_resumes(jobs, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text("import clnb\nclass Mine(clnb.learners.ER): pass\n")
    command = [
        "compare",
        "my.py:Mine",
        "permuted_digits",
        "--against",
        "er",
        "--seeds",
        "2",
        "--trials",
        "2",
    ]
    command += ["--set", "tasks=2", "--set", "fraction=0.05"]
    assert main([*command, "--jobs", jobs]) == 0
    said, folder = capsys.readouterr().out, tmp_path / "runs/_compare"
    assert LEVEL in said and {file.suffix for file in folder.iterdir()} == {".md", ".tex", ".toml"}
    plan = folder / "Mine-permuted_digits.toml"
    assert len(read_plan(plan).runs) == 8 == clnb.reproduce(plan, dry_run=True).counts["skipped"]
    monkeypatch.setattr("clnb.plans.results.execute", None)
    assert main(command) == 0 and capsys.readouterr().out == said


@pytest.mark.parametrize(
    ("against", "settings", "cause"),
    [
        ("ctn", {"scenario": "class"}, "CTN does not support"),
        ("er", {}, "named twice"),
        ("", {}, "needs a rival"),
        ("mir", {"seeds": 0}, "seeds"),
        ("mir", {"memroy": 1}, "Did you mean 'memory'"),
        ("mir", {"jobs": 2}, "folder of results"),
    ],
)
def test_bad_input_is_refused_before_any_run(against, settings, cause):
    with pytest.raises(InputError, match=cause):
        compare("er", tiny(), against, **settings)
