import shutil
from functools import partial

import pytest

from clnb import lifelong
from clnb.lifelong.samples import tiny_network, write_digits


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """Folders of digits: `low` and `high` to learn from, and `new` to ask about."""
    root = tmp_path_factory.mktemp("digits")
    write_digits(root / "low", (0, 1, 2), 30)
    write_digits(root / "high", (6, 7), 30)
    write_digits(root / "new", (0, 1, 2, 6, 7), 6, test=True)
    return root


@pytest.fixture(scope="session")
def learn():
    return partial(lifelong.learn, backbone=tiny_network, size=28)


@pytest.fixture(scope="session")
def predict():
    return partial(lifelong.predict, backbone=tiny_network)


@pytest.fixture(scope="session")
def _two_tasks(tmp_path_factory, digits, learn):
    folder = tmp_path_factory.mktemp("two") / "model"
    learn(folder, digits / "low", "low", keep="calibration")
    learn(folder, digits / "high", "high", keep="linear")
    return folder


@pytest.fixture
def model(_two_tasks, tmp_path):
    """A folder with a calibrated task, `low`, and a linear one, `high`."""
    return shutil.copytree(_two_tasks, tmp_path / "model")


@pytest.fixture(scope="session")
def _grown(tmp_path_factory, digits, learn):
    folder = tmp_path_factory.mktemp("grown") / "model"
    learn(folder, digits / "low")
    learn(folder, digits / "high")
    return folder


@pytest.fixture
def grown(_grown, tmp_path):
    """A folder whose classifier learned `low` and then `high`."""
    return shutil.copytree(_grown, tmp_path / "grown")


@pytest.fixture(scope="session")
def contents():
    def read(folder):
        return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}

    return read
