"""`export` compares its graph with eager PyTorch: what that refuses, what it lets pass, and what it leaves behind."""

import collections
import contextlib
import copy
import inspect
import itertools
import os
import random
import threading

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


class Net(nn.Module):
    """A linear layer, and then `body(self, y, *rest)`."""

    def __init__(self, body, **attributes):
        super().__init__()
        self.fc, self.body = nn.Linear(4, 6), body
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x, *rest):
        return self.body(self, self.fc(x), *rest)


def loss(y):
    return y.sin().mean()


def export(module, *rest, x=None, **options):
    x = torch.randn(5, 4) if x is None else x
    optimizer = torch.optim.AdamW(module.parameters(), 0.01)
    return gradc.export(module, (x, *rest), **{"loss": loss, "optimizer": optimizer} | options)


def traced():
    """Stands for all that a trace does not show."""
    return torch.compiler.is_exporting()


def with_zeros(body):
    module = Net(body, gate=nn.Parameter(torch.zeros(6)))
    module.register_buffer("total", torch.zeros(()))
    return module


def adds_up(self, y):
    self.total += y.detach().sum() * (1 if traced() else 2)
    return y


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda self, y: y if traced() else y * 1.01, r"call 1 of forward: 'output' has \S+ at \[\d, \d\], and not"),
        (lambda self, y: y if traced() or not self.training else -y, "call 1 of gradients: 'loss'"),
        (lambda self, y: y * (y.detach() if traced() else y), "call 1 of gradients: 'fc.weight.grad'"),
        (lambda self, y: y if traced() else y + self.gate * y, "call 1 of forward"),
        (lambda self, y: F.dropout(y, 0.5, self.training) * (y.detach() if traced() else y), "'fc.weight.grad'"),
        (lambda self, y: y + torch.randn_like(y) * (y.detach() if traced() else y), "'fc.weight.grad'"),
        (lambda self, y: y + (y.argmax(1) if traced() else y.argmin(1))[:, None], "call 1 of forward"),
        (lambda self, y: y if traced() else F.dropout(y, 0.1, self.training), "call 1 of gradients"),
        (lambda self, y: y * int.from_bytes(os.urandom(4)), "'output' is not the same even in PyTorch"),
        (adds_up, "the state after call 2 of forward: 'total'"),
    ],
)
def test_the_first_difference_is_named(body, message):
    with pytest.raises(gradc.ExportError, match=message):
        export(with_zeros(body))


def test_an_example_of_zeros_hides_nothing():
    with pytest.raises(gradc.ExportError, match="differs from eager PyTorch"):
        gradc.export(lambda x: x if traced() else -x, torch.zeros(3))


def test_a_flag_that_the_first_call_sets_shows_in_the_second():
    def body(self, y):
        scale, self.first = 2 if self.first else 1, False
        return y * scale

    with pytest.raises(gradc.ExportError, match="call 2 of forward"):
        export(Net(body, first=True))


def test_a_wrong_second_derivative_is_found():
    def function(x):
        return (x**2 if not traced() else x.detach() * (2 * x - x.detach())).sum()

    with pytest.raises(gradc.ExportError, match=r"'hessian\.x'"):
        gradc.export(function, torch.randn(3), grad=0, hessian=0)


def test_a_wrong_update_is_found(monkeypatch):
    step = torch.optim.AdamW.step
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: (step(self), step(self)))
    with pytest.raises(gradc.ExportError, match="update 1 of the optimizer: 'weight'"):
        export(nn.Linear(4, 2))


def test_an_optimizer_whose_step_was_replaced_is_refused():
    module = nn.Linear(4, 2)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    step = optimizer.step
    optimizer.step = lambda: (step(), step())
    with pytest.raises(gradc.ExportError, match="step has been replaced"):
        export(module, optimizer=optimizer)


def counts(self, y):
    self.steps += self.training
    return y * 2 if self.steps > 5000 else y


def remembers(self, y):
    self.history.append(1)
    return y * 2 if len(self.history) > 5000 else y


CALLS = 0


def counts_globally(self, y):
    global CALLS
    CALLS += 1
    return y * (CALLS < 5000)


def seeds(self, y):
    torch.manual_seed(5)
    return y + torch.randn(6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (counts, r"reads and changes module\.steps.*test_export_check\.py:\d+: self\.steps \+= "),
        (remembers, r"reads and changes module\.history.*self\.history\.append"),
        (counts_globally, r"reads and changes CALLS.*CALLS \+= 1"),
        (lambda self, y: y * (next(self.ticks) < 5000), r"reads and changes module\.ticks"),
        (lambda self, y: y * next(self.factors), r"reads and changes module\.factors"),
        (lambda self, y: y * (random.random() > 1e-9), r"random numbers from random.*random\.random\(\)"),
        (lambda self, y: y * float(np.random.rand() > 1e-9), "random numbers from numpy.random"),
        (lambda self, y: y * float(self.rng.random() > 1e-9), r"random numbers from module\.rng"),
        (seeds, r"seed.*torch\.(randn|manual_seed)"),
    ],
)
def test_state_and_randomness_in_python_are_refused(body, message):
    module = Net(body, steps=0, history=[], rng=np.random.default_rng(0), ticks=itertools.count())
    module.factors = (1 + (step > 5000) for step in range(9999))
    with pytest.raises(gradc.ExportError, match=message):
        export(module)
    assert (module.steps, module.history, CALLS) == (0, [], 0)


def test_the_check_can_be_skipped():
    module, x = Net(counts, steps=0), torch.randn(5, 4)
    assert_close(export(module, check=False).compile().forward(x), module(x))


def logs(self, y):
    self.steps += 1
    self.last = y.detach()
    self.history.append(y.detach().mean())
    return y


def seeds_python(self, y):
    random.seed(1)
    return y * random.random()


def noisy(self, y):
    y = F.dropout(y, 0.9, self.training) + torch.randn_like(y) * y + torch.rand(6) + torch.randint(2, 9, (6,))
    y = (
        y[torch.randperm(5)] * torch.empty(5, 1).bernoulli_(0.7)
        + torch.empty(6).uniform_(-2, 3)
        + y.clone().normal_(1, 2)
    )
    y = F.scaled_dot_product_attention(y[None], y[None], y[None], dropout_p=0.5)[0] + torch.bernoulli(y.sigmoid())
    return checkpoint(F.dropout, y, use_reentrant=False)


def chaotic(self, y):
    y = y.sigmoid()
    for _ in range(40):
        y = 3.99 * y * (1 - y)
        y = y.log().exp()
    return y


def ties(self, y):
    flat = (y - 1).relu().repeat(1, 8)
    return y * (flat.topk(5)[1] + flat.median(1, keepdim=True)[1] + flat.argsort()[:, :5]).sum(1, keepdim=True)


def in_autocast(self, y):
    with torch.autocast("cpu"):
        return F.linear(y, self.fc.weight.T).softmax(1).float()


@pytest.mark.parametrize(
    "body",
    [
        logs,
        seeds_python,
        noisy,
        lambda self, y: F.alpha_dropout(y, 0.3, True) + y * torch.multinomial(y.softmax(1), 1),
        chaotic,
        lambda self, y: ((y + 1e4).square() - 1e8 - 2e4 * y).tanh(),
        ties,
        in_autocast,
    ],
)
def test_what_is_right_passes(body):
    module = Net(body, steps=0, history=[], lock=threading.Lock())
    assert "train_step" in export(module).compile().inputs
    assert (module.steps, module.history) == (0, [])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_floats_pass(dtype):
    module = nn.Sequential(nn.Linear(4, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 6), nn.LogSoftmax(1)).to(dtype)
    assert export(module, x=torch.randn(5, 4, dtype=dtype)).compile().outputs["forward"][0].dtype in str(dtype)


def test_exploding_gradients_and_dropout_between_recurrent_layers_pass():
    chaos, stack = nn.RNN(4, 64), nn.LSTM(4, 3, 3, dropout=0.4, bidirectional=True)
    nn.init.normal_(chaos.weight_hh_l0, std=0.5)
    for module, steps in ((chaos, 200), (stack, 3)):
        assert export(module, x=torch.randn(steps, 2, 4) * 0.1, loss=lambda y: loss(y[0])).compile().inputs["apply"]


def test_a_buffer_that_is_written_and_then_replaced_passes():
    def body(self, y):
        self.total = self.total.add_(1) * 2
        return y * self.total

    module, x = with_zeros(body), torch.randn(5, 4)
    model = export(module).compile()
    assert_close([model.forward(x), model.forward(x)], [module(x), module(x)])


def test_a_cache_that_grows_passes():
    def body(self, y):
        if len(self.table) < len(y):
            self.table = torch.arange(len(y)).cos()
        return y * self.table[:, None]

    module, x = Net(body), torch.randn(5, 4)
    module.register_buffer("table", torch.ones(2), persistent=False)
    assert_close(export(module).compile().forward(x), module(x))


def test_bounds_stay_sorted():
    module = Net(lambda self, y, bounds: y + torch.bucketize(y, self.bounds) + torch.bucketize(y, bounds))
    module.register_buffer("bounds", torch.linspace(-1, 1, 300))
    x, bounds = torch.randn(5, 4), torch.linspace(-1, 1, 99)
    assert_close(export(module, bounds).compile().forward(x, bounds), module(x, bounds))


def test_inputs_stay_in_their_domain():
    def body(self, y, chances, ids, offsets, mask):
        bags = F.embedding_bag(ids, y, offsets).sum()
        entropy = torch.distributions.Categorical(chances).entropy().sum()
        return F.binary_cross_entropy(y.sigmoid(), chances) + bags + entropy + (y @ y.T + mask).softmax(1)[0, 0]

    rest = (
        torch.rand(5, 6).softmax(1),
        torch.tensor([4, 0, 2]),
        torch.tensor([0, 2]),
        torch.full((5, 5), -np.inf).triu(1),
    )
    module, x = Net(body), torch.randn(5, 4)
    assert_close(export(module, *rest, loss=True).compile().forward(x, *rest), module(x, *rest))


def test_an_example_that_cannot_run_passes():
    module, ids = nn.Embedding(3, 2), torch.tensor([2, 0])
    assert_close(gradc.export(module, torch.tensor([77, 99])).compile().forward(ids), module(ids))


def test_nothing_of_the_users_changes():
    module, x = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout()), torch.randn(5, 4)
    optimizer = torch.optim.Adam(module.parameters(), torch.tensor(0.1))
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer)
    loss(module(x)).backward()
    optimizer.step()
    pending = loss(module(x))

    def everything():
        tensors = module.state_dict(), [p.grad for p in module.parameters()], optimizer.state_dict()["state"], x
        numbers = optimizer.param_groups[0]["lr"], scheduler.last_epoch, [p.data_ptr() for p in module.parameters()]
        return copy.deepcopy(
            (tensors, numbers, torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()[1])
        )

    before = everything()
    export(module, x=x, optimizer=optimizer, scheduler=scheduler, clip_grad_norm=0.1)
    assert_close(everything(), before, rtol=0, atol=0)
    assert module.training
    pending.backward()


def test_export_may_be_called_without_grad():
    module = nn.Linear(4, 2)
    with torch.inference_mode():
        x = torch.randn(5, 4)
        assert_close(gradc.export(module, x).compile().forward(x), module(x))


def test_verify_and_record_take_all_of_exports_arguments():
    own = inspect.signature(gradc.export).parameters
    for function in (gradc.verify, gradc.record):
        assert {name: inspect.signature(function).parameters[name] for name in own} == dict(own)


def test_verify_fails_a_wrong_export(capsys):
    assert not gradc.verify(Net(counts, steps=0), torch.randn(5, 4), loss=loss)
    assert "module.steps" in capsys.readouterr().out


def test_verify_follows_derivatives_schedulers_and_closures():
    module, x = nn.Sequential(nn.Linear(4, 3), nn.Dropout(), nn.Tanh()), torch.randn(4)
    optimizer = torch.optim.SGD(module.parameters(), 0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.5, total_steps=10)
    options = {"optimizer": optimizer, "scheduler": scheduler, "clip_grad_norm": 0.1, "jacobian": 0, "hessian": 0}
    report = gradc.verify(module, x, loss=lambda y: loss(y) + module[0].weight.square().sum(), **options)
    assert report
    assert {"jacobian.input", "hessian.input", "0.weight.grad", "parameters after step 3"} < report.errors.keys()
    assert module[1].p == 0.5


class Options:
    def __init__(self):
        self.scales = {"all": 1.0}


def test_an_object_argument_that_changes_inside_is_refused():
    x, options = torch.ones(2), Options()
    model = gradc.export(lambda x, options: x * options.scales["all"], (x, options)).compile()
    assert_close(model.forward(x, options), x)
    options.scales["all"] = 3.0
    with pytest.raises(ValueError, match="scales"):
        model.forward(x, options)


@pytest.mark.parametrize("generator", [np.random.default_rng, random.Random, random.SystemRandom])
def test_a_rare_draw_from_a_new_generator_is_refused(generator):
    with pytest.raises(gradc.ExportError, match=r"no seed.*generator\(\)"):
        export(Net(lambda self, y: 0 * y if generator().random() < 1e-9 else y))


def test_a_counter_in_a_user_dict_is_refused():
    def body(self, y):
        self.counts["calls"] += 1
        return y if self.counts["calls"] < 100 else 2 * y

    with pytest.raises(gradc.ExportError, match="reads and changes"):
        export(Net(body, counts=collections.UserDict(calls=0)))


def test_a_loss_that_reads_the_scheduler_is_refused():
    module = nn.Linear(4, 2)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3)
    with pytest.raises(gradc.ExportError, match="which the scheduler changes"):
        export(module, optimizer=optimizer, scheduler=scheduler, loss=lambda y: loss(y) * (1 + scheduler.last_epoch))


def test_a_model_behind_the_loss_gets_no_gradient():
    teacher = nn.Linear(4, 2)
    soft = teacher(torch.randn(5, 4))
    with contextlib.suppress(gradc.ExportError):
        export(nn.Linear(4, 2), loss=lambda y: F.mse_loss(y, soft))
    assert teacher.bias.grad is None


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_norm_that_a_checkpoint_runs_again_is_refused(reentrant):
    module = Net(lambda self, y: checkpoint(self.norm, y, use_reentrant=reentrant), norm=nn.BatchNorm1d(6))
    with pytest.raises(gradc.ExportError, match=r"backward pass changes 'norm\..*checkpoint"):
        export(module)


def test_a_norm_with_two_names_trains():
    norm, x = nn.BatchNorm1d(6), torch.randn(5, 4)
    module = Net(lambda self, y: self.features(y), norm=norm, features=nn.Sequential(norm))
    model = export(module, x=x).compile()
    assert_close(model.train_step(x), loss(module(x)))
    assert_close(model.state_dict()["features.0.running_mean"], norm.running_mean)
