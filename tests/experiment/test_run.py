import json
import re
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import clnb
from clnb.experiment.records import read_record
from clnb.experiment.setup import Setup
from tests.support import blobs, scores, small_digits, tiny


class Mine(clnb.Learner):
    gain: float = 1.0

    def observe(self, batch):
        return self.step(self.gain * F.cross_entropy(self(batch.x, batch.tasks), batch.y))


def test_a_record_describes_its_run(tmp_path):
    result = clnb.run(Mine, tiny(), seed=3, gain=2, tasks=2)
    result.save(tmp_path / "record.json")
    record = read_record(tmp_path / "record.json")
    assert record == json.loads(json.dumps(result.record))
    assert (record["method"], record["seed"], record["scale"]) == ("Mine", 3, "reduced")
    assert record["changed"] == {"gain": 2, "tasks": 2} and record["settings"]["lr"] == 0.03
    assert record["matrix"][0][1] is None and record["acc"] == sum(record["matrix"][1]) / 2
    assert record["stored_bytes"] == 4 * record["parameters"]


@pytest.mark.parametrize(
    ("benchmark", "settings", "scale"),
    [
        ("split_cifar100", {"memory": 25}, "paper"),
        ("split_cifar100", {"tasks": 17}, "paper"),
        ("split_cifar100", {"fraction": 0.1}, "reduced"),
        ("split_cifar100", {"backbone": "mlp"}, "reduced"),
        ("split_cifar100", {"tuning": True}, "tuning"),
        ("cifar100_10", {"backbone": "lenet", "epochs": 100}, "paper"),
        ("cifar100_10", {"backbone": "lenet", "epochs": 150}, "reduced"),
        ("permuted_digits", {}, "reduced"),
    ],
)
def test_the_scale_is_worked_out(benchmark, settings, scale):
    assert Setup.resolve("er", benchmark, 0, settings).scale == scale


def test_the_schedule_scales_with_the_epochs():
    bench = tiny(epochs=6)
    learner = Mine(bench, lr=1, milestones=[1 / 3, 2 / 3], decay=0.5)
    learner.grow(bench[0].spec)
    learner.begin_task(bench[0])
    rates = [
        learner.begin_epoch(bench[0], e) or learner.optimizer.param_groups[0]["lr"]
        for e in range(6)
    ]
    assert rates == [1, 1, 0.5, 0.5, 0.25, 0.25]


def test_a_loop_written_by_hand_is_the_run():
    bench, rows = tiny(), []
    learner = clnb.learners.CTN(bench)
    for task in bench:
        learner.grow(task.spec)
        learner.begin_task(task)
        for batch in task:
            learner.observe(batch)
        learner.end_task(task)
        rows.append(clnb.evaluate(learner, bench))
    assert rows == [
        row[: i + 1] for i, row in enumerate(clnb.run("ctn", bench, device="cpu").matrix)
    ]


def test_a_plain_module_can_be_evaluated():
    always_first = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
    always_first[1].bias.data = torch.tensor([1e3, 0])
    assert clnb.evaluate(always_first, tiny()) == [50, 50, 50]


def test_methods_with_one_seed_are_paired():
    def start_and_stream(method):
        learner = clnb.learners.find_method(method)(tiny())
        learner.grow(tiny()[0].spec)
        return [*learner.net.parameters(), next(iter(tiny()[0])).x]

    assert all(map(torch.equal, start_and_stream("ctn"), start_and_stream("finetune")))


def test_a_run_hands_back_the_callers_random_state():
    before = torch.get_rng_state()
    clnb.run("er", tiny())
    assert torch.equal(torch.get_rng_state(), before)


def test_a_second_look_at_an_online_task_must_be_declared():
    class Peeks(Mine):
        def end_task(self, task):
            self.fit(task)

    class Declares(Peeks):
        revisits = True

    with pytest.raises(clnb.InputError, match="each batch once"):
        clnb.run(Peeks, tiny())
    assert clnb.run(Declares, tiny()).record["revisits"]


def test_a_nan_loss_names_the_task_and_the_step():
    class Breaks(Mine):
        def observe(self, batch):
            self.gain = float("nan") if len(self.specs) == 2 and len(batch) > 10 else 1.0
            return super().observe(batch)

    with pytest.raises(clnb.Diverged, match=r"task 1, step 1\. Lower lr"):
        clnb.run(Breaks, tiny())


def test_a_tensor_outside_the_state_is_refused(tmp_path):
    class Hides(Mine):
        def end_task(self, task):
            self.anchors = [p.detach().clone() for p in self.parameters()]

    with pytest.raises(clnb.InputError, match="anchors would be lost"):
        clnb.run(Hides, tiny(), checkpoint=tmp_path)


def test_a_loaded_learner_goes_on_to_new_classes_in_a_new_process(tmp_path):
    train, test = ([(x, "abcdefghij"[y]) for x, y in split] for split in small_digits())
    bench = clnb.Benchmark.from_dataset(train, test, [["a", "b"], ["c", "d"]], epochs=15)
    clnb.save(clnb.run("er", bench, tasks=1, device="cpu").learner, tmp_path / "learner")
    program = f"""
import sys, clnb
from tests.support import small_digits
train, test = ([(x, "abcdefghij"[y]) for x, y in split] for split in small_digits())
bench = clnb.Benchmark.from_dataset(train, test, [["a", "b"], ["c", "d"]], epochs=15)
learner = clnb.load({str(tmp_path / "learner")!r}, device="cpu")
learner.learn(bench[1])
clnb.save(learner, {str(tmp_path / "learner")!r})
print(*sorted(set(learner.predict(bench.test(1).images, task=1))))
print(*{{"matplotlib", "seaborn", "IPython", "papermill", "timm"}} & set(sys.modules))
"""
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert printed.stdout == "c d\n\n"
    loaded, unbroken = (
        clnb.load(tmp_path / "learner", device="cpu"),
        clnb.run("er", bench, device="cpu").learner,
    )
    assert all(torch.equal(scores(loaded, bench, t), scores(unbroken, bench, t)) for t in (0, 1))


def test_a_file_that_is_not_a_learner_is_refused(tmp_path):
    torch.save({"weights": torch.ones(1)}, tmp_path / "pickle.pt")
    with pytest.raises(clnb.InputError, match="Cannot read"):
        clnb.load(tmp_path / "pickle.pt")


def test_the_progress_bar_is_as_slow_as_a_plans_worker_asks(monkeypatch, capsys):
    lines = {}
    for pause in ("0", "3600"):
        monkeypatch.setenv("TQDM_MININTERVAL", pause)
        clnb.run("finetune", "permuted_digits", tasks=1, fraction=0.2, progress=True)
        lines[pause] = capsys.readouterr().err.count("finetune on")
    assert lines["3600"] <= 3 < lines["0"]


def test_the_progress_bar_counts_each_task_at_its_own_length(monkeypatch, capsys):
    monkeypatch.setenv("TQDM_MININTERVAL", "0")
    tasks = [(blobs([0, 1], count), blobs([0, 1])) for count in (50, 10, 20)]
    clnb.run("finetune", clnb.Benchmark.from_tasks(tasks), batch_size=10, progress=True)
    shown = re.findall(r"(\d+)/(\d+) \[", capsys.readouterr().err)
    assert {total for _, total in shown} == {"16"}
    assert [int(done) for done, _ in shown] == sorted(int(done) for done, _ in shown)
