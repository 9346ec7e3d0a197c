"""The CMake package, from projects outside the checkout."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file
from support.commands import IRIS, call, node, result
from support.projects import Project

APP = """
    #include "scale.h"
    #include <stdio.h>
    int main(void) {
      scale_model *model;
      float x = 10, y;
      if (scale_create(&model) || scale_forward(model, &x, &y)) return 1;
      printf("%g", y);
    }"""
LINK = "\nadd_executable(app app.c)\ntarget_link_libraries(app PRIVATE net)"
GENERATORS = pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])


def scaler(op="mul", name="scale", weights="w.safetensors"):
    tensors = {"inputs": {"x": {"shape": [1]}}, "parameters": {"w": {"shape": [1]}}}
    return json.dumps(
        {"name": name, **tensors, "weights": weights, "nodes": [node("y", op, "x", "w")], "outputs": ["y"]}
    )


def weigh(path, value):
    save_file({"w": np.array([value], np.float32)}, path)


@GENERATORS
def test_a_model_is_built_again_when_its_files_change(installed, generator):
    project = Project(installed, "C", "gradc_add_model(net g.json)" + LINK, {"app.c": APP, "g.json": scaler()})
    weigh(project.source / "w.safetensors", 2)
    project.configure(generator=generator)
    assert project.run() == "20"
    assert "Compiling the model" not in project.build()
    weigh(project.source / "w.safetensors", 3)
    assert project.run() == "30"
    (project.source / "w.safetensors").rename(project.source / "other.safetensors")
    (project.source / "g.json").write_text(scaler("add", weights="other.safetensors"))
    assert project.run() == "13"


@GENERATORS
def test_names_stay_text(installed, generator):
    weights = "w;touch ran|$(shell touch ran) `touch ran`:% #\\.safetensors"
    graph = scaler(name="__scale_", weights=weights)
    commands = "gradc_add_model(net GRAPH g.json SHARED)" + LINK
    project = Project(installed, "C", commands, {"app.c": APP, "g.json": graph})
    weigh(project.source / weights, 2)
    project.configure(generator=generator)
    assert project.run() == "20"
    weigh(project.source / weights, 3)
    assert project.run() == "30"
    assert (project.binary / "libnet.so").exists()
    assert not list(Path().rglob("ran*"))


def test_a_graph_that_the_build_makes_needs_a_name(installed):
    commands = """
        set(made ${CMAKE_BINARY_DIR}/made.json)
        add_custom_command(OUTPUT ${made} COMMAND cmake -E copy ${CMAKE_SOURCE_DIR}/g.json ${made})
        gradc_add_model(net ${made} ${name})"""
    weights = Path("w.safetensors").resolve()
    weigh(weights, 4)
    project = Project(installed, "C", commands + LINK, {"app.c": APP, "g.json": scaler("mul", "x", str(weights))})
    assert "give gradc_add_model(net) a NAME" in project.configure(status=1).stderr
    project.configure("-Dname=NAME;scale")
    assert project.run() == "40"


def test_an_executable_with_options(installed):
    project = Project(installed, "NONE", f"gradc_add_model(net {IRIS} EXECUTABLE DIMS batch=7 OPTIONS -O0)", {})
    project.configure()
    project.build()
    assert result(project.binary / "net.gradc/net", "info")["dims"] == {"batch": 7}


def test_a_cross_build_takes_the_triple_of_its_toolchain(installed):
    project = Project(installed, "C", "gradc_add_model(net g.json)" + LINK, {"app.c": APP, "g.json": scaler()})
    weigh(project.source / "w.safetensors", 2)
    toolchain = "SYSTEM_NAME=Linux", "C_COMPILER=clang-22", "C_COMPILER_TARGET=aarch64-linux-gnu"
    project.configure(*(f"-DCMAKE_{word}" for word in (*toolchain, "EXE_LINKER_FLAGS=-fuse-ld=lld -static")))
    project.build()
    assert call("qemu-aarch64", project.binary / "app").stdout == "20"


def test_the_depfile_lists_the_data_of_an_onnx_file(gradc, tmp_path):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    w = onnx.numpy_helper.from_array(np.ones(2, np.float32), "w")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Mul", ["x", "w"], ["y"])], "g", [x], [y], [w])
    onnx.save(onnx.helper.make_model(graph), "g.onnx", save_as_external_data=True, location="a b", size_threshold=0)
    call(gradc, "compile", "g.onnx", "--emit", "object", "-o", "g.o", "--depfile", "g.d")
    assert Path("g.d").read_text().startswith(f"g.o: \\\n  {tmp_path}/a\\ b \\\n  {tmp_path}/g.onnx\n")


def test_the_builder_and_the_compiler_are_a_library(installed):
    source = f"""
        #include "compiler/compile.h"
        #include "compiler/import/load.h"
        #include "ir/builder.h"
        using namespace gradc;
        int main() {{
          mlir::MLIRContext context;
          compile(*loadGraph(context, "{IRIS}"), Emit::object, "iris.o");
          Graph graph(context, "slope");
          Tensor x = graph.input("x", {{2}});
          graph.output("dx", jacobian(sum(x * x * x), x));
          try {{
            matmul(x, zeros(3));
          }} catch (const UserError &) {{
            compile(*graph.finish(), Emit::exe, "slope");
          }}
        }}"""
    commands = "add_executable(app app.cpp)\ntarget_link_libraries(app PRIVATE gradc::compiler)"
    project = Project(installed, "CXX", commands, {"app.cpp": source})
    project.configure("-DCMAKE_CXX_COMPILER=g++")
    project.run()
    assert result("./slope", "run", "x=[1, 2]") == {"dx": [3, 12]}
    assert Path("iris.h").exists()
