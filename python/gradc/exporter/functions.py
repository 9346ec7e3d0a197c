"""Keeps the backward of a custom `autograd.Function`, of which torch.export traces only the forward."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any, Protocol
from unittest.mock import patch

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import FunctionCtx
from torch.utils.checkpoint import CheckpointFunction

from gradc.errors import ExportError
from gradc.exporter.autograd import is_float, listed, seed, surrogate, transposed
from gradc.exporter.sources import explain, refusal

INSTEAD_OF_A_HOOK = "Remove the hook, or change the gradient in the backward of an autograd.Function."


class Recorder(Protocol):
    recording: bool
    """Whether ops get a gradient. `Function.apply` turns PyTorch's own grad mode off, and leaves this as it was."""
    failure: ExportError | None

    def refuse_derivatives(self, error: ExportError) -> None: ...


class _Context(FunctionCtx):  # type: ignore[misc]
    to_save: tuple[Any, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    dirty_tensors: tuple[Tensor, ...] = ()
    output_grad_dtypes = None

    def __init__(self, args: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(map(is_float, args))

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self.to_save


def _has_setup_context(function: Any) -> bool:
    return function.setup_context is not Function.setup_context


def _backward(function: Any, context: _Context, seeds: list[Tensor | None]) -> list[Any]:
    backward = function.backward if function.vjp is Function.vjp else function.vjp
    # PyTorch's own decorators, such as once_differentiable, only turn autograd off.
    backward = inspect.unwrap(backward, stop=lambda f: not f.__globals__["__name__"].startswith("torch."))
    return listed(backward(context, *([list(seeds)] if getattr(function, "boxed_grads_call", False) else seeds)))


def _apply(recorder: Recorder, function: Any, forward: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Runs a custom Function so that its outputs have its own backward for their gradient.

    A backward is a linear map B from output gradients to input gradients. The proxy Bᵀx has that gradient, and is
    itself the derivative of <B(seed), x> for the seed.
    """
    if function is CheckpointFunction:
        # As for any Function, the parameters that it reads get a gradient only if an input has one.
        with torch.set_grad_enabled(any(is_float(each) and each.requires_grad for each in args)):
            return args[0](*args[2:])
    if function.__name__ == "BackwardHookFunction":
        recorder.refuse_derivatives(refusal("a module has a backward hook", None, INSTEAD_OF_A_HOOK))
    context = _Context(args)
    detached = [each.detach() if is_float(each) else each for each in args]
    with patch.object(recorder, "recording", False):
        if _has_setup_context(function):
            result = forward(*detached)
            function.setup_context(context, tuple(detached), result)
        else:
            result = forward(context, *detached)
    if function.__module__ == CheckpointFunction.__module__ or not any(context.needs_input_grad):
        return result
    if context.dirty_tensors:
        what = f"the autograd.Function {function.__name__} writes its input in place"
        recorder.refuse_derivatives(refusal(what, None, "Return a new tensor."))

    outputs = list(result) if isinstance(result, tuple) else [result]
    seeds = [seed(each.detach(), function.__name__) if is_float(each) else None for each in outputs]
    chosen = [
        i for i, each in enumerate(outputs) if is_float(each) and id(each) not in map(id, context.non_differentiable)
    ]
    try:
        with patch.object(recorder, "recording", True), patch.object(recorder, "failure", None):
            gradients = _backward(function, context, seeds)
    except Exception as error:
        what = f"the backward of the autograd.Function {function.__name__} cannot be traced"
        recorder.refuse_derivatives(ExportError(f"{what}: {explain(error)}"))
        return result
    pairs = [(g, x) for g, x in zip(gradients, args, strict=False) if g is not None and is_float(x)]
    if pairs and chosen:
        proxies = transposed([g for g, _ in pairs], [seeds[i] for i in chosen], [x for _, x in pairs])
        for i, proxy in zip(chosen, proxies, strict=True):
            outputs[i] = surrogate(outputs[i], proxy)
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _take_over(recorder: Recorder, stack: ExitStack, function: Any) -> None:
    def replace(name: str, method: Callable[..., Any]) -> None:
        if name in vars(function):
            stack.callback(setattr, function, name, vars(function)[name])
        else:
            stack.callback(delattr, function, name)
        setattr(function, name, staticmethod(method))

    # What it inherits may have been replaced already.
    own_forward, own_setup = (getattr(each, "own", each) for each in (function.forward, function.setup_context))

    @wraps(own_forward)
    def forward(*args: Any, **kwargs: Any) -> Any:
        if torch.is_grad_enabled() or not recorder.recording:
            return own_forward(*args, **kwargs)
        with patch.object(recorder, "recording", True):
            inputs = args if _has_setup_context(function) else args[1:]
            return _apply(recorder, function, partial(own_forward, **kwargs), inputs)

    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        if isinstance(context, _Context):
            own_setup(context, inputs, output)

    vars(forward)["own"], vars(setup_context)["own"] = own_forward, own_setup
    replace("forward", forward)
    if _has_setup_context(function):
        replace("setup_context", setup_context)


def _descendants(base: Any) -> set[type]:
    return {each for child in base.__subclasses__() for each in (child, *_descendants(child))}


@contextmanager
def keeping_backwards(recorder: Recorder) -> Iterator[None]:
    """`apply` may have been bound long ago, and is not always Python, but it looks `forward` up on each call."""
    with ExitStack() as stack:
        take_over = partial(_take_over, recorder, stack)
        for function in _descendants(Function):
            take_over(function)
        stack.enter_context(patch.object(Function, "__init_subclass__", classmethod(take_over)))
        yield
