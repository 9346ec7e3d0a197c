"""A PyTorch optimizer, with its schedulers and its clipping, as the `optimizer` of a graph file."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gradc.errors import ExportError
from gradc.exporter.nodes import Value
from gradc.exporter.schedulers import Scheduling
from gradc.exporter.state import State

Clipping = float | Mapping[str, float | str] | None
"""`max_norm`, or that and `norm_type` by name."""

_OPTIMIZERS = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop, torch.optim.Adagrad)
_IGNORED_OPTIONS = {"params", "foreach", "fused", "capturable", "differentiable"}


def clipping_keywords(given: Clipping) -> dict[str, float] | None:
    if given is None:
        return None
    keywords = dict(given) if isinstance(given, Mapping) else {"max_norm": given}
    try:
        numbers = {key: float(value) for key, value in keywords.items()}
    except (TypeError, ValueError):
        numbers = {}
    if numbers.keys() - {"norm_type"} != {"max_norm"} or not all(each > 0 for each in numbers.values()):
        raise ValueError(f"clip_grad_norm must be a positive number, or a dict of max_norm and norm_type: {given!r}")
    return numbers


@dataclass
class Optimization:
    optimizer: torch.optim.Optimizer
    scheduling: Scheduling | None = None
    clipping: dict[str, float] | None = None
    _without_gradient: set[int] = field(default_factory=set)
    _with_zero_gradient: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        optimizer = self.optimizer
        if type(optimizer) not in _OPTIMIZERS:
            known = ", ".join(each.__name__ for each in _OPTIMIZERS)
            raise ExportError(f"gradc has no optimizer {type(optimizer).__name__}; it has torch.optim's {known}")
        if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
            raise ExportError("the optimizer has a hook on its step, which cannot be exported")
        # A scheduler wraps the step too, only to note that it was called.
        if inspect.unwrap(optimizer.step) is not inspect.unwrap(type(optimizer).step):
            raise ExportError("the optimizer's step has been replaced, which cannot be exported")

    @property
    def parameters(self) -> list[Tensor]:
        return [each for group in self.optimizer.param_groups for each in group["params"]]

    @property
    def moves_without_gradient(self) -> bool:
        """Whether it matters that PyTorch steps a parameter whose gradient is zero, and passes over one with none."""
        return bool(self.optimizer.state) or any(group["weight_decay"] for group in self.optimizer.param_groups)

    def note_gradients(self) -> None:
        """After a backward pass in PyTorch. Which parameters it reaches cannot be told from the graph's ops."""
        self._without_gradient = {id(each) for each in self.parameters if each.grad is None}
        reached = [each for each in self.parameters if each.grad is not None]
        self._with_zero_gradient = {id(each) for each in reached if not each.grad.to_dense().any()}

    def step(self, done: int) -> None:
        """One update in PyTorch, which follows `done` others since the export."""
        if self.scheduling and done and done % self.scheduling.interval == 0:
            self.scheduling.step()
        if self.clipping:
            for each in self.parameters:
                each.grad = None if each.grad is None else each.grad.to_dense()
            torch.nn.utils.clip_grad_norm_(self.parameters, **self.clipping)
        self.optimizer.step()

    def describe(self, state: State) -> dict[str, Any]:
        """Freezes the parameters that it lacks, keeps its state, and returns its entry in the graph file."""
        members = self._members(state)
        optimized = {value for values in members for value in values}
        state.trained = {value: None for value in state.trained if value in optimized}
        if not state.trained:
            raise ExportError("the optimizer has no parameter that requires a gradient")
        skipped = [value for value in state.trained if id(state.tensors[value]) in self._without_gradient]
        done = self._take_state(state, set(skipped))

        kind = type(self.optimizer)
        # AdamW is Adam with one option on, which a group may turn off again.
        if kind is torch.optim.AdamW and not all(
            each["decoupled_weight_decay"] for each in self.optimizer.param_groups
        ):
            kind = torch.optim.Adam
        schedules = self.scheduling.options(done) if self.scheduling else [{}] * len(members)
        keys = [key for key in inspect.signature(kind).parameters if key not in _IGNORED_OPTIONS]
        groups = [
            {"params": values} | {key: _number(group[key]) for key in keys} | scheduled
            for values, group, scheduled in zip(members, self.optimizer.param_groups, schedules, strict=True)
            if values
        ]
        for group in groups:
            if group.get("nesterov") and not group["momentum"]:
                group["nesterov"] = False
        # The last group is the optimizer's own, so that the file has exactly one rate for each group.
        shared = {key: value for key, value in groups.pop().items() if key != "params"}
        extras = {
            "param_groups": [_over(shared, group) for group in groups],
            "clip_grad_norm": self.clipping,
            "always_step": [value for value in state.trained if id(state.tensors[value]) in self._with_zero_gradient],
            "never_step": skipped,
        }
        return {"name": kind.__name__} | shared | {key: value for key, value in extras.items() if value}

    def _members(self, state: State) -> list[list[Value]]:
        seen = set()
        for parameter in self.parameters:
            value = state.by_identity.get(id(parameter))
            if value is None:
                raise ExportError("the optimizer has a parameter that is neither the module's nor the loss's")
            if parameter.requires_grad and value not in state.trained:
                raise ExportError(f"the optimizer trains '{value.name}', which is no nn.Parameter; make it one")
            if parameter.requires_grad and value in seen:
                raise ExportError(f"the optimizer lists '{value.name}' twice, and so steps it twice; list it once")
            seen.add(value)
        # A group that is all frozen keeps its place among the rates.
        listed = [group["params"] for group in self.optimizer.param_groups]
        kept = [[each for each in group if each.requires_grad] or group[:1] for group in listed]
        return [[state.by_identity[id(each)] for each in group] for group in kept]

    def _take_state(self, state: State, skipped: set[Value]) -> int:
        """Returns the count of updates so far."""
        optimizer, steps = self.optimizer, {}
        for value in (each for each in state.trained if each not in skipped):
            kept = {
                key: held for key, held in optimizer.state.get(state.tensors[value], {}).items() if held is not None
            }
            # SGD keeps no count, and only needs to know whether it has begun.
            steps[value] = int(kept.pop("step", bool(kept)))
            state.optimizer_state |= {f"optimizer.{value.name}.{key}": held.to_dense() for key, held in kept.items()}
        if any(steps.values()) and any(group.get("dampening", True) for group in optimizer.param_groups):
            state.unstepped = {value for value, step in steps.items() if not step}
        counts = {step: value.name for value, step in steps.items() if step}
        if len(counts) > 1:
            raise ExportError(f"an optimizer has one count of steps, but these parameters differ in it: {counts}")
        if counts:
            state.optimizer_state["optimizer.step"] = torch.tensor(next(iter(counts)))
        return next(iter(counts), 0)


def _over(shared: Mapping[str, Any], group: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that make `group` of `shared`."""
    return {key: group.get(key) for key in {**group, **shared} if group.get(key) != shared.get(key)}


def _number(option: Any) -> Any:
    if isinstance(option, list | tuple):
        return [_number(each) for each in option]
    return option.item() if hasattr(option, "item") else option
