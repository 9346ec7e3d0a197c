"""`gradc inspect` as text, and `bench --profile`."""

import json
import os
import re
from itertools import combinations, pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.commands import EXAMPLES, IRIS, call, node, refusal, result, write_graph

ECHO = EXAMPLES / "stream/echo.json"


def test_the_summary(gradc):
    rows = [re.split(r"\s{2,}", line.strip()) for line in call(gradc, "inspect", IRIS).stdout.splitlines()]
    assert "131 trained parameters" in rows[0][0] and "batch = 10" in rows[0][0]
    assert ["target", "int64[10]", "no", "yes"] in rows
    assert ["fc1.weight", "parameter", "float32[16, 4]", "64", "yes", "yes"] in rows
    assert ["fc1", "nn.Linear", "float32[10, 16]", "80", "yes", "no"] in rows
    assert ["logits", "float32[10, 3]", "yes", "no"] in rows
    # Two products, two biases and a relu.
    assert ["forward", "2", f"{2 * 10 * 16 * (4 + 3) + 160 + 30 + 160:,}"] in [row[:3] for row in rows]
    assert any(row[-2:] == ["contract 10x16 over 4", "fc1, hidden"] for row in rows)


def test_gradients_and_leaves_are_as_in_pytorch(gradc):
    graph = write_graph(
        Path("leaves.json"),
        inputs={"x": {"shape": [3]}, "t": {"shape": [3]}},
        parameters={"w": {"shape": [3], "value": 1}, "fixed": {"shape": [3], "value": 1, "requires_grad": False}},
        nodes=[
            node("plain", "mul", "x", "fixed"),
            node("same", "nn.Dropout", "plain"),
            node("trained", "mul", "same", "w"),
            node("idle", "exp", "trained"),
            node("cut", "detach", "trained"),
            node(["top", "where"], "max", "trained", dim=0),
            node("wave", "sin", "t"),
            node("slope", "grad", "wave", "t", "x"),
        ],
        outputs=["cut", "top", "where", "slope"],
    )
    report = result(gradc, "inspect", graph)
    found = {item["name"]: item for item in report["inputs"] + report["state"] + report["nodes"]}
    assert " ".join(found) == "x t w fixed plain same trained cut top where wave slope"
    assert {name for name, item in found.items() if item["requires_grad"]} == {
        "t",
        "w",
        "trained",
        "top",
        "wave",
        "slope",
    }
    assert {name for name, item in found.items() if not item["is_leaf"]} == {"trained", "top", "wave", "slope"}
    assert {item["name"]: item["parameters"] for item in report["nodes"] if item["parameters"]} == {
        "plain": 3,
        "trained": 3,
    }
    assert (found["same"]["same_as"], found["where"]["dtype"], found["where"]["op"]) == ("plain", "int64", "max")
    assert (report["unused"], report["parameters"]) == (["idle"], 3)


@pytest.mark.parametrize("graph", [IRIS, ECHO, EXAMPLES / "transformer/transformer.json"])
def test_the_arena_holds_no_two_tensors_in_one_place(gradc, graph):
    entry = result(gradc, "inspect", graph, "--entry", "train_step")["entries"]["train_step"]
    assert 0 < max(each["offset"] + each["bytes"] for each in entry["arena"]) <= entry["arena_bytes"]
    for a, b in combinations(entry["arena"], 2):
        # A kernel may write over what it reads.
        together = max(a["first"], b["first"]) < min(a["last"], b["last"])
        assert not together or a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"]
    assert all(read["not_fused"] for kernel in entry["kernels"] for read in kernel["reads"])


@pytest.mark.parametrize(
    ("nodes", "options", "reason"),
    [
        ([("matmul", "x", "x"), ("matmul", "a", "x")], [], "only one contraction"),
        ([("exp", "x"), ("matmul", "a", "x")], [], "its operands must be in memory"),
        ([("matmul", "x", "x"), ("sum", "a", 1)], [], "a contraction and a reduction"),
        ([("cumsum", "x", 1), ("exp", "a")], [], "runs alone"),
        ([("softmax", "x", 1), ("softmax", "a", 0)], [], "do not line up"),
        ([("exp", "x"), ("avg_pool1d", "a", 3, 1)], [], "through a window"),
        ([("exp", "x"), ("cumsum", "a", 1), ("addcmul", "b", "a", "a")], [], "a third kernel"),
        ([("exp", "x"), ("sin", "a")], ["-O0"], "fusion is off"),
    ],
)
def test_the_reason_for_two_kernels(gradc, nodes, options, reason):
    nodes = [node(name, *each) for name, each in zip("abc", nodes, strict=False)]
    graph = write_graph(Path("g.json"), inputs={"x": {"shape": [32, 32]}}, nodes=nodes, outputs=[nodes[-1]["name"]])
    kernels = result(gradc, "inspect", graph, *options)["entries"]["forward"]["kernels"]
    assert any(reason in read["not_fused"] for kernel in kernels for read in kernel["reads"]), kernels


def test_a_slice_moves_only_the_rows_that_it_takes(gradc):
    graph = write_graph(
        Path("g.json"),
        inputs={"table": {"shape": [1000, 16]}},
        nodes=[node("rows", "narrow", "table", 0, 10, 2), node("y", "exp", "rows")],
        outputs=["y"],
    )
    assert result(gradc, "inspect", graph)["entries"]["forward"]["bytes"] == 2 * 2 * 16 * 4


@pytest.mark.parametrize(
    ("target", "last"), [("cpu", ["loops.mlir"]), ("cuda", ["gpu.mlir", "ptx.ptx", "kernels.txt"])]
)
def test_every_stage_is_dumped_the_same_each_time(gradc, target, last):
    inspect = [gradc, "inspect", ECHO if target == "cpu" else IRIS, "--target", target, "--entry", "train_step"]
    for folder in "one", "two/deep":
        assert call(*inspect, "--dump-dir", folder).stdout == ""
    names = sorted(os.listdir("one"))
    assert names[0] == "00-graph.mlir" and [name[3:] for name in names[-2 - len(last) :]] == [*last, "llvm.ll", "asm.s"]
    for name in names:
        assert Path("one", name).read_text() == Path("two/deep", name).read_text(), name
    (plan,) = Path("one").glob("*-plan.mlir")
    assert plan.read_text() == call(*inspect, "--stage", "plan").stdout
    assert "The kernels of train_step" in call(gradc, "inspect", plan, "--target", target).stdout


def test_a_dump_keeps_to_its_precision(gradc):
    options = "--triple", "x86_64-linux-gnu", "--cpu", "znver4"
    dump = call(gradc, "inspect", IRIS, *options, "--precision", "bf16", "--stage", "layout").stdout
    Path("dump.mlir").write_text(dump)
    call(gradc, "inspect", "dump.mlir", *options, "--precision", "bf16", "--stage", "loops")
    assert "dumped for --precision bf16" in refusal(gradc, "inspect", "dump.mlir", *options, "--stage", "loops")


def test_weights_can_be_left_out(gradc):
    save_file({"w": np.arange(10_000, dtype=np.float32)}, "w.safetensors")
    graph = write_graph(Path("g.json"), parameters={"w": {"shape": [10_000]}}, weights="w.safetensors", outputs=["w"])
    inspect = [gradc, "inspect", graph, "--stage", "graph"]
    assert len(call(*inspect, "--no-weights").stdout) < 2000 < len(call(*inspect).stdout)


def test_graphviz_draws_names_as_they_are(gradc):
    names = ['a" [label="b', "back\\", "\\N\\l", "&amp; <b>", "{x|y}", "é猫"]
    nodes = [node(name, "sin", before) for name, before in zip(names, ["x", *names], strict=False)]
    graph = write_graph(Path("g.json"), inputs={"x": {"shape": []}}, nodes=nodes, loss=names[-1], wrt=["x"])
    drawn = call("dot", "-Tsvg", input=call(gradc, "inspect", graph, "--dot").stdout)
    assert drawn.stderr == ""
    boxes = ElementTree.fromstring(drawn.stdout).findall(".//{*}g[@class='node']")
    assert sorted(box.find("{*}text").text for box in boxes) == sorted(["x", *names, *(f"∂ {name}" for name in names)])


def test_a_name_that_is_not_utf8_does_no_harm(gradc):
    dump = call(gradc, "inspect", IRIS, "--stage", "graph").stdout
    Path("g.mlir").write_text(dump.replace('"hidden"', '"hidden\\FF"').replace('"x"', '"\\FF"'))
    call(gradc, "compile", "g.mlir", "-o", "model")
    assert "hidden\ufffd" in result(gradc, "inspect", "g.mlir")["entries"]["forward"]["kernels"][0]["forward"]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--entry", "train"], 1, "there is no entry point 'train' (the model has forward, gradients,"),
        (["--dot", "--json"], 2, "excludes"),
        (["--profile"], 2, "requires --html"),
        (["--html", IRIS], 2, "names the graph itself"),
        (["--html", "absent/page.html"], 1, "cannot write"),
        (["--dump-dir", IRIS / "stages"], 1, "cannot create the folder"),
    ],
)
def test_a_wrong_call(gradc, options, status, words):
    assert words in refusal(gradc, "inspect", IRIS, *options, status=status)


def test_a_profile_has_each_kernel_of_the_dumps(gradc, iris):
    profile = result(iris, "bench", "--entry", "train_step", "--profile")
    planned = result(gradc, "inspect", IRIS)["entries"]["train_step"]["kernels"]
    dump = call(gradc, "inspect", IRIS, "--entry", "train_step", "--stage", "fuse").stdout.split('"initialize"')[0]
    assert [kernel["number"] for kernel in profile["kernels"]] == list(
        map(int, re.findall(r"#kernel.number<(\d+)>", dump))
    )
    assert [kernel["label"] for kernel in profile["kernels"]] == [kernel["label"] for kernel in planned]
    updated = {name for kernel in profile["kernels"] for name in kernel["update"]}
    assert updated >= {"fc1.weight", "fc1.bias", "logits.weight", "logits.bias"}
    assert {name for kernel in profile["kernels"] for name in kernel["backward"]} == {"fc1", "hidden", "logits", "loss"}
    limits = profile["limits"]
    for kernel in profile["kernels"]:
        assert kernel["gflops"] * kernel["seconds"] * 1e9 == pytest.approx(kernel["flops"])
        arithmetic = kernel["flops"] * (1 + kernel["float64"]) / limits["gflops"]
        memory = kernel["bytes"] / limits["memory"][0]["gb_per_second"]
        assert kernel["limit_seconds"] * 1e9 == pytest.approx(max(arithmetic, memory))


def test_the_bound_on_the_speed_up_follows_from_the_tasks(gradc):
    command = gradc, "bench", EXAMPLES / "fashion/mlp.json", "--entry", "train_step", "--profile"
    profile = result(*command, "--threads", 1)
    kernels = profile["kernels"]
    assert max(kernel["tasks"] for kernel in kernels) > 4
    for cores in (4, 16, 64):
        left = sum(kernel["seconds"] * -(-kernel["tasks"] // cores) / kernel["tasks"] for kernel in kernels)
        assert profile["speedup_bounds"][str(cores)] == pytest.approx(sum(each["seconds"] for each in kernels) / left)
    assert "a bound, not a measurement" in call(*command).stdout


def test_a_trace_has_every_step_of_a_loop(gradc):
    table = call(gradc, "bench", ECHO, "--trace", "trace.json").stdout
    assert re.search(r"GFLOP/s +GB/s", table) and re.search(r"32 \* contract 256 over 64 +lstm", table)
    events = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    for event in events:
        assert sum(other["name"] == event["name"] for other in events) == event["args"]["runs"]
    assert all(a["ts"] + a["dur"] == pytest.approx(b["ts"], abs=2e-3) for a, b in pairwise(events))


def test_a_library_has_no_probes_and_a_gpu_no_profile(gradc):
    call(gradc, "compile", IRIS, "--emit", "object", "-o", "iris.o")
    assert b"gradc_prob" not in Path("iris.o").read_bytes()
    assert "Nsight" in refusal(gradc, "bench", IRIS, "--target", "cuda", "--profile", status=2)
