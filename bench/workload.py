"""A graph file as a benchmark: what one timed call does, and a way to evaluate its nodes in any framework."""

import json
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

GRAPHS = Path(__file__).parent / "graphs"
THREADS = len(os.sched_getaffinity(0))
# A wrong gradient or update shows only in the losses of later steps.
CHECKED_STEPS = 3
# Those of --precision that the peers have too.
PRECISIONS = ["float32", "tf32"]

Node = dict[str, Any]
Arrays = dict[str, NDArray[Any]]
# One call, which returns its results in order.
Call = Callable[[], Any]


@dataclass
class Measurement:
    seconds: float
    results: list[NDArray[Any]]


class Workload:
    def __init__(self, name: str, folder: Path, device: str = "cpu", precision: str = "float32"):
        self.device, self.precision = device, precision
        self.path = GRAPHS / f"{name}.json"
        self.graph: dict[str, Any] = json.loads(self.path.read_text())
        self.nodes: dict[str, Node] = {node["name"]: node for node in self.graph["nodes"]}
        self.entry = "train_step" if "optimizer" in self.graph else "gradients" if "wrt" in self.graph else "forward"
        self.folder = folder
        self.inputs_file, self.weights_file = folder / "inputs.npz", folder / "weights.npz"

    def shape(self, name: str) -> list[int]:
        return [self.graph.get("dims", {}).get(size, size) for size in self.graph["inputs"][name]["shape"]]

    def make_inputs(self) -> Arrays:
        random = np.random.default_rng(0)
        inputs: Arrays = {}
        for name, spec in self.graph["inputs"].items():
            dtype, shape = spec.get("dtype", "float32"), self.shape(name)
            if dtype == "int64":
                logits = self.nodes.get("logits")
                classes = logits["kwargs"]["out_features"] if logits else self.shape("logits")[-1]
                inputs[name] = random.integers(classes, size=shape)
            elif name == "same":
                inputs[name] = random.choice([-1, 1], size=shape).astype(dtype)
            else:
                inputs[name] = random.standard_normal(shape).astype(dtype)
        return inputs

    def evaluate(self, name: str, values: dict[str, Any], apply: Callable[..., Any], transforms: Any) -> Any:
        """The value `name`. `values` starts with the inputs; `transforms` has jacrev and jacfwd."""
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
            values[name] = apply(node, *args)
        return values[name]

    def results(self, inputs: Mapping[str, Any], apply: Callable[..., Any], transforms: Any) -> list[Any]:
        """The outputs for `forward`, or else the loss alone."""
        values = dict(inputs)
        names = self.graph["outputs"] if self.entry == "forward" else [self.graph["loss"]]
        return [self.evaluate(name, values, apply, transforms) for name in names]

    def measure(self, call: Call) -> Measurement:
        """Times `call` as the executable's `bench` does: the median over a second, after a warm-up."""
        calls = CHECKED_STEPS if self.entry == "train_step" else 1
        results = [np.array(r.cpu() if hasattr(r, "cpu") else r) for _ in range(calls) for r in call()]

        def seconds_for(count: int) -> float:
            start = time.perf_counter()
            for _ in range(count):
                last = call()
            if self.device == "cuda":
                last[0].reshape(-1)[0].item()  # waits for all the calls
            return time.perf_counter() - start

        count = 1
        while seconds_for(count) < 0.05:
            count *= 2
        return Measurement(statistics.median(seconds_for(count) for _ in range(15)) / count, results)
