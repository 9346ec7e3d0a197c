"""Runs torch.export on a module and its loss, and gives back a functional graph with the same gradients."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from gradc.errors import ExportError
from gradc.exporter import autograd, gradient_flow, sources, watcher
from gradc.exporter.signature import Nest, Signature
from gradc.exporter.translation import COMPOSITE


class Task(nn.Module):  # type: ignore[misc]
    """A module and its loss, as one module from flat tensors to flat tensors."""

    def __init__(self, module: nn.Module, loss: Callable[..., Tensor] | None, signature: Signature) -> None:
        super().__init__()
        self.module, self.loss, self.signature = module, loss, signature
        self.gives_loss = self.differentiated = False

    def result_of(self, tensors: Any) -> Any:
        args, kwargs, _ = self.signature.fill(tensors)
        return self.module(*args, **kwargs)

    def loss_of(self, tensors: Any) -> Tensor:
        result, target = self.result_of(tensors), self.signature.fill(tensors)[2]
        if self.loss:
            loss = self.loss(result) if target is None else self.loss(result, target)
        elif isinstance(result, Mapping) and "loss" in result:
            loss = result["loss"]
        else:
            loss = next(iter(pytree.tree_leaves(result)), None)
        if not isinstance(loss, Tensor) or not loss.is_floating_point() or loss.numel() != 1:
            given = f"{loss.dtype}{list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise ExportError(f"the loss must be one float, but is {given}; give export a loss function and a target")
        return loss

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with watcher.recorded(self.differentiated):
            if self.gives_loss:
                return (self.loss_of(tensors),)
            nest, outputs = Nest.of(self.result_of(tensors), "output")
        for place, constant in nest.constants.items():
            if not isinstance(constant, bool | int | float | str | None):
                warnings.warn(
                    f"gradc returns None for the {type(constant).__name__} in the module's result", stacklevel=1
                )
                nest.constants[place] = None
        if not outputs:
            raise ExportError("the module returns no tensor")
        self.signature.result = nest
        return tuple(outputs)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, training in modes.items():
            if each.training != training:
                each.train(training)


@contextmanager
def _blind_to_data() -> Iterator[None]:
    """Turns off the shortcuts and checks for which PyTorch looks at values. They never change a result."""
    with (
        patch("torch.distributions.Distribution._validate_args", False),
        patch("torch.backends.mha._is_fastpath_enabled", False),
        patch("torch.nn.modules.transformer._detect_is_causal_mask", lambda mask, is_causal, size: is_causal is True),
    ):
        yield


@contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch warns of its own code."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*LeafSpec|.*torch\.jit\.script|The tensor attributes \S*_flat_weights")
        yield


def _tracking_instance_norm(x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, tracks: bool, *rest: Any) -> Any:
    """Its schema does not say that it writes its statistics, and its decomposition does."""
    if mean is None or not tracks:
        return NotImplemented
    return torch.ops.aten.instance_norm.default._op_dk(COMPOSITE, x, weight, bias, mean, var, tracks, *rest)


def tensor_of(program: ExportedProgram, target: str) -> Tensor:
    return program.state_dict[target] if target in program.state_dict else program.constants[target]


def trace(task: Task, trained: Collection[str], wrt: Collection[int], second_order: bool) -> ExportedProgram:
    """Derivatives will be taken for the `trained` parameters of `task`, and for the inputs at the places `wrt`."""
    examples = tuple(each.detach().clone(memory_format=torch.contiguous_format) for each in task.signature.examples)
    task.differentiated = bool(trained or wrt)
    try:
        with torch.enable_grad(), _blind_to_data(), _quietly():
            program = torch.export.export(task, examples, strict=False)
    except ExportError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise ExportError(f"torch.export cannot trace {sources.source_of_error(error)}\n{cause}") from error

    graphs = [each.graph for each in program.graph_module.modules()]
    differentiates = any(graph.find_nodes(op="call_function", target=autograd.grad) for graph in graphs)
    specs = program.graph_signature.input_specs
    first_input = len(specs) - len(examples)
    gradient_flow.keep_gradients(
        program.graph_module,
        [
            (differentiates and spec.kind != InputKind.BUFFER) or spec.target in trained or place - first_input in wrt
            for place, spec in enumerate(specs)
        ],
    )
    with _quietly():
        program = program.run_decompositions({torch.ops.aten.instance_norm.default: _tracking_instance_norm})

    seeds = program.graph.find_nodes(op="call_function", target=autograd.seed)
    if seeds and (second_order or differentiates):
        raise ExportError(f"the autograd.Function {seeds[0].args[1]} can only be differentiated once, by export itself")
    if task.differentiated:
        constants = program.graph_signature.inputs_to_lifted_tensor_constants
        gradient_flow.require_linear_backwards(
            program.graph, lambda node: node.name in constants and not tensor_of(program, constants[node.name]).any()
        )
    return program
