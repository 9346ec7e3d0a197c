"""The wrappers for C++, Fortran and JavaScript."""

import shutil
from pathlib import Path

import pytest
from support.commands import EXAMPLES, IRIS, call, node, refusal, write_graph

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
# They differ only in capitals, in punctuation or after many letters, or would end a comment or a string.
NAMES = ["x", "X", "a.b", "a_b", "model", "module", '*/ "& \\', "é! ${`", "long" * 40, "long" * 41]


def product_of(output):
    return float(output.split("about")[1])


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """`y` is `m` times a weight [3, 2], and `all` joins the inputs with hard names."""
    return write_graph(
        tmp_path_factory.mktemp("bindings") / "in.json",
        dims={"rows": 2},
        inputs={"m": {"shape": ["rows", 3]}, "pick": {"shape": [], "dtype": "int64"}}
        | {name: {"shape": []} for name in NAMES},
        parameters={"w": {"shape": [3, 2], "value": [[1, 2], [3, 4], [5, 6]]}},
        nodes=[node("y", "matmul", "m", "w"), node("all", "stack", NAMES), node("one", "take", "all", "pick")],
        outputs=["y", "all", "one"],
    )


def test_the_examples_learn_from_cpp_and_fortran(installed):
    shutil.copytree(EXAMPLES / "embedding", "source")
    call("cmake", "-S", "source", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}")
    call("cmake", "--build", "build")
    cpp, fortran = (product_of(call(f"build/from_{language}").stdout) for language in ("cpp", "fortran"))
    assert cpp == pytest.approx(-0.21, abs=0.02)
    assert fortran == pytest.approx(cpp, abs=1e-6)


def test_the_example_learns_in_node_with_simd(gradc):
    shutil.copytree(EXAMPLES / "embedding", ".", dirs_exist_ok=True)
    command = gradc, "compile", "product.json", "--triple", "wasm32"
    call(*command, "--emit", "shared", "--bindings", "js", "-o", "product.wasm")
    assert product_of(call("node", "product_in_node.mjs").stdout) == pytest.approx(-0.21, abs=0.02)
    assert "f32x4.mul" in call("llvm-objdump-22", "-d", "product.wasm").stdout


def test_cpp(gradc, graph):
    call(gradc, "compile", graph, "--emit", "object", "--bindings", "cpp", "-o", "in.o")
    Path("app.cpp").write_text("""
        #include "in.hpp"
        #include <cstdio>
        int main() {
          static std::byte memory[IN_MODEL_BYTES];
          float m[] = {1, 0, 0, 0, 1, 0, 0, 1, 1}, y[6], all[10], one, w[6];
          auto run = [&](InModel &model, int64_t rows, int64_t pick) {
            try {
              model.forward(rows, m, pick, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, y, all, one);
              std::printf("%g %g %g %g\\n", y[0], y[5], all[8], one);
            } catch (const gradc::ModelError &error) {
              std::printf("%d %s\\n", error.status, error.what());
            }
          };
          InModel first, placed(memory), moved = std::move(first);
          run(moved, 3, 7);
          run(moved, 2, 7);
          run(moved, 3, 10);
          run(first, 3, 7);
          moved.get_state("w", w);
          w[0] = 9;
          moved.set_state("w", w);
          moved.save("w.safetensors");
          placed.load("w.safetensors");
          InModel reader = placed.share();
          run(reader, 3, 1);
          try {
            InModel(std::span(memory, 1));
          } catch (const gradc::ModelError &error) {
            std::printf("%d\\n", error.status);
          }
        }""")
    call("c++", "-std=c++20", *STRICT, "-Wconversion", "-Wshadow", "-fsanitize=address", "app.cpp", "in.o", "-o", "app")
    right, short, failed, moved, loaded, small = call("./app").stdout.splitlines()
    assert (right, short, loaded, small) == ("1 10 8 7", "2 tensor 'm' needs 6 elements, not 9", "9 10 8 1", "3")
    assert failed.startswith("1 ") and "node 'one'" in failed
    assert moved.startswith("2 ")


def test_fortran(gradc, graph):
    call(gradc, "compile", graph, "--emit", "object", "--bindings", "fortran", "-o", "model.o")
    assert "column-major" in Path("in.f90").read_text()
    Path("app.f90").write_text("""
        program app
          use in_module
          use iso_fortran_env
          implicit none
          type(in_model) :: model
          real :: wide(3, 8), y(2, 4), every(10), one, w(2, 3), turned(3, 2)
          integer :: status
          wide = 0
          wide(2, 7) = 1
          call run(wide(:, ::2), 7)
          call model%create()
          call run(wide(:, ::2), 7)
          call run(transpose(wide(:, ::2)), 7)
          call run(wide(:, ::2), 10)
          call model%get_state("w", turned, status)
          print '(a)', model%error
          call model%get_state("w", w)
          w(1, 2) = -w(1, 2)
          call model%set_state("w", w)
          call model%save("w.safetensors")
          call model%reset(0)
          call model%load("w.safetensors")
          call run(wide(:, ::2), 1)
          call model%load("absent")
        contains
          subroutine run(m, pick)
            real, intent(in) :: m(:, :)
            integer, intent(in) :: pick
            call model%forward(4, m, int(pick, int64), 0., 1., 2., 3., 4., 5., 6., 7., 8., 9., y, every, one, status)
            if (status == 0) print '(*(i0, :, " "))', nint([y(:, 4), every(9), one])
            if (status /= 0) print '(i0, " ", a)', status, model%error
          end subroutine
        end program""")
    call("gfortran", "-std=f2018", *STRICT, "-fcheck=all", "in.f90", "app.f90", "model.o", "-o", "app")
    done = call("./app", status=1)
    early, right, turned, failed, state, loaded = done.stdout.splitlines()
    assert early == "2 the model has not been created"
    assert (right, loaded) == ("3 4 8 7", "-3 4 8 1")
    assert turned == "2 in_m has the shape (4, 3), but needs (3, 4)"
    assert failed.startswith("1 ") and "node 'one'" in failed
    assert state == "w has the shape (3, 2), but needs (2, 3)"
    assert "absent" in done.stderr


def test_fortran_takes_the_longest_name_and_a_graph_with_no_state(gradc, tmp_path):
    inputs = {"x": {"shape": ["n"], "dtype": "bool"}}
    write_graph(tmp_path / "g.json", dims={"n": 2}, inputs=inputs, nodes=[node("y", "squeeze", "x")], outputs=["y"])
    command = gradc, "compile", "g.json", "--dim", "n=1,2", "--emit", "object", "--bindings", "fortran", "-o", "g.o"
    call(*command, "--name", "n" * 56)
    call("gfortran", "-std=f2018", *STRICT, "-c", "n" * 56 + ".f90")
    assert "--name" in refusal(*command, "--name", "n" * 57)


def test_javascript(gradc, graph):
    call(gradc, "compile", graph, "--triple", "wasm32", "--emit", "shared", "--bindings", "js", "-o", "in.wasm")
    Path("app.mjs").write_text("""
        import assert from "node:assert/strict";
        import fs from "node:fs";
        import Model from "./in.mjs";
        const module = await WebAssembly.compile(fs.readFileSync("in.wasm")), model = await Model.create(module);
        assert.deepEqual(WebAssembly.Module.imports(module), []);
        const run = (rows, m, pick) => model.forward(rows, m, pick, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9);
        const [y, all, one] = run(1, [[0, 1, 0]], 7);
        assert.deepEqual([...y, all[8], ...one], [3, 4, 8, 7]);
        assert.throws(() => run(2, [0, 1, 0], 7), /'in_m' needs 6 elements, not 3/);
        assert.throws(() => run(1, [0, 1, 0], 0.5), RangeError);
        assert.throws(() => run(1, [0, 1, 0], 10), /node 'one'/);
        assert.throws(() => model.get_state("v"), /no state called 'v'/);
        model.set_state("w", model.get_state("w").map((w) => -w));
        // The memory has to grow for these.
        assert.equal(run(100001, new Float32Array(300003).fill(1), 0)[0].at(-1), -12);
        assert.deepEqual([...(await Model.create(module)).get_state("w")], [1, 2, 3, 4, 5, 6]);
        console.log("done");""")
    assert call("node", "app.mjs").stdout == "done\n"


def test_bindings_replace_no_file_of_the_user(gradc):
    command = gradc, "compile", IRIS, "--emit", "object", "--bindings", "cpp,fortran", "-o", "iris.o"
    call(*command)
    call(*command)
    Path("iris.f90").write_text("mine")
    assert "iris.f90: error" in refusal(*command)
    assert Path("iris.f90").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--bindings cpp", "--emit"),
        ("--bindings rust --emit object", "cpp, fortran, js"),
        ("--bindings js --emit shared", "wasm32"),
        ("--bindings fortran --emit object --triple wasm32", "Linux"),
    ],
)
def test_a_binding_that_does_not_fit_is_refused(gradc, options, words):
    assert words in refusal(gradc, "compile", IRIS, *options.split(), "-o", "out", status=2)
