"""Sizes, limits, and files that are damaged or cannot be written."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import clnb
from clnb import InputError, summaries
from clnb.cli import main
from clnb.experiment.records import read_record, record_path
from tests.support import blobs, tiny, trained

QUICK = ["run", "er", "permuted_digits", "--set", "tasks=1", "--set", "fraction=0.02"]


class Largest(TorchDispatchMode):
    values = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.values = max(self.values, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize("method", ["er", "icarl_task"])
@pytest.mark.parametrize("classes", [100, 1000])
def test_no_tensor_grows_faster_than_the_classes(method, classes):
    rows = blobs(range(2 * classes), 1, (1, 2, 2))
    bench = clnb.Benchmark.from_dataset(rows, rows[:200] + rows[-200:], 2, batch_size=200)
    learner = trained(method, bench, memory=classes, updates=1)
    with Largest() as largest:
        learner.observe(next(iter(bench[1])))
        clnb.evaluate(learner, bench)
    assert largest.values <= 256 * 256 + 600 * classes


def test_wide_heads_give_each_sample_its_own_tasks_logits():
    heads, features, tasks = clnb.models.Heads(4), torch.randn(3, 4), torch.tensor([1, 0, 1])
    heads.grow(40)
    heads.grow(40)
    expected = torch.einsum("bcw,bw->bc", heads.weight[tasks], features) + heads.bias[tasks]
    torch.testing.assert_close(heads(features, tasks), expected)


@pytest.mark.parametrize("method", ["er", "derpp", "icarl"])
def test_a_memory_holds_bytes_only_for_what_it_has_seen(method):
    small, large = (clnb.run(method, tiny(), memory=m, progress=False) for m in (24, 50_000))
    assert small.record["stored_bytes"] == large.record["stored_bytes"]
    assert max(b.untyped_storage().nbytes() for b in large.learner.buffers()) <= 2 * 72 * 64 + 6144


@pytest.mark.parametrize(
    "setting", ["memory = 1000000000", "embedding = 1000000000", "epochs = 1000000", "lr = 1e40"]
)
def test_a_setting_past_its_limit_is_refused_in_a_dry_run(setting, tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text(f'[[run]]\nnotebook = "svhn"\nmethods = ["ctn"]\nsettings = {{ {setting} }}')
    with pytest.raises(InputError, match="the limit is"):
        clnb.reproduce(plan, tmp_path, dry_run=True)


def test_a_dry_run_notices_a_missing_backbone_file(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text(
        '[[run]]\nnotebook = "svhn"\nmethods = ["er"]\nsettings.backbone = "no.py:make"'
    )
    with pytest.raises(InputError, match="no.py"):
        clnb.reproduce(plan, tmp_path, dry_run=True)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert main([*QUICK, "--out", "~/r.json", "--checkpoint", "~/c"]) == 0
    clnb.save(clnb.load("~/c/task.safetensors"), "~/saved")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "r.json", "saved"]


def test_the_records_of_a_name_that_starts_with_a_sign_load(tmp_path):
    result = clnb.run("er", tiny(name="(v2) data"), progress=False)
    for folder in (tmp_path, tmp_path / "_old"):
        result.save(record_path(folder, result.record))
    assert clnb.report.load(tmp_path) == [result.record]


def test_a_damaged_checkpoint_is_refused_by_name(tmp_path):
    clnb.run("er", tiny(), checkpoint=tmp_path, progress=False)
    whole = (file := tmp_path / "task.safetensors").read_bytes()
    file.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    with pytest.raises(InputError, match="task.safetensors: it is damaged"):
        clnb.run("er", tiny(), checkpoint=tmp_path)


@pytest.mark.parametrize("fault", [{"acc": 1.0}, {"fm": 99.0}, {"cpu_seconds": "long"}])
def test_a_record_that_contradicts_itself_is_refused(fault, tmp_path):
    sound = json.loads((Path(__file__).parents[1] / "formats/record_1.json").read_text())
    (tmp_path / "r.json").write_text(json.dumps(sound | fault))
    with pytest.raises(InputError, match=f"r.json: .*{next(iter(fault))}"):
        read_record(tmp_path / "r.json")


def test_a_full_disk_names_the_file_and_is_a_failure(tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert main([*QUICK, "--out", str(tmp_path / "r.json")]) == 1
    assert "r.json" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_the_command_is_listening_for_ctrl_c_before_pytorch_loads():
    program = """
import sys
class Interrupt:
    def find_spec(self, name, *_):
        if name == "torch":
            raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupt())
from clnb.cli import main
sys.exit(main(["list"]) or main(["run", "er", "split_digits"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "clnb: interrupted\n") and "ctn" in done.stdout


def test_the_list_is_of_the_real_methods_and_benchmarks():
    real = {name: m.__doc__.partition("\n")[0] for name, m in clnb.learners.methods().items()}
    assert summaries.methods() == real
    assert list(summaries.BENCHMARKS) == list(clnb.data.BENCHMARKS)


def test_threads_sleep_while_they_wait_whichever_is_imported_first():
    without = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}

    def printed(program):
        return subprocess.check_output([sys.executable, "-c", program], env=without, text=True)

    assert printed("import clnb, os; print(os.environ['OMP_WAIT_POLICY'])") == "passive\n"
    late = "import torch, threading, clnb; torch.set_num_threads(2); clnb.runtime.Runtime.choose()"
    assert printed(f"{late}; print(threading.active_count(), torch.get_num_threads())") == "2 2\n"
