"""Finds the tensors in a user's objects, and takes a trace's fake ones out of them again."""

from collections import ChainMap, UserDict, UserList
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.distributions import Distribution, Transform

from gradc.exporter.snapshot import Snapshot


def _is_real(value: Any) -> bool:
    return isinstance(value, Tensor) and not is_fake(value)


class _Search(Snapshot):
    """Also follows the few library objects in which a tensor is likely to be kept."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.misses: dict[Any, int] = {}
        self.collections: list[Collection[Any]] = []
        super().__init__(roots)

    def _visit(self, name: str, value: Any) -> None:
        if hasattr(type(value), "cache_clear") and hasattr(type(value), "cache_info"):
            self.misses[value] = value.cache_info().misses
            self._pending.append((name, value.__wrapped__))
        elif isinstance(value, Distribution | Transform | UserDict | UserList | ChainMap) or _is_real(value):
            self._pending.append((name, vars(value)))
        elif isinstance(value, MappingProxyType):
            self._pending.append((name, dict(value)))
        elif isinstance(value, dict | set | frozenset | list | tuple):
            self.collections.append(value)
        super()._visit(name, value)

    def named_tensors(self) -> list[tuple[str, Tensor]]:
        return [(self._change(each).name, each) for each in self.tensors]


def tensors_in(roots: Mapping[str, Any]) -> list[tuple[str, Tensor]]:
    """Each with a path to it."""
    return _Search(roots).named_tensors()


def known_by_identity(roots: Mapping[str, Any]) -> set[int]:
    """The ids of the tensors that are members or keys of collections, and the ints there, which may be ids."""
    members = (member for collection in _Search(roots).collections for member in collection)
    return {id(each) if isinstance(each, Tensor) else each for each in members if isinstance(each, Tensor | int)}


@contextmanager
def restoring(roots: Mapping[str, Any]) -> Iterator[None]:
    search = _Search(roots)
    try:
        yield
    finally:
        search.restore()
        for cache, misses in search.misses.items():
            if cache.cache_info().misses != misses:
                cache.cache_clear()
