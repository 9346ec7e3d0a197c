"""A compiled program: its data, its training loop and its checkpoints."""

import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.commands import IRIS, call, node, refusal, result, write_graph

PARAMETERS = {"fc1.weight": (16, 4), "fc1.bias": (16,), "logits.weight": (3, 16), "logits.bias": (3,)}


def same_files(a, b):
    return all(Path(a + end).read_bytes() == Path(b + end).read_bytes() for end in ("", ".resume"))


def test_it_is_small_and_needs_only_the_c_library(iris):
    assert iris.stat().st_size < 1_500_000
    needed = re.findall(r"NEEDED.*\[(.*)\]", call("readelf", "--dynamic", iris).stdout)
    assert [name for name in needed if not name.startswith(("libc.so", "libm.so", "ld-linux"))] == []


def test_info(iris):
    info = result(iris, "info")
    assert list(info["entries"]) == ["forward", "gradients", "apply", "train_step"]
    assert [tensor["name"] for tensor in info["entries"]["forward"]["inputs"]] == ["x"]
    assert {s["name"]: tuple(s["shape"]) for s in info["state"] if s["role"] == "parameter"} == PARAMETERS
    assert "131 trained parameters" in call(iris, "info").stdout


def test_forward_uses_the_given_weights(iris, flowers):
    random = np.random.default_rng(1)
    w = {name: random.standard_normal(shape, np.float32) for name, shape in PARAMETERS.items()}
    save_file(w, "w.safetensors")
    hidden = np.maximum(np.load(flowers / "batch.npz")["x"] @ w["fc1.weight"].T + w["fc1.bias"], 0)
    logits = result(iris, "run", flowers / "batch.npz", "--weights", "w.safetensors")["logits"]
    np.testing.assert_allclose(logits, hidden @ w["logits.weight"].T + w["logits.bias"], rtol=1e-5, atol=1e-5)


def test_run_says_when_the_weights_are_untrained(gradc, iris, flowers):
    def warns(*command):
        return "never trained or loaded" in call(*command, flowers / "batch.npz").stderr

    call(iris, "train", flowers / "rows.npz", "--save", "w")
    assert warns(iris, "run")
    assert not warns(iris, "run", "--weights", "w") and not warns(iris, "run", "--resume", "w")
    graph = json.loads(IRIS.read_text())
    save_file(load_file("w") | {"fc1.bias": np.zeros(16, np.float32)}, "all")
    assert not warns(gradc, "run", write_graph(Path("g.json"), **graph, weights="all"))
    save_file({"fc1.weight": load_file("w")["fc1.weight"]}, "some")
    assert warns(gradc, "run", write_graph(Path("g.json"), **graph, weights="some"))
    call(gradc, "compile", "g.json", "--external-weights", "-o", "net")
    assert warns("./net", "run")
    os.replace("w", "net.weights.safetensors")
    assert not warns("./net", "run")

    line = {"inputs": {"x": {"shape": [10, 4]}}, "parameters": {"w": {"shape": [4], "value": 0}}, "outputs": ["y"]}
    line["nodes"] = [node("y", "matmul", "x", "w"), node("loss", "sum", "y")]
    assert not warns(gradc, "run", write_graph(Path("g.json"), **line))
    assert warns(gradc, "run", write_graph(Path("g.json"), **line, loss="loss", optimizer={"name": "SGD", "lr": 1}))


def test_every_form_of_data_gives_the_same_result(iris, flowers):
    x = np.load(flowers / "batch.npz")["x"]
    np.save("x.npy", x)
    np.save("foreign.npy", np.asfortranarray(x.astype(">f8")))
    np.savez_compressed("other names.npz", flowers=x, more=x + 1)
    save_file({"x": x}, "x.safetensors")
    Path("x.json").write_text(json.dumps(x.tolist(), indent=1), encoding="utf-8-sig", newline="\r\n")
    expected = result(iris, "run", flowers / "batch.npz")
    for data in [
        "x=x.npy",
        "x=foreign.npy",
        "x=other names.npz:flowers",
        "x.safetensors",
        "x=x.json",
        f"x={x.tolist()}",
    ]:
        assert result(iris, "run", data) == expected, data


def test_outputs_keep_their_bits(iris, flowers):
    printed = np.array(result(iris, "run", flowers / "batch.npz")["logits"], np.float32)
    for path, load in [("out.npz", np.load), ("out.safetensors", load_file)]:
        call(iris, "run", flowers / "batch.npz", "--out", path)
        np.testing.assert_array_equal(load(path)["logits"], printed, strict=True)


def test_every_dtype_survives_as_state_input_and_output(gradc, tmp_path):
    values = {
        **{dtype: [-1.5, "inf", "nan"] for dtype in ["float16", "bfloat16", "float32", "float64"]},
        **{
            dtype: [np.iinfo(dtype).min, 1, np.iinfo(dtype).max]
            for dtype in ["int8", "uint8", "int16", "int32", "int64"]
        },
        "bool": [True, False, True],
    }
    buffers = {f"listed_{dtype}": {"shape": [3], "dtype": dtype, "value": v} for dtype, v in values.items()}
    buffers |= {f"filled_{dtype}": {"shape": [3], "dtype": dtype, "value": v[0]} for dtype, v in values.items()}
    inputs = {dtype: {"shape": [3], "dtype": dtype} for dtype in values}
    graph = write_graph(tmp_path / "all.json", inputs=inputs, buffers=buffers, nodes=[], outputs=[*inputs, *buffers])
    outputs = result(gradc, "run", graph, *(f"{dtype}={json.dumps(v)}" for dtype, v in values.items()))
    for dtype, v in values.items():
        assert [outputs[dtype], outputs[f"listed_{dtype}"], outputs[f"filled_{dtype}"]] == [v, v, [v[0]] * 3]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run"], 1, "needs the input 'x', float32[10, 4]"),
        (["run", "y=1"], 1, "there is no input 'y'"),
        (["run", "x=absent.npy"], 1, "absent.npy: cannot read"),
        (["run", "x=[[1, 2, 3]]"], 1, "has the shape [1, 3], but the model takes [10, 4]"),
        (["run", "x=[[1, 2, 3, 4]]", "target=[0]", "--entry", "gradients"], 1, "--dim batch=1"),
        (["run", "x=[[1, 2], [3]]"], 1, "input 'x'"),
        (["run", "x=1", "x=2"], 2, "given twice"),
        (["run", "--threads", "many"], 2, "--threads needs a whole number"),
        (["train", f"x={[[0] * 4] * 10}", f"target={[0.5] * 10}"], 1, "0.5"),
        (["train", f"x={[[0] * 4] * 20}", f"target={[0] * 30}"], 1, "rows"),
        (["trian"], 2, "did you mean 'train'?"),
    ],
)
def test_refusals(iris, arguments, status, words):
    assert words in refusal(iris, *arguments, status=status)


def test_weights_that_do_not_fit(iris, flowers):
    save_file({"fc1.weight": np.zeros((4, 16), np.float32)}, "w.safetensors")
    message = refusal(iris, "run", flowers / "batch.npz", "--weights", "w.safetensors")
    assert all(words in message for words in ["w.safetensors", "[4, 16]", "[16, 4]", "logits.bias"])


def test_the_seed_decides_the_run(iris, flowers):
    first, again, other = (result(iris, "train", flowers / "rows.npz", "--seed", seed) for seed in (1, 1, 2))
    assert first["steps"] == 4
    assert first["losses"] == again["losses"] != other["losses"]


def test_resuming_continues_bit_for_bit(iris, flowers):
    train = iris, "train", flowers / "rows.npz"
    call(*train, "--seed", 3, "--epochs", 5, "--save", "whole")
    call(*train, "--seed", 3, "--epochs", 2, "--save", "parts")
    call(*train, "--resume", "parts", "--epochs", 5, "--save", "parts")
    assert same_files("whole", "parts")
    assert {name: value.shape for name, value in load_file("whole").items()} == PARAMETERS


def test_an_interrupted_run_saves_and_goes_on(iris, flowers):
    train = iris, "train", flowers / "rows.npz"
    terminal, end = pty.openpty()
    command = [*train, "--epochs", "1000000000", "--save", "parts", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=end) as process:
        shown = b""
        while b"loss" not in shown:
            shown += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        outcome = json.load(process.stdout)
    os.close(terminal)
    os.close(end)
    assert b"\r" in shown
    assert (process.returncode, outcome["interrupted"]) == (0, True)
    call(*train, "--resume", "parts", "--epochs", outcome["epochs"] + 2, "--save", "parts")
    call(*train, "--epochs", outcome["epochs"] + 2, "--save", "whole")
    assert same_files("whole", "parts")


def test_gradients_and_apply_make_a_step(iris, flowers):
    call(iris, "run", flowers / "batch.npz", "--entry", "gradients", "--out", "grads.npz")
    call(iris, "run", "grads.npz", "--entry", "apply", "--save", "applied")
    call(iris, "run", flowers / "batch.npz", "--entry", "train_step", "--save", "stepped")
    for name, value in load_file("stepped").items():
        np.testing.assert_allclose(load_file("applied")[name], value, rtol=1e-5, atol=1e-7)


def test_the_learning_rate_is_set_at_run_time(iris, flowers):
    call(iris, "train", flowers / "rows.npz", "--epochs", 0, "--save", "start")
    call(iris, "train", flowers / "batch.npz", "--lr", 0.25, "--save", "stepped")
    # Adam's first step is the learning rate.
    step = load_file("stepped")["logits.bias"] - load_file("start")["logits.bias"]
    np.testing.assert_allclose(abs(step), 0.25, rtol=1e-4)


@pytest.mark.parametrize(("bad", "words"), [("target", "node 'loss' (cross_entropy)"), ("x", "the loss is nan")])
def test_a_failed_run_keeps_the_old_checkpoint(iris, flowers, bad, words):
    call(iris, "train", flowers / "rows.npz", "--save", "saved")
    before = Path("saved").read_bytes()
    data = dict(np.load(flowers / "rows.npz"))
    data[bad][25] = 3 if bad == "target" else np.nan
    np.savez("bad.npz", **data)
    message = refusal(iris, "train", "bad.npz", "--no-shuffle", "--save", "saved")
    assert words in message
    assert "step 3" in message
    assert Path("saved").read_bytes() == before


def test_state_lasts_from_run_to_run(gradc, tmp_path):
    graph = write_graph(
        tmp_path / "total.json",
        inputs={"x": {"shape": []}},
        buffers={"total": {"shape": [], "value": 1}},
        nodes=[node("next", "add", "total", "x")],
        outputs=["next"],
        updates={"total": "next"},
    )
    assert result(gradc, "run", graph, "x=2", "--save", "state") == {"next": 3}
    assert result(gradc, "run", graph, "x=4", "--resume", "state") == {"next": 7}
    assert 'needs a graph with a "loss" and an "optimizer"' in refusal(gradc, "train", graph, "x=1")


def test_bench(iris):
    timing = result(iris, "bench", "--entry", "train_step")
    assert timing["entry"] == "train_step"
    assert timing["best_seconds"] <= timing["seconds"]
