"""Sweeps the maths functions against the C library's long double ones. `pytest -s` prints the largest errors."""

import ctypes
import platform
import subprocess

import numpy as np
import pytest
from support.commands import node
from support.programs import evaluate

LIMIT = 4
SAMPLES = 8192
UNARY = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "tanh", "erf", "erfc", "sin", "cos", "sqrt"]
BINARY = {"pow": np.power, "atan2": np.arctan2, "fmod": np.fmod}
# This machine's own instructions, then AVX2 with FMA, then SSE2.
CPUS = [[], ["--cpu", "haswell"], ["--cpu", "x86-64"]] if platform.machine() == "x86_64" else [[]]


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    """Computes a function in long double. NumPy has all but erf and erfc."""
    library = tmp_path_factory.mktemp("maths") / "erf.so"
    loop = "void each_{0}(long double *x, int n) {{ while (n--) x[n] = {0}l(x[n]); }}\n"
    source = "#include <math.h>\n" + loop.format("erf") + loop.format("erfc")
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library, "-lm"], input=source.encode(), check=True)

    def compute(name, *operands):
        wide = [operand.astype(np.longdouble) for operand in operands]
        if not name.startswith("erf"):
            return (BINARY.get(name) or getattr(np, name))(*wide)
        ctypes.CDLL(library)[f"each_{name}"](ctypes.c_void_p(wide[0].ctypes.data), len(wide[0]))
        return wide[0]

    return compute


def arguments(dtype):
    """Every pair of special values, then any bit patterns, the ranges where functions bend, and the hard cases."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    special = [0, 0.5, 1, 1 - limits.epsneg, 1 + limits.eps, 2, 2.5, 3, 2 / limits.eps - 1, 1e10]
    special += [16367173 * 2.0**72, 6381956970095103 * 2.0**797]  # the floats nearest to a multiple of pi / 2
    special = np.array([*special, limits.smallest_subnormal, limits.tiny, limits.max, np.inf, np.nan], dtype)
    special = np.concatenate([special, -special])

    def spread():
        parts = [np.frombuffer(random.bytes(2 * SAMPLES * limits.bits // 8), dtype)]
        parts += [random.uniform(-end, end, SAMPLES) for end in (0.5, 2, 6, 28, 110, 750, 13_000, 2e8)]
        parts += [random.integers(0, end, SAMPLES) * np.arccos(np.longdouble(0)) for end in (8200, 7e7)]
        return np.concatenate([part.astype(dtype) for part in parts])

    bases = np.abs(spread())
    # Powers that nearly overflow or underflow need the most from the logarithm.
    exponents = (random.uniform(-1.2, 1.1, len(bases)) * np.log(limits.max) / np.log(bases)).astype(dtype)
    return (
        np.concatenate([np.repeat(special, len(special)), spread(), bases]),
        np.concatenate([np.tile(special, len(special)), spread(), exponents]),
    )


def errors_in_ulp(actual, expected):
    """A wrong sign of zero, or a wrong infinity or NaN, is an infinite error."""
    rounded = expected.astype(actual.dtype)
    errors = np.abs(actual - expected) / np.spacing(np.minimum(np.abs(rounded), np.finfo(actual.dtype).max * 0.75))
    errors[np.isnan(errors) | (np.signbit(actual) != np.signbit(rounded))] = np.inf
    errors[(np.isnan(actual) & np.isnan(rounded)) | (np.isinf(actual) & (actual == rounded))] = 0
    return errors


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@np.errstate(all="ignore")
def test_errors_stay_within_four_ulp(gradc, tmp_path, exact, dtype):
    x, y = arguments(dtype)
    nodes = [node(name, name, "x") for name in UNARY] + [node(name, name, "x", "y") for name in BINARY]
    expected = {name: exact(name, x) for name in UNARY} | {name: exact(name, x, y) for name in BINARY}
    for cpu in CPUS:
        for name, actual in evaluate(gradc, tmp_path / "sweep", {"x": x, "y": y}, nodes, *cpu).items():
            errors = errors_in_ulp(actual, expected[name])
            worst = errors.argmax()
            print(dtype, *cpu[1:], name, f"{errors[worst]:.2f}")
            assert errors[worst] <= (0 if name == "fmod" else LIMIT), (name, cpu, x[worst], y[worst], actual[worst])


@pytest.mark.parametrize(("dtype", "end"), [("float32", 12), ("float64", 37)])
def test_gelu_keeps_its_digits_in_the_tail(gradc, tmp_path, exact, dtype, end):
    x = np.linspace(-end, end, 20_000).astype(dtype)
    expected = x * exact("erfc", -x / np.sqrt(np.longdouble(2))) / 2
    actual = evaluate(gradc, tmp_path / "gelu", {"x": x}, [node("y", "gelu", "x")])["y"]
    # Rounding x to a neighbour moves the result by x^2 units.
    assert (errors_in_ulp(actual, expected) <= 8 + x**2 / 2).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_are_exact(gradc, tmp_path, dtype):
    pairs = [(x, y) for x in range(-20, 21) for y in range(25) if abs(x) ** y < 1 / np.finfo(dtype).eps]
    bases, exponents = np.array(pairs, dtype).T.copy()
    powers = evaluate(gradc, tmp_path / "pow", {"x": bases, "y": exponents}, [node("z", "pow", "x", "y")])["z"]
    assert powers.tolist() == [x**y for x, y in pairs]


@pytest.mark.parametrize("cpu", CPUS, ids=str)
def test_powers_of_two_and_ten_have_whole_logarithms(gradc, tmp_path, cpu):
    data, nodes, expected = {}, [], {}
    for dtype, bits, digits in (("float32", (-149, 128), (-37, 39)), ("float64", (-1074, 1024), (-307, 309))):
        whole = np.arange(*bits).astype(dtype)
        twos, tens = np.ldexp(np.ones_like(whole), np.arange(*bits)), [float(f"1e{n}") for n in range(*digits)]
        cases = {"exp2": (whole, twos), "log2": (twos, whole), "log10": (tens, range(*digits))}
        for op, (given, wanted) in cases.items():
            data[f"x_{op}_{dtype}"], expected[f"{op}_{dtype}"] = np.array(given, dtype), np.array(wanted, dtype)
            nodes.append(node(f"{op}_{dtype}", op, f"x_{op}_{dtype}"))
    for name, actual in evaluate(gradc, tmp_path / "whole", data, nodes, *cpu).items():
        np.testing.assert_array_equal(actual, expected[name], name)


def test_bits_do_not_depend_on_the_length_of_a_vector(gradc, tmp_path):
    values = np.float32([0.3, -7.25, 1e-41, 3e7, 88.5, 1.75, -0.001] * 37)
    lengths = [1, 2, 7, len(values)]
    nodes = [node(f"{name}{n}", name, f"x{n}") for name in UNARY for n in lengths]
    results = evaluate(gradc, tmp_path / "lengths", {f"x{n}": values[:n] for n in lengths}, nodes)
    for name in UNARY:
        for n in lengths:
            np.testing.assert_array_equal(results[f"{name}{n}"], np.resize(results[f"{name}7"], n), name)


@pytest.mark.parametrize("cpu", CPUS, ids=str)
@np.errstate(all="ignore")
def test_halves_round_to_nearest_even(gradc, tmp_path, cpu):
    upper = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16
    x = (upper | np.uint32([0, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view(np.float32)
    nodes = [node(dtype, "to", "x", dtype=dtype) for dtype in ("float16", "bfloat16")]
    results = evaluate(gradc, tmp_path / "halves", {"x": x}, nodes, *cpu)
    np.testing.assert_array_equal(results["float16"], x.astype(np.float16))
    unit = np.exp2(np.maximum(np.frexp(x)[1], -125) - 8.0)
    np.testing.assert_array_equal(results["bfloat16"], (np.rint(x / unit) * unit).astype(np.float32))


@pytest.mark.parametrize("cpu", CPUS, ids=str)
@np.errstate(all="ignore")
def test_widening_and_rounding_to_whole_numbers_are_exact(gradc, tmp_path, cpu):
    data = {"half": np.arange(1 << 16, dtype=np.uint16).view(np.float16)}
    nodes, expected = [node("wide", "to", "half", dtype="float32")], {"wide": data["half"].astype(np.float32)}
    for dtype in ("float32", "float64"):
        edge = 1 / np.finfo(dtype).eps
        data[dtype] = np.append(arguments(dtype)[0], [edge - 0.5, 0.5 - edge, edge + 1, 1.5, -1.5]).astype(dtype)
        for op in ("floor", "round"):
            nodes.append(node(f"{op}_{dtype}", op, dtype))
            expected[f"{op}_{dtype}"] = getattr(np, op)(data[dtype])
    for name, actual in evaluate(gradc, tmp_path / "whole", data, nodes, *cpu).items():
        assert errors_in_ulp(actual, expected[name]).max() == 0, name


@np.errstate(all="ignore")
def test_integer_edges_neither_trap_nor_differ_from_numpy(gradc, tmp_path):
    ops = {"bitwise_left_shift": np.left_shift, "bitwise_right_shift": np.right_shift, "maximum": np.maximum}
    ops |= {"lt": np.less, "fmod": np.fmod, "floor_divide": np.floor_divide}
    data, nodes, expected = {}, [], {}
    for dtype in ("int8", "uint8", "int16", "int32", "int64"):
        limits = np.iinfo(dtype)
        edges = np.array([limits.min, -1, 1, 2, 7, limits.bits - 1, limits.bits, limits.max]).astype(dtype)
        a, b = np.meshgrid(edges, edges[edges != 0])
        data |= {f"a_{dtype}": a, f"b_{dtype}": b}
        for op, function in ops.items():
            nodes.append(node(f"{op}_{dtype}", op, f"a_{dtype}", f"b_{dtype}"))
            expected[f"{op}_{dtype}"] = function(a, b)
    for name, actual in evaluate(gradc, tmp_path / "integers", data, nodes).items():
        np.testing.assert_array_equal(actual, expected[name], name, strict=True)


DERIVED = {f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]}
DERIVED |= {name: getattr(np, name) for name in ["tan", "sinh", "cosh"]}
DERIVED |= {"rsqrt": lambda x: 1 / np.sqrt(x), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
DERIVED |= {"logsigmoid": lambda x: -np.logaddexp(0, -x)}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@np.errstate(all="ignore")
def test_functions_built_from_others_stay_within_four_ulp(gradc, tmp_path, dtype):
    x, y = arguments(dtype)
    nodes = [node(name, name, "x") for name in DERIVED] + [node("hypot", "hypot", "x", "y")]
    wide = x.astype(np.longdouble)
    expected = {name: function(wide) for name, function in DERIVED.items()} | {"hypot": np.hypot(wide, y)}
    worst = {}
    for name, actual in evaluate(gradc, tmp_path / "sweep", {"x": x, "y": y}, nodes).items():
        errors = errors_in_ulp(actual, expected[name])
        print(dtype, name, f"{errors.max():.2f}")
        if errors.max() > LIMIT:
            worst[name] = errors.max(), x[errors.argmax()], actual[errors.argmax()]
    assert not worst
