import functools
import os
from pathlib import Path

import pytest
from support.emulators import GUARDED, MACHINES, EmulatedRunner, compile_driver
from support.processors import INSTRUCTION_SETS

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


@pytest.fixture(params=INSTRUCTION_SETS.values(), ids=INSTRUCTION_SETS)
def cpu(request):
    """The options for each instruction set in turn."""
    return "--cpu", request.param


@pytest.fixture(scope="session")
def driver_for(tmp_path_factory):
    machines = MACHINES | GUARDED
    return functools.cache(lambda name: compile_driver(machines[name], tmp_path_factory.mktemp(name) / "driver.o"))


@pytest.fixture
def runner_on(gradc, tmp_path, driver_for):
    """Gives a runner of graphs for an emulated machine, or for an instruction set with guard pages."""
    return lambda name: EmulatedRunner(gradc, tmp_path, (MACHINES | GUARDED)[name], driver_for(name))
