"""The referee finds copies level, flags a larger budget, and writes what repeats it."""

import re
from functools import partial

import pytest
import torch

import clnb
from clnb import InputError
from clnb.cli import main
from clnb.learners import ER, Finetune
from clnb.plans import performing
from clnb.plans.plan import read_plan
from tests.report.test_paper_table import compile_latex
from tests.support import tiny, tiny_transformer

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


def test_a_renamed_copy_is_level_and_the_verdict_says_what_was_checked():
    verdict = compare(Renamed, tiny(), ["er"])
    assert verdict.calls == {"er": LEVEL} and verdict.unequal == {"er": {}} and not verdict.matched
    assert verdict.newcomer.trials == verdict.rivals[0].trials
    assert "the 14 measures above are equal" in str(verdict) and "Not checked" in str(verdict)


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
    [plan] = folder.glob("Mine-permuted_digits-*.toml")
    assert len(read_plan(plan).runs) == 8 == clnb.reproduce(plan, dry_run=True).counts["skipped"]
    monkeypatch.setattr("clnb.plans.results.execute", None)
    assert main(command) == 0 and capsys.readouterr().out == said


def test_a_second_comparison_in_a_folder_keeps_the_first_verdict(tmp_path):
    small = {"tasks": 2, "fraction": 0.02, "seeds": 1, "trials": 1, "results": tmp_path}
    first, second = (compare("er", "permuted_digits", r, **small) for r in ("finetune", "agem"))
    assert "finetune" in first.files[0].read_text() and "agem" in second.files[0].read_text()


def test_two_methods_with_no_randomness_get_one_run_each():
    class Nearest(clnb.Learner):
        def observe(self, batch):
            return torch.zeros(())

        def forward(self, x, tasks):
            return x.flatten(1)[:, 27:29]

    class Farthest(Nearest):
        def forward(self, x, tasks):
            return -super().forward(x, tasks)

    verdict = compare(Nearest, tiny(), [Farthest], trials=1)
    assert verdict.calls == {"Farthest": "one run each"}
    assert verdict.differences["Farthest"].margin is None


def test_more_tasks_may_be_scored_than_are_set_apart_for_tuning():
    verdict = compare(
        "er", "permuted_digits", "finetune", tasks=5, fraction=0.02, seeds=1, trials=2
    )
    assert len(verdict.records[0]["matrix"]) == 5


def test_a_rival_is_not_frozen_at_random_weights():
    class Frozen(ER):
        frozen = True

    verdict = compare(Frozen, tiny(), ["er"], seeds=1, trials=1)
    assert not any(side.records[0]["settings"]["frozen"] for side in verdict.others)


def test_a_pretrained_newcomer_meets_its_rival_on_the_same_frozen_network():
    network = tiny_transformer()

    class Borrowed(ER):
        backbone, frozen = network["backbone"], True

    given = {name: value for name, value in network.items() if name == "image_size"}
    Borrowed.backbone_weights = network["backbone_weights"]
    verdict = compare(Borrowed, tiny(), ["er"], seeds=1, trials=1, **given)
    assert "pretrained weights" in verdict.unequal["er"] and verdict.unequal["er, matched"] == {}


def test_the_latex_describes_its_tables_and_compiles(tmp_path):
    text = compare(Thrice, tiny(), ["er"], seeds=1, trials=1, scenario="class").to_latex()
    first, second = re.findall(r"\\caption{(.*)}", text)
    assert (
        first.startswith("Thrice and its rivals on") and second == "What Thrice and each rival had."
    )
    assert "among all classes, on seed 0. Not tuned" in text and "deviation" not in text
    compile_latex(text, tmp_path)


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
