"""Replaces the simplest writes in place, such as `y += h * k` and `out[t] = y`, by the ops that PyTorch would use."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from gradc.exporter.nodes import DTYPES

aten = torch.ops.aten

# With an operand of another dtype, these would give another dtype than they write.
_ARITHMETIC = {
    aten.add_.Tensor: aten.add.Tensor,
    aten.sub_.Tensor: aten.sub.Tensor,
    aten.mul_.Tensor: aten.mul.Tensor,
    aten.div_.Tensor: aten.div.Tensor,
    aten.relu_.default: aten.relu.default,
    aten.sigmoid_.default: aten.sigmoid.default,
    aten.tanh_.default: aten.tanh.default,
}
OUT_OF_PLACE = _ARITHMETIC | {
    aten.copy_.default: aten.copy.default,
    aten.fill_.Scalar: aten.fill.Scalar,
    aten.fill_.Tensor: aten.fill.Tensor,
}
_SCATTERS = {aten.select.int: aten.select_scatter.default, aten.slice.Tensor: aten.slice_scatter.default}
_REPLAYED = {
    *_SCATTERS,
    *(aten.alias.default, aten.expand.default, aten.permute.default, aten.squeeze.dim, aten.t.default),
    *(aten.transpose.int, aten.unsqueeze.default, aten.view.default),
}


class NotSimple(Exception):
    """The graph has a write that is left to PyTorch."""


@dataclass
class _Tensor:
    base: "_Tensor | None"
    """The one that owns its memory, if that is another."""
    views: tuple[fx.Node, ...] | None
    """The views that lead from the base to it, or None if it is an input or they cannot be replayed."""
    value: fx.Node
    writes: int = 0
    """How many of the writes to its memory `value` reflects."""


def without_writes(graph: fx.Graph) -> fx.Graph:
    """A new graph. `graph` has no composite views, and no ops that write but those of OUT_OF_PLACE."""
    rewriter = _Rewriter()
    for node in graph.nodes:
        rewriter.add(node)
    return rewriter.graph


def _viewed(node: fx.Node) -> fx.Node | None:
    """The operand whose memory the result may share."""
    if node.target is operator.getitem:
        return node.args[0]
    arguments = node.target._schema.arguments if node.op == "call_function" else []
    places = [place for place, argument in enumerate(arguments) if argument.alias_info]
    if places and (places != [0] or not isinstance(node.args[0], fx.Node)):
        raise NotSimple
    return node.args[0] if places else None


class _Rewriter:
    def __init__(self) -> None:
        self.graph = fx.Graph()
        self._tensors: dict[fx.Node, _Tensor] = {}

    def add(self, node: fx.Node) -> None:
        value = self.graph.node_copy(node, lambda operand: self._read(self._tensors[operand], node))
        if node.target in OUT_OF_PLACE:
            value.target = OUT_OF_PLACE[node.target]
            self._tensors[node] = self._tensors[node.args[0]]
            self._write(self._tensors[node], value, node)
        elif viewed := _viewed(node):
            source = self._tensors[viewed]
            views = (*source.views, node) if source.views is not None and node.target in _REPLAYED else None
            # As in PyTorch, a new view reflects no writes, so it is taken again where it is first read.
            self._tensors[node] = _Tensor(source.base or source, views, value)
        else:
            self._tensors[node] = _Tensor(None, None if node.op == "placeholder" else (), value)

    def _read(self, tensor: _Tensor, reader: fx.Node) -> fx.Node:
        """A view is taken again if its base has been written since."""
        if tensor.base and tensor.writes != tensor.base.writes:
            if tensor.views is None:
                raise NotSimple
            tensor.value, tensor.writes = self._replay(tensor.base, tensor.views, reader)[-1], tensor.base.writes
        return tensor.value

    def _write(self, tensor: _Tensor, value: fx.Node, writer: fx.Node) -> None:
        base, dtype = tensor.base or tensor, writer.meta["val"].dtype
        promotes = writer.target in _ARITHMETIC and any(x.meta["val"].dtype != dtype for x in writer.all_input_nodes)
        if tensor.views is None or any(view.target not in _SCATTERS for view in tensor.views):
            raise NotSimple
        if promotes or dtype not in DTYPES or not base.value.meta["val"].is_contiguous():
            raise NotSimple
        wholes = self._replay(base, tensor.views[:-1], writer) if tensor.views else []
        for view, whole in reversed(list(zip(tensor.views, wholes, strict=True))):
            value = self._call(_SCATTERS[view.target], (whole, value, *view.args[1:]), whole, writer)
        base.value, base.writes = value, base.writes + 1
        self._read(tensor, writer)

    def _replay(self, base: _Tensor, views: tuple[fx.Node, ...], cause: fx.Node) -> list[fx.Node]:
        """The base's value, and each view in turn."""
        values = [base.value]
        for view in views:
            values.append(self._call(view.target, (values[-1], *view.args[1:]), view, cause))
            values[-1].kwargs = view.kwargs
        return values

    def _call(self, op: Any, args: tuple[Any, ...], like: fx.Node, cause: fx.Node) -> fx.Node:
        node = self.graph.call_function(op, args)
        node.meta = {**cause.meta, "val": like.meta["val"]}
        return node
