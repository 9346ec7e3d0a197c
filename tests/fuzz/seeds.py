"""Good files of each kind, for the fuzzers to start from. Each function yields their bytes."""

import io
import json
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import safetensors.numpy
from support import node_suite
from support.commands import EXAMPLES
from support.recipe import cases_of, topics

ARRAYS = {
    "matrix": np.arange(6, dtype="<f4").reshape(2, 3),
    "fortran": np.asfortranarray(np.arange(12, dtype=">f8").reshape(2, 3, 2)),
    "labels": np.array([[0], [1], [2**63]], np.uint64),
    "scalar": np.array(True),
    "empty": np.zeros((0, 3), np.float16),
}


def saved(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def npy(gradc):
    for array in ARRAYS.values():
        for version in (1, 2, 3):
            yield saved(np.lib.format.write_array, array, (version, 0))


def npz(gradc):
    for save in (np.savez, np.savez_compressed):
        yield saved(save, **ARRAYS)
        with patch("zipfile.ZIP64_LIMIT", 1):
            yield saved(save, ARRAYS["matrix"], ARRAYS["scalar"])


def safetensors_file(gradc):
    plain = {name: np.array(array, array.dtype.newbyteorder("<"), order="C") for name, array in ARRAYS.items()}
    yield safetensors.numpy.save(plain, {"format": "pt"})
    yield safetensors.numpy.save({"x": plain["matrix"]})


def literal(gradc):
    yield from (json.dumps(array.tolist()).encode() for array in ARRAYS.values())
    yield b'\xef\xbb\xbf[["nan", "inf"], ["-inf", -1.5e-3]]'


def golden(gradc):
    settings = {
        "gradc.golden": "1",
        "source": "gradc",
        "entry": "train_step",
        "steps": "2",
        "lr": "0.1",
        "rtol": "1e-3",
    }
    arrays = {"y": ARRAYS["matrix"], "slack/y": ARRAYS["matrix"], "before/w": np.array(1.0), "after/w": np.array(2.0)}
    yield safetensors.numpy.save(arrays, settings)
    yield safetensors.numpy.save({"y": ARRAYS["matrix"].astype(np.int64) + 1})


def graph(gradc):
    """Each output of a recipe is a graph of its own, since a small input is quick and easy to mutate well."""
    yield from (path.read_bytes() for path in sorted(EXAMPLES.rglob("*.json")))
    for case in (case for topic in topics() for case in cases_of(topic)):
        if "outputs" not in case.graph:
            yield json.dumps(case.graph).encode()
        for output in case.graph.get("outputs", []):
            nodes, needed = [], {output}
            for node in reversed(case.graph["nodes"]):
                if needed & words_in(node["name"]):
                    nodes.insert(0, {key: value for key, value in node.items() if value != {}})
                    needed |= words_in([node["args"], list(node["kwargs"].values())])
            inputs = {name: spec for name, spec in case.graph["inputs"].items() if name in needed}
            yield json.dumps(case.graph | {"inputs": inputs, "nodes": nodes, "outputs": [output]}).encode()


def words_in(value):
    if isinstance(value, list | tuple):
        return set().union(*map(words_in, value))
    return {value} if isinstance(value, str) else set()


def onnx(gradc):
    for name in node_suite.names():
        if "expanded" not in name and not node_suite.exclusion(name):
            yield node_suite.load(name)[0].SerializeToString()


def mlir(gradc):
    with tempfile.TemporaryDirectory() as folder:
        for index, text in enumerate(list(graph(gradc))[::10]):
            Path(folder, "g.json").write_bytes(text)
            command = [gradc, "inspect", "g.json", "--stage", ["graph", "graph", "autodiff", "simplify"][index % 4]]
            yield subprocess.run(command, cwd=folder, capture_output=True).stdout
