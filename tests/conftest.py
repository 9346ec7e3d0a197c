import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    parser.addoption("--gradc", default=ROOT / "build/bin/gradc", help="the command to test")
    parser.addoption("--full", action="store_true", help="also run what takes long, or downloads models")


@pytest.fixture(scope="session")
def gradc(request, tmp_path_factory):
    """The path of the command. What it compiles is cached for this run alone."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    return str(Path(request.config.getoption("--gradc")).resolve())


@pytest.fixture(scope="session")
def simulator(gradc):
    """Environment variables with which a process finds the simulated GPU. tests/cuda/simulator/driver.h has more."""
    folder = Path(gradc).parent.parent / "tests/cuda"
    assert (folder / "libcuda.so.1").exists(), "build the target gradc_simulator"
    return {"LD_LIBRARY_PATH": str(folder)}
