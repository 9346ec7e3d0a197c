"""Models as external functions of CasADi."""

import importlib.util

import casadi
import numpy as np
import pytest
from support.commands import EXAMPLES, call, node, refusal, write_graph


def external(gradc, graph, name, *options):
    library = graph.parent / f"{name}.so"
    call(gradc, "compile", graph, "--emit", "casadi", "-o", library, *options)
    return casadi.external(name, str(library))


def test_ipopt_swings_a_pendulum_up_as_with_casadis_own_model(gradc, tmp_path):
    spec = importlib.util.spec_from_file_location("swing_up", EXAMPLES / "embedding/swing_up.py")
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    call(gradc, "compile", EXAMPLES / "embedding/pendulum.json", "--emit", "casadi", "-o", "pendulum.so")
    state, torque = casadi.SX.sym("state", 2), casadi.SX.sym("torque")
    speed = state[1] + 0.2 * (torque - casadi.sin(state[0]))
    own = casadi.Function("own", [state, torque], [casadi.vertcat(state[0] + 0.2 * speed, speed)])
    torques = example.swing_up(casadi.external("pendulum", str(tmp_path / "pendulum.so")))
    np.testing.assert_allclose(torques, example.swing_up(own), atol=1e-6)
    assert np.abs(torques).max() > 0.5


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_values_jacobians_and_hessians_of_matrices(gradc, tmp_path, dtype, tolerance):
    random = np.random.default_rng(0)
    w, names = random.standard_normal((3, 4)).astype(dtype), ['a"\\', "jac_y_a", "n"]
    graph = write_graph(
        tmp_path / "graph.json",
        name="double",
        inputs={
            names[0]: {"shape": [2, 3], "dtype": dtype},
            names[1]: {"shape": [4], "dtype": dtype},
            names[2]: {"shape": [], "dtype": "int64"},
        },
        parameters={"w": {"shape": [3, 4], "dtype": dtype, "value": w.tolist()}},
        nodes=[
            node("z", "matmul", names[0], "w"),
            node("scaled", "mul", "z", names[1]),
            node("y", "tanh", "scaled"),
            node("total", "sum", "scaled"),
            node("s", "mul", "total", "n"),
        ],
        outputs=["y", "s", names[1]],
    )
    model = external(gradc, graph, "double")
    assert model.name_in() == names

    def own(a, b, n):
        scaled = (a @ casadi.DM(w.astype(float))) * casadi.repmat(b.T, 2, 1)
        return casadi.tanh(scaled), casadi.sum1(casadi.sum2(scaled)) * n, b

    point, seeds = random.standard_normal(10), random.standard_normal(13)

    def derivatives(function):
        x = casadi.MX.sym("x", 10)
        y = casadi.veccat(*function(casadi.reshape(x[:6], 2, 3), x[6:], 3))
        first = casadi.jacobian(y, x)
        wanted = [y, first, casadi.jacobian(casadi.vec(first), x), *casadi.hessian(casadi.dot(y, seeds), x)]
        return casadi.Function("all", [x], wanted)(point)

    for got, expected in zip(derivatives(model), derivatives(own), strict=True):
        np.testing.assert_allclose(got.full(), expected.full(), rtol=tolerance, atol=tolerance)
    # An input that is left out is zeros.
    assert float(model(n=1)["s"]) == 0


def test_threads_call_one_function_at_once(gradc, tmp_path):
    nodes = [node("h", "nn.Linear", "x", in_features=8, out_features=64), node("y", "softmax", "h", 0)]
    graph = write_graph(tmp_path / "net.json", inputs={"x": {"shape": [8]}}, nodes=nodes, outputs=["y"])
    model, x = external(gradc, graph, "net"), np.random.default_rng(0).standard_normal((8, 4000))
    np.testing.assert_array_equal(model.map(4000, "thread", 4)(x).full(), model.map(4000)(x).full())


def test_a_failed_check_is_an_error_that_names_its_node(gradc, tmp_path, capfd):
    nodes = [node("row", "nn.Embedding", "i", num_embeddings=3, embedding_dim=2)]
    inputs = {"i": {"shape": [1], "dtype": "int64"}}
    model = external(gradc, write_graph(tmp_path / "table.json", inputs=inputs, nodes=nodes, outputs=["row"]), "table")
    with pytest.raises(RuntimeError):
        model(3)
    assert "node 'row'" in capfd.readouterr().err
    assert model(2).shape == (1, 2)


def test_what_is_no_plain_function_is_refused(gradc, tmp_path):
    def message(*options, **keys):
        graph = {"dims": {"n": 1}, "inputs": {"x": {"shape": ["n"]}}, "outputs": ["y"]} | keys
        write_graph(tmp_path / "g.json", **{"nodes": [node("y", "exp", "x")]} | graph)
        return refusal(gradc, "compile", "g.json", "--emit", "casadi", "-o", "g.so", *options)

    assert "changes 'h'" in message(buffers={"h": {"shape": [1], "value": 0}}, updates={"h": "y"})
    assert "depend on inputs" in message(nodes=[node("y", "ones", 1)])
    assert "one size" in message("--dim", "n=1,2")
    assert "would hide" in message(name="mmap")
    assert "would hide" in message(name="free")
