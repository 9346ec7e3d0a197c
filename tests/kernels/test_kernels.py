"""Shapes that reach each branch of the contraction, and the passes that only large graphs meet."""

import ctypes
from itertools import product

import numpy as np
import pytest
from support.commands import call, node, result, write_graph
from support.processors import INSTRUCTION_SETS, MULTIPLIES_IN_BF16
from support.programs import Program, declared, evaluate

GPU = ("--target", "cuda")


@pytest.fixture(params=[*(("--cpu", cpu) for cpu in INSTRUCTION_SETS.values()), GPU], ids=[*INSTRUCTION_SETS, "gpu"])
def target(request, monkeypatch):
    if request.param == GPU:
        monkeypatch.setenv("LD_LIBRARY_PATH", request.getfixturevalue("simulator")["LD_LIBRARY_PATH"])
    return request.param


def normal(seed, **shapes):
    numbers = np.random.default_rng(seed)
    return {name: numbers.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def assert_close(got, want, name):
    assert np.abs(got - want).max() <= 1e-5 * np.abs(want).max(), name


PRODUCTS = {
    "blocks_of_a_long_sum": ("mk,kn->mn", (131, 2311), (2311, 135)),
    "packed_by_transposing": ("mk,nk->mn", (133, 2309), (129, 2309)),
    "packed_by_copying": ("mk,kn->mn", (101, 203), (203, 450)),
    "both_transposed": ("km,nk->nm", (70, 37), (45, 70)),
    "several_summed_axes": ("mjk,knj->mn", (19, 21, 5), (5, 23, 21)),
    "several_free_axes": ("bakc,bnkd->bandc", (2, 3, 7, 2), (2, 5, 7, 17)),
    "rows_side_by_side": ("abc,b->ca", (200, 2, 256), (2,)),
    "odd_samples": ("bkm,bkn->mn", (7, 50, 100), (7, 50, 120)),
    "odd_rows": ("km,kn->mn", (1009, 40), (1009, 70)),
    "split_sum": ("km,kn->mn", (6000, 9), (6000, 5)),
}


def test_contractions(gradc, tmp_path, target):
    data = {}
    for seed, (name, (_, left, right)) in enumerate(PRODUCTS.items()):
        data |= normal(seed, **{name + "_a": left, name + "_b": right})
    nodes = [node(name, "einsum", equation, [name + "_a", name + "_b"]) for name, (equation, *_) in PRODUCTS.items()]
    results = evaluate(gradc, tmp_path / "products", data, nodes, *target)
    for name, (equation, *_) in PRODUCTS.items():
        operands = (data[name + side].astype(np.float64) for side in ("_a", "_b"))
        assert_close(results[name], np.einsum(equation, *operands, optimize=True), name)


def test_a_sum_over_samples_counts_each_once(gradc, tmp_path, cpu):
    """Sizes with many divisors, few and none, against results from tiny to large. Sums of ones are exact."""
    shapes = [(rows, *sides) for rows in (512, 568, 1006, 1009, 1155, 2 * 3001) for sides in ((133, 3), (100, 60))]
    shapes += [(samples, 1500, 30, 8) for samples in range(2, 12)]
    data, nodes = {}, []
    for number, (*summed, m, n) in enumerate(shapes):
        data |= {f"a{number}": np.ones((*summed, m), np.float32), f"b{number}": np.ones((*summed, n), np.float32)}
        letters = "bk"[: len(summed)]
        nodes.append(node(f"y{number}", "einsum", f"{letters}m,{letters}n->mn", [f"a{number}", f"b{number}"]))
        nodes.append(node(f"z{number}", "sum", f"a{number}", list(range(len(summed)))))
    results = evaluate(gradc, tmp_path / "samples", data, nodes, *cpu)
    for number, shape in enumerate(shapes):
        assert {*results[f"y{number}"].flat, *results[f"z{number}"].flat} == {np.prod(shape[:-2])}, shape


@pytest.mark.parametrize("sizes", [(2, 701, 757), (19, 241, 233)], ids=["long", "many"])
def test_attention_by_tiles_matches_whole_scores(gradc, tmp_path, target, sizes):
    # The CPU keeps small scores whole. Neither length is a multiple of a tile.
    heads, queries, keys = (2, 37, 53 if sizes[0] == 2 else 21) if target == GPU else sizes
    data = normal(
        0, q=(2, heads, queries, 8), k=(2, heads, keys, 8), v=(2, heads, keys, 12), dy=(2, heads, queries, 12)
    )
    data["mask"] = np.random.default_rng(1).random((2, 1, queries, keys)) < 0.7
    data["mask"][0, 0, 3] = False
    variants = {"causal": {"is_causal": True}, "masked": {"attn_mask": "mask", "dropout_p": 0.25}}
    nodes = []
    for name, options in variants.items():
        nodes.append(node(name, "scaled_dot_product_attention", "q", "k", "v", scale=0.3 + len(nodes) / 8, **options))
        nodes.append(node(f"_{name}", "mul", "dy", name))
        nodes.append(node([f"{name}_d{x}" for x in "qkv"], "grad", name, ["q", "k", "v"], f"_{name}"))

    tiled = evaluate(gradc, tmp_path / "tiled", data, nodes, *target)
    for name, whole in evaluate(gradc, tmp_path / "whole", data, nodes, "-O0").items():
        assert_close(tiled[name], whole, name)
    plan = call(gradc, "inspect", tmp_path / "tiled.json", "--stage", "plan", *target).stdout
    assert f"2x{heads}x{queries}x{keys}xf32" not in plan


@pytest.mark.parametrize(("queries", "keys"), [(531, 531), (300, 170), (257, 400)])
def test_causal_attention_by_bands_matches_its_mask(gradc, tmp_path, cpu, queries, keys):
    data = normal(0, q=(3, queries, 8), k=(3, keys, 8), v=(3, keys, 5)) | {"mask": np.tri(queries, keys, dtype=bool)}
    nodes = []
    for name, options in {"causal": {"is_causal": True}, "masked": {"attn_mask": "mask"}}.items():
        nodes.append(node(name, "scaled_dot_product_attention", "q", "k", "v", **options))
        nodes.append(node([f"{name}_d{x}" for x in "qkv"], "grad", name, ["q", "k", "v"], name))
    results = evaluate(gradc, tmp_path / "bands", data, nodes, *cpu)
    for part in ("", "_dq", "_dk", "_dv"):
        assert_close(results["causal" + part], results["masked" + part], part)


def test_topk_by_rounds_matches_a_sort(gradc, tmp_path, target):
    numbers = np.random.default_rng(0)
    ties = numbers.choice(np.float32([0, 1, 2, np.inf, -np.inf, np.nan]), (9, 56), p=[0.3] * 3 + [0.1 / 3] * 3)
    ties[0], ties[1, 3:] = np.nan, np.nan
    data = {"ties": ties, "ints": numbers.choice(np.int8([-128, 5, 127]), (3, 56)), **normal(0, plain=(2, 56))}
    nodes = []
    for name, largest in product(data, (True, False)):
        nodes.append(node([f"{name}{largest}", f"at_{name}{largest}"], "topk", name, 7, largest=largest))
        nodes.append(node(f"order_{name}{largest}", "argsort", name, -1, largest))
    results = evaluate(gradc, tmp_path / "topk", data, nodes, *target)
    for name, largest in product(data, (True, False)):
        order = results[f"order_{name}{largest}"][:, :7]
        np.testing.assert_array_equal(results[f"at_{name}{largest}"], order)
        np.testing.assert_array_equal(results[f"{name}{largest}"], np.take_along_axis(data[name], order, 1))


@pytest.mark.parametrize(("shape", "dim", "k"), [((3, 4201), 1, 9), ((2, 4100, 3), 1, 150), ((600, 2), 0, 600)])
def test_long_rows_sort_stably(gradc, tmp_path, cpu, shape, dim, k):
    numbers = np.random.default_rng(0)
    ties = numbers.integers(300, size=shape).astype(np.float32)
    ties[numbers.random(shape) < 0.002], ties[numbers.random(shape) < 0.001] = np.inf, np.nan
    hollow = np.where(numbers.random(shape) < 0.999, np.nan, ties)
    hollow[numbers.random(shape) < 0.001] = np.inf
    data = {"ties": ties, "hollow": hollow, "ints": numbers.choice(np.int8([-128, 127]), shape)}
    cases = [("ties", True), ("ties", False), ("hollow", False), ("ints", False)]
    nodes = [node([f"_{n}", f"at{n}"], "topk", name, k, dim, largest) for n, (name, largest) in enumerate(cases)]
    results = evaluate(gradc, tmp_path / "long", data, nodes, *cpu)
    for n, (name, largest) in enumerate(cases):
        ranks = np.nan_to_num(data[name].astype(np.float64), nan=2e9, posinf=1e9)
        order = np.argsort(-ranks if largest else ranks, dim, stable=True)
        np.testing.assert_array_equal(results[f"at{n}"], order.take(range(k), dim), name)


@pytest.mark.parametrize(("stride", "padding", "dilation", "groups"), [((6, 4), 0, 1, 1), ((7, 3), 2, 2, 2)])
def test_a_transposed_convolution_with_wide_strides(gradc, tmp_path, target, stride, padding, dilation, groups):
    data = normal(0, x=(2, 4, 3, 5), w=(4, 3, 6, 4))
    nodes = [node("y", "conv_transpose2d", "x", "w", None, stride, padding, 1, groups, dilation)]
    x, w = data["x"].reshape(2, groups, -1, 3, 5), data["w"].reshape(groups, -1, 3, 6, 4)
    wanted = np.zeros((2, 3 * groups, 2 * stride[0] + 5 * dilation + 2, 4 * stride[1] + 3 * dilation + 2))
    for i, j in product(range(6), range(4)):
        part = np.einsum("ngcxy,gcf->ngfxy", x, w[..., i, j]).reshape(2, -1, 3, 5)
        wanted[..., i * dilation :: stride[0], j * dilation :: stride[1]][..., :3, :5] += part
    wanted = wanted[..., padding : -padding or None, padding : -padding or None]
    assert_close(evaluate(gradc, tmp_path / "wide", data, nodes, *target)["y"], wanted, "y")


@pytest.mark.parametrize(("image", "stride", "padding"), [((1, 1), 1, 2), ((2, 3), 3, 2), ((5, 6), 1, 0)])
def test_convolutions_of_tiny_images(gradc, tmp_path, cpu, image, stride, padding):
    data = normal(0, x=(3, 6, *image), w=(7, 6, 5, 5))
    nodes = [node("y", "conv2d", "x", "w", None, stride, padding), node(["dx", "dw"], "grad", "y", ["x", "w"], "y")]
    results = evaluate(gradc, tmp_path / "tiny", data, nodes, *cpu)

    def windows(x):
        padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2)
        return np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (2, 3))[:, :, ::stride, ::stride]

    y = np.einsum("ncxyij,fcij->nfxy", windows(data["x"]), data["w"])
    pixels = windows(np.eye(np.prod(image)).reshape(*image, *image))
    assert_close(results["y"], y, "y")
    assert_close(results["dw"], np.einsum("ncxyij,nfxy->fcij", windows(data["x"]), y), "dw")
    assert_close(results["dx"], np.einsum("abxyij,fcij,nfxy->ncab", pixels, data["w"], y, optimize=True), "dx")


@pytest.mark.parametrize(("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
def test_padding_from_inside(gradc, tmp_path, target, mode, numpy_mode):
    widths = [(0, 0), (1, 0), (2, 3), (19, 2)]
    data = normal(0, x=(2, 3, 5, 37), dy=(2, 4, 10, 58))
    nodes = [node("y", "pad", "x", [19, 2, 2, 3, 1, 0], mode), node("dx", "grad", "y", "x", "dy")]
    results = evaluate(gradc, tmp_path / "pad", data, nodes, *target)
    np.testing.assert_array_equal(results["y"], np.pad(data["x"], widths, numpy_mode))
    sources = np.pad(np.arange(data["x"].size).reshape(data["x"].shape), widths, numpy_mode)
    assert_close(results["dx"].ravel(), np.bincount(sources.ravel(), data["dy"].ravel()), "dx")


def test_scatters_and_scans_along_each_axis(gradc, tmp_path, target):
    data = normal(0, x=(19, 23, 37), z=(19, 23, 37)) | {"i": np.random.default_rng(0).integers(19, size=(19, 23, 37))}
    ops = {"scatter": ["i", "z"], "scatter_add": ["i", "z"], "cumsum": []}
    nodes = [node(f"{op}{dim}", op, "x", dim, *rest) for op, rest in ops.items() for dim in range(3)]
    results = evaluate(gradc, tmp_path / "along", data, nodes, *target)
    for dim in range(3):
        places, replaced, added = list(np.indices(data["i"].shape)), data["x"].copy(), data["x"].copy()
        places[dim] = data["i"]
        np.put_along_axis(replaced, data["i"], data["z"], dim)
        np.add.at(added, tuple(places), data["z"])
        totals = data["x"].cumsum(dim, np.float64).astype(np.float32)
        for op, wanted in zip(ops, (replaced, added, totals), strict=True):
            np.testing.assert_array_equal(results[f"{op}{dim}"], wanted, f"{op} along {dim}")


def test_a_transposed_convolution_multiplies_no_zeros_for_its_weight(gradc, tmp_path, cpu):
    data = normal(0, x=(3, 8, 5, 6), w=(8, 7, 2, 2), dy=(3, 7, 10, 12))
    nodes = [node("_y", "conv_transpose2d", "x", "w", stride=2), node("dw", "grad", "_y", "w", "dy")]
    wanted = np.einsum("ncxy,nfxiyj->cfij", data["x"], data["dy"].reshape(3, 7, 5, 2, 6, 2))
    assert_close(evaluate(gradc, tmp_path / "up", data, nodes, *cpu)["dw"], wanted, "dw")
    assert "over 90 " in call(gradc, "inspect", tmp_path / "up.json").stdout


def test_rows_side_by_side_and_pieces_of_one_shape(gradc, tmp_path, target):
    data = normal(0, x=(3, 20, 28, 21), w=(20, 1, 3, 3), m=(35, 203), v=(203,))
    nodes = [
        node("y", "conv2d", "x", "w", padding=1, groups=20),
        node(["dx", "dw"], "grad", "y", ["x", "w"], "y"),
        node("product", "matmul", "m", "v"),
        node(["_a", "_b", "_c"], "chunk", "x", 3, -1),
        node("_gated", "addcmul", "_a", "_b", "_c"),
        node("joined", "cat", ["_gated", "_c", "_gated"], 1),
        node("dgated", "grad", "_gated", "x", "_a"),
    ]
    results = evaluate(gradc, tmp_path / "fast", data, nodes, *target)
    for name, plain in evaluate(gradc, tmp_path / "plain", data, nodes, "-O0").items():
        assert_close(results[name], plain, name)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(data["x"], [(0, 0)] * 2 + [(1, 1)] * 2), (3, 3), (2, 3))
    assert_close(results["y"], np.einsum("ncxyij,cij->ncxy", windows, data["w"][:, 0]), "y")
    assert_close(results["dw"][:, 0], np.einsum("ncxyij,ncxy->cij", windows, results["y"].astype(np.float64)), "dw")
    assert_close(results["product"], data["m"] @ data["v"], "product")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_groups_of_short_rows(gradc, tmp_path, target, dtype):
    shapes = {"a": (37, 70), "b": (3, 21, 33), "c": (2, 500), "d": (131, 19), "e": (5, 6, 16)}
    data = {name: x.astype(dtype) for name, x in normal(0, **shapes).items()}
    ops = {"soft": ("softmax", -1), "first": ("argmax", -1), "spread": ("var", -1)}
    nodes = [node(f"{name}_{x}", op, x, dim) for name, (op, dim) in ops.items() for x in data]
    results = evaluate(gradc, tmp_path / "rows", data, nodes, *target)
    for name, x in data.items():
        assert_close(results[f"soft_{name}"], np.exp(x) / np.exp(x).sum(-1, keepdims=True), name)
        assert_close(results[f"spread_{name}"], x.var(-1, ddof=1), name)
        assert (results[f"first_{name}"] == x.argmax(-1)).all()


def test_steps_on_many_samples_match_unoptimised_ones(gradc, tmp_path, cpu):
    """Large enough that gradients are summed by halves, the table is kept in halves, and results overwrite operands."""
    nodes = [
        node("table", "nn.Embedding", "words", num_embeddings=300, embedding_dim=72),
        node("other", "embedding", "others", "table.weight"),
        node("left", "mean", "table", 1),
        node("right", "mean", "other", 1),
        node("x", "add", "left", "right"),
        node("norm", "nn.LayerNorm", "x", normalized_shape=[72]),
        node("up", "nn.Linear", "norm", in_features=72, out_features=128),
        node("active", "gelu", "up"),
        node("pictures", "reshape", "active", [512, 8, 4, 4]),
        node("conv", "nn.Conv2d", "pictures", in_channels=8, out_channels=20, kernel_size=3, padding=1),
        node("even", "nn.BatchNorm2d", "conv", num_features=20),
        node("pooled", "max_pool2d", "even", 2),
        node("flat", "flatten", "pooled", 1),
        node("logits", "nn.Linear", "flat", in_features=80, out_features=5),
        node("loss", "cross_entropy", "logits", "target"),
    ]
    numbers = np.random.default_rng(0)
    data = {name: numbers.integers(300, size=(512, 3)) for name in ("words", "others")}
    data["target"] = numbers.integers(5, size=512)
    np.savez(tmp_path / "data.npz", **data)
    graph = {"inputs": declared(data), "nodes": nodes, "loss": "loss", "optimizer": {"name": "SGD", "lr": 0.5}}

    def trained(*options):
        path = write_graph(tmp_path / "model.json", **graph)
        result(gradc, "train", path, tmp_path / "data.npz", "--epochs", 2, "--save", tmp_path / "state.npz", *options)
        return dict(np.load(tmp_path / "state.npz"))

    state, alone = trained(*cpu, "--threads", 3), trained(*cpu, "--threads", 1)
    for name, plain in trained("-O0").items():
        np.testing.assert_allclose(state[name], plain, atol=1e-5, err_msg=name)
        np.testing.assert_array_equal(state[name], alone[name], name)


def test_lookups_in_a_scalar_parameter(gradc, tmp_path):
    data = {"w": np.float32(1.5), "picks": np.array([2, 0, 2, 1])}
    graph = {
        "inputs": declared({"picks": data["picks"]}),
        "parameters": {"w": {"shape": [], "value": 0}},
        "nodes": [
            node("_all", "expand", "w", [3, 5]),
            node("_rows", "index_select", "_all", 0, "picks"),
            node("y", "sum", "_rows"),
        ],
        "outputs": ["y"],
    }
    assert Program(gradc, tmp_path / "scalar", graph)(data)["y"] == 30


def test_offsets_past_two_to_the_31(gradc, tmp_path):
    rows, width = 2**15 + 1, 2**16
    data = {"x": np.arange(rows).astype(np.int8)[:, None], "picks": np.array([0, 77, rows - 1])}
    nodes = [
        node("wide", "expand", "x", [rows, width // 2]),
        node("stored", "cat", ["wide", "wide"], 1),
        node("picked", "index_select", "stored", 0, "picks"),
        node("y", "amin", "picked", 1),
    ]
    data["x"][-1] = 42
    program = Program(gradc, tmp_path / "huge", {"inputs": declared(data), "nodes": nodes, "outputs": ["y"]})
    assert program(data)["y"].tolist() == [0, 77, 42]


def assert_rounded_to_bfloat16(result, exact, name):
    """Each factor keeps eight bits, where the processor has the instructions, and otherwise all of them."""
    error = np.linalg.norm(result - exact) / np.linalg.norm(exact)
    assert 2**-12 < error < 2**-7 if MULTIPLIES_IN_BF16 else error < 2**-18, (name, error)


def test_contractions_in_bfloat16(gradc, tmp_path):
    shapes = {
        "a": (70, 2630),
        "b": (2630, 83),
        "at": (2630, 70),
        "bt": (83, 2630),
        "x": (4, 9, 8, 18),
        "w": (20, 3, 3, 18),
    }
    data = normal(0, **shapes)
    products = {"plain": ("mk,kn->mn", "a", "b"), "transposed": ("km,nk->mn", "at", "bt")}
    nodes = [node(name, "einsum", equation, operands) for name, (equation, *operands) in products.items()]
    # Pairs are taken along the sum's fastest axis, so channels are last.
    nodes += [node(f"_{name}", "permute", name, [0, 3, 1, 2]) for name in "xw"]
    nodes += [node("image", "conv2d", "_x", "_w"), node(["dx", "dw"], "grad", "image", ["x", "w"], "image")]
    rounded = evaluate(gradc, tmp_path / "rounded", data, nodes, "--precision", "bf16")
    for name, exact in evaluate(gradc, tmp_path / "exact", data, nodes).items():
        assert_rounded_to_bfloat16(rounded[name], exact, name)


def test_weights_kept_in_bfloat16(gradc, tmp_path):
    data = normal(0, x=(40, 130), row=(130,), w=(192, 130))
    graph = {
        "inputs": declared({"x": data["x"], "row": data["row"]}),
        "parameters": {"w": {"shape": [192, 130], "value": 0}},
        "nodes": [node("y", "linear", "x", "w"), node("z", "linear", "row", "w")],
        "outputs": ["y", "z"],
    }
    results = Program(gradc, tmp_path / "rounded", graph, "--precision", "bf16")(data)
    for name, exact in {"y": data["x"] @ data["w"].T, "z": data["w"] @ data["row"]}.items():
        assert_rounded_to_bfloat16(results[name], exact, name)


def test_what_is_derived_from_weights_follows_them(gradc, tmp_path):
    graph = {
        "inputs": {"x": {"shape": []}},
        "parameters": {"w": {"shape": [], "value": 4}},
        "nodes": [node("root", "sqrt", "w"), node("y", "mul", "root", "x"), node("loss", "mul", "w", "x")],
        "outputs": ["y"],
        "loss": "loss",
        "optimizer": {"name": "SGD", "lr": 1},
    }
    call(gradc, "compile", write_graph(tmp_path / "m.json", **graph), "--emit", "shared", "-o", tmp_path / "libm.so")
    library, model = ctypes.CDLL(tmp_path / "libm.so"), ctypes.c_void_p()
    assert library.m_create(ctypes.byref(model)) == 0

    def run(entry, x):
        result = ctypes.c_float()
        assert entry(model, ctypes.byref(ctypes.c_float(x)), ctypes.byref(result)) == 0
        return result.value

    assert [run(library.m_forward, 1), run(library.m_forward, 2)] == [2, 4]
    run(library.m_train_step, -5)
    assert run(library.m_forward, 1) == 3
    assert library.m_set_state(model, b"w", ctypes.byref(ctypes.c_float(25)), ctypes.c_int64(4)) == 0
    assert run(library.m_forward, 1) == 5
    assert library.m_reset(model, ctypes.c_uint64(0)) == 0
    assert run(library.m_forward, 1) == 2
    library.m_destroy(model)


def test_a_large_transpose_is_turned_in_registers(gradc, tmp_path, cpu):
    data = normal(0, x=(3, 200, 150))
    turned = evaluate(gradc, tmp_path / "transposed", data, [node("y", "transpose", "x", 1, 2)], *cpu)["y"]
    np.testing.assert_array_equal(turned, data["x"].swapaxes(1, 2))
    assert "shufflevector" in call(gradc, "inspect", tmp_path / "transposed.json", "--stage", "loops").stdout


def test_a_long_run_of_kernels(gradc, tmp_path):
    """It is called from a table, with inputs, outputs, state, constants, a check and threads among its buffers."""
    data = normal(0, x=(40, 96), w=(96, 96))
    data["w"] = np.linalg.qr(data["w"])[0].astype(np.float32)
    data["order"] = np.random.default_rng(0).permutation(40)
    shift = np.arange(96) / 128
    nodes = [node("shift", "tensor", shift.tolist()), node("y0", "index_select", "x", 0, "order")]
    values = [data["x"][data["order"]].astype(np.float64)]
    for step in range(1, 301):
        nodes.append(node(f"y{step}", "linear", f"y{step - 1}", "w", "shift"))
        values.append(values[-1] @ data["w"].T + shift)
    graph = {
        "inputs": declared({"x": data["x"], "order": data["order"]}),
        "parameters": {"w": {"shape": [96, 96], "value": 0}},
        "nodes": nodes,
        "outputs": ["y1", "y150", "y300"],
    }
    program = Program(gradc, tmp_path / "chain", graph)
    assert "@gradc_parallel_table(%" in call(gradc, "inspect", tmp_path / "chain.json", "--stage", "loops").stdout
    for name, got in program(data).items():
        exact = values[int(name[1:])]
        assert np.linalg.norm(got - exact) < 1e-5 * np.linalg.norm(exact), name
    assert len(result(program.path, "bench", "--profile")["kernels"]) > 300
    np.savez(tmp_path / "bad.npz", x=data["x"], order=data["order"] + 1)
    assert "node 'y0'" in call(program.path, "run", tmp_path / "bad.npz", status=1).stderr
