"""Shows how far a compiled module is from eager PyTorch, on the example that it was exported with."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from gradc.errors import ExportError
from gradc.exporter.check import check_export
from gradc.exporter.copies import preserving
from gradc.exporter.differences import distance, norm
from gradc.exporter.document import Places
from gradc.exporter.job import Job, call
from gradc.exporter.optimizers import Clipping
from gradc.exporter.schedulers import Schedulers
from gradc.exporter.tracing import evaluating
from gradc.model import Model

# A gradient that is zero in exact arithmetic is rounding noise on both sides, so each is measured against at least this
# share of all the gradients' norm.
_NOISE_FLOOR = 1e-3


@dataclass
class Report:
    """True if everything agrees. Printing it gives the table."""

    errors: dict[str, float]
    """The norm of each difference over that of PyTorch's value."""
    tolerance: float
    random: bool
    """The module draws random numbers, which are not PyTorch's, so it cannot agree."""
    refusal: str | None = None
    """Why `export`'s own check refuses the graph, if it does."""

    def __bool__(self) -> bool:
        return self.refusal is None and all(error <= self.tolerance for error in self.errors.values())

    def __str__(self) -> str:
        width = max(map(len, self.errors))
        lines = [f"{'':{width}}  relative error"]
        for name, error in self.errors.items():
            lines.append(f"{name:{width}}  {error:14.1e}  {'ok' if error <= self.tolerance else 'DIFFERS'}")
        lines += [self.refusal] if self.refusal else []
        lines.append(f"gradc {'agrees with' if self else 'differs from'} PyTorch, at a tolerance of {self.tolerance:g}")
        if self.random and not self:
            lines.append("The module draws random numbers, and gradc's are not PyTorch's.")
        return "\n".join(lines)


def verify(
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
    steps: int = 3,
    tolerance: float = 1e-3,
    device: Literal["cpu", "cuda"] = "cpu",
) -> Report:
    """Exports as `export` does, and prints how far outputs, gradients and `steps` updates are from PyTorch's.

    The table is made with the dropout layers off. The module and the optimizer are left unchanged.
    """
    export = partial(
        Job,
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
    job, refusal = export(), None
    try:
        if check:
            check_export(job)
    except ExportError as error:
        refusal = str(error)
    with preserving(job.roots):
        if sum(map(_turn_dropout_off, job.task.modules())):
            job = export()
        model = job.compile(job.document, device)
        with job.on_copies():
            generator = torch.get_rng_state()
            errors = dict(_errors(job, model, steps))
            random = not torch.equal(generator, torch.get_rng_state())
    report = Report(errors, tolerance, random, refusal)
    print(report)
    return report


def _turn_dropout_off(module: nn.Module) -> bool:
    """Returns whether there was any."""
    names = ["dropout", "attention_dropout", "activation_dropout", "drop_prob"]
    if isinstance(module, nn.modules.dropout._DropoutNd) or type(module).__name__ == "StochasticDepth":
        names.append("p")
    names = [name for name in names if isinstance(rate := getattr(module, name, None), float) and rate]
    for name in names:
        setattr(module, name, 0.0)
    return bool(names)


def _error(got: Mapping[str, Tensor], wanted: Mapping[str, Tensor], names: Sequence[str], floor: float = 0) -> float:
    size = math.hypot(*(norm(wanted[name]) for name in names))
    return math.hypot(*(distance(got[name], wanted[name].cpu()) for name in names)) / max(size, floor, math.ulp(0))


def _errors(job: Job, model: Model, steps: int) -> Iterator[tuple[str, float]]:
    with evaluating(job.task):
        wanted = job.forward(job.examples, contract=True)
    got = job.contracted(call(model, "forward", job.examples))
    yield from ((name, _error(got, wanted, [name])) for name in wanted)
    if "loss" not in job.document:
        return
    loss = job.document["loss"]
    wanted, got = job.gradients(job.examples, job.wrt), call(model, "gradients", job.examples)
    floor = _NOISE_FLOOR * math.hypot(*(norm(x) for name, x in wanted.items() if name != loss))
    yield from ((name, _error(got, wanted, [name], floor * (name != loss))) for name in wanted)
    if not job.optimization:
        return
    for done in range(steps):
        wanted = job.gradients(job.examples, ())
        job.optimization.step(done)
        yield f"loss of step {done + 1}", _error(call(model, "train_step", job.examples), wanted, [loss])
    got, wanted = model.state_dict(), job.state()
    floats = [name for name, x in wanted.items() if x.is_floating_point()]
    kinds = {
        "parameters": [name for name in floats if isinstance(wanted[name], nn.Parameter)],
        "buffers": [name for name in floats if not isinstance(wanted[name], nn.Parameter)],
        "counters": [name for name in wanted if name not in floats],
    }
    yield from ((f"{kind} after step {steps}", _error(got, wanted, names)) for kind, names in kinds.items() if names)
