"""The ops that gradc adds to a trace, most of which stand for autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

_library = torch.library.Library("gradc", "DEF")


def _define(schema: str, result: Any) -> Any:
    name = _library.define(schema)
    _library.impl(name, result, "CompositeExplicitAutograd")
    return getattr(torch.ops.gradc, name).default


def _like_each(first: Any, inputs: list[Tensor], *_: Any) -> list[Tensor]:
    return [torch.empty_like(each) for each in inputs]


# The op library's, which exist here only to be traced.
grad = _define("grad(Tensor output, Tensor[] input, Tensor? grad_outputs) -> Tensor[]", _like_each)
surrogate = _define("surrogate(Tensor value, Tensor proxy) -> Tensor", lambda value, proxy: torch.empty_like(value))
# The incoming gradient of a custom Function's backward, and the proxies for its outputs: see functions.py.
seed = _define("seed(Tensor like, str function) -> Tensor", lambda like, function: torch.empty_like(like))
transposed = _define("transposed(Tensor[] gradients, Tensor[] seeds, Tensor[] inputs) -> Tensor[]", _like_each)
# A tensor that one call left in a Python object, as the next call finds it: see effects.py.
carried = _define("carried(Tensor value, int number) -> Tensor", lambda value, number: torch.empty_like(value))
# The module's results, where a trace goes on to the loss: see joint.py.
returned = _define("returned(Tensor[] results) -> ()", lambda results: None)


# PyTorch's looks at the data to check it, and so cannot be traced.
gaussian_nll_loss = _define(
    "gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full, float eps, str reduction) -> Tensor",
    lambda x, target, var, full, eps, reduction: torch.empty_like(x - target if reduction == "none" else x.sum()),
)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _history(tensors: list[Tensor]) -> set[Any]:
    """The nodes of PyTorch's own backward graph."""
    found, waiting = set(), [each.grad_fn for each in tensors]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in found:
            found.add(node)
            waiting += [each for each, _ in node.next_functions]
    return found


def leaves_behind(*tensors: Tensor) -> list[Tensor]:
    return [node.variable for node in _history(list(tensors)) if hasattr(node, "variable")]


def _unused(outputs: list[Tensor], inputs: list[Tensor]) -> list[bool]:
    history, reached = _history(outputs), {id(each) for each in (*outputs, *leaves_behind(*outputs))}
    # The history of a custom Function leads to the tensors that the module has, and not to their stand-ins.
    known = not any(isinstance(node, BackwardCFunction) for node in history)
    return [known and x.requires_grad and id(x) not in reached and x.grad_fn not in history for x in inputs]


def autograd_grad(outputs: Any, inputs: Any, grad_outputs: Any = None, **options: Any) -> tuple[Tensor | None, ...]:
    """`torch.autograd.grad`."""
    outputs, inputs = listed(outputs), listed(inputs)
    weights = [None] * len(outputs) if grad_outputs is None else listed(grad_outputs)

    def gradients(*weights: Tensor | None) -> list[Tensor]:
        parts = [grad(output, inputs, weight) for output, weight in zip(outputs, weights, strict=True)]
        return [sum(rest, first) for first, *rest in zip(*parts, strict=True)]

    with torch.enable_grad():
        if options.get("is_grads_batched"):
            rows = [gradients(*each) for each in zip(*weights, strict=True)]
            totals = [torch.stack(each) for each in zip(*rows, strict=True)]
        else:
            totals = gradients(*weights)
        totals = [total if options.get("create_graph") else total.detach() for total in totals]
    if options.get("allow_unused") and not options.get("materialize_grads"):
        return tuple(None if unused else x for x, unused in zip(totals, _unused(outputs, inputs), strict=True))
    return tuple(totals)
