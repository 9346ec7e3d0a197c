"""No option of any command destroys a file, and each replaces its own earlier result."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file
from support.commands import IRIS, call, refusal

TRAIN = "./iris train data.npz --validation data.npz"
# Each writes the file FILE, whose name ends as given.
WRITERS = {
    "./iris run data.npz --out FILE": ".npz",
    "./iris run data.npz --entry gradients --out FILE": ".safetensors",
    "./iris run data.npz --save FILE": ".npz",
    f"{TRAIN} --save FILE": ".safetensors",
    f"{TRAIN} --best FILE": "",
    f"{TRAIN} --log FILE": "",
    f"{TRAIN} --plot FILE": ".svg",
    "./iris bench --trace FILE": "",
    "./iris check --record FILE": ".safetensors",
    "./iris check golden.npz --junit FILE": "",
    "gradc check m.json --against O0 --entry forward --junit FILE": "",
    "gradc compile m.json -o FILE": "",
    "gradc compile m.json --emit object -o m.o --depfile FILE": "",
    "gradc inspect m.json --entry forward --html FILE": "",
}
PRECIOUS = ["m.json", "start.safetensors", "data.npz", "other.npz", "other.safetensors", "notes.txt", "tool", "log"]


@pytest.fixture(autouse=True)
def project(in_an_empty_folder, gradc, iris, flowers, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(gradc).parent}:{os.environ['PATH']}")
    shutil.copy(iris, "iris")
    Path("tool").write_bytes(Path(shutil.which("true")).read_bytes() + b"gradc compile m.json")
    Path("log").write_text(json.dumps({"epoch": 1, "loss": 0.5, "lr": 0.01}) + "\n")
    shutil.copy(flowers / "batch.npz", "data.npz")
    shutil.copy(flowers / "rows.npz", "other.npz")
    save_file({"trained": np.ones(9)}, "other.safetensors")
    save_file({"logits.bias": np.float32([1, 2, 3])}, "start.safetensors", {"gradc.state_dict": "{}"})
    Path("m.json").write_text(json.dumps(json.loads(IRIS.read_text()) | {"weights": "start.safetensors"}))
    Path("notes.txt").write_text("three weeks of work\n")
    call("./iris", "check", "--record", "golden.npz")


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(command, status):
    before = snapshot()
    message = refusal(*command.split(), status=status)
    assert snapshot() == before
    return message


@pytest.mark.parametrize("command", WRITERS)
def test_a_file_of_another_kind_stays(command):
    path = "target" + WRITERS[command]
    for source in PRECIOUS:
        shutil.copyfile(source, path)
        message = refused(command.replace("FILE", path), status=1)
        assert path in message and "would replace this file" in message


@pytest.mark.parametrize("command", WRITERS)
def test_an_empty_file_and_an_earlier_result_are_replaced_through_a_link(command):
    path, link = Path("folder/target" + WRITERS[command]), Path("link" + WRITERS[command])
    path.parent.mkdir()
    link.symlink_to(path)
    for _ in range(2):
        call(*command.replace("FILE", str(link)).split())
        assert link.is_symlink() and path.stat().st_size > 0
    path.write_text("")
    call(*command.replace("FILE", str(path)).split())
    assert path.stat().st_size > 0
    assert not [*Path().rglob("*.tmp"), *Path().rglob("*.lock")]


@pytest.mark.parametrize("other_name", ["folder/../out.npz", "hard.npz", "soft.npz", "here/out.npz"])
def test_an_input_is_known_under_any_name(other_name):
    """This input is of the very kind that --out may replace."""
    call("./iris", "run", "data.npz", "--entry", "gradients", "--out", "out.npz")
    os.mkdir("folder")
    os.link("out.npz", "hard.npz")
    os.symlink("out.npz", "soft.npz")
    os.symlink(".", "here")
    assert "--out names the data" in refused(f"./iris run out.npz --entry apply --out {other_name}", status=2)


@pytest.mark.parametrize(
    "command",
    [
        "./iris run x=data.npz:x --out data.npz",
        "./iris run data.npz --weights w.npz --out w.npz",
        "./iris run data.npz --resume w.npz --save w.npz.resume",
        "./iris run data.npz --save new.npz --out ./new.npz",
        "./iris run data.npz --save new.npz --out dangling.npz",
        "./iris train data.npz --log iris",
        "./iris train data.npz --save new --log new.resume",
        "./iris train data.npz --log new.svg --plot new.svg",
        "./iris bench --weights w.npz --trace w.npz",
        "./iris check --record golden.npz golden.npz",
        "./iris check golden.npz --junit golden.npz",
        "gradc run m.json data.npz --out start.safetensors",
        "gradc train m.json data.npz --save start.safetensors",
        "gradc train m.json data.npz --log m.json",
        "gradc bench m.json --trace m.json",
        "gradc check m.json --against O0 --junit m.json",
        "gradc compile m.json -o start.safetensors",
        "gradc compile m.json --weights w.npz -o w.npz",
        "gradc compile m.json -o new --depfile start.safetensors",
        "gradc compile m.json -o new --depfile new",
        "gradc compile m.json --emit object -o new.o --depfile iris.h",
        "gradc compile m.json --external-weights -o new --depfile new.weights.safetensors",
        "gradc inspect m.json --html start.safetensors",
        "gradc inspect m.json --dump-dir . --html 00-graph.mlir",
    ],
)
def test_no_output_is_an_input_or_another_output(command):
    call("./iris", "train", "data.npz", "--save", "w.npz")
    os.symlink("new.npz", "dangling.npz")
    assert "would overwrite" in refused(command, status=2)


def test_the_weights_beside_a_program_are_not_its_own_input():
    call("gradc", "compile", "m.json", "--external-weights", "--emit", "object", "-o", "net.o")
    Path("m.json").write_text(Path("m.json").read_text().replace("start.", "net.weights."))
    assert "the graph's weights" in refused("gradc compile m.json --external-weights --emit object -o net.o", status=2)


def test_the_weights_go_beside_the_program_that_a_link_leads_to():
    os.mkdir("folder")
    os.symlink("folder/real", "link")
    call("gradc", "compile", "m.json", "--external-weights", "-o", "link")
    call("./link", "run", "data.npz")


def test_the_external_data_of_an_onnx_file():
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    weight = numpy_helper.from_array(np.ones(4, np.float32), "w")
    graph = helper.make_graph([helper.make_node("Mul", ["x", "w"], ["y"])], "g", [x], [y], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for command in "compile m.onnx -o m.data", "bench m.onnx --trace m.data", "inspect m.onnx --html m.data":
        assert "the graph's weights" in refused(f"gradc {command}", status=2)


def test_stages_replace_only_stages():
    Path("small.json").write_text('{"inputs": {"x": {"shape": [2]}}, "outputs": ["x"]}')
    for target in "cpu", "cpu", "cuda", "cuda":
        call("gradc", "inspect", "small.json", "--target", target, "--dump-dir", target)
    assert "the graph itself" in refused("gradc inspect cpu/00-graph.mlir --dump-dir cpu", status=2)
    shutil.copy("notes.txt", "cpu/00-graph.mlir")
    assert "is no stage" in refused("gradc inspect small.json --dump-dir cpu", status=1)


def test_every_kind_of_product_replaces_any_other():
    Path("small.json").write_text('{"inputs": {"x": {"shape": [2]}}, "outputs": ["x"]}')
    for options in [
        *(f"--emit {kind}" for kind in ["shared", "static", "object", "llvm", "asm", "casadi"]),
        "--emit ptx --target cuda",
        "--emit object --inference --triple arm-none-eabi --cpu cortex-m4",
        "--emit asm --triple aarch64-linux-gnu",
        "--emit asm --triple arm-none-eabi --cpu cortex-m4",
        "--emit asm --triple wasm32",
        "--emit shared --triple wasm32",
        "--emit exe",
    ]:
        call("gradc", "compile", "small.json", *options.split(), "-o", "product")


def test_values_from_another_program_are_not_recorded_over():
    save_file({"x": np.ones((10, 4))}, "torch.safetensors", {"gradc.golden": "1", "source": "PyTorch 2.10"})
    assert "that gradc recorded" in refused("./iris check --record torch.safetensors", status=1)
    np.savez("plain.npz", x=np.ones((10, 4)), logits=np.ones((10, 3)))
    before = snapshot()
    assert "would lose 'logits'" in call("./iris", "check", "plain.npz", "--update", status=1).stdout
    assert snapshot() == before


def test_a_log_may_be_a_pipe():
    assert call("./iris", "train", "data.npz", "--log", "/dev/stdout").stdout.startswith('{"epoch": 1,')


def test_a_link_that_leads_in_a_circle():
    os.symlink("loop.npz", "loop.npz")
    assert "cannot write" in refusal("./iris", "run", "data.npz", "--out", "loop.npz")
    assert Path("loop.npz").is_symlink()


def test_a_checkpoint_behind_a_link_stays_a_pair():
    os.mkdir("runs")
    train = "./iris", "train", "data.npz"
    call(*train, "--save", "runs/first")
    os.symlink("runs/first", "latest")
    call(*train, "--resume", "latest", "--save", "latest")
    call(*train, "--resume", "runs/first", "--save", "runs/first")
    call(*train, "--epochs", 3, "--save", "whole")
    assert sorted(os.listdir("runs")) == ["first", "first.resume"]
    np.testing.assert_equal(load_file("latest"), load_file("whole"))
