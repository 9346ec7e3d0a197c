"""The ops that stand for autograd in a trace."""

from typing import Any

import torch
from torch import Tensor

from gradc.errors import ExportError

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


# PyTorch's looks at the data to check it, and so cannot be traced.
gaussian_nll_loss = _define(
    "gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full, float eps, str reduction) -> Tensor",
    lambda x, target, var, full, eps, reduction: torch.empty_like(x - target if reduction == "none" else x.sum()),
)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def autograd_grad(outputs: Any, inputs: Any, grad_outputs: Any = None, create_graph: bool = False, **options: Any) -> Any:
    if options.get("is_grads_batched"):
        raise ExportError("torch.autograd.grad with is_grads_batched cannot be exported; use export's jacobian option")
    outputs, inputs = listed(outputs), listed(inputs)
    weights = [None] * len(outputs) if grad_outputs is None else listed(grad_outputs)
    with torch.enable_grad():
        parts = [grad(output, inputs, weight) for output, weight in zip(outputs, weights, strict=True)]
        totals = [sum(rest, first) for first, *rest in zip(*parts, strict=True)]
        return tuple(total if create_graph else total.detach() for total in totals)
