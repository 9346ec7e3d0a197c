"""The arguments and results of an exported module, which may be keywords, nests and constants."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import nn
from torch.utils import _pytree as pytree

from gradc.calling import Call, Convention, name_arguments
from gradc.errors import ExportError
from gradc.exporter.nests import Nest as Nest
from gradc.exporter.nodes import Nodes


def _parameter_names(module: nn.Module) -> list[str]:
    try:
        parameters = inspect.signature(module.forward).parameters.values()
    except ValueError:  # A built-in function, such as torch.tanh.
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


class Signature(Convention):
    """`forward` is called as the module was. The entry points that train take the target too."""

    def __init__(self, module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any], target: Any) -> None:
        known = _parameter_names(module)
        self.positional = [known[i] if i < len(known) else f"arg{i}" for i in range(len(args))]
        self.keywords = list(kwargs)
        given = dict(zip(self.positional, args, strict=True)) | dict(kwargs)
        self.target = None if target is None else "loss_target" if "target" in given else "target"
        if self.target:
            given[self.target] = target
        split = {name: Nest.of(value, name) for name, value in given.items()}
        self.arguments = {name: nest for name, (nest, _) in split.items()}
        for name, constants in self.constants.items():
            # As a constant, it would not be read again.
            if any(isinstance(each, np.ndarray) for each in constants):
                raise ExportError(f"'{name}' is or holds a NumPy array; convert it with torch.from_numpy")
        self.examples = [tensor for _, tensors in split.values() for tensor in tensors]
        self.result: Nest | None = None
        self.derivatives = 0

    @property
    def constants(self) -> dict[str, list[Any]]:
        return {name: list(nest.constants.values()) for name, nest in self.arguments.items()}

    def name_inputs(self, nodes: Nodes) -> list[str]:
        for nest in self.arguments.values():
            nest.names = [nodes.name(name) for name in nest.names]
        return [name for nest in self.arguments.values() for name in nest.names]

    def named(self, tensors: Sequence[Any]) -> dict[str, Any]:
        """Every argument by name, around these tensors."""
        rest = iter(tensors)
        return {name: nest.fill([next(rest) for _ in nest.names]) for name, nest in self.arguments.items()}

    def fill(self, tensors: Sequence[Any]) -> tuple[list[Any], dict[str, Any], Any]:
        """The module's arguments and keywords, and the target."""
        values = self.named(tensors)
        args, kwargs = [values[name] for name in self.positional], {name: values[name] for name in self.keywords}
        return args, kwargs, values[self.target] if self.target else None

    def flat_arguments(self, entry: str, needed: list[str]) -> list[str] | None:
        if entry == "apply":
            return needed
        nests = [nest for name, nest in self.arguments.items() if entry != "forward" or name != self.target]
        if not all(nest.is_tensor for nest in nests) or (entry == "forward" and not self._has_flat_result()):
            return None
        return [nest.names[0] for nest in nests]

    def _has_flat_result(self) -> bool:
        assert self.result
        if self.result.is_tensor:
            return True
        count = len(self.result.names)
        return count > 1 and not self.derivatives and self.result.structure == pytree.tree_structure((0,) * count)

    def flatten(self, call: Call, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if call.name == "apply":
            return super().flatten(call, args, kwargs)
        tensors: dict[str, Any] = {}
        for name, value in name_arguments(call.name, list(self.arguments), args, kwargs).items():
            nest = self.arguments[name]
            tensors |= {nest.names[0]: value} if nest.is_tensor else nest.take(value, name)
        return tensors

    def nest(self, entry: str, results: tuple[Any, ...]) -> Any:
        if entry != "forward" or not self.result:
            return super().nest(entry, results)
        own = self.result.fill(results)
        return (own, *results[len(self.result.names) :]) if self.derivatives else own
