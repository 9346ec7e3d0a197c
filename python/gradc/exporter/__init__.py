"""From a PyTorch module to a graph file and its weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gradc.exporter.document import Exporter, Places
from gradc.exporter.optimizers import Optimization
from gradc.graph import Graph


def export(
    module: nn.Module | Callable[..., Any],
    args: Sequence[Any] | Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    loss: Callable[..., Tensor] | bool | None = None,
    target: Any = None,
    optimizer: torch.optim.Optimizer | None = None,
    wrt: Places = (),
    grad: Places = (),
    jacobian: Places = (),
    hessian: Places = (),
) -> Graph:
    """The graph of `module(*args, **kwargs)` for arguments of these shapes, starting from the module's present state.

    `forward` is the module in eval mode. `gradients` and `train_step` are the module in the mode that it is in now.

    loss: called as `loss(result, target)`. With True, or with only `optimizer` or `wrt`, the module returns its loss.
    optimizer: gives the graph `train_step` and `apply`.
    wrt: what `gradients` differentiates the loss for, in place of the trained parameters.
    grad, jacobian, hessian: `forward` also returns these derivatives of the module's first output, in this order.
    """
    derivatives = {"grad": grad, "jacobian": jacobian, "hessian": hessian}
    return Exporter(module, args, kwargs, loss, target).run(optimizer and Optimization(optimizer), wrt, derivatives)
