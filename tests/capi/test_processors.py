"""One model that is large enough for threads, at several thread counts and on other processors."""

import platform
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import IRIS, call, node, refusal, result, write_graph

ROWS, STEPS = 67, 3
# The sizes are odd, so that every vector length leaves a tail.
GRAPH = {
    "name": "net",
    "inputs": {"x": {"shape": [ROWS, 3, 9, 11]}, "target": {"shape": [ROWS], "dtype": "int64"}},
    "nodes": [
        node("conv", "nn.Conv2d", "x", in_channels=3, out_channels=7, kernel_size=3, padding=1),
        node("smooth", "tanh", "conv"),
        node("flat", "flatten", "smooth", 1),
        node("dense", "nn.Linear", "flat", in_features=7 * 9 * 11, out_features=131),
        node("norm", "nn.LayerNorm", "dense", normalized_shape=131),
        node("active", "gelu", "norm"),
        node("kept", "nn.Dropout", "active", p=0.25),
        node("logits", "nn.Linear", "kept", in_features=131, out_features=37),
        node("loss", "cross_entropy", "logits", "target"),
    ],
    "loss": "loss",
    "optimizer": {"name": "SGD", "lr": 0.1, "momentum": 0.9},
}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are linked for an x86-64 host")


@pytest.fixture(scope="module")
def native(gradc, tmp_path_factory):
    """A folder with the graph, its data, and its program and trained weights on this processor."""
    folder, random = tmp_path_factory.mktemp("native"), np.random.default_rng(0)
    x, target = random.standard_normal((ROWS, 3, 9, 11), np.float32), random.integers(37, size=ROWS)
    np.savez(folder / "data.npz", x=x, target=target)
    call(gradc, "compile", write_graph(folder / "net.json", **GRAPH), "-o", folder / "net")
    train([folder / "net"], folder, "--threads", 1, "--save", folder / "weights")
    return folder


def train(program, native, *options):
    return result(*program, "train", native / "data.npz", "--epochs", STEPS, "--no-shuffle", *options)["losses"]


def test_the_bits_do_not_depend_on_the_threads(gradc, native):
    assert "pthread_create" in call("nm", native / "net").stdout
    for threads in [2, 3, 8, 0]:
        train([native / "net"], native, "--threads", threads, "--save", "weights")
        assert Path("weights").read_bytes() == (native / "weights").read_bytes(), threads


def test_a_small_model_has_no_threads(gradc):
    call(gradc, "compile", IRIS, "--emit", "object", "-o", "iris.o")
    assert "pthread_create" not in call("nm", "iris.o").stdout


@pytest.mark.parametrize(
    ("options", "emulator"),
    [
        pytest.param(["-O0"], [], id="unoptimised"),
        pytest.param(["--cpu", "x86-64"], ["qemu-x86_64", "-cpu", "qemu64"], id="sse2", marks=on_x86),
        pytest.param(["--cpu", "haswell"], ["qemu-x86_64", "-cpu", "Haswell"], id="avx2", marks=on_x86),
    ],
)
def test_another_build_learns_the_same(gradc, native, options, emulator):
    call(gradc, "compile", native / "net.json", *options, "-o", "net")
    train([*emulator, "./net"], native, "--save", "weights")
    for name, value in load_file(native / "weights").items():
        np.testing.assert_allclose(load_file("weights")[name], value, rtol=1e-4, atol=1e-6, err_msg=name)


@on_x86
def test_aarch64(gradc, native):
    target = native / "net.json", "--triple", "aarch64-linux-gnu"
    assert "--emit static" in refusal(gradc, "compile", *target, "-o", "net")
    call(gradc, "compile", *target, "--emit", "static", "-o", "libnet.a")
    data = np.load(native / "data.npz")
    Path("app.c").write_text(f"""
        #include "net.h"
        #include <stdio.h>
        const float x[] = {{ {", ".join(map(str, data["x"].flat))} }};
        const int64_t target[] = {{ {", ".join(map(str, data["target"]))} }};
        int main(void) {{
          net_model *model;
          float loss;
          if (net_create(&model) || net_set_threads(model, 2)) return 1;
          for (int i = 0; i < {STEPS} && net_train_step(model, x, target, &loss) == 0; ++i) printf("%.9g ", loss);
          net_destroy(model);
        }}""")
    call("clang-22", "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-static", "app.c", "libnet.a", "-lm", "-o", "app")
    losses = [float(word) for word in call("qemu-aarch64", "./app").stdout.split()]
    np.testing.assert_allclose(losses, train([native / "net"], native), rtol=1e-5)
