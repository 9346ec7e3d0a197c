import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    parser.addoption("--gradc", default=ROOT / "build/bin/gradc", help="the command to test")


@pytest.fixture(scope="session")
def gradc(request, tmp_path_factory):
    """The path of the command. What it compiles is cached for this run alone."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    return str(Path(request.config.getoption("--gradc")).resolve())
