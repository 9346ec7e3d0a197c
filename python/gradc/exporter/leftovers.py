"""Finds the tensors in a user's objects, and takes a trace's fake ones out of them again."""

from collections import ChainMap, UserDict, UserList
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from torch import Tensor
from torch.distributions import Distribution, Transform

from gradc.exporter.snapshot import Snapshot


class _Search(Snapshot):
    """Also follows the few library objects in which a tensor is likely to be kept."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.misses: dict[Any, int] = {}
        super().__init__(roots)

    def _visit(self, name: str, value: Any) -> None:
        if hasattr(type(value), "cache_clear") and hasattr(type(value), "cache_info"):
            self.misses[value] = value.cache_info().misses
            self._pending.append((name, value.__wrapped__))
        elif isinstance(value, Distribution | Transform | UserDict | UserList | ChainMap):
            self._pending.append((name, vars(value)))
        elif isinstance(value, MappingProxyType):
            self._pending.append((name, dict(value)))
        super()._visit(name, value)

    def named_tensors(self) -> list[tuple[str, Tensor]]:
        return [(self._change(each).name, each) for each in self.tensors]


def tensors_in(roots: Mapping[str, Any]) -> list[tuple[str, Tensor]]:
    """Each with a path to it."""
    return _Search(roots).named_tensors()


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
