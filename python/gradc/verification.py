"""Compares a compiled module with eager PyTorch."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from gradc.exporter.document import Exporter, Places
from gradc.exporter.optimizers import Optimization
from gradc.exporter.tracing import evaluating
from gradc.model import Model

# A gradient that is zero in exact arithmetic is rounding noise on both sides, so each is measured against at least this
# share of all the gradients' norm.
_NOISE_FLOOR = 1e-3


@dataclass
class Report:
    """True if everything agrees. Printing it gives the table."""

    errors: dict[str, float]
    """The norm of each difference over that of PyTorch's value."""
    tolerance: float
    random: bool
    """The module draws random numbers, which are not PyTorch's, so it cannot agree."""

    def __bool__(self) -> bool:
        return all(error <= self.tolerance for error in self.errors.values())

    def __str__(self) -> str:
        width = max(map(len, self.errors))
        lines = [f"{'':{width}}  relative error"]
        for name, error in self.errors.items():
            lines.append(f"{name:{width}}  {error:14.1e}  {'ok' if error <= self.tolerance else 'DIFFERS'}")
        lines.append(f"gradc {'agrees with' if self else 'differs from'} PyTorch, at a tolerance of {self.tolerance:g}")
        if self.random and not self:
            lines.append("The module draws random numbers, and gradc's are not PyTorch's.")
        return "\n".join(lines)


def verify(
    module: nn.Module | Callable[..., Any],
    args: Sequence[Any] | Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    loss: Callable[..., Tensor] | bool | None = None,
    target: Any = None,
    optimizer: torch.optim.Optimizer | None = None,
    wrt: Places = (),
    steps: int = 3,
    tolerance: float = 1e-3,
    device: Literal["cpu", "cuda"] = "cpu",
) -> Report:
    """Exports as `export` does, and prints how far outputs, gradients and `steps` updates are from PyTorch's.

    It works on a copy of the module and the optimizer, with the dropout layers off.
    """
    module, loss, optimizer = copied(module, loss, optimizer)
    exporter = Exporter(module, args, kwargs, loss, target)
    for each in exporter.task.modules():
        _turn_dropout_off(each)
    comparison = _Comparison(exporter, exporter.run(optimizer and Optimization(optimizer), wrt, {}).compile(device))
    generator = torch.get_rng_state()
    with torch.enable_grad():
        errors = dict(comparison.outputs())
        if "gradients" in comparison.model.inputs:
            errors |= comparison.gradients()
        if optimizer:
            errors |= comparison.steps(optimizer, steps)
    report = Report(errors, tolerance, random=not torch.equal(generator, torch.get_rng_state()))
    print(report)
    return report


def copied(*parts: Any) -> tuple[Any, ...]:
    """A deep copy, in which the parts still share what they shared."""
    # deepcopy refuses a tensor that has a history, such as the weight that weight_norm leaves behind.
    held = [
        value
        for part in parts
        if isinstance(part, nn.Module)
        for each in part.modules()
        for value in vars(each).values()
    ]
    return copy.deepcopy(parts, {id(x): x.detach().clone() for x in held if isinstance(x, Tensor) and not x.is_leaf})


def _turn_dropout_off(module: nn.Module) -> None:
    if isinstance(module, nn.modules.dropout._DropoutNd) or type(module).__name__ == "StochasticDepth":
        module.p = 0.0
    for name in ("dropout", "attention_dropout", "activation_dropout", "drop_prob"):
        if isinstance(getattr(module, name, None), float):
            setattr(module, name, 0.0)


def _norm(tensors: Sequence[Tensor]) -> float:
    return math.hypot(*(float(each.detach().double().nan_to_num(0, 0, 0).norm()) for each in tensors))


def _error(got: Sequence[Tensor], want: Sequence[Tensor], floor: float = 0) -> float:
    differences = []
    for ours, theirs in zip(got, want, strict=True):
        if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
            return math.inf
        ours, theirs = ours.cpu().double(), theirs.detach().cpu().double()
        differences.append((ours - theirs).masked_fill((ours == theirs) | (ours.isnan() & theirs.isnan()), 0))
        if not differences[-1].isfinite().all():
            return math.inf
    return _norm(differences) / max(_norm(want), floor, math.ulp(0))


class _Comparison:
    def __init__(self, exporter: Exporter, model: Model) -> None:
        self.task, self.model, self.signature = exporter.task, model, exporter.signature
        self.inputs = [each.detach().clone() for each in self.signature.examples]
        self.tensors = {
            value.name: x
            for value, x in (*exporter.state.tensors.items(), *zip(exporter.inputs, self.inputs, strict=True))
        }
        self.arguments = self.signature.named(self.inputs)

    def outputs(self) -> Iterator[tuple[str, float]]:
        with evaluating(self.task):
            want = self.task.result_of(self.inputs)
        results = (self.model.forward(**self.arguments), want)
        got, want = (
            [torch.as_tensor(x) for x in pytree.tree_leaves(each) if hasattr(x, "__array__")] for each in results
        )
        for spec, ours, theirs in zip(self.model.outputs["forward"], got, want, strict=True):
            yield spec.name, _error([ours], [theirs])

    def gradients(self) -> Iterator[tuple[str, float]]:
        names = [spec.name for spec in self.model.outputs["gradients"][1:]]
        wrt = [self.tensors[name.removesuffix(".grad")].requires_grad_() for name in names]
        self.task.zero_grad()
        loss = self.task.loss_of(self.inputs)
        if loss.requires_grad:
            loss.backward()
        want = [torch.zeros_like(each) if each.grad is None else each.grad for each in wrt]
        our_loss, *got = map(torch.as_tensor, self.model.gradients(**self.arguments))
        yield "loss", _error([our_loss], [loss])
        floor = _NOISE_FLOOR * _norm(want)
        for name, ours, theirs in zip(names, got, want, strict=True):
            yield name, _error([ours], [theirs], floor)

    def steps(self, optimizer: torch.optim.Optimizer, count: int) -> Iterator[tuple[str, float]]:
        for step in range(1, count + 1):
            optimizer.zero_grad()
            loss = self.task.loss_of(self.inputs)
            loss.backward()
            optimizer.step()
            yield f"loss of step {step}", _error([torch.as_tensor(self.model.train_step(**self.arguments))], [loss])
        got, want = self.model.state_dict(), self.task.module.state_dict()
        parameters = dict(self.task.module.named_parameters(remove_duplicate=False))
        floats = [key for key in got if got[key].is_floating_point()]
        kinds = {
            "parameters": parameters,
            "buffers": [key for key in floats if key not in parameters],
            "counters": got.keys() - floats,
        }
        for kind, keys in kinds.items():
            if keys:
                yield f"{kind} after step {count}", _error([got[key] for key in keys], [want[key] for key in keys])
