"""Every gradient rule, and the derivative of each, against finite differences in float64."""

import re

import numpy as np
import pytest
from support.recipe import TESTS, Case, given
from support.runner import Runner

# x is float64[3, 4], between 0.1 and 0.9, and far from any tie. _y is another function of it, and _s has both signs.
PRELUDE = """
    _y = flip(x, [0, 1]) * 1.3
    _s = x - 0.52
    _rows = tensor([2, 0, 2])
    _places = tensor([[0, 3, 3, 1], [2, 2, 0, 1], [1, 1, 1, 0]])
    _image = reshape(x, [1, 2, 2, 3])
"""
POINTWISE = {
    "Neg": ["neg(x)"],
    "Abs": ["abs(_s)"],
    "Floor": ["floor(x * 3) * x"],
    "Round": ["round(x * 3) * x"],
    **{name: [f"{name.lower()}(x)"] for name in ["Sqrt", "Exp", "Expm1", "Log", "Log1p", "Tanh", "Erf", "Erfc"]},
    **{name: [f"{name.lower()}(x)"] for name in ["Exp2", "Log2", "Log10"]},
    **{name: [f"{name.lower()}(_s)"] for name in ["Sin", "Cos", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Atanh"]},
    **{name: [f"{name.lower()}(_s)"] for name in ["Relu", "Sigmoid", "Softplus", "Gelu"]},
    **{name: [f"{name.lower()}(x, _y)"] for name in ["Add", "Sub", "Mul", "Pow", "Atan2", "Hypot", "LogAddExp"]},
    "Div": ["x / (_y + 1)"],
    "Acosh": ["acosh(x + 1)"],
    "Rem": ["fmod(x * 3, _y)"],
    "CopySign": ["copysign(_s, _y - 0.5)"],
    "Max": ["maximum(x, _y)"],
    "Min": ["minimum(x, _y)"],
    "Select": ["where(gt(_s, 0), x, _y)"],
    "Cast": ["clone(x)"],
    # Finite differences see through detach, so these are written to have their true derivatives.
    "Detach": ["x * detach(floor(x * 3))"],
    "Surrogate": ["surrogate(x * x, exp(log(x) * 2))"],
}
VIEWS = {
    "Broadcast": ["unsqueeze(x, 1) * x"],
    "Reshape": ["reshape(x, [2, 6]) * arange(6)"],
    "Transpose": ["permute(_image, [3, 1, 0, 2]) * arange(2)"],
    "Slice": ["slice(x, 1, 1, 4, 2) * slice(flip(x, [1]), 1, 0, 2)"],
    "Pad": ["pad(x, [2, -1, 0, 1], value=1) * arange(5)"],
    "Window": ["unfold(_image, 2, 1, 1)", "avg_pool1d(x, 1, 3)", "avg_pool1d(repeat(x, [1, 5]), 18, 1)"],
    "Concat": ["cat([x, _y], 1) * arange(8)"],
    "Gather": ["index(x, [_rows, None])", "index(_image, [None, remainder(_rows, 2), None, _rows])"],
    "Scatter": [
        "index_copy(x, 0, tensor([2, 0]), narrow(_y, 0, 0, 2))",
        *(f"scatter_reduce(x, 1, _places, _y, '{how}')" for how in ["sum", "prod", "amax", "amin"]),
        "scatter_reduce(x, 1, _places, _y - _y * 2, 'prod', include_self=False)",
    ],
}
ROWS = {
    "Reduce": ["sum(x, 1)", "prod(_image, [1, 3])", "amax(x, 0)", "amin(x)"],
    "Scan": ["cumsum(x, 1)", "cumprod(flatten(x + 0.5), 0)", "cummax(x, 1)[0]", "cummin(x, 0)[0]"],
    "Contract": ["matmul(x, t(_y))", "einsum('ij,ij,ik->jk', x, _y, _s)"],
    "Norm": ["norm(x, 2, 1)"],
    "Softmax": ["softmax(x * 3, 0)"],
    "LogSoftmax": ["log_softmax(x, 1)"],
    "LogSumExp": ["logsumexp(x, 1)"],
    "CrossEntropy": ["cross_entropy(x, _rows, reduction='none')"],
    "Standardize": ["layer_norm(x, [4], eps=0.01)"],
    "Extreme": ["max(x, 1)[0]", "max_pool2d(_image, 2, 1)"],
    "Convolve": [
        "conv2d(_image, reshape(_s, [1, 2, 3, 2]), None, [1, 2], 2, [1, 2])",
        "conv_transpose1d(x, reshape(_s, [3, 2, 2]), None, 2, 1, 1, 3)",
    ],
}
GROUPS = {"pointwise": POINTWISE, "views": VIEWS, "rows": ROWS}
STEP = 1e-6


def statement(name, expression):
    """`[0]` picks the values from an op that also gives positions."""
    return f"{name}, _{name} = {expression[:-3]}" if expression.endswith("[0]") else f"{name} = {expression}"


def test_every_rule_is_listed():
    rules = set(re.findall(r"Gradients rule\((\w+)Op", (TESTS.parent / "passes/autodiff/rules.cpp").read_text()))
    # Only integers are checked, and they have no gradient. Normal's rule is part of Gelu's second derivative.
    assert rules - {"Check", "Normal"} == {name for group in GROUPS.values() for name in group}


@pytest.mark.parametrize("group", GROUPS)
def test_rules_match_finite_differences(gradc, tmp_path, group):
    lines = [statement(f"{rule}{i}", text) for rule, texts in GROUPS[group].items() for i, text in enumerate(texts)]
    source = np.random.default_rng(1)
    x = source.permutation(np.linspace(0.1, 0.9, 12) + source.uniform(-0.01, 0.01, 12)).reshape(3, 4)
    graph = Case(group, PRELUDE + "\n".join(lines), x=given(x.tolist(), "float64"), wrt="x", order=2).graph

    def results(at):
        return Runner(gradc, tmp_path).results(graph, {"x": at.tolist()})

    exact = results(x)
    differentiated = [name for name in exact if f"d {name} / d x" in exact]
    assert len(differentiated) == 2 * len(lines)
    for direction in source.normal(size=(3, *x.shape)):
        ahead, behind = results(x + STEP * direction), results(x - STEP * direction)
        slopes = {name: np.sum(np.sin(ahead[name]) - np.sin(behind[name])) / (2 * STEP) for name in differentiated}
        gradients = {name: np.sum(exact[f"d {name} / d x"] * direction) for name in differentiated}
        assert gradients == pytest.approx(slopes, rel=1e-6, abs=1e-7)
