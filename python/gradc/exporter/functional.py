"""Makes a trace functional. PyTorch does that by tracing it twice more, which most traces can be spared.

Both ways must give the same nodes in the same order, since a graph file should not depend on which was taken.
"""

import copy
import operator
from collections.abc import Hashable
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from gradc.exporter import aliases, writes
from gradc.exporter.calls import kind_of_call
from gradc.exporter.translation import COMPOSITE, is_symbolic

aten = torch.ops.aten

# The norms write their statistics without saying so, and as_strided depends on the storage that a retrace gives.
_LEFT_TO_PYTORCH = (aten.instance_norm.default, aten.native_batch_norm.default, aten.as_strided.default)


def functionalised(program: ExportedProgram) -> ExportedProgram:
    """It may be `program` itself, changed."""
    if not _has_plain_signature(program) or not all(map(_is_simple, program.graph.nodes)):
        return retraced(program)
    if any(node.target in writes.OUT_OF_PLACE for node in program.graph.nodes):
        graph = copy.deepcopy(program.graph)
        _expand_composite_views(graph)
        try:
            program.graph_module.graph = writes.without_writes(graph)
        except writes.NotSimple:
            return retraced(program)
    else:
        _expand_composite_views(program.graph)
    _order_constants(program)
    return program


def retraced(program: ExportedProgram) -> ExportedProgram:
    # The passes before this one change graphs, and leave the code that is generated from them as it was.
    for module in program.graph_module.modules():
        module.recompile()
    return program.run_decompositions({aten.instance_norm.default: _tracking_instance_norm})


def _tracking_instance_norm(x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, tracks: bool, *rest: Any) -> Any:
    """Its schema does not say that it writes its statistics, and its decomposition does."""
    if mean is None or not tracks:
        return NotImplemented
    return aten.instance_norm.default._op_dk(COMPOSITE, x, weight, bias, mean, var, tracks, *rest)


def _has_plain_signature(program: ExportedProgram) -> bool:
    signature = program.graph_signature
    held = (*program.state_dict.values(), *program.constants.values())
    return all(type(each) in (Tensor, nn.Parameter) for each in held) and all(
        spec.kind == OutputKind.USER_OUTPUT for spec in signature.output_specs
    )


def _is_simple(node: fx.Node) -> bool:
    """Whether its sizes are known, and its schema tells what it writes."""
    op = node.target
    if node.op in ("placeholder", "output") or op is operator.getitem:
        return True
    return (
        isinstance(op, OpOverload)
        and op.namespace in ("aten", "gradc")
        and (not op._schema.is_mutable or op in writes.OUT_OF_PLACE)
        and op not in _LEFT_TO_PYTORCH
        and (torch.Tag.maybe_aliasing_or_mutating not in op.tags or op is aten.dropout.default)
        # A retrace decomposes the few ops, such as hardshrink, that have a gradient of their own in Python.
        and (torch._C.DispatchKey.Autograd not in op.py_kernels or _is_composite_in_cpp(op))
        and not is_symbolic(node)
    )


def _is_composite_in_cpp(op: OpOverload) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE))


def _is_composite_view(op: Any) -> bool:
    """Such an op, like `reshape`, gives a view for some operands and a copy for others."""
    return op is aten.dropout.default or (
        isinstance(op, OpOverload)
        and any(argument.alias_info for argument in op._schema.arguments)
        and op.has_kernel_for_dispatch_key(COMPOSITE)
    )


def _expand_composite_views(graph: fx.Graph) -> None:
    expansions: dict[Hashable, fx.Graph] = {}
    for node in list(graph.nodes):
        if node.target is aten.lift_fresh_copy.default:
            node.target = aten.clone.default
        elif _is_composite_view(node.target):
            kind = kind_of_call(node, with_storage=False)
            if kind not in expansions:
                expansions[kind] = aliases.decomposition_of(node)
            # The expansion's examples lie in the storage of the node that it was traced for.
            for old, new in aliases.inline(node, expansions[kind]):
                new.meta["val"] = old.meta["val"]


def _order_constants(program: ExportedProgram) -> None:
    """A retrace lists them module by module, and the graph file has them in that order."""
    specs, placeholders = program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder")
    ranks: dict[str, int] = {}

    def owners(target: str) -> list[int]:
        paths = accumulate(target.split(".")[:-1], "{}.{}".format)
        return [ranks.setdefault(path, len(ranks)) for path in paths]

    paths = [owners(spec.target or "") for spec in specs]
    places = [place for place, spec in enumerate(specs) if spec.kind == InputKind.CONSTANT_TENSOR]
    if places:
        following = placeholders[places[-1]].next
        constants = [(specs[place], placeholders[place]) for place in sorted(places, key=paths.__getitem__)]
        for place, (spec, node) in zip(places, constants, strict=True):
            specs[place] = spec
            following.prepend(node)
