"""What a graph file's keys mean, and the pages that are generated from the op library."""

import json
import subprocess

import jsonschema
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.recipe import TESTS, Program
from support.runner import Runner, read_results

ROOT = TESTS.parent


def graph(program, inputs, **keys):
    parsed = Program(program, inputs)
    return {"inputs": inputs, "nodes": parsed.nodes, "outputs": parsed.outputs, **keys}


def test_ways_to_write_arguments(gradc, tmp_path):
    program = """
        spread = view(x, 1, n)
        product = einsum('i,i', x, x)
        scaled = x * n
        filled = full([n], '-inf', dtype='torch.double', device='cpu', out=None)
        weighted = nn.NLLLoss(spread, zeros(1, dtype='long'), weight=[3, 1], reduction='sum')
        summed = sum(spread, axis=0)
    """
    file = graph(program, {"x": {"shape": ["n"]}}, dims={"n": 5})
    results = Runner(gradc, tmp_path).results(file, {"x": [1, 2]}, "--dim", "n=2")
    expected = {"spread": [[1, 2]], "product": 5, "scaled": [2, 4], "filled": [-np.inf] * 2, "weighted": -3}
    assert {name: array.tolist() for name, array in results.items()} == expected | {"summed": [1, 2]}
    assert results.dtypes["filled"] == "float64"


def test_ops_in_place(gradc, tmp_path):
    program = """
        total = zeros([2])
        before = total + 1
        _added = add_(total, x)
        _cut = relu(total, inplace=True)
        after = view(total, 2) * 2
    """
    results = Runner(gradc, tmp_path).results(graph(program, {"x": {"shape": [2]}}), {"x": [3, -4]})
    assert {name: array.tolist() for name, array in results.items()} == {
        "total": [3, 0],
        "before": [1, 1],
        "after": [6, 0],
    }


def test_state_from_values_inits_and_weights(gradc, tmp_path):
    np.savez(tmp_path / "weights.npz", loaded=[7, 8], flags=[True, False, True], **{"fc.bias": [0.5]})
    file = graph(
        "fc = nn.Linear(x, in_features=2, out_features=1); loss = sum(fc) + sum(loaded)",
        {"x": {"shape": [2, 2]}},
        parameters={"loaded": {"shape": [2]}},
        buffers={
            "flat": {"shape": [2, 2], "value": [1, 2, 3, "inf"]},
            "filled": {"shape": [2], "dtype": "int64", "value": 2**62 + 1},
            "flags": {"shape": [3], "dtype": "bool"},
            "calls": {"shape": [], "value": 0},
        },
        weights="weights.npz",
        loss="loss",
        optimizer={"name": "SGD", "lr": 1},
    )
    file["nodes"][0] |= {"init": {"weight": {"name": "constant", "val": 3}}, "requires_grad": False}
    file["nodes"].append({"name": "counted", "op": "add_", "args": ["calls", 1]})
    state = Runner(gradc, tmp_path).results(file, {"x": [[1, 2], [3, 4]]}, epochs=2)
    assert {name: array.tolist() for name, array in state.items()} == {
        "loaded": [5, 6],
        "flat": [[1, 2], [3, np.inf]],
        "filled": [2**62 + 1] * 2,
        "flags": [True, False, True],
        "calls": 2,
        "fc.weight": [[3, 3]],
        "fc.bias": [0.5],
    }


def test_wrt_replaces_the_parameters(gradc, tmp_path):
    file = graph("hidden = x * 3; loss = sum(hidden * hidden)", {"x": {"shape": [2]}}, loss="loss", wrt=["hidden", "x"])
    results = Runner(gradc, tmp_path).results(file, {"x": [1, 2]}, "--entry", "gradients")
    assert {name: array.tolist() for name, array in results.items()} == {
        "loss": 45,
        "hidden.grad": [6, 12],
        "x.grad": [18, 36],
    }


def test_gradients_then_apply_is_a_train_step(gradc, tmp_path):
    program = """
        fc = nn.Linear(x, in_features=3, out_features=4)
        norm = nn.BatchNorm1d(tanh(fc), num_features=4)
        dropped = nn.Dropout(norm)
        loss = sum(sin(dropped))
    """
    optimizer = {"name": "SGD", "lr": 0.1, "momentum": 0.9, "clip_grad_norm": 1}
    file = graph(program, {"x": {"shape": [4, 3]}}, loss="loss", optimizer=optimizer)
    runner, x = Runner(gradc, tmp_path), {"x": (np.arange(12).reshape(4, 3) / 8).tolist()}
    fused = runner.results(file, x, epochs=1)
    gradients = runner.results(file, x, "--entry", "gradients", "--save", "half.safetensors")
    given = {name: array.tolist() for name, array in gradients.items() if name != "loss"}
    data = [f"{name}={json.dumps(values)}" for name, values in given.items()]
    flags = "--entry", "apply", "--resume", "half.safetensors", "--save", "whole.safetensors"
    assert runner.command("run", file, *data, *flags).returncode == 0
    for name, array in read_results(tmp_path / "whole.safetensors").items():
        assert_allclose(array, fused[name], rtol=1e-5, atol=1e-7)


def test_half_parameters_train_in_float32(gradc, tmp_path):
    """In float16, Adam's epsilon and the squared gradient would both be zero."""
    parameters = {"w": {"shape": [2], "dtype": "float16", "value": 1}}
    inputs = {"x": {"shape": [2], "dtype": "float16"}}
    file = graph(
        "loss = sum(w * x)", inputs, parameters=parameters, loss="loss", optimizer={"name": "Adam", "lr": 0.125}
    )
    assert_array_equal(Runner(gradc, tmp_path).results(file, {"x": [1e-4, 0]}, epochs=2)["w"], [0.75, 1])


def test_a_file_as_windows_saves_it(gradc, tmp_path):
    text = json.dumps(graph("größe = x + 1", {"x": {"shape": []}}), indent="\t", ensure_ascii=False)
    saved = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert Runner(gradc, tmp_path).results(saved, {"x": 1}) == {"größe": 2}


@pytest.mark.parametrize(("command", "page"), [("ops --markdown", "ops.md"), ("schema", "graph.schema.json")])
def test_generated_pages_are_current(gradc, command, page):
    current = subprocess.check_output([gradc, *command.split()], text=True)
    assert (ROOT / "docs" / page).read_text() == current, f"run: gradc {command} > docs/{page}"


def test_the_schema_takes_the_examples_and_refuses_mistakes():
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/graph.schema.json").read_text()))
    examples = list((ROOT / "examples").rglob("*.json"))
    assert examples
    for path in examples:
        validator.validate(json.loads(path.read_text()))
    for mistake in ({"ouputs": []}, {"nodes": [{"name": "y", "op": "sofmax"}]}, {"inputs": {"x": {}}}):
        assert not validator.is_valid(mistake)
