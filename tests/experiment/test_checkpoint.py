import os
import random
import signal
import time
from functools import cache
from pathlib import Path

import pytest
import torch
from torch import nn

import clnb
from clnb.experiment import checkpoint
from clnb.experiment.checkpoint import Checkpoint, Progress
from clnb.experiment.setup import Setup
from clnb.experiment.storage import read_state
from tests.experiment.support import forked
from tests.support import begun, changed, snapshot, tiny


def small_cnn():
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 8, 3), nn.Dropout(0.1)]
    return nn.Sequential(*layers)


SETTINGS = {"backbone": small_cnn, "momentum": 0.9, "lr": 0.01, "milestones": [0.5]}


@cache
def bench():
    return tiny(per_class=6, epochs=3)


def run(method="er", folder=None, **more):
    settings = {"device": "cpu", "progress": False} | SETTINGS | more
    return clnb.run(method, bench(), checkpoint=folder, **settings)


def saved(folder):
    """The tasks and epochs that a checkpoint holds."""
    abouts = [read_state(file)[1] for file in folder.glob("*.safetensors")]
    return max(((a["progress"]["tasks"], a.get("epochs_done", 0)) for a in abouts), default=(0, 0))


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def run_until_a_moment(method, folder, seconds):
    signal.signal(signal.SIGPROF, die)
    signal.setitimer(signal.ITIMER_PROF, seconds)  # CPU time, so that a busy machine does as well
    run(method, folder)


def run_until_a_write(method, folder, writes, share):
    write, count = Path.write_bytes, iter(range(writes))

    def torn(path, data):
        if next(count, None) is None:
            write(path, data[: int(share * len(data))])
            die()
        write(path, data)

    Path.write_bytes = torn
    run(method, folder)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("method", ["ctn", "ccll"])
def test_random_kills_lose_nothing(method, tmp_path, monkeypatch):
    """Twenty kills or more: for each method, six at random moments and four within writes."""
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_EPOCH_SAVES", 0)
    unbroken, rng = run(method), random.Random(0)
    started = time.process_time()
    run(method, tmp_path / "timed")
    seconds = time.process_time() - started
    kills, reached = {run_until_a_moment: 0, run_until_a_write: 0}, set()
    while kills[run_until_a_moment] < 6 or kills[run_until_a_write] < 4:
        folder = tmp_path / f"after-{sum(kills.values())}"
        folder.mkdir(exist_ok=True)
        while (before := saved(folder)) < (3, 0):
            until, *when = rng.choice(
                [
                    (run_until_a_moment, rng.uniform(0.01, 0.5) * seconds),
                    (run_until_a_write, rng.randrange(3), rng.random()),
                ]
            )
            process = forked(until, method, folder, *when)
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            assert saved(folder) >= before
            kills[until] += process.exitcode != 0
            reached.add(saved(folder))
        resumed = run(method, folder)
        assert resumed.matrix == unbroken.matrix
        assert resumed.record["train_flops"] == unbroken.record["train_flops"]
        assert not changed(snapshot(unbroken.learner), resumed.learner)
        assert not list(folder.glob("*.partial"))
    assert any(epochs for _, epochs in reached), "no kill fell within a task"


def test_momentum_comes_back_in_the_layout_of_its_weight(tmp_path, monkeypatch):
    """In another layout, the optimiser takes other kernels, which may round differently."""
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_EPOCH_SAVES", 0)
    (first, batches), (second, _) = (begun("finetune", bench(), 0, **SETTINGS) for _ in range(2))
    first.observe(batches[0])
    Checkpoint(tmp_path, Setup.resolve("er", tiny())).save_epoch(first, Progress(), 1)
    assert Checkpoint(tmp_path, Setup.resolve("er", tiny())).resume_epochs(second, Progress()) == 1
    for old, new in zip(first.parameters(), second.parameters(), strict=True):
        before = first.optimizer.state[old]["momentum_buffer"]
        after = second.optimizer.state[new]["momentum_buffer"]
        assert torch.equal(before, after)
        assert after.stride() == new.stride()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    run(folder=folder, tasks=1)
    return folder


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"lr": 0.02}, "lr=0.01, not 0.02"),
        ({"seed": 1}, "seed=0, not 1"),
        ({"method": "finetune"}, "method=er, not finetune"),
        ({"tasks": 2}, "tasks=1, not 2"),
    ],
)
def test_another_runs_checkpoint_is_refused_by_name_and_kept(finished, other, named):
    before = (finished / "task.safetensors").read_bytes()
    with pytest.raises(clnb.InputError, match=named):
        run(folder=finished, **{"tasks": 1} | other)
    assert (finished / "task.safetensors").read_bytes() == before


def test_a_damaged_checkpoint_is_named_with_the_way_out(finished, tmp_path):
    whole = (finished / "task.safetensors").read_bytes()
    (tmp_path / "task.safetensors").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(clnb.InputError, match="task.safetensors.*Delete"):
        run(folder=tmp_path, tasks=1)


def test_a_checkpoint_serves_one_run_at_a_time(tmp_path):
    with (
        Checkpoint(tmp_path, Setup.resolve("er", tiny())).held(),
        pytest.raises(clnb.InputError, match="Another run"),
    ):
        run(folder=tmp_path)


def test_a_run_resumes_with_the_threads_that_it_began_with(finished):
    torch.set_num_threads(2)
    try:
        assert run(folder=finished, tasks=1).record["runtime"]["threads"] == 1
    finally:
        torch.set_num_threads(1)
