"""Compiled graphs against PyTorch's values: the whole graph files in cases/, and the recipes in recipes/."""

import functools
import json

import numpy as np
import pytest
from support.emulators import MACHINES, EmulatedRunner, compile_driver
from support.recipe import TESTS, cases_of, recording_of, topics
from support.runner import Runner

FILES = [
    pytest.param(case, id=f"{path.stem}: {case['name']}")
    for path in sorted((TESTS / "cases").glob("*.json"))
    for case in json.loads(path.read_text())
]
# These need the most of a small machine: wide products, float16, and a contraction's tails.
ALWAYS = {"random moments", "casts", "conv2d"}
RECIPES = [pytest.param(topic, case, id=f"{topic}: {case.name}") for topic in topics() for case in cases_of(topic)]


def difference(name, got, want, rtol, atol):
    """`want` holds "nan" and "inf" as text. Integers must be exact."""
    want = np.array(want, dtype=np.float64 if got.dtype.kind == "f" else got.dtype)
    if got.shape != want.shape and not got.size == want.size == 0:
        return f"{name} has shape {got.shape}, not {want.shape}"
    want = want.reshape(got.shape)
    close = np.isclose(got, want, rtol=rtol, atol=atol, equal_nan=True) if got.dtype.kind == "f" else got == want
    return None if close.all() else f"{name} at {np.argwhere(~close)[0]} is {got[~close][:4]}, not {want[~close][:4]}"


def check(faults):
    report = "\n".join(filter(None, faults))
    assert not report, report


def pytest_generate_tests(metafunc):
    """AArch64 gets every file. Unless --full, the other machines each get another sixth of them."""
    if metafunc.function is test_file_on_another_processor:
        every = metafunc.config.getoption("--full")
        chosen = [
            pytest.param(machine, *file.values, id=f"{machine}: {file.id}")
            for turn, machine in enumerate(MACHINES)
            for number, file in enumerate(FILES)
            if every or machine == "aarch64" or number % 6 == turn or file.values[0]["name"] in ALWAYS
        ]
        metafunc.parametrize(("machine", "case"), chosen)


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return functools.cache(lambda name: compile_driver(MACHINES[name], tmp_path_factory.mktemp(name) / "driver.o"))


def test_file_on_another_processor(gradc, tmp_path, driver, machine, case):
    check_file(EmulatedRunner(gradc, tmp_path, MACHINES[machine], driver(machine)), case)


@pytest.mark.parametrize("case", FILES)
def test_file(gradc, tmp_path, case):
    check_file(Runner(gradc, tmp_path), case)


def check_file(runner, case):
    if "error" in case:
        done = runner.attempt(case["graph"], case["inputs"])
        assert done.returncode == 1
        assert all(word in done.stderr.lower() for word in case["error"]), done.stderr
        return
    results = runner.results(case["graph"], case["inputs"], epochs=case.get("epochs"))
    tolerances = case.get("rtol", 1e-4), case.get("atol", 1e-6)
    check(difference(name, results[name], want, *tolerances) for name, want in case["expected"].items())


@pytest.mark.parametrize(("topic", "case"), RECIPES)
def test_recipe(gradc, tmp_path, topic, case):
    recorded = json.loads(recording_of(topic).read_text()).get(case.name, {})
    assert recorded.get("fingerprint") == case.fingerprint(), f"the case has changed: run tests/record.py {topic}"
    graph = case.graph
    if recorded["weights"]:
        weights = {
            name: np.array(flat, dtype).reshape(shape) for name, (dtype, shape, flat) in recorded["weights"].items()
        }
        np.savez(tmp_path / "weights.npz", **weights)
        graph = graph | {"weights": "weights.npz"}
    results = Runner(gradc, tmp_path).results(graph, case.inputs, epochs=case.epochs)

    def fault(name, dtype, shape, flat):
        if (results.dtypes[name], list(results[name].shape)) != (dtype, shape):
            return f"{name} is {results.dtypes[name]}{list(results[name].shape)}, not {dtype}{shape}"
        return difference(name, results[name], np.array(flat, dtype=object).reshape(shape), case.rtol, case.atol)

    assert results.keys() == recorded["expected"].keys()
    check(fault(name, *want) for name, want in recorded["expected"].items())
