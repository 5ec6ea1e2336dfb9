"""CORe50 (Lomonaco and Maltoni, 2017; CC BY 4.0): 50 objects, each filmed in 11 settings."""

import re
from pathlib import Path

from clnb.data.download import Download
from clnb.data.readers import Files
from clnb.data.source import Found, Source, Splits, packed_or_not

NAME = "core50_128x128"
URL = f"http://bias.csr.unibo.it/maltoni/download/core50/{NAME}.zip"
SHAPE = (3, 84, 84)  # as in the CTN paper
OBJECTS = 50
TEST_SETTINGS = (3, 7, 10)
FRAME = re.compile(r"(?:^|/)C_(?P<setting>\d\d)_(?P<object>\d\d)_\d+\.png$")


def _read(files: Files) -> Splits:
    train: dict[str, int] = {}
    test: dict[str, int] = {}
    for frame in filter(None, map(FRAME.search, files.names)):
        split = test if int(frame["setting"]) in TEST_SETTINGS else train
        split[frame.string] = int(frame["object"]) - 1
    return files.read(train, SHAPE), files.read(test, SHAPE), [f"o{n + 1}" for n in range(OBJECTS)]


def _official(folder: Path) -> Found | None:
    return packed_or_not(folder, NAME, "s[0-9]*/o[0-9]*", _read)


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
