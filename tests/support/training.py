"""Small models and data for the tests of `train`."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
from safetensors import safe_open
from support.commands import node

ROWS = {"x": {"shape": ["batch", 4]}, "target": {"shape": ["batch"], "dtype": "int64"}}


def linear(name, source, inputs, outputs):
    return node(name, "nn.Linear", source, in_features=inputs, out_features=outputs)


# It has every kind of state: moments, a schedule, running statistics and random numbers.
BUSY = {
    "dims": {"batch": 10},
    "inputs": ROWS,
    "nodes": [
        linear("fc", "x", 4, 8),
        node("hidden", "tanh", "fc"),
        node("norm", "nn.BatchNorm1d", "hidden", num_features=8),
        node("dropped", "nn.Dropout", "norm", p=0.25),
        linear("logits", "dropped", 8, 3),
        node("loss", "cross_entropy", "logits", "target"),
    ],
    "outputs": ["logits"],
    "loss": "loss",
    "optimizer": {"name": "Adam", "lr": 0.02, "schedule": {"name": "CosineAnnealingLR", "T_max": 37}},
}


def labelled(rows, seed=0):
    """The first three features hint at the class."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, 4), np.float32)
    return {"x": x, "target": (x[:, :3] + random.standard_normal((rows, 3))).argmax(1)}


def contents(*paths):
    return [Path(path).read_bytes() for path in paths]


def log_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def position(name):
    with safe_open(f"{name}.resume", "np") as file:
        return file.metadata()


def start(*command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([str(word) for word in command], text=True, **pipes, **options)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
