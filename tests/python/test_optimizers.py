"""Optimizers, schedulers and clipping, from PyTorch to a graph."""

import json
import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.commands import result
from torch import nn, optim
from torch.optim import lr_scheduler as lr
from torch.testing import assert_close

import gradc
from gradc import export

X = torch.linspace(-1, 2, 12, dtype=torch.float64).view(3, 4).cos()


def loss(y):
    return (y - 1).square().mean()


def linear():
    torch.manual_seed(0)
    return nn.Linear(4, 2).double()


def groups(module):
    return [{"params": [module.weight]}, {"params": [module.bias], "lr": 0.03}]


def train(module, optimizer, steps, schedulers=(), interval=1, clip=None):
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss(module(X)).backward()
        if clip:
            nn.utils.clip_grad_norm_(module.parameters(), **clip)
        optimizer.step()
        for scheduler in schedulers if step % interval == 0 else ():
            scheduler.step()


def assert_trains_alike(module, optimizer, steps, schedulers=(), interval=1, clip=None, **options):
    options |= {"scheduler": list(schedulers), "scheduler_interval": interval, "clip_grad_norm": clip}
    model = export(module, X, loss=loss, optimizer=optimizer, **options).compile()
    for _ in range(steps):
        model.train_step(X)
    train(module, optimizer, steps, schedulers, interval, clip)
    assert_close(model.state_dict(), module.state_dict())
    return model


class Halving(lr.LRScheduler):
    def get_lr(self):
        return [group["lr"] / (1 + (self.last_epoch in (4, 9))) for group in self.optimizer.param_groups]


SCHEDULERS = {
    "a function for each group": lambda o: [lr.LambdaLR(o, [lambda n: min(1, n / 10), lambda n: 0.9**n])],
    "warm-up, then cosine": lambda o: [
        lr.SequentialLR(o, [lr.LinearLR(o, 0.1, total_iters=4), lr.CosineAnnealingLR(o, 6, 0.001)], [4])
    ],
    "one cycle": lambda o: [lr.OneCycleLR(o, [0.1, 0.05], total_steps=43)],
    "cycles from zero": lambda o: [lr.CyclicLR(o, 0, 0.05, 3, 4)],
    "two in turn": lambda o: [lr.StepLR(o, 3, 0.7), lr.ExponentialLR(o, 0.95)],
    "a class of the user's": lambda o: [Halving(o)],
}


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize(("kind", "before"), [(optim.SGD, 0), (optim.AdamW, 3)])
def test_schedulers(name, kind, before):
    module = linear()
    optimizer = kind(groups(module), 0.1)
    schedulers = SCHEDULERS[name](optimizer)
    train(module, optimizer, before, schedulers)
    assert_trains_alike(module, optimizer, 40, schedulers)


def test_a_scheduler_may_count_epochs():
    module = linear()
    optimizer = optim.RMSprop(groups(module), 0.01, momentum=0.5)
    assert_trains_alike(module, optimizer, 20, [lr.CyclicLR(optimizer, 0.001, 0.02, 2)], interval=3)


def rate_at(model, step):
    """The loss is the weight itself, so a step shows its rate."""
    state = {"weight": torch.zeros(1, 1, dtype=torch.float64), "optimizer.step": torch.tensor(step)}
    model.load_state_dict(state)
    model.train_step(X[0, :1] * 0 + 1)
    return -float(model.state_dict()["weight"])


def warm_cosine(step):
    return step / 5 if step < 5 else (1 + math.cos(math.pi * (step - 5) / 30)) / 2


def scheduled(make, **options):
    module = nn.Linear(1, 1, bias=False).double()
    optimizer = optim.SGD(module.parameters(), 1.0)
    return export(module, X[0, :1], optimizer=optimizer, scheduler=make(optimizer), **options)


@pytest.mark.parametrize(
    ("make", "rate"),
    [
        (lambda o: lr.LambdaLR(o, lambda n: min(1, n / 10)), lambda n: 1),
        (lambda o: lr.LambdaLR(o, warm_cosine), warm_cosine),
        (lambda o: lr.StepLR(o, 10**6, 0.5), lambda n: 0.5 ** (n // 10**6)),
        (lambda o: lr.ChainedScheduler([lr.StepLR(o, 50, 0.9999)]), lambda n: 0.9999 ** (n // 50)),
        (lambda o: lr.CosineAnnealingWarmRestarts(o, 7), lambda n: (1 + math.cos(n % 7 / 7 * math.pi)) / 2),
    ],
)
def test_a_schedule_that_settles_has_no_end(make, rate):
    graph = scheduled(make)
    assert graph.path.stat().st_size < 3000
    assert rate_at(graph.compile(), 3_000_003) == pytest.approx(rate(3_000_003), rel=1e-7)


def test_any_other_schedule_fails_after_its_last_step():
    with pytest.warns(UserWarning, match="next 100000 steps"):
        model = scheduled(lambda o: lr.LambdaLR(o, lambda n: 1 if n < 700_000 else 0.1)).compile()
    assert rate_at(model, 100_000) == 1
    with pytest.raises(gradc.CheckError, match="no values beyond update 100001"):
        rate_at(model, 100_001)
    assert model.state_dict()["weight"] == 0
    model = scheduled(lambda o: lr.LambdaLR(o, lambda n: (n + 1) ** -0.5), scheduler_steps=99).compile()
    assert rate_at(model, 99) == pytest.approx(0.1)
    with pytest.raises(gradc.CheckError):
        rate_at(model, 100)


def test_an_executable_follows_the_schedule(gradc, tmp_path):
    module = linear()
    optimizer = optim.Adam(groups(module), 0.1)
    scheduler = lr.OneCycleLR(optimizer, 0.1, total_steps=12)
    export(module, X, loss=loss, optimizer=optimizer, scheduler=scheduler, clip_grad_norm=0.5).save(tmp_path / "m.json")
    np.savez(tmp_path / "data.npz", input=X.numpy())
    out = tmp_path / "out.safetensors"
    result(gradc, "train", tmp_path / "m.json", tmp_path / "data.npz", "--epochs", 12, "--save", out)
    train(module, optimizer, 12, [scheduler], clip={"max_norm": 0.5})
    assert_close(load_file(out), module.state_dict())


def test_schedulers_that_cannot_be_held_are_refused():
    def refused(message, make, given=lambda made: made):
        module = linear()
        optimizer = optim.SGD(module.parameters(), 0.1)
        made = make(optimizer)
        with pytest.raises(gradc.ExportError, match=message):
            export(module, X, loss=loss, optimizer=optimizer, scheduler=given(made))

    class Decaying(lr.ConstantLR):
        def step(self):
            super().step()
            self.optimizer.param_groups[0]["weight_decay"] += 0.1

    refused("a scheduler that export was not given", lambda o: lr.StepLR(o, 1) and None)
    refused(r"\(ReduceLROnPlateau\) that export was not given", lr.ReduceLROnPlateau, lambda made: None)
    refused(r"\(LinearLR\) that export was not", lambda o: [lr.StepLR(o, 1), lr.LinearLR(o)], lambda made: made[0])
    refused("follows a score.*set_learning_rate", lr.ReduceLROnPlateau)
    refused("belongs to another optimizer", lambda o: lr.StepLR(optim.SGD(linear().parameters()), 1))
    refused("other options than the rate and the momentum", Decaying)
    refused("cannot take a step, at .*test_optimizers", lambda o: lr.LambdaLR(o, lambda n: [1][n]))


def test_each_group_takes_a_rate_of_its_own():
    module = nn.Sequential(linear(), nn.Linear(2, 2).double().requires_grad_(False))
    optimizer = optim.SGD([{"params": module[1].parameters()}, *groups(module[0])], 0.1)
    plateau = lr.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, min_lr=[0, 0, 0.02])
    model = export(module, X, loss=loss, optimizer=optimizer, scheduler=False).compile()
    for score in (1, 2):
        plateau.step(score)
    model.set_learning_rate(plateau.get_last_lr())
    model.train_step(X)
    train(module, optimizer, 1)
    assert_close(model.state_dict(), module.state_dict())
    with pytest.raises(ValueError, match="2 learning rates for the model's 3 parameter groups"):
        model.set_learning_rate([0.1, 0.1])
    with pytest.raises(ValueError, match="not negative"):
        model.set_learning_rate([0.1, 0.1, -1])


@pytest.mark.parametrize("clip", [{"max_norm": 0.1}, {"max_norm": 0.1, "norm_type": math.inf}])
def test_clipping(clip):
    module = linear()
    assert_trains_alike(module, optim.SGD(module.parameters(), 0.5), 3, clip=clip)
    with pytest.raises(ValueError, match="clip_grad_norm must be a positive number"):
        export(module, X, loss=loss, optimizer=optim.SGD(module.parameters()), clip_grad_norm=0)


class ZeroOrNone(nn.Module):
    """PyTorch gives the first three layers a gradient of zero, and the bias of `slope` none."""

    def __init__(self):
        super().__init__()
        self.sign, self.power, self.overwritten, self.slope, self.unused = (nn.Linear(4, 4) for _ in range(5))

    def forward(self, x):
        x = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(self.slope(x.sin()).sum(), x, create_graph=True)
        return self.sign(x).sign() + self.power(x) ** 0 + self.overwritten(x).fill_(2) + slope


@pytest.mark.parametrize(("kind", "before"), [(optim.AdamW, 0), (optim.AdamW, 2), (optim.Adagrad, 0)])
def test_weight_decay_acts_on_a_zero_gradient_and_not_on_none(kind, before):
    torch.manual_seed(0)
    module = ZeroOrNone().double()
    optimizer = kind(module.parameters(), 0.05, weight_decay=0.5)
    train(module, optimizer, before)
    assert_trains_alike(module, optimizer, 3, check=False)


@pytest.mark.parametrize(
    ("kind", "shared", "own"),
    [
        (optim.AdamW, {"weight_decay": 0.5}, {"decoupled_weight_decay": False, "name": "ignored"}),
        (optim.Adam, {"weight_decay": 0.5}, {"decoupled_weight_decay": True, "amsgrad": True, "maximize": True}),
        (optim.Adagrad, {"initial_accumulator_value": 0.5}, {"initial_accumulator_value": 9.0, "lr_decay": 0.1}),
        (optim.SGD, {"momentum": 0.9, "nesterov": True}, {"momentum": 0}),
    ],
)
def test_options_of_a_group(kind, shared, own):
    module = linear()
    optimizer = kind([{"params": [module.weight], **own}, {"params": [module.bias]}], 0.1, **shared)
    assert_trains_alike(module, optimizer, 3)


@pytest.mark.filterwarnings("ignore:.*duplicate parameters")
def test_a_parameter_that_is_listed_twice_is_refused():
    module = linear()
    optimizer = optim.SGD([*module.parameters(), module.bias])
    with pytest.raises(gradc.ExportError, match="lists 'bias' twice"):
        export(module, X, loss=loss, optimizer=optimizer)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"schedule": {"name": "TableLR", "factors": []}}, "the number of factors"),
        ({"schedule": {"name": "TableLR", "factors": [[1]]}}, "factors"),
        ({"schedule": {"name": "TableLR", "factors": [1], "period": 2}}, "period"),
        ({"momentum_schedule": 3}, "must be an object"),
        ({"always_step": ["input"]}, "must be a trained parameter"),
    ],
)
def test_a_wrong_optimizer_in_a_file_is_explained(keys, message):
    module = linear()
    graph = export(module, X, loss=loss, optimizer=optim.SGD(module.parameters()), check=False)
    document = json.loads(graph.path.read_text())
    document["optimizer"] |= keys
    graph.path.write_text(json.dumps(document))
    with pytest.raises(gradc.CompileError, match=f"optimizer.*{message}"):
        graph.compile()


class WarmUp(lr.LRScheduler):
    def __init__(self, optimizer, after):
        self.after = after
        super().__init__(optimizer)

    def get_lr(self):
        return [rate * self.last_epoch / 5 for rate in self.base_lrs]

    def step(self):
        return self.after.step() if self.last_epoch >= 5 else super().step()


@pytest.mark.filterwarnings("ignore")
def test_a_scheduler_may_hold_another():
    module = linear()
    optimizer = optim.SGD(module.parameters(), 0.05)
    assert_trains_alike(module, optimizer, 12, [WarmUp(optimizer, lr.CosineAnnealingLR(optimizer, 20))])
