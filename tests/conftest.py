import shutil

import pytest
import torch
from hypothesis import settings

import lonas
from tests.support import PRECISIONS, TINY, set_precision, tiny_config

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LONAS_DATA_DIR", raising=False)


@pytest.fixture
def config(tmp_path):
    return tiny_config(tmp_path / "tiny.toml")


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A finished search to compare with. Read only."""
    return lonas.search(out=tmp_path_factory.mktemp("unbroken"), **TINY).folder


@pytest.fixture
def run(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


@pytest.fixture(params=PRECISIONS)
def precision(request, monkeypatch):
    """Train as a machine with that precision does, whatever this one has."""
    set_precision(monkeypatch, request.param)
