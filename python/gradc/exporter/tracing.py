"""Runs torch.export on a module and its loss, and gives back a functional graph with the same gradients."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind

from gradc.exporter import aliases, autograd, effects, gradient_flow, leftovers, sources
from gradc.exporter.functional import functionalised
from gradc.exporter.joint import JointCall, JointTrace
from gradc.exporter.task import Task as Task
from gradc.exporter.traced_call import Request, TracedCall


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
        ExitStack() as stack,
        patch("torch.distributions.Distribution._validate_args", False),
        patch("torch.nn.modules.transformer._detect_is_causal_mask", lambda mask, is_causal, size: is_causal is True),
    ):
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """PyTorch warns of its own code, and logs the errors that it raises."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r".*LeafSpec|.*torch\.jit\.script|The tensor attributes? self")
            warnings.filterwarnings("ignore", r"The \.grad attribute of a Tensor|A model attribute .* requires grad")
            yield
    finally:
        logging.disable(before)


def tensor_of(program: ExportedProgram, target: str) -> Tensor:
    return program.state_dict[target] if target in program.state_dict else program.constants[target]


def _export(call: TracedCall) -> ExportedProgram:
    """The inputs and parameters require a gradient where they would in PyTorch, since the module may ask."""
    examples = [each.detach().clone(memory_format=torch.contiguous_format) for each in call.signature.examples]
    for place, (example, given) in enumerate(zip(examples, call.signature.examples, strict=True)):
        example.requires_grad_(given.requires_grad or place in call.request.wrt)
    with ExitStack() as stack:
        for frozen in [each for each in call.trained() if each.is_floating_point() and not each.requires_grad]:
            stack.callback(frozen.requires_grad_().requires_grad_, False)
        with leftovers.restoring(call.roots()), _blind_to_data():
            program = torch.export.export(call, tuple(examples), strict=False)
    aliases.spell_out_views(program.graph_module)
    _untie_buffers(program)
    return program


def _untie_buffers(program: ExportedProgram) -> None:
    """PyTorch cannot functionalise a write to a buffer with two names, so the later names get idle tensors."""
    first: dict[int, fx.Node] = {}
    for spec, node in zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True):
        if spec.kind == InputKind.BUFFER:
            held = program.state_dict if spec.target in program.state_dict else program.constants
            if (original := first.setdefault(id(held[spec.target]), node)) is not node:
                node.replace_all_uses_with(original)
                held[spec.target] = held[spec.target].clone()


def _require_calls_alike(task: Task, request: Request) -> None:
    """The graph is the module's first call, so that must not leave what the second reads."""
    call = TracedCall(task, request, twice=True)
    program = functionalised(_export(call))
    signature, found = program.graph_signature, call.findings
    changing = {spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT}
    changing |= {*found.assigned, *(request.trained if request.gives_loss else ())}
    varying = {
        node
        for spec, node in zip(signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True)
        if spec.kind == InputKind.USER_INPUT or spec.target in changing
    }
    effects.require_no_carried_state(program.graph, found.kept, found.replaced, varying)


def _calls(module: fx.GraphModule, op: Any) -> list[fx.Node]:
    return [node for each in module.modules() for node in each.graph.find_nodes(op="call_function", target=op)]


def trace_jointly(task: Task, request: Request) -> JointTrace | None:
    """A trace for the module and for its loss, if one will do. `request` has all that either differentiates for."""
    if any(each.is_inference() for each in task.parameters()):
        return None
    # What goes wrong here, the separate traces explain.
    with suppress(Exception), torch.inference_mode(False), torch.enable_grad():
        call = JointCall(task, request)
        differentiated = [*call.trained(), *(task.signature.examples[place] for place in request.wrt)]
        # The module may ask what requires a gradient, so that must be the same whatever is differentiated.
        if all(each.requires_grad for each in differentiated):
            return JointTrace(_export(call), call.holds_for_training)
    return None


def trace(
    task: Task,
    request: Request,
    require_writable: Callable[[list[tuple[InputSpec, sources.Line]]], None],
    joint: JointTrace | None,
) -> tuple[ExportedProgram, list[str]]:
    """The program, and the targets of the buffers whose new values are its last outputs.

    `require_writable` is given the inputs that are written in place, with their lines, before PyTorch fails on them.
    """
    call = TracedCall(task, request)
    # Autograd refuses the weights of a module that was made in inference mode.
    inference = not request.differentiated and any(each.is_inference() for each in task.parameters())
    with torch.inference_mode(inference), torch.enable_grad():
        program = (joint and joint.program_for(request)) or _export(call)
        differentiates = bool(_calls(program.graph_module, autograd.grad))
        specs = program.graph_signature.input_specs
        first_input = len(specs) - len(task.signature.examples)
        has_gradient = [
            (differentiates and spec.kind != InputKind.BUFFER)
            or spec.target in request.trained
            or place - first_input in request.wrt
            for place, spec in enumerate(specs)
        ]
        writes = gradient_flow.keep_gradients(program.graph_module, has_gradient)
        require_writable([(spec, line) for spec, line in zip(specs, writes, strict=True) if line])
        if call.findings.may_carry:
            _require_calls_alike(task, request)
        program = functionalised(program)

    seeds = _calls(program.graph_module, autograd.seed)
    if seeds and (request.second_order or differentiates):
        raise sources.refusal(
            f"the autograd.Function {seeds[0].args[1]} can only be differentiated once, by export itself",
            sources.line_of(seeds[0]),
            "Write it with plain ops. `x + (y - x).detach()` has the value of y and the gradient of x.",
        )
    if request.differentiated:
        constants = program.graph_signature.inputs_to_lifted_tensor_constants
        gradient_flow.require_linear_backwards(
            program.graph, lambda node: node.name in constants and not tensor_of(program, constants[node.name]).any()
        )
    return program, call.findings.assigned
