import os
import sys

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
os.environ["CLNB_DEVICE"] = "cpu"  # tests score CPU images on any machine; GPU tests name CUDA


@pytest.fixture(autouse=True)
def no_outside_data(tmp_path_factory, monkeypatch):
    """Tests see none of the user's data, and leave nothing in the user's cache."""
    monkeypatch.delenv("CLNB_DATA", raising=False)
    monkeypatch.setenv("CLNB_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("OMP_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))


@pytest.fixture(autouse=True)
def no_figure_left_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
