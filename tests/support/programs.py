"""Compiles graphs and runs them on arrays."""

import json

import numpy as np
from support.commands import call


def declared(data):
    return {name: {"shape": array.shape, "dtype": array.dtype.name} for name, array in data.items()}


class Program:
    def __init__(self, gradc, path, graph, *options):
        self.path, self.parameters = path, {} if isinstance(graph, str) else graph.get("parameters", {})
        source = path.with_suffix(".mlir" if isinstance(graph, str) else ".json")
        source.write_text(graph if isinstance(graph, str) else json.dumps(graph))
        call(gradc, "compile", source, "-o", path, *options)

    def __call__(self, data, *options):
        """`data` gives the inputs, and also the parameters if the graph has any."""
        inputs, weights, outputs = (self.path.with_suffix(f".{kind}.npz") for kind in ("in", "weights", "out"))
        np.savez(inputs, **{name: array for name, array in data.items() if name not in self.parameters})
        np.savez(weights, **{name: data[name] for name in self.parameters})
        call(self.path, "run", inputs, *(["--weights", weights] if self.parameters else []), "--out", outputs, *options)
        with np.load(outputs) as results:
            return dict(results)


def evaluate(gradc, path, data, nodes, *options):
    """The value of every node whose name does not start with an underscore."""
    names = [name for n in nodes for name in ([n["name"]] if isinstance(n["name"], str) else n["name"])]
    graph = {"inputs": declared(data), "nodes": nodes, "outputs": [name for name in names if name[0] != "_"]}
    return Program(gradc, path, graph, *options)(data)
