"""Finding a public data set on disk or online, in any of its formats, and caching it decoded."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from zipfile import ZipFile

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from clnb.cache import make_room
from clnb.data import readers
from clnb.data.download import Download
from clnb.data.samples import Samples, fingerprint
from clnb.data.task import Label
from clnb.errors import InputError
from clnb.files import atomic, cache_folder

Splits = tuple[Samples, Samples, Sequence[Label]]
Found = tuple[list[Path], Callable[[], Splits]]
"""The files that hold a data set, and the function that reads them."""


@dataclass(frozen=True)
class ImageSet:
    """A data set's training and test images, and its classes' names."""

    train: Samples
    test: Samples
    classes: list[Label]
    fingerprint: str


@dataclass(frozen=True)
class Source:
    """A public data set. It is read from `$CLNB_DATA/<name>/`, or downloaded to the cache."""

    name: str
    shape: readers.Shape
    classes: int
    official: Callable[[Path], Found | None] = lambda folder: None
    """Finds the publisher's own format in a folder."""
    downloads: tuple[Download, ...] = ()
    elsewhere: str = ""
    """Where else a user can get it."""
    sizes: tuple[int, int] | None = None
    """Training and test images of the whole set, where every copy has the same."""
    test_splits: tuple[str, ...] = ("test", "val")
    """What a copy may call the test images, the right name first."""
    slack: int = 0
    """By how many test images a whole copy may fall short of `sizes`."""

    def load(self) -> ImageSet:
        """The whole data set, in the same order whatever its format."""
        found = self._find() or self._download()
        stamps = (
            f"{file.resolve()}{file.stat().st_size}{file.stat().st_mtime}" for file in found[0]
        )
        cache = cache_folder() / "decoded" / f"{self.name}-{fingerprint('1', *stamps)}.safetensors"
        with suppress(OSError):
            os.utime(cache)  # what was used longest ago is removed first
        try:
            return _open_cache(cache)
        except (FileNotFoundError, SafetensorError):
            self._decode(found, cache)
            return _open_cache(cache)

    def folders(self) -> list[Path]:
        """The folders that are searched, the user's first."""
        data = os.environ.get("CLNB_DATA")
        own = [Path(data).expanduser() / self.name] if data else []
        return [*own, cache_folder() / self.name]

    def _find(self) -> Found | None:
        for folder in filter(Path.is_dir, self.folders()):
            if found := self.official(folder) or self._shards(folder) or self._images(folder):
                return found
        return None

    def _advice(self) -> str:
        return (
            f"Put {self.name} in {self.folders()[0]}, as its official files, Parquet shards or "
            f"train/ and test/ folders of images. {self.elsewhere}"
        ).strip()

    def _download(self) -> Found:
        advice = self._advice()
        for download in self.downloads:
            download.fetch(self.folders()[-1], advice)
        if found := self._find():
            return found
        raise InputError(f"There is no copy of {self.name} here. {advice}")

    def _shards(self, folder: Path) -> Found | None:
        shards = {
            split: sorted([*folder.glob(f"{split}*.parquet"), *folder.glob(f"*/{split}*.parquet")])
            for split in ("train", *self.test_splits)
        }
        if not any(shards.values()):
            return None
        test = next(filter(shards.get, self.test_splits), self.test_splits[0])
        for split in ("train", test):
            files = shards[split]
            promised = files[0].stem.partition("-of-")[2].split("-")[0] if files else "1"
            if promised.isdigit() and len(files) < int(promised):
                raise InputError(f"{folder} has {len(files)} of {int(promised)} {split} shards.")

        def read() -> Splits:
            train, names = readers.read_parquet(shards["train"], self.shape)
            return train, readers.read_parquet(shards[test], self.shape)[0], names

        return [*shards["train"], *shards[test]], read

    def _images(self, folder: Path) -> Found | None:
        tests = [folder / name for name in self.test_splits if (folder / name).is_dir()]
        if not (tests and (folder / "train").is_dir()):
            return None
        names = readers.class_names(folder / "train")
        splits = [folder / "train", tests[0]]
        read = partial(self._read_images, splits, names)
        # A class folder's time changes with its files, and is far quicker to look up.
        return [split / n for split in splits for n in names if (split / n).is_dir()], read

    def _read_images(self, splits: list[Path], names: list[str]) -> Splits:
        train, test = (
            readers.read_files(*readers.list_images(s, names), self.shape) for s in splits
        )
        return train, test, names

    def _identified(self, found: Found) -> tuple[Splits, str]:
        """The checked data in an order that no format changes, and its fingerprint."""
        train, test, names = found[1]()
        where = os.path.commonpath(found[0])
        for kind, samples in (("training", train), ("test", test)):
            if (count := len(samples.labels.unique())) != self.classes:
                raise InputError(
                    f"{where} has {kind} images of {count} classes; {self.name} has {self.classes}."
                )
        if self.sizes and (
            len(train) != self.sizes[0] or not 0 <= self.sizes[1] - len(test) <= self.slack
        ):
            raise InputError(
                f"{where} has {len(train):,} training and {len(test):,} test images; "
                f"{self.name} has {self.sizes[0]:,} and {self.sizes[1]:,}."
            )
        train, test = train.canonical(), test.canonical()
        return (train, test, names), fingerprint(train.digest(), test.digest())

    def _decode(self, found: Found, cache: Path) -> None:
        (train, test, names), identity = self._identified(found)
        numbered = all(str(name) == str(place) for place, name in enumerate(names))
        about = {
            "classes": json.dumps(list(range(self.classes) if numbered else names)),
            "fingerprint": identity,
        }
        tensors = {
            f"{split}.{name}": tensor.contiguous()
            for split, samples in (("train", train), ("test", test))
            for name, tensor in vars(samples).items()
        }
        make_room(train.images.nbytes + test.images.nbytes)
        with atomic(cache) as scratch:
            save_file(tensors, scratch, about)


def packed_or_not(
    folder: Path, name: str, pattern: str, read: Callable[[readers.Files], Splits]
) -> Found | None:
    """A data set that comes as `name`.zip. Unpacked, its images are in the folders of `pattern`."""

    def unpacked(root: Path) -> Splits:
        names = [path.relative_to(root).as_posix() for path in root.glob(f"{pattern}/*")]
        return read(readers.Files(root, names, lambda inner: (root / inner).open("rb")))

    def packed(path: Path) -> Splits:
        with readers.reading(path), ZipFile(path) as archive:
            names = {full.removeprefix(f"{name}/"): full for full in archive.namelist()}
            return read(readers.Files(path, [*names], lambda inner: archive.open(names[inner])))

    for root in (folder / name, folder):
        if folders := sorted(root.glob(pattern)):
            return folders, partial(unpacked, root)
    archive = folder / f"{name}.zip"
    return ([archive], partial(packed, archive)) if archive.exists() else None


def all_files(
    folder: Path, found: Mapping[str, Path], names: Sequence[str], home: str
) -> list[Path]:
    """The named files among those `found`. None, if there are none or a download must go on."""
    missing = [name for name in names if name not in found]
    if 0 < len(missing) < len(names) and folder.parent != cache_folder():
        raise InputError(f"{folder} lacks {missing[0]}. Get it from {home}/.")
    return [] if missing else [found[name] for name in names]


@lru_cache(maxsize=2)
def _open_cache(cache: Path) -> ImageSet:
    with safe_open(cache, "pt") as file:
        train, test = (
            Samples(file.get_tensor(f"{split}.images"), file.get_tensor(f"{split}.labels"))
            for split in ("train", "test")
        )
        about = file.metadata()
    return ImageSet(train, test, json.loads(about["classes"]), about["fingerprint"])
