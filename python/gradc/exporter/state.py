"""The parameters, buffers, constants and optimizer of an exported module."""

import itertools
import json
import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch._subclasses.fake_tensor import unset_fake_temporarily

from gradc.errors import ExportError
from gradc.exporter.nodes import DTYPES, Nodes, Value
from gradc.graph import STATE_KEYS

_OPTIMIZERS = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop, torch.optim.Adagrad)
_MOST_INLINE_NUMBERS = 16


def describe(tensor: Tensor, name: str) -> dict[str, Any]:
    if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
        raise ExportError(
            f"'{name}' is {tensor.dtype}, {tensor.layout}; gradc has dense tensors of {', '.join(DTYPES.values())}"
        )
    return {"shape": list(tensor.shape)} | ({} if tensor.dtype == torch.float32 else {"dtype": DTYPES[tensor.dtype]})


def _own_name(target: str) -> str:
    return re.sub(r"^module\.", "", target)


class State:
    """A tensor that the module holds under several names is one piece of state, under the first."""

    def __init__(self, task: nn.Module, nodes: Nodes) -> None:
        self._nodes = nodes
        self.tensors: dict[Value, Tensor] = {}
        self.by_target: dict[str, Value] = {}
        self._by_identity: dict[int, Value] = {}
        self._by_content: dict[Any, Value] = {}
        self.unstepped: set[Value] = set()
        """Parameters that the optimizer has passed over so far, where the count of steps matters."""
        self._optimizer_state: dict[str, Tensor] = {}
        for target, tensor in (
            *task.named_parameters(remove_duplicate=False),
            *task.named_buffers(remove_duplicate=False),
        ):
            if nn.parameter.is_lazy(tensor) or tensor.is_meta:
                raise ExportError(f"'{_own_name(target)}' has no values yet; load them, or call a lazy module once")
            if id(tensor) not in self._by_identity:
                self._by_identity[id(tensor)] = self._declare(_own_name(target), tensor)
            self.by_target[target] = self._by_identity[id(tensor)]
        self._parameters = [value for value, tensor in self.tensors.items() if isinstance(tensor, nn.Parameter)]
        self.trained = {value: None for value in self._parameters if self.tensors[value].requires_grad}
        self._keys = {
            key: self._by_identity[id(tensor)].name
            for key, tensor in task.module.state_dict(keep_vars=True).items()
            if id(tensor) in self._by_identity
        }

    def _declare(self, name: str, tensor: Tensor) -> Value:
        value = Value(self._nodes.name(name))
        self.tensors[value] = tensor
        return value

    def constant(self, tensor: Tensor, name: str = "constant") -> Value:
        if id(tensor) in self._by_identity:
            return self._by_identity[id(tensor)]
        describe(tensor, name)
        with unset_fake_temporarily():
            tensor = tensor.detach().cpu().contiguous()
            key = (tensor.dtype, tensor.shape, tensor.flatten().clone().view(torch.uint8).numpy().tobytes())
            if key not in self._by_content:
                if 0 < tensor.numel() <= _MOST_INLINE_NUMBERS:
                    self._by_content[key] = self._nodes.add("tensor", tensor.tolist(), dtype=tensor.dtype)
                else:
                    self._by_content[key] = self._declare(_own_name(name), tensor)
        return self._by_content[key]

    def require_plain_training(self) -> None:
        """Refuses what changes a parameter's gradient or update without showing in the trace."""
        spans = sorted(
            (str(t.device), t.data_ptr(), t.data_ptr() + t.nbytes, v.name)
            for v, t in self.tensors.items()
            if v in self.trained
        )
        for (device, _, end, name), (next_device, start, _, next_name) in itertools.pairwise(spans):
            if device == next_device and start < end:
                raise ExportError(f"'{name}' and '{next_name}' share memory; to tie them, make them one Parameter")
        for value in self.trained:
            if self.tensors[value]._backward_hooks or self.tensors[value]._post_accumulate_grad_hooks:
                raise ExportError(f"'{value.name}' has a hook on its gradient, which cannot be exported")

    def take_optimizer(self, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
        """Freezes the parameters that it lacks, keeps its state, and returns its entry in the graph file."""
        name = type(optimizer).__name__
        if type(optimizer) not in _OPTIMIZERS:
            raise ExportError(
                f"gradc has no optimizer {name}; it has torch.optim's {', '.join(o.__name__ for o in _OPTIMIZERS)}"
            )
        if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
            raise ExportError("the optimizer has a hook on its step, which cannot be exported")
        groups = []
        for group in optimizer.param_groups:
            if any(id(parameter) not in self._by_identity for parameter in group["params"]):
                raise ExportError("the optimizer has a parameter that is neither the module's nor the loss's")
            values = [self._by_identity[id(parameter)] for parameter in group["params"] if parameter.requires_grad]
            options = {key: _number(group[key]) for key in optimizer.defaults if key not in _IGNORED_OPTIONS}
            if name == "AdamW":
                options.pop("decoupled_weight_decay", None)
            if values:
                groups.append({"params": values} | options)
        if not groups:
            raise ExportError("the optimizer has no parameter that requires a gradient")
        optimized = {value for group in groups for value in group["params"]}
        self.trained = {value: None for value in self.trained if value in optimized}
        self._take_optimizer_state(optimizer)

        shared = {key: value for key, value in groups[0].items() if key != "params"}
        own = [{key: value for key, value in group.items() if shared.get(key) != value} for group in groups]
        return {"name": name} | shared | ({"param_groups": own} if len(groups) > 1 else {})

    def _take_optimizer_state(self, optimizer: torch.optim.Optimizer) -> None:
        steps = {}
        for value in self.trained:
            state = {
                key: held for key, held in optimizer.state.get(self.tensors[value], {}).items() if held is not None
            }
            # SGD keeps no count, and only needs to know whether it has begun.
            steps[value.name] = int(state.pop("step", bool(state)))
            if steps[value.name]:
                self._optimizer_state |= {f"optimizer.{value.name}.{key}": held for key, held in state.items()}
        if any(steps.values()) and any(group.get("dampening", True) for group in optimizer.param_groups):
            self.unstepped = {value for value in self.trained if not steps[value.name]}
        counts = {step: name for name, step in steps.items() if step}
        if len(counts) > 1:
            raise ExportError(f"an optimizer has one count of steps, but these parameters differ in it: {counts}")
        if counts:
            self._optimizer_state["optimizer.step"] = torch.tensor(next(iter(counts)))

    def declarations(self, updated: set[Value]) -> dict[str, Any]:
        """Only a buffer can be updated, so a frozen parameter that the module writes becomes one."""
        parameters, buffers, kept = {}, {}, set(self._parameters) - updated
        for value, tensor in self.tensors.items():
            if value in kept:
                parameters[value.name] = describe(tensor, value.name) | (
                    {} if value in self.trained else {"requires_grad": False}
                )
            else:
                buffers[value.name] = describe(tensor, value.name)
        return {"parameters": parameters, "buffers": buffers}

    def save(self, path: Path) -> None:
        tensors = {value.name: tensor for value, tensor in self.tensors.items()} | self._optimizer_state
        storages = set()
        for name, tensor in tensors.items():
            tensor = tensor.detach().cpu().contiguous()
            # safetensors refuses tensors that share a storage.
            tensors[name] = tensor.clone() if tensor.untyped_storage().data_ptr() in storages else tensor
            storages.add(tensor.untyped_storage().data_ptr())
        save_file(tensors, path, {STATE_KEYS: json.dumps(self._keys)})


_IGNORED_OPTIONS = {"foreach", "fused", "capturable", "differentiable"}


def _number(option: Any) -> Any:
    if isinstance(option, list | tuple):
        return [_number(each) for each in option]
    return option.item() if hasattr(option, "item") else option
