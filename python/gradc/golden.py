"""Golden files with PyTorch's results in them, for `gradc check`."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from gradc.errors import ExportError
from gradc.exporter.document import Exporter, Places
from gradc.exporter.optimizers import Optimization
from gradc.exporter.signature import Nest
from gradc.exporter.tracing import Task, evaluating
from gradc.verification import copied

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
    wrt: Places = (),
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
    module, loss, optimizer = copied(module, loss, optimizer)
    case = _Case(Exporter(module, args, kwargs, loss, target), optimizer, wrt)
    entry = entry or case.entries[-1]
    if entry not in case.entries:
        raise ValueError(f"cannot record '{entry}'; these arguments allow {', '.join(case.entries)}")

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        generator = torch.get_rng_state()
        results = case.play(entry, steps)
        if not torch.equal(generator, torch.get_rng_state()):
            raise ExportError(f"{entry} draws random numbers, and gradc's are not PyTorch's; turn dropout off")
        slack = case.slack(results, steps) if entry == "train_step" else {}

    settings = {"entry": entry, "steps": steps, "rtol": rtol, "atol": atol}
    metadata = {"gradc.golden": "1", "source": f"PyTorch {torch.__version__}"}
    metadata |= {key: str(value) for key, value in settings.items() if value is not None}
    tensors = case.inputs | results | slack
    save_file({name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}, path, metadata)


class _Case:
    """Runs the module, and gives its results the names that they have in the exported graph."""

    def __init__(self, exporter: Exporter, optimizer: torch.optim.Optimizer | None, wrt: Places) -> None:
        graph = exporter.run(optimizer and Optimization(optimizer), wrt, {})
        self.document = json.loads(graph.path.read_text(encoding="utf-8"))
        self.task, self.optimizer = exporter.task, optimizer
        self.inputs = dict(zip((value.name for value in exporter.inputs), exporter.signature.examples, strict=True))
        self.state = {value.name: attrgetter(target) for target, value in reversed(exporter.state.by_target.items())}
        self.wrt = [value.name for value in exporter.find(wrt) or exporter.state.trained]
        entries: list[Entry] = ["forward", "gradients", "train_step"]
        self.entries = entries[: 1 + ("loss" in self.document) + (optimizer is not None)]

    def play(self, entry: Entry, steps: int, nudge: int = 0) -> dict[str, Tensor]:
        """The outputs and the state that changes, from a fresh copy of the module."""
        module, loss, optimizer = copied(self.task.module, self.task.loss, self.optimizer)
        task = Task(module, loss, self.task.signature)
        calls = [self._call(task, entry, optimizer, nudge) for _ in range(steps)]
        outputs = {name: torch.stack([call[name] for call in calls]) for name in calls[0]} if steps > 1 else calls[0]
        changed = {name: of(task) for name, of in self.state.items() if not torch.equal(of(task), of(self.task))}
        return outputs | {f"after/{name}": value.detach() for name, value in changed.items()}

    def _call(self, task: Task, entry: Entry, optimizer: Any, nudge: int) -> dict[str, Tensor]:
        inputs = {name: value.detach().clone() for name, value in self.inputs.items()}
        if entry == "forward":
            with evaluating(task):
                outputs = Nest.of(task.result_of(list(inputs.values())), "output")[1]
            return {name: each.detach().clone() for name, each in zip(self.document["outputs"], outputs, strict=True)}

        wrt = {name: inputs[name] if name in inputs else self.state[name](task) for name in self.wrt}
        wrt = {name: each.requires_grad_() for name, each in wrt.items()} if entry == "gradients" else {}
        task.zero_grad()
        loss = task.loss_of(list(inputs.values()))
        if loss.requires_grad:
            loss.backward()
        results = {self.document["loss"]: loss.detach().clone()}
        results |= {f"{name}.grad": torch.zeros_like(x) if x.grad is None else x.grad for name, x in wrt.items()}
        if entry == "train_step":
            _nudge_gradients(task, nudge)
            optimizer.step()
        return results

    def slack(self, results: Mapping[str, Tensor], steps: int) -> dict[str, Tensor]:
        """How far each result moves when the gradients round otherwise.

        Adam makes a whole step of a gradient that is only a rounding error, as that of a bias before a norm is.
        """
        nudged = [self.play("train_step", steps, nudge) for nudge in (-1, 1)]
        slack = {}
        for name, value in results.items():
            if value.is_floating_point():
                moves = [(other.get(name, value).float() - value.float()).abs() for other in nudged]
                slack[f"slack/{name}"] = (2 * torch.maximum(*moves)).nan_to_num(0, 0).bfloat16()
        return slack


def _nudge_gradients(task: Task, sign: int) -> None:
    gradients = [each.grad for each in task.parameters() if sign and each.grad is not None and each.numel()]
    largest = max((float(each.abs().max()) for each in gradients), default=0)
    for each in gradients:
        each += sign * _ROUNDING * torch.finfo(each.dtype).eps * largest
