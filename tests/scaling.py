"""Measures how processor time and peak memory grow from a usual graph, weights file and data set to ten times as much.

PYTHONPATH=tests build/venv/bin/python tests/scaling.py [--gradc COMMAND] [CASE...]
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from support.commands import EXAMPLES, node


def graph(gradc, times):
    """The training step of residual blocks of five nodes: 200 nodes, about as many as ResNet-50 has."""
    nodes, last = [], "x"
    for i in range(40 * times):
        nodes += [
            node(f"norm{i}", "nn.LayerNorm", last, normalized_shape=32),
            node(f"up{i}", "nn.Linear", f"norm{i}", in_features=32, out_features=64),
            node(f"gelu{i}", "gelu", f"up{i}"),
            node(f"down{i}", "nn.Linear", f"gelu{i}", in_features=64, out_features=32),
            node(f"sum{i}", "add", last, f"down{i}"),
        ]
        last = f"sum{i}"
    document = {"inputs": {"x": {"shape": [16, 32]}}, "nodes": [*nodes, node("loss", "mse_loss", last, "x")]}
    Path("g.json").write_text(json.dumps(document | {"outputs": [last], "loss": "loss", "optimizer": {"name": "Adam"}}))
    return gradc, "compile", "g.json", "-o", "g"


def weights(gradc, times):
    """A table of 45 MB, as much as ResNet-18's weights."""
    shape = 11_000 * times, 1024
    save_file({"table": np.random.default_rng(0).random(shape, np.float32)}, "w.safetensors")
    document = {"inputs": {"ids": {"shape": [8], "dtype": "int64"}}, "parameters": {"table": {"shape": shape}}}
    document |= {"weights": "w.safetensors", "nodes": [node("y", "embedding", "ids", "table")], "outputs": ["y"]}
    Path("g.json").write_text(json.dumps(document))
    return gradc, "compile", "g.json", "-o", "g"


def running(gradc, times):
    """The executable that holds those weights."""
    subprocess.run(weights(gradc, times), check=True)
    return "./g", "run", "ids=[0, 1, 2, 3, 4, 5, 6, 7]"


def data(gradc, times, order="C", save=np.savez):
    """An epoch of 60,000 images, as in Fashion-MNIST."""
    random, rows = np.random.default_rng(0), 60_000 * times
    images = np.asarray(random.integers(2, size=(rows, 784), dtype=np.uint8), order=order)
    save("data.npz", x=images, target=random.integers(10, size=rows))
    inputs = {"x": {"shape": [100, 784]}, "target": {"shape": [100], "dtype": "int64"}}
    nodes = [
        node("y", "nn.Linear", "x", in_features=784, out_features=10),
        node("loss", "cross_entropy", "y", "target"),
    ]
    document = {"inputs": inputs, "nodes": nodes, "loss": "loss", "optimizer": {"name": "SGD"}}
    Path("g.json").write_text(json.dumps(document))
    subprocess.run([gradc, "compile", "g.json", "-o", "g"], check=True)
    return "./g", "train", "data.npz", "--threads", "1"


def fortran_data(gradc, times):
    """The same in Fortran order."""
    return data(gradc, times, order="F")


def measure(command):
    """Seconds and megabytes. GNU time starts the command, since a child of this process would count its memory too."""
    subprocess.run(["time", "-f", "%U %S %M", "-o", "usage", *command], check=True, capture_output=True)
    user, system, kilobytes = map(float, Path("usage").read_text().split())
    return user + system, kilobytes / 1000


def main():
    cases = {case.__name__: case for case in (graph, weights, running, data, fortran_data)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradc", type=Path, default=EXAMPLES.parent / "build/bin/gradc")
    parser.add_argument("cases", nargs="*", default=cases, metavar="CASE", help=", ".join(cases))
    options = parser.parse_args()
    gradc = options.gradc.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.cases:
            (seconds, memory), (more_seconds, more_memory) = (measure(cases[name](gradc, times)) for times in (1, 10))
            print(f"{name}: {seconds:.2f} s to {more_seconds:.2f} s, {memory:.0f} MB to {more_memory:.0f} MB")


if __name__ == "__main__":
    main()
