"""Photos and texts through a network, on every core, in a way that their number cannot change."""

import hashlib
import os
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from clnb.extras import require
from clnb.lifelong import photos
from clnb.lifelong.folder import ENCODER, TOKENIZER, Folder
from clnb.lifelong.headers import BaseInfo, ModelInfo, TextInfo
from clnb.lifelong.photos import Skipped
from clnb.lifelong.sources import Item, Text

MAX_WORKERS = 8  # each may hold a full-size photo
MAX_CHARACTERS = 20_000  # of a text, which is far more than an encoder reads


class Read(NamedTuple):
    """One readable photo or text."""

    digest: bytes
    """Equal for copies of it."""
    colours: bytes
    features: np.ndarray
    """Of length 1."""
    more: tuple[Any, ...] = ()
    """Whatever else the network gave."""


Encoder = Callable[[Sequence[Item]], Iterator[Read | Skipped]]


class OnnxEncoder:
    """A folder's `encoder.onnx`. Each item runs alone on one thread, so its features repeat."""

    def __init__(self, info: ModelInfo, files: dict[str, bytes]) -> None:
        self.info, extra = info, "text" if isinstance(info, TextInfo) else "photos"
        runtime = require("onnxruntime", extra)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = runtime.InferenceSession(files[ENCODER], options, ["CPUExecutionProvider"])
        if TOKENIZER in files:
            self.tokenizer = require("tokenizers", extra).Tokenizer.from_buffer(files[TOKENIZER])

    @staticmethod
    def stored_files(folder: Folder, info: ModelInfo) -> dict[str, bytes]:
        """The files of a folder that has one."""
        sums = {ENCODER: info.encoder or ""}
        sums |= {TOKENIZER: info.tokenizer} if isinstance(info, TextInfo) else {}
        return {name: folder.verified(name, sha256) for name, sha256 in sums.items()}

    def __call__(self, items: Sequence[Any]) -> Iterator[Read | Skipped]:
        if isinstance(self.info, BaseInfo):
            photos.readable_formats()
        work = self._photo if isinstance(self.info, BaseInfo) else self._text
        return in_parallel(work, items, os.cpu_count() or 1)

    def _photo(self, photo: photos.Photo) -> Read | Skipped:
        assert isinstance(self.info, BaseInfo)
        if isinstance(pixels := photos.read(photo, self.info, quick=True), Skipped):
            return pixels
        return Read(photos.digest(pixels), photos.colours(pixels), self._run(pixels[None]))

    def _text(self, text: Text) -> Read | Skipped:
        assert isinstance(self.info, TextInfo)
        if not (words := _plain(text)):
            return Skipped(text.place, "has no text")
        tokens = self.tokenizer.encode(self.info.prompt + words[:MAX_CHARACTERS]).ids
        return Read(_digest(text), b"", self._run(np.array([tokens], np.int64)))

    def _run(self, inputs: np.ndarray) -> np.ndarray:
        return unit(self.session.run(None, {"input": inputs})[0][0])


def unit(features: np.ndarray) -> np.ndarray:
    """Scaled to length 1."""
    return features / max(float(np.linalg.norm(features)), 1e-12)


def _plain(text: Text) -> str:
    words = text.words.encode(errors="replace").decode()
    return " ".join(unicodedata.normalize("NFC", words).split())


def _digest(text: Text) -> bytes:
    return hashlib.sha256(_plain(text).encode()).digest()


def digest_of(item: Any, info: ModelInfo) -> bytes | Skipped:
    """What a model knows an item by. It needs no network."""
    if isinstance(info, TextInfo):
        return _digest(item)
    pixels = photos.read(item, info, quick=True)
    return pixels if isinstance(pixels, Skipped) else photos.digest(pixels)


def in_parallel(
    work: Callable[[Any], Any],
    items: Iterable[Any],
    workers: int,
    prepare: Callable[[], None] | None = None,
) -> Iterator[Any]:
    """`map`, on threads that each start with `prepare`, and never far ahead of the reader."""
    waiting: deque[Future[Any]] = deque()
    pool = ThreadPoolExecutor(workers := min(workers, MAX_WORKERS), initializer=prepare)
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def shown(steps: Iterable[Any], title: str, total: int, progress: bool) -> Iterable[Any]:
    """With a progress bar on standard error, if that is a terminal."""
    from tqdm import tqdm  # slow to import

    return tqdm(steps, title, total, leave=False, disable=None) if progress else steps
