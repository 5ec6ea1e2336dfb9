"""A user's network is treated as they made it, and the mistakes in a method are explained."""

import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import clnb
from clnb import InputError
from clnb.learners import Finetune
from clnb.memories import Herding, Reservoir, Ring
from tests.support import changed, scores, snapshot, tiny, trained

METHODS = {name: m for name, m in clnb.learners.methods().items() if not m.backbones}
del METHODS["l2p"]  # it takes only a pretrained transformer


def network(frozen):
    torch.manual_seed(0)
    early = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()]
    net = nn.Sequential(nn.Sequential(*early), nn.Linear(144, 16), nn.ReLU())
    (net if frozen == "all" else net[0]).requires_grad_(False)
    return net


@pytest.mark.parametrize("frozen", ["all", "early"])
@pytest.mark.parametrize("method", sorted(METHODS))
def test_what_was_frozen_stays_with_its_statistics(method, frozen):
    net, bench = network(frozen), tiny([(0, 1), (2, 3)], epochs=2, weight_decay=0.01)
    if METHODS[method].replaces_weights:
        with pytest.raises(InputError, match="frozen"):
            clnb.run(method, bench, backbone=net)
        return
    learner = clnb.run(method, bench, progress=False, backbone=net).learner
    for name, original in list(net.named_modules()):
        if getattr(original, "weight", None) is not None and not original.weight.requires_grad:
            # CCLL has a norm a task, and a correction wraps its layer.
            place = re.compile(rf"stages\.0\.{name}(\.conv|\.dense|\.\d)?$")
            copies = [
                m for n, m in learner.named_modules() if place.search(n) and hasattr(m, "weight")
            ]
            assert copies and not any(changed(snapshot(original), copy) for copy in copies)


def test_a_layer_left_in_evaluation_mode_stays_in_it():
    net = network("early").requires_grad_(True)
    net[0][1].eval()
    learned = trained("er", tiny(), backbone=net).net.backbone.stages[0]
    assert changed(snapshot(net[0][1]), learned[0][1]) == {"weight", "bias"}


class Apply(nn.Module):
    def __init__(self, function, *layers, **attributes):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        vars(self).update(attributes)

    def forward(self, x):
        return self.function(self, x)


@pytest.mark.parametrize(
    ("backbone", "cause"),
    [
        (
            Apply(lambda m, x: m.layers[0](x).permute(0, 2, 3, 1), nn.Conv2d(1, 16, 3)),
            "second axis",
        ),
        (nn.Linear(8, 16), "averaged down to 1"),
        (Apply(lambda m, x: x.view(-1, 32)), r"gives \[6, 32\]"),
        (Apply(lambda m, x: m.layers[0](x[:, 0])[0][:, -1], nn.GRU(8, 4)), "batch_first"),
        (Apply(lambda m, x: m.listed[0](x.flatten(1)), listed=[nn.Linear(64, 4)]), "nn.ModuleList"),
        (Apply(lambda m, x: x.flatten(1) * m.w, w=torch.ones(64, requires_grad=True)), "Parameter"),
    ],
)
def test_a_network_that_would_be_misread_is_refused_before_training(backbone, cause):
    with pytest.raises(InputError, match=cause):
        Finetune(tiny(), backbone=backbone)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Apply(lambda m, x: m.layers[0](x).view(len(x), -1), nn.Conv2d(1, 4, 3)),
        lambda: Apply(lambda m, x: m.layers[0](x - m.mean), nn.Conv2d(1, 4, 3), mean=torch.ones(1)),
        lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(8), nn.Dropout()),
    ],
)
def test_an_ordinary_network_trains_and_is_saved(make, tmp_path):
    bench = tiny(backbone=make)
    learner = clnb.run("er", bench, progress=False, checkpoint=tmp_path / "run").learner
    clnb.save(learner, tmp_path / "saved")
    loaded = clnb.load(tmp_path / "saved", backbone=make)
    assert torch.equal(scores(loaded, bench, 2), scores(learner, bench, 2))


def test_the_module_that_a_function_returns_is_not_trained_in_place():
    net = network("early")
    before = snapshot(net)
    trained("er", tiny(), backbone=lambda: net)
    assert not changed(before, net)


def test_bfloat16_is_refused_where_pytorchs_gradient_is_wrong():
    with pytest.raises(InputError, match="one pixel"):
        clnb.run(
            "er", tiny(side=16), backbone="resnet18_slim", stem="imagenet", precision="bfloat16"
        )


def test_an_optimiser_from_before_the_heads_says_why_it_cannot_train_them():
    class Stale(clnb.Learner):
        def build(self):
            super().build()
            self.adam = torch.optim.Adam(self.parameters())

        def observe(self, batch):
            F.cross_entropy(self(batch.x, batch.tasks), batch.y).backward()
            self.adam.step()

    class Replaced(Finetune):
        def build(self):
            super().build()
            self.optimizer = torch.optim.Adam(self.parameters())

    with pytest.raises(InputError, match="begin_task"):
        trained(Stale, tiny())
    with pytest.raises(InputError, match="make_optimizer"):
        trained(Replaced, tiny())


@pytest.mark.parametrize("kind", [Ring, Reservoir, Herding])
def test_a_memory_that_never_grew_says_so(kind):
    memory, batch = kind(5, None), next(iter(tiny()[0]))
    with pytest.raises(InputError, match=r"grow\(\)"):
        memory.select([batch], None) if kind is Herding else memory.add(batch)


@pytest.mark.parametrize(
    ("body", "settings", "cause"),
    [
        (
            "memory: int = 5\ndef build(s): s.memory = Ring(5, s.rng)",
            {},
            "self.memory is a setting",
        ),
        ("def build(s): s.backbone = s.make_backbone()", {}, "self.backbone is a setting"),
        ("step: int = 1", {}, "setting named step"),
        ("def schedule(s): pass", {}, "Mine.schedule is a function"),
        ("epochs: int = 3", {}, "epochs, which is the run's own"),
        ("optimiser: str = 'lion'", {}, "optimiser 'lion'"),
        ("rng: int = 1", {}, "setting named rng"),
        ("defaults = {'online': {'lrr': 1}}", {}, "Mine.defaults: 'lrr'. Did you mean 'lr'"),
        ("defaults = {'online': {'epochs': 2}}", {}, "the benchmark's"),
        ("defaults = {'lr': 0.1}", {}, "under a benchmark"),
        ("temperature = 0.1", {"temperature": 1}, "annotate it: `temperature: float = 0.1`"),
        ("pass", {}, "needs an observe"),
    ],
)
def test_a_mistake_in_a_class_is_explained(body, settings, cause):
    scope = {"__name__": "__main__", "clnb": clnb, "Ring": Ring}
    exec("class Mine(clnb.Learner):\n " + body.replace("\n", "\n "), scope)
    with pytest.raises(InputError, match=cause):
        clnb.run(scope["Mine"], tiny(), progress=False, **settings)
