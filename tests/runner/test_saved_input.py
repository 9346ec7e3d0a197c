"""Data and graph files as people really save them give the clean file's result, and names stay text."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.commands import IRIS, call, node, refusal, result, write_graph

# Whole numbers, which every dtype holds.
X = np.random.default_rng(0).integers(8, size=(20, 4)).astype(np.float32)
LABELS = np.arange(20) % 3


def as_npy(**arrays):
    for name, array in arrays.items():
        np.save(name, array)
    return [f"{name}={name}.npy" for name in arrays]


def as_npz(**arrays):
    np.savez("data.npz", **arrays, species=np.array(["setosa", None]))
    return ["data.npz"]


def as_compressed(**arrays):
    with open("DATA.NPZ", "wb") as file:
        np.savez_compressed(file, **arrays)
    return ["DATA.NPZ"]


VARIANTS = {
    "Fortran order": {"x": np.asfortranarray(X)},
    "big-endian": {"x": X.astype(">f4"), "target": LABELS.astype(">i8")},
    "float64": {"x": X.astype(np.float64)},
    "float16": {"x": X.astype(np.float16)},
    "integers": {"x": X.astype(np.int64), "target": LABELS.astype(np.int32)},
    "unsigned": {"x": X.astype(np.uint8), "target": LABELS.astype(np.uint64)},
    "labels as floats": {"target": LABELS.astype(np.float32)},
    "labels as a column": {"target": LABELS[:, None]},
    "all at once": {"x": np.asfortranarray(X.astype(">f8")), "target": LABELS[:, None].astype(">f8")},
}


def outcome(iris, save, arrays):
    """Of one call, and of training on two batches."""
    batch = {name: array[:10].copy("K") for name, array in arrays.items()}
    gradients = result(iris, "run", *save(**batch), "--entry", "gradients")
    return gradients, result(iris, "train", *save(**arrays), "--epochs", 2)["losses"]


@pytest.mark.parametrize("save", [as_npy, as_npz, as_compressed])
@pytest.mark.parametrize("variant", VARIANTS)
def test_arrays(iris, variant, save):
    clean = {"x": X, "target": LABELS}
    assert outcome(iris, save, clean | VARIANTS[variant]) == outcome(iris, as_npy, clean)


@pytest.mark.parametrize("save", [as_npz, as_compressed])
def test_an_npz_file_as_numpy_writes_it_past_2_gib(iris, save, monkeypatch):
    clean = outcome(iris, as_npy, {"x": X, "target": LABELS})
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 1)
    assert outcome(iris, save, {"x": X, "target": LABELS}) == clean


def test_weights(gradc, iris, tmp_path):
    call(iris, "train", *as_npy(x=X, target=LABELS), "--save", "clean")
    as_compressed(**{name: np.asfortranarray(array.astype(">f8")) for name, array in load_file("clean").items()})
    graph = write_graph(tmp_path / "iris.json", **json.loads(IRIS.read_text()), weights="DATA.NPZ")
    data = as_npy(x=X[:10])
    clean = result(iris, "run", *data, "--weights", "clean")
    assert result(iris, "run", *data, "--weights", "DATA.NPZ") == result(gradc, "run", graph, *data) == clean


@pytest.mark.parametrize(
    ("label", "dtype"), [(1.5, "f4"), (1 + 2**-40, ">f8"), (np.nan, "f8"), (np.inf, "f2"), (2**63, "f8"), (2**63, "u8")]
)
def test_a_label_is_never_changed(iris, label, dtype):
    labels = LABELS.astype(dtype)
    labels[17] = label
    message = refusal(iris, "train", *as_npy(x=X, target=labels[:, None]))
    assert "target.npy: input 'target': the value " in message
    assert "at [17, 0] cannot be held exactly as int64" in message


def test_an_index_is_never_wrapped(gradc, tmp_path):
    inputs = {"ids": {"shape": [2], "dtype": "int32"}}
    nodes = [node("y", "nn.Embedding", "ids", num_embeddings=3, embedding_dim=1)]
    graph = write_graph(tmp_path / "g.json", inputs=inputs, nodes=nodes, outputs=["y"])
    message = refusal(gradc, "run", graph, *as_npy(ids=np.array([0, 2**32 + 1])))
    assert "the value 4294967297 at [1] cannot be held exactly as int32" in message


def test_a_transposed_matrix_is_no_match(iris):
    assert "has the shape [4, 20]" in refusal(iris, "train", *as_npy(x=X.T, target=LABELS))


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return [reversed_keys(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    "save",
    [
        lambda graph: json.dumps(graph, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda graph: json.dumps(graph, sort_keys=True, separators=",:").encode(),
        lambda graph: json.dumps(reversed_keys(graph)).encode(),
    ],
    ids=["Windows", "sorted", "reversed"],
)
def test_graph_files(gradc, iris, save):
    Path("IRIS.JSON").write_bytes(save(json.loads(IRIS.read_text())))
    data = as_npy(x=X, target=LABELS)
    assert result(gradc, "train", "IRIS.JSON", *data)["losses"] == result(iris, "train", *data)["losses"]


@pytest.mark.parametrize("escaped", [False, True])
def test_names_beyond_ascii(gradc, escaped):
    graph = {
        "name": "größe",
        "dims": {"批": 2},
        "inputs": {"вход": {"shape": ["批"]}},
        "parameters": {"βάρος": {"shape": []}},
        "weights": "gewichte ü.safetensors",
        "nodes": [node("出力 🙂", "mul", "вход", "βάρος")],
        "outputs": ["出力 🙂"],
    }
    Path("模型.json").write_text(json.dumps(graph, ensure_ascii=escaped), encoding="utf-8")
    save_file({"βάρος": np.array(3, np.float32)}, "gewichte ü.safetensors")
    call(gradc, "run", "模型.json", "--dim", "批=3", *as_npz(**{"вход": [1, 2, 3]}), "--out", "out.npz")
    assert np.load("out.npz")["出力 🙂"].tolist() == [3, 6, 9]
    call(gradc, "compile", "模型.json", "--emit", "object", "-o", "model.o")
    assert " gr_e_forward\n" in call("nm", "model.o").stdout


@pytest.mark.parametrize("kind", ["exe", "shared"])
def test_no_name_reaches_the_linker(gradc, tmp_path, kind):
    """A `cc` in front of the real one notes its arguments."""
    Path("tools").mkdir()
    Path("tools/cc").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > arguments\nexec {shutil.which("cc")} "$@"\n')
    Path("tools/cc").chmod(0o755)
    name = "-Wl,-Map=odd @odd $(touch odd) `touch odd`; \"odd'"
    graph = {"inputs": {"x": {"shape": []}}, "nodes": [node(name, "neg", "x")], "outputs": [name]}
    source, output = write_graph(tmp_path / f"{name}.json", **graph), tmp_path / name
    path = f"{tmp_path / 'tools'}:{os.environ['PATH']}"
    call(gradc, "compile", source, "--emit", kind, "-o", output, env=os.environ | {"PATH": path})
    assert "-lm" in Path("arguments").read_text()
    assert "odd" not in Path("arguments").read_text()
    assert not Path("odd").exists()
    if kind == "exe":
        assert result(output, "run", "x=2") == {name: -2}
