"""The cost of one more class in a large model folder."""

import multiprocessing
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clnb.lifelong.backbones import Prepared
from clnb.lifelong.encoding import Read, unit
from clnb.lifelong.folder import Folder
from clnb.lifelong.growing import grow
from clnb.lifelong.headers import TextInfo
from clnb.lifelong.sources import Labelled, Text
from clnb.seeds import generator


def at_scale(classes: int = 1000, each: int = 50) -> dict[str, Any]:
    """The cost of one more class of made-up features, with a new process's start. Needs Linux."""
    with TemporaryDirectory() as scratch:
        _add_classes(Path(scratch), range(classes), each)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            return fresh.submit(_add_classes, Path(scratch), [classes], each).result()


def _add_classes(folder: Path, numbers: Any, each: int) -> dict[str, Any]:
    def encoder(items: Any) -> Any:
        for item in items:
            centre, own = (generator(0, name).normal(size=384) for name in item.words.split())
            yield Read(generator(0, item.words).bytes(32), b"", unit(centre + 4 * own))

    info = TextInfo(backbone="made up", prompt="", tokenizer="", encoder="made up")
    found = Labelled({f"{c}": [Text(f"{c} {c}.{n}") for n in range(each)] for c in numbers})
    with warnings.catch_warnings(action="ignore"):
        week = grow(Folder(folder), Prepared(info, encoder), found, False, False, False)
    # getrusage would start from the parent's peak.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {
        "classes": len(week.photos),
        "samples": sum(week.photos.values()),
        "cpu_seconds": time.process_time(),
        "peak_bytes": 1024 * int(peak),
    }
