"""From a PyTorch module to a graph file and its weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gradc.exporter.check import check_export
from gradc.exporter.document import Places
from gradc.exporter.job import Job
from gradc.exporter.optimizers import Clipping
from gradc.exporter.schedulers import Schedulers
from gradc.graph import Graph


def export(
    module: nn.Module | Callable[..., Any],
    args: Sequence[Any] | Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    loss: Callable[..., Tensor] | bool | None = None,
    target: Any = None,
    optimizer: torch.optim.Optimizer | None = None,
    scheduler: Schedulers = None,
    scheduler_interval: int = 1,
    scheduler_steps: int | None = None,
    clip_grad_norm: Clipping = None,
    wrt: Places = (),
    grad: Places = (),
    jacobian: Places = (),
    hessian: Places = (),
    check: bool = True,
) -> Graph:
    """The graph of `module(*args, **kwargs)` for arguments of these shapes, starting from the module's present state.

    `forward` is the module in eval mode. `gradients` and `train_step` are the module in the mode that it is in now.

    loss: called as `loss(result, target)`. With True, or with only `optimizer` or `wrt`, the module returns its loss.
    optimizer: gives the graph `train_step` and `apply`.
    scheduler: the optimizer's `LRScheduler`, or a list of them. False keeps the present rates, whatever it has.
    scheduler_interval: the number of updates for each step of the scheduler.
    scheduler_steps: how many steps to hold of a schedule that never settles.
    clip_grad_norm: the limit on the joint norm of the optimizer's gradients, or a dict of `max_norm` and `norm_type`.
    wrt: what `gradients` differentiates the loss for, in place of the trained parameters.
    grad, jacobian, hessian: `forward` also returns these derivatives of the module's first output, in this order.
    check: compares the graph with eager PyTorch, and raises ExportError if they differ.
    """
    job = Job(
        module,
        args,
        kwargs,
        loss,
        target,
        optimizer,
        scheduler,
        scheduler_interval,
        scheduler_steps,
        clip_grad_norm,
        wrt,
        grad,
        jacobian,
        hessian,
    )
    if check:
        check_export(job)
    return job.graph
