"""A single op on float16 or bfloat16 is computed in float32, and rounded once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

RANDOM = np.random.default_rng(0)
# Squares of `x` and sums of `large` are beyond float16, and so is the product of `x` with itself.
X = np.float32(RANDOM.integers(32, 128, (2, 4, 4, 4)) * 4)
LARGE = X * 128
OPS = {
    "lrn": "LRN<size = 3>(x)",
    "mean": "Mean(large, large, large)",
    "sum": "Sum(large, large, opposite)",
    "log_sum": "ReduceLogSum<keepdims = 0>(large)",
    "gemm": "Gemm<alpha = 0.001>(matrix, matrix)",
    "unit": "LpNormalization<p = 1>(large)",
    "standard": "MeanVarianceNormalization<axes = [3]>(spread)",
    "hard_sigmoid": "HardSigmoid<alpha = 3.0, beta = -60000.0>(large)",
    "products": 'ScatterElements<reduction = "mul">(single, zeros, factors)',
    "inverse": "DFT<inverse = 1, axis = 1>(signal)",
    "rotated": "RotaryEmbedding(x, angles, angles)",
    "steps": 'RNN<hidden_size = 4, activations = ["Relu"]>(sequence, weights, weights, biases)',
}
CONSTANTS = {
    "opposite": -LARGE,
    "matrix": X.reshape(-1, 4)[:4],
    "spread": np.float32([[[[-61440, 61440, 61440, 61440]]]]),
    "single": np.float32([256]),
    "factors": np.float32([512, 2**-10]),
    "signal": LARGE[0, :, :, :1],
    "angles": np.full((2, 4, 2), 64, np.float32),
    "sequence": np.full((1, 1, 4), 128, np.float32),
    "weights": np.full((1, 4, 4), 160, np.float32),
    "biases": np.float32([[0] * 4 + [-49152] * 4]),
}


def results(models, code):
    """Each op's result, with its operands converted to the type `code`."""
    casts = "".join(f"{name} = Cast<to = {code}>(given_{name})\n" for name in ["x", "large", *CONSTANTS])
    nodes = "".join(f"own_{name} = {op}\n{name} = Cast<to = 1>(own_{name})\n" for name, op in OPS.items())
    inputs = {f"given_{name}": value for name, value in (CONSTANTS | {"x": X, "large": LARGE}).items()}
    declared = ", ".join(f"float{list(value.shape)} {name}" for name, value in inputs.items())
    outputs = ", ".join(f"float {name}" for name in OPS)
    models.write(f"({declared}) => ({outputs}) {{ {casts} {nodes} }}", opset=19, zeros=np.int64([0, 0]))
    return models.run(**inputs)


@pytest.mark.parametrize(("code", "precision"), [(10, 2**-11), (16, 2**-8)], ids=["float16", "bfloat16"])
def test_nothing_overflows_or_rounds_inside_an_op(models, code, precision):
    wanted, got = results(models, 1), results(models, code)
    for name in OPS:
        assert_allclose(got[name], wanted[name], rtol=precision, atol=2**-24, equal_nan=False, err_msg=name)


def test_results_keep_the_types_that_onnx_gives_them(models):
    models.write(
        """(float16[2,4] x, float[2,4] wide) => (float16 y, float mean, float power, float16 like) {
            y, mean = LayerNormalization(x, scale)
            power = Pow(wide, x)
            like = CastLike(wide, x)
        }""",
        scale=np.ones(4, np.float16),
    )
    got = models.run(x=np.full((2, 4), 2, np.float16), wide=np.full((2, 4), 1001, np.float32))
    assert (got["power"] == 1001**2).all() and (got["mean"] == 2).all()
