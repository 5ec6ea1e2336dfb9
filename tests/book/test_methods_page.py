"""The reference page has every method, and every method has what the page needs."""

import re
import runpy
from pathlib import Path

import pytest

import clnb
from clnb import summaries
from clnb.book import names
from clnb.cli import main
from clnb.learners.configured import Configured
from clnb.settings import declared

BOOK = Path(__file__).parents[2] / "book"
PAGE = (BOOK / "reference/methods.md").read_text(encoding="utf-8")
METHODS = clnb.learners.methods()
every_method = pytest.mark.parametrize("name", sorted(METHODS))


@pytest.fixture(scope="module")
def describe():
    pytest.importorskip("sphinx")
    return runpy.run_path(str(BOOK / "method_settings.py"))["describe"]


def test_the_page_has_one_entry_for_each_method():
    entries = re.findall(r"### `(\w+)`\s+```\{eval-rst\}\s+\.\. autoclass:: ([\w.]+)", PAGE)
    wanted = [(name, f"{m.__module__}.{m.__name__}") for name, m in METHODS.items()]
    assert sorted(entries) == sorted(wanted)


def test_the_table_of_scenarios_is_true():
    listed = {
        name: tuple(re.findall(r"`(\w+)`", scenarios))
        for scenarios, names in re.findall(r"^\| (`.+) \| (.+) \|$", PAGE, re.MULTILINE)
        for name in re.findall(r"`(\w+)`", names)
    }
    assert listed == {name: method.scenarios for name, method in METHODS.items()}


@every_method
def test_a_docstring_has_its_summary_citation_and_departures(name):
    text = METHODS[name].__doc__
    assert len(text.splitlines()[0]) <= 76
    for part in ("Citation", "Departures"):
        assert re.search(rf"\n\n *{part}: \S", text), f"{name} lacks a paragraph '{part}: ...'"


@every_method
def test_an_entry_lists_each_of_the_methods_own_settings(name, describe):
    own = declared(METHODS[name]).keys() - declared(Configured)
    assert own <= set(re.findall(r"\* - ``(\w+)``", "\n".join(describe(METHODS[name]))))


def test_a_setting_shows_its_default_its_exceptions_and_its_meaning(describe):
    lines = describe(METHODS["rcl"])
    _, default, meaning = lines[lines.index("   * - ``trials``") :][:3]
    assert default.endswith("``6``; ``50`` on ``cifar100_10``")
    assert "The proposals tried for each task. *Allowed:* a whole number from 1" in meaning


def test_the_list_at_the_top_is_the_docstrings():
    assert (
        dict(re.findall(r"^- \[(\w+)\]\(#\w+\): (.*)$", PAGE, re.MULTILINE)) == summaries.methods()
    )
    assert names.METHODS.keys() == METHODS.keys()


def test_a_setting_with_no_meaning_fails_the_build(describe):
    class Mute(clnb.Learner):
        strength: float = 1.0

    with pytest.raises(Exception, match="Mute.strength needs"):
        describe(Mute)


def test_the_command_prints_meanings_allowed_values_and_defaults(capsys):
    assert main(["list", "ccll"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "Allowed: per_task, statistics, frozen. Default: per_task." in said
    assert "alpha Channels in a group of the spatial module. Allowed: a whole number from 1" in said
