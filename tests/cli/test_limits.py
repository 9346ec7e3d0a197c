"""Input past a limit is refused within 4 GB of memory."""

import json
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.commands import call, node, refusal, write_graph


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)


def graph_file(shape=(1,), nodes=(), **keys):
    document = {"inputs": {"x": {"shape": shape}}, "nodes": nodes, "outputs": ["x"], **keys}
    return "g.json", json.dumps(document).encode()


def onnx_file(shape=(1,), nodes=()):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    return "g.onnx", helper.make_model(helper.make_graph(nodes, "g", [x], [x])).SerializeToString()


def dump(kind):
    return "g.mlir", f'graph.entry "forward" ["x"] -> [] {{\n^bb0(%x: {kind}):\n graph.yield\n}}'.encode()


GRAPHS = {
    "64 levels": lambda: ("g.json", b'{"a":' * 10**6),
    "more than 1000 deep": lambda: ("g.mlir", b"module {" * 10**6),
    "'nodes' has 200001 items, and the limit is 200000": lambda: graph_file(nodes=[{}] * 200_001),
    "more than 200000 nodes": lambda: onnx_file(nodes=[helper.make_node("Relu", ["x"], ["y"])] * 200_001),
    "8000000 strings, lists and objects": lambda: ("g.json", b"[" + b"{}," * 8_000_001),
    "32000000 numbers": lambda: ("g.json", b"[" + b"0," * 32_000_001),
    "input 'x': a tensor would have 33 dimensions": lambda: graph_file([1] * 33),
    "(input): a tensor would have 33 dimensions": lambda: onnx_file([1] * 33),
    "a tensor would have 33 dimensions": lambda: dump(f"tensor<{'1x' * 33}f32>"),
    "input 'x': the shape [1048576, 1048577] is past": lambda: graph_file([2**20, 2**20 + 1]),
    "(input): the shape [1048576, 1048577] is past": lambda: onnx_file([2**20, 2**20 + 1]),
    "the shape [4294967296, 4294967296] is past": lambda: dump(f"tensor<{2**32}x{2**32}xf32>"),
    "(outer): the shape [2097152, 2097152] is past": lambda: graph_file([2**21], [node("y", "outer", "x", "x")]),
    "i32 is not a type that a graph can have": lambda: dump("i32"),
    "tensor<2xf80> is not a type": lambda: dump("tensor<2xf80>"),
}


@pytest.mark.parametrize("words", GRAPHS)
def test_graphs(gradc, words):
    name, contents = GRAPHS[words]()
    Path(name).write_bytes(contents)
    message = refusal(gradc, "compile", name, "-o", "model", preexec_fn=capped)
    assert message.startswith(name)
    assert words in message


def test_a_long_graph_file_is_not_read(gradc):
    with open("g.json", "wb") as file:
        file.truncate(2**28 + 1)
    assert "past the limit of 256 MiB" in refusal(gradc, "compile", "g.json", "-o", "model", preexec_fn=capped)


def test_few_nodes_that_stand_for_too_many_ops(gradc, tmp_path):
    layers = {"input_size": 1, "hidden_size": 1, "num_layers": 1024, "bidirectional": True}
    nodes = [node([f"y{i}", f"h{i}", f"c{i}"], "nn.LSTM", "x", **layers) for i in range(1000)]
    graph = write_graph(tmp_path / "g.json", inputs={"x": {"shape": [2, 1]}}, nodes=nodes, outputs=["y0"])
    assert "past the limit of 2000000 primitive ops" in refusal(gradc, "compile", graph, "-o", "g", preexec_fn=capped)


def test_a_model_within_the_limits_but_beyond_the_memory(gradc, tmp_path):
    parameters = {"w": {"shape": [2**18, 2**18], "init": "normal_"}, "b": {"shape": [2**18, 2**18], "value": 1}}
    nodes = [node("both", "mul", "w", "b"), node("y", "sum", "both")]
    graph = write_graph(tmp_path / "g.json", parameters=parameters, nodes=nodes, outputs=["y"])
    call(gradc, "compile", graph, "-o", "g", preexec_fn=capped)
    assert "memory" in refusal("./g", "run", preexec_fn=capped)


def test_the_compiler_out_of_memory_leaves_no_file(gradc, tmp_path):
    count = 1_200_000_000
    header = json.dumps({"w": {"dtype": "U8", "shape": [count], "data_offsets": [0, count]}}).encode()
    with open("w.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + count)
    graph = write_graph(tmp_path / "g.json", buffers={"w": {"shape": [count]}}, weights="w.safetensors", outputs="w")
    assert "out of memory" in refusal(gradc, "compile", graph, "-o", "g", preexec_fn=capped)
    assert sorted(path.name for path in Path().iterdir()) == ["g.json", "w.safetensors"]


def npy(shape):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": ">f4", "fortran_order": True, "shape": shape})
    return "x=x.npy"


def npz_that_claims(size):
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        with archive.open("x.npy", "w", force_zip64=True) as member:
            member.write(bytes(5_000_000))
        archive.getinfo("x.npy").file_size = size
    return "x.npz"


def literal(text):
    Path("x.json").write_text(text)
    return "x=x.json"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: npy((1,) * 33), "x.npy: an array has more than 32 axes"),
        (lambda: npy((2**40, 4)), "x.npy: the file is cut short"),
        (lambda: npy((2**40, 2**40)), "x.npy: no array can have the shape"),
        (lambda: npz_that_claims(2**40), "x.npz: array 'x': the zip archive is damaged"),
        (lambda: npz_that_claims(4_100_000_000), "x.npz: array 'x': out of memory"),
        (lambda: literal("[" * 10**6), "x.json: input 'x': the lists nest deeper than 32"),
    ],
)
def test_data(iris, make, words):
    assert words in refusal(iris, "run", make(), preexec_fn=capped)


def test_a_safetensors_header_that_nests_without_end(iris):
    header = b'{"x":' + b"[" * 99_000_000
    Path("x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    assert "x.safetensors: the safetensors header is past the limit" in refusal(
        iris, "run", "x.safetensors", preexec_fn=capped
    )
