"""A user's data is read as they mean it, or the cause is named."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision.datasets import ImageFolder

import clnb
from clnb import Benchmark, InputError
from clnb.data import as_images, to_float
from clnb.data.protocol import Form
from clnb.pictures import upright_rgb
from tests.support import blobs, small_digits, tiny


def encoded(image, **options):
    image.save(file := io.BytesIO(), "PNG", **options)
    return {"bytes": file.getvalue(), "path": None}


def turned(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def pil(x):
    return Image.fromarray(x.squeeze(2) if x.shape[2] == 1 else x)


def opaque(x):
    return np.dstack([x, np.full_like(x[..., :1], 255)])


FORMS = {
    "PIL": pil,
    "PIL with opacity": lambda x: Image.fromarray(opaque(x)),
    "a file's bytes": lambda x: encoded(pil(x)),
    "turned by its EXIF": lambda x: turned(pil(x)),
    "channels last": lambda x: x,
    "channels first": lambda x: torch.from_numpy(x).permute(2, 0, 1),
    "with opacity": opaque,
    "int64": lambda x: x.astype(np.int64),
    "a view from the end": lambda x: x[::-1].copy()[::-1],
    "floats to 255": lambda x: torch.from_numpy(x).float(),
    "doubles to 1": lambda x: x / 255,
    "16 bits": lambda x: x.astype(np.uint16) * 257,
    "16 bits, big end first": lambda x: (x.astype(np.uint16) * 257).astype(">u2"),
}


def first_image(bench):
    return to_float(bench[0].data.images)[0]


@pytest.mark.filterwarnings("ignore:.*read as pixels")
@pytest.mark.parametrize("form", FORMS)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 3]), st.integers(5, 20), st.integers(5, 20))
def test_one_picture_in_any_form_is_one_tensor(form, seed, channels, height, width):
    x = np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)
    expected, given_as = torch.from_numpy(x).permute(2, 0, 1) / 255, FORMS[form](x)
    bench = Benchmark.from_dataset([(given_as, 0)], [(x, 0)], 1)
    torch.testing.assert_close(first_image(bench), expected)
    for asked in (given_as, [given_as, given_as]):
        torch.testing.assert_close(to_float(as_images(asked, expected.shape, Form()))[-1], expected)


def test_ink_on_a_clear_sheet_is_read_on_white():
    ink = small_digits()[0][0][0][0].numpy()
    sheet = np.dstack([np.zeros((8, 8, 3), np.uint8), ink])
    for image in (sheet, Image.fromarray(sheet)):
        read = first_image(Benchmark.from_dataset([(image, 0)], [(image, 0)], 1))
        torch.testing.assert_close(read, 1 - torch.from_numpy(ink).expand(3, 8, 8) / 255)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_grey_is_read_at_the_depth_it_uses(bits):
    grey = np.arange(256, dtype=np.uint16).reshape(16, 16)
    deep = Image.fromarray(grey << (bits - 8))
    assert np.array_equal(np.asarray(upright_rgb(deep))[..., 0], grey)
    dark = Image.fromarray((grey // 8) << (bits - 8))  # it keeps the training set's depth
    bench = Benchmark.from_dataset([(deep, 0)], [(dark, 0)], 1)
    assert first_image(bench).max() > 0.99 and bench.test(0).images.max() < 0.125


def test_whole_numbers_taken_for_pixels_are_named_and_can_be_kept():
    rows = [(x.long(), y) for x, y in small_digits()[0]]
    with pytest.warns(UserWarning, match="kind='values'"):
        Benchmark.from_dataset(rows, rows)
    kept = Benchmark.from_dataset(rows, rows, kind="values")
    assert kept[0].data.images.dtype == torch.int64


@pytest.mark.parametrize("shape", [[3], [5], [4, 3], [2, 6, 6]])
def test_the_built_in_backbones_standardise_wide_values_and_ones_own_gets_them_as_they_are(
    shape, tmp_path
):
    units = torch.logspace(0, 4, shape[-1]) if len(shape) < 3 else 1000
    rows = [(1000 + units * x, y) for x, y in blobs("ab", 50, shape)]
    bench = Benchmark.from_dataset(rows, rows, 1, kind="values", epochs=3)
    clnb.save(clnb.run("finetune", bench), tmp_path / "saved")
    learner, x = clnb.load(tmp_path / "saved"), bench[0].data.images
    seen = learner.net.backbone.normalise(x.view(-1, *bench.protocol.image_shape))
    assert seen.numel() == x.numel() and abs(seen.mean()) < 0.01 and abs(seen.std() - 1) < 0.01
    assert clnb.evaluate(learner, bench) == [100]
    own = clnb.learners.Finetune(bench, backbone=torch.nn.Flatten())
    assert torch.equal(own.net.backbone(x), x.flatten(1))


def test_many_channels_that_seem_to_come_last_are_refused():
    rows = blobs("ab", shape=[16, 16, 6])
    with pytest.raises(InputError, match="16 channels"):
        Benchmark.from_dataset(rows, rows, 1)
    assert Benchmark.from_dataset(rows, rows, 1, kind="values").protocol.shape == (16, 16, 6)


def test_two_scales_are_never_mixed_in_silence():
    train, test = small_digits()
    standard = [((x / 255 - 0.13) / 0.31, y) for x, y in train]
    with pytest.raises(InputError, match="test set holds bytes, and the training set floats"):
        Benchmark.from_dataset(standard, test)
    with pytest.raises(InputError, match="Transform them alike"):
        Benchmark.from_dataset(standard, [(x / 255, y) for x, y in test])
    with pytest.raises(InputError, match="scales differ"):
        Benchmark.from_dataset([*train, *standard], test)
    learner = clnb.run("finetune", Benchmark.from_dataset(standard, standard, 1)).learner
    with pytest.raises(InputError, match="input holds bytes"):
        learner.predict(test[0][0])
    with pytest.raises(InputError, match="input holds floats"):
        clnb.run("finetune", Benchmark.from_dataset(train, test, 1)).learner.predict(standard[0][0])


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e300])
def test_a_value_that_is_not_finite_is_named(value):
    good, bad = blobs(range(2), shape=(5,)), blobs(range(2), shape=(5,))
    bad[3] = (torch.tensor([0, value, 0, 0, 0], dtype=torch.float64), 0)
    for sets, name in (((bad, good), "training"), ((good, bad), "test")):
        with pytest.raises(InputError, match=f"Sample 3 of the {name} set .* not finite"):
            Benchmark.from_dataset(*sets, 1)
    with pytest.raises(InputError, match="not finite"):
        clnb.run("finetune", Benchmark.from_dataset(good, good, 1)).learner.predict(bad[3][0])


@pytest.mark.parametrize(("ours", "theirs"), [("f", "F"), ("f", "f "), (3, "3")])
def test_a_label_spelt_two_ways_is_named(ours, theirs):
    with pytest.raises(InputError, match=f"{theirs!r}.*{ours!r}"):
        Benchmark.from_dataset(blobs(["a", ours]), blobs(["a", theirs]), 1)


def test_test_images_that_cannot_be_scored_are_counted():
    with pytest.warns(UserWarning, match=r"10 test images are left out.*'z'"):
        Benchmark.from_dataset(blobs("ab"), blobs("abz"), 1)


def folder(root, names):
    for name in names:
        (root / name).mkdir(parents=True)
        for number in range(2):
            Image.new("RGB", (8, 8), (ord(name), 0, 0)).save(root / name / f"{number}.png")
    return ImageFolder(root)


def test_two_folders_are_matched_by_name(tmp_path):
    train, test = folder(tmp_path / "train", "abc"), folder(tmp_path / "test", "bc")
    with pytest.warns(UserWarning, match=r"no image of \['a'\]"):
        bench = Benchmark.from_dataset(train, Subset(test, range(4)), 1)
    assert (bench.test(0).images[:, 0, 0, 0] - ord("a")).tolist() == bench.test(0).labels.tolist()
    assert Benchmark.from_tasks([(train, train), (test, test)]).labels == [[*"abc"], [*"bc"]]
    with pytest.raises(InputError, match="0 stands for 'a' in this learner, and for 'b'"):
        clnb.run("finetune", bench).learner.learn(Benchmark.from_dataset(test, test, 1)[0])


def test_rows_may_be_dicts_or_paths_and_other_things_name_their_remedy(tmp_path):
    images = folder(tmp_path, "ab")
    expected = Benchmark.from_dataset(images, images, np.int64(2)).fingerprint
    for rows in (images.samples, [{"id": 7, "img": x, "label": y} for x, y in images]):
        assert Benchmark.from_dataset(rows, rows, 2).fingerprint == expected
    for rows, remedy in [
        (DataLoader(blobs("ab")), "loader.dataset"),
        ([{"a": 1, "b": 2}], "keys a, b"),
        ([("some text", 0)], "token ids"),
        (str(tmp_path), "ImageFolder"),
    ]:
        with pytest.raises(InputError, match=remedy):
            Benchmark.from_dataset(rows, rows, 1)
    with pytest.raises(InputError, match="has only one"):
        clnb.run("er", tiny(per_class=1), tuning=True)


class Shifted(Dataset):
    rows = blobs(range(2))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        x, y = self.rows[index]
        return x.roll(int(torch.randint(8, ())), 1).roll(np.random.randint(8), 2), y


def test_a_random_transform_gives_fresh_views_that_the_seed_decides():
    def views():
        bench = Benchmark.from_dataset(Shifted(), Shifted.rows, 1, epochs=5)
        return bench.fingerprint, [x.numpy().tobytes() for batch in bench[0] for x in batch.x]

    before = torch.get_rng_state()
    first = views()
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert views() == first and len(set(first[1])) > 90


class Spy(nn.Module):
    seen = set()

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        features = self.network(x)
        Spy.seen.add((tuple(x.shape[1:]), x.dtype))
        return features


class Recurrent(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0][:, -1]


TOKENS = [(torch.randint(5, (6,)) + 300 * label, label) for label in range(4) for _ in range(10)]
NOT_IMAGES = {
    "vectors": (blobs(range(4), shape=(41,)), lambda: nn.Linear(41, 32)),
    "series": (blobs(range(4), shape=(20, 3)), lambda: Recurrent(3, 32, batch_first=True)),
    "square series": (blobs(range(4), shape=(6, 6)), lambda: Recurrent(6, 32, batch_first=True)),
    "tokens": (TOKENS, lambda: nn.EmbeddingBag(1000, 32)),
}


@pytest.mark.parametrize("method", ["er", "ctn", "icarl", "offline", "independent"])
@pytest.mark.parametrize("kind", NOT_IMAGES)
def test_other_samples_reach_the_users_network_as_they_came(kind, method, tmp_path):
    (rows, make), Spy.seen = NOT_IMAGES[kind], set()
    backbone = lambda: Spy(make())  # noqa: E731
    bench = Benchmark.from_dataset(rows, rows, 2, epochs=2, backbone=backbone)
    result = clnb.run(method, bench, progress=False)
    clnb.save(result, tmp_path / "saved")
    loaded, samples = clnb.load(tmp_path / "saved", backbone=backbone), [x for x, _ in rows[:20]]
    answers = loaded.predict(samples, task=0)
    assert answers == result.learner.predict(torch.stack(samples).numpy(), task=0)
    assert 5 * sum(a == y for a, (_, y) in zip(answers, rows, strict=False)) == result.matrix[-1][0]
    assert Spy.seen == {(tuple(samples[0].shape), samples[0].dtype)}


def test_a_network_written_for_vectors_as_images_still_gets_them_so():
    rows = blobs(range(2), shape=(9,))
    bench = Benchmark.from_dataset(rows, rows, 1, epochs=20, lr=0.3)
    assert clnb.run("er", bench, backbone=lambda: nn.Conv2d(1, 8, (1, 9))).acc == 100


def test_tasks_may_share_labels():
    train, test = small_digits(20)
    quarters = [[[(x.rot90(k, (1, 2)), y) for x, y in s] for s in (train, test)] for k in range(3)]
    bench = Benchmark.from_tasks(quarters, name="rotated", shared_head=True, epochs=8, lr=0.1)
    result = clnb.run("er", bench, progress=False)
    assert [spec.outputs for spec in bench.specs] == [list(range(10))] * 3
    assert result.record["benchmark"] == "rotated" and result.la > 50


@pytest.mark.parametrize("method", sorted(clnb.learners.methods()))
def test_what_the_user_states_beats_a_methods_default(method):
    found = clnb.learners.find_method(method)
    protocol = tiny(lr=0.0123, momentum=0.25).configure(scenario=found.scenarios[0]).protocol
    assert [found.resolve(protocol, {}, check=False)[name] for name in ("lr", "momentum")] == [
        0.0123,
        0.25,
    ]
    assert found.resolve(protocol, {"lr": 0.5}, check=False)["lr"] == 0.5


def test_a_users_benchmark_never_passes_for_a_shipped_one():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = clnb.run("er", tiny(name="split_digits"), progress=False)
    assert result.record["benchmark"] == "split_digits (own)"
    assert (
        clnb.report.table(result).to_dicts()[0]["command"].startswith("[clnb.run('er', benchmark")
    )


def test_the_manuals_examples_learn(capsys):
    page = (Path(__file__).parents[2] / "book/reference/own_data.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1:3]:
        exec(example, {"clnb": clnb, "torch": torch})
        assert float(re.search(r"ACC ([\d.]+)", capsys.readouterr().out)[1]) > 60
