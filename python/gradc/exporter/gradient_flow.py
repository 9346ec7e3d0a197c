"""Keeps a trace's gradients as they were through functionalisation, or refuses it."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from gradc.errors import ExportError
from gradc.exporter import autograd
from gradc.exporter.sources import Line, line_of, refusal, source_of

aten = torch.ops.aten
_GRAD_MODE, _AUTOCAST = torch.ops.higher_order.wrap_with_set_grad_enabled, torch.ops.higher_order.wrap_with_autocast
_INSTEAD_OF_WRITING = "clone() it before the write, or compute a new tensor."


@dataclass
class _Memory:
    has_gradient: bool
    first_write: Line = None


@dataclass
class _Alias:
    memory: _Memory
    detached: bool = False
    lost: bool = False
    """In PyTorch it has a gradient that its memory lacks."""

    @property
    def has_gradient(self) -> bool:
        return self.memory.has_gradient and not self.detached


def _is_float(node: fx.Node) -> bool:
    return any(isinstance(x, torch.Tensor) and x.is_floating_point() for x in pytree.tree_leaves(node.meta.get("val")))


def _aliased(node: fx.Node) -> tuple[fx.Node | None, bool]:
    """The operand that the result is, or may be a view of, and whether it is written."""
    for place, argument in enumerate(node.target._schema.arguments if isinstance(node.target, OpOverload) else []):
        operand = node.args[place] if place < len(node.args) else node.kwargs.get(argument.name)
        if argument.alias_info and isinstance(operand, fx.Node):
            return operand, argument.alias_info.is_write
    return None, False


def _detach_operands(node: fx.Node, operands: Sequence[fx.Node]) -> None:
    for operand in filter(_is_float, operands):
        with node.graph.inserting_before(node):
            detached = node.graph.call_function(aten.detach.default, (operand,))
        detached.meta = {**node.meta, "val": operand.meta["val"]}
        node.replace_input_with(operand, detached)


def _is_private(node: fx.Node) -> bool:
    """Whether its one user is all that can see its memory."""
    return len(node.users) == 1 and isinstance(node.target, OpOverload) and not _aliased(node)[0]


def _walk(module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
    graph = module.graph
    aliases = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    for node in list(graph.nodes):
        if node.op != "call_function":
            aliases.setdefault(node, _Alias(_Memory(False)))
        elif node.target in (_GRAD_MODE, _AUTOCAST):
            start = 1 if node.target is _GRAD_MODE else 4
            body, *operands = node.args[start:]
            aliases[node] = _walk(getattr(module, body.target), [aliases[operand] for operand in operands])
        elif node.target is operator.getitem:
            source = aliases[node.args[0]]
            aliases[node] = source[node.args[1]] if isinstance(source, list | tuple) else source
        else:
            aliases[node] = _follow(node, aliases)
    return fx.node.map_arg(graph.output_node().args[0], aliases.__getitem__)


def _follow(node: fx.Node, aliases: dict[fx.Node, Any]) -> _Alias:
    if node.target in (aten.detach.default, aten.detach_.default):
        node.target = aten.detach.default
        if not _is_private(node.args[0]):
            return _Alias(aliases[node.args[0]].memory, detached=True)
        # A copy is the same to everyone, and can be written in place without regard to what it came from.
        _detach_operands(node, [node.args[0]])
        node.target = aten.clone.default
        return _Alias(_Memory(False))

    operands: dict[fx.Node, _Alias] = {operand: aliases[operand] for operand in node.all_input_nodes}
    aliased, writes = _aliased(node)
    target = operands.get(aliased)
    sources = [operand for operand, alias in operands.items() if alias.has_gradient]
    if target and writes:
        target.memory.first_write = target.memory.first_write or line_of(node)
    if target and writes and target.detached:
        if target.memory.has_gradient:
            raise refusal(
                "a tensor with a gradient is written in place where autograd is off",
                line_of(node),
                "Compute a new tensor. `x + (y - x).detach()` has the value of y and the gradient of x.",
            )
        _detach_operands(node, sources)
        target.lost |= bool(sources)
        return target
    if any(alias.lost for alias in operands.values()):
        what = "a detached tensor got a gradient by a write in place, and is read"
        raise refusal(what, line_of(node), _INSTEAD_OF_WRITING)
    if target and writes:
        target.memory.has_gradient |= bool(sources) and _is_float(node)
        return target
    if target and aliased and torch._C._is_alias_of(aliased.meta["val"], pytree.tree_leaves(node.meta["val"])[0]):
        return target
    creates = node.target is autograd.grad
    return _Alias(_Memory(creates or (bool(sources) and _is_float(node))))


def keep_gradients(module: fx.GraphModule, has_gradient: Sequence[bool]) -> list[Line]:
    """Functionalisation writes through a `detach` as through a view, and so would carry gradients across it.

    `has_gradient` tells for which placeholders a derivative will be taken. The result has, for each, the first line
    that writes to it.
    """
    inputs = [_Alias(_Memory(each)) for each in has_gradient]
    for alias in pytree.tree_leaves(_walk(module, inputs)):
        if isinstance(alias, _Alias) and alias.lost:
            what = "forward returns a detached tensor that got a gradient by a write in place"
            raise refusal(what, alias.memory.first_write, _INSTEAD_OF_WRITING)
    return [each.memory.first_write for each in inputs]


def _names(text: str) -> set[str]:
    return set(text.split())


# Linear in their first operand, whatever the others are.
_LINEAR_IN_FIRST = _names(
    """_to_copy _unsafe_view alias chunk clone contiguous cumsum diagonal div expand expand_as flatten flip gather index
    index_select mean movedim narrow neg numpy_T mT permute repeat reshape reshape_as roll select slice split
    split_with_sizes squeeze sum sum_to_size t transpose tril triu type_as unbind unflatten unsqueeze view view_as"""
)
# Linear in any one operand.
_PRODUCTS = _names("bmm dot einsum matmul mm mul mv outer")
# Linear in these arguments together.
_SUMS = {
    **dict.fromkeys(_names("add sub rsub select_scatter slice_scatter"), (0, 1)),
    **dict.fromkeys(_names("index_put masked_fill"), (0, 2)),
    **dict.fromkeys(_names("index_add scatter scatter_add"), (0, 3)),
    **dict.fromkeys(_names("cat stack"), (0,)),
    "where": (1, 2),
    "copy": (1,),
}
_ZEROS = _names("new_zeros zeros zeros_like")
_SHAPE_ONLY = _ZEROS | _names("_assert_tensor_metadata empty_like full_like new_full new_ones ones_like")


def require_linear_backwards(graph: fx.Graph, is_zero_constant: Callable[[fx.Node], bool]) -> None:
    """Refuses a custom Function whose backward is not, by its ops alone, linear in the gradient that it is given."""
    linear: dict[fx.Node, str] = {}

    def is_zero(value: Any) -> bool:
        if not isinstance(value, fx.Node):
            return bool(value == 0)
        name = getattr(value.target, "_opname", None)
        if name in ("clone", "detach", "lift_fresh_copy", "scalar_tensor"):
            return is_zero(value.args[0])
        return name in _ZEROS or is_zero_constant(value)

    for node in list(graph.nodes):
        name = getattr(node.target, "_opname", None)
        operands = [leaf for leaf in pytree.tree_leaves((node.args, node.kwargs)) if isinstance(leaf, fx.Node)]
        carried = [operand for operand in operands if operand in linear]
        if node.target is autograd.seed:
            linear[node] = node.args[1]
        elif node.target is autograd.transposed:
            if not all(gradient in linear or is_zero(gradient) for gradient in node.args[0]):
                _refuse_backward(linear[node.args[1][0]], node)
        elif carried and name not in _SHAPE_ONLY:
            if name in _SUMS:
                terms = pytree.tree_leaves([node.args[place] for place in _SUMS[name]])
                fits = all(term in linear or is_zero(term) for term in terms)
            elif name in _LINEAR_IN_FIRST or node.target is operator.getitem:
                fits = carried == [node.args[0]] and not node.kwargs.get("rounding_mode")
            else:
                fits = name in _PRODUCTS and len(carried) == 1
            if not fits or not _is_float(node):
                _refuse_backward(linear[carried[0]], node)
            linear[node] = linear[carried[0]]
            # A backward may read a parameter, but gives it no gradient by that.
            _detach_operands(node, [operand for operand in node.all_input_nodes if operand not in linear])


def _refuse_backward(function: str, node: fx.Node) -> None:
    raise ExportError(
        f"the backward of the autograd.Function {function} must be linear in the gradient that it is given, "
        f"and gradc cannot tell that of {node.target}, at {source_of(node)}"
    )
