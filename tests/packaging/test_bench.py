"""The benchmark's graphs and tools, without the peers."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from suites import STANDARD, random_suite, save_graph
from support.commands import EXAMPLES, call, refusal

BENCH = EXAMPLES.parent / "bench"
GRAPHS = STANDARD | {f"random_{name}": graph for name, graph in random_suite(1).items()}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_workload_has_loops(gradc, name):
    graph = save_graph(name, GRAPHS[name], Path())
    assert "llvm.func @entry." in call(gradc, "inspect", graph, "--stage", "loops").stdout


def test_a_seed_decides_the_sizes():
    assert random_suite(1) == random_suite(1) != random_suite(2)


def test_the_figures_reach_the_table_and_the_chart(gradc):
    compare = [sys.executable, BENCH / "compare.py", "--gradc", gradc]
    table = call(*compare, "tiny_mlp_train", "--peers", "--rounds", 1, "--json", "figures.json").stdout
    figures = json.loads(Path("figures.json").read_text())
    row = figures["workloads"]["tiny_mlp_train"]
    assert f"{row['seconds']['gradc'] * 1e6:,.2f}" in table and f"{row['arena_bytes'] / 1e3:,.1f}" in table
    assert "no workload gpt;" in refusal(*compare, "gpt", status=2)

    chart = [sys.executable, BENCH / "chart.py", "figures.json"]
    assert "no peer" in refusal(*chart, status=2)
    Path("figures.json").write_text(json.dumps({"workloads": {"<ahead>": {"lead": 4}, "behind": {"lead": 0.5}}}))
    drawing = ElementTree.fromstring(call(*chart).stdout)
    assert {"<ahead>", "4.00x", "behind", "0.50x"} <= {element.text for element in drawing}
    _, ahead, behind = drawing.findall("{*}rect")
    assert int(behind.get("x")) + int(behind.get("width")) == int(ahead.get("x"))
