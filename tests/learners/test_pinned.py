"""A short run of every method, pinned. An unintended change of numbers fails here.

After an intended one, raise the method's revision or add a setting, then write its pin again:
`python -m tests.learners.test_pinned NAME`.
"""

import json
import sys
from functools import cache
from pathlib import Path

import pytest
import torch

import clnb
from clnb import upgrade
from tests.support import needs, scores

PINS = Path(__file__).with_name("pinned.json")
METHODS = clnb.learners.methods()
QUICK = {"trials": 2, "trial_epochs": 1, "memory": 20}
CASES = {name: (name, 2, {}) for name in METHODS} | {
    "ccll": ("ccll", 2, {"backbone": "lenet_bn"}),
    "ccll, random start": ("ccll", 2, {"backbone": "lenet", "module_init": "random"}),
    "ccll_plus": ("ccll_plus", 2, {"backbone": "lenet"}),
    "ctn, one pass, one head": ("ctn", 1, {"shared_head": True}),
    "er, one pass, one head": ("er", 1, {"shared_head": True}),
    "er, ResNet": ("er", 1, {"backbone": "resnet18_slim", "updates": 1, "lr": 1e-4}),
    "lwf, all classes": ("lwf", 2, {"scenario": "class"}),
    "rpsnet": ("rpsnet", 1, {"lr": 1e-5}),
    "dualnet": ("dualnet", 1, {"lr": 1e-4, "slow_lr": 3e-6, "updates": 1}),
    "mose": ("mose", 1, {"optimiser": "sgd", "lr": 1e-6}),
    "dgr": ("dgr", 2, {"soft_labels": False, "lr": 0.03}),
    "eft": ("eft", 2, {"backbone": "lenet"}),
    "l2p": ("l2p", 2, {"gentle": False}),
    "l2p, gentle": ("l2p", 2, {}),
    "slda": ("slda", 2, {"shrinkage": 1e-4}),
    "slda, own shrinkage": ("slda", 2, {}),
    "derpp": ("derpp", 2, {"memory": 5}),
    "mer": ("mer", 2, {"memory": 5}),
    "ctn_plus, Adam": ("ctn_plus", 1, {"optimiser": "adam", "lr": 1e-4, "momentum": 0.9}),
}


@cache
def blobs(epochs):
    """Smooth random images, so that no tie in a pooling layer turns on the last bit."""
    generator = torch.Generator().manual_seed(0)
    centres = torch.rand(6, 1, 8, 8, generator=generator)

    def draw(count):
        noise = torch.rand(6, count, 1, 8, 8, generator=generator)
        return [((centres[c] + image) / 2, c) for c in range(6) for image in noise[c]]

    return clnb.Benchmark.from_dataset(draw(10), draw(2), 3, epochs=epochs)


def measure(case):
    name, epochs, settings = CASES[case]
    quick = {n: value for n, value in QUICK.items() if hasattr(METHODS[name], n)}
    bench = blobs(epochs)
    result = clnb.run(name, bench, device="cpu", progress=False, **quick | needs(name) | settings)
    answers = torch.cat([scores(result.learner, bench, task)[1:3].flatten() for task in range(3)])
    revision = upgrade.REVISIONS.get(METHODS[name].__name__, 1)
    return {"revision": revision, "scores": [round(a, 6) for a in answers.tolist()]}


@pytest.mark.parametrize("case", sorted(CASES))
def test_a_short_run_gives_its_pinned_scores(case):
    pinned, found = json.loads(PINS.read_text())[case], measure(case)
    assert found["revision"] == pinned["revision"]
    assert found["scores"] == pytest.approx(pinned["scores"], rel=1e-3, abs=2e-4)


if __name__ == "__main__":
    pins = json.loads(PINS.read_text()) | {case: measure(case) for case in sys.argv[1:]}
    lines = (f" {json.dumps(case)}: {json.dumps(pin)}" for case, pin in sorted(pins.items()))
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
