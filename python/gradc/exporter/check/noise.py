"""Random numbers are not PyTorch's, so for the check both sides take the same fixed stand-ins for their draws.

A draw of zeros and ones becomes a number near its mean, so dropout only scales. Other draws are patterns of a shape.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from gradc.exporter.nodes import library

Op = Callable[..., Any]
"""Calls an op by its name, in PyTorch or in a graph."""

_PRIME = 4093
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d")
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_DRAWS = ("bernoulli", "rand", "uniform", "randn", "normal", "randint", "randperm")


def _uniform(op: Op, like: Any) -> Any:
    ones = op("flatten", op("ones_like", like, dtype=torch.int64))
    place = op("remainder", op("cumsum", ones, 0), _PRIME)
    mixed = op("remainder", op("mul", op("mul", place, op("add", place, 1777)), op("add", place, 911)), _PRIME)
    # Short of 1 even in bfloat16.
    return op("reshape_as", op("div", op("add", op("double", mixed), 8), 4160), like)


def _stand_in(op: Op, kind: str, like: Any, arguments: Mapping[str, Any]) -> Any:
    """For a draw with the shape and dtype of `like`. None if there is none for this kind."""
    if kind == "bernoulli":
        chance = arguments.get("p")
        chance = arguments["input"] if chance is None else chance
        chance = op("mul", op("ones_like", like, dtype=torch.float64), chance)
        return op("type_as", op("mul", chance, op("add", op("mul", chance, -0.5), 1.5)), like)
    if kind in ("rand", "uniform"):
        start, width = arguments.get("from", 0), arguments.get("to", 1) - arguments.get("from", 0)
    elif kind in ("randn", "normal"):
        width = arguments.get("std", 1) * math.sqrt(12)
        start = arguments.get("mean", 0) - width / 2
    elif kind == "randint":
        low = arguments.get("low", 0)
        return op("type_as", op("add", op("floor", op("mul", _uniform(op, like), arguments["high"] - low)), low), like)
    elif kind == "randperm":
        return op("type_as", op("argsort", _uniform(op, like), stable=True), like)
    else:
        return None
    return op("type_as", op("add", op("mul", _uniform(op, like), width), start), like)


def _kind(name: str) -> str:
    """`normal` takes tensors, unlike `normal_`, and has no stand-in."""
    return "" if name == "normal" else name.removesuffix("_").removesuffix("_like")


def in_pytorch(func: Any, args: Any, kwargs: Mapping[str, Any], drawn: Any) -> Tensor | None:
    """The stand-in for what an ATen op has `drawn`."""

    def op(name: str, first: Any, *rest: Any, **keywords: Any) -> Any:
        return torch.ones_like(first, **keywords) if name == "ones_like" else getattr(first, name)(*rest, **keywords)

    names = ["input" if each.name == "self" else each.name for each in func._schema.arguments]
    arguments = dict(zip(names, args, strict=False)) | dict(kwargs)
    if func._opname == "bernoulli_":
        arguments.setdefault("p", 0.5)
    return _stand_in(op, _kind(func._opname), drawn, arguments) if isinstance(drawn, Tensor) else None


def in_graph(document: Mapping[str, Any]) -> dict[str, Any]:
    """The graph file with stand-ins for its draws."""
    nodes: list[dict[str, Any]] = []
    numbers = itertools.count()

    def op(name: str, *args: Any, **kwargs: Any) -> str:
        kwargs = {key: str(each) if isinstance(each, torch.dtype) else each for key, each in kwargs.items()}
        nodes.append({"name": f"stand-in {next(numbers)}", "op": name, "args": args, "kwargs": kwargs})
        return str(nodes[-1]["name"])

    for node in document.get("nodes", []):
        name = node["op"]
        if name in (*_DROPOUTS, *_RECURRENT, "scaled_dot_product_attention"):
            node = _without_dropout(op, node)
        elif _kind(name) in _DRAWS:
            # Only the shape of the draw is read, so it is never made.
            like = op(name, *node["args"], **node.get("kwargs", {}))
            node = {"name": node["name"], "op": "detach", "args": [_stand_in(op, _kind(name), like, _arguments(node))]}
        nodes.append(node)
    return {**document, "nodes": nodes} if "nodes" in document else dict(document)


def _without_dropout(op: Op, node: dict[str, Any]) -> dict[str, Any]:
    """Scales an operand by what PyTorch's dropout makes of the stand-in for `bernoulli`."""
    name, arguments = node["op"], _arguments(node)
    key = "p" if name in _DROPOUTS else "dropout" if name in _RECURRENT else "dropout_p"
    rate = arguments.get(key, 0.5 if name in _DROPOUTS else 0)
    if not 0 < rate < 1 or not arguments.get("training", arguments.get("train", True)):
        return node
    if name in _RECURRENT:
        # Each layer but the first has dropout before its input weights, which come first in each direction.
        weights, directions = arguments["params"], 1 + bool(arguments["bidirectional"])
        count = len(weights) // arguments["num_layers"] // directions
        arguments["params"] = [
            op("mul", each, 1 + rate / 2) if place % count == 0 and place >= count * directions else each
            for place, each in enumerate(weights)
        ]
    else:
        scaled = "input" if name in _DROPOUTS else "value"
        arguments[scaled] = op("mul", arguments[scaled], 1 + rate / 2)
    return {**node, "args": [], "kwargs": {**arguments, key: 0}}


def _arguments(node: Mapping[str, Any]) -> dict[str, Any]:
    """The exporter gives by place exactly the arguments that have no default."""
    overloads = (
        [each.name for each in overload.parameters if each.default is None] for overload in library()[node["op"]]
    )
    names = next(each for each in overloads if len(each) == len(node["args"]))
    return dict(zip(names, node["args"], strict=True), **node.get("kwargs", {}))
