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
from gradc.exporter.snapshot import Snapshot, is_generator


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
        state: Any = object.__getstate__(leaf)
        attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}
        return _Opened(type(leaf), _opened(dict(attributes), opens, (*outer, id(leaf))))

    return pytree.tree_map(open_leaf, value)


def _holds_tensors(value: Any) -> bool:
    """A function or a module stays whole, and its tensors are constants, as those of a closure are."""
    return not isinstance(value, int | float | str | None) and not callable(value) and bool(tensors_in({"": value}))


def _can_be_opened(value: Any) -> bool:
    """Whether its attributes are all there is to it, and matter to a graph."""
    kind: Any = type(value)
    is_plain = kind.__new__ is object.__new__ or kind is SimpleNamespace
    return is_plain and not callable(value) and (dataclasses.is_dataclass(value) or _holds_tensors(value))


def _is_same(given: Any, constant: Any) -> bool:
    return given is constant or (type(given) is type(constant) and bool(np.all(given == constant)))


@dataclass
class Nest:
    """A structure whose tensors have been taken out. Its other leaves are constants."""

    structure: pytree.TreeSpec
    constants: dict[int, Any]
    names: list[str]
    """One for each tensor, made from its path."""
    opened: set[type]
    """The classes whose objects are taken apart."""

    def __post_init__(self) -> None:
        objects = [each for each in self.constants.values() if hasattr(each, "__dict__") and not callable(each)]
        self._snapshots = [Snapshot({type(each).__name__: each}) for each in objects]

    @classmethod
    def of(cls, value: Any, stem: str) -> tuple["Nest", list[Tensor]]:
        opened = set()

        def note(leaf: Any) -> bool:
            if _can_be_opened(leaf):
                opened.add(type(leaf))
            return type(leaf) in opened

        _opened(value, note)
        leaves, structure = pytree.tree_flatten_with_path(_opened(value, lambda leaf: type(leaf) in opened))
        tensors = {path: leaf for path, leaf in leaves if isinstance(leaf, Tensor)}
        names = [".".join([stem, *(str(key).strip(".[]'") for key in path)]) for path in tensors]
        constants = {place: leaf for place, (path, leaf) in enumerate(leaves) if path not in tensors}
        for constant in filter(_holds_tensors, constants.values()):
            raise ExportError(
                f"'{stem}' has tensors inside a {type(constant).__name__}, which gradc cannot take apart; "
                "put them in a tuple, a dict or a dataclass"
            )
        return cls(structure, constants, names, opened), list(tensors.values())

    @property
    def is_tensor(self) -> bool:
        return bool(self.names) and bool(self.structure.is_leaf())

    def fill(self, tensors: Sequence[Any]) -> Any:
        rest, count = iter(tensors), self.structure.num_leaves
        leaves = [self.constants[place] if place in self.constants else next(rest) for place in range(count)]
        return pytree.tree_unflatten(leaves, self.structure)

    def take(self, value: Any, argument: str) -> dict[str, Any]:
        """The tensors of another value with this structure and these constants."""
        if self.opened:
            value = _opened(value, lambda leaf: type(leaf) in self.opened)
        try:
            leaves = self.structure.flatten_up_to(value)
        except ValueError as error:
            raise TypeError(f"'{argument}' is not nested as it was when it was exported: {error}") from None
        for place, constant in self.constants.items():
            if not _is_same(leaves[place], constant):
                raise ValueError(f"'{argument}' was exported with the constant {constant!r}, not {leaves[place]!r}")
        for change in (each for snapshot in self._snapshots for each in snapshot.changes()):
            if not is_generator(change.value):
                raise ValueError(f"'{argument}' was exported before {change.name} became {change.value!r}")
        return dict(zip(self.names, (leaf for i, leaf in enumerate(leaves) if i not in self.constants), strict=True))
