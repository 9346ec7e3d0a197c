from pathlib import Path

import numpy as np
import pytest
from support.commands import IRIS, call, write_graph
from support.training import BUSY


@pytest.fixture(scope="session")
def iris(gradc, tmp_path_factory):
    path = tmp_path_factory.mktemp("iris") / "iris"
    call(gradc, "compile", IRIS, "-o", path)
    return path


@pytest.fixture(scope="session")
def flowers(tmp_path_factory):
    """Files of made-up data for the Iris graph: one batch, and 35 rows."""
    folder, random = tmp_path_factory.mktemp("flowers"), np.random.default_rng(0)
    x, target = random.standard_normal((35, 4), np.float32), random.integers(3, size=35)
    np.savez(folder / "batch.npz", x=x[:10], target=target[:10])
    np.savez(folder / "rows.npz", x=x, target=target)
    return folder


@pytest.fixture(scope="session")
def installed(gradc, tmp_path_factory):
    """A prefix that `cmake --install` has filled."""
    prefix = tmp_path_factory.mktemp("installed")
    call("cmake", "--install", Path(gradc).parents[1], "--prefix", prefix)
    return prefix


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def busy(gradc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    call(gradc, "compile", write_graph(folder / "busy.json", **BUSY), "-o", folder / "busy")
    return folder / "busy"
