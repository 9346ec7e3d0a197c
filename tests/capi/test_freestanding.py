"""Cortex-M and WebAssembly, and models that only predict. tests/ops/test_cases.py checks their numbers."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.commands import EXAMPLES, IRIS, call, node, refusal, result, write_graph
from support.emulators import cortex_m

SMALL = {"ram": 0x20000000, "ram_bytes": 16 << 10}
BOARDS = {
    "m0": cortex_m("cortex-m0", "microbit", hard_floats=False, **SMALL),
    "m4": cortex_m("cortex-m4", "mps2-an386", hard_floats=True, **SMALL),
    "m4-soft": cortex_m("cortex-m4", "mps2-an385", hard_floats=False, **SMALL),
    "m7": cortex_m("cortex-m7", "mps2-an500", hard_floats=True, **SMALL),
    "m55": cortex_m("cortex-m55", "mps3-an547", hard_floats=True, **SMALL),
}


@pytest.fixture(scope="module")
def weights(gradc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    call(sys.executable, EXAMPLES / "train_iris.py", gradc, folder)
    return folder / "iris.safetensors"


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_firmware_names_flowers(gradc, weights, board):
    options = *board.options, "--dim", "batch=1", "--weights", weights, "--inference"
    call(gradc, "compile", IRIS, *options, "--emit", "object", "-o", "iris.o")
    for name in call("arm-none-eabi-nm", "--undefined-only", "--just-symbols", "iris.o").stdout.split():
        assert name in ("memcpy", "memset") or re.match("__aeabi_(?!unwind)", name), name
    link = *board.link, "-Wl,--fatal-warnings", "-I.", EXAMPLES / "embedding/firmware.c", "iris.o", "-o", "firmware"
    call(*link)
    assert call(*board.start, "firmware").stderr.split()[-3:] == ["setosa", "versicolor", "virginica"]
    assert not re.search("iris_(create|load|save|set_threads)", Path("iris.h").read_text())


def test_weights_for_inference_take_no_ram(gradc, tmp_path):
    random = np.random.default_rng(0)
    shapes = {"a.weight": (256, 128), "a.bias": (256,), "y.weight": (8, 256), "y.bias": (8,)}
    save_file({name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}, "w.safetensors")
    nodes = [
        node("a", "nn.Linear", "x", in_features=128, out_features=256),
        node("y", "nn.Linear", "a", in_features=256, out_features=8),
        node("loss", "sum", "y"),
    ]
    keys = {"outputs": ["y"], "loss": "loss", "optimizer": {"name": "Adam"}}
    write_graph(tmp_path / "net.json", inputs={"x": {"shape": [1, 128]}}, nodes=nodes, **keys)
    command = gradc, "compile", "net.json", "--weights", "w.safetensors", "--inference"
    call(*command, *BOARDS["m4"].options, "--emit", "object", "-o", "net.o")
    header = Path("net.h").read_text()
    assert int(re.search(r"NET_MODEL_BYTES (\d+)", header)[1]) < 8 << 10
    assert "train_step" not in header

    call(*command, "-o", "net")
    x = "x=" + str(random.standard_normal((1, 128)).tolist())
    expected = result(gradc, "run", "net.json", x, "--weights", "w.safetensors")["y"]
    np.testing.assert_allclose(result("./net", "run", x)["y"], expected, rtol=1e-4)


def test_inference_keeps_the_state_that_changes_or_starts_random(gradc, tmp_path):
    keys = {"inputs": {"x": {"shape": [2]}}, "buffers": {"h": {"shape": [2], "value": 1}}, "updates": {"h": "y"}}
    nodes = [node("z", "nn.Linear", "x", in_features=2, out_features=2), node("y", "add", "z", "h")]
    graph = write_graph(tmp_path / "g.json", nodes=nodes, outputs=["y"], **keys)
    call(gradc, "compile", graph, "--inference", "-o", "g")
    assert result("./g", "run", "x=[1, 2]") == result(gradc, "run", graph, "x=[1, 2]")
    assert "h" in call("./g", "info").stdout.split()


def test_embedded_weights_must_be_those_of_the_model(gradc, weights, flowers):
    command = gradc, "compile", IRIS, "-o", "iris", "--weights"
    call(*command, weights)
    data = flowers / "batch.npz"
    assert result("./iris", "run", data) == result(gradc, "run", IRIS, data, "--weights", weights)
    arrays = load_file(weights)
    for change, words in [
        ({"fc1.bias": np.zeros(3, np.float32)}, "float32[3] in the file"),
        ({"v": np.zeros(1)}, "'v'"),
    ]:
        save_file(arrays | change, "other.safetensors")
        assert words in refusal(*command, "other.safetensors")
    del arrays["fc1.bias"]
    save_file(arrays, "other.safetensors")
    assert "'fc1.bias' is missing" in refusal(*command, "other.safetensors")
    assert "names the" in refusal(
        gradc, "compile", IRIS, "--weights", "other.safetensors", "-o", "other.safetensors", status=2
    )


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--triple arm-none-eabi", 2, "needs a --cpu"),
        ("--triple arm-none-eabi --cpu cortex-a9", 2, "not a Cortex-M"),
        ("--triple arm-none-eabihf --cpu cortex-m3", 2, "no floating-point unit"),
        ("--triple thumbv7em-none-eabi --cpu cortex-m3,cortex-m4", 2, "one --cpu"),
        ("--triple arm-linux-gnueabihf", 2, "the triples are"),
        ("--triple wasm32 --target cuda", 2, "Linux"),
        ("--triple wasm32 --external-weights", 2, "Linux"),
        ("--triple wasm32 --dim batch=100000000", 1, "32 bits"),
        ("--inference --external-weights", 2, "--inference"),
    ],
)
def test_what_a_target_cannot_do_is_refused(gradc, options, status, words):
    assert words in refusal(gradc, "compile", IRIS, *options.split(), "--emit", "object", "-o", "a.o", status=status)
