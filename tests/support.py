"""Small real data and comparisons that many tests share."""

import atexit
import shutil
import tempfile
from functools import cache

import torch
import torch.nn.functional as F
from safetensors.torch import save_model
from torch import nn

import clnb
from clnb.data.mnist import digits

PAIRS = ((0, 1), (2, 3), (4, 5))


@cache
def small_digits(per_class=12, side=8):
    """Training and test lists of `(image, label)`: shipped digits, shrunk to be quick."""

    def shrink(samples):
        rows = torch.cat([(samples.labels == d).nonzero()[:per_class, 0] for d in range(10)])
        images = F.adaptive_avg_pool2d(samples.images[rows].float(), side).to(torch.uint8)
        return list(zip(images, samples.labels[rows].tolist(), strict=True))

    return shrink(digits().train), shrink(digits().test)


def tiny(tasks=PAIRS, per_class=12, side=8, **defaults):
    """A benchmark of 24 images a task, at 8×8."""
    return clnb.Benchmark.from_dataset(*small_digits(per_class, side), tasks, **defaults)


def blobs(labels, count=10, shape=(1, 8, 8), seed=0):
    """Rows of well separated classes. A label has the same centre in every call."""
    noise, rows = torch.Generator().manual_seed(seed), []
    for label in labels:
        own = torch.Generator().manual_seed(sum(map(ord, str(label))))
        centre = torch.rand(shape, generator=own)
        rows += [
            (0.8 * centre + 0.2 * torch.rand(shape, generator=noise), label) for _ in range(count)
        ]
    return rows


def small_cnn():
    """A backbone of a few hundred weights."""
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 8, 3))


def trained(method, bench, tasks=None, **settings):
    """A learner that has learned the first `tasks` tasks, or all of them."""
    learner = clnb.learners.find_method(method)(bench, **settings)
    for task in list(bench)[:tasks]:
        learner.learn(task)
    return learner


def begun(method, bench, task=1, **settings):
    """A learner that has learned the tasks before `task` and begun it, and that task's batches."""
    learner = trained(method, bench, task, **settings)
    learner.grow(bench[task].spec)
    learner.begin_task(bench[task])
    return learner, list(bench[task])


def snapshot(module):
    """A copy of every tensor in a module's state."""
    return {k: v.clone() for k, v in module.state_dict().items() if isinstance(v, torch.Tensor)}


def changed(before, module):
    """The names of the tensors in `before` that are no longer the same, bit for bit."""
    now = snapshot(module)
    return {k for k, v in before.items() if k not in now or not torch.equal(v, now[k])}


def scores(learner, bench, task):
    """A learner's scores on one task's test images."""
    with clnb.models.evaluating(learner):
        return learner.scores(clnb.data.to_float(bench.test(task).images), task)


def check_old_scores_stay(learner, bench, folder):
    """Learn each task, save and load: no task's scores may ever change. Returns the learner."""
    first_seen = []
    for task in bench:
        learner.learn(task)
        first_seen.append(scores(learner, bench, task.index))
        clnb.save(learner, folder / "saved")
        learner = clnb.load(folder / "saved", device="cpu")
    for task, logits in enumerate(first_seen):
        assert logits.std(0).min() > 0
        assert torch.equal(scores(learner, bench, task), logits)
    return learner


@cache
def tiny_transformer():
    """The settings of a random transformer of three small blocks, which needs no download."""
    import timm

    @timm.models.register_model
    def tiny_test_transformer(pretrained=False, **options):
        shape = {"patch_size": 4, "embed_dim": 32, "depth": 3, "num_heads": 2}
        create = timm.models.vision_transformer._create_vision_transformer
        return create("test_vit", pretrained, **shape | options)

    timm.models._registry._model_pretrained_cfgs["tiny_test_transformer"] = (
        timm.models.get_pretrained_cfg("test_vit")
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = tiny_test_transformer(img_size=8, num_classes=0)
        for weight in network.parameters():  # larger than timm's, so that images differ
            weight.data *= 5 if weight.ndim > 1 else 1
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    save_model(network, file := f"{folder}/tiny.safetensors")
    return {"backbone": "tiny_test_transformer", "backbone_weights": file, "image_size": 8}


def needs(method):
    """What a method needs to run on a tiny benchmark, and to be quick there."""
    return {
        "l2p": lambda: tiny_transformer() | {"lr": 0.02},
        "dualnet": lambda: {"backbone": "resnet18_slim", "stem": "maxpool", "slow_updates": 1},
        "mose": lambda: {"backbone": "resnet18_slim", "stem": "maxpool", "replay_batch": 4},
        "gdumb": lambda: {"passes": 4},
        "anacp": lambda: {"backbone": "mlp", "units": 200, "ridge": 1, "drawn": 30},
        "ncm": lambda: {"backbone": "mlp"},
        "slda": lambda: {"backbone": "mlp"},
        "ranpac": lambda: {"backbone": "mlp", "units": 200},
    }.get(method, dict)()
