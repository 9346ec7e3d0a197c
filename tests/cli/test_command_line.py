"""The gradc command: its options, its cache, its dumps and its refusals."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.commands import IRIS, call, node, refusal, result, write_graph

COMMANDS = ["compile", "info", "run", "train", "bench", "inspect", "ops", "schema"]


def graph_stages(gradc):
    listed = call(gradc, "inspect", "--help").stdout.split("Stages, in order:")[1]
    names = [line.split()[0] for line in listed.strip().splitlines()]
    return names[: names.index("loops")]


def test_help_and_version(gradc):
    assert re.fullmatch(r"gradc \d+\.\d+\.\d+\n", call(gradc, "--version").stdout)
    overview = call(gradc, "--help").stdout
    for command in COMMANDS:
        assert f"  {command} " in overview
        assert f"gradc {command}" in call(gradc, command, "--help").stdout
    assert "--epochs N" in call(gradc, "train", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "a command is needed"),
        (["--"], "a command is needed"),
        (["complie"], "did you mean 'compile'?"),
        (["compile"], "GRAPH"),
        (["compile", IRIS], "--output"),
        (["compile", IRIS, "-o", "a", "--fast"], "--fast"),
        (["compile", IRIS, "-o", "a", "--emit", "statc"], "did you mean 'static'?"),
        (["compile", IRIS, "-o", "a", "--emit", "ptx"], "--emit ptx needs --target cuda"),
        (["compile", IRIS, "-o", "a", "--target", "cude"], "did you mean 'cuda'?"),
        (["compile", IRIS, "-o", "a", "--arch", "sm_90"], "--arch needs --target cuda"),
        (["compile", IRIS, "-o", "a", "--precision", "tf32"], "--precision tf32 needs --target cuda"),
        (["compile", IRIS, "-o", "a", "--target", "cuda", "--arch", "sm_75"], "unknown GPU architecture 'sm_75'"),
        (["compile", IRIS, "-o", "a", "--target", "cuda", "--precision", "fp8"], "unknown precision 'fp8'"),
        (["inspect", IRIS, "--stage", "kernels"], "--stage kernels needs --target cuda"),
        (["compile", IRIS, "-o", "a", "--cpu", "haswell,"], "with commas between them"),
        (["compile", IRIS, "-o", "a", "--cpu", "haswell,znver4", "--target", "cuda"], "the host's one processor"),
        (["compile", IRIS, "-o", "a", "--triple", "x86_64-linux-gnu", "--cpu", "haswel"], "did you mean 'haswell'?"),
        (["compile", IRIS, "-o", "a", "--triple", "x86_64-linux-gnu", "--cpu", "i386"], "not an x86_64 processor"),
        (["compile", IRIS, "-o", "a", "--triple", "riscv64-linux-gnu"], "cannot compile for"),
        (["compile", IRIS, "-o", "a", "--dim", "batch"], "as in batch=64"),
        (["compile", IRIS, "-o", "a", "--dim", "batch=-1"], "as in batch=64"),
        (["compile", IRIS, "-o", "a", "--dim", "batch=1", "--dim", "batch=2"], "twice"),
        (["inspect", IRIS, "--stage", "lops"], "did you mean 'loops'?"),
        (["train", IRIS, "--epoks", "3"], "did you mean '--epochs'?"),
        (["run", IRIS, "--epochs", "3"], "run does not take --epochs"),
    ],
)
def test_a_wrong_call(gradc, arguments, words):
    assert words in refusal(gradc, *arguments, status=2)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.json", "-o", "a"], "absent.json: error"),
        (["absent.mlir", "-o", "a"], "absent.mlir: error: cannot read"),
        (["absent.onnx", "-o", "a"], "absent.onnx: error: cannot"),
        (["model.txt", "-o", "a"], "a graph is a .json, .onnx or .mlir file"),
        ([IRIS, "-o", "absent/a"], "absent/a: error: cannot write"),
        ([IRIS, "-o", "."], "not a regular file"),
        ([IRIS, "-o", "a", "--dim", "bach=3"], "'batch'"),
    ],
)
def test_bad_input_leaves_no_file(gradc, arguments, words):
    assert words in refusal(gradc, "compile", *arguments)
    assert os.listdir() == []


def test_the_graph_is_never_overwritten(gradc):
    Path("iris.json").write_text(IRIS.read_text())
    assert "the graph itself" in refusal(gradc, "compile", "iris.json", "-o", "./iris.json", status=2)
    assert Path("iris.json").read_text() == IRIS.read_text()


def test_a_full_disk_is_an_error(gradc):
    with open("/dev/full", "w") as full:
        done = subprocess.run([gradc, "ops"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "cannot write" in done.stderr


def test_compiling_twice_gives_the_same_bytes(gradc, iris):
    call(gradc, "compile", IRIS, "-o", "again")
    assert Path("again").read_bytes() == iris.read_bytes()


def test_dim_changes_a_size(gradc):
    info = result(gradc, "info", IRIS, "--dim", "batch=3")
    assert info["dims"] == {"batch": 3}
    assert info["entries"]["forward"]["outputs"] == [{"name": "logits", "dtype": "float32", "shape": [3, 3]}]


def test_run_passes_its_arguments_on(gradc, iris, flowers):
    arguments = flowers / "batch.npz", "--entry=gradients", "--seed", 5
    assert result(gradc, "run", IRIS, *arguments) == result(iris, "run", *arguments)
    message = refusal(gradc, "run", IRIS, flowers / "batch.npz", "--entry", "gradient", status=2)
    assert "did you mean 'gradients'?" in message


def test_the_cache_follows_the_graph_and_its_weights(gradc, tmp_path):
    graph = write_graph(
        tmp_path / "scale.json",
        inputs={"x": {"shape": []}},
        parameters={"w": {"shape": []}},
        weights="w.safetensors",
        nodes=[node("y", "mul", "x", "w")],
        outputs=["y"],
    )

    def run(weight):
        save_file({"w": np.array(weight, np.float32)}, "w.safetensors")
        y = result(gradc, "run", graph, "x=3", env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")})["y"]
        return y, {path.stat().st_ino for path in tmp_path.glob("cache/gradc/llvmcache-*")}

    y, first = run(2)
    assert (y, len(first)) == (6, 1)
    assert run(2) == (6, first)
    y, second = run(5)
    assert y == 15
    assert second > first


def test_a_damaged_cache_entry_is_built_again(gradc, tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    graph = write_graph(Path("g.json"), inputs={"x": {"shape": []}}, nodes=[node("y", "neg", "x")], outputs=["y"])
    for command, pattern in [(("run", graph, "x=3"), "llvmcache-*"), (("plugin", graph), "*.so")]:
        printed = call(gradc, *command, env=environment).stdout
        (entry,) = tmp_path.glob(f"cache/gradc/{pattern}")
        whole = entry.read_bytes()
        for damaged in b"", whole[:-1], whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]:
            entry.write_bytes(damaged)
            assert call(gradc, *command, env=environment).stdout == printed
            assert entry.read_bytes() == whole


def test_every_graph_stage_compiles_again(gradc, iris, flowers):
    arguments = flowers / "rows.npz", "--epochs", 2
    expected = result(iris, "train", *arguments)["losses"]
    for stage in graph_stages(gradc):
        Path("dump.mlir").write_text(call(gradc, "inspect", IRIS, "--stage", stage).stdout)
        call(gradc, "compile", "dump.mlir", "-o", stage)
        assert result(f"./{stage}", "train", *arguments)["losses"] == expected, stage
        message = refusal(f"./{stage}", "train", flowers / "batch.npz", f"target={[3] * 10}")
        assert "node 'loss' (cross_entropy)" in message, stage


def test_an_edited_dump_is_compiled_as_it_now_stands(gradc, tmp_path):
    nodes = [node("y", "mul", "x", 3), node("z", "cat", ["y", "y"])]
    graph = write_graph(tmp_path / "g.json", inputs={"x": {"shape": [1]}}, nodes=nodes, outputs=["z"])
    stages = graph_stages(gradc)
    for stage in stages:
        dump = call(gradc, "inspect", graph, "--stage", stage).stdout.replace("graph.mul", "graph.add")
        Path("edited.mlir").write_text(dump)
        assert result(gradc, "run", "edited.mlir", "x=[2]") == {"z": [5, 5]}, stage
        if stages.index(stage) < stages.index("fuse"):
            Path("edited.mlir").write_text(dump.replace(f'"{stage}"', '"plan"'))
            assert result(gradc, "run", "edited.mlir", "x=[2]") == {"z": [5, 5]}, stage


def test_an_edit_that_makes_a_dump_unsafe_is_refused(gradc):
    dump = call(gradc, "inspect", IRIS, "--stage", "plan").stdout
    for pattern, edit, words in [
        (r"#kernel.arena<bytes = \d+>", "#kernel.arena<bytes = 64>", "outside the arena"),
        (r"#kernel.offsets<\[\d+\]>", "#kernel.offsets<[64]>", "in use"),
        (r"#kernel.axes<\[0, 1\]>", "#kernel.axes<[1, 0]>", "axis of the same size"),
        (r'stage = "plan"', 'stage = "split"', "it has kernels"),
    ]:
        Path("edited.mlir").write_text(re.sub(pattern, edit, dump))
        assert words in refusal(gradc, "compile", "edited.mlir", "-o", "edited")


def test_the_stages_after_the_graph(gradc):
    for stage, words in [("loops", "@entry.train_step"), ("llvm", "@iris_train_step("), ("asm", "iris_train_step:")]:
        text = call(gradc, "inspect", IRIS, "--stage", stage).stdout
        assert words in text
        if stage != "loops":
            call(gradc, "compile", IRIS, "--emit", stage, "-o", stage)
            assert Path(stage).read_text() == text


def entry(name="forward", body="graph.yield"):
    return f'graph.entry "{name}" [] -> [] {{ {body} }}\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no entry point"),
        ("module {\n  graph.dim 3\n}", "bad.mlir:2:13: error"),
        ("func.func @f() { return }", "func"),
        (entry() + entry(), "once each"),
        (entry("create"), "the entry points are"),
        (entry(body="builtin.module {}\n graph.yield"), "not an op of the graph dialect"),
        ("graph.state random @random.seed : tensor<i8>" + entry(), "must be an i64 scalar"),
        ("graph.state optimizer @optimizer.lr : tensor<1xf16>" + entry(), "must be a vector of f64"),
        ("module attributes {a.b = " + "[" * 100_000, "nest more than"),
    ],
    ids=range(9),
)
def test_a_malformed_dump(gradc, text, words):
    Path("bad.mlir").write_text(text)
    assert words in refusal(gradc, "compile", "bad.mlir", "-o", "a")


def test_ops_and_schema(gradc):
    assert "cross_entropy(" in call(gradc, "ops").stdout
    assert "nodes" in json.loads(call(gradc, "schema").stdout)["properties"]
