"""The ops that gradc adds to a trace, most of which stand for autograd."""

from typing import Any

import torch
from torch import Tensor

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


# PyTorch's looks at the data to check it, and so cannot be traced.
gaussian_nll_loss = _define(
    "gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full, float eps, str reduction) -> Tensor",
    lambda x, target, var, full, eps, reduction: torch.empty_like(x - target if reduction == "none" else x.sum()),
)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def autograd_grad(outputs: Any, inputs: Any, grad_outputs: Any = None, **options: Any) -> tuple[Tensor, ...]:
    """`torch.autograd.grad`, whose result is zero for an input that the outputs do not depend on."""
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
        return tuple(total if options.get("create_graph") else total.detach() for total in totals)
