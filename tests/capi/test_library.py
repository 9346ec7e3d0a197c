"""What a library promises of its memory, threads, files and size. tests/capi/promises.c has the scenes in C."""

import json
import os
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file, save_file
from support.commands import EXAMPLES, IRIS, call, node, refusal, result, write_graph
from support.library import BAD_ARGUMENT, FILE_FAILED, OK, OUT_OF_MEMORY, Model

PROMISES = Path(__file__).parent / "promises.c"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
# Saves a model, and prints what is synced.
SAVER = r"""
#include "net.h"
#include <stdio.h>
#include <sys/stat.h>
int fsync(int descriptor) {
  struct stat status;
  fstat(descriptor, &status);
  return printf(S_ISDIR(status.st_mode) ? "%lu\n" : "file\n", status.st_ino) < 0;
}
int main(void) {
  net_model *model;
  return net_create(&model) || net_save(model, "weights");
}
"""
ROWS, FEATURES, HIDDEN, CLASSES = 67, 99, 203, 11
# It is large enough for threads, derives state from its weights, and leaves a tail at every vector length.
NET = {
    "name": "net",
    "dims": {"batch": ROWS},
    "inputs": {"x": {"shape": ["batch", FEATURES]}, "target": {"shape": ["batch"], "dtype": "int64"}},
    "nodes": [
        node("dense", "nn.Linear", "x", in_features=FEATURES, out_features=HIDDEN),
        node("norm", "nn.BatchNorm1d", "dense", num_features=HIDDEN),
        node("kept", "nn.Dropout", "norm"),
        node("logits", "nn.Linear", "kept", in_features=HIDDEN, out_features=CLASSES),
        node("loss", "cross_entropy", "logits", "target"),
    ],
    "outputs": ["logits"],
    "loss": "loss",
    "optimizer": {"name": "SGD", "lr": 0.1, "momentum": 0.9},
}
X = np.random.default_rng(0).standard_normal((ROWS, FEATURES), np.float32)
TARGET = np.arange(ROWS) % CLASSES


@pytest.fixture(scope="module")
def built(gradc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    call(gradc, "compile", write_graph(folder / "net.json", **NET), "--emit", "shared", "-o", folder / "libnet.so")
    return folder


@pytest.fixture
def make(built):
    return lambda *arguments, **options: Model(built / "libnet.so", "net", *arguments, **options)


def constants(header):
    return {name: int(value) for name, value in re.findall(r"#define (\w+) (\d+)", Path(header).read_text())}


def forward(model):
    logits = np.empty((ROWS, CLASSES), np.float32)
    assert model.forward(ROWS, X, logits) == OK, model.error()
    return logits


def step(model):
    loss = np.empty((), np.float32)
    assert model.train_step(ROWS, X, TARGET, loss) == OK, model.error()
    return loss.item()


@pytest.fixture(scope="module")
def counted(built):
    call("cc", *STRICT, "-DCOUNTING", "-I", built, PROMISES, built / "libnet.so", "-lpthread", "-o", built / "counted")
    return built / "counted"


@pytest.mark.parametrize("scene", ["quiet", "unaligned", "constants"])
def test_a_promise(counted, scene):
    call(counted, scene)


@pytest.fixture(scope="module")
def sanitized(gradc, built, tmp_path_factory):
    """The kernels and the core are instrumented too. The sanitizer sees accesses of up to 16 bytes."""
    folder = tmp_path_factory.mktemp("sanitized")
    narrow = ["--cpu", "x86-64"] if os.uname().machine == "x86_64" else []
    call(gradc, "compile", built / "net.json", *narrow, "--emit", "llvm", "-o", folder / "net.ll")
    code = re.sub(
        r'^(attributes #\d+ = \{)(.*"target-cpu")', r"\1 sanitize_thread\2", (folder / "net.ll").read_text(), flags=re.M
    )
    (folder / "net.ll").write_text(code)
    atomics = [f"-Wl,--wrap=__tsan_atomic{name}" for name in ["32_exchange", "32_fetch_add", "64_compare_exchange_val"]]
    call(
        "clang-22", "-fsanitize=thread", "-w", "-I", built, PROMISES, folder / "net.ll", *atomics, "-o", folder / "app"
    )
    return folder / "app"


@pytest.mark.parametrize("scene", ["many", "lockless"])
def test_a_promise_under_thread_sanitizer(sanitized, scene):
    assert call(sanitized, scene).stderr == ""


def test_thread_sanitizer_sees_into_the_model(sanitized):
    report = call(sanitized, "race", status=66, env={"TSAN_OPTIONS": "halt_on_error=1 symbolize=0"}).stderr
    assert "data race" in report


def test_the_callers_memory(built, make):
    sizes, expected = constants(built / "net.h"), make()
    for offset in [0, 1, 64]:
        memory = np.full(sizes["NET_MODEL_BYTES"] + 200, 0xFF, np.uint8)
        own = memory[offset:][: sizes["NET_MODEL_BYTES"]]
        model = make("init", own, own.nbytes)
        assert expected.reset(0) == OK
        assert step(model) == step(expected)
        assert model.forward(3, X, np.empty((3, CLASSES), np.float32)) == OK
        assert_array_equal(forward(model), forward(expected))
        model.destroy()
        assert (memory[:offset] == 0xFF).all() and (memory[offset + own.nbytes :] == 0xFF).all()

    model = make("init", own, own.nbytes - 1, status=OUT_OF_MEMORY)
    assert model.forward(ROWS, X, X.copy()) == model.reset(0) == OUT_OF_MEMORY
    assert model.error() == f"the model needs {own.nbytes} bytes of memory, and was given {own.nbytes - 1}"
    model = make("init", own, 10, status=OUT_OF_MEMORY)
    assert (model.handle.value, model.error(), model.reset(0)) == (None, "out of memory", BAD_ARGUMENT)


def test_shared_weights_are_read_only_while_they_are_shared(built, make):
    source, twin, sizes = make(), make(), constants(built / "net.h")
    assert step(source) == step(twin)
    assert sizes["NET_MODEL_BYTES"] - sizes["NET_SHARED_MODEL_BYTES"] > 4 * FEATURES * HIDDEN
    memory = np.empty(sizes["NET_SHARED_MODEL_BYTES"], np.uint8)
    first = make("create_shared", source)
    second = make("init_shared", memory, memory.nbytes, first)
    bias, loss = twin.state("dense.bias", HIDDEN), np.empty((), np.float32)
    assert twin.save("weights") == OK
    for model in [second, first, source]:
        assert_array_equal(forward(model), forward(twin))
        assert_array_equal(model.state("dense.bias", HIDDEN), bias)
        for name, *arguments in [
            ("train_step", ROWS, X, TARGET, loss),
            ("set_state", "dense.bias", bias, bias.nbytes),
            ("set_learning_rate", 1.0),
            ("reset", 0),
            ("load", "weights"),
        ]:
            assert getattr(model, name)(*arguments) == BAD_ARGUMENT
            assert "while models share their weights" in model.error()
    first.destroy()
    second.destroy()
    assert step(source) == step(twin)

    last = make("create_shared", source)
    source.destroy()
    assert_array_equal(forward(last), forward(twin))
    last.destroy()


def test_models_that_share_weights_keep_their_own_streams(gradc):
    nodes = [node("_noise", "rand", 2), node("_step", "mul", "w", "_noise"), node("y", "add", "total", "_step")]
    state = {"parameters": {"w": {"shape": [2], "value": [1, 2]}}, "buffers": {"total": {"shape": [2], "value": 0}}}
    graph = write_graph(Path("walk.json"), nodes=nodes, outputs=["y"], updates={"total": "y"}, **state)
    call(gradc, "compile", graph, "--emit", "shared", "-o", "libwalk.so")

    def walk(model):
        steps = np.empty((3, 2), np.float32)
        assert all(model.forward(each) == OK for each in steps)
        return steps.tolist()

    source = Model("libwalk.so", "walk")
    same, other = (Model("libwalk.so", "walk", "create_shared", source) for _ in range(2))
    assert other.set_seed(1) == OK
    expected = walk(source)
    assert walk(same) == expected != walk(other)
    assert other.set_seed(0) == other.set_state("total", np.zeros(2, np.float32), 8) == OK
    assert walk(other) == expected


def test_a_seed_changes_the_dropout_and_not_the_weights(make):
    model, twin = make(), make()
    assert model.set_seed(5) == OK
    assert_array_equal(forward(model), forward(twin))
    assert step(model) != step(twin)


def test_outputs_may_not_overlap(gradc):
    inputs = {"a": {"shape": [4]}, "b": {"shape": [4]}, "none": {"shape": [0]}}
    nodes = [node("y", "flip", "a", [0]), node("z", "add", "a", "b"), node("empty", "neg", "none")]
    graph = write_graph(Path("net.json"), inputs=inputs, nodes=nodes, outputs=["y", "z", "empty"])
    call(gradc, "compile", graph, "--emit", "shared", "-o", "libnet.so")
    model = Model("libnet.so", "net")
    for a, b, y, z in np.random.default_rng(0).integers(20, size=(300, 4)):
        memory = np.arange(24, dtype=np.float32)
        status = model.forward(memory[a:], memory[b:], memory[y + 1 :], memory[y:], memory[z:], memory[a + 1 :])
        if min(abs(y - a), abs(y - b), abs(z - a), abs(z - b), abs(z - y)) < 4:
            assert status == BAD_ARGUMENT and "overlaps" in model.error()
            assert_array_equal(memory, np.arange(24))
        else:
            assert status == OK
            assert_array_equal(
                [memory[y : y + 4], memory[z : z + 4]], [a + np.arange(3, -1, -1), a + b + np.arange(0, 8, 2)]
            )


def test_each_status_has_a_message(make):
    messages = [make().function("status_message")(status) for status in range(-1, 8)]
    assert messages[0] == messages[-1] == b"unknown status"
    assert len(set(messages)) == 8


def test_saving_and_loading(gradc, built, make):
    model, other = make(), make()
    step(model)
    assert model.save("weights.safetensors") == model.save_all("all.safetensors") == OK
    weights = load_file("weights.safetensors")
    assert_array_equal(weights["dense.weight"], model.state("dense.weight", (HIDDEN, FEATURES)))
    assert "norm.running_mean" in weights and not any(name.startswith(("optimizer", "random")) for name in weights)
    np.savez("x.npz", x=X)
    logits = result(gradc, "run", built / "net.json", "x.npz", "--weights", "weights.safetensors")["logits"]
    assert_array_equal(np.float32(logits), forward(model))

    forward(other)
    save_file(weights, "theirs.safetensors", {"note": 'a "quoted" {['})
    assert other.load("theirs.safetensors") == OK
    assert_array_equal(forward(other), forward(model))
    assert other.load("all.safetensors") == OK
    assert [step(other), step(other)] == [step(model), step(model)]


def test_a_file_that_does_not_fit_changes_nothing(make):
    model, trained = make(), make()
    step(trained)
    assert trained.save("good") == OK
    good, data, before = load_file("good"), Path("good").read_bytes(), forward(model)
    files = {
        "'logits.bias' is missing from the file": {k: v for k, v in good.items() if k != "logits.bias"},
        "'more' is in the file, but not in the model": good | {"more": X},
        "'logits.bias' is F32[1, 11] in the file, but F32[11] in the model": good
        | {"logits.bias": good["logits.bias"][None]},
        "'logits.bias' is F64[11] in the file, but F32[11]": good | {"logits.bias": np.zeros(CLASSES)},
        "it is cut short": data[:-1],
        "it is cut short ": data[:100],
        "it is not a safetensors file": b"",
        "it is not a safetensors file ": b"PK\3\4" + bytes(100),
        "its safetensors header is malformed": data.replace(b'"shape":[', b'"shape":(', 1),
        "its safetensors header is malformed ": data.replace(b'"norm.running_var"', b'"norm.weight"     '),
    }
    for words, contents in files.items():
        Path("bad").write_bytes(contents) if isinstance(contents, bytes) else save_file(contents, "bad")
        assert model.load("bad") == FILE_FAILED
        assert model.error().startswith("bad: " + words.strip())
    for path, words in [("absent", "cannot read it: No such file"), (".", "it is not a regular file")]:
        assert model.load(path) == FILE_FAILED and words in model.error()
    assert model.load(None) == model.save(None) == BAD_ARGUMENT
    assert_array_equal(forward(model), before)


def test_a_file_is_replaced_only_by_a_whole_one(counted, make):
    Path("kept").write_text("old")
    Path("kept").chmod(0o600)
    Path("weights").symlink_to("kept")
    assert "weights: cannot write it: File too large" in call(counted, "full").stdout
    assert Path("kept").read_text() == "old"
    model = make()
    os.mkfifo("pipe")
    assert model.save("pipe") == model.save("absent/weights") == FILE_FAILED
    assert model.save("weights") == OK
    assert "dense.bias" in load_file("kept") and Path("kept").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir()) == ["kept", "pipe", "weights"]


def test_saving_follows_a_link_to_a_new_file_and_syncs_its_folder(built):
    os.mkdir("folder")
    os.symlink("folder/new", "weights")
    Path("save.c").write_text(SAVER)
    call("cc", "-I", built, "save.c", built / "libnet.so", "-o", "save")
    assert call("./save").stdout.split() == ["file", str(os.stat("folder").st_ino)]
    assert Path("weights").is_symlink() and "dense.bias" in load_file("folder/new")


def test_any_name_and_dtype_goes_through_a_file(gradc):
    names = ['"\\/', "é€😀", "", "%s"]
    dtypes = ["bool", "int8", "float64", "int32"]
    buffers = {f"w{n}": {"shape": [3], "dtype": t, "value": [1, 0, 1]} for n, t in zip(names, dtypes, strict=True)}
    graph = write_graph(Path("net.json"), buffers=buffers | {"none": {"shape": [0], "value": 0}}, outputs=["w"])
    call(gradc, "compile", graph, "--emit", "shared", "-o", "libnet.so")
    model = Model("libnet.so", "net")
    assert model.save("saved") == OK
    saved = load_file("saved")
    assert {name: (a.dtype.name, a.tolist()) for name, a in saved.items() if a.size} == {
        name: (buffer["dtype"], [1, 0, 1]) for name, buffer in buffers.items()
    }
    # Python's own JSON escapes all that is not ASCII.
    data = Path("saved").read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header = json.dumps(json.loads(data[8 : 8 + length]), indent=1).encode()
    Path("zeros").write_bytes(struct.pack("<Q", len(header)) + header + bytes(len(data) - 8 - length))
    assert model.load("zeros") == model.save("saved") == OK
    assert not any(array.any() for array in load_file("saved").values())


def with_weights():
    """A graph whose one matrix starts from a file, and whose bias starts random."""
    weight = np.random.default_rng(0).standard_normal((300, 300), np.float32)
    save_file({"y.weight": weight}, "start.safetensors")
    nodes = [node("y", "nn.Linear", "x", in_features=300, out_features=300)]
    graph = {"inputs": {"x": {"shape": [300]}}, "nodes": nodes, "outputs": ["y"], "weights": "start.safetensors"}
    return write_graph(Path("net.json"), **graph), weight


def test_weights_beside_an_executable(gradc):
    graph, weight = with_weights()
    call(gradc, "compile", graph, "-o", "embedded")
    os.mkdir("first")
    command = gradc, "compile", graph, "--external-weights", "-o"
    call(*command, "first/net")
    assert os.path.getsize("embedded") - os.path.getsize("first/net") > 0.9 * weight.nbytes
    os.rename("first", "a folder")
    os.symlink("a folder/net", "link")
    run = "run", f"x={[1] * 300}", "--seed", 3
    assert result("./link", *run) == result("./embedded", *run)

    call(*command, "a folder/net")
    beside = "a folder/net.weights.safetensors"
    save_file({"y.weight": 0 * weight, "y.bias": weight[0]}, beside)
    assert_array_equal(np.float32(result("./link", *run)["y"]), weight[0])
    assert "which 'gradc compile' did not write" in refusal(*command, "a folder/net")
    os.remove(beside)
    assert f"{beside}: cannot read it: No such file" in refusal("./link", *run)


def test_weights_beside_a_library(gradc):
    graph, weight = with_weights()
    call(gradc, "compile", graph, "--external-weights", "--emit", "shared", "-o", "libnet.so")
    assert '"libnet.weights.safetensors"' in Path("net.h").read_text()
    model, zeros = Model("libnet.so", "net"), np.zeros_like(weight)
    assert model.set_state("y.weight", zeros, zeros.nbytes) == model.reset(1) == OK
    assert_array_equal(model.state("y.weight", weight.shape), weight)

    os.rename("libnet.weights.safetensors", "moved")
    assert model.reset(2) == FILE_FAILED
    assert_array_equal(model.state("y.weight", weight.shape), weight)
    lacking = Model("libnet.so", "net", status=FILE_FAILED)
    assert lacking.forward(weight[0], zeros[0]) == FILE_FAILED
    assert lacking.load("moved") == lacking.forward(weight[0], zeros[0]) == OK
    assert_array_equal(lacking.state("y.weight", weight.shape), weight)


def test_the_core_and_the_iris_program_are_small(gradc):
    """All of a small model that has threads, dims and a weights file counts as the core here."""
    nodes, inputs = [node("y", "exp", "x")], {"x": {"shape": ["batch", 1024]}}
    graph = write_graph(Path("core.json"), dims={"batch": 1024}, inputs=inputs, nodes=nodes, outputs=["y"])
    call(gradc, "compile", graph, "--external-weights", "--emit", "object", "-o", "core.o")
    assert "pthread_create" in call("nm", "core.o").stdout
    assert int(call("size", "core.o").stdout.split()[9]) < 30_000

    call(gradc, "compile", IRIS, "--emit", "static", "-o", "libiris.a")
    shutil.copy(EXAMPLES / "iris/train.c", ".")
    call("cc", "-s", "train.c", "libiris.a", "-lm", "-lpthread", "-o", "train")
    assert os.path.getsize("train") < 100_000
