"""Libraries, objects and their headers."""

import ctypes
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.commands import EXAMPLES, IRIS, call, node, refusal, result, write_graph

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]


def build_and_run(source, *libraries):
    Path("app.c").write_text(source)
    call("cc", "-std=c99", *STRICT, "app.c", *libraries, "-lm", "-lpthread", "-o", "app")
    return call("./app").stdout


def scaler(path, name, factor):
    inputs, nodes = {"x": {"shape": [2]}}, [node("y", "mul", "x", factor)]
    return write_graph(path, name=name, inputs=inputs, nodes=nodes, outputs=["y"])


@pytest.mark.parametrize(("kind", "library"), [("static", "libiris.a"), ("shared", "libiris.so"), ("object", "iris.o")])
def test_the_example_trains_through_the_header(gradc, tmp_path, kind, library):
    call(gradc, "compile", IRIS, "--emit", kind, "-o", tmp_path / library)
    shutil.copy(EXAMPLES / "iris/train.c", ".")
    call("cc", "-std=c99", *STRICT, "train.c", tmp_path / library, "-lm", "-lpthread", "-o", "train")
    right = re.search(r"(\d+) of 30", call("./train", EXAMPLES / "iris/iris.csv").stdout)
    assert int(right[1]) >= 28

    # Only prefixed code is visible, and no data can be written.
    symbols = call("nm", "--defined-only", *(["--dynamic"] if kind == "shared" else []), library).stdout
    for letter, name in re.findall(r"^\w+ (\w) (.*)$", symbols, re.MULTILINE):
        assert letter.islower() or (letter == "T" and name.startswith("iris_")), name
    if kind == "object":
        assert not re.search(r"\.(data|bss) ", call("readelf", "--sections", "--wide", library).stdout)


def test_a_failed_call_names_its_cause_and_keeps_the_state(gradc, iris, flowers):
    call(gradc, "compile", IRIS, "--emit", "shared", "-o", "libiris.so")
    library, model = ctypes.CDLL(Path("libiris.so").resolve()), ctypes.c_void_p()
    library.iris_error.restype = ctypes.c_char_p
    assert library.iris_create(ctypes.byref(model)) == 0
    batch, loss = np.load(flowers / "batch.npz"), ctypes.c_float()

    def step(rows, target):
        return library.iris_train_step(
            model, ctypes.c_int64(rows), batch["x"].ctypes, target.ctypes, ctypes.byref(loss)
        )

    assert step(9, batch["target"]) == 2
    assert b"dim 'batch' is 9" in library.iris_error(model)
    assert step(10, batch["target"] + 1) == 1
    assert b"node 'loss' (cross_entropy)" in library.iris_error(model)
    for expected in result(iris, "train", flowers / "batch.npz", "--epochs", 3, "--no-shuffle")["losses"]:
        assert step(10, batch["target"]) == 0
        assert loss.value == expected
    library.iris_destroy(model)


@pytest.mark.parametrize(("kind", "extension"), [("static", "a"), ("shared", "so")])
def test_two_models_in_one_program(gradc, tmp_path, kind, extension):
    for name, factor in [("twice", 2), ("gradc", 3)]:
        graph = scaler(tmp_path / "graph.json", name, factor)
        call(gradc, "compile", graph, "--emit", kind, "-o", f"lib{name}.{extension}")
    source = """
        #include "gradc.h"
        #include "twice.h"
        #include <stdio.h>
        int main(void) {
          twice_model *a;
          gradc_model *b;
          float x[] = {1, 2}, y[2], z[2];
          if (twice_create(&a) || gradc_create(&b) || twice_forward(a, x, y) || gradc_forward(b, y, z)) return 1;
          printf("%g %g", z[0], z[1]);
          twice_destroy(a);
          gradc_destroy(b);
          return 0;
        }"""
    assert build_and_run(source, f"./libtwice.{extension}", f"./libgradc.{extension}") == "6 12"


def test_names_stay_text(gradc, tmp_path):
    names = ["int", "model", "a.b", "a_b", "a b", "*/ #error /*", "é??/", "linux"]
    graph = write_graph(
        tmp_path / "3 d-net.json",
        dims={"int": 1},
        inputs={name: {"shape": ["int"]} for name in names},
        buffers={'"*/\\': {"shape": [1], "value": 9}},
        nodes=[node("return", "cat", [*names, '"*/\\'])],
        outputs=["return", "int"],
    )
    call(gradc, "compile", graph, "--emit", "object", "-o", "net.o")
    (header,) = Path().glob("*.h")
    call("c++", *STRICT, "-fsyntax-only", "-x", "c++", header)
    prefix = header.stem
    source = f"""
        #include "{header}"
        #include <stdio.h>
        int main(void) {{
          {prefix}_model *model;
          float x[] = {{1, 2, 3, 4, 5, 6, 7, 8}}, all[9], first;
          if ({prefix}_create(&model)) return 1;
          if ({prefix}_forward(model, 1, x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, all, &first)) return 1;
          for (int i = 0; i < 9; ++i) printf("%g", all[i]);
          printf("%g", first);
          return 0;
        }}"""
    assert build_and_run(source, "net.o") == "1234567891"


def test_constants_never_merge_two_names(gradc, tmp_path):
    names = ["x", "X", "x_2", "x.", "x_bytes", "é", "è", "2"]
    inputs = {name: {"shape": [size]} for size, name in enumerate(names, 1)}
    graph = write_graph(tmp_path / "f.json", inputs=inputs, nodes=[node("y", "cat", names)], outputs=["y"])
    call(gradc, "compile", graph, "--emit", "object", "-o", "f.o")
    stems = re.findall(r"#define (F_IN\w*)_RANK", Path("f.h").read_text())
    source = f"""
        #include <unistd.h>
        #include "f.h"
        #include <stdio.h>
        int main(void) {{
          const int sizes[] = {{ {", ".join(f"{stem}_ELEMENTS" for stem in stems)} }};
          for (int i = 0; i < {len(stems)}; ++i) printf("%d", sizes[i]);
          return F_STATUS_OK;
        }}"""
    assert build_and_run(source, "f.o") == "12345678"


def test_a_name_may_not_hide_the_c_library(gradc, tmp_path):
    graph = scaler(tmp_path / "graph.json", "pthread", 2)
    assert "pthread_create" in refusal(gradc, "compile", graph, "--emit", "object", "-o", "a.o")


def test_only_a_generated_header_is_replaced(gradc, tmp_path):
    command = gradc, "compile", scaler(tmp_path / "graph.json", "net", 2), "--emit", "object", "-o", "net.o"
    call(*command)
    call(*command)
    Path("net.h").write_text("mine")
    assert "net.h: error" in refusal(*command)
    assert Path("net.h").read_text() == "mine"
