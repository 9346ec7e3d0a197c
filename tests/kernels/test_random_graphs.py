"""Optimised code must agree with unoptimised code, and gradients with finite differences.

In tests/, `python -m kernels.test_random_graphs GRADC FIRST END` checks more seeds, and lists those that fail.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.commands import node
from support.emulators import GUARDED
from support.processors import INSTRUCTION_SETS
from support.programs import Program, declared
from support.random_graphs import RandomGraph

GRAPHS_IN_A_FILE = 10
TOLERANCES = {"float32": 2e-4, "float64": 1e-11}
STEP = 1e-7


def graph_of(seed):
    return RandomGraph(seed, "float64" if seed % 2 else "float32")


def joined(graphs):
    data = {name: array for graph in graphs for name, array in graph.data.items()}
    inputs = declared(data)
    return {
        "parameters": {name: inputs.pop(name) | {"value": 0} for graph in graphs for name in graph.parameters},
        "inputs": inputs,
        "nodes": [each for graph in graphs for each in graph.nodes],
        "outputs": [name for graph in graphs for name in graph.outputs],
    }, data


def assert_close(actual, expected, dtype, name):
    scale = 1 + np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, 0, TOLERANCES[dtype] * scale, equal_nan=False, err_msg=name)


def check(gradc, folder, graphs):
    source, data = joined(graphs)
    plain = Program(gradc, folder / "plain", source, "-O0")(data)
    for cpu in INSTRUCTION_SETS.values():
        check_against(plain, Program(gradc, folder / cpu, source, "--cpu", cpu), graphs, data)


def check_against(plain, optimised, graphs, data):
    results, threaded = optimised(data, "--threads", 1), optimised(data, "--threads", 3)
    for graph in graphs:
        for name in graph.outputs:
            assert_close(results[name], plain[name], graph.dtype, name)
            assert results[name].tobytes() == threaded[name].tobytes(), f"{name} depends on the number of threads"

    precise = [graph for graph in graphs if graph.dtype == "float64"]
    directions = {x.name: np.random.default_rng(g.seed).uniform(-1, 1, x.shape) for g in precise for x in g.variables}
    above, below = (
        optimised(data | {name: data[name] + step * direction for name, direction in directions.items()})
        for step in (STEP, -STEP)
    )
    for graph in precise:
        terms = [results[g.name] * directions[x.name] for x, g in zip(graph.variables, graph.gradients, strict=True)]
        slope = (above[graph.loss.name] - below[graph.loss.name]) / (2 * STEP)
        size = 1 + abs(results[graph.loss.name]) + sum(np.linalg.norm(term) for term in terms)
        assert abs(sum(term.sum() for term in terms) - slope) < 1e-6 * size, f"the gradient of graph {graph.seed}"


def check_training(gradc, folder, graphs, cpu=()):
    """A step, fused and in place, must move each parameter against the gradient that `forward` gives."""
    source, data = joined(graphs)
    if not source["parameters"]:
        return
    source["nodes"] += [node("losses", "stack", [graph.loss.name for graph in graphs]), node("loss", "sum", "losses")]
    source |= {"loss": "loss", "optimizer": {"name": "SGD", "lr": 1}}
    program = Program(gradc, folder / "trained", source, *cpu)
    gradients = program(data)
    program(data, "--entry", "train_step", "--save", folder / "stepped.npz")
    with np.load(folder / "stepped.npz") as stepped:
        for name in source["parameters"]:
            assert_close(data[name] - stepped[name], gradients[f"{name}_grad"], data[name].dtype.name, name)


@pytest.mark.parametrize("first", range(200, 240, GRAPHS_IN_A_FILE))
def test_random_training_steps(gradc, tmp_path, cpu, first):
    check_training(gradc, tmp_path, [graph_of(seed) for seed in range(first, first + GRAPHS_IN_A_FILE)], cpu)


@pytest.mark.parametrize("first", range(0, 200, GRAPHS_IN_A_FILE))
def test_random_graphs(gradc, tmp_path, first):
    check(gradc, tmp_path, [graph_of(seed) for seed in range(first, first + GRAPHS_IN_A_FILE)])


@pytest.mark.parametrize("machine", [*GUARDED, "aarch64"])
@pytest.mark.parametrize("first", range(240, 260, GRAPHS_IN_A_FILE))
def test_random_graphs_beside_guard_pages_and_on_aarch64(gradc, tmp_path, runner_on, machine, first):
    graphs = [graph_of(seed) for seed in range(first, first + GRAPHS_IN_A_FILE)]
    source, data = joined(graphs)
    source = {"inputs": declared(data), "nodes": source["nodes"], "outputs": source["outputs"]}
    plain, results = Program(gradc, tmp_path / "plain", source, "-O0")(data), runner_on(machine).results(source, data)
    for graph in graphs:
        for name in graph.outputs:
            assert_close(results[name], plain[name], graph.dtype, name)


def failures(gradc, folder, seeds):
    try:
        graphs = [graph_of(seed) for seed in seeds]
        check(gradc, folder, graphs)
        for cpu in INSTRUCTION_SETS.values():
            check_training(gradc, folder, graphs, ("--cpu", cpu))
        return []
    except AssertionError as error:
        alone = [found for seed in seeds if len(seeds) > 1 for found in failures(gradc, folder, [seed])]
        return alone or [f"seeds {list(seeds)}: {error}"]


if __name__ == "__main__":
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for start in range(int(sys.argv[2]), int(sys.argv[3]), GRAPHS_IN_A_FILE):
            for failure in failures(sys.argv[1], Path(scratch), range(start, start + GRAPHS_IN_A_FILE)):
                print(failure, flush=True)
                failed = True
    sys.exit(failed)
