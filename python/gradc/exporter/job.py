"""One export: the graph, and the same calls in eager PyTorch, with results under the graph's names."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from gradc import command
from gradc.calling import Convention
from gradc.errors import CompileError, ExportError
from gradc.exporter.copies import on_copies, preserving
from gradc.exporter.differences import distance
from gradc.exporter.document import Exporter, Places
from gradc.exporter.nests import Nest
from gradc.exporter.optimizers import Clipping, Optimization, clipping_keywords
from gradc.exporter.schedulers import Schedulers, Scheduling
from gradc.exporter.snapshot import is_plain
from gradc.graph import render
from gradc.model import Model

Tensors = dict[str, Tensor]


class Job:
    """Takes `export`'s arguments. Its methods that run PyTorch belong inside `on_copies`."""

    def __init__(
        self,
        module: Any,
        args: Any,
        kwargs: Mapping[str, Any] | None,
        loss: Any,
        target: Any,
        optimizer: torch.optim.Optimizer | None,
        scheduler: Schedulers,
        scheduler_interval: int,
        scheduler_steps: int | None,
        clip_grad_norm: Clipping,
        wrt: Places,
        grad: Places,
        jacobian: Places,
        hessian: Places,
    ) -> None:
        if not isinstance(kwargs, Mapping | None):
            raise TypeError("export's third argument is a dict of keywords; give a target as target=")
        if not isinstance(optimizer, torch.optim.Optimizer | None):
            raise TypeError(f"the optimizer must be an object such as torch.optim.Adam(...), but is {optimizer!r}")
        self.roots = {"module": module, "loss": loss, "args": args, "kwargs": kwargs, "target": target}
        self.optimization = None
        self.changed_in_backward: list[str] = []
        if optimizer is not None:
            scheduling = Scheduling(optimizer, scheduler, scheduler_interval, scheduler_steps)
            self.optimization = Optimization(optimizer, scheduling, clipping_keywords(clip_grad_norm))
        elif scheduler or clip_grad_norm is not None:
            raise TypeError("scheduler and clip_grad_norm need an optimizer")

        derivatives = {"grad": grad, "jacobian": jacobian, "hessian": hessian}
        self._differentiates = True
        with preserving(self.roots):
            self._exporter = exporter = Exporter(module, args, kwargs, loss, target)
            self.task = exporter.task
            self.examples = dict(zip((each.name for each in exporter.inputs), exporter.signature.examples, strict=True))
            if self.optimization and self.optimization.moves_without_gradient:
                # What goes wrong here, tracing or the check explains.
                with self.on_copies(), suppress(Exception):
                    self._backward(self._leaves(self.examples, ()))
                    self.optimization.note_gradients()
            self.graph = exporter.run(self.optimization, wrt, derivatives)
        self.document = json.loads(self.graph.path.read_text(encoding="utf-8"))
        self._differentiates = "loss" in self.document or any(
            node["op"] in derivatives for node in self.document.get("nodes", [])
        )
        self.trained = [each.name for each in exporter.state.trained]
        self.wrt = [each.name for each in exporter.find(wrt)] or self.trained
        self._derivatives = [(op, each.name) for op, places in derivatives.items() for each in exporter.find(places)]

    @property
    def differentiated(self) -> list[str]:
        """All that has a gradient in `gradients` or in `train_step`."""
        return list(dict.fromkeys(self.wrt + self.trained)) if self.optimization else self.wrt

    def compile(self, document: Mapping[str, Any], target: str = "cpu") -> Model:
        """A variant of the graph, with flat arguments and all its state. The graph itself shares `compile`'s cache."""
        path = self.graph.path
        if document != self.document:
            path = path.with_name("checked.json")
            path.write_text(render(document), encoding="utf-8")
        try:
            return Model(command.run("plugin", path.name, f"--target={target}", folder=path.parent), Convention(), None)
        except CompileError as error:
            raise ExportError(f"the exported graph does not compile, and so cannot be checked:\n{error}") from None

    @contextmanager
    def on_copies(self) -> Iterator[None]:
        roots, written = dict(self.roots), list(self._exporter.state.tensors.values())
        if self.optimization:
            scheduling = self.optimization.scheduling
            roots |= {"optimizer": self.optimization.optimizer, "scheduler": scheduling and scheduling.schedulers}
            written += pytree.tree_leaves(list(self.optimization.optimizer.state.values()))
        with (
            on_copies(roots, (each for each in written if isinstance(each, Tensor))) as tensors,
            # Autograd refuses what was made in inference mode.
            torch.inference_mode(not self._differentiates and any(each.is_inference() for each in tensors)),
            torch.compiler.set_stance("force_eager"),
            # That path leaves zeros where a transformer's input is padded, though only without gradients.
            patch("torch.backends.mha._is_fastpath_enabled", False),
            warnings.catch_warnings(action="ignore"),
        ):
            yield

    def state(self) -> Tensors:
        """The tensors that the module now holds for the graph's parameters and buffers.

        A cache that has grown is left out, since the graph computes it in each call.
        """
        state = self._exporter.state
        held = {value: attrgetter(target)(self.task) for target, value in reversed(state.by_target.items())}
        return {
            value.name: now
            for value, first in state.tensors.items()
            if (now := held.get(value)) is not None and (now.shape, now.dtype) == (first.shape, first.dtype)
        }

    def forward(self, inputs: Tensors, contract: bool) -> Tensors:
        """The module must be in eval mode. If `contract`, Jacobians and Hessians are as `contracted` gives them."""
        leaves = self._leaves(inputs, [name for _, name in self._derivatives])
        outputs = Nest.of(self.task.result_of([leaves[name] for name in inputs]), "output")[1]
        for op, name in self._derivatives:
            derivative = outputs[0]
            for order in range(2 if op == "hessian" else 1):
                if op == "grad" or contract:
                    weights = torch.ones_like(derivative) if op == "grad" else _direction(derivative, order)
                    derivative = _gradient(derivative, leaves[name], weights)
                else:
                    rows = [_gradient(each, leaves[name], torch.ones_like(each)) for each in derivative.flatten()]
                    derivative = torch.stack(rows).view((*derivative.shape, *leaves[name].shape))
            outputs.append(derivative)
        return {name: each.detach().clone() for name, each in zip(self.document["outputs"], outputs, strict=True)}

    def contracted(self, outputs: Tensors) -> Tensors:
        """Each Jacobian and Hessian times fixed directions, which PyTorch can give in one backward pass or two."""
        first, outputs = next(iter(outputs.values())), dict(outputs)
        names = self.document["outputs"][len(outputs) - len(self._derivatives) :]
        for name, (op, wrt) in zip(names, self._derivatives, strict=True):
            factors = {"grad": [], "jacobian": [first], "hessian": [first, (self.state() | self.examples)[wrt]]}
            for order, like in enumerate(factors[op]):
                direction = _direction(like, order).to(outputs[name])
                outputs[name] = (
                    torch.tensordot(direction, outputs[name], like.ndim) if like.ndim else direction * outputs[name]
                )
        return outputs

    def gradients(self, inputs: Tensors, wrt: Sequence[str]) -> Tensors:
        """The loss and its gradients. The trained parameters keep theirs, for the optimizer."""
        leaves = self._leaves(inputs, wrt)
        results = {self.document["loss"]: self._backward(leaves).detach().clone()}
        results |= {f"{name}.grad": gradient_of(leaves[name]) for name in wrt}
        for name in leaves.keys() - self.trained:
            leaves[name].grad = None
        return results

    def _leaves(self, inputs: Tensors, differentiated: Sequence[str]) -> Tensors:
        copies = {
            name: x.detach().clone().requires_grad_(self.examples[name].requires_grad) for name, x in inputs.items()
        }
        leaves = self.state() | copies
        for name in differentiated:
            leaves[name].requires_grad_()
        return leaves

    def _backward(self, leaves: Tensors) -> Tensor:
        for each in leaves.values():
            each.grad = None
        loss = self.task.loss_of([leaves[name] for name in self.examples])
        if loss.requires_grad:
            buffers = {name: x.clone() for name, x in self.task.module.named_buffers() if is_plain(x)}
            # A tensor that the module holds may have a history that is the user's.
            loss.backward(retain_graph=True)
            now = dict(self.task.module.named_buffers())
            self.changed_in_backward = [name for name, x in buffers.items() if distance(now[name], x) > 0]
        return loss


def call(model: Model, entry: str, given: Tensors) -> Tensors:
    """The results of an entry point by name. It takes what it needs of `given`."""
    results = getattr(model, entry)(**{spec.name: given[spec.name].detach().cpu() for spec in model.inputs[entry]})
    specs = model.outputs[entry]
    # With no tensor among the inputs, the results are NumPy's.
    return {
        spec.name: torch.as_tensor(each).to(getattr(torch, spec.dtype))
        for spec, each in zip(specs, [results] if len(specs) == 1 else results, strict=True)
    }


def gradient_of(leaf: Tensor) -> Tensor:
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad.detach().to_dense().clone()


def _gradient(output: Tensor, leaf: Tensor, weights: Tensor) -> Tensor:
    if not output.requires_grad:
        return torch.zeros_like(leaf)
    return torch.autograd.grad(output, leaf, weights, create_graph=True, materialize_grads=True)[0]


def _direction(like: Tensor, seed: int) -> Tensor:
    steps = torch.arange(like.numel(), dtype=torch.float64) * (2.4 + seed) + 1
    return steps.cos().view(like.shape).to(like)
