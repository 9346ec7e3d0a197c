"""--loss, --optimizer, --freeze and --tied."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from support.commands import IRIS, call

RANDOM = np.random.default_rng(0)
X, W, B = (RANDOM.standard_normal(shape, np.float32) for shape in [(4, 3), (3, 3), 3])
CLASSES = np.array([0, 2, 1, 2])
LINEAR = {"fc.weight": W, "fc.bias": B}
CLASSIFIER = """(float[4,3] x) => (float logits, float chances) {
    logits = Gemm<transB = 1>(x, "fc.weight", "fc.bias")
    chances = Softmax(logits)
}"""


def logit_gradient(logits):
    return (np.exp(logits) / np.exp(logits).sum(-1, keepdims=True) - np.eye(3)[CLASSES]) / 4


def trained(models, *options):
    """The names of the initializers that get gradients."""
    got = models.run("--loss", "mse_loss", "--entry", "gradients", *options, x=X, target=X)
    return {name.removesuffix(".grad") for name in got} - {"loss"}


def test_a_step_follows_the_gradient(models):
    models.write(CLASSIFIER, **LINEAR)
    np.savez("rows.npz", x=X, target=CLASSES)
    options = ["--loss", "cross_entropy:logits", "--optimizer", '{"name": "SGD", "lr": 0.5}', "--freeze", "*.bias"]
    call(models.gradc, "train", "m.onnx", *options, "rows.npz", "--save", "tuned.safetensors")
    state = load_file("tuned.safetensors")
    assert_allclose(state["fc.weight"], W - 0.5 * logit_gradient(X @ W.T + B).T @ X, atol=1e-6)
    assert_array_equal(state["fc.bias"], B)
    got = models.run("--weights", "tuned.safetensors", x=X)
    assert_allclose(got["logits"], X @ state["fc.weight"].T + B, atol=1e-6)


def test_classes_may_come_last(models):
    models.write("(float[1,4,3] x) => (float y) { y = Add(x, b) }", b=B)
    loss = '{"name": "cross_entropy", "class_dim": -1, "target": "next", "reduction": "sum"}'
    got = models.run("--loss", loss, "--optimizer", "adam", "--entry", "gradients", x=X, next=CLASSES)
    assert_allclose(got["b.grad"], 4 * logit_gradient(X + B).sum(0), atol=1e-6)


def test_the_model_may_compute_its_own_loss(models):
    models.write("(float[4,3] x) => (float y) { y = Add(x, b)  total = ReduceSumSquare<keepdims = 0>(y) }", b=B)
    got = models.run("--loss", "total", "--entry", "gradients", x=X)
    assert_allclose(got["total"], ((X + B) ** 2).sum(), rtol=1e-6)
    assert_allclose(got["b.grad"], 2 * (X + B).sum(0), atol=1e-5)


def test_fixed_values_are_not_trained(models):
    vectors = dict.fromkeys(["scale", "shift", "mean", "variance", "val_1", "offset"], np.abs(B))
    model = models.write(
        """(float[4,3] x) => (float y) {
            a = BatchNormalization(x, scale, shift, mean, variance)
            b = MatMul(a, val_0)
            c = Mul(b, val_1)
            d = Add(c, offset)
            e = Div(d, two)
            y = Clip(e, low)
        }""",
        **vectors,
        val_0=W,
        two=np.array(2, np.float32),
        low=np.float32([-9]),
    )
    assert trained(models) == {"scale", "shift", "val_0", "offset"}

    kinds = {"scale": "PARAMETER", "shift": "PARAMETER", "two": "PARAMETER", "gain": "PARAMETER", "offset": "BUFFER"}
    signature = "".join(f"p_{name}: {kind} target='{name}'\n" for name, kind in kinds.items())
    model.graph.metadata_props.add(key="pkg.torch.export.ExportedProgram.graph_signature", value=signature)
    for name, sources in {"val_0": ["offset"], "val_1": ["gain", "val_7"]}.items():
        value = model.graph.value_info.add(name=name)
        value.metadata_props.add(key="pkg.onnxscript.optimizer.folded_from", value=str(sources))
    onnx.save(model, "m.onnx")
    assert trained(models) == {"scale", "shift", "val_1", "two"}

    model.graph.value_info[-1].metadata_props[0].value = "['scale']"
    onnx.save(model, "m.onnx")
    assert "has folded 'scale' into 'val_1' and kept both" in models.refusal("--loss", "mse_loss")


def test_sharing_must_be_meant(models):
    models.write(
        """(float[4,3] x) => (float y) {
            a = MatMul(x, w)  same = Identity(w)  turned = Transpose(same)  b = MatMul(a, turned)  y = Add(b, bias)
        }""",
        w=W,
        bias=B,
    )
    assert "separate layers share an initializer:\n  'w', in 'a' and 'b'" in models.refusal("--loss", "mse_loss")
    assert trained(models, "--freeze", "w") == {"bias"}
    got = models.run("--loss", "mse_loss", "--tied", "w", "--entry", "gradients", x=X, target=X)
    slope = (X @ W @ W.T + B - X) / 6
    assert_allclose(got["w.grad"], X.T @ slope @ W + slope.T @ X @ W, atol=1e-5)


def test_separate_parts_are_not_shared(models):
    text = "(float[4,3] x) => (float y) {{ p, q = Split<num_outputs = 2>(w)  a = Mul(x, p)  y = Add(a, {}) }}"
    models.write(text.format("q"), w=W[:2])
    assert trained(models) == {"w"}
    models.write(text.format("p"), w=W[:2])
    assert "share an initializer" in models.refusal("--loss", "mse_loss")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--loss", "mse_loss"], "has the outputs logits, chances; choose one, as in --loss mse_loss:logits"),
        (["--loss", "cross_entropy:chances"], "'chances' comes from a Softmax"),
        (["--loss", "cross_entropy:logit"], "did you mean 'logits'?"),
        (["--loss", "mse_los"], "did you mean 'mse_loss'?"),
        (["--loss", "logits"], "the loss must be a float scalar"),
        (["--loss", "{name"], "not valid JSON"),
        (["--optimizer", "Adamm"], "did you mean 'Adam"),
        (["--freeze", "fc.weigt"], "did you mean 'fc.weight'?"),
        (["--optimizer", "SGD", "--freeze", "fc"], "no parameter to train"),
    ],
)
def test_bad_options_are_refused(models, options, cause):
    models.write(CLASSIFIER, **LINEAR)
    assert cause in models.refusal(*options)


def test_a_graph_file_takes_no_such_options(models):
    assert "are for ONNX files" in models.refusal("--loss", "mse_loss", path=IRIS)
