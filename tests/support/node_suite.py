"""Runs the node tests that come with the onnx package. Names or patterns choose some; with none, all run.

build/venv/bin/python tests/support/node_suite.py [--gradc COMMAND] [PATTERN...]
"""

import argparse
import copy
import fnmatch
import functools
import os
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

DTYPES = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.BOOL}
DTYPES |= {TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64}

# The inputs that give a shape, an axis or a choice of graph. They become initializers.
STATIC_INPUTS = {
    (0,): "BlackmanWindow ConstantOfShape HammingWindow HannWindow If",
    (1,): "AffineGrid CenterCropPad CumProd CumSum Expand OneHot Reshape Split Squeeze Tile TopK Unsqueeze Upsample "
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare",
    (2,): "MaxUnpool",
    (0, 1): "Loop",
    (1, 2): "Col2Im DFT",
    (1, 3): "Pad STFT",
    (0, 1, 2): "Range",
    (1, 2, 3): "Resize",
    (1, 2, 3, 4): "Slice",
}


@functools.cache
def cases():
    """The package computes them, which takes a few seconds."""
    with warnings.catch_warnings(action="ignore"):
        return {case.name.removeprefix("test_"): case for case in collect_testcases(None)}


def names(*patterns):
    every = sorted(cases())
    return [name for name in every if not patterns or any(fnmatch.fnmatch(name, each) for each in patterns)]


def exclusion(name):
    """Why the case does not count, or None."""
    graph = cases()[name].model.graph
    types = [value.type for value in (*graph.input, *graph.output)]
    if not all(each.HasField("tensor_type") for each in types):
        return "sequences or optional values"
    if not all(each.tensor_type.elem_type in DTYPES for each in types):
        return "other data types"
    if name.startswith("bernoulli") or (name.startswith("training_dropout") and "zero_ratio" not in name):
        return "random results"
    if name.startswith("logsoftmax_small_log_probability") and name.endswith(("_expanded", "_expanded_ver18")):
        return "results that ONNX's reference does not give"
    return None


class Softmax(OpRun):
    """Rounds once."""

    def _run(self, x, axis):
        powers = np.exp(x.astype(np.float64))
        return ((powers / powers.sum(axis, keepdims=True)).astype(x.dtype),)


def load(name):
    """The model, its inputs by name, its expected outputs by name, and the relative and absolute tolerances."""
    model = copy.deepcopy(cases()[name].model)
    given, wanted = cases()[name].data_sets[0]

    def tensors(values, data):
        arrays = (numpy_helper.to_array(each) if isinstance(each, TensorProto) else np.asarray(each) for each in data)
        return {value.name: array for value, array in zip(values, arrays, strict=True)}

    inputs = tensors(model.graph.input, given)
    # An expanded case has the inputs of the node that it was expanded from.
    node = cases()[name.split("_expanded")[0]].model.graph.node[-1]
    static = next((places for places, ops in STATIC_INPUTS.items() if node.op_type in ops.split()), ())
    for place, value in enumerate(node.input):
        if place in static and value in inputs:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(value), value))
    expected = tensors(model.graph.output, wanted)
    if name.startswith("dft_inverse"):
        # The recorded result has 1.9e-7 where the true one has zeros, which is more than the tolerance.
        exact = np.fft.ifft(inputs["x"].astype(np.float64) @ [1, 1j], axis=1)
        expected = {"y": np.stack([exact.real, exact.imag], -1).astype(np.float32)}
    if name == "attention_4d_causal_fp16_expanded":
        # The recorded result rounds to float16 at each step inside Softmax, which puts it two units off.
        expected = {"Y": ReferenceEvaluator(model, new_ops=[Softmax]).run(None, inputs)[0]}
    return model, inputs, expected, (cases()[name].rtol, cases()[name].atol)


def widened(array):
    """.npz holds bfloat16 as float32."""
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def difference(got, expected, rtol, atol):
    """What is wrong with `got` at the tolerances of ONNX's own runner, or None."""
    relative = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
    expected = widened(expected)
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{got.shape} in place of {expected.dtype}{expected.shape}"
    same = np.isclose(got, expected, relative, atol, equal_nan=True) if got.dtype.kind == "f" else got == expected
    return None if same.all() else f"{got[~same][:4]} in place of {expected[~same][:4]}"


def judge(gradc, model, inputs, expected, tolerances):
    """One of right, refused, wrong and crashed, with a message."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/case.onnx")
        np.savez(f"{folder}/in.npz", **{name: widened(array) for name, array in inputs.items()})
        command = [gradc, "run", "case.onnx", *["in.npz"] * bool(inputs), "--out", "out.npz", "--threads", "1"]
        environment = {**os.environ, "XDG_CACHE_HOME": folder}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
        if done.returncode != 0:
            refused = done.returncode == 1 and done.stderr.startswith("case.onnx: error:")
            return "refused" if refused else "crashed", done.stderr.strip()
        with np.load(f"{folder}/out.npz") as got:
            faults = {name: difference(got[name], array, *tolerances) for name, array in expected.items()}
    message = "; ".join(f"{name}: {fault}" for name, fault in faults.items() if fault)
    return "wrong" if message else "right", message


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradc", type=Path, default=Path(__file__).parents[2] / "build/bin/gradc")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("patterns", nargs="*")
    options = parser.parse_args()

    def verdict(name):
        if reason := exclusion(name):
            return f"excluded for {reason}"
        outcome, message = judge(options.gradc.resolve(), *load(name))
        if outcome != "right":
            print(f"{outcome} {name}: {message}", flush=True)
        return outcome

    with ThreadPoolExecutor(options.jobs) as pool:
        counts = Counter(pool.map(verdict, names(*options.patterns)))
    for outcome, count in counts.most_common():
        print(f"{count:5} {outcome}")
    return 1 if counts["wrong"] or counts["crashed"] else 0


if __name__ == "__main__":
    sys.exit(main())
