"""Random ops and inits: their distributions, and what decides their numbers. Bounds are about five standard errors."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.recipe import Program
from support.runner import Runner

COUNT = 40_000


def graph(program, **keys):
    parsed = Program(program, {})
    return {"dims": {"n": COUNT}, "nodes": parsed.nodes, "outputs": parsed.outputs, **keys}


def normal_below(x):
    return np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def assert_uniform(probabilities):
    """Kolmogorov and Smirnov's test."""
    ordered = np.sort(probabilities.ravel().astype(np.float64))
    assert np.abs(ordered - np.linspace(0, 1, ordered.size)).max() < 2.7 / math.sqrt(ordered.size)


def assert_shares(classes, shares):
    assert_allclose(np.bincount(classes.ravel().astype(int)) / classes.size, shares, atol=2.5 / math.sqrt(classes.size))


@pytest.fixture(scope="module")
def drawn(gradc, tmp_path_factory):
    program = """
        single = rand(n)
        other = rand(n)
        double = rand(n, dtype=float64)
        brain = rand(n, dtype=bfloat16)
        gauss = randn(n)
        gauss64 = randn_like(double)
        shifted = normal(3.0, 0.5, [n])
        spread = normal(3.0, single + 1)
        dice = randint(-2, 1, [n], dtype=int8)
        huge = randint(4611686018427387904, [n])
        order = randperm(50)
        coins = bernoulli(single)
        _weights = expand(tensor([1.0, 0.0, 3.0]), [n, 3])
        repeated = multinomial(_weights, 2, True)
        distinct = multinomial(_weights, 2)
        hard = gumbel_softmax(log(_weights), hard=True)
        dropped = dropout(ones(n), 0.2)
        gone = dropout(ones(4), 1.0)
        channels = dropout2d(ones(100, 40, 2, 2), 0.5)
        alpha = alpha_dropout(gauss, 0.3, True)
        slopes = rrelu(full([n], -1.0), training=True)
    """
    return Runner(gradc, tmp_path_factory.mktemp("drawn")).results(graph(program), {})


def test_uniform(drawn):
    for name in ("single", "double", "brain"):
        assert_uniform(drawn[name])
        assert 0 <= drawn[name].min() <= drawn[name].max() < 1
    assert len(np.unique(drawn["double"])) == COUNT
    assert_uniform((-drawn["slopes"] - 1 / 8) / (1 / 3 - 1 / 8))


def test_normal(drawn):
    spread = (drawn["spread"] - 3) / (drawn["single"] + 1)
    for standard in (drawn["gauss"], drawn["gauss64"], (drawn["shifted"] - 3) / 0.5, spread):
        assert_uniform(normal_below(standard))


def test_nodes_and_neighbours_are_independent(drawn):
    correlations = np.corrcoef([drawn["single"], drawn["other"], np.roll(drawn["single"], 1), drawn["gauss"]])
    assert_allclose(correlations, np.eye(4), atol=5 / math.sqrt(COUNT))


def test_whole_numbers(drawn):
    assert_shares(drawn["dice"] + 2, [1 / 3] * 3)
    assert_uniform(drawn["huge"] / 2**62)
    assert sorted(drawn["order"]) == list(range(50)) != list(drawn["order"])


def test_weighted_draws(drawn):
    assert_shares(drawn["coins"][drawn["single"] < 0.5], [0.75, 0.25])
    for classes in (drawn["repeated"], drawn["distinct"][:, 0], drawn["hard"].argmax(1)):
        assert_shares(classes, [0.25, 0, 0.75])
    assert (drawn["distinct"].sum(1) == 2).all()
    assert set(drawn["hard"].ravel()) == {0, 1}


def test_dropout(drawn):
    assert set(drawn["dropped"]) == {0, 1.25}
    assert_shares(drawn["dropped"], [0.2, 0.8])
    assert not drawn["gone"].any()
    assert (drawn["channels"] == drawn["channels"][..., :1, :1]).all()
    assert_shares(drawn["channels"][..., 0, 0] / 2, [0.5, 0.5])
    assert_allclose([drawn["alpha"].mean(), drawn["alpha"].std()], [0, 1], atol=0.03)


def test_what_decides_the_numbers(gradc, tmp_path):
    runner, file = Runner(gradc, tmp_path), graph("y = rand(n)")
    first = runner.results(file, {}, "--threads", 1, "--save", "state.safetensors")["y"]
    assert_array_equal(runner.results(file, {}, "--threads", 3)["y"], first)
    assert (runner.results(file, {}, "--seed", 1)["y"] != first).mean() > 0.99
    assert (runner.results(file, {}, "--resume", "state.safetensors")["y"] != first).mean() > 0.99
    # Neither another node nor the shape and its layout matter.
    grown = runner.results(graph("z = rand(n); y = rand(200, 200); flipped = t(y)"), {})
    assert_array_equal(grown["flipped"].T.ravel(), first)


def test_inits(gradc, tmp_path):
    filters = [60, 40, 2, 2]
    inits = {
        "xavier": (filters, {"name": "xavier_uniform", "gain": 2}),
        "xavier_normal": (filters, "xavier_normal_"),
        "kaiming": (filters, {"name": "kaiming_uniform", "a": 1}),
        "kaiming_normal": (filters, {"name": "kaiming_normal", "mode": "fan_out", "nonlinearity": "tanh"}),
        "cut": (filters, {"name": "trunc_normal", "mean": 1, "std": 2}),
        "tail": (filters, {"name": "trunc_normal", "a": 9, "b": "inf"}),
        "square": ([24, 24], {"name": "orthogonal", "gain": 2}),
        "tall": ([9, 2, 2], "orthogonal"),
        "sparse": ([10, 7], {"name": "sparse", "sparsity": 0.25}),
        "eye": ([2, 3], "eye"),
        "dirac": ([4, 3, 3], {"name": "dirac", "groups": 2}),
    }
    program = """
        _conv = nn.Conv1d(ones(40, 4), in_channels=40, out_channels=600, kernel_size=4)
        _rows = nn.Embedding(arange(2), num_embeddings=50, embedding_dim=50, padding_idx=-1)
    """
    outputs = [*inits, "_conv.weight", "_conv.bias", "_rows.weight"]
    parameters = {name: {"shape": shape, "init": init} for name, (shape, init) in inits.items()}
    got = Runner(gradc, tmp_path).results(graph(program, parameters=parameters, outputs=outputs), {})

    bounds = {
        "xavier": 2 * (6 / 400) ** 0.5,
        "kaiming": (3 / 160) ** 0.5,
        "_conv.weight": 160**-0.5,
        "_conv.bias": 160**-0.5,
    }
    for name, bound in bounds.items():
        assert_uniform(got[name] / bound / 2 + 0.5)
    assert_uniform(normal_below(got["xavier_normal"] / (2 / 400) ** 0.5))
    assert_uniform(normal_below(got["kaiming_normal"] / (5 / 3 / 240**0.5)))
    assert_uniform(normal_below(got["_rows.weight"][:-1]))
    assert not got["_rows.weight"][-1].any()
    low, high = normal_below(np.array([-1.5, 0.5]))
    assert_uniform((normal_below((got["cut"] - 1) / 2) - low) / (high - low))
    assert_uniform(normal_below(-got["tail"].astype(np.float64)) / normal_below(np.float64(-9)))
    assert_allclose(got["square"] @ got["square"].T, 4 * np.eye(24), atol=1e-5)
    assert_allclose(got["tall"].reshape(9, 4).T @ got["tall"].reshape(9, 4), np.eye(4), atol=1e-6)
    assert_array_equal((got["sparse"] == 0).sum(0), [3] * 7)
    assert_array_equal(got["eye"], np.eye(2, 3))
    assert np.argwhere(got["dirac"]).tolist() == [[0, 0, 1], [1, 1, 1], [2, 0, 1], [3, 1, 1]]
