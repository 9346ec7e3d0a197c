"""Generated kernels on the simulated GPU. NVIDIA's assembler must also accept every module that a test loads."""

import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from kernels.test_random_graphs import assert_close, check_training, graph_of, joined
from ops import test_cases as cases
from suites import STANDARD, save_graph
from support.commands import EXAMPLES, call, node, result
from support.programs import Program, evaluate

PTXAS = Path(sysconfig.get_path("purelib")) / "nvidia/cuda_nvcc/bin/ptxas"
ARCHITECTURES = ["sm_80", "sm_90"]


def assemble(ptx, architecture, *options):
    return call(PTXAS, ptx, "--gpu-name", architecture, "-o", ptx.with_suffix(".cubin"), *options).stderr


@pytest.fixture
def gpu(gradc, simulator, tmp_path, monkeypatch):
    """A gradc command that targets the simulated GPU."""
    for name, value in (simulator | {"GRADC": gradc, "SIMULATOR_PTX": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    yield str(Path(__file__).with_name("gradc.sh"))
    for ptx in tmp_path.glob("*.ptx"):
        for architecture in ARCHITECTURES:
            assemble(ptx, architecture, "-O0")


class Sampler:
    """One graph of many ops on small whole numbers, whose sums are exact in any order and any precision."""

    def __init__(self, dtype):
        self.dtype, self.random, self.data, self.nodes = dtype, np.random.default_rng(0), {}, []

    def input(self, array):
        self.data[name := f"x{len(self.data)}"] = array
        return name

    def tensor(self, *shape):
        return self.inner("to", self.input(self.random.integers(-3, 4, shape, np.int8)), self.dtype)

    def indices(self, limit, *shape):
        return self.input(self.random.integers(limit, size=shape))

    def inner(self, op, *args, **kwargs):
        self.nodes.append(node(name := f"_{len(self.nodes)}", op, *args, **kwargs))
        return name

    def keep(self, op, *args, **kwargs):
        value = self.inner(op, *args, **kwargs)
        # NumPy has no bfloat16.
        self.nodes.append(node(f"{op}{value}", "float" if self.dtype == "bfloat16" else "clone", value))
        return value

    def compare(self, gradc, gpu, folder, *options):
        expected = evaluate(gradc, folder / "cpu", self.data, self.nodes)
        actual = evaluate(gpu, folder / "gpu", self.data, self.nodes, *options)
        for name in expected:
            np.testing.assert_array_equal(actual[name], expected[name], name, strict=True)


@pytest.mark.parametrize("case", cases.FILES[::5])
def test_cases(gpu, tmp_path, case):
    cases.test_file(gpu, tmp_path, case)


@pytest.mark.parametrize("first", [0, 10])
def test_random_graphs_agree_with_the_cpu(gradc, gpu, tmp_path, first):
    graphs = [graph_of(seed) for seed in range(first, first + 10)]
    source, data = joined(graphs)
    actual, expected = Program(gpu, tmp_path / "gpu", source)(data), Program(gradc, tmp_path / "cpu", source)(data)
    for graph in graphs:
        for name in graph.outputs:
            assert_close(actual[name], expected[name], graph.dtype, name)


def test_state_is_updated_in_place_without_a_race(gpu, tmp_path):
    check_training(gpu, tmp_path, [graph_of(seed) for seed in range(200, 210)])


@pytest.mark.parametrize(
    ("dtype", "precision"),
    [(dtype, "float32") for dtype in ("float32", "float64", "float16", "bfloat16")]
    + [("float32", "tf32"), ("float32", "bf16")],
)
def test_contractions(gradc, gpu, tmp_path, dtype, precision):
    s = Sampler(dtype)
    s.keep("relu", s.inner("linear", s.tensor(67, 45), s.tensor(35, 45), s.tensor(35)))
    s.keep("matmul", s.inner("t", s.tensor(40, 132)), s.tensor(40, 72))
    s.keep("matmul", s.tensor(130, 120, 20), s.tensor(130, 20, 124))
    s.keep("matmul", s.tensor(20, 5003), s.tensor(5003, 24))
    s.keep("conv2d", s.tensor(2, 6, 13, 11), s.tensor(20, 3, 3, 3), stride=[2, 1], padding=1, groups=2)
    s.compare(gradc, gpu, tmp_path, "--precision", precision)


@pytest.mark.parametrize(("precision", "fraction_bits"), [("float32", 23), ("tf32", 10), ("bf16", 7)])
def test_precision_rounds_the_factors_only(gpu, tmp_path, precision, fraction_bits):
    def rounded(x):
        fraction, exponent = np.frexp(x.astype(np.float64))
        scaled = fraction * 2 ** (fraction_bits + 1)
        whole = np.trunc(scaled + np.copysign(0.5, scaled)) if precision == "tf32" else np.rint(scaled)
        return np.ldexp(whole, exponent - fraction_bits - 1)

    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 64, 64)).astype(np.float32)
    nodes = [node("y", "matmul", "a", "b")]
    y = evaluate(gpu, tmp_path / "gpu", {"a": a, "b": b}, nodes, "--precision", precision)["y"]
    np.testing.assert_allclose(y, rounded(a) @ rounded(b), rtol=0, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_reductions_and_moves(gradc, gpu, tmp_path, dtype):
    s = Sampler(dtype)
    for shape in [(300, 3), (70, 100), (5, 1031), (3, 20_000)]:
        x = s.tensor(*shape)
        s.keep("sub", x, s.inner("amax", x, 1, True))
        s.keep("sum", x, 1)
        s.keep("argmax", x, 1)
    s.keep("sum", s.tensor(3001, 37), 0)
    s.keep("sum", s.tensor(9, 12, 50), [0, 2])
    s.keep("sum", s.tensor(300_007))
    s.keep("cumsum", s.tensor(7, 300), 1)
    s.keep("add", s.inner("permute", s.tensor(3, 70, 45), [0, 2, 1]), s.tensor(3, 45, 70))
    s.keep("cat", [s.tensor(33, 5), s.inner("flip", s.tensor(33, 8), [1])], 1)
    s.keep("index_select", s.tensor(50, 24), 0, s.indices(50, 300))
    s.keep("index_add", s.tensor(11, 24), 0, s.indices(11, 300), s.tensor(300, 24))
    s.keep("scatter_add", s.tensor(40, 7), 1, s.indices(7, 40, 30), s.tensor(40, 30))
    s.compare(gradc, gpu, tmp_path)


def test_iris_learns(gpu, tmp_path):
    report = call(sys.executable, EXAMPLES / "train_iris.py", gpu, tmp_path).stdout
    assert int(re.search(r"held-out accuracy: .* \((\d+) of 30\)", report)[1]) >= 28


def test_the_cnn_learns_noisy_patterns(gpu, tmp_path):
    random = np.random.default_rng(0)
    labels = np.arange(110) % 10
    images = random.integers(200, size=(10, 1, 28, 28))[labels] + random.integers(56, size=(110, 1, 28, 28))
    np.savez(tmp_path / "train.npz", x=images[10:].astype(np.float32), target=labels[10:])
    np.savez(tmp_path / "test.npz", x=images[:10].astype(np.float32))
    program, weights = tmp_path / "cnn", tmp_path / "weights.safetensors"
    call(gpu, "compile", EXAMPLES / "fashion/cnn.json", "--dim", "batch=10", "-o", program)
    call(program, "train", tmp_path / "train.npz", "--epochs", 4, "--save", weights)
    logits = result(program, "run", tmp_path / "test.npz", "--weights", weights)["logits"]
    assert np.argmax(logits, 1).tolist() == list(range(10))


# The deep networks take too long to compile and assemble.
@pytest.mark.parametrize("name", [name for name, graph in STANDARD.items() if len(graph["nodes"]) < 20])
def test_benchmark_kernels_do_not_spill(gradc, tmp_path, name):
    graph, ptx = save_graph(name, STANDARD[name], tmp_path), tmp_path / "kernels.ptx"
    call(gradc, "compile", graph, "--target", "cuda", "--emit", "ptx", "-o", ptx)
    for architecture in ARCHITECTURES:
        report = assemble(ptx, architecture, "--verbose")
        assert set(re.findall(r"(\d+) bytes spill stores", report)) == {"0"}, report
