"""`--print` and `--check-nan`, which look at the values inside a call."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import torch
from support.commands import IRIS, call, node, refusal, result, write_graph

X = [[1.0, -2.0, 3.0], [0.5, 0.25, -1.0]]
W = [[0.1, 0.2, 0.3], [-0.4, 0.5, 0.6]]


@pytest.fixture
def layers():
    return write_graph(
        Path("layers.json"),
        inputs={"x": {"shape": [2, 3]}},
        parameters={"w": {"shape": [2, 3], "value": W}},
        nodes=[
            node("z", "linear", "x", "w"),
            node("same", "nn.Dropout", "z", p=0.0),
            node("h[0]", "tanh", "same"),
            node(["top", "where"], "max", "h[0]", dim=1),
            node("unused", "exp", "z"),
            node("loss", "sum", "top"),
        ],
        outputs=["top"],
        loss="loss",
        optimizer={"name": "SGD", "lr": 0.1},
    )


def in_pytorch():
    values = {"x": torch.tensor(X, requires_grad=True), "w": torch.tensor(W, requires_grad=True)}
    values["z"] = values["x"] @ values["w"].T
    values["same"] = values["z"].clone()
    values["h[0]"] = values["same"].tanh()
    values["top"] = values["h[0]"].max(1).values
    values["loss"] = values["top"].sum()
    gradients = torch.autograd.grad(values["loss"], list(values.values()))
    return {**values, **{f"{name}.grad": gradient for name, gradient in zip(values, gradients, strict=True)}}


def printing(*names):
    return [word for name in names for word in ("--print", name)]


@pytest.mark.parametrize(
    ("entry", "words", "names"),
    [
        ("forward", ["h[0]", "w", "x", "same", "top"], ["top", "x", "w", "same", "h[0]"]),
        ("forward", ["*"], ["top", "z", "same", "h[0]"]),
        ("gradients", ["x.grad", "h*.grad"], ["loss", "w.grad", "h[0].grad", "x.grad"]),
        ("train_step", ["*.grad"], ["loss", "loss.grad", "top.grad", "h[0].grad", "same.grad", "z.grad", "w.grad"]),
    ],
)
def test_values_and_gradients_are_printed_by_name(gradc, layers, entry, words, names):
    printed = result(gradc, "run", layers, *printing(*words), f"x={X}", "--entry", entry)
    assert list(printed) == names
    expected = in_pytorch()
    for name, values in printed.items():
        np.testing.assert_allclose(values, expected[name].detach(), atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("loss", "forward does not compute 'loss', but --entry gradients does"),
        ("z.grad", "forward does not compute 'z.grad', but --entry gradients does"),
        ("sam", "did you mean 'same'?"),
        ("unused", "no entry point computes a value 'unused'"),
    ],
)
def test_a_name_that_finds_nothing_is_refused(gradc, layers, word, message):
    assert message in refusal(gradc, "run", layers, f"x={X}", "--print", word)


def test_an_onnx_value_goes_by_its_own_name_or_its_nodes(gradc):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { a = Neg(x) b = Relu(a) y = Exp(b) }'
    )
    model.graph.node[1].name = "/layer/Relu"
    onnx.save(model, "g.onnx")
    printed = result(gradc, "run", "g.onnx", "x=[1, -2]", *printing("a", "/layer/Relu"))
    assert (printed["a"], printed["b"]) == ([-1, 2], [0, 2])


def test_only_the_first_dump_has_names(gradc, layers):
    for stage in "graph", "simplify":
        Path(f"{stage}.mlir").write_text(call(gradc, "inspect", layers, "--stage", stage).stdout)
    assert "z" in result(gradc, "run", "graph.mlir", f"x={X}", "--print", "z", "--check-nan")
    assert "have no names" in refusal(gradc, "run", "simplify.mlir", f"x={X}", "--print", "z")
    assert "needs the graph itself" in refusal(gradc, "run", "simplify.mlir", f"x={X}", "--check-nan")


def test_an_executable_says_where_these_options_go(iris):
    assert "give it to 'gradc run GRAPH'" in refusal(iris, "run", "--check-nan", status=2)
    assert "give it to 'gradc run GRAPH'" in refusal(iris, "run", "--print", "hidden", status=2)


@pytest.fixture(scope="module")
def fragile(gradc, tmp_path_factory):
    """One graph that each input breaks in another place."""
    folder = tmp_path_factory.mktemp("fragile")
    graph = write_graph(
        folder / "fragile.json",
        inputs={name: {"shape": [2]} for name in ("logged", "rooted", "added")},
        parameters={"w": {"shape": [2], "value": 1}},
        nodes=[
            node("log", "log", "logged"),
            node("hidden", "sigmoid", "log"),
            node("scaled", "mul", "rooted", "w"),
            node("root", "sqrt", "scaled"),
            node("beside", "tanh", "scaled"),
            node("all", "cat", ["hidden", "root", "beside", "added"]),
            node("loss", "sum", "all"),
        ],
        loss="loss",
        optimizer={"name": "SGD", "lr": 1e30},
    )
    call(gradc, "compile", graph, "--check-nan", "-o", folder / "fragile")
    return folder / "fragile"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"logged": "[1, -1]"}, "node 'log' (log): its forward pass makes a NaN"),
        ({"logged": "[1, 0]"}, "node 'log' (log): its forward pass makes an infinity"),
        ({"logged": "[1, 0]", "rooted": "[-1, 1]"}, "node 'log' (log): its forward pass makes an infinity"),
        ({"rooted": "[-1, 1]"}, "node 'root' (sqrt): its forward pass makes a NaN"),
        ({"rooted": "[0, 1]"}, "node 'root' (sqrt): its backward pass makes an infinity"),
        ({"rooted": "[1e30, 1]"}, "node 'optimizer': the update of 'w' makes an infinity"),
        ({"added": "[3e38, 3e38]"}, "node 'loss' (sum): its forward pass makes an infinity"),
        ({"added": '["nan", 1]'}, "error: the input 'added' holds a NaN"),
        ({"added": '["inf", 1]'}, "error: the input 'added' holds an infinity"),
        ({"added": '["inf", "-inf"]'}, "node 'loss' (sum): its forward pass makes a NaN"),
    ],
)
def test_the_first_node_at_fault_is_named(fragile, changes, message):
    data = {"logged": "[1, 2]", "rooted": "[1, 2]", "added": "[1, 2]"} | changes
    assert message in refusal(fragile, "run", *map("=".join, data.items()), "--entry", "train_step")


def test_weights_that_are_broken_already_are_named(gradc, flowers):
    weights = {"fc1.weight": (16, 4), "fc1.bias": 16, "logits.weight": (3, 16), "logits.bias": 3}
    weights = {name: np.ones(shape, np.float32) for name, shape in weights.items()}
    weights["logits.bias"][1] = np.nan
    np.savez("weights.npz", **weights)
    message = refusal(gradc, "run", IRIS, flowers / "batch.npz", "--weights", "weights.npz", "--check-nan")
    assert "node 'logits' (nn.Linear): the state 'logits.bias' holds a NaN" in message


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_mask_passes_until_it_hides_a_whole_row(gradc, simulator, target):
    graph = write_graph(
        Path("masked.json"),
        inputs={"hidden": {"shape": [3], "dtype": "bool"}, "bias": {"shape": [3]}},
        parameters={"w": {"shape": [3], "value": [1, 2, 3]}},
        nodes=[
            node("masked", "masked_fill", "w", "hidden", "-inf"),
            node("scores", "add", "masked", "bias"),
            node("shares", "softmax", "scores", dim=0),
            node("loss", "std", "shares"),
        ],
        loss="loss",
    )
    call(gradc, "compile", graph, "--check-nan", "--target", target, "-o", "masked")
    run = ["./masked", "run", 'bias=["-inf", 0, 0]']
    assert result(*run, "hidden=[false, true, false]", env=simulator)["loss"] == pytest.approx(3**-0.5)
    message = refusal(*run, "hidden=[false, true, true]", env=simulator)
    assert "node 'shares' (softmax): its forward pass makes a NaN" in message


def test_a_healthy_run_is_not_changed(gradc, flowers, iris):
    train = [flowers / "rows.npz", "--epochs", 2, "--save"]
    call(gradc, "train", IRIS, "--check-nan", *train, "checked.safetensors")
    call(iris, "train", *train, "plain.safetensors")
    run = [iris, "run", flowers / "batch.npz", "--weights"]
    np.testing.assert_allclose(
        result(*run, "checked.safetensors")["logits"], result(*run, "plain.safetensors")["logits"], rtol=1e-4
    )


def test_printing_keeps_the_rows_free(gradc):
    printed = result(gradc, "run", IRIS, f"x={[[1, 2, 3, 4]] * 3}", "--print", "hidden", "--check-nan")
    assert np.shape(printed["hidden"]) == (3, 16)
