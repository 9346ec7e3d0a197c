import functools
import os
from pathlib import Path

import numpy as np
import pytest
from support.commands import IRIS, call, write_graph
from support.emulators import GUARDED, MACHINES, EmulatedRunner, compile_driver
from support.processors import INSTRUCTION_SETS
from support.training import BUSY

ROOT = Path(__file__).resolve().parent.parent
# The compiler then verifies its IR after every pass.
os.environ["GRADC_VERIFY"] = "1"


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
