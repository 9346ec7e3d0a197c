"""What recorded values cannot show: the cost of derivatives, loops written by hand, and refusals."""

import re

import numpy as np
import pytest
from support.commands import call, node, refusal, result, write_graph
from support.programs import Program, evaluate


def after_autodiff(gradc, folder, inputs, nodes):
    shapes = {name: {"shape": shape} for name, shape in inputs.items()}
    graph = write_graph(folder / "graph.json", inputs=shapes, nodes=nodes, outputs=[nodes[-1]["name"]])
    return call(gradc, "inspect", graph, "--stage", "autodiff").stdout


def largest_tensor(text):
    return max(np.prod([int(size) for size in sizes.split("x")]) for sizes in re.findall(r"tensor<([\dx]+)x", text))


def test_the_ops_of_a_hessian_do_not_grow_with_its_size(gradc, tmp_path):
    nodes = [node("z", "linear", "x", "w"), node("y", "tanh", "z"), node("h", "hessian", "y", "x")]
    small, large = (after_autodiff(gradc, tmp_path, {"x": [n], "w": [2, n]}, nodes) for n in (3, 30))
    assert small.count("\n") == large.count("\n")


def test_a_jacobian_takes_the_shorter_side(gradc, tmp_path):
    nodes = [node("z", "linear", "x", "w"), node("y", "tanh", "z"), node("j", "jacobian", "y", "x")]
    for outputs, inputs in ((2, 500), (500, 2)):
        assert largest_tensor(after_autodiff(gradc, tmp_path, {"x": [inputs], "w": [outputs, inputs]}, nodes)) == 1000


def test_a_jacobian_per_sample_is_linear_in_the_batch(gradc, tmp_path):
    nodes = [
        node(["sequence", "h"], "nn.GRU", "x", input_size=2, hidden_size=2, batch_first=True),
        node("flat", "flatten", "sequence", 0, 1),
        node("soft", "softmax", "flat", 1),
        node("y", "reshape", "soft", [1000, 6]),
        node("hessian", "hessian", "y", "x", batch_dims=1),
    ]
    assert largest_tensor(after_autodiff(gradc, tmp_path, {"x": [1000, 3, 2]}, nodes)) < 1000 * 1000


def test_a_loop_is_differentiated_as_a_loop(gradc, tmp_path):
    nodes = [
        node(["y", "h", "c"], "nn.LSTM", "x", input_size=3, hidden_size=8),
        node("loss", "sum", "y"),
        node("slope", "grad", "loss", "y.weight_hh_l0"),
    ]
    short, long = (after_autodiff(gradc, tmp_path, {"x": [steps, 2, 3]}, nodes) for steps in (5, 500))
    assert short.count("\n") == long.count("\n")
    assert long.count("graph.loop") == 2
    assert largest_tensor(long) == 500 * 2 * 32, "no step may keep a weight's gradient of its own"


def test_a_surrogate_steers_every_kind_of_derivative(gradc, tmp_path):
    x = np.float64([0.25, 1.75, -2.5])
    nodes = [
        node("_rounded", "round", "x"),
        node("_cube", "pow", "x", 3),
        node("y", "surrogate", "_rounded", "_cube"),
        node("along", "jvp", "y", "x", "x"),
        node("first", "jacobian", "y", "x", batch_dims=1),
        node("second", "hessian", "y", "x", batch_dims=1),
    ]
    results = evaluate(gradc, tmp_path / "steered", {"x": x}, nodes)
    for name, expected in {"y": np.rint(x), "along": 3 * x**3, "first": 3 * x**2, "second": 6 * x}.items():
        np.testing.assert_allclose(results[name], expected, 1e-14, err_msg=name)


SINGULAR = {
    "a masked input": [node("_kept", "relu", "x"), node("_y", "sqrt", "_kept")],
    "a masked result": [node("_root", "sqrt", "x"), node("_is", "gt", "x", 0), node("_y", "where", "_is", "_root", 0)],
    "an infinite slope": [node("_size", "abs", "x"), node("_moved", "sub", "_size", 1), node("_y", "sqrt", "_moved")],
    "a clamped logarithm": [node("_kept", "clamp", "x", 0), node("_log", "log", "_kept"), node("_y", "tanh", "_log")],
    "a power": [node("_kept", "relu", "x"), node("_y", "pow", "_kept", 0.3)],
    "an overflow": [node("_large", "mul", "x", 200), node("_exp", "exp", "_large"), node("_y", "tanh", "_exp")],
    "a layer": [node("_kept", "relu", "x"), node("_root", "sqrt", "_kept"), node("_y", "softmax", "_root", 0)],
    "a recurrence": [
        node("_kept", "relu", "x"),
        node("_root", "sqrt", "_kept"),
        node("_steps", "view", "_root", 4, 1),
        node(["_states", "_last"], "nn.GRU", "_steps", input_size=1, hidden_size=1),
        node("_y", "view", "_states", 4),
    ],
}


@pytest.mark.parametrize("kind", SINGULAR)
def test_where_slopes_are_not_finite_both_modes_give_the_gradients(gradc, tmp_path, kind):
    nodes = [*SINGULAR[kind], node("_tall", "mv", "w", "_y"), node("_wide", "slice", "_tall", 0, 0, 2)]
    for op in ["jacobian", "hessian"]:
        nodes += [node(f"{op}{side}", op, side, "x") for side in ["_tall", "_wide"]]
    nodes += [node("_first", "select", "_tall", 0, 0), node("gradient", "grad", "_first", "x")]
    nodes.append(node("second", "hessian", "_first", "x"))
    data = {"x": np.float64([1, -2, 3, 4]), "w": np.random.default_rng(0).standard_normal((8, 4))}
    if kind == "a recurrence":
        data = {name: np.float32(value) for name, value in data.items()}
    got = evaluate(gradc, tmp_path / "singular", data, nodes)
    np.testing.assert_allclose(got["jacobian_tall"][:2], got["jacobian_wide"], 1e-5, 1e-7)
    np.testing.assert_allclose(got["jacobian_tall"][0], got["gradient"], 1e-5, 1e-7)
    for side in ["_tall", "_wide"]:
        np.testing.assert_allclose(got[f"hessian{side}"][0], got["second"], 1e-5, 1e-7)
    if kind in ["a masked input", "a power", "a layer", "a recurrence"]:
        assert all(np.isfinite(value).all() for value in got.values())


def test_a_tangent_of_zero_passes_an_infinite_slope(gradc, tmp_path):
    nodes = [*SINGULAR["a masked input"], node("along", "jvp", "_y", "x", "x"), node("again", "jvp", "along", "x", "x")]
    nodes += [node("_twice", "stack", ["_y", "_y"], 1), node("each", "jacobian", "_twice", "x", batch_dims=1)]
    got = evaluate(gradc, tmp_path / "tangent", {"x": np.float64([4, -2, 16])}, nodes)
    assert got["along"].tolist() == [1, 0, 2]
    assert got["again"].tolist() == [0.5, 0, 1]
    assert got["each"].tolist() == [[0.25] * 2, [0] * 2, [0.125] * 2]


def test_a_gradient_reaches_a_constant_inside_a_loop(gradc, tmp_path):
    nodes = [
        node("_one", "ones", [1, 1]),
        node(["_y", "_h"], "rnn_relu", "x", "start", ["w", "_one"], False, 1, 0, False, False, False),
        node("slope", "grad", "_h", "_one"),
    ]
    data = {"x": np.float32([[1], [2], [4]]), "start": np.float32([[0]]), "w": np.float32([[1]])}
    assert evaluate(gradc, tmp_path / "constant", data, nodes)["slope"] == 2 * 1 + 2


NESTED_LOOPS = """
!s = tensor<f64>
!row = tensor<2xf64>
!rows = tensor<3x2xf64>
module @nested {
  graph.input "x" : !rows
  graph.input "w" : !s
  graph.entry "forward" ["x", "w"] -> ["y", "dx", "dw", "ddw"] {
  ^bb0(%x: !rows, %w: !s):
    %one = graph.constant dense<1.0> : !s
    %y = graph.loop 3 reverse true carried 1 scanned 1 (%one, %x, %w) : (!s, !rows, !s) -> !s {
    ^bb0(%start: !s, %row: !row, %outer: !s):
      %end = graph.loop 2 reverse false carried 1 scanned 1 (%start, %row, %outer) : (!s, !row, !s) -> !s {
      ^bb0(%h: !s, %item: !s, %weight: !s):
        %product = graph.mul %h, %weight : !s
        %sum = graph.add %product, %item : !s
        graph.yield %sum : !s
      }
      graph.yield %end : !s
    }
    %dx, %dw = graph.grad %y, %one wrt %x, %w : (!s, !s, !rows, !s) -> (!rows, !s)
    %ddw = graph.jacobian %dw wrt %w batch_dims 0 : (!s, !s) -> !s
    graph.yield %y, %dx, %dw, %ddw : !s, !rows, !s, !s
  }
}
"""


@pytest.mark.parametrize("level", ["-O0", "-O1"])
def test_nested_loops_differentiate_horners_rule(gradc, tmp_path, level):
    x, w = np.arange(6.0).reshape(3, 2) - 2, np.float64(1.5)
    results = Program(gradc, tmp_path / "nested", NESTED_LOOPS, level)({"x": x, "w": w})
    polynomial = np.poly1d([1, *x[::-1].ravel()])
    assert [results[name] for name in ("y", "dw", "ddw")] == [polynomial.deriv(order)(w) for order in range(3)]
    assert results["dx"].tolist() == (w ** np.array([[1, 0], [3, 2], [5, 4]])).tolist()


def test_dropout_acts_between_recurrent_layers_in_training(gradc, tmp_path):
    layers = node(["y", "h"], "nn.RNN", "x", input_size=1, hidden_size=4, num_layers=2, dropout=1, bias=False)
    nodes = [layers, node("size", "abs", "y"), node("loss", "sum", "size")]
    inputs = {"x": {"shape": [2, 1]}}
    graph = write_graph(tmp_path / "graph.json", inputs=inputs, nodes=nodes, outputs=["loss"], loss="loss")
    assert result(gradc, "run", graph, "x=[[1], [2]]")["loss"] > 0
    assert result(gradc, "run", graph, "x=[[1], [2]]", "--entry", "gradients")["loss"] == 0


SIZES = {"input_size": 2, "hidden_size": 4}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (node("bad", "jacobian", "x", "count"), "int64"),
        (node("bad", "hessian", "count", "x"), "int64"),
        (node("bad", "jvp", "x", "x", "row"), "tangent"),
        (node("bad", "jacobian", "x", "row", batch_dims=1), "count samples"),
        (node("bad", "jacobian", "x", "row", batch_dims=2), "batch_dims"),
        (node("bad", "hessian", "long", "long"), "limit"),
        (node(["bad", "h"], "nn.GRU", "x", input_size=3, hidden_size=4), "input_size"),
        (node(["bad", "h"], "nn.GRU", "x", "x", **SIZES), "hidden state"),
        (node(["bad", "h"], "nn.RNN", "row", **SIZES), "dimensions"),
        (node(["bad", "h"], "nn.RNN", "none", **SIZES), "at least one step"),
        (node(["bad", "h"], "nn.RNN", "x", **SIZES, num_layers=0), "num_layers"),
        (node(["bad", "h", "c"], "nn.LSTM", "x", ["x"], **SIZES), "h and c"),
        (node(["bad", "h", "c"], "nn.LSTM", "x", **SIZES, proj_size=4), "proj_size"),
        (node(["bad", "h"], "gru", "x", "x", ["x"], True, 1, 0, False, False, False), "params"),
    ],
)
def test_refusals_name_the_node_and_the_cause(gradc, tmp_path, bad, cause):
    shapes = {"x": [3, 2], "row": [2], "none": [0, 2], "long": [100_000]}
    inputs = {name: {"shape": shape} for name, shape in shapes.items()} | {"count": {"shape": [], "dtype": "int64"}}
    graph = write_graph(tmp_path / "graph.json", inputs=inputs, nodes=[bad], outputs=["bad"])
    message = refusal(gradc, "compile", graph, "-o", tmp_path / "program")
    assert "'bad'" in message and cause in message
