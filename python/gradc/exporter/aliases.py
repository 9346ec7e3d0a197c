"""Ops such as `einsum`, `meshgrid` and `type_as` may return an operand or a view of one, and their schemas do not say
so. Functionalisation would take those results for copies, and lose what is written through them."""

import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from gradc.exporter.translation import COMPOSITE

aten = torch.ops.aten

_SAFE_VIEWS = {
    aten._unsafe_view.default: aten.view.default,
    aten.unsafe_chunk.default: aten.chunk.default,
    aten.unsafe_split.Tensor: aten.split.Tensor,
    aten.unsafe_split_with_sizes.default: aten.split_with_sizes.default,
}


def _storages_of(node: fx.Node) -> set[torch.UntypedStorage]:
    examples = pytree.tree_leaves(node.meta.get("val"))
    return {torch.func.debug_unwrap(each).untyped_storage() for each in examples if isinstance(each, Tensor)}


def _hides_an_alias(node: fx.Node) -> bool:
    op = node.target
    return (
        isinstance(op, OpOverload)
        and not any(argument.alias_info for argument in op._schema.arguments)
        and op.has_kernel_for_dispatch_key(COMPOSITE)
        and any(_storages_of(node) & _storages_of(operand) for operand in node.all_input_nodes)
    )


def decomposition_of(node: fx.Node) -> fx.Graph:
    """It has a placeholder for each of the node's input nodes."""
    operands = node.all_input_nodes

    def body(*tensors: Tensor) -> Any:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), dict(zip(operands, tensors, strict=True)).get)
        return node.target.decompose(*args, **kwargs)

    return make_fx(body)(*(operand.meta["val"] for operand in operands)).graph


def inline(node: fx.Node, traced: fx.Graph) -> list[tuple[fx.Node, fx.Node]]:
    """Returns the nodes that it erased, each with the new node that took its place, unless an operand did."""
    graph, operands = node.graph, node.all_input_nodes
    copies = dict(zip(traced.find_nodes(op="placeholder"), operands, strict=True))
    with graph.inserting_before(node):
        result = graph.graph_copy(traced, copies)
    for copy in set(copies.values()) - set(operands):
        copy.meta = {**node.meta, "val": copy.meta.get("val")}
    replaced = []
    if isinstance(result, fx.Node):
        node.replace_all_uses_with(result)
        replaced.append((node, result))
    for user in list(node.users):
        assert user.target is operator.getitem
        replaced.append((user, result[user.args[1]]))
        user.replace_all_uses_with(result[user.args[1]])
        graph.erase_node(user)
    graph.erase_node(node)
    return [(old, new) for old, new in replaced if new not in operands]


def spell_out_views(module: fx.GraphModule) -> None:
    for each in module.modules():
        for node in list(each.graph.nodes):
            node.target = _SAFE_VIEWS.get(node.target, node.target)
            if _hides_an_alias(node):
                inline(node, decomposition_of(node))
