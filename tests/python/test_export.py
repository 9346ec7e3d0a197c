"""What `gradc.export` keeps of a module's meaning, and what it refuses."""

import copy
import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import gradc


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Wrapped(nn.Module):
    """`function` of a linear layer's output, so that a wrong gradient shows in the layer's."""

    def __init__(self, *functions):
        super().__init__()
        self.layers, self.functions = nn.ModuleList(nn.Linear(3, 4) for _ in functions), functions

    def forward(self, x):
        return sum(f(layer(x)).sin().sum() for f, layer in zip(self.functions, self.layers, strict=True))


class Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        gradient = gradient.clone()
        gradient[ctx.saved_tensors[0].abs() > 0.5] = 0
        return gradient


class Swap(torch.autograd.Function):
    @staticmethod
    def forward(a, b, scale):
        return a * b, a + b

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[2]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, first, second):
        return second.neg() * ctx.scale, first + second, None


class Feedback(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, held):
        ctx.held = held
        return x * 2

    backward = staticmethod(lambda ctx, gradient: (gradient * ctx.held[0], None))


class Clip(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: gradient.clamp(-1, 1))


class Shift(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: gradient + 1)


bound_early = Round.apply


def without_grad(y):
    with torch.no_grad():
        scale = y.abs()
        with torch.enable_grad():
            kept = y * 3
        scale.add_(kept)
    return y * scale + kept


def without_grad_in_autocast(y):
    with torch.autocast("cpu", enabled=False):
        with torch.no_grad():
            scale = y.T * 2
        return y * scale.T


def in_inference_mode(y):
    with torch.inference_mode():
        shift = y * 2
    return y + shift


def writes_through_views(y):
    y = y.clone()
    y[:, 0] = 1
    y[:, 1:3].mul_(2)
    y[y < -0.2] = 0
    y[:, y[0] > 0.9] = 0.5
    return F.relu(y, inplace=True)


def writes_to_a_detached_copy(y):
    z = (y * 2).detach()
    z += y
    return z


def writes_without_grad(y):
    with torch.no_grad():
        y.clamp_(0)
    return y


def writes_to_data(y):
    y.data.mul_(2)
    return y


def hooks(y):
    y.requires_grad_().register_hook(lambda gradient: -gradient)
    return y


def test_gradients_are_autograds():
    module = Wrapped(
        without_grad,
        without_grad_in_autocast,
        in_inference_mode,
        lambda y: -y if torch.rand([]) < 0.0 else y,
        writes_through_views,
        writes_to_a_detached_copy,
        lambda y: y * y.detach(),
        lambda y: y * y.data,
        lambda y: y * (y * 2).detach_(),
        lambda y: y * torch.no_grad()(torch.exp)(y),
        lambda y: checkpoint(torch.tanh, y, use_reentrant=False),
        lambda y: checkpoint(torch.tanh, y, use_reentrant=True),
        lambda y: torch.distributions.Categorical(logits=y).entropy(),
        lambda y: Round.apply(y) * y,
        bound_early,
        lambda y: Feedback.apply(y, [y.cos()]),
        lambda y: torch.sub(*Swap.apply(y, y.exp(), 0.5)),
    )
    assert gradc.verify(module, (torch.randn(5, 3),), loss=True, tolerance=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (Clip.apply, "autograd.Function Clip must be linear"),
        (Shift.apply, "autograd.Function Shift must be linear"),
        (writes_without_grad, r"written in place where autograd is off, at .*y.clamp_\(0\)"),
        (writes_to_data, "written in place where autograd is off"),
        (hooks, "hook"),
        (lambda y: y if y.sum() > 0 else -y, "torch.export cannot trace .*y if y.sum"),
    ],
)
def test_what_would_change_a_gradient_is_refused(function, message):
    with pytest.raises(gradc.ExportError, match=message):
        gradc.export(Wrapped(function), (torch.randn(5, 3),), loss=True)


def test_a_custom_function_is_not_differentiated_twice():
    with pytest.raises(gradc.ExportError, match="Round can only be differentiated once"):
        gradc.export(Wrapped(Round.apply), (torch.randn(5, 3),), hessian=0)


def test_all_missing_ops_are_listed_with_their_lines():
    class Exotic(nn.Module):
        def forward(self, x):
            x = torch.linalg.inv(x)
            x = torch.special.bessel_j0(x)
            return x[x > 0].sum()

    with pytest.raises(gradc.ExportError) as caught:
        gradc.export(Exotic(), (torch.randn(3, 3),))
    for part in ("linalg_inv", "x = torch.linalg.inv(x)", "bessel_j0", "depends on the data", "test_export.py:"):
        assert part in str(caught.value)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(7, 4), nn.Linear(4, 7)
        self.head.weight = self.embed.weight
        self.frozen, self.unused, self.not_optimized = (
            nn.Linear(4, 4).requires_grad_(False),
            nn.Linear(1, 1),
            nn.Linear(4, 4),
        )
        self.norm, self.fixed_norm = nn.BatchNorm1d(4), nn.BatchNorm1d(4).eval()
        self.instance_norm = nn.InstanceNorm1d(4, track_running_stats=True)
        self.register_buffer("average", torch.zeros(4))
        self.register_buffer("calls", torch.tensor(0))
        self.register_buffer("table", torch.randn(4), persistent=False)
        self.constant = torch.randn(6, 4)

    def forward(self, ids):
        x = self.not_optimized(self.frozen(self.embed(ids))) + self.table + self.constant
        self.calls += 1
        if self.training:
            self.average.data.mul_(0.5).add_(x.mean(0))
        return self.head(self.fixed_norm(self.norm(x)) + self.average + self.instance_norm(x.T[None])[0].T)


def test_state_and_optimizer_carry_on_from_pytorch(tmp_path):
    module, ids, target = Stateful(), torch.randint(7, (6,)), torch.randint(7, (6,))
    loss = nn.CrossEntropyLoss(weight=torch.rand(7))
    groups = [
        {"params": [module.embed.weight, module.head.bias, *module.unused.parameters()], "weight_decay": 0.3},
        {"params": [*module.norm.parameters(), *module.frozen.parameters()], "lr": 0.05, "betas": (0.5, 0.9)},
    ]
    optimizer = torch.optim.AdamW(groups, lr=0.01, amsgrad=True)

    def step():
        optimizer.zero_grad()
        value = loss(module(ids), target)
        value.backward()
        optimizer.step()
        return value.detach()

    step(), step()
    before = copy.deepcopy(module.state_dict())
    gradc.export(module, (ids,), loss=loss, target=target, optimizer=optimizer).save(tmp_path / "tied.json")
    assert_close(module.state_dict(), before)
    assert module.training and not module.fixed_norm.training
    ops = {node["op"] for node in json.loads((tmp_path / "tied.json").read_text())["nodes"]}
    assert {"linear", "embedding", "batch_norm", "cross_entropy"} <= ops

    model = gradc.load(tmp_path / "tied.json").compile()
    for _ in range(3):
        assert_close(model.train_step(ids, target), step())
    assert_close(model.forward(ids), module.eval()(ids))
    assert list(model.state_dict()) == list(module.state_dict())
    assert_close(model.state_dict(), module.state_dict())
    module.load_state_dict(model.state_dict())
    model.load_state_dict(before)
    assert_close(model.state_dict(), before)


def test_optimizers_that_cannot_be_continued_are_refused():
    module, x = Wrapped(torch.relu, torch.tanh), torch.randn(5, 3)
    with pytest.raises(gradc.ExportError, match="no optimizer Adamax"):
        gradc.export(module, (x,), optimizer=torch.optim.Adamax(module.parameters()))
    with pytest.raises(gradc.ExportError, match="neither the module's"):
        gradc.export(module, (x,), optimizer=torch.optim.SGD(nn.Linear(1, 1).parameters()))
    optimizer = torch.optim.Adam(module.layers[0].parameters())
    module(x).backward()
    optimizer.step()
    optimizer.add_param_group({"params": module.layers[1].parameters()})
    with pytest.raises(gradc.ExportError, match=r"none for 'layers\.1\.weight'"):
        gradc.export(module, (x,), optimizer=optimizer)


def test_dropout_follows_the_entry_point():
    x = torch.ones(2000)
    model = gradc.export(nn.Dropout(0.25), (x,), loss=torch.sum, wrt=(0,)).compile()
    assert_close(model.forward(x), x)
    loss, first = model.gradients(x)
    assert_close(first.unique(), torch.tensor([0, 4 / 3]))
    assert_close(loss, first.sum())
    assert 400 < (first == 0).sum() < 600
    assert not torch.equal(first, model.gradients(x)[1])


def test_keywords_nests_and_constants():
    def function(pair, unused, *, options, scale=1.0):
        return {"sum": (pair[0] + pair[1]) * scale, "rest": [options["mask"], None, pair[0]], "count": 2}

    x, y, mask = torch.randn(2), torch.randn(2), torch.tensor([True, False])
    model = gradc.export(function, ((x, x), x), {"options": {"mask": mask, "mode": "a"}, "scale": 2.0}).compile()
    keywords = {"options": {"mode": "a", "mask": ~mask}, "scale": 2.0}
    assert_close(model.forward((x, y), x, **keywords), function((x, y), x, **keywords))
    assert isinstance(
        model.forward((x.numpy(), y.numpy()), options={"mode": "a", "mask": mask.numpy()})["sum"], np.ndarray
    )
    with pytest.raises(ValueError, match=r"'scale' was exported with the constant 2\.0, not 3"):
        model.forward((x, y), x, **keywords | {"scale": 3})
    with pytest.raises(TypeError, match="'pair' is not nested as it was"):
        model.forward(x, x, **keywords)


def test_writing_to_an_argument_is_refused():
    with pytest.raises(gradc.ExportError, match="in place to an argument"):
        gradc.export(nn.ReLU(inplace=True), (torch.randn(2),))


def test_derivatives_as_outputs():
    module, x = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1)).double(), torch.randn(3).double()
    value, gradient, jacobian, hessian = gradc.export(module, (x,), grad=0, jacobian=0, hessian=0).compile().forward(x)
    assert_close(value, module(x))
    assert_close(jacobian, torch.func.jacrev(module)(x))
    assert_close(gradient, jacobian[0])
    assert_close(hessian, torch.func.hessian(module)(x))


def test_a_loss_may_call_autograd():
    class Poisson(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))

        def forward(self, x):
            x = x.clone().requires_grad_()
            u = self.net(x)
            (slope,) = torch.autograd.grad(u, x, torch.ones_like(u), create_graph=True)
            (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
            return F.mse_loss(curvature, x.sin())

    module = Poisson()
    assert gradc.verify(module, (torch.randn(9, 1),), optimizer=torch.optim.SGD(module.parameters(), 0.1, momentum=0.9))


def test_pytorch_tensors_of_any_layout_and_bfloat16():
    x = torch.randn(3, 2).bfloat16()
    model = gradc.export(lambda x: x * 2, (x.T,)).compile()
    assert_close(model.forward(x.T), x.T * 2)
    with pytest.raises(TypeError, match=r"'x' must be bfloat16\[2, 3\], but is float32\[2, 3\]"):
        model.forward(x.T.float())


@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_bags_of_embeddings(mode):
    args = (torch.tensor([3, 0, 1, 1, 4]), torch.tensor([0, 3, 3]))
    assert gradc.verify(nn.EmbeddingBag(5, 2, mode=mode, padding_idx=0), args, loss=lambda y: y.sin().sum())


def test_the_default_dtype_is_kept():
    def function(x):
        return x * (torch.arange(4) / 3) + torch.linspace(0, 1, 4), (x > 0) * 0.1, torch.where(x > 0, 0.1, 0.3)

    torch.set_default_dtype(torch.float64)
    try:
        assert gradc.verify(function, (torch.randn(4),), tolerance=1e-14)
    finally:
        torch.set_default_dtype(torch.float32)


def test_verify_reports_a_difference(capsys):
    report = gradc.verify(lambda x: x + torch.rand_like(x), (torch.zeros(8),))
    assert not report
    assert "DIFFERS" in capsys.readouterr().out
    assert report.random
