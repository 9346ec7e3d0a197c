import ctypes

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_cache(gradc):
    """The command's fixture keeps what is compiled out of the user's cache."""


@pytest.fixture(scope="session")
def driver(simulator):
    """The simulated CUDA driver. Once it is loaded, models in this process find it."""
    return ctypes.CDLL(f"{simulator['LD_LIBRARY_PATH']}/libcuda.so.1")
