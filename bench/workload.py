"""A graph file as a benchmark: what one timed call does, and a way to evaluate its nodes in any framework."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

THREADS = len(os.sched_getaffinity(0))
# Those of --precision that the peers have too.
PRECISIONS = ["float32", "tf32"]

Node = dict[str, Any]
Arrays = dict[str, NDArray[Any]]
# One call, which returns its results in order.
Call = Callable[[], Any]


@dataclass(unsafe_hash=True)
class Workload:
    name: str
    folder: Path
    graph: dict[str, Any] = field(compare=False)
    device: str = "cpu"
    precision: str = "float32"

    def __post_init__(self) -> None:
        self.nodes: dict[str, Node] = {
            name: node
            for node in self.graph["nodes"]
            for name in (node["name"] if isinstance(node["name"], list) else [node["name"]])
        }
        self.entry = "train_step" if "optimizer" in self.graph else "gradients" if "wrt" in self.graph else "forward"
        self.has_jacobian = any(node["op"] == "jacobian" for node in self.nodes.values())
        self.inputs_file, self.weights_file = self.folder / "inputs.npz", self.folder / "weights.npz"

    def shape(self, name: str) -> list[int]:
        return list(self.graph["inputs"][name]["shape"])

    def index_limit(self, name: str) -> int:
        """How many words or classes the integer input `name` chooses from."""
        if name == "target" and "logits" in self.graph["inputs"]:
            return self.shape("logits")[-1]
        key = "out_features" if name == "target" else "num_embeddings"
        return int([node["kwargs"][key] for node in self.nodes.values() if key in node["kwargs"]][-1])

    def make_inputs(self) -> Arrays:
        random = np.random.default_rng(0)
        inputs: Arrays = {}
        for name, spec in self.graph["inputs"].items():
            dtype, shape = spec["dtype"], self.shape(name)
            if dtype == "int64":
                inputs[name] = random.integers(self.index_limit(name), size=shape)
            elif name == "same":
                inputs[name] = random.choice([-1, 1], size=shape).astype(dtype)
            else:
                inputs[name] = random.standard_normal(shape).astype(dtype)
        return inputs

    def evaluate(self, name: str, values: dict[str, Any], apply: Callable[..., Any], transforms: Any) -> Any:
        """The value `name`. `values` starts with the inputs and the state; `transforms` has jacrev and jacfwd."""
        if name in values:
            return values[name]
        node = self.nodes[name]
        if node["op"] == "jacobian":
            output, source = node["args"]
            # Forward over reverse is how both frameworks build their own Hessians.
            transform = transforms.jacfwd if self.nodes[output]["op"] == "jacobian" else transforms.jacrev
            values[name] = transform(lambda x: self.evaluate(output, {source: x}, apply, transforms))(values[source])
        else:
            args = [self.evaluate(a, values, apply, transforms) if isinstance(a, str) else a for a in node["args"]]
            result = apply(node, *args)
            if isinstance(node["name"], list):
                values.update({part: result[place] for place, part in enumerate(node["name"])})
            else:
                values[name] = result
        return values[name]

    def results(self, given: Mapping[str, Any], apply: Callable[..., Any], transforms: Any) -> list[Any]:
        """The outputs for `forward`, or else the loss alone."""
        values = dict(given)
        names = self.graph["outputs"] if self.entry == "forward" else [self.graph["loss"]]
        return [self.evaluate(name, values, apply, transforms) for name in names]
