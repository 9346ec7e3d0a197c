"""Several sizes of a dim in one artifact, and any number of rows in `forward`."""

import random
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from runner.test_ranks import MPI, SHARED_MEMORY
from support.commands import EXAMPLES, IRIS, call, node, refusal, result, write_graph
from support.library import BAD_ARGUMENT, CHECK_FAILED, OK, Model

RANDOM = np.random.default_rng(0)
CUBE = {"x": {"shape": ["batch", 4, 6]}}


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def graph_of(nodes, inputs=CUBE, batch=4, **rest):
    outputs = [each["name"] for each in nodes if isinstance(each["name"], str) and each["name"][0] != "_"]
    graph = {"name": "net", "dims": {"batch": batch}, "inputs": inputs, "nodes": nodes, "outputs": outputs}
    return write_graph(Path("net.json"), **graph | rest)


def run(*command, **data):
    np.savez("in.npz", **data)
    call(*command, "in.npz", "--out", "out.npz")
    with np.load("out.npz") as outputs:
        return dict(outputs)


def assert_same(got, wanted):
    assert got.keys() == wanted.keys()
    for name in wanted:
        assert got[name].shape == wanted[name].shape, name
        assert_allclose(got[name], wanted[name], rtol=1e-4, atol=1e-5, err_msg=name)


def takes_any_rows(gradc, graph, *options):
    return "rows = array" in call(gradc, "inspect", graph, "--stage", "graph", *options).stdout


MANY_KINDS = [
    node("_image", "unsqueeze", "x", 1),
    node("_conv", "nn.Conv2d", "_image", in_channels=1, out_channels=3, kernel_size=3, padding=1),
    node("_norm", "nn.BatchNorm2d", "_conv", num_features=3),
    node("pooled", "max_pool2d", "_norm", 2),
    node("_kept", "nn.Dropout", "x"),
    node("encoded", "nn.TransformerEncoderLayer", "_kept", d_model=6, nhead=2, dim_feedforward=8, batch_first=True),
    node("_time_first", "transpose", "x", 0, 1),
    node(["_states", "_h", "_c"], "nn.LSTM", "_time_first", input_size=6, hidden_size=5),
    node("states", "tanh", "_states"),
    node("last", "add", "_h", "_c"),
    node("words", "nn.Embedding", "tokens", num_embeddings=9, embedding_dim=2),
    node("flat", "view", "x", -1, 6),
    node("_zeros", "zeros", "batch", 4, 1),
    node("joined", "cat", ["_zeros", "x"], 2),
    node("best", "argmax", "x", 2),
    node("_sine", "sin", "x"),
    node("_energy", "sum", "_sine"),
    node("force", "grad", "_energy", "x"),
    node("scaled", "mul", "x", "scale"),
    node("no_rows", "exp", "scale"),
]
MANY_INPUTS = CUBE | {"tokens": {"shape": [3, "batch"], "dtype": "int64"}, "scale": {"shape": [6]}}


def many_inputs(rows):
    return {"x": normal(rows, 4, 6), "tokens": RANDOM.integers(9, size=(3, rows)), "scale": normal(6)}


@pytest.mark.parametrize("sizes", ["1", "4", "1,3,8"])
def test_any_number_of_rows_gives_what_a_build_for_it_does(gradc, sizes):
    graph, data = graph_of(MANY_KINDS, MANY_INPUTS), many_inputs(13)
    expected = run(gradc, "run", graph, "--dim", "batch=13", **data)
    call(gradc, "compile", graph, "--dim", f"batch={sizes}", "-o", "net")
    for rows in [1, 2, 3, 4, 5, 7, 8, 9, 13]:
        wanted = {name: value[:rows] for name, value in expected.items()}
        wanted |= {name: expected[name][:, :rows] for name in ["states", "last", "words"]}
        wanted |= {"flat": expected["flat"][: 4 * rows], "no_rows": expected["no_rows"]}
        assert_same(run("./net", "run", **data | {"x": data["x"][:rows], "tokens": data["tokens"][:, :rows]}), wanted)
    np.savez("uneven.npz", **data | {"x": data["x"][:5]})
    assert "forward takes batch = any size" in refusal("./net", "run", "uneven.npz")


MIXING = {
    "batch statistics": [node("y", "batch_norm", "x", None, None, training=True)],
    "softmax": [node("y", "softmax", "x", 0)],
    "attention": [
        node("_rows", "transpose", "x", 0, 1),
        node("y", "scaled_dot_product_attention", "_rows", "_rows", "_rows"),
    ],
    "a sum": [node("y", "sum", "x", 0)],
    "a running sum": [node("y", "cumsum", "x", 0)],
    "a flip": [node("y", "flip", "x", [0])],
    "the first row": [node("y", "select", "x", 0, 0)],
    "each row with each": [node("_flat", "flatten", "x", 1), node("y", "cdist", "_flat", "_flat")],
    "the row's number": [
        node("_i", "arange", "batch"),
        node("_c", "view", "_i", -1, 1, 1),
        node("y", "mul", "x", "_c"),
    ],
    "the dim as a number": [node("y", "div", "x", "batch")],
    "the dim as a count": [node("_ones", "ones", "batch"), node("_n", "sum", "_ones"), node("y", "div", "x", "_n")],
    "a size that only equals it": [node("y", "view", "x", 4, -1)],
    "rows that interleave": [node("_turned", "transpose", "x", 0, 1), node("y", "reshape", "_turned", -1, 6)],
    "two copies": [node("y", "cat", ["x", "x"])],
    "steps along them": [node(["_s", "_h"], "nn.GRU", "x", input_size=6, hidden_size=2), node("y", "neg", "_s")],
}


@pytest.mark.parametrize("sizes", ["1", "4"])
@pytest.mark.parametrize("kind", MIXING)
def test_rows_that_mix_are_not_freed(gradc, kind, sizes):
    assert not takes_any_rows(gradc, graph_of(MIXING[kind]), "--dim", f"batch={sizes}")


def test_a_bound_that_the_compiled_size_does_not_reach(gradc):
    assert not takes_any_rows(gradc, graph_of([node("y", "slice", "x", 0, 0, 1000)]))
    assert takes_any_rows(gradc, graph_of([node("y", "slice", "x", 1, 0, 1000)]))
    assert takes_any_rows(gradc, graph_of([node("y", "slice", "x", 0, 0, "batch")]))


@pytest.mark.parametrize(
    "bounded",
    [
        node("y", "slice", "x", 0, 0, 70_000),
        node("y", "slice", "x", 0, -(10**9)),
        node("y", "slice", "x", 1, 0, "batch"),
        node("y", "slice_scatter", "x", 1, 0, 0, 10**6),
        node("y", "roll", "x", "batch", 1),
        node("y", "roll", "x", 5 * 65_537, 0),
    ],
)
def test_a_bound_that_no_probe_reaches(gradc, bounded):
    assert not takes_any_rows(gradc, graph_of([bounded], batch=5))


@pytest.mark.parametrize(
    ("number", "constant", "is_free"),
    [
        ("Greater(rows, c)", 100_000, False),
        ("Equal(rows, c)", 7, False),
        ("Equal(rows, c)", 1, False),
        ("Min(rows, c)", 3, False),
        ("Max(rows, c)", 10**7, False),
        ("Div(rows, c)", 100_000, False),
        ("Mod(rows, c)", 13, False),
        ("Equal(rows, c)", -1, True),
        ("Min(rows, c)", 1, True),
        ("Mod(rows, c)", 1, True),
    ],
)
def test_onnx_shape_arithmetic_that_agrees_at_the_probes(gradc, number, constant, is_free):
    text = f"""<ir_version: 8, opset_import: ["": 18]> net (float[n, 2] x) => (float[n, 2] y) {{
        rows = Shape <end = 1> (x)
        c = Constant <value_ints = [{constant}]> ()
        number = {number}
        shift = Cast <to = 1> (number)
        y = Add (x, shift) }}"""
    onnx.save(onnx.parser.parse_model(text), "net.onnx")
    assert takes_any_rows(gradc, "net.onnx", "--dim", "n=4") == is_free


@pytest.mark.parametrize(
    ("nodes", "rest", "reason"),
    [
        (MIXING["softmax"], {}, "they are not known to be independent in node 'y'"),
        ([node("y", "view", "x", 4, 24)], {}, "the graph does not hold at every size"),
        ([node("y", "dropout", "x")], {}, "each call changes state 'random.calls'"),
        (
            [node("y", "neg", "x"), node("_more", "add", "calls", 1)],
            {"buffers": {"calls": {"shape": [], "value": 0}}, "updates": {"calls": "_more"}},
            "each call changes state 'calls'",
        ),
    ],
)
def test_another_size_is_an_error_that_says_why(gradc, nodes, rest, reason):
    graph = graph_of(nodes, **rest)
    np.savez("in.npz", x=normal(3, 4, 6))
    message = refusal(gradc, "run", graph, "in.npz")
    assert "--dim batch=3" in message
    assert reason in message


def random_chain(choose, name):
    """A few ops in a row, each along any axis."""
    nodes = []
    for step in range(choose.randint(1, 4)):
        x, a, b = nodes[-1]["name"] if nodes else "x", choose.randint(-2, 2), choose.randint(-2, 2)
        op, *arguments = choose.choice(
            [
                *[("transpose", x, a, b), ("flatten", x, a, b), ("reshape", x, -1, choose.choice([2, 3, 4]))] * 3,
                *[(op, x, a) for op in ["softmax", "cumsum", "sum", "mean", "amax", "unsqueeze", "diff", "argsort"]],
                *[("flip", x, [a]), ("roll", x, 1, a), ("cat", [x, x], a), ("stack", [x, x], a), ("tril", x)],
                *[("narrow", x, a, 0, 2), ("repeat_interleave", x, 2, a), ("pad", x, [1, 0]), ("unfold", x, a, 2, 1)],
                *[("view", x, "batch", -1), ("reshape", x, -1, "batch"), ("reshape", x, 2, "batch", -1)],
                *[("mul", x, choose.choice(["batch", 4])), ("ones_like", x), ("add", x, "x"), ("tile", x, [2, 1, 1])],
            ]
        )
        nodes.append(node(f"_{name}_{step}", op, *arguments))
    return [*nodes, node(name, "mul", nodes[-1]["name"], 1.0)]


def test_whatever_is_proved_is_right(gradc, request):
    choose, proved, refused = random.Random(0), [], 0
    for number in range(1000 if request.config.getoption("--full") else 60):
        chain = random_chain(choose, f"y{number}")
        done = subprocess.run([gradc, "inspect", graph_of(chain), "--stage", "graph"], capture_output=True, text=True)
        proved += chain if "rows = array" in done.stdout else []
        refused += "why_fixed" in done.stdout
    assert len(proved) > 20 and refused > 10
    graph = graph_of(proved)
    for rows in [3, 10]:
        x = normal(rows, 4, 6)
        assert_same(run(gradc, "run", graph, x=x), run(gradc, "run", graph, "--dim", f"batch={rows}", x=x))


def test_an_onnx_file_may_use_its_size_in_a_shape_but_not_as_a_number(gradc):
    def saved(last):
        text = f"""<ir_version: 8, opset_import: ["": 18]> net (float[n, 2, 3] x) => (float[n, 6] y) {{
            rows = Shape <end = 1> (x)
            rest = Constant <value_ints = [-1]> ()
            shape = Concat <axis = 0> (rows, rest)
            flat = Reshape (x, shape)
            count = Cast <to = 1> (rows)
            y = {last} }}"""
        onnx.save(onnx.parser.parse_model(text), "net.onnx")
        return "net.onnx", "--dim", "n=1"

    x = normal(5, 2, 3)
    assert_array_equal(run(gradc, "run", *saved("Neg (flat)"), x=x)["y"], -x.reshape(5, 6))
    assert not takes_any_rows(gradc, *saved("Div (flat, count)"))


def test_an_onnx_constant_that_is_folded_only_at_few_rows(gradc):
    text = """<ir_version: 8, opset_import: ["": 18]> net (float[n, 2] x) => (float[n, 2] y) {
        shape = Shape (x)
        zeros = ConstantOfShape (shape)
        y = Max (x, zeros) }"""
    onnx.save(onnx.parser.parse_model(text), "net.onnx")
    x = normal(5, 2)
    assert_array_equal(run(gradc, "run", "net.onnx", "--dim", "n=2", x=x)["y"], np.maximum(x, 0))


def test_values_are_printed_at_any_size(gradc):
    graph, x = graph_of([node("_hidden", "neg", "x"), node("y", "relu", "_hidden")]), normal(3, 4, 6)
    for sizes in ["4", "3,4"]:
        assert_array_equal(
            run(gradc, "run", graph, "--dim", f"batch={sizes}", "--print", "_hidden", x=x)["_hidden"], -x
        )


def test_rows_take_no_room_that_they_do_not_need(gradc):
    def arena(graph, *options):
        return result(gradc, "info", graph, *options)["arena_bytes"]

    graph = graph_of([node("y", "neg", "x")])
    assert arena(graph, "--dim", "batch=1") == 0
    assert arena(graph) == 2 * 4 * 4 * 6 * 4
    # Training needs more than that anyway.
    Path("fixed.json").write_text(IRIS.read_text().replace('["batch"', "[10"))
    assert arena(IRIS) == arena("fixed.json")


def test_the_cache_tells_a_dim_from_a_number(gradc):
    x = normal(2, 4, 6)
    assert_array_equal(run(gradc, "run", graph_of([node("y", "mul", "x", 4)]), x=x)["y"], 4 * x)
    assert "independent" in refusal(gradc, "run", graph_of([node("y", "mul", "x", "batch")]), "in.npz")


def test_rows_from_c(gradc):
    nodes = [node("_index", "sub", "tokens", 1), node("y", "nn.Embedding", "_index", num_embeddings=5, embedding_dim=3)]
    graph = graph_of(nodes, {"tokens": {"shape": ["batch"], "dtype": "int64"}}, batch=8)
    call(gradc, "compile", graph, "--emit", "shared", "-o", "libnet.so")
    assert "any number of rows" in Path("net.h").read_text()
    model = Model("libnet.so", "net")
    table = model.state("y.weight", (5, 3))
    for rows in range(20):
        # Zero is out of range here, so it cannot be what fills a batch.
        tokens, y = RANDOM.integers(1, 6, rows), np.full((rows + 1, 3), 7, np.float32)
        assert model.forward(rows, tokens, y) == OK, model.error()
        assert_array_equal(y, [*table[tokens - 1], [7, 7, 7]])

    tokens[-1] = 6
    assert model.forward(19, tokens, y) == CHECK_FAILED
    assert model.forward(18, tokens, y) == OK
    for rows in [-1, 2**62]:
        assert model.forward(rows, tokens, y) == BAD_ARGUMENT
        assert f"dim 'batch' is {rows}, which is no number of rows" in model.error()
    # These overlap only beyond the compiled size.
    assert model.forward(18, tokens, tokens[17:]) == BAD_ARGUMENT
    assert "output 'y' overlaps input 'tokens'" in model.error()


def test_every_size_works_on_one_state(gradc, flowers):
    call(gradc, "compile", IRIS, "--dim", "batch=10,1, 5,5", "--emit", "shared", "-o", "libiris.so")
    assert "which must be 1 or 5 or 10" in Path("iris.h").read_text()
    model, data, loss = Model("libiris.so", "iris"), np.load(flowers / "batch.npz"), np.zeros(1, np.float32)
    x, target, resume = data["x"], data["target"], []
    for rows in [5, 10, 1]:
        np.savez("part.npz", x=x[:rows], target=target[:rows])
        alone = "run", IRIS, "--dim", f"batch={rows}", "--entry", "train_step", "part.npz", *resume, "--save", "state"
        assert model.train_step(rows, x, target, loss) == OK
        assert_allclose(loss, result(gradc, *alone)["loss"], rtol=1e-5)
        resume = ["--resume", "state"]
    assert model.train_step(7, x, target, loss) == BAD_ARGUMENT
    assert model.error() == "dim 'batch' is 7, but the model was compiled for 1, 5, 10"


@pytest.mark.parametrize(("options", "starter"), [([], []), (MPI, [*SHARED_MEMORY, "-n", 1])])
def test_training_and_validation_use_the_largest(gradc, iris, flowers, options, starter):
    call(gradc, "compile", IRIS, "--dim", "batch=3,10", *options, "-o", "several")
    train = "train", flowers / "rows.npz", "--validation", flowers / "rows.npz", "--epochs", 2
    got, wanted = result(*starter, "./several", *train), result(iris, *train)
    for key in ["losses", "validation_loss"]:
        assert_allclose(got[key], wanted[key], rtol=1e-5)


def test_the_executable_picks_among_the_sizes_of_two_dims(gradc):
    nodes = [node("_weights", "softmax", "x", 0), node("y", "cumsum", "_weights", 1)]
    graph = graph_of(nodes, {"x": {"shape": ["batch", "steps"]}}, dims={"batch": 1, "steps": 1})
    call(gradc, "compile", graph, "--dim", "batch=2,3", "--dim", "steps=4,1", "-o", "net")
    info = result("./net", "info")
    assert (info["dims"], info["sizes"]) == ({"batch": 3, "steps": 4}, {"batch": [2, 3], "steps": [1, 4]})
    assert "rows" not in info["entries"]["forward"]
    for shape in [(2, 1), (2, 4), (3, 1), (3, 4)]:
        x = normal(*shape)
        assert_allclose(run("./net", "run", x=x)["y"], (np.exp(x) / np.exp(x).sum(0)).cumsum(1), rtol=1e-5)
    assert "forward takes batch = 2 or 3, and steps = 1 or 4" in refusal("./net", "run", "x=[[1, 2]]")


def test_rows_are_free_at_each_size_of_another_dim(gradc):
    graph = graph_of([node("y", "cumsum", "x", 0)], {"x": {"shape": ["steps", "batch"]}}, dims={"steps": 1, "batch": 2})
    call(gradc, "compile", graph, "--dim", "steps=3,5", "-o", "net")
    assert result("./net", "info")["entries"]["forward"]["rows"] == "batch"
    for shape in [(3, 7), (5, 1)]:
        x = normal(*shape)
        assert_allclose(run("./net", "run", x=x)["y"], x.cumsum(0), rtol=1e-5, atol=1e-6)


def test_state_carries_on_from_one_size_to_another(gradc):
    call(gradc, "compile", EXAMPLES / "stream/echo.json", "--dim", "steps=1,6", "--emit", "shared", "-o", "libecho.so")
    whole, stream = Model("libecho.so", "echo"), Model("libecho.so", "echo")
    digits, echo = RANDOM.integers(10, size=7), np.zeros(7, np.int64)
    assert whole.forward(6, digits, echo) == whole.forward(1, digits[6:], echo) == OK
    assert all(stream.forward(1, digits[step:], echo) == OK for step in range(7))
    assert_allclose(stream.state("h", 64), whole.state("h", 64), atol=1e-6)


def test_what_is_derived_from_weights_is_kept_once(gradc):
    graph = graph_of([node("y", "nn.BatchNorm1d", "x", num_features=4)])
    one, three = (
        call(gradc, "inspect", graph, "--dim", f"batch={sizes}", "--stage", "prepare").stdout.count("state derived")
        for sizes in ["8", "1,2,8"]
    )
    assert one == three > 0


def test_sizes_that_cannot_be_one_model(gradc):
    graph = graph_of([node("y", "add", "x", "h")], buffers={"h": {"shape": ["batch", 1, 1], "value": 0}})
    compile_for = gradc, "compile", graph, "-o", "net", "--dim"
    assert "state 'h' differs between the sizes" in refusal(*compile_for, "batch=1,2")
    assert "more than 64 combinations" in refusal(*compile_for, "batch=" + ",".join(map(str, range(65))))
    for sizes in ["1,", ",1", "1,,2", "1,-2", "1,x"]:
        assert "as in batch=64 or batch=1,8,64" in refusal(*compile_for, f"batch={sizes}", status=2)


def test_a_dump_keeps_its_sizes_unless_it_is_edited(gradc):
    graph = graph_of([node("y", "neg", "x")])
    dump = call(gradc, "inspect", graph, "--dim", "batch=1,4", "--stage", "simplify").stdout
    Path("dump.mlir").write_text(dump)
    x = normal(6, 4, 6)
    assert_array_equal(run(gradc, "run", "dump.mlir", x=x)["y"], -x)
    Path("dump.mlir").write_text(dump.replace("graph.neg", "graph.abs"))
    assert "edit a dump of one size" in refusal(gradc, "run", "dump.mlir", "in.npz")

    dump = call(gradc, "inspect", graph, "--stage", "graph").stdout
    Path("dump.mlir").write_text(re.sub("graph.neg", "graph.abs", dump))
    assert "the model takes [4, 4, 6]" in refusal(gradc, "run", "dump.mlir", "in.npz")


def test_sizes_and_rows_on_a_gpu(gradc, simulator, monkeypatch):
    for name, value in simulator.items():
        monkeypatch.setenv(name, value)
    graph = graph_of(MANY_KINDS[6:12], MANY_INPUTS)
    for rows in [1, 3, 11]:
        data = many_inputs(rows)
        on_gpu = run(gradc, "run", graph, "--dim", "batch=1,4", "--target", "cuda", **data)
        assert_same(on_gpu, run(gradc, "run", graph, **data))
