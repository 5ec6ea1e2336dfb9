"""Runs on a pretrained network: its cache, its files, and the methods that build on it."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

import clnb
from clnb import InputError
from clnb.experiment.setup import Setup
from clnb.files import cache_folder
from clnb.metrics import FlopCounter
from clnb.models import evaluating
from clnb.models.backbones import is_pretrained
from clnb.models.pretrained_backbone import PretrainedBackbone
from tests.support import blobs, changed, scores, snapshot, tiny, tiny_transformer, trained


def run(method, bench=None, **settings):
    return clnb.run(method, bench or tiny(), progress=False, **tiny_transformer() | settings)


def all_at_once(learner, bench):
    """The training features and labels, the test features, and the learner's logits for those."""
    x, y = (torch.cat([getattr(t.data, n) for t in bench]) for n in ("images", "labels"))
    test = torch.cat([bench.test(task).images for task in range(3)]) / 255
    with evaluating(learner):
        features = [learner.net.backbone(images).double() for images in (x / 255, test)]
        return features[0], y, features[1], learner(test, None).double()


@pytest.mark.parametrize("boundaries", [True, False])
def test_slda_is_lda_on_all_the_data(boundaries):
    bench = tiny(per_class=30).configure(scenario="class")
    learner = run("slda", bench, shrinkage=0.01, boundaries=boundaries).learner
    f, y, test, logits = all_at_once(learner, bench)
    means = torch.stack([f[y == c].mean(0) for c in range(6)])
    within = f - means[y]
    weight = means @ (0.99 * within.T @ within / len(f) + 0.01 * torch.eye(32)).inverse()
    wanted = test @ weight.T - (weight * means).sum(1) / 2
    order = [label for spec in learner.specs for label in spec.labels]
    torch.testing.assert_close(logits, wanted[:, order], rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("per_class", [3, 11, 40])
def test_slda_keeps_up_with_ncm_however_few_the_samples(per_class):
    train, test = (blobs(range(6), n, [60], seed) for seed, n in enumerate([per_class, 50]))
    noise = torch.randn(len(train + test), 60, generator=torch.Generator().manual_seed(0))
    rows = [(x - 0.5 + 0.4 * added, y) for (x, y), added in zip(train + test, noise, strict=True)]
    bench = clnb.Benchmark.from_dataset(rows[: len(train)], rows[len(train) :], 2)
    ncm, slda = (clnb.run(m, bench, backbone=torch.nn.Identity()).score for m in ("ncm", "slda"))
    assert slda > ncm - 5 > 50


@pytest.mark.parametrize("method", ["ncm", "slda", "ranpac", "anacp", "l2p"])
def test_the_default_network_is_pretrained_or_the_run_is_refused(method):
    for bench in ("split_digits", tiny()):
        assert is_pretrained(Setup.resolve(method, bench).settings["backbone"])
    vectors = blobs("ab", shape=[5])
    with pytest.raises(InputError, match="takes grey or colour images"):
        clnb.run(method, clnb.Benchmark.from_dataset(vectors, vectors, 1))


def test_a_closed_form_follows_the_batches_of_the_stream():
    result = run("slda", batch_size=4, eval_every=2)
    assert result.record["batches"] == 18 and result.curves["steps"] == list(range(2, 19, 2))
    assert result.matrix == run("slda", batch_size=24).matrix


def test_ranpac_is_ridge_regression_on_all_the_data():
    bench = tiny(per_class=30).configure(scenario="class")
    learner = run("ranpac", bench, units=1500).learner
    f, y, test, logits = all_at_once(learner, bench)
    h, h_test = ((part @ learner.net.classifier.projection.double()).relu() for part in (f, test))
    ridge = 0.1 * h.square().sum(1).mean() * torch.eye(1500)
    weight = torch.linalg.solve(h.T @ h + ridge, h.T @ F.one_hot(y).double())
    torch.testing.assert_close(logits, h_test @ weight, rtol=0, atol=1e-3)


def test_anacp_regresses_onto_spread_means_and_then_classifies_draws_from_the_gaussians():
    bench = tiny(per_class=30).configure(scenario="class")
    learner = run("anacp", bench, units=100, ridge=1, drawn=20).learner
    f, y, test, logits = all_at_once(learner, bench)
    f, classifier, one_hot = F.normalize(f), learner.net.classifier, F.one_hot(y).double()
    means = one_hot.T @ f / 30
    covariance = (f - means[y]).T @ (f - means[y]) / 180
    covariance += (covariance.trace() / (174 + 1) + 1e-6) * torch.eye(32)
    variances, axes = torch.linalg.eigh(covariance)
    white = axes * variances.rsqrt() @ axes.T
    u, s, v = torch.linalg.svd((means - means.mean(0)) @ white)
    targets = F.normalize(u[:, :5] * (s[:5] + 1) @ v[:5] @ white + means.mean(0))

    def regress(h, wanted):
        return torch.linalg.solve(h.T @ h + torch.eye(100), h.T @ wanted)

    def embed(x):
        layers = [layer.projection.double() for layer in classifier.layers]
        moved = [F.normalize(F.gelu(x @ w) @ regress(F.gelu(f @ w), targets[y])) for w in layers]
        return F.gelu(sum(moved) / 3 @ classifier.projection.double())

    noise = torch.randn(120, 32, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    drawn = means.repeat_interleave(20, 0) + noise @ white.inverse()
    weight = regress(embed(drawn), torch.eye(6).double().repeat_interleave(20, 0))
    torch.testing.assert_close(logits, embed(F.normalize(test)) @ weight, rtol=0, atol=5e-3)


def test_ncm_is_the_cosine_to_each_mean():
    bench = tiny().configure(scenario="class")
    f, y, test, logits = all_at_once(run("ncm", bench).learner, bench)
    means = torch.stack([F.normalize(f)[y == c].mean(0) for c in range(6)])
    torch.testing.assert_close(logits, F.normalize(test) @ F.normalize(means).T, rtol=0, atol=1e-5)


def test_ranpac_adapts_on_the_first_task_alone():
    bench = tiny(epochs=2).configure(scenario="class")
    options = tiny_transformer() | {"adapt": True, "units": 50, "open_blocks": 2}
    learner = clnb.learners.RanPAC(bench, **options)
    start = snapshot(learner.net.backbone)
    learner.learn(bench[0])
    assert changed(start, learner.net.backbone)
    adapted = snapshot(learner.net.backbone)
    learner.learn(bench[1])
    assert not changed(adapted, learner.net.backbone)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_features_are_computed_once_for_all_methods_and_seeds(precision, monkeypatch):
    assert run("ncm", precision=precision).record["cached_features"] == {
        "served": 0,
        "computed": 72,
    }
    monkeypatch.setattr(PretrainedBackbone, "compute", None)
    again = run("er", frozen=True, seed=1, fraction=0.5, precision=precision)
    assert again.record["cached_features"] == {"served": 36, "computed": 0}
    assert "cache" in repr(clnb.report.table(again, costs=True))


def test_other_weights_get_other_features_keys_and_no_saved_learner(tmp_path):
    other = {n: 1.1 * w for n, w in load_file(tiny_transformer()["backbone_weights"]).items()}
    save_file(other, file := str(tmp_path / "other.safetensors"))
    first, second = run("ncm"), run("ncm", backbone_weights=file)
    assert second.record["cached_features"]["served"] == 0
    assert first.record["code"] != second.record["code"]
    clnb.save(first, tmp_path / "saved")
    assert (tmp_path / "saved").stat().st_size < 10_000  # the base has 150,000 bytes
    assert clnb.evaluate(clnb.load(tmp_path / "saved"), tiny()) == first.matrix[-1]
    with pytest.raises(InputError, match="other weights"):
        clnb.load(tmp_path / "saved", backbone_weights=file)


@pytest.mark.parametrize("zeroed", [slice(0, 100), slice(4096, 8192), slice(-3000, -1000)])
def test_what_is_damaged_in_the_cache_is_computed_again(zeroed):
    clean = scores(run("ncm").learner, tiny(), 0)
    content = bytearray((file := next((cache_folder() / "features").iterdir())).read_bytes())
    content[zeroed] = bytes(len(content[zeroed]))
    file.write_bytes(content)
    torch.testing.assert_close(scores(run("ncm").learner, tiny(), 0), clean)


@pytest.mark.parametrize("method", ["finetune", "ctn", "ccll", "ccll_plus"])
def test_a_method_reaches_the_open_blocks_and_is_saved(method, tmp_path):
    small = {"router_units": 50} if method == "ccll_plus" else {}
    learner = run(method, open_blocks=2, **small).learner
    clnb.save(learner, tmp_path / "saved")
    loaded = clnb.load(tmp_path / "saved")
    assert torch.equal(scores(loaded, tiny(), 1), scores(learner, tiny(), 1))
    assert not any(".stages.0." in name for name in snapshot(learner))  # the trunk stayed


def test_a_changed_block_is_never_answered_from_the_cache():
    backbone, x = run("ncm").learner.net.backbone, tiny().test(0).images / 255
    calibrated = clnb.calibrate(backbone, dense=True, train_base=False)
    for weight in calibrated.task_modules(0).parameters():
        weight.requires_grad_(False).mul_(2)
    assert not torch.allclose(calibrated(x), backbone(x))


EDITS = {
    "hook": lambda block: block.mlp.register_forward_hook(lambda _, __, out: 2 * out),
    "layer": lambda block: setattr(block.mlp, "act", torch.nn.Tanh()),
    "forward": lambda block: setattr(block.mlp, "forward", torch.sin),
    "attribute": lambda block: setattr(block.norm1, "eps", 5.0),
    "weight": lambda block: block.mlp.fc1.weight.mul_(2),
    "data": lambda block: block.mlp.fc1.weight.data.mul_(2),
}


@pytest.mark.parametrize("open_blocks", [None, 1])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_network_neither_reads_nor_spoils_the_cache(edit, open_blocks):
    class Edited(clnb.learners.NCM):
        def build(self):
            super().build()
            EDITS[edit](next(m for m in self.net.backbone.modules() if hasattr(m, "mlp")))

    methods = [Edited, "ncm", Edited]
    cold, clean, warm = (
        scores(run(m, open_blocks=open_blocks).learner, tiny(), 0) for m in methods
    )
    assert torch.equal(cold, warm) and not torch.allclose(cold, clean)


def test_an_adapter_that_is_hooked_into_a_frozen_network_trains():
    class Adapted(clnb.learners.Finetune):
        def build(self):
            super().build()
            self.shift = torch.nn.Parameter(torch.zeros(32))
            block = next(m for m in self.net.backbone.modules() if hasattr(m, "mlp"))
            block.register_forward_hook(lambda _, __, out: out + self.shift)

    assert run(Adapted, frozen=True).learner.shift.any()


@pytest.mark.parametrize("adapt", [False, True])
def test_ccll_plus_forgets_nothing_and_tries_only_the_likeliest_tasks(monkeypatch, adapt):
    bench = clnb.Benchmark.from_dataset(blobs(range(24)), blobs(range(24), 2), 12)
    own = {"open_blocks": 2, "router_units": 300, "adapt": adapt}
    learner = trained("ccll_plus", bench, 1, **tiny_transformer(), **own)
    before, tried, evidence = scores(learner, bench, 0), [], learner.evidence
    for task in list(bench)[1:]:
        learner.learn(task)
    assert torch.equal(scores(learner, bench, 0), before)
    monkeypatch.setattr(learner, "evidence", lambda x, t: tried.append(len(x)) or evidence(x, t))
    answers = learner.predict([x for x, _ in blobs(range(24), 1, seed=5)])
    assert sum(tried) == 3 * 24 and sum(a == b for a, b in enumerate(answers)) >= 20


def test_an_adapted_router_sums_the_first_tasks_features():
    own = {"open_blocks": 2, "router_units": 50, "adapt": True}
    learner = trained("ccll_plus", tiny(), 2, **tiny_transformer(), **own).eval()
    x, sums = tiny()[1].data.images / 255, learner.router.classifier
    with torch.no_grad():
        first, plain = (
            sums.lift(f).sum(0) for f in (learner.net(x, 0), learner.make_backbone()(x))
        )
    assert torch.allclose(sums.sums[2:].sum(0), first, rtol=1e-3, atol=1e-3)
    assert not torch.allclose(first, plain, rtol=1e-3, atol=1e-3)


def test_ccll_plus_starts_a_head_at_zero_and_ends_a_task_on_its_mean_weights(monkeypatch):
    bench, own = tiny(), {"open_blocks": 2, "router_units": 50, "average": 1}
    learner = trained("ccll_plus", bench, 1, **tiny_transformer(), **own)
    heads, step = [], learner.step

    def watched(loss):
        heads.append(learner.heads[1].weight.detach().clone())
        loss = step(loss)
        heads.append(learner.heads[1].weight.detach().clone())
        return loss

    monkeypatch.setattr(learner, "step", watched)
    learner.learn(bench[1])
    assert len(heads) > 2 and not heads[0].any()
    torch.testing.assert_close(learner.heads[1].weight, torch.stack(heads[1::2]).mean(0))


def test_l2p_trains_only_prompts_keys_and_the_tasks_own_logits():
    bench = tiny().configure(scenario="class")
    learner = trained("l2p", bench, 1, **tiny_transformer())
    before, head = snapshot(learner), learner.net.heads.weight.detach().clone()
    learner.learn(bench[1])
    assert changed(before, learner) == {"prompts", "keys", "net.heads.weight", "net.heads.bias"}
    assert torch.equal(learner.net.heads.weight[:, :2], head)


def test_gentle_prompts_start_as_grey_patches_and_the_class_token_is_read():
    learner = trained("l2p", tiny().configure(scenario="class"), 0, **tiny_transformer())
    learner.grow(tiny()[0].spec)
    backbone, x = learner.net.backbone, tiny().test(0).images / 255
    grey = backbone.start(torch.full_like(x, 0.5))[0, 1:].mean(0)
    torch.testing.assert_close(learner.prompts.view(-1, 32), grey.expand(50, 32), atol=0.01, rtol=0)
    learner.prompts.data = grey.repeat(10, 5)
    h = torch.cat([backbone.start(x), grey.expand(len(x), 25, 32)], 1)
    features = torch.nn.Sequential(*backbone.stages[1:])(h)
    torch.testing.assert_close(learner(x, None), learner.net.heads(features, None))


def test_flops_count_attention():
    q = torch.rand(2, 3, 5, 8, requires_grad=True)
    with FlopCounter() as counter:
        F.scaled_dot_product_attention(q, q, q).sum().backward()
    assert counter.flops == 3 * 2 * (2 * 2 * 3 * 5 * 5 * 8)


def test_a_pretrained_run_has_its_own_section_and_a_command():
    table = clnb.report.table([run("ncm"), clnb.run("ncm", tiny(), backbone="mlp")])
    assert ["pretrained" in section.title for section in table.sections] == [True, False]
    setup = Setup.resolve("ranpac", "cifar100_10", 0, {"image_size": 112})
    assert setup.settings["backbone"] == "facebook/dinov2-small"
    assert setup.changed == {"image_size": 112}


def test_built_in_backbones_freeze_and_resize():
    learner = clnb.learners.ER(tiny(), backbone="lenet_bn", frozen=True, image_size=12)
    before = snapshot(learner.net.backbone)
    learner.learn(tiny()[0])
    assert not changed(before, learner.net.backbone)
    assert learner.net.backbone.normalise(torch.rand(1, 1, 8, 8)).shape[2:] == (12, 12)


def test_what_cannot_work_is_refused(monkeypatch):
    def offline(*_):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    plain = partial(clnb.run, benchmark=tiny())
    for attempt, cause in [
        (partial(plain, "ncm"), "backbone_weights=FILE"),
        (partial(plain, "l2p", backbone="mlp"), "pretrained transformer"),
        (partial(plain, "er", open_blocks=2), "for a pretrained backbone"),
        (partial(plain, "pgn", frozen=True), "does not take frozen"),
        (partial(run, "er", open_blocks=9), "there are 3"),
    ]:
        with pytest.raises(InputError, match=cause):
            attempt()
