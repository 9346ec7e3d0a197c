"""One artifact for several processors, and any artifact on a processor that it is not for. These run under QEMU."""

import platform
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.commands import call, node, refusal, result, write_graph

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are linked for an x86-64 host")

WIDTH = 192
# Whatever `create` says, it goes on to use the model.
CARELESS = """
    #include "net.h"
    #include <stdio.h>
    int main(void) {
      static float x[NET_IN_X_ELEMENTS] = {1}, y[NET_OUT_Y_ELEMENTS], loss;
      net_model *model, *sharer;
      printf("%d ", net_create(&model));
      printf("%d ", net_reset(model, 1));
      printf("%d ", net_train_step(model, NET_DIM_BATCH, x, &loss));
      printf("%d ", net_create_shared(&sharer, model) != 0);
      printf("%d ", net_forward(sharer, 3, x, y) != 0);
      printf("%d ", net_forward(model, NET_DIM_BATCH, x, y));
      printf("%s %.3f %s", net_processor(model), y[0], net_error(model));
      net_destroy(model);
      net_destroy(sharer);
    }"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """Its matrix is laid out in panels, which are as wide as the processor's vectors allow."""
    folder, random = tmp_path_factory.mktemp("choice"), np.random.default_rng(0)
    save_file({"dense.weight": random.standard_normal((WIDTH, WIDTH), np.float32) / 8}, folder / "start.safetensors")
    np.savez(folder / "x.npz", x=random.standard_normal((8, WIDTH), np.float32))
    dense = node("dense", "nn.Linear", "x", in_features=WIDTH, out_features=WIDTH)
    return write_graph(
        folder / "net.json",
        dims={"batch": 8},
        inputs={"x": {"shape": ["batch", WIDTH]}},
        nodes=[dense, node("y", "tanh", "dense"), node("loss", "mean", "y")],
        weights="start.safetensors",
        outputs=["y"],
        loss="loss",
        optimizer={"name": "SGD", "lr": 0.1},
    )


def on(processor):
    return "qemu-x86_64", "-cpu", processor


def test_the_best_that_the_processor_can_run_is_picked(gradc, graph):
    call(gradc, "compile", graph, "--cpu", "x86-64-v3,x86-64-v2,x86-64-v4,x86-64-v3", "-o", "net")
    assert Path("net").read_bytes().count(load_file(graph.parent / "start.safetensors")["dense.weight"].tobytes()) == 1
    train = "train", graph.parent / "x.npz", "--epochs", 2, "--save"
    call(gradc, train[0], graph, *train[1:], "expected")
    for processor, picked in [("Nehalem", "x86-64-v2"), ("Haswell,-avx2", "x86-64-v2"), ("Haswell", "x86-64-v3")]:
        assert result(*on(processor), "./net", "info")["target"] == picked
        call(*on(processor), "./net", *train, "weights")
        for name, value in load_file("expected").items():
            np.testing.assert_allclose(load_file("weights")[name], value, atol=1e-6)
    flags = Path("/proc/cpuinfo").read_text().split()
    assert result("./net", "info")["target"] == f"x86-64-v{2 + ('avx2' in flags) + ('avx512vl' in flags)}"

    message = refusal(*on("core2duo"), "./net", "run", graph.parent / "x.npz")
    assert "lacks instructions of x86-64-v4 or x86-64-v3 or x86-64-v2" in message
    assert "it has no sse4.1" in message


def test_each_feature_is_asked_for(gradc, graph):
    call(gradc, "compile", graph, "--cpu", "x86-64-v3", "-o", "net")
    names = {name: name for name in ["ssse3", "sse4.1", "sse4.2", "popcnt", "avx2", "fma", "f16c", "movbe", "bmi2"]}
    # Without xsave, the system would not keep the wide registers.
    for flag, name in (names | {"xsave": "avx", "abm": "lzcnt"}).items():
        assert f"it has no {name};" in refusal(*on(f"Haswell,-{flag}"), "./net", "run", graph.parent / "x.npz")


@pytest.mark.parametrize(("kind", "library"), [("static", "libnet.a"), ("shared", "./libnet.so"), ("object", "net.o")])
def test_a_library_never_runs_an_unknown_instruction(gradc, graph, kind, library):
    cpu = {"static": "x86-64-v4", "shared": "znver4,haswell", "object": "sapphirerapids"}[kind]
    call(gradc, "compile", graph, "--cpu", cpu, "--emit", kind, "-o", library)
    call("cc", "-xc", "-", "-xnone", library, "-I.", "-lm", "-lpthread", "-o", "app", input=CARELESS)
    report = call(*on("qemu64"), "./app").stdout
    assert report.startswith("5 5 5 1 1 5 ") and "this processor lacks instructions of" in report
    report = call(*on("Haswell"), "./app").stdout
    assert report.startswith("0 0 0 0 0 0 haswell " if kind == "shared" else "5 5 5 1 1 5 ")


def test_the_host_of_a_gpu_is_checked_too(gradc, graph):
    call(gradc, "compile", graph, "--target", "cuda", "--cpu", "x86-64-v4", "-o", "net")
    assert "it has no avx512f" in refusal(*on("Haswell"), "./net", "run", graph.parent / "x.npz")


def test_aarch64(gradc, graph):
    def reports(cpu):
        target = "--triple", "aarch64-linux-gnu", "--cpu", cpu
        call(gradc, "compile", graph, *target, "--emit", "static", "-o", "libnet.a")
        Path("app.c").write_text(CARELESS)
        call("clang-22", "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-static", "app.c", "libnet.a", "-o", "app")
        return (call("qemu-aarch64", "-cpu", processor, "./app").stdout for processor in ["cortex-a53", "max"])

    old, new = reports("cortex-a53,neoverse-v1")
    assert old.startswith("0 0 0 0 0 0 cortex-a53 ")
    assert new == old.replace("cortex-a53", "neoverse-v1")
    old, _ = reports("neoverse-n1")
    assert old.startswith("5 5 5 1 1 5 ") and "it has no lse" in old
