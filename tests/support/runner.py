"""Runs a graph through the gradc command, and gives its results as NumPy arrays."""

import json
import struct
import subprocess

import numpy as np

DTYPES = {"F32": "float32", "F64": "float64", "F16": "float16", "BF16": "bfloat16", "BOOL": "bool", "U8": "uint8"}
DTYPES |= {f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}


class Results(dict):
    """Arrays by name. NumPy lacks bfloat16, so those come as float32, and `dtypes` tells."""

    def __init__(self):
        self.dtypes = {}

    def add(self, name, dtype, shape, raw):
        if dtype == "bfloat16":
            flat = (np.frombuffer(raw, np.uint16).astype(np.uint32) << 16).view(np.float32)
        else:
            flat = np.frombuffer(raw, dtype)
        self[name], self.dtypes[name] = flat.reshape(shape), dtype


def read_results(path):
    data, results = path.read_bytes(), Results()
    (size,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + size])
    header.pop("__metadata__", None)
    for name, entry in header.items():
        raw = data[slice(*(8 + size + offset for offset in entry["data_offsets"]))]
        results.add(name, DTYPES[entry["dtype"]], entry["shape"], raw)
    return results


class Runner:
    def __init__(self, gradc, folder):
        self.gradc, self.folder = gradc, folder

    def command(self, verb, graph, *words):
        """`graph` is a dict, or the bytes of its file."""
        (self.folder / "case.json").write_bytes(graph if isinstance(graph, bytes) else json.dumps(graph).encode())
        line = [self.gradc, verb, "case.json", *map(str, words)]
        return subprocess.run(line, cwd=self.folder, capture_output=True, text=True, errors="replace", timeout=300)

    def attempt(self, graph, inputs, *flags, epochs=None):
        data = [f"{name}={json.dumps(values)}" for name, values in inputs.items()]
        # Outputs do not replace a checkpoint, nor does a checkpoint replace outputs.
        for path in self.folder.glob("results.safetensors*"):
            path.unlink()
        if epochs is None:
            return self.command("run", graph, *data, *flags, "--out", "results.safetensors")
        flags = (*flags, "--epochs", epochs, "--no-shuffle", "--save", "results.safetensors")
        return self.command("train", graph, *data, *flags)

    def results(self, graph, inputs, *flags, epochs=None):
        """The outputs or, with `epochs`, the trained state."""
        done = self.attempt(graph, inputs, *flags, epochs=epochs)
        assert done.returncode == 0, done.stderr
        return self.saved()

    def saved(self):
        return read_results(self.folder / "results.safetensors")
