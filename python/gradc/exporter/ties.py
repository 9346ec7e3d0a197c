"""Gradients at ties, where versions of PyTorch differ. The op library has those of 2.10."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from gradc.exporter.aten_lowerings import Call, rule, spell_by_name
from gradc.exporter.nodes import Unsupported


@cache
def _first_takes_a_tie(op: Callable[..., Tensor]) -> bool:
    """Whether all the gradient goes to the first of two equal operands, in this PyTorch."""
    with torch.inference_mode(False), torch.enable_grad():
        first = torch.ones((), requires_grad=True, device="cpu")
        return bool(torch.autograd.grad(op(first, torch.ones((), device="cpu")), first)[0] == 1)


@rule("clamp|clip|clamp_min|clamp_max")
def _clamp(call: Call) -> Any:
    value, add, x = spell_by_name(call), call.nodes.add, call["self"]
    low, high = call.arguments.get("min"), call.arguments.get("max")
    tensor_limits = sum(isinstance(call.examples.get(bound), Tensor) for bound in ("min", "max"))
    if not call.example.is_floating_point():
        return value
    if _first_takes_a_tie(torch.clamp_min):
        if tensor_limits < 2:
            return value
        # Below two equal limits, neither has a gradient.
        return add("where", add("logical_and", add("eq", low, high), add("lt", x, low)), add("detach", value), value)
    if tensor_limits == 0:
        # At a limit that is a number, there is no gradient.
        inside = [add(op, x, bound) for op, bound in [("gt", low), ("lt", high)] if bound is not None]
        return add("where", add("logical_and", inside[0], inside[-1]), x, add("detach", value))
    shared = x if low is None else add("maximum", x, low)
    shared = shared if high is None else add("minimum", shared, high)
    return shared if low is None or high is None else add("where", add("eq", low, high), value, shared)


def _extreme(op: Callable[..., Tensor], sharing: str, call: Call) -> Any:
    value, add, operands = spell_by_name(call), call.nodes.add, (call["self"], call["other"])
    return value if _first_takes_a_tie(op) else add("where", add("eq", *operands), add(sharing, *operands), value)


rule("fmax")(partial(_extreme, torch.fmax, "maximum"))
rule("fmin")(partial(_extreme, torch.fmin, "minimum"))


@rule("(hinge_embedding|cosine_embedding|margin_ranking|triplet_margin)_loss")
def _loss_with_a_margin(call: Call) -> Any:
    """PyTorch's own decomposition has the clamp in it."""
    if not _first_takes_a_tie(torch.clamp_min):
        raise Unsupported
    return spell_by_name(call)
