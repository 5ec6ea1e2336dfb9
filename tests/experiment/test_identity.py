"""A run's key covers all that can change its numbers, and nothing else."""

import linecache
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import clnb
from clnb import upgrade
from clnb.data import Augmentation
from clnb.experiment.records import published_folder, read_record, record_path, run_key
from clnb.experiment.setup import Setup
from clnb.learners import ER, find_method
from tests.support import PAIRS, small_cnn, tiny

CELL = """
import clnb, torch.nn.functional as F
SCALE, losses = 1.0, []
def helper(logits, y):
    return F.cross_entropy(logits, y)
class Mine(clnb.Learner):
    def learn(self, task):
        super().learn(task)
    def observe(self, batch):
        losses.append(0)
        return self.step(SCALE * helper(self(batch.x, batch.tasks), batch.y))
"""
NET = "from torch import nn\nfrom sizes import WIDTH, load_file\ndef make():\n    return {}\n"


def key(method="er", benchmark="split_digits", seed=0, **settings):
    return run_key(Setup.resolve(method, benchmark, seed, settings).identity(""))


def from_cell(source):
    """As IPython runs a cell: its source stays at hand."""
    scope, name = {"__name__": "__main__"}, f"<cell {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope)
    return scope["Mine"]


def test_every_stored_records_command_gives_the_settings_that_it_ran_with():
    shipped = list(clnb.learners.methods())  # a chapter's own method has its plan's command
    for record in clnb.report.select(clnb.report.load(), seed=0, method=shipped):
        today = Setup.resolve(record["method"], record["benchmark"], 0, record["changed"]).settings
        shared = today.keys() & record["settings"].keys() - set(record["implied"])
        shared |= record["changed"].keys()
        assert {n: today[n] for n in shared} == {n: record["settings"][n] for n in shared}


def test_a_record_names_a_setting_whose_default_has_moved_and_keeps_its_key(monkeypatch):
    stored = clnb.report.select(
        clnb.report.load(), method="er", benchmark="split_mnist", changed={}
    )
    path = record_path(published_folder(), stored[0])
    monkeypatch.setitem(ER.defaults, "split_mnist", ER.defaults["split_mnist"] | {"lr": 0.5})
    record = read_record(path)
    assert record["changed"] == {"lr": stored[0]["settings"]["lr"]}
    assert run_key(record) == run_key(stored[0])


def test_every_stored_record_keeps_the_key_in_its_name():
    for path in published_folder().glob("[!_.]*/*.json"):
        assert path.stem.endswith(run_key(read_record(path))), path


def test_a_new_setting_at_its_earlier_behaviour_keeps_the_key(monkeypatch):
    before = key()
    monkeypatch.setitem(ER.__annotations__, "noise", float)
    monkeypatch.setattr(ER, "noise", 0.5, raising=False)
    monkeypatch.setitem(upgrade.ADDED_SETTINGS, "ER", {"noise": 0.0})
    assert key(noise=0.0) == before != key()


def test_a_setting_with_no_effect_is_no_part_of_the_key():
    assert "module_init" in Setup.resolve("ccll_plus", "split_digits").identity("")["implied"]
    assert key("ccll", module_init="random") != key("ccll")


def test_a_revision_changes_the_key_of_the_runs_that_it_moves(monkeypatch):
    before = key(), key("mir"), key("ctn")
    monkeypatch.setitem(upgrade.REVISIONS, "ER", 2)
    assert [a == b for a, b in zip(before, (key(), key("mir"), key("ctn")), strict=True)] == [
        0,
        0,
        1,
    ]
    cases = [{}, {"scenario": "class"}]
    assert [Setup.resolve("lwf", "split_digits", 0, s).identity("")["revision"] for s in cases] == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("class Mine", "# a remark\n\nclass Mine", True),
        ("1.0, []", "1.0, [0, 0]", True),
        ("1.0, []", "2.0, []", False),
        ("(logits, y)\nclass", "(logits / 2, y)\nclass", False),
        ("super().learn(task)", "super().learn(task); self.eval()", False),
        ("SCALE * helper", "SCALE + helper", False),
    ],
)
def test_a_class_in_a_notebook_is_known_by_what_it_does(old, new, same):
    assert old in CELL
    assert (key(from_cell(CELL)) == key(from_cell(CELL.replace(old, new)))) == same


@pytest.mark.parametrize(
    ("use", "before", "after"),
    [
        ("G.add(1)", "G = torch.ones(1)", "G = torch.zeros(1)"),
        ("G.append(1) or G[0]", "G = [1]", "G = [2]"),
        ("G[0]", "G = [1, 23]", "G = [12, 3]"),
        ("G + A + B", "A, B = [1], [2]; G = A", "A, B = [1], [2]; G = B"),
        ("G", "G = torch.float16", "G = torch.float32"),
        ("G", "G = fractions.Fraction(1, 2)", "G = fractions.Fraction(1, 3)"),
        ("G[0]", "G = collections.deque([1])", "G = collections.deque([2])"),
        ("G.a", "G = argparse.Namespace(a=1)", "G = argparse.Namespace(a=2)"),
        ("G(1)", "G = torch.relu", "G = torch.tanh"),
        ("G()", "G = functools.cache(lambda: 1)", "G = functools.cache(lambda: 2)"),
        ("G()", "G = torch.no_grad()(lambda: H); H = 1", "G = torch.no_grad()(lambda: H); H = 2"),
        ("[G for _ in 'a'][0]", "G = 1", "G = 2"),
        ("G.PAIRS", "import tests.support as G", "G.PAIRS = 2"),
    ],
)
def test_a_changed_global_makes_another_run(use, before, after, monkeypatch):
    monkeypatch.setattr("tests.support.PAIRS", PAIRS)
    cell = CELL.replace("SCALE * helper", f"({use}) * helper")
    method = from_cell(f"import argparse, collections, fractions, functools, torch{cell}{before}")
    first = key(method)
    assert key(method) == first
    exec(after, method.observe.__globals__)
    assert key(method) != first


def test_a_constant_that_is_set_from_outside_its_file_makes_another_run(tmp_path):
    (tmp_path / "mine.py").write_text(
        CELL.replace("SCALE, losses = 1.0, []", "SCALE = 1.0\nlosses = []")
    )
    method = find_method(f"{tmp_path}/mine.py:Mine")
    first = key(method)
    method.observe.__globals__["losses"].append(0)
    assert key(method) == first
    method.observe.__globals__["SCALE"] = 2.0
    assert key(method) != first


def test_a_class_and_a_network_have_one_key_in_a_script_and_in_a_notebook(tmp_path):
    program = CELL + (
        "import torch\nfrom clnb.experiment.setup import Setup\ntorch.manual_seed(0)\n"
        "net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 4))\n"
        "code = Setup.resolve(Mine, 'split_digits', 0, {'backbone': net}).identity('')['code']\n"
    )
    (script := tmp_path / "script.py").write_text(program + "print(code)")
    there = subprocess.check_output([sys.executable, script], text=True)
    assert there.strip() == from_cell(program).observe.__globals__["code"]


def test_a_module_is_known_by_its_layers_its_weights_and_what_is_frozen():
    def network(activation=nn.ReLU, seed=0, trains=True):
        torch.manual_seed(seed)
        return nn.Sequential(nn.Flatten(), nn.Linear(784, 4).requires_grad_(trains), activation())

    others = [network(nn.Tanh), network(seed=1), network(trains=False), hooked := network()]
    hooked[1].register_forward_hook(lambda layer, inputs, output: 2 * output)
    assert len({key(backbone=net) for net in [network(), network(), *others]}) == 5


def test_a_function_is_known_by_its_arguments_and_not_by_chance():
    def make(width):
        return nn.Sequential(nn.Flatten(), nn.Linear(784, width))

    makers = [
        partial(make, 4),
        partial(make, 4),
        partial(make, 5),
        lambda: make(6),
        lambda: make(7),
    ]
    assert len({key(backbone=maker) for maker in makers}) == 4


def test_a_files_network_is_known_by_its_text_its_imports_and_the_weights_it_loads(tmp_path):
    weights, path = tmp_path / "w.safetensors", f"{tmp_path}/net.py:make"
    loaded = f"nn.Embedding.from_pretrained(load_file({str(weights)!r})['w'])"
    (tmp_path / "sizes.py").write_text("from safetensors.torch import load_file\nWIDTH = 4\n")
    keys = []
    for body in ("nn.Linear(4, WIDTH)", "nn.Linear(5, WIDTH)", loaded, loaded):
        (tmp_path / "net.py").write_text(NET.format(body))
        save_file({"w": torch.full((2, 2), float(len(keys)))}, weights)
        keys.append(key(backbone=path))
    (tmp_path / "sizes.py").write_text("from safetensors.torch import load_file\nWIDTH = 400\n")
    assert len({*keys, key(backbone=path)}) == 5
    assert key(backbone=path) == key(backbone=path)
    del sys.modules["sizes"]


def test_a_checkpoint_refuses_another_network_of_the_same_class(tmp_path):
    run = partial(clnb.run, "er", tiny(), progress=False, checkpoint=tmp_path)
    first = small_cnn()
    assert run(backbone=first).matrix == run(backbone=first).matrix
    with pytest.raises(clnb.InputError, match="network or its weights"):
        run(backbone=small_cnn())


def test_a_loaded_benchmark_under_another_seed_is_another_run_with_its_own_command():
    run = partial(clnb.run, "finetune", seed=1, progress=False, tasks=2, fraction=0.1)
    loaded, named = run(clnb.load_benchmark("permuted_digits")), run("permuted_digits")
    assert run_key(loaded.record) != run_key(named.record) and loaded.matrix != named.matrix
    assert loaded.record["changed"]["data_seed"] == 0
    again = run("permuted_digits", data_seed=0)
    assert (run_key(again.record), again.matrix) == (run_key(loaded.record), loaded.matrix)


def test_a_benchmark_that_no_seed_changes_has_one_key():
    assert key(benchmark=clnb.load_benchmark("split_digits"), seed=1) == key(seed=1)
    assert key(benchmark="permuted_digits", seed=1, data_seed=1) == key("er", "permuted_digits", 1)


def test_the_rules_of_a_users_benchmark_are_part_of_the_key():
    plain, shifted = tiny(), tiny()
    shifted.protocol = replace(plain.protocol, augmentation=Augmentation(shift=1))
    assert key(benchmark=plain) == key(benchmark=tiny()) != key(benchmark=shifted)
    assert key(benchmark=tiny(epochs=2)) != key(benchmark=plain, epochs=2)  # only one is one-pass


def test_scoring_at_the_ends_gives_the_same_acc_and_la():
    whole, ends = (clnb.run("er", tiny(), progress=False, scoring=s) for s in ("all", "ends"))
    assert (ends.acc, ends.la, ends.fm) == (whole.acc, whole.la, None)
    assert ends.matrix[1] == [None, whole.matrix[1][1], None]


def test_capture_makes_no_other_run():
    plain, captured = (Setup.resolve("er", "split_digits", 0, s) for s in ({}, {"capture": True}))
    assert run_key(captured.identity("data")) == run_key(plain.identity("data"))
    assert captured.changed == {} and captured.runtime_settings == {"capture": True}
