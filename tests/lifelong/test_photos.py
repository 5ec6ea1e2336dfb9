import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from clnb.lifelong import photos
from clnb.lifelong.headers import BaseInfo
from clnb.lifelong.photos import Skipped, read, square

BICUBIC, BILINEAR = (
    BaseInfo.model_construct(size=16, enlarging=name) for name in ("bicubic", "bilinear")
)


@pytest.fixture
def scene():
    """Smooth, and different under every turn and mirror."""
    photos.readable_formats()
    y, x = np.mgrid[:48, :64]
    return Image.fromarray(np.dstack([4 * x, 5 * y, 2 * (x + y)]).astype(np.uint8))


def distance(path, expected, **options):
    return abs(read(path, BICUBIC, **options) - square(expected, BICUBIC)).mean()


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.WebP", "a.HEIC", "a.bmp", "a.tiff"])
def test_each_format_gives_the_same_picture(scene, tmp_path, name):
    scene.save(tmp_path / name, quality=95) if name != "a.tiff" else scene.save(tmp_path / name)
    assert distance(tmp_path / name, scene) < 3


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.heic"])
def test_exif_rotation_is_applied_once(scene, tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    scene.rotate(90, expand=True).save(tmp_path / name, exif=exif.tobytes(), quality=95)
    assert distance(tmp_path / name, scene) < 3


def test_grey_cmyk_and_16_bits(scene, tmp_path):
    grey = scene.convert("L")
    grey.save(tmp_path / "grey.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    scene.convert("CMYK").save(tmp_path / "print.jpg", quality=95)
    assert distance(tmp_path / "grey.png", grey.convert("RGB")) == 0
    assert distance(tmp_path / "deep.png", grey) == 0
    assert distance(tmp_path / "print.jpg", scene) < 3


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_pixels_are_white(tmp_path, mode):
    Image.new(mode, (9, 9)).save(tmp_path / "a.png", **{"transparency": 0} if mode == "P" else {})
    assert read(tmp_path / "a.png", BICUBIC).min() > 254.9


@pytest.mark.parametrize("size", [(1, 1), (3000, 40), (900, 700)])
def test_any_size_and_draft_decoding(scene, tmp_path, size):
    scene.resize(size).save(tmp_path / "a.jpg", quality=95)
    assert distance(tmp_path / "a.jpg", scene.resize(size), quick=True) < 3


def noise(*shape):
    return Image.fromarray(255 * np.random.default_rng(0).integers(0, 2, (*shape, 3), np.uint8))


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("shape", [(7, 9), (16, 5)])
def test_a_small_photo_is_enlarged_bicubically(shape, quick):
    bands = torch.tensor(np.array(noise(*shape))).permute(2, 0, 1).float()
    cubic = F.interpolate(bands[None], 16, mode="bicubic", antialias=True)[0]
    assert cubic.min() < 0 and cubic.max() > 255
    assert abs(read(noise(*shape), BICUBIC, quick) - cubic.clamp(0, 255).numpy()).max() < 0.01


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("shape", [(16, 16), (17, 5), (40, 23)])
def test_any_other_photo_has_the_same_pixels_in_every_folder(shape, quick):
    one, other = (read(noise(*shape), info, quick) for info in (BICUBIC, BILINEAR))
    assert photos.digest(one) == photos.digest(other)


def test_damaged_files_are_named(scene, tmp_path):
    scene.save(tmp_path / "whole.jpg")
    files = {"cut.jpg": (tmp_path / "whole.jpg").read_bytes()[:-200], "empty.png": b""}
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    for name in (*files, "missing.jpg"):
        skipped = read(tmp_path / name, BICUBIC)
        assert isinstance(skipped, Skipped) and skipped.path == str(tmp_path / name)


def test_too_many_pixels_are_refused_from_the_header(scene, tmp_path):
    scene.save(tmp_path / "a.bmp")
    contents = bytearray((tmp_path / "a.bmp").read_bytes())
    contents[18:26] = 2 * (60_000).to_bytes(4, "little")
    (tmp_path / "a.bmp").write_bytes(contents)
    assert "over the limit" in read(tmp_path / "a.bmp", BICUBIC).reason
