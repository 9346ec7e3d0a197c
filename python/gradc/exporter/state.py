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
from gradc.exporter.sources import Line, cite
from gradc.graph import STATE_KEYS

_MOST_INLINE_NUMBERS = 16


def describe(tensor: Tensor, name: str) -> dict[str, Any]:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise ExportError(f"'{name}' is sparse or nested; gradc has dense tensors, such as to_dense() gives")
    if tensor.dtype not in DTYPES:
        raise ExportError(f"'{name}' is {tensor.dtype}; gradc has tensors of {', '.join(DTYPES.values())}")
    return {"shape": list(tensor.shape)} | ({} if tensor.dtype == torch.float32 else {"dtype": DTYPES[tensor.dtype]})


def _own_name(target: str) -> str:
    return re.sub(r"^module\.", "", target)


def _span(tensor: Tensor) -> tuple[int, int]:
    """The addresses of its first byte and of the one after its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.itemsize


def _overlap(first: Tensor, second: Tensor) -> bool:
    """Whether they have a byte in common, which the columns of one matrix have not."""
    starts, ends = zip(_span(first), _span(second), strict=True)
    if first.device != second.device or max(starts) >= min(ends):
        return False
    taken = torch.zeros(max(ends) - min(starts), dtype=torch.bool)

    def bytes_of(x: Tensor) -> Tensor:
        strides = [stride * x.itemsize for stride in x.stride()]
        return taken.as_strided([*x.shape, x.itemsize], [*strides, 1], x.data_ptr() - min(starts))

    bytes_of(first).fill_(True)
    return bool(bytes_of(second).any())


class State:
    """A tensor that the module holds under several names is one piece of state, under the first."""

    def __init__(self, task: nn.Module, nodes: Nodes) -> None:
        self._nodes = nodes
        self.tensors: dict[Value, Tensor] = {}
        self.by_target: dict[str, Value] = {}
        self.by_identity: dict[int, Value] = {}
        self._by_content: dict[Any, Value] = {}
        self.unstepped: set[Value] = set()
        """Parameters that the optimizer has passed over so far, where the count of steps matters."""
        self._constants: list[tuple[str, Tensor]] = []
        self.optimizer_state: dict[str, Tensor] = {}
        for target, tensor in (
            *task.named_parameters(remove_duplicate=False),
            *task.named_buffers(remove_duplicate=False),
        ):
            if nn.parameter.is_lazy(tensor) or tensor.is_meta:
                raise ExportError(f"'{_own_name(target)}' has no values yet; load them, or call a lazy module once")
            describe(tensor, _own_name(target))
            if id(tensor) not in self.by_identity:
                self.by_identity[id(tensor)] = self._declare(_own_name(target), tensor)
            self.by_target[target] = self.by_identity[id(tensor)]
        self._parameters = [value for value, tensor in self.tensors.items() if isinstance(tensor, nn.Parameter)]
        self.trained = {value: None for value in self._parameters if self.tensors[value].requires_grad}
        self._keys = {
            key: self.by_identity[id(tensor)].name
            for key, tensor in task.module.state_dict(keep_vars=True).items()
            if id(tensor) in self.by_identity
        }

    def _declare(self, name: str, tensor: Tensor) -> Value:
        value = Value(self._nodes.name(name))
        self.tensors[value] = tensor
        return value

    def constant(self, tensor: Tensor, name: str = "constant") -> Value:
        if id(tensor) in self.by_identity:
            return self.by_identity[id(tensor)]
        describe(tensor, _own_name(name))
        with unset_fake_temporarily():
            tensor = tensor.detach().cpu().contiguous()
            key = (tensor.dtype, tensor.shape, tensor.flatten().clone().view(torch.uint8).numpy().tobytes())
            if key not in self._by_content:
                if 0 < tensor.numel() <= _MOST_INLINE_NUMBERS:
                    self._by_content[key] = self._nodes.add("tensor", tensor.tolist(), dtype=tensor.dtype)
                else:
                    self._by_content[key] = self._declare(_own_name(name), tensor)
        return self._by_content[key]

    def read(self, tensor: Tensor, target: str, line: Line) -> Value:
        """A tensor of the user's that is neither a parameter nor a buffer."""
        if id(tensor) not in self.by_identity:
            self._constants.append((f"the tensor that is read at {cite(line)}\n", tensor))
        return self.constant(tensor, target)

    def require_no_sharing(self, changing: set[Value]) -> None:
        """In a graph each tensor has memory of its own, so a change of one would not reach another."""
        named = [(f"'{value.name}' ", tensor, value in changing) for value, tensor in self.tensors.items()]
        named += [(name, tensor, False) for name, tensor in self._constants]
        named = sorted((each for each in named if each[1].numel()), key=lambda each: each[1].data_ptr())
        for place, (name, tensor, changes) in enumerate(named):
            end = _span(tensor)[1]
            for other_name, other, other_changes in itertools.islice(named, place + 1, None):
                if other.data_ptr() >= end:
                    break
                if (changes or other_changes) and _overlap(tensor, other):
                    first, second = sorted([name, other_name])
                    raise ExportError(
                        f"{first}and {second}share memory, and one of them changes. To tie them, make them one "
                        "Parameter or buffer, and take any view of it in forward. To part them, clone() one."
                    )

    def require_plain_training(self) -> None:
        """Refuses what changes a parameter's gradient or update without showing in the trace."""
        for value in self.trained:
            if self.tensors[value]._backward_hooks or self.tensors[value]._post_accumulate_grad_hooks:
                raise ExportError(f"'{value.name}' has a hook on its gradient, which cannot be exported")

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
        tensors = {value.name: tensor for value, tensor in self.tensors.items()} | self.optimizer_state
        storages = set()
        for name, tensor in tensors.items():
            tensor = tensor.detach().cpu().contiguous()
            # safetensors refuses tensors that share a storage.
            tensors[name] = tensor.clone() if tensor.untyped_storage().data_ptr() in storages else tensor
            storages.add(tensor.untyped_storage().data_ptr())
        save_file(tensors, path, {STATE_KEYS: json.dumps(self._keys)})
