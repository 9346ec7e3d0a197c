"""What a user's objects hold at one moment, to tell what a call has changed and to undo that."""

import inspect
import operator
import random
import re
import sys
import sysconfig
import threading
import weakref
from collections import ChainMap, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from numbers import Number
from types import CodeType, FunctionType, GeneratorType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

# Beyond these it is a data set, which a module reads and does not change.
_MOST_ITEMS, MOST_BYTES = 10_000, 1 << 24
_ATOMS = (str, bytes, Number, np.generic, type(None), torch.dtype, torch.device)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_ABSENT = object()


@dataclass(eq=False)
class Holder:
    """A container, an object's attributes, or the variables that a function names."""

    read: Callable[[], dict[Any, Any]]
    write: Callable[[Any, Any], object]
    spell: Callable[[Any], str]
    container: Any = None
    remove: Callable[[Any], object] | None = None

    def __post_init__(self) -> None:
        self.saved = self.read()

    def restore(self) -> None:
        now = self.read()
        if len(now) == len(self.saved) and all(now.get(key, _ABSENT) is old for key, old in self.saved.items()):
            return
        if self.container is not None and not isinstance(self.container, dict):
            self.container.clear()
            (self.container.update if isinstance(self.container, set) else self.container.extend)(self.saved.values())
            return
        for key in [key for key in now if key not in self.saved]:
            if self.remove:
                self.remove(key)
        for key, old in self.saved.items():
            if now.get(key, _ABSENT) is not old:
                self.write(key, old)


@dataclass
class Change:
    name: str
    value: Any
    places: list[tuple[Holder, Any]]
    """Each holder that refers to the value, with its key there."""

    def held(self) -> list[Any]:
        return [holder.read().get(key) for holder, key in self.places]

    def replace(self, value: Any) -> None:
        for holder, key in self.places:
            holder.write(key, value)


class Snapshot:
    """Follows attributes, containers and closures from `roots`, and the globals that the user's own code names."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.tensors: list[Tensor] = []
        self._holders: list[Holder] = []
        self._names: dict[int, str] = {}
        self._places: dict[int, list[tuple[Holder, Any]]] = defaultdict(list)
        self._versions: dict[int, int] = {}
        self._contents: dict[int, tuple[Any, Any]] = {}
        self._pending = deque([*roots.items(), ("random", random), ("numpy.random", np.random)])
        while self._pending:
            name, value = self._pending.popleft()
            if id(value) not in self._names:
                self._names[id(value)] = name
                self._visit(name, value)

    def _visit(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor):
            self.tensors.append(value)
            self._versions[id(value)] = _version(value)
        elif (content := _content(value)) is not None:
            self._contents[id(value)] = value, content
        self._pending += [(name, each) for each in _parts(value) if not isinstance(each, _ATOMS)]
        for holder in _holders(name, value):
            self._holders.append(holder)
            for key, held in holder.saved.items() if len(holder.saved) <= _MOST_ITEMS else ():
                if not isinstance(held, _ATOMS):
                    self._places[id(held)].append((holder, key))
                    self._pending.append((holder.spell(key), held))

    def restore(self) -> None:
        """Puts back all but the elements of tensors."""
        for holder in self._holders:
            holder.restore()
        for value, content in self._contents.values():
            if not _same(_content(value), content):
                _set_content(value, content)

    def changes(self) -> Iterator[Change]:
        """The values that are not what they were. A container that has grown or shrunk counts as one value."""
        for holder in self._holders:
            now = holder.read()
            if holder.container is not None and now.keys() != holder.saved.keys():
                yield self._change(holder.container)
                continue
            for key, old in holder.saved.items():
                if key in now and not _same(now[key], old):
                    yield Change(_as_written(holder.spell(key)), now[key], [(holder, key)])
        yield from (self._change(each) for each in self.tensors if _version(each) != self._versions[id(each)])
        for value, content in self._contents.values():
            if not isinstance(value, torch.Generator) and not _same(_content(value), content):
                yield self._change(value)

    def _change(self, value: Any) -> Change:
        return Change(_as_written(self._names[id(value)]), value, self._places[id(value)])


def is_generator(value: Any) -> bool:
    """Whether it is one of Python's or NumPy's sources of random numbers."""
    kinds = random.Random | np.random.RandomState | np.random.Generator
    return value is random or value is np.random or isinstance(value, kinds)


def is_plain(tensor: Tensor) -> bool:
    """Whether it has dense elements in memory of its own."""
    special = tensor.is_meta or tensor.is_nested or tensor.is_quantized or nn.parameter.is_lazy(tensor)
    own_ops = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return tensor.layout == torch.strided and not special and not own_ops


def _version(tensor: Tensor) -> int:
    return int(tensor._version) if is_plain(tensor) and not tensor.is_inference() else 0


def _as_written(name: str) -> str:
    return re.sub(r"\._(?:modules|parameters|buffers)\['([^']*)'\]", r".\1", name)


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Tensor):
        return is_plain(a) and is_plain(b) and a.device == b.device and bool(torch.equal(a, b))
    if isinstance(a, np.ndarray):
        return bool(a.shape == b.shape and a.tobytes() == b.tobytes())
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, _ATOMS) and bool(a == b)


def _content(value: Any) -> Any:
    """A copy of what an object keeps outside its attributes, or None."""
    if value is random or (isinstance(value, random.Random) and not isinstance(value, random.SystemRandom)):
        return value.getstate()
    if value is np.random or isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, torch.Generator):
        return value.get_state()
    if isinstance(value, np.ndarray) and value.flags.writeable and value.nbytes <= MOST_BYTES:
        return value.copy()
    # An iterator's progress can be told, though not undone.
    if isinstance(value, GeneratorType) and value.gi_frame:
        return [each for each in value.gi_frame.f_locals.values() if isinstance(each, _ATOMS)]
    if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools"):
        return repr(value), operator.length_hint(value)
    return None


def _set_content(value: Any, content: Any) -> None:
    if isinstance(value, np.ndarray):
        value[...] = content
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = content
    elif not isinstance(value, Iterator):
        (value.setstate if hasattr(value, "setstate") else value.set_state)(content)


def _parts(value: Any) -> list[Any]:
    """What `value` refers to for good."""
    if type(value) is weakref.ref:
        return [value()]
    if isinstance(value, tuple):
        return list(value[:_MOST_ITEMS])
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType):
        return [value.__defaults__, value.__kwdefaults__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if inspect.isbuiltin(value):
        return [value.__self__]
    return [each for each in (value if isinstance(value, type) else type(value)).__mro__ if _is_users(each.__module__)]


def _holders(name: str, value: Any) -> Iterator[Holder]:
    def attribute(key: Any) -> str:
        return f"{value.__name__ if isinstance(value, type) else name}.{key}"

    def item(key: Any) -> str:
        return f"{name}[{key!r}]" if isinstance(key, str | int) else name

    if isinstance(value, dict):
        yield Holder(lambda: dict(dict.items(value)), value.__setitem__, item, value, value.__delitem__)
    elif isinstance(value, set):
        yield Holder(lambda: {each: each for each in value}, lambda key, new: None, item, value)
    elif isinstance(value, list | deque):
        yield Holder(lambda: dict(enumerate(value)), value.__setitem__, item, value)

    if isinstance(value, FunctionType):
        yield from _variables(value)
    if isinstance(value, type):
        if _is_users(value.__module__):
            yield Holder(lambda: dict(vars(value)), partial(setattr, value), attribute, remove=partial(delattr, value))
    elif _has_attributes_to_follow(value):
        if isinstance(held := getattr(value, "__dict__", None), dict):
            yield Holder(held.copy, held.__setitem__, attribute, remove=held.__delitem__)
        if slots := _slots(type(value)):  # type: ignore[arg-type]
            yield Holder(
                lambda: {key: getattr(value, key) for key in slots if hasattr(value, key)},
                partial(object.__setattr__, value),
                attribute,
                remove=partial(object.__delattr__, value),
            )


def _variables(function: FunctionType) -> Iterator[Holder]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

    def filled_cells() -> dict[str, Any]:
        filled = {}
        for key, cell in cells.items():
            with suppress(ValueError):
                filled[key] = cell.cell_contents
        return filled

    if cells:
        yield Holder(filled_cells, lambda key, new: setattr(cells[key], "cell_contents", new), str)
    if _is_users_file(function.__code__.co_filename):
        names = _names_in(function.__code__)
        modules = [each for name in names if isinstance(each := function.__globals__.get(name), ModuleType)]
        for scope in [function.__globals__, *(vars(each) for each in modules if _is_users(each.__name__))]:
            yield Holder(partial(_named, scope, names), scope.__setitem__, str, remove=scope.__delitem__)


def _named(scope: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: scope[name] for name in names if name in scope}


def _names_in(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each))
    return [*code.co_names, *inner]


@cache
def _slots(kind: type) -> list[str]:
    slotted = [each for each in kind.__mro__ if "__slots__" in vars(each)]
    return [key for each in slotted for key, held in vars(each).items() if isinstance(held, MemberDescriptorType)]


def _has_attributes_to_follow(value: Any) -> bool:
    """Not those of a logger, a file or a trace, which are no part of a model."""
    if isinstance(value, UserDict | UserList | ChainMap | threading.local) or type(value) is nn.Parameter:
        return True
    package = str(type(value).__module__).partition(".")[0]
    if isinstance(value, nn.Module | Optimizer | LRScheduler | SimpleNamespace | FunctionType) or package == "argparse":
        return True
    foreign = package in sys.stdlib_module_names or package in ("torch", "numpy", "gradc")
    return not foreign and not isinstance(value, Tensor | ModuleType)


def _is_users(module: str) -> bool:
    if module not in sys.modules or module == "__main__":
        return True
    file = getattr(sys.modules[module], "__file__", None)
    return file is not None and _is_users_file(file) and module.partition(".")[0] != "gradc"


def _is_users_file(file: str) -> bool:
    # PyTorch and NumPy may have been built in place.
    libraries = (*_INSTALLED, *(f"{each.__path__[0]}/" for each in (torch, np)), "<frozen")
    return not file.startswith(libraries) and "-packages/" not in file
