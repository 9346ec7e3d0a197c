"""What torch.export's trace leaves out: each is either as in eager PyTorch, or refused with its line."""

import dataclasses
import functools
import traceback
from collections import UserDict, deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import gradc
from gradc.exporter.document import Exporter
from gradc.exporter.optimizers import Optimization

close = functools.partial(assert_close, rtol=1e-4, atol=1e-5)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self, body, buffers=(), **attributes):
        super().__init__()
        self.body, self.fc = body, nn.Linear(3, 3)
        for name, value in dict(buffers).items():
            self.register_buffer(name, value)
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.body(self, x)


def export(module, *args, loss=None, optimizer=None, **derivatives):
    """The trace alone, with nothing after it that could catch a fault."""
    return Exporter(module, args, None, loss, None).run(optimizer and Optimization(optimizer), (), derivatives)


def sine(y):
    return y.sin().sum()


def sgd(module):
    return torch.optim.SGD([each for each in module.parameters() if each.requires_grad], lr=0.1)


def trainable(module):
    return export(module, torch.randn(2, 3), loss=sine, optimizer=sgd(module))


def check_training(module):
    """Export comes first, so this also shows that it left the module as it was."""
    model, optimizer = trainable(module).compile(threads=1), sgd(module)
    for x in torch.randn(3, 2, 3):
        optimizer.zero_grad()
        loss = sine(module(x))
        loss.backward()
        optimizer.step()
        close(model.train_step(x), loss.detach())
    close(model.state_dict(), module.state_dict())
    module.eval()
    for x in torch.randn(2, 2, 3):
        close(model.forward(x), module(x).detach())


def check_functions(functions, x):
    """Many in one graph, each under its name."""
    model = export(lambda x: {name: f(x) for name, f in functions.items()}, x).compile(threads=1)
    x = torch.randn_like(x)
    close(model.forward(x), {name: f(x.clone()) for name, f in functions.items()})


def test_assigned_buffers_are_updates():
    def body(self, x):
        before = self.last
        self.last, self.earlier = self.fc(x).detach(), self.last
        self.count = self.count + 1
        self.inner.mean = 0.5 * self.inner.mean + x.mean(0)
        self.sum.data += x
        self.codes.data = self.codes * 0.9 + x
        self.same = self.same.to(x.device)
        self.seen = x
        if self.training:
            self.inner.register_buffer("total", self.inner.total.add_(1) * 2)
        return self.fc(x + before + self.earlier + self.inner.mean + self.sum + self.codes) * self.same / self.count

    buffers = {name: torch.randn(2, 3) for name in ("last", "earlier", "sum", "codes", "same", "seen")}
    inner = Net(None, {"mean": torch.zeros(3), "total": torch.zeros(())})
    check_training(Net(body, buffers | {"count": torch.tensor(0)}, inner=inner))


def test_state_is_found_through_lists_closures_and_objects():
    def body(self, x):
        self.held["total"].add_(x)
        y = F.linear(x, self.weights[0]) + self.box.layer(x) + bias_of_the_layer() + self.total
        y = y * self.scales.get(self.fc.bias, 1) * getattr(self.fc.weight, "scale", 1)
        return y + torch.stack(self.biases).square().sum()

    module = Net(body, {"total": torch.zeros(2, 3)})
    module.weights, module.biases, module.held = [module.fc.weight], (module.fc.bias,), {"total": module.total}
    module.scales, module.fc.weight.scale = {module.fc.bias: 0.5}, 0.3
    module.box, bias_of_the_layer = SimpleNamespace(layer=module.fc), functools.partial(torch.sin, module.fc.bias)
    check_training(module)


class Adapter(nn.Module):
    """It folds its low-rank part into its frozen weight for evaluation."""

    def __init__(self, assigns):
        super().__init__()
        self.base, self.folded, self.assigns = nn.Linear(3, 3).requires_grad_(False), False, assigns
        self.down, self.up = nn.Parameter(torch.randn(2, 3)), nn.Parameter(torch.randn(3, 2))

    def train(self, mode=True):
        if mode == self.folded:
            change = (self.up @ self.down) * (-1 if mode else 1)
            if self.assigns:
                self.base.weight.data = self.base.weight.data + change
            else:
                self.base.weight.data += change
            self.folded = not mode
        return super().train(mode)

    def forward(self, x):
        return self.base(x) if self.folded else self.base(x) + x @ self.down.T @ self.up.T


def test_weights_that_eval_merges_follow_training():
    module = nn.Sequential(Adapter(False), nn.Tanh(), Adapter(True))
    before = [each.clone() for each in module.parameters()]
    export(module, torch.randn(2, 3))
    assert all(map(torch.equal, before, module.parameters()))
    check_training(module)


def test_caches_and_records_are_let_be_and_no_fake_tensor_stays():
    outputs, prior = {}, torch.distributions.Bernoulli(logits=torch.randn(3))

    @functools.cache
    def table(size):
        return torch.arange(size).sin()

    def body(self, x):
        if self.lazy is None:
            self.lazy = torch.arange(3).type_as(x).cos()
        if "ones" not in self.cache:
            self.cache["ones"] = torch.ones_like(x)
        self.mask = self.mask.to(x)
        self.last = self.normed(x)
        self.log.append(self.last.detach())
        self.box.total = self.box.total + self.last.detach().sum()
        return self.fc(self.last) * self.lazy * self.mask + self.cache["ones"] + table(3) + prior.probs

    log = deque()
    with pytest.warns(FutureWarning):
        normed = nn.utils.weight_norm(nn.Linear(3, 3))
    module = Net(
        body, {"lazy": None}, cache={}, mask=torch.rand(3), log=log, box=SimpleNamespace(total=0), normed=normed
    )
    module.fc.register_forward_hook(lambda layer, args, output: outputs.update(fc=output))
    model = trainable(module).compile(threads=1)
    assert (module.lazy, module.cache, module.box.total, outputs) == (None, {}, 0, {})
    assert module.log is log and not log and not hasattr(module, "last")
    x = torch.randn(2, 3)
    assert type(module(x)) is torch.Tensor
    close(model.forward(x), module(x).detach())


def hidden_from_none(self, x):
    self.h = x if self.h is None else self.h + x
    return self.fc(self.h)


def plain_counter(self, x):
    self.t = self.t + 1
    return self.fc(x) * self.t


def plain_counter_in_place(self, x):
    self.t += 1
    return self.fc(x) * self.t


def history(self, x):
    self.past.append(x)
    return self.fc(torch.stack(self.past).mean(0))


def previous_buffer(self, x):
    y = self.fc(x if self.h is None else x + self.h)
    self.h = self.a = self.a + x[0]
    return y


def previous_number(self, x):
    y = self.fc(x) * (1 if self.h is None else self.h)
    self.h = x.sum().item()
    return y


def first_weights(self, x):
    if self.h is None:
        self.h = self.fc.weight.detach().clone()
    return self.fc(x) + (self.fc.weight - self.h).square().sum()


def noise_drawn_once(self, x):
    if self.h is None:
        self.h = torch.randn(3)
    return self.fc(x) + self.h


def growing_buffer(self, x):
    self.a = torch.cat([self.a, x[0]])
    return self.fc(x)


def buffer_follows_weight(self, x):
    self.a = self.fc.bias.detach()
    return self.fc(x)


def new_parameter(self, x):
    self.fc.bias = nn.Parameter(x[0] * 2)
    return self.fc(x)


def reads_stale_product(self, x):
    return x @ self.product


def reads_view(self, x):
    return self.fc(x) @ self.view


def reads_sparse(self, x):
    return self.edges @ self.fc(x)


def catches_the_refusal(self, x):
    try:
        scale = int(x.sum())
    except Exception:
        scale = 1
    return self.fc(x) * scale


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (hidden_from_none, r"`self.h`, and the next call reads it, at .*self.h \+ x\n.*register_buffer"),
        (plain_counter, r"`self.t`, and the next call reads it, at .*self.t \+ 1"),
        (plain_counter_in_place, r"at .*self.t \+= 1\n.*register_buffer"),
        (history, r"`self.past\[0\]`, and the next call reads it, at .*torch.stack"),
        (previous_buffer, "`self.h`, and the next call reads it"),
        (previous_number, r"a Python number that it took from a tensor, at .*item\(\)"),
        (first_weights, "`self.h`, and the next call reads it"),
        (noise_drawn_once, "`self.h`, and the next call reads it"),
        (growing_buffer, r"float32\[6\] to the buffer 'a', which is .*float32\[3\], at .*torch.cat"),
        (buffer_follows_weight, "whether 'a' and 'fc.bias' share memory, at .*bias.detach"),
        (new_parameter, "replaces the parameter 'fc.bias'"),
        (reads_stale_product, "computed from a trained parameter before the call, at .*x @ self.product"),
        (reads_view, "'fc.weight' and the tensor that is read at .*@ self.view\nshare memory"),
        (reads_sparse, r"sparse.*, at .*self.edges @.*\n.*to_dense"),
        (catches_the_refusal, r"int\(x.sum\(\)\)\n.*cannot depend on the data"),
    ],
)
def test_state_that_a_graph_cannot_hold_is_refused(body, message):
    module = Net(body, {"a": torch.zeros(3)}, h=None, t=torch.zeros(()), past=[], edges=torch.eye(2).to_sparse())
    module.product, module.view = module.fc.weight * 2, module.fc.weight.detach().T
    with pytest.raises(gradc.ExportError, match=message):
        trainable(module)
    assert (module.h, module.t.item(), module.past, module.a.tolist()) == (None, 0, [], [0, 0, 0])


def test_memory_may_be_shared_only_where_nothing_changes():
    def body(self, x):
        self.left.add_(x)
        return self.fc(self.left + self.right + self.fixed + self.fixed_row)

    whole, fixed = torch.zeros(2, 6), torch.randn(2, 3)
    buffers = {"left": whole[:, :3], "right": whole[:, 3:], "fixed": fixed, "fixed_row": fixed[0]}
    check_training(Net(body, buffers))
    with pytest.raises(gradc.ExportError, match="'left' and 'right' share memory"):
        trainable(Net(body, buffers | {"right": whole[:, 2:5]}))
    module = Net(lambda self, x: self.target(self.fc(x)), target=nn.Linear(3, 3).requires_grad_(False))
    module.target.weight.data = module.fc.weight.data
    with pytest.raises(gradc.ExportError, match=r"'fc\.weight' and 'target\.weight' share memory"):
        trainable(module)


ALIASES = {
    "dropout": lambda y: F.dropout(y, 0.5, training=False),
    "dropout of nothing": lambda y: torch.dropout(y, 0.0, True),
    "dropout1d": lambda y: F.dropout1d(y, training=False),
    "alpha_dropout": F.alpha_dropout,
    "feature_alpha_dropout": F.feature_alpha_dropout,
    "einsum": lambda y: torch.einsum("ij->ji", y),
    "diagonal": lambda y: torch.einsum("ii->i", y),
    "type_as": lambda y: y.type_as(y * 2),
    "sum_to_size": lambda y: y.sum_to_size(3, 3),
    "broadcast_tensors": lambda y: torch.broadcast_tensors(y[0] * 2, y)[1],
    "meshgrid": lambda y: torch.meshgrid(y[0], y[1, :1], indexing="ij")[0],
    "atleast_3d": torch.atleast_3d,
    "cartesian_prod": lambda y: torch.cartesian_prod(y[0]),
    "conj_physical": torch.conj_physical,
    "to_dense": lambda y: y.to_dense(),
    "unsafe_chunk": lambda y: y.unsafe_chunk(3)[1],
    "unsafe_split": lambda y: y.unsafe_split(2)[1],
    "float": lambda y: y.float().contiguous().cpu(),
}


def test_writes_reach_every_alias():
    def writing_through(alias_of):
        def function(x):
            y = x * 2
            alias = alias_of(y)
            alias[0] = 7
            y.mul_(3)
            return y, alias

        return function

    check_functions({name: writing_through(f) for name, f in ALIASES.items()}, torch.randn(3, 3))


def cube(x):
    return (x**3).sum()


def value_from_before_requires_grad(x):
    a = x.clone()
    early, view = 10 * a, a[:]
    a.requires_grad = True
    return torch.autograd.grad((a * early * view).sum(), a)[0]


def gradient_after_an_idle_cast(x):
    a = x.detach().requires_grad_()
    y = cube(a)
    return torch.autograd.grad(y + a.type_as(y).float().contiguous().sum(), a)[0]


def gradient_for_a_view(x):
    a = x.detach().requires_grad_()
    view = a.view_as(a)
    return torch.autograd.grad((a * view.square()).sum(), view)[0]


def gradient_for_one_of_two_equal_constants(x):
    a, b = torch.tensor([1.0, 2, 3], requires_grad=True), torch.tensor([1.0, 2, 3])
    return torch.autograd.grad((a * b * x).sum(), a)[0]


def gradient_after_turning_it_off(x):
    a, b = x.clone().requires_grad_(), x.clone().requires_grad_()
    y = (a * b).sum()
    b.requires_grad_(False)
    return torch.autograd.grad(y + cube(b), a)[0]


def gradient_that_is_none(x):
    a, b = x.clone().requires_grad_(), x.clone().requires_grad_()
    return [each for each in torch.autograd.grad(cube(a), (a, b), allow_unused=True) if each is not None]


def test_derivatives_inside_forward():
    plain = [value_from_before_requires_grad, gradient_after_an_idle_cast, gradient_for_a_view]
    plain += [gradient_for_one_of_two_equal_constants, gradient_after_turning_it_off, gradient_that_is_none]
    functions = {
        "jacobian": lambda x: functional.jacobian(lambda a: a.sin() * x.sum(), x),
        "vectorized": lambda x: functional.jacobian(lambda a: a.cumprod(0), x, vectorize=True),
        "of two": lambda x: functional.jacobian(lambda a, b: a * b.exp(), (x, x)),
        "hessian": lambda x: functional.hessian(cube, x),
        "vjp": lambda x: functional.vjp(torch.sin, x, x),
        "jvp": lambda x: functional.jvp(lambda a, b: (a.sin() * b, b * 2), (x, x), (x, x.cos())),
        "hvp": lambda x: functional.hvp(cube, x, x),
        "vhp": lambda x: functional.vhp(cube, x, x, strict=True),
    }
    check_functions(functions | {f.__name__: f for f in plain}, torch.randn(3))


def test_training_on_derivatives():
    def body(self, x):
        slopes = functional.jacobian(lambda a: self.fc(a).tanh().sum(0), x, create_graph=True).sum(0)
        return slopes + checkpoint(self.fc, x, use_reentrant=True) + functional.vjp(self.fc, x, x)[1]

    with pytest.warns(UserWarning, match="None of the inputs"):
        check_training(Net(body))


def test_an_input_requires_a_gradient_if_one_is_asked_for():
    def forces(x):
        if not x.requires_grad:
            x = x.detach().requires_grad_()
        return torch.autograd.grad(cube(x), x, create_graph=True)[0].sum()

    x = torch.randn(3)
    close(export(forces, x, grad=0).compile(threads=1).forward(x), (3 * x.square().sum(), 6 * x))


def test_functions_that_inherit_nest_or_are_defined_late():
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, gradient: gradient * 2)

    class Thrice(Twice):
        backward = staticmethod(lambda ctx, gradient: gradient * 3)

    class Outer(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: Twice.apply(x) + Twice.forward(ctx, x))
        vjp = staticmethod(lambda ctx, gradient: -gradient)

    def body(self, x):
        class Late(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x)
            backward = staticmethod(lambda ctx, gradient: gradient * 5)

        y = self.fc(x)
        with torch.no_grad():
            constant = Twice.apply(y)
        return thrice(y) + Outer.apply(Twice.apply(y)).cos() + Late.apply(y).tanh() + constant

    thrice, before = Thrice.apply, dict(vars(Twice))
    check_training(Net(body))
    assert vars(Twice) == before and "forward" not in vars(Thrice)


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    x: torch.Tensor
    more: object
    scale: float = 2.0


class Holder:
    def __init__(self, *tensors):
        self.tensors = list(tensors)


def test_objects_that_hold_tensors_are_taken_apart():
    def function(batch):
        held = batch.more.holder.tensors[0] + batch.more.table["y"]
        return Batch(batch.x * batch.scale, Holder(held))

    def batch(scale=2.0):
        x, y, z = torch.randn(3, 3)
        return Batch(x, SimpleNamespace(holder=Holder(y), table=UserDict(y=z)), scale)

    model, later = export(function, batch()).compile(threads=1), batch()
    got, want = model.forward(later), function(later)
    close((got.x, got.more.tensors, got.scale), (want.x, want.more.tensors, want.scale))
    with pytest.raises(ValueError, match=r"constant 2\.0, not 3\.0"):
        model.forward(batch(3.0))


def test_a_constant_object_that_has_changed_is_noticed():
    x, settings = torch.ones(2), SimpleNamespace(scale=2)
    model = export(lambda x, settings: x * settings.scale, x, settings).compile(threads=1)
    close(model.forward(x, settings), 2 * x)
    settings.scale = 3
    with pytest.raises(ValueError, match=r"before \w+\.scale became 3"):
        model.forward(x, settings)


def test_an_argument_may_be_filled_in_but_not_overwritten():
    def fills(features):
        features["y"] = features["x"] * 2
        return features

    x = torch.randn(2)
    close(export(fills, {"x": x}).compile(threads=1).forward({"x": x}), {"x": x, "y": 2 * x})
    with pytest.raises(gradc.ExportError, match=r"stores a tensor in its argument, as `features\.y`"):
        export(fills, {"x": x, "y": x})


def extends_a_cache(x, cache):
    cache.tensors.append(x * 2)
    return torch.stack(cache.tensors).sum(0)


class Tensors(list):
    pass


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (Holder(), r"stores a tensor in its argument, as `cache.tensors.0`, at .*append\(x \* 2\)"),
        (Holder(torch.ones(3)), "as `cache.tensors.1`"),
        (Tensors([torch.ones(3)]), "'cache' has tensors inside a Tensors"),
        ([np.ones(3)], "'cache' is or holds a NumPy array"),
    ],
)
def test_arguments_that_a_graph_cannot_take_are_refused(argument, message):
    with pytest.raises(gradc.ExportError, match=message):
        export(extends_a_cache, torch.ones(3), argument)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "depend on the data"),
        (lambda x: x[: int(x[0])], "depend on the data"),
        (lambda x: x * float(x[0]), "depend on the data"),
        (lambda x: x * x[0].item(), "depend on the data"),
        (lambda x: (x, x[0].item()), "depends on the data"),
        (lambda x: x * len(x[x > 0]), "depend on the data"),
        (lambda x: x[x > 0] + x, "depend on the data"),
        (lambda x: x * sum(1 for each in x.tolist() if each > 0), "depend on the data"),
        (lambda x: torch.from_numpy(x.numpy() * 2), "depend on the data"),
        (lambda x: x if torch.equal(x, x * 2) else -x, "depend on the data"),
        (lambda x: x @ torch.ones(4, 4), "RuntimeError"),
        (lambda x: x.no_such_method(), "AttributeError"),
        (lambda x: x.unsqueeze_(0) * 2, "reshapes an argument"),
        (lambda x: x[1:].zero_(), "in place to an argument"),
        (lambda x: torch.no_grad()(torch.special.bessel_j0)(x), "lacks these ops"),
        (lambda x: x.to_sparse() * 2, "sparse"),
        (lambda x: torch.func.grad(cube)(x), "torch.autograd.grad"),
        (lambda x: torch.func.jvp(torch.sin, (x,), (x,)), "torch.autograd.grad"),
        (lambda x: functional.jacobian(torch.sin, x, vectorize=True, strategy="forward-mode"), "reverse mode"),
    ],
)
def test_errors_cite_the_line_and_nothing_of_the_tracer(function, message, capfd):
    with pytest.raises(gradc.ExportError, match=message) as caught:
        export(function, torch.ones(3))
    assert f"{__file__}:{function.__code__.co_firstlineno}:" in str(caught.value)
    shown = "".join(traceback.format_exception(caught.value))
    assert not any(each in shown for each in ("u0", "zuf0", "def forward(self, arg"))
    assert capfd.readouterr() == ("", "")


def test_interpolate_where_an_axis_keeps_or_doubles_its_size():
    def with_gradient(shape, **options):
        def function(x):
            image = x[: np.prod(shape)].view(shape).detach().requires_grad_()
            y = F.interpolate(image.permute(0, 3, 1, 2) if shape[-1] == 4 else image, **options)
            return y, torch.autograd.grad(y.square().sum(), image)[0]

        return function

    # The sizes of the larger image's result add up to 129, where PyTorch changes kernels.
    shapes = [(1, 1, 8), (1, 1, 8, 8), (1, 1, 53, 8), (1, 1, 54, 8), (1, 60, 8, 4), (1, 1, 2, 3, 8)]
    cases = {f"nearest {shape}": with_gradient(shape, scale_factor=2.1) for shape in shapes}
    cases["kept"] = with_gradient((1, 1, 8, 30), scale_factor=1.1)
    for mode in ("bilinear", "bicubic", "nearest-exact"):
        cases |= {f"{mode} {n}": with_gradient((1, 1, 5, n), scale_factor=1.1, mode=mode) for n in (6, 26)}
    check_functions(cases, torch.randn(1920))
