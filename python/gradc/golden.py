"""Golden files with PyTorch's results in them, for `gradc check`."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from gradc import files
from gradc.errors import ExportError
from gradc.exporter.check import check_export
from gradc.exporter.document import Places
from gradc.exporter.job import Job, Tensors
from gradc.exporter.optimizers import Clipping
from gradc.exporter.schedulers import Schedulers
from gradc.exporter.tracing import evaluating

Entry = Literal["forward", "gradients", "train_step"]

# How far rounding may move a gradient's element, in units in the last place of the largest.
_ROUNDING = 2


def record(
    path: str | os.PathLike[str],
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
    entry: Entry | None = None,
    steps: int = 1,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Writes what PyTorch gives for `steps` calls of `entry`, in the graph that `export` makes of these arguments.

    `entry` is by default the last of forward, gradients and train_step that the graph has. The module and the optimizer
    are left unchanged.
    """
    if Path(path).suffix != ".safetensors":
        raise ValueError(f"the name of this golden file must end in .safetensors, and '{path}' does not")
    if steps < 1:
        raise ValueError(f"steps must be at least 1, but is {steps}")
    files.check_replaceable(Path(path), lambda old: "gradc.golden" in files.metadata_of(old), "is no golden file")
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
    entries: list[Entry] = ["forward", "gradients", "train_step"]
    entries = entries[: 1 + ("loss" in job.document) + (optimizer is not None)]
    entry = entry or entries[-1]
    if entry not in entries:
        raise ValueError(f"cannot record '{entry}'; these arguments allow {', '.join(entries)}")
    if check:
        check_export(job)
    results = _play(job, entry, steps)
    slack = _slack(job, results, steps) if entry == "train_step" else {}

    settings = {"entry": entry, "steps": steps, "rtol": rtol, "atol": atol}
    metadata = {"gradc.golden": "1", "source": f"PyTorch {torch.__version__}"}
    metadata |= {key: str(value) for key, value in settings.items() if value is not None}
    tensors = job.examples | results | slack
    tensors = {name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}
    with files.replacing(Path(path)) as temporary:
        save_file(tensors, temporary, metadata)


def _play(job: Job, entry: Entry, steps: int, nudge: int = 0) -> Tensors:
    """The outputs and the state that changes."""
    start = {name: x.detach() for name, x in job.state().items()}
    with job.on_copies():
        generator = torch.get_rng_state()
        with evaluating(job.task) if entry == "forward" else nullcontext():
            calls = [_call(job, entry, done, nudge) for done in range(steps)]
        if not torch.equal(generator, torch.get_rng_state()):
            raise ExportError(f"{entry} draws random numbers, and gradc's are not PyTorch's; turn dropout off")
        changed = {f"after/{name}": x.detach() for name, x in job.state().items() if not torch.equal(x, start[name])}
    return changed | (
        {name: torch.stack([call[name] for call in calls]) for name in calls[0]} if steps > 1 else calls[0]
    )


def _call(job: Job, entry: Entry, done: int, nudge: int) -> Tensors:
    if entry == "forward":
        return job.forward(job.examples, contract=False)
    results = job.gradients(job.examples, job.wrt if entry == "gradients" else ())
    if entry == "train_step" and job.optimization:
        _nudge_gradients(job.optimization.parameters, nudge)
        job.optimization.step(done)
    return results


def _slack(job: Job, results: Tensors, steps: int) -> Tensors:
    """How far each result moves when the gradients round otherwise.

    Adam makes a whole step of a gradient that is only a rounding error, as that of a bias before a norm is.
    """
    nudged = [_play(job, "train_step", steps, nudge) for nudge in (-1, 1)]
    slack = {}
    for name, value in results.items():
        if value.is_floating_point():
            moves = [(other.get(name, value).float() - value.float()).abs() for other in nudged]
            slack[f"slack/{name}"] = (2 * torch.maximum(*moves)).nan_to_num(0, 0).bfloat16()
    return slack


def _nudge_gradients(parameters: Sequence[Tensor], sign: int) -> None:
    gradients = [each.grad for each in parameters if sign and each.grad is not None and each.numel()]
    largest = max((float(each.abs().max()) for each in gradients), default=0)
    for each in gradients:
        each += sign * _ROUNDING * torch.finfo(each.dtype).eps * largest
