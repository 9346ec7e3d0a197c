"""`gradc inspect --html`, in a browser that is offline."""

import json
import os
from pathlib import Path

import pytest
from suites import resnet_forward
from support.browser import Browser
from support.commands import EXAMPLES, IRIS, call, node, refusal, write_graph


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def visit(gradc, browser):
    def visit(graph, *options):
        assert call(gradc, "inspect", graph, "--html", "page.html", *options).stdout == ""
        browser.open(Path("page.html"))
        assert len(browser.seen("Network.requestWillBeSent")) == 1
        return browser

    return visit


def text(page, selector):
    return "\n".join(page.texts(selector))


def colours(page, title):
    box = f'[...document.querySelectorAll(".box")].find((box) => box.firstChild.textContent === "{title}")'
    return set(page.evaluate(f'[...{box}.querySelectorAll(".band")].map((band) => getComputedStyle(band).fill)'))


def test_a_node_leads_to_its_gradient_its_ir_and_its_code(visit):
    page = visit(IRIS, "--triple", "x86_64-linux-gnu", "--cpu", "x86-64-v3")
    nodes = ["fc1", "hidden", "logits", "loss"]
    assert set(page.texts(".box .title")) == {"x", "target", "optimizer", *nodes, *(f"∂ {name}" for name in nodes)}
    assert len(page.texts(".origin")) == len(nodes)
    assert colours(page, "hidden") & colours(page, "fc1") and not colours(page, "fc1") & colours(page, "loss")

    page.click(".box .title", "∂ hidden")
    assert "the backward pass of hidden" in text(page, "#details")
    page.click("#details a", "hidden")
    assert page.texts(".box.selected .title") == ["hidden"] and page.texts(".box.related .title") == ["∂ hidden"]
    assert "float32[10, 16]" in text(page, "#details h2")
    expected = {
        "graph": "graph.relu",
        "decompose": "graph.max",
        "fuse": "kernel.nest [10, 16]",
        "plan": "#kernel.offsets",
        "schedule": "#kernel.gemm",
        "loops": "scf.for",
        "llvm": "define internal",
        "asm": "vfmadd",
    }
    for stage in page.texts("#stages button"):
        page.click("#stages button", stage)
        assert expected.pop(stage, "graph.") in text(page, "#listing"), stage
    assert expected == {}
    page.click("#stages button", "graph")
    assert len(page.texts("#listing pre > div")) == 1
    page.click("#whole")
    assert "graph.cross_entropy" in text(page, "#listing") and len(page.texts("#listing .own")) == 1


def test_an_arrow_says_whether_it_is_fused_and_why_not(visit):
    page = visit(IRIS, "--entry", "forward")
    found = {}
    for number in range(len(page.texts(".edge"))):
        page.click(f".edge:nth-child({number + 1} of .edge) polygon")
        found[text(page, "#details h2")] = text(page, "#details p")
    assert found == {
        "x → fc1": "nothing to fuse: x takes no kernel",
        "fc1 → hidden": "fused in 0",
        "hidden → logits": "0 → 1 not fused: a kernel holds only one contraction",
    }
    page.click("#arena .block")
    assert page.texts(".box.selected .title") == ["hidden"]


def test_a_profile_is_in_the_page(visit):
    page = visit(IRIS, "--profile")
    page.click("#show-kernels")
    assert page.texts("#kernels th")[1:5] == ["Time", "GFLOP/s", "GB/s", "Of limit"]
    page.click("#kernels th", "Time")
    page.click("#kernels tbody td:nth-child(2)")
    assert "of this machine's limit" in text(page, "#details")
    slowest = page.evaluate("profile.kernels.toSorted((a, b) => b.seconds - a.seconds)[0].number")
    assert page.texts("#details h2 .chip") == [str(slowest)]


def test_a_gpus_kernels_and_those_of_a_loop_have_code(visit):
    page = visit(EXAMPLES / "stream/echo.json", "--target", "cuda", "--entry", "forward")
    page.click(".box .title", "lstm")
    page.click("#stages button", "ptx")
    assert ".entry kernel" in text(page, "#listing")
    assert all(page.texts("#listing pre"))


def test_names_stay_text(visit):
    names = ["</script><script>window.ran = 1</script>", '<img src=x onerror="window.ran = 1">', "<!--", "a&b=#1 é猫"]
    names += ["{{listings}}", "__proto__", 'back\\slash"']
    nodes = [node(name, "cumsum", before, 0) for name, before in zip(names, ["x", *names], strict=False)]
    page = visit(write_graph(Path("odd.json"), inputs={"x": {"shape": [4]}}, nodes=nodes, outputs=names[-1:]))
    assert page.texts(".box > title") == ["x", *names]
    for number, name in enumerate(names):
        page.click(f".box:nth-child({number + 2} of .box)")
        assert text(page, "#details h2").startswith(name + " cumsum")
    assert page.evaluate("[window.ran ?? 0, document.images.length, document.scripts.length]") == [0, 0, 3]


def test_a_graph_without_kernels_has_a_page(visit):
    page = visit(write_graph(Path("empty.json"), inputs={"x": {"shape": [0]}}, nodes=[], outputs=["x"]))
    assert page.texts(".box .title") == ["x"]


def test_resnet18s_training_step(visit):
    graph = resnet_forward(2, 64, [64, 128, 256, 512], blocks=2, classes=10)
    graph["inputs"]["target"] = {"shape": [2], "dtype": "int64"}
    graph["nodes"].append(node("loss", "cross_entropy", *graph["outputs"], "target"))
    Path("resnet.json").write_text(json.dumps(graph | {"loss": "loss", "optimizer": {"name": "SGD", "momentum": 0.9}}))
    page = visit("resnet.json")
    assert os.path.getsize("page.html") < 8e6
    # The gradient of a sum takes no op.
    assert len(page.texts(".box")) == 3 + sum(1 if each["op"] == "add" else 2 for each in graph["nodes"])
    assert page.evaluate("""{
        const all = [...document.querySelectorAll(".box .frame")].map((box) => box.getBoundingClientRect());
        const apart = (a, b) => a.right < b.left || b.right < a.left || a.bottom < b.top || b.bottom < a.top;
        all.every((a, i) => all.slice(0, i).every((b) => apart(a, b))) }""")
    last = [each["name"] for each in graph["nodes"] if each["op"] == "nn.Conv2d"][-1]
    page.type("#search", f"∂ {last}")
    assert page.texts(".box.selected .title") == [f"∂ {last}"]
    assert page.evaluate("""{
        const {x, y} = document.querySelector(".box.selected .title").getBoundingClientRect();
        document.elementFromPoint(x, y).closest(".box.selected") !== null }""")
    assert f"update {last}.weight" in text(page, "#details")
    assert "graph.contract" in text(page, "#listing .own")


def test_only_the_page_needs_graphviz(gradc):
    bare = os.environ | {"PATH": ""}
    assert "install the package graphviz" in refusal(gradc, "inspect", IRIS, "--html", "page.html", env=bare)
    assert os.listdir() == []
    assert call(gradc, "inspect", IRIS, "--dot", env=bare).stdout.startswith("digraph")
