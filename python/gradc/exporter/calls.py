"""Tells when two nodes are the same call but for the elements of their tensors, as the steps of a loop are."""

from collections.abc import Hashable
from typing import Any

from torch import Tensor, fx


def kind_of_call(node: fx.Node, with_storage: bool) -> Hashable:
    """`with_storage`, it also matters where in how large a storage each operand lies."""
    if not all(isinstance(operand.meta.get("val"), Tensor) for operand in node.all_input_nodes):
        return (node,)
    places = {operand: place for place, operand in enumerate(node.all_input_nodes)}

    def described(operand: fx.Node) -> Any:
        x = operand.meta["val"]
        storage = (x.storage_offset(), x.untyped_storage().nbytes()) if with_storage else None
        return places[operand], x.shape, x.stride(), x.dtype, x.device, storage

    # Text tells 1 from 1.0 and from True, and 0.0 from -0.0.
    return node.target, repr(fx.node.map_arg((node.args, node.kwargs), described))
