"""Large weights stay in their files while a graph is compiled, and a model gives their pages back as it starts."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import save_file
from support.commands import call, node, refusal, result, write_graph
from support.processors import INSTRUCTION_SETS

ROWS, WIDTH = 4100, 1031
IDS = [0, 1, 2047, ROWS - 1]
INPUT = f"ids={IDS}"
# Moves the middle of its largest constants to anonymous memory, as a huge-page remapper does, and starts two models.
REMAPPER = r"""
#define _GNU_SOURCE
#include "g.h"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
int main(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  unsigned long begin, end, huge = 2 << 20;
  char access;
  do
    if (fscanf(maps, "%lx-%lx r%c%*[^\n]", &begin, &end, &access) != 3)
      return 1;
  while (access != '-' || end - begin < 8 * huge);
  begin = (begin / huge + 1) * huge;
  size_t bytes = end / huge * huge - begin;
  void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, (void *)begin, bytes);
  if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)begin) == MAP_FAILED)
    return 1;
  static float y[G_OUT_Y_ELEMENTS];
  int64_t ids[G_IN_IDS_ELEMENTS] = {2047};
  for (int i = 0; i < 2; ++i) {
    g_model *model;
    if (g_create(&model) || g_forward(model, ids, y))
      return 1;
    printf("%.9g\n", y[0]);
  }
}
"""


def table(seed):
    return np.random.default_rng(seed).random((ROWS, WIDTH), np.float32)


def assert_looks_up(outputs, weights):
    np.testing.assert_array_equal(np.float32(outputs["y"]), weights[IDS])


@pytest.fixture
def graph():
    save_file({"table": table(0)}, "w.safetensors")
    return write_graph(
        Path("g.json"),
        inputs={"ids": {"shape": [len(IDS)], "dtype": "int64"}},
        parameters={"table": {"shape": [ROWS, WIDTH]}},
        weights="w.safetensors",
        nodes=[node("y", "embedding", "ids", "table")],
        outputs=["y"],
    )


@pytest.mark.parametrize(
    "options", [[], ["--external-weights"], ["--inference"], ["--cpu", ",".join(INSTRUCTION_SETS.values())]], ids=str
)
def test_an_executable_has_them_after_a_reset_too(gradc, graph, options):
    call(gradc, "compile", graph, "-o", "m", *options)
    Path("w.safetensors").unlink()
    for seed in (0, 1):
        assert_looks_up(result("./m", "run", INPUT, "--seed", seed), table(0))


def test_weights_that_a_host_has_moved_out_of_their_file_are_kept(gradc, graph):
    call(gradc, "compile", graph, "--emit", "static", "-o", "libg.a")
    Path("host.c").write_text(REMAPPER)
    call("cc", "host.c", "libg.a", "-lm", "-lpthread", "-o", "host")
    np.testing.assert_array_equal(np.float32(call("./host").stdout.split()), [table(0)[2047, 0]] * 2)


def test_the_cache_notices_one_changed_weight(gradc, graph):
    weights = table(0)
    assert_looks_up(result(gradc, "run", graph, INPUT), weights)
    weights[-1, -1] = 7
    save_file({"table": weights}, "w.safetensors")
    assert_looks_up(result(gradc, "run", graph, INPUT), weights)


def test_other_weights_replace_them(gradc, graph):
    save_file({"table": table(1)}, "other.safetensors")
    call(gradc, "compile", graph, "--weights", "other.safetensors", "-o", "m")
    assert_looks_up(result("./m", "run", INPUT), table(1))


def test_a_dump_holds_them(gradc, graph):
    Path("g.mlir").write_text(call(gradc, "inspect", graph, "--stage", "plan").stdout)
    Path("w.safetensors").unlink()
    assert_looks_up(result(gradc, "run", "g.mlir", INPUT), table(0))


def test_a_dump_cannot_name_a_resource(gradc):
    Path("g.mlir").write_text("graph.state buffer @b : tensor<2xf32> = dense_resource<absent> : tensor<2xf32>")
    assert "not as a resource" in refusal(gradc, "run", "g.mlir")


@pytest.mark.parametrize("external", [False, True])
def test_an_onnx_file_with_equal_and_integer_initializers(gradc, external):
    order = np.random.default_rng(0).integers(ROWS, size=40_000)
    arrays = {"first": table(0), "order": order, "second": table(0)}
    nodes = [
        helper.make_node("Gather", ["order", "ids"], ["rows"]),
        helper.make_node("Gather", ["first", "ids"], ["y"]),
        helper.make_node("Gather", ["second", "rows"], ["z"]),
    ]
    inputs = [helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, ["n"])]
    outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", WIDTH]) for name in "yz"]
    initializers = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    model = helper.make_model(helper.make_graph(nodes, "m", inputs, outputs, initializers))
    onnx.save(model, "m.onnx", save_as_external_data=external, location="m.data")
    got = result(gradc, "run", "m.onnx", "--dim", "n=4", INPUT)
    assert_looks_up(got, table(0))
    np.testing.assert_array_equal(np.float32(got["z"]), table(0)[order[IDS]])
