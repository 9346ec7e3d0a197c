"""Sizes, functions, names, external data, and files that must be refused."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper

W = np.arange(6, dtype=np.float32).reshape(2, 3)
ADD = "(float[2,3] x) => (float y) { y = Add(x, w) }"


def test_shapes_follow_from_dims(models):
    models.write(
        """(float[batch, ?, 4] x) => (float y) {
            shape = Shape(x)
            sizes = Gather(shape, picks)
            rows = ReduceProd(sizes)
            even = Equal(rows, six)
            wanted = If(even) <
                then_branch = a () => (int64 s) { half = Div(rows, two)  s = Concat<axis = 0>(half, rest) },
                else_branch = b () => (int64 s) { s = Identity(rest) }>
            y = Reshape(x, wanted)
        }""",
        **{name: np.int64(v) for name, v in {"picks": [0, -2], "six": [6], "two": [2], "rest": [-1]}.items()},
    )
    assert "give them with --dim batch=SIZE --dim x.1=SIZE" in models.refusal()
    assert "no dim 'bach'; did you mean 'batch'?" in models.refusal("--dim", "bach=1")
    x = np.arange(24).reshape(2, 3, 4)
    assert_array_equal(models.run("--dim", "batch=2", "--dim", "x.1=3", x=x)["y"], x.reshape(3, 8))
    assert_array_equal(models.run("--dim", "batch=1", "--dim", "x.1=3", x=x[:1])["y"], x[0].ravel())


def test_functions_take_attributes_and_defaults(models):
    models.write(
        """(float[2,3] x) => (float a, float b) { a = local.outer<slope = 0.5>(x)  b = local.outer(x) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        outer <slope> (p) => (q) { q = local.inner<rate: float = @slope>(p) }
        <domain: "local", opset_import: ["": 18]>
        inner <rate: float = 0.25> (p, top) => (q) { t = LeakyRelu<alpha: float = @rate>(p)  q = Clip(t, , top) }"""
    )
    got = models.run(x=-W)
    assert_array_equal(got["a"], -W / 2)
    assert_array_equal(got["b"], -W / 4)


def test_any_name_will_do(models):
    names = ["input:0", "a/b c", "größe", 'q"*/\\', "line\nbreak"]
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3]) for name in names]
    nodes = [helper.make_node("Neg", [names[0]], [name]) for name in names[1:]]
    onnx.save(helper.make_model(helper.make_graph(nodes, "", values[:1], values + values[1:2])), "1 model.ONNX")
    got = models.run(path="1 model.ONNX", **{names[0]: W})
    assert list(got) == [*names[:-1], "line\\0Abreak"]
    assert_array_equal(list(got.values()), [W] + [-W] * 4)


def test_typed_fields_hold_data(models):
    kinds = {"FLOAT16": [1.5, -2], "INT8": [-128, 127], "UINT8": [0, 255], "BOOL": [1, 0], "DOUBLE": [0.1, 3]}
    tensors = [helper.make_tensor(kind, getattr(TensorProto, kind), [2], values) for kind, values in kinds.items()]
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, [2]) for t in tensors]
    onnx.save(helper.make_model(helper.make_graph([], "", [], outputs, tensors)), "m.onnx")
    assert {kind: array.tolist() for kind, array in models.run().items()} == kinds


def save_external(models, path, location, **more):
    model = models.parse(ADD, w=W)
    (tensor,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(tensor, location, **more)
    tensor.ClearField("raw_data")
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(model.SerializeToString())


def test_external_data_loads_from_a_cache_of_links(models):
    save_external(models, "blobs/1", "m.data", offset=3, length=24)
    Path("blobs/2").write_bytes(b"..." + W.tobytes())
    Path("snapshot").mkdir()
    Path("snapshot/m.onnx").symlink_to("../blobs/1")
    Path("snapshot/m.data").symlink_to("../blobs/2")
    assert_array_equal(models.run(path="snapshot/m.onnx", x=W)["y"], 2 * W)


@pytest.mark.parametrize(
    ("location", "more", "cause"),
    [
        ("../outside", {}, "must be in the model's folder"),
        ("sub/../../outside", {}, "must be in the model's folder"),
        ("{here}/outside", {}, "must be in the model's folder"),
        ("link", {}, "leads out of the model's folder"),
        ("absent", {}, "cannot read its data file 'absent'"),
        (".", {}, "not a regular file"),
        ("inside", {"offset": 8}, "its data file 'inside'"),
        ("inside", {"length": 8}, "takes 24 bytes, but the file gives it 8"),
    ],
)
def test_external_data_is_confined(models, location, more, cause):
    save_external(models, "model/m.onnx", location.format(here=Path.cwd()), **more)
    for path in ("outside", "model/inside"):
        Path(path).write_bytes(W.tobytes())
    Path("model/link").symlink_to("../outside")
    message = models.refusal(path="model/m.onnx")
    assert message.startswith("model/m.onnx: error: node 'w' (initializer): ")
    assert cause in message


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("a = NonZero(x) b = NonZero(x) c = Det(x) y = local.Odd(x)", "Det (1 node), NonZero (2 nodes), local.Odd"),
        ("y = Relu(z)", "node 'y' (Relu): 'z' is no input"),
        ("y = Relu(x) y = Relu(x)", "'y' is defined twice"),
        ("y = Add(x)", "input 1 is left out"),
        ("y = Softmax<axis = 2>(x)", "node 'y' (Softmax): "),
        ("y = Softmax<axis = 1.0>(x)", "'axis' must be of type INT, but is FLOAT"),
        ("s = Cast<to = 7>(x) y = Reshape(x, s)", "'s' must be known when the model is compiled"),
        ("y = Cast<to = 8>(x)", "the data type string is not supported"),
        ("y = Shape(x)", "declares it as float32, but its nodes give int64[2]"),
        ("s = Constant<value_ints = [4000000, 4000000]>() y = ConstantOfShape(s)", "past the limit"),
        ("y = Loop(, , x) <body = b (i, c, v) => (c, v) {}>", "more than 200000 nodes"),
    ],
)
def test_bad_graphs_are_refused(models, body, cause):
    models.write(f"(float[2,3] x) => (float y) {{ {body} }}")
    assert cause in models.refusal()


def test_recursion_and_unknown_opsets_are_refused(models):
    models.write(
        """(float[2] x) => (float y) { y = local.f(x) }
        <domain: "local", opset_import: ["local": 1]> f (p) => (q) { q = local.f(p) }"""
    )
    assert "nest more than 100 deep" in models.refusal()
    models.write(ADD, opset=99, w=W)
    assert "uses opset 99" in models.refusal()


def test_damaged_files_are_refused(models):
    model = models.parse(ADD, w=W)
    whole = model.SerializeToString()
    model.graph.initializer[0].dims[0] = 2**30
    for data, cause in [
        (b"", "empty"),
        (b"<!DOCTYPE html>", "not an ONNX model"),
        (whole[: len(whole) // 2], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (model.SerializeToString(), "the file gives it 24"),
    ]:
        Path("m.onnx").write_bytes(data)
        assert cause in models.refusal()
    with open("m.onnx", "wb") as file:
        file.truncate(2**31)
    assert "at most 2 GiB" in models.refusal()
