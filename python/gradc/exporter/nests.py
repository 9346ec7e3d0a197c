"""Arguments and results with structure: tuples, lists, dicts, dataclasses and other objects that hold tensors."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils import _pytree as pytree

from gradc.errors import ExportError
from gradc.exporter.leftovers import tensors_in


@dataclass
class _Opened:
    """An object as pytree can take it apart, without its class being registered for the whole process."""

    kind: type
    attributes: dict[str, Any]


def _closed(values: Any, context: tuple[type, list[str]]) -> Any:
    kind, names = context
    value = SimpleNamespace() if kind is SimpleNamespace else object.__new__(kind)
    for name, each in zip(names, values, strict=True):
        object.__setattr__(value, name, each)
    return value


def _taken_apart(opened: _Opened) -> tuple[list[Any], tuple[type, list[str]]]:
    return list(opened.attributes.values()), (opened.kind, list(opened.attributes))


pytree.register_pytree_node(
    _Opened,
    _taken_apart,
    _closed,
    flatten_with_keys_fn=lambda opened: (
        [(pytree.GetAttrKey(name), each) for name, each in opened.attributes.items()],
        _taken_apart(opened)[1],
    ),
)


def _opened(value: Any, opens: Callable[[Any], bool], outer: tuple[int, ...] = ()) -> Any:
    def open_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Tensor) or id(leaf) in outer or not opens(leaf):
            return leaf
        state = object.__getstate__(leaf)
        attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}
        return _Opened(type(leaf), _opened(dict(sorted(attributes.items())), opens, (*outer, id(leaf))))  # type: ignore[attr-defined]

    return pytree.tree_map(open_leaf, value)


def _holds_tensors(value: Any) -> bool:
    """A function or a module stays whole, and its tensors are constants, as those of a closure are."""
    return not isinstance(value, int | float | str | None) and not callable(value) and bool(tensors_in({"": value}))


def _is_record(value: Any) -> bool:
    return (dataclasses.is_dataclass(value) or type(value) is SimpleNamespace) and _is_plain_object(value)


def _is_plain_object(value: Any) -> bool:
    """Whether its attributes are all there is to it."""
    return (type(value).__new__ is object.__new__ or type(value) is SimpleNamespace) and _holds_tensors(value)


@dataclass
class Nest:
    """A structure whose tensors have been taken out. Its other leaves are constants."""

    structure: pytree.TreeSpec
    constants: dict[int, Any]
    names: list[str]
    """One for each tensor, made from its path."""
    opened: set[type]

    @classmethod
    def of(cls, value: Any, stem: str, opens: Callable[[Any], bool] = _is_record) -> tuple["Nest", list[Tensor]]:
        opened = set()

        def noting(leaf: Any) -> bool:
            if opens(leaf):
                opened.add(type(leaf))
            return type(leaf) in opened

        _opened(value, noting)
        leaves, structure = pytree.tree_flatten_with_path(_opened(value, lambda leaf: type(leaf) in opened))
        tensors = {path: leaf for path, leaf in leaves if isinstance(leaf, Tensor)}
        names = [".".join([stem, *(str(key).strip(".[]'") for key in path)]) for path in tensors]
        constants = {place: leaf for place, (path, leaf) in enumerate(leaves) if path not in tensors}
        return cls(structure, constants, names, opened), list(tensors.values())

    @classmethod
    def of_argument(cls, value: Any, name: str) -> tuple["Nest", list[Tensor]]:
        """No array may stay among the constants, where later calls would not read it."""
        nest, tensors = cls.of(value, name, _is_plain_object)
        for constant in nest.constants.values():
            if isinstance(constant, np.ndarray):
                raise ExportError(f"'{name}' is or holds a NumPy array; convert it with torch.from_numpy")
            if _holds_tensors(constant):
                raise ExportError(
                    f"'{name}' has tensors inside a {type(constant).__name__}, which gradc cannot take apart; "
                    "pass them in a tuple, a dict or a dataclass"
                )
        return nest, tensors

    @property
    def is_tensor(self) -> bool:
        return bool(self.names) and bool(self.structure.is_leaf())

    def fill(self, tensors: Sequence[Any]) -> Any:
        rest, count = iter(tensors), self.structure.num_leaves
        leaves = [self.constants[place] if place in self.constants else next(rest) for place in range(count)]
        return pytree.tree_unflatten(leaves, self.structure)

    def take(self, value: Any, argument: str) -> dict[str, Any]:
        """The tensors of another value with this structure and these constants."""
        try:
            leaves = self.structure.flatten_up_to(_opened(value, lambda leaf: type(leaf) in self.opened) if self.opened else value)
        except ValueError as error:
            raise TypeError(f"'{argument}' is not nested as it was when it was exported: {error}") from None
        for place, constant in self.constants.items():
            if leaves[place] is not constant and not (
                type(leaves[place]) is type(constant) and leaves[place] == constant
            ):
                raise ValueError(f"'{argument}' was exported with the constant {constant!r}, not {leaves[place]!r}")
        return dict(zip(self.names, (leaf for i, leaf in enumerate(leaves) if i not in self.constants), strict=True))
