"""Loads and stores of part of a vector stay inside their tensors."""

import re
from itertools import product

import numpy as np
import pytest
from support.commands import call, node, write_graph
from support.emulators import GUARDED
from support.programs import declared

IMAGES = [(1, 4, 9, 9), (2, 3, 5, 18), (1, 5, 7, 35)]
DTYPES = ["float32", "float64", "int32", "uint8"]


def padded_windows():
    """A graph of padding, pooling and depthwise convolutions, its data, and its results."""
    numbers, data, nodes, wanted = np.random.default_rng(0), {}, [], {}
    for number, (image, dtype) in enumerate(product(IMAGES, DTYPES)):
        x, w = f"x{number}", f"w{number}"
        data[x] = numbers.integers(1, 9, image).astype(dtype)
        nodes.append(node(f"pad{number}", "pad", x, [3, 2, 2, 1]))
        wanted[f"pad{number}"] = np.pad(data[x], [(0, 0), (0, 0), (2, 1), (3, 2)])
        if not dtype.startswith("float"):
            continue
        data[w] = numbers.integers(-3, 4, (image[1], 1, 3, 3)).astype(dtype)
        for step in (1, 2):
            padded = np.pad(data[x], [(0, 0)] * 2 + [(step, step)] * 2)
            windows = np.lib.stride_tricks.sliding_window_view(padded, [2 * step + 1] * 2, (2, 3))
            nodes.append(node(f"conv{number}_{step}", "conv2d", x, w, None, 1, step, step, image[1]))
            wanted[nodes[-1]["name"]] = np.einsum("ncxyij,cij->ncxy", windows[..., ::step, ::step], data[w][:, 0])
            nodes.append(node(f"pool{number}_{step}", "max_pool2d", x, 2 * step + 1, step, step))
            wanted[nodes[-1]["name"]] = windows[:, :, ::step, ::step].max((-2, -1))
    return {"inputs": declared(data), "nodes": nodes, "outputs": list(wanted)}, data, wanted


@pytest.mark.parametrize("machine", [*GUARDED, "aarch64"])
def test_padded_windows_beside_guard_pages(runner_on, machine):
    graph, data, wanted = padded_windows()
    results = runner_on(machine).results(graph, data)
    for name, exact in wanted.items():
        np.testing.assert_array_equal(results[name], exact, name)


@pytest.mark.parametrize(("cpu", "register_bits"), [("x86-64-v2", 128), ("x86-64-v3", 256), ("x86-64-v4", 512)])
def test_no_masked_access_is_wider_than_a_register(gradc, tmp_path, cpu, register_bits):
    path = write_graph(tmp_path / "m.json", **padded_windows()[0])
    code = call(gradc, "inspect", path, "--stage", "llvm", "--triple", "x86_64-linux-gnu", "--cpu", cpu).stdout
    accesses = re.findall(r"@llvm\.masked\.\w+\.v(\d+)[fi](\d+)", code)
    assert max(int(lanes) * int(bits) for lanes, bits in accesses) == register_bits
