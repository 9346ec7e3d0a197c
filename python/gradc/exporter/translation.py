"""Turns a functional FX graph into nodes. An op that the library lacks goes through PyTorch's decompositions."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from gradc.errors import ExportError
from gradc.exporter import aten_lowerings, autograd, ties  # noqa: F401, it adds rules
from gradc.exporter.calls import kind_of_call
from gradc.exporter.nodes import DTYPES, Nodes, Unsupported, Value
from gradc.exporter.sources import DEPENDS_ON_DATA, source_of

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_MOST_NESTED = 8
_SYMBOLIC = "a size or a Python number that depends on the data"


def _module_of(node: fx.Node) -> str:
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return re.sub(r"^module\b\.?", "", paths[-1]) if paths else ""


def _example(node: fx.Node) -> Any:
    return node.meta.get("val")


def is_symbolic(node: fx.Node) -> bool:
    return any(
        isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool)
        or (isinstance(example, torch.Tensor) and not all(isinstance(size, int) for size in example.shape))
        for example in pytree.tree_leaves(_example(node))
    )


def _decomposition(op: OpOverload) -> Any:
    if op in aten_lowerings.DECOMPOSITIONS:
        return aten_lowerings.DECOMPOSITIONS[op]
    # Autograd differentiates this one. Those in Python may have another gradient at a kink.
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE):
        return partial(op._op_dk, COMPOSITE)
    if op._can_decompose():
        return op.decompose
    if found := getattr(op, "impl_aten", None) or decomposition_table.get(op):
        return found
    raise Unsupported


def needed_by_outputs(graph: fx.Graph) -> set[fx.Node]:
    """That leaves out PyTorch's assertions about its own tracing."""
    needed = {graph.output_node()}
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return needed


class Translator:
    def __init__(self, nodes: Nodes, constant: Callable[[torch.Tensor], Value]) -> None:
        self.nodes = nodes
        self._constant = constant
        self._lacking: dict[str, dict[str, None]] = defaultdict(dict)
        self._depth = 0
        self._decompositions: dict[Hashable, fx.GraphModule] = {}

    def translate(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        """The values of the graph's outputs."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        read = needed_by_outputs(module.graph)
        grads = module.graph.find_nodes(op="call_function", target=autograd.grad)
        variables = {each for node in grads for each in node.args[1]}
        for node in module.graph.nodes:
            if node in read and node.op not in ("placeholder", "output"):
                values[node] = (self._node if self._depth > 0 else self._noting_a_lack)(node, values, read)
            # An idle view is its operand, and equal constants are one. A gradient must tell them apart.
            if node in read and node in variables:
                values[node] = self.nodes.add("clone", values[node])
        return fx.node.map_arg(module.graph.output_node().args[0], values.__getitem__)

    def _noting_a_lack(self, node: fx.Node, values: dict[fx.Node, Any], read: set[fx.Node]) -> Any:
        try:
            with self.nodes.within(_module_of(node)):
                return self._node(node, values, read)
        except Unsupported as error:
            # What follows from such a size is not listed again.
            if not any(map(is_symbolic, node.all_input_nodes)):
                what = _SYMBOLIC if is_symbolic(node) else f"{node.target} {error}".strip()
                self._lacking[what][source_of(node)] = None
            return pytree.tree_map(lambda _: Value("?"), _example(node))

    def refuse_what_is_lacking(self) -> None:
        if self._lacking:
            listed = (
                f"  {op}\n" + "\n".join(f"    at {line}" for line in lines) for op, lines in self._lacking.items()
            )
            advice = [DEPENDS_ON_DATA] if _SYMBOLIC in self._lacking else []
            raise ExportError("\n".join(["gradc lacks these ops:", *listed, *advice]))

    def _node(self, node: fx.Node, values: dict[fx.Node, Any], read: set[fx.Node]) -> Any:
        if node.op == "get_attr":
            held = operator.attrgetter(node.target)(node.graph.owning_module)
            return self._constant(held) if isinstance(held, torch.Tensor) else None
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        if node.target is operator.getitem:
            return args[0][args[1]]
        for example in pytree.tree_leaves(_example(node)):
            if isinstance(example, torch.Tensor) and example.dtype not in DTYPES:
                raise Unsupported(f"of {example.dtype}")
        if any(map(is_symbolic, [node, *node.all_input_nodes])) or not isinstance(node.target, OpOverload):
            raise Unsupported
        before = len(self.nodes.items)
        try:
            result = aten_lowerings.spell(self._call(node, args, kwargs))
            if all(result[user.args[1]] for user in node.users if user in read and user.target is operator.getitem):
                return result
            self.nodes.forget(before)
        except Unsupported as error:
            if error.args:
                raise
        return self._decompose(node, args, kwargs)

    def _call(self, node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any]) -> aten_lowerings.Call:
        op = node.target
        if op.namespace not in ("aten", "gradc"):
            raise Unsupported
        schema = [each for each in op._schema.arguments if each.name not in aten_lowerings.IGNORED]

        def named(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
            given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
            return {each.name: given.get(each.name, each.default_value) for each in schema}

        arguments = named(args, kwargs)
        defaulted = {
            each.name for each in schema if each.has_default_value() and arguments[each.name] == each.default_value
        }
        examples = named(*fx.node.map_arg((node.args, node.kwargs), _example))
        return aten_lowerings.Call(self.nodes, op._opname, arguments, defaulted, examples, _example(node))

    def _decompose(self, node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._depth == _MOST_NESTED:
            raise Unsupported
        kind = kind_of_call(node, with_storage=True)
        if kind not in self._decompositions:
            self._decompositions[kind] = _traced_decomposition(node, args, kwargs)
        operands = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, Value)]
        self._depth += 1
        try:
            return self.translate(self._decompositions[kind], operands)
        finally:
            self._depth -= 1


def _traced_decomposition(node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any]) -> fx.GraphModule:
    """It has an input for each value among the arguments."""
    decomposition = _decomposition(node.target)
    leaves, structure = pytree.tree_flatten((args, kwargs))
    examples = pytree.tree_leaves(fx.node.map_arg((node.args, node.kwargs), _example))
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, Value)]

    def body(*tensors: torch.Tensor) -> Any:
        filled = dict(enumerate(leaves)) | dict(zip(places, tensors, strict=True))
        args, kwargs = pytree.tree_unflatten(filled.values(), structure)
        result = decomposition(*args, **kwargs)
        if result is NotImplemented:
            raise Unsupported
        return list(result) if isinstance(result, tuple) else result

    with FakeTensorMode(allow_non_fake_inputs=True):
        tensors = [_like(examples[place]) for place in places]
        try:
            return make_fx(torch.func.functionalize(body))(*tensors)
        except Unsupported:
            raise
        except Exception as error:
            raise Unsupported from error


def _like(example: torch.Tensor) -> torch.Tensor:
    """A new tensor that is laid out in its storage as `example` is."""
    storage = torch.empty(example.untyped_storage().nbytes() // example.itemsize, dtype=example.dtype)
    return storage.as_strided(example.shape, example.stride(), example.storage_offset())
