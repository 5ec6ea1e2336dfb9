"""SVHN's cropped digits (Netzer, Wang, Coates, Bissacco, Wu and Ng, 2011)."""

from pathlib import Path

import torch

from clnb.data.download import Download
from clnb.data.readers import reading
from clnb.data.samples import Samples
from clnb.data.source import Found, Source, all_files

SITE = "http://ufldl.stanford.edu/housenumbers"
MD5 = {
    "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
    "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
}


def _read_mat(path: Path) -> Samples:
    from scipy.io.matlab import MatReadError, loadmat

    with reading(path), path.open("rb") as file:
        try:
            arrays = loadmat(file, variable_names=["X", "y"])
        except (MatReadError, IndexError, TypeError) as error:
            raise ValueError(error) from error
        if arrays["X"].shape != (32, 32, 3, arrays["y"].size):
            raise ValueError("not the cropped digits")
    labels = torch.from_numpy(arrays["y"].flatten().astype("int64")) % 10  # 0 is stored as 10
    return Samples(torch.from_numpy(arrays["X"]).permute(3, 2, 0, 1), labels)


def _mat_files(folder: Path) -> Found | None:
    paths = all_files(folder, {path.name: path for path in folder.iterdir()}, [*MD5], SITE)
    return (paths, lambda: (_read_mat(paths[0]), _read_mat(paths[1]), [])) if paths else None


SVHN = Source(
    "svhn",
    (3, 32, 32),
    classes=10,
    official=_mat_files,
    downloads=tuple(Download(name, [f"{SITE}/{name}"], md5) for name, md5 in MD5.items()),
    elsewhere="Hugging Face has it as ufldl-stanford/svhn, cropped_digits.",
    sizes=(73_257, 26_032),
)
