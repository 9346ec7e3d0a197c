"""The examples do what the docs say."""

import gzip
import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from support.commands import EXAMPLES, call, result


def accuracy(*command):
    right, rows = re.search(r"held-out accuracy: .* \((\d+) of (\d+)\)", call(sys.executable, *command).stdout).groups()
    return int(right) / int(rows)


def test_iris(gradc):
    assert accuracy(EXAMPLES / "train_iris.py", gradc, ".") >= 0.93


def test_the_spring_follows_its_equation(gradc):
    output = call(sys.executable, EXAMPLES / "train_spring.py", gradc, ".").stdout
    assert float(re.search(r"largest error: (.*)", output)[1]) < 0.01


def test_the_echo_remembers_the_call_before(gradc):
    output = call(sys.executable, EXAMPLES / "train_echo.py", gradc, ".").stdout
    assert re.findall(r'"echo": \[\[(.*)]]', output)[1:] == ["3, 1, 4", "1, 5, 9", "2, 6, 5"]


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_fashion_learns_noisy_patterns(gradc, model):
    random = np.random.default_rng(0)
    patterns = random.integers(200, size=(10, 28, 28))
    for part, rows in [("train", 500), ("t10k", 50)]:
        labels = random.integers(10, size=rows)
        images = patterns[labels] + random.integers(56, size=(rows, 28, 28))
        for name, values in [("images-idx3", images), ("labels-idx1", labels)]:
            header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
            Path(f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + values.astype(np.uint8).tobytes()))
    assert accuracy(EXAMPLES / "train_fashion.py", gradc, ".", "--model", model, "--data", ".") == 1


def test_autodiff(gradc):
    assert result(gradc, "run", EXAMPLES / "autodiff.json", "x=[1, 2, 3]", "v=[1, 0, -1]") == {
        "total": 36,
        "gradient": [3, 12, 27],
        "hessian": [[6, 0, 0], [0, 12, 0], [0, 0, 18]],
        "hessian_times_v": [6, 0, -18],
        "jacobian": [[3, 0, 0], [3, 12, 0], [3, 12, 27]],
        "jacobian_times_v": [3, 3, -24],
        "gradient_of_one_factor": [1, 2, 3],
    }


def test_losses(gradc):
    scores, wanted = np.array([[2, 0, -1], [0.5, 1, 0]]), np.array([[1, 0, 0], [0, 1, 0]])
    probabilities = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    rows = -np.log((probabilities * wanted).sum(1))
    cosine = (scores * wanted).sum(1) / np.linalg.norm(scores, axis=1)
    expected = {
        "l1": abs(scores - wanted).mean(),
        "mse": np.square(scores - wanted).mean(),
        "nll": rows.mean(),
        "cross_entropy": rows.mean(),
        "weighted": np.average(rows, weights=[1, 2]),
        "each_row": rows,
        "cosine": (1 - cosine[0] + cosine[1]) / 2,
        "hinge": 0.5 / 6,
        "cross_entropy_gradient": (probabilities - wanted) / 2,
    }
    outputs = result(gradc, "run", EXAMPLES / "losses.json", f"scores={scores.tolist()}", "label=[0, 1]")
    assert outputs.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, rtol=1e-5, err_msg=name)
