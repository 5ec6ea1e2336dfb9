"""Hugging Face's vision models, from tiny random ones in a cache of the test's own."""

import pytest
import torch
import transformers as hf

import clnb
from clnb import InputError
from clnb.models import evaluating
from tests.support import changed, snapshot, tiny, trained

TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
VISION = TINY | {"image_size": 12, "patch_size": 4}
MODELS = {
    "vit": (
        lambda: hf.ViTForImageClassification(hf.ViTConfig(**VISION)),
        lambda model, x: model.vit(x).last_hidden_state[:, 0],
    ),
    "resnet": (
        lambda: hf.ResNetModel(hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])),
        lambda model, x: model(x).pooler_output.flatten(1),
    ),
    "clip": (
        lambda: hf.CLIPModel(hf.CLIPConfig(text_config=TINY, vision_config=VISION)),
        lambda model, x: model.vision_model(x).pooler_output,
    ),
}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))

    def publish(model):
        (refs := tmp_path / "models--owner--model/refs").mkdir(parents=True)
        (refs / "main").write_text(commit := "0" * 40)
        model.save_pretrained(folder := refs.parent / "snapshots" / commit)
        size = {"height": 12, "width": 12}
        hf.ViTImageProcessor(size=size, image_mean=[0.2] * 3).save_pretrained(folder)
        return model.eval()

    return publish


@pytest.mark.parametrize("kind", MODELS)
def test_the_features_are_the_models_trained_ones_and_a_learner_is_saved(kind, publish, tmp_path):
    make, features = MODELS[kind]
    model, bench = publish(make()), tiny(side=12)
    result = clnb.run("ncm", bench, backbone="owner/model")
    x = bench.test(0).images.expand(-1, 3, -1, -1) / 255
    with evaluating(result.learner):
        torch.testing.assert_close(result.learner.net.backbone(x), features(model, (x - 0.2) / 0.5))
    clnb.save(result, tmp_path / "saved")
    assert clnb.evaluate(clnb.load(tmp_path / "saved"), bench) == result.matrix[-1]


def test_it_trains_whole_at_another_size_and_what_cannot_work_is_refused(publish):
    publish(MODELS["vit"][0]())
    learner = trained("finetune", tiny(), 1, backbone="owner/model", image_size=8)
    before = snapshot(learner.net.backbone)
    learner.learn(tiny()[1])
    assert changed(before, learner.net.backbone)
    with pytest.raises(InputError, match="open_blocks=1: there are 0"):
        clnb.run("ncm", tiny(), backbone="owner/model", open_blocks=1)
    with pytest.raises(InputError, match="Cannot load owner/other"):
        clnb.run("ncm", tiny(), backbone="owner/other")
