"""A PyTorch optimizer, as the `optimizer` of a graph file."""

from dataclasses import dataclass
from typing import Any

import torch

from gradc.errors import ExportError
from gradc.exporter.state import State

_OPTIMIZERS = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop, torch.optim.Adagrad)
_IGNORED_OPTIONS = {"foreach", "fused", "capturable", "differentiable"}


@dataclass
class Optimization:
    optimizer: torch.optim.Optimizer

    def describe(self, state: State) -> dict[str, Any]:
        """Freezes the parameters that it lacks, keeps its state, and returns its entry in the graph file."""
        optimizer = self.optimizer
        name = type(optimizer).__name__
        if type(optimizer) not in _OPTIMIZERS:
            raise ExportError(
                f"gradc has no optimizer {name}; it has torch.optim's {', '.join(o.__name__ for o in _OPTIMIZERS)}"
            )
        if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
            raise ExportError("the optimizer has a hook on its step, which cannot be exported")
        groups = []
        for group in optimizer.param_groups:
            if any(id(parameter) not in state.by_identity for parameter in group["params"]):
                raise ExportError("the optimizer has a parameter that is neither the module's nor the loss's")
            values = [state.by_identity[id(parameter)] for parameter in group["params"] if parameter.requires_grad]
            options = {key: _number(group[key]) for key in optimizer.defaults if key not in _IGNORED_OPTIONS}
            if name == "AdamW":
                options.pop("decoupled_weight_decay", None)
            if values:
                groups.append({"params": values} | options)
        if not groups:
            raise ExportError("the optimizer has no parameter that requires a gradient")
        optimized = {value for group in groups for value in group["params"]}
        state.trained = {value: None for value in state.trained if value in optimized}
        self._take_state(state)

        shared = {key: value for key, value in groups[0].items() if key != "params"}
        own = [{key: value for key, value in group.items() if shared.get(key) != value} for group in groups]
        return {"name": name} | shared | ({"param_groups": own} if len(groups) > 1 else {})

    def _take_state(self, state: State) -> None:
        optimizer, steps = self.optimizer, {}
        for value in state.trained:
            kept = {
                key: held for key, held in optimizer.state.get(state.tensors[value], {}).items() if held is not None
            }
            # SGD keeps no count, and only needs to know whether it has begun.
            steps[value.name] = int(kept.pop("step", bool(kept)))
            if steps[value.name]:
                state.optimizer_state |= {f"optimizer.{value.name}.{key}": held for key, held in kept.items()}
        if any(steps.values()) and any(group.get("dampening", True) for group in optimizer.param_groups):
            state.unstepped = {value for value in state.trained if not steps[value.name]}
        counts = {step: name for name, step in steps.items() if step}
        if len(counts) > 1:
            raise ExportError(f"an optimizer has one count of steps, but these parameters differ in it: {counts}")
        if counts:
            state.optimizer_state["optimizer.step"] = torch.tensor(next(iter(counts)))


def _number(option: Any) -> Any:
    if isinstance(option, list | tuple):
        return [_number(each) for each in option]
    return option.item() if hasattr(option, "item") else option
