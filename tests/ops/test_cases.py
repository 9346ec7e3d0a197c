"""Compiled graphs against PyTorch's values: the whole graph files in cases/, and the recipes in recipes/."""

import json

import numpy as np
import pytest
from support.emulators import GUARDED, MACHINES
from support.recipe import TESTS, cases_of, recording_of, topics
from support.runner import Runner

FILES = [
    pytest.param(case, id=f"{path.stem}: {case['name']}")
    for path in sorted((TESTS / "ops/cases").glob("*.json"))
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
    """Every file runs on AArch64, and every recipe on each instruction set. Unless --full, the rest are samples."""
    every = metafunc.config.getoption("--full")
    if metafunc.function is test_file_on_another_processor:
        chosen = [
            pytest.param(machine, *file.values, id=f"{machine}: {file.id}")
            for turn, machine in enumerate(MACHINES)
            for number, file in enumerate(FILES)
            if every or machine == "aarch64" or number % 6 == turn or file.values[0]["name"] in ALWAYS
        ]
        metafunc.parametrize(("machine", "case"), chosen)
    if metafunc.function is test_recipe:
        chosen = [
            pytest.param(machine, *recipe.values, id=f"{machine}: {recipe.id}")
            for number, recipe in enumerate(RECIPES)
            for machine in [*GUARDED, "aarch64", "command"]
            if every or machine in GUARDED or number % 8 == {"aarch64": 0, "command": 4}[machine]
        ]
        metafunc.parametrize(("machine", "topic", "case"), chosen)


def test_file_on_another_processor(runner_on, machine, case):
    check_file(runner_on(machine), case)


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


def test_recipe(gradc, tmp_path, runner_on, machine, topic, case):
    recorded = json.loads(recording_of(topic).read_text()).get(case.name, {})
    assert recorded.get("fingerprint") == case.fingerprint(), f"the case has changed: run tests/ops/record.py {topic}"
    graph = case.graph
    if recorded["weights"]:
        weights = {
            name: np.array(flat, dtype).reshape(shape) for name, (dtype, shape, flat) in recorded["weights"].items()
        }
        np.savez(tmp_path / "weights.npz", **weights)
        graph = graph | {"weights": "weights.npz"}
    runner = Runner(gradc, tmp_path) if machine == "command" else runner_on(machine)
    results = runner.results(graph, case.inputs, epochs=case.epochs)

    def fault(name, dtype, shape, flat):
        if (results.dtypes[name], list(results[name].shape)) != (dtype, shape):
            return f"{name} is {results.dtypes[name]}{list(results[name].shape)}, not {dtype}{shape}"
        return difference(name, results[name], np.array(flat, dtype=object).reshape(shape), case.rtol, case.atol)

    assert results.keys() == recorded["expected"].keys()
    check(fault(name, *want) for name, want in recorded["expected"].items())
