"""CORe50 (Lomonaco and Maltoni, 2017; CC BY 4.0): 50 objects, each filmed in 11 settings."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from tqdm import tqdm

from clnb.data.download import Download
from clnb.data.readers import decode, reading
from clnb.data.samples import Samples
from clnb.data.source import Found, Source, Splits
from clnb.errors import InputError

NAME = "core50_128x128"
URL = f"http://bias.csr.unibo.it/maltoni/download/core50/{NAME}.zip"
SHAPE = (3, 84, 84)  # as in the CTN paper
OBJECTS = 50
TEST_SETTINGS = (3, 7, 10)
FRAME = re.compile(r"(?:^|/)C_(?P<setting>\d\d)_(?P<object>\d\d)_\d+\.png$")


def _read(root: Path, names: Iterable[str], open_frame: Callable[[str], IO[bytes]]) -> Splits:
    def samples(frames: list[re.Match[str]]) -> Samples:
        images = np.empty((len(frames), *SHAPE), np.uint8)
        for row, frame in enumerate(tqdm(frames, "Reading images", leave=False, disable=None)):
            with reading(root / frame.string), open_frame(frame.string) as file:
                images[row] = decode(file, SHAPE)
        labels = torch.tensor([int(frame["object"]) - 1 for frame in frames], dtype=torch.int64)
        return Samples(torch.from_numpy(images), labels)

    frames = [frame for name in names if (frame := FRAME.search(name))]
    train = [frame for frame in frames if int(frame["setting"]) not in TEST_SETTINGS]
    test = [frame for frame in frames if int(frame["setting"]) in TEST_SETTINGS]
    return samples(train), samples(test), [f"o{number + 1}" for number in range(OBJECTS)]


def _read_unpacked(root: Path) -> Splits:
    names = (path.relative_to(root).as_posix() for path in root.glob("s*/o*/*.png"))
    return _read(root, names, lambda name: (root / name).open("rb"))


def _read_archive(path: Path) -> Splits:
    try:
        with ZipFile(path) as archive:
            return _read(path, archive.namelist(), archive.open)
    except BadZipFile as error:
        raise InputError(f"{path} is cut short or damaged. Get it again: {URL}") from error


def _official(folder: Path) -> Found | None:
    for root in (folder / NAME, folder):
        if objects := sorted(root.glob("s[0-9]*/o[0-9]*")):
            return objects, partial(_read_unpacked, root)
    archive = folder / f"{NAME}.zip"
    return ([archive], partial(_read_archive, archive)) if archive.exists() else None


CORE50 = Source(
    "core50",
    SHAPE,
    OBJECTS,
    _official,
    downloads=(Download(f"{NAME}.zip", [URL], "745f3373fed08d69343f1058ee559e13", large=True),),
    elsewhere="Its home is https://vlomonaco.github.io/core50/.",
    sizes=(119_894, 44_972),
    slack=1,  # CTN's paper counts one test frame fewer than the publisher
)
