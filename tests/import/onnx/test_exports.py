"""Training what PyTorch's exporters write: it is the module's training, or it is refused."""

import copy

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose
from support.commands import call
from torch import nn

import gradc as package

pytestmark = pytest.mark.filterwarnings("ignore")
X = np.random.default_rng(0).standard_normal((6, 2, 4), np.float32)
LOSS = "--loss", "mse_loss"


class Folding(nn.Module):
    """Exporters fold something from each parameter."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.token, self.log_scale = nn.Parameter(torch.randn(1, 1, 4)), nn.Parameter(torch.randn(4))
        self.pruned, self.shift = nn.Parameter(torch.randn(4, 4)), nn.Parameter(torch.randn(4))
        self.fc, self.teacher = nn.Linear(4, 4), nn.Linear(4, 4)
        self.register_buffer("mask", torch.eye(4))
        self.register_buffer("basis", torch.randn(4, 4))

    def forward(self, x):
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) * self.log_scale.exp() + self.shift.detach()
        x = self.fc(x @ (self.pruned * self.mask)) @ self.basis.T + self.teacher(x).detach()
        return x[:, 1:] + x[:, :1]


def export(module, **options):
    torch.onnx.export(module.eval(), (torch.tensor(X),), "m.onnx", input_names=["x"], verbose=False, **options)


def notes(models, *options):
    """What each note says, by its heading."""
    lines = call(models.gradc, "inspect", "m.onnx", "--stage", "graph", *LOSS, *options).stderr.splitlines()
    return {line.split(": ")[2]: line.split(": ")[3] for line in lines}


def test_an_unfolded_export_has_the_gradients_of_the_module(models):
    module = Folding()
    export(copy.deepcopy(module), optimize=False)
    nn.functional.mse_loss(module(torch.tensor(X)), torch.tensor(X)).backward()
    got = models.run(*LOSS, "--entry", "gradients", x=X, target=X)
    for name, parameter in module.named_parameters():
        assert_allclose(got[f"{name}.grad"], 0 if parameter.grad is None else parameter.grad, 1e-4, 1e-5, err_msg=name)
    assert set(notes(models)["not trained"].split(", ")) == {"shift", "teacher.weight", "teacher.bias", "mask", "basis"}


def test_the_padding_of_an_embedding_stays(models):
    tokens = np.int64([[0, 1, 2], [2, 2, 0]])
    embedding = nn.Embedding(3, 4, padding_idx=2).eval()
    torch.onnx.export(embedding, (torch.tensor(tokens),), "m.onnx", input_names=["x"], verbose=False)
    nn.functional.mse_loss(embedding(torch.tensor(tokens)), torch.ones(2, 3, 4)).backward()
    got = models.run(*LOSS, "--entry", "gradients", x=tokens, target=np.ones((2, 3, 4)))
    assert_allclose(got["weight.grad"], embedding.weight.grad, rtol=1e-5)


def test_folds_that_change_the_training_are_refused(models):
    export(Folding())
    message = models.refusal(*LOSS)
    assert "'expand' holds copies of 'token'" in message
    assert "'exp' is computed from 'log_scale' with the op 'exp'" in message
    assert "is computed from 'pruned' with the buffer 'mask'" in message
    assert "fc.weight" not in message and "basis" not in message
    assert "has removed a detach" in models.refusal(*LOSS, "--unfreeze", "*")

    said = notes(models, "--freeze", "exp*", "--freeze", "mul*", "--freeze", "teacher", "--freeze", "val_*")
    assert said["trained"] == "fc.bias"
    assert "exp (from log_scale), detach," in said["not trained"]


def test_layers_that_are_only_rearranged_train(models):
    norm = nn.BatchNorm1d(2)
    nn.init.normal_(norm.weight)
    export(nn.Sequential(nn.Conv1d(2, 2, 1, bias=False), norm, nn.PReLU(2), nn.Linear(4, 4)))
    said = notes(models)
    assert "not trained" not in said
    assert all(name in said["trained"] for name in ["0.weight", "(from 2.weight)", "(from 3.weight)", "3.bias"])
    assert said["parameters that the exporter merged into others or left out"] == "1.bias, 1.weight"


def test_what_the_torchscript_exporter_folds_may_be_a_buffer(models):
    model = models.write(
        """(float[6,2,4] x) => (float y) {
            a = MatMul(x, "onnx::MatMul_7")  b = Add(a, "onnx::Add_8")  y = Sub(b, "norm.running_mean")
        }""",
        **{"onnx::MatMul_7": X[:4, 0], "onnx::Add_8": X[0], "norm.running_mean": X[0, 0]},
    )
    model.producer_name = "pytorch"
    onnx.save(model, "m.onnx")
    assert "'onnx::Add_8' is computed from parameters or from buffers" in models.refusal(*LOSS)
    assert notes(models, "--freeze", "onnx::Add_8")["trained"] == "onnx::MatMul_7"
    assert notes(models, "--unfreeze", "onnx::Add_8")["not trained"] == "norm.running_mean"


def test_a_copy_for_each_row_is_found_without_a_record(models):
    text = "(float[6,2,4] x) => (float y) { y = Concat<axis = 1>(token, x) }"
    models.write(text, token=X[:1, :1].repeat(6, 0))
    assert "'token' holds a copy for each of the 6 rows" in models.refusal(*LOSS)
    models.write(text, token=X[:, :1])
    assert notes(models) == {"trained": "token"}


def test_the_training_step_of_a_file_says_what_is_frozen(models):
    model = models.write("(float[6,2,4] x) => (float y) { a = MatMul(x, w)  y = Add(a, b) }", w=X[:4, 0], b=X[0, 0])
    model.training_info.add().update_binding.add(key="b", value="new_b")
    onnx.save(model, "m.onnx")
    assert notes(models) == {"trained": "b", "not trained": "w"}
    assert notes(models, "--unfreeze", "w") == {"trained": "w, b"}


def test_what_is_trained_is_said_once_in_every_call(models, capsys):
    models.write("(float[n,4] x) => (float y) { y = Add(x, b) }", b=X[0, 0])
    for _ in ["compiled", "cached"]:
        done = call(models.gradc, "info", "m.onnx", "--dim", "n=2,3", *LOSS)
        assert done.stderr == "m.onnx: note: trained: b\n"
        package.load("m.onnx").compile(dims={"n": 2}, loss="mse_loss")
        assert capsys.readouterr().err.endswith("m.onnx: note: trained: b\n")
    assert call(models.gradc, "info", "m.onnx", "--dim", "n=2").stderr == ""


def test_a_parameter_that_the_exporter_dropped_is_refused(models):
    module = nn.Sequential(nn.Conv1d(2, 2, 1), nn.Tanh(), nn.Linear(4, 4))
    nn.init.zeros_(module[0].bias)
    export(module)
    assert "left out these parameters, so they would not be trained:\n  '0.bias'" in models.refusal(*LOSS)
    assert "0.weight" in notes(models, "--freeze", "0.bias")["trained"]


def test_an_anonymous_weight_with_many_zeros_may_be_masked(models):
    text = '(float[6,2,4] x) => (float y) { y = MatMul(x, "onnx::MatMul_7") }'
    model = models.write(text, **{"onnx::MatMul_7": np.tril(X[:4, 0])})
    model.producer_name = "pytorch"
    onnx.save(model, "m.onnx")
    assert "may be a weight times a mask" in models.refusal(*LOSS)


def test_a_layer_that_is_called_twice_trains_if_nothing_was_merged(models):
    layer = nn.Linear(4, 4)
    twice = torch.fx.symbolic_trace(nn.Sequential(layer, nn.Tanh(), layer))
    export(twice, optimize=False)
    assert notes(models)["trained"] == "0.weight, 0.bias"
