"""`check --gradients`."""

import numpy as np
import pytest
from support.commands import EXAMPLES, call, node, refusal, result, write_graph
from support.recipe import Program


def statuses(*command, status=0):
    return {case["name"]: case["status"] for case in result(*command, "--gradients", status=status)["cases"]}


@pytest.fixture(params=["executable", "float64"])
def checker(request, gradc, tmp_path):
    """Gives the command that checks a graph: the program in its own dtypes, or gradc in float64."""

    def command(program, inputs, **keys):
        nodes = Program(program, inputs).nodes
        graph = write_graph(tmp_path / "g.json", inputs=inputs, nodes=nodes, loss="loss", **keys)
        if request.param == "float64":
            return gradc, "check", graph
        call(gradc, "compile", graph, "-o", "g")
        return "./g", "check"

    return command


def test_iris(iris, flowers):
    names = ["fc1.weight.grad", "fc1.bias.grad", "logits.weight.grad", "logits.bias.grad"]
    assert statuses(iris, "check", flowers / "rows.npz") == dict.fromkeys(names, "passed")


def test_a_transformer_on_made_up_inputs(gradc):
    assert set(statuses(gradc, "check", EXAMPLES / "transformer/transformer.json").values()) == {"passed"}


def test_random_numbers_buffers_and_kinks_are_no_faults(checker):
    program = """
        a = nn.Linear(x, in_features=10, out_features=12)
        norm = nn.BatchNorm1d(a, num_features=12)
        kept = nn.Dropout(relu(norm), p=0.3)
        loss = mean(square(kept)) + sum(relu(zeros)) + amax(zeros) + sum(sqrt(small))
    """
    parameters = {"zeros": {"shape": [3], "value": 0}, "small": {"shape": [2], "value": 0.01}}
    found = statuses(*checker(program, {"x": {"shape": [6, 10]}}, parameters=parameters))
    assert "failed" not in found.values()
    assert [found[f"{name}.grad"] for name in ("a.weight", "norm.weight", "small")] == ["passed"] * 3


def test_a_wrong_gradient_is_found(checker):
    """`detach` hides a part of the loss from the gradient."""
    inputs = {"x": {"shape": [2, 3]}, "y": {"shape": [2, 3]}, "hidden": {"shape": [2, 3]}}
    command = checker("loss = sum(sin(x) * y + detach(x) * hidden)", inputs, wrt=["x", "y"])
    data = f"x={[[0] * 3] * 2}", f"y={[[2] * 3] * 2}", "hidden=[[0, 0.25, 0], [0, 0, 1]]"
    wrong, right = result(*command, *data, "--gradients", status=1)["cases"]
    assert "2 of 6 elements differ; the worst, at [1, 2], is 2.0 but should be " in wrong["messages"][0]
    assert float(wrong["messages"][0].split("should be ")[1].split()[0]) == pytest.approx(3, abs=1e-2)
    assert right["status"] == "passed"


def test_one_wrong_element_among_many_is_found(checker):
    inputs = {"x": {"shape": [2000]}, "hidden": {"shape": [2000]}}
    np.savez("data.npz", x=np.linspace(-1, 1, 2000), hidden=np.arange(2000) == 1234)
    command = checker("loss = sum(square(x) / 20 + detach(x) * hidden)", inputs, wrt="x")
    (case,) = result(*command, "data.npz", "--gradients", status=1)["cases"]
    assert "along a random direction" in case["messages"][0]


def test_halves_need_float64(gradc, tmp_path):
    nodes = [node("padded", "pad", "w", [1, 1], value=0.5), node("y", "tanh", "padded"), node("loss", "prod", "y")]
    parameters = {"w": {"shape": [3], "dtype": "float16", "value": [1, 2, -1]}}
    graph = write_graph(tmp_path / "g.json", parameters=parameters, nodes=nodes, loss="loss", wrt=["w", "y"])
    assert statuses(gradc, "check", graph) == {"w.grad": "passed", "y.grad": "skipped"}
    call(gradc, "compile", graph, "-o", "g")
    assert "nothing could be checked" in call("./g", "check", "--gradients", status=1).stderr


def test_a_loss_that_is_not_finite(gradc, tmp_path):
    nodes = [node("y", "log", "x"), node("loss", "sum", "y")]
    graph = write_graph(tmp_path / "g.json", inputs={"x": {"shape": [50]}}, nodes=nodes, loss="loss", wrt="x")
    assert "the loss is nan on made-up inputs; give DATA" in refusal(gradc, "check", graph, "--gradients")
