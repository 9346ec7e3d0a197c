"""What a call changes in Python. A graph holds none of it, so a change that a later call reads is refused."""

import inspect
import math
import operator
import os
import random
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from gradc import errors
from gradc.errors import ExportError
from gradc.exporter import sources
from gradc.exporter.snapshot import Change, Snapshot, is_generator

_PACKAGES = tuple(os.path.dirname(each) + os.sep for each in (torch.__file__, np.__file__, errors.__file__))


def poison(change: Change) -> None:
    """Puts something in the changed value's place that spoils every result which depends on it."""
    floats = isinstance(change.value, Tensor) and change.value.is_floating_point()
    change.replace(torch.full_like(change.value, math.nan) if floats else _Unknown())


def refusal(change: Change, call: Callable[[], object]) -> ExportError:
    """Makes the call once more, to find the line."""
    line = _line_that_makes(change, call)
    if is_generator(change.value):
        return _drawing(change.name, line)
    return sources.refusal(
        f"each call reads and changes {change.name}, which a graph would hold constant",
        line,
        "Keep it in a buffer, with register_buffer, or give it as an argument.",
    )


def _drawing(source: str, line: sources.Line) -> ExportError:
    return sources.refusal(
        f"the module draws random numbers from {source}, and a graph would repeat one draw for ever",
        line,
        "Draw with torch.rand or torch.randn, or give the numbers as an argument.",
    )


@contextmanager
def refusing_entropy() -> Iterator[None]:
    """A generator that a call makes and drops leaves no change behind, but takes its seed from the system."""
    lines: list[sources.Line] = []
    seed = random.Random.seed

    def note() -> None:
        for frame, number in traceback.walk_stack(inspect.currentframe()):
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package not in ("gradc", "numpy", "random", "secrets"):
                if package != "torch" and package not in sys.stdlib_module_names:
                    lines.append((frame.f_code.co_filename, number))
                return

    def noting_urandom(count: int) -> bytes:
        note()
        return os.urandom(count)

    def noting_seed(generator: random.Random, value: Any = None, version: int = 2) -> None:
        if value is None:
            note()
        seed(generator, value, version)

    with patch("random._urandom", noting_urandom), patch.object(random.Random, "seed", noting_seed):
        yield
    for line in lines:
        raise _drawing("a generator that has no seed", line)


def _line_that_makes(change: Change, call: Callable[[], object]) -> sources.Line:
    held, line, made = change.held(), None, False
    inside = Snapshot({change.name: held[0] if held else change.value})

    def follow(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal line, made
        file = frame.f_code.co_filename
        if made or file.startswith(_PACKAGES) or frame.f_globals.get("__name__") in sys.stdlib_module_names:
            return None
        made = any(map(operator.is_not, held, change.held())) or any(inside.changes())
        line = line if made else (file, frame.f_lineno)
        return follow

    outer = sys.gettrace()
    sys.settrace(follow)
    try:
        with suppress(Exception):
            call()
    finally:
        sys.settrace(outer)
    return line


class _Unknown:
    """Can be counted with or logged to, which gives another such value. It fails where it is read."""

    def _absorb(self, *args: Any, **kwargs: Any) -> "_Unknown":
        return self

    def _fail(self, *args: Any) -> Any:
        raise TypeError("the value is read")

    __bool__ = __iter__ = __hash__ = __array__ = __str__ = _fail

    def __format__(self, spec: str) -> str:
        return "?"

    def __getattr__(self, name: str) -> "_Unknown":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> "_Unknown":
        in_place = func.__name__.endswith("_") and not func.__name__.endswith("__")
        if in_place or func.__name__.startswith(("__i", "__set")) or "out" in (kwargs or {}):
            raise TypeError("the value is read")
        return cls()


_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "matmul"]
_OTHERS = ["call", "getitem", "setitem", "delitem", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge"]
for _name in (*_BINARY, *(f"r{each}" for each in _BINARY), *_OTHERS):
    setattr(_Unknown, f"__{_name}__", _Unknown._absorb)
