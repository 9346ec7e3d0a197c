"""The nodes of a graph file, and the binding of ATen's arguments to the op library's parameters."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch

from gradc import command

DTYPES = {
    getattr(torch, name): name
    for name in ("float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "int32", "int64", "bool")
}


class Unsupported(Exception):
    """The op library has no such op, or none that takes these arguments."""


@dataclass(eq=False)
class Value:
    name: str


class Parameter(NamedTuple):
    name: str
    type: str
    default: str | None

    def convert(self, value: Any) -> Any:
        """`value` as this parameter takes it."""
        if value is None:
            if self.default is None and self.type != "Tensor":
                raise Unsupported
            return None
        if self.type.startswith("'"):
            word = ("none", "mean", "sum")[value] if self.name == "reduction" and isinstance(value, int) else value
            if repr(word) not in self.type.split("|"):
                raise Unsupported
            return word
        items = value if isinstance(value, list | tuple) else [value]
        kind = self.type.split("|")[0]
        if repr(value) not in self.type.split("|") and (
            not all(isinstance(item, _ITEMS.get(kind.removesuffix("s"), ())) for item in items)
            or (items is value and not kind.endswith("s"))
        ):
            raise Unsupported
        # ATen repeats a list of one size, as the library does one number.
        return items[0] if kind == "ints" and len(items) == 1 and self.name in _REPEATED else value

    def is_default(self, value: Any) -> bool:
        if self.default is None:
            return False
        # A number for a tensor has a type, so 1.0 is not 1.
        numeric = self.type == "float" and value is not None and self.default[-1].isdigit() and "/" not in self.default
        return value is None or (float(self.default) == value if numeric else self.default == repr(value))


_ITEMS: dict[str, Any] = {
    "Tensor": Value | int | float | None,
    "int": int,
    "float": int | float,
    "bool": int,
    "dtype": torch.dtype,
    "str": str,
}
_REPEATED = {"kernel_size", "stride", "padding", "dilation", "output_padding"}


class Signature(NamedTuple):
    parameters: list[Parameter]
    several: bool

    def bind(self, arguments: Mapping[str, Any], optional: set[str]) -> tuple[list[Any], dict[str, Any]]:
        """Arguments go by name, and else by place. Those in `optional` hold their defaults, and may be left out."""
        names = [parameter.name for parameter in self.parameters]
        bound = {}
        for place, (name, value) in enumerate(arguments.items()):
            if name in names:
                bound[name] = value
            elif place < len(names) and names[place] not in (*arguments, "inplace"):
                bound[names[place]] = value
            elif name not in optional:
                raise Unsupported
        args: list[Any] = []
        kwargs = {}
        for place, parameter in enumerate(self.parameters):
            if parameter.default is None and parameter.name not in bound:
                raise Unsupported
            value = parameter.convert(bound.get(parameter.name))
            if parameter.default is None and place == len(args):
                args.append(value)
            elif not parameter.is_default(value):
                kwargs[parameter.name] = value
        return args, kwargs


@cache
def library() -> dict[str, list[Signature]]:
    """The overloads of each op, as `gradc ops` lists them."""
    ops = defaultdict(list)
    for name, listed, several in re.findall(r"^  ([\w.]+)\((.*)\)( -> Tensors)?$", command.run("ops"), re.MULTILINE):
        found = [re.fullmatch(r"(\w+): (\S+)(?: = (.*))?", text) for text in re.split(r", (?=\w+: )", listed)]
        ops[name].append(Signature([Parameter(*match.groups()) for match in found if match], bool(several)))
    return dict(ops)


def plain(value: Any) -> Any:
    """`value` as JSON holds it."""
    if isinstance(value, Value):
        return value.name
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, torch.dtype):
        if value not in DTYPES:
            raise Unsupported(f"of {value}")
        return DTYPES[value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Nodes:
    def __init__(self) -> None:
        self.items: list[dict[str, Any]] = []
        self._counts = dict.fromkeys(("nan", "inf", "-inf"), 0)
        self._prefix = ""
        self._made: dict[str, list[Any]] = defaultdict(list)
        self._spare: dict[str, list[Any]] = {}

    def name(self, wanted: str) -> str:
        """A name that no value has yet."""
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._counts[name] = 0
        return name

    @contextmanager
    def within(self, module: str) -> Iterator[None]:
        """Nodes are named after the module that they come from."""
        outer, self._prefix = self._prefix, f"{module}." if module else ""
        try:
            yield
        finally:
            self._prefix = outer

    def start_another_mode(self) -> None:
        """From here on, each node so far stands in for one new node that is the same."""
        self._spare = {key: list(made) for key, made in self._made.items()}

    def forget(self, count: int) -> None:
        """Drops all but the first `count` nodes."""
        for node in self.items[count:]:
            self._made[self._key(node["op"], node["args"], node.get("kwargs", {}))].pop()
        del self.items[count:]

    @staticmethod
    def _key(op: str, args: Any, kwargs: Any) -> str:
        return json.dumps(plain([op, args, kwargs]))

    def add(self, op: str, *args: Any, results: int | None = None, fresh: bool = False, **kwargs: Any) -> Any:
        """One value, or a list of `results` values. A `fresh` node is never shared between modes."""
        key = self._key(op, args, kwargs)
        if not fresh and self._spare.get(key):
            return self._spare[key].pop(0)
        values = [Value(self.name(self._prefix + op)) for _ in range(1 if results is None else results)]
        made = values[0] if results is None else values
        if values:
            self.items.append({"name": made, "op": op, "args": args} | ({"kwargs": kwargs} if kwargs else {}))
        self._made[key].append(made)
        return made

    def call(self, op: str, arguments: Mapping[str, Any], optional: set[str], results: int | None) -> Any:
        """Adds the first overload of `op` that takes `arguments`. It may give only the first of several `results`."""
        for signature in library().get(op, []):
            try:
                args, kwargs = signature.bind(arguments, optional)
            except Unsupported:
                continue
            if signature.several and results is not None:
                return self.add(op, *args, results=results, **kwargs)
            if not signature.several:
                value = self.add(op, *args, **kwargs)
                return value if results is None else [value] + [None] * (results - 1)
        raise Unsupported
