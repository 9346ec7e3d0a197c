"""Shapes that reach each branch of the contraction's tiling, and attention by tiles, on the CPU and the simulated GPU."""

import numpy as np
import pytest
from support.commands import call, node
from support.programs import Program, declared, evaluate

GPU = ("--target", "cuda")


@pytest.fixture(params=[(), ("--cpu", "x86-64-v3"), GPU], ids=["native", "avx2", "gpu"])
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


def test_attention_by_tiles_matches_whole_scores(gradc, tmp_path, target):
    # The CPU keeps small scores whole. Neither length is a multiple of a tile.
    queries, keys = (37, 53) if target == GPU else (701, 757)
    data = normal(0, q=(2, 2, queries, 8), k=(2, 2, keys, 8), v=(2, 2, keys, 12), dy=(2, 2, queries, 12))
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
    assert f"2x2x{queries}x{keys}xf32" not in plan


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
