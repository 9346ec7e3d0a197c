"""Makes what a module tells autograd visible in its trace, where torch.export would drop it or fail."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx, _is_setup_context_defined, _SingleLevelFunction
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointFunction, _NoopSaveInputs

from gradc.errors import ExportError
from gradc.exporter import sources

_library = torch.library.Library("gradc", "DEF")


def _define(schema: str, result: Any) -> Any:
    name = _library.define(schema)
    _library.impl(name, result, "CompositeExplicitAutograd")
    return getattr(torch.ops.gradc, name).default


def _like_each(first: Any, inputs: list[Tensor], *_: Any) -> list[Tensor]:
    return [torch.empty_like(each) for each in inputs]


# The op library's, which exist here only to be traced.
grad = _define("grad(Tensor output, Tensor[] input, Tensor? grad_outputs) -> Tensor[]", _like_each)
surrogate = _define("surrogate(Tensor value, Tensor proxy) -> Tensor", lambda value, proxy: torch.empty_like(value))
# The incoming gradient of a custom Function's backward, and the proxies for its outputs: see `_apply`.
seed = _define("seed(Tensor like, str function) -> Tensor", lambda like, function: torch.empty_like(like))
transposed = _define("transposed(Tensor[] gradients, Tensor[] seeds, Tensor[] inputs) -> Tensor[]", _like_each)


# PyTorch's looks at the data to check it, and so cannot be traced.
_gaussian_nll_loss = _define(
    "gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full, float eps, str reduction) -> Tensor",
    lambda x, target, var, full, eps, reduction: torch.empty_like(x - target if reduction == "none" else x.sum()),
)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _grad(outputs: Any, inputs: Any, grad_outputs: Any = None, create_graph: bool = False, **options: Any) -> Any:
    if options.get("is_grads_batched"):
        raise ExportError("torch.autograd.grad with is_grads_batched cannot be exported; use export's jacobian option")
    outputs, inputs = _listed(outputs), _listed(inputs)
    weights = [None] * len(outputs) if grad_outputs is None else _listed(grad_outputs)
    with torch.enable_grad():
        parts = [grad(output, inputs, weight) for output, weight in zip(outputs, weights, strict=True)]
        totals = [sum(rest, first) for first, *rest in zip(*parts, strict=True)]
        return tuple(total if create_graph else total.detach() for total in totals)


def _call_without_grad(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Spells `no_grad` as `detach`. torch.export drops the first inside `autocast`, and always as it functionalises."""
    originals: dict[int, Tensor] = {}

    def detached(tensor: Tensor) -> Tensor:
        alias = tensor.detach()
        originals[id(alias)] = tensor
        return alias

    if func.__name__ == "__get__" and func.__self__.__name__ not in ("T", "mT", "H", "mH", "real"):
        return func(*args)
    args, kwargs = pytree.tree_map_only(_is_float, detached, (args, kwargs))
    result = func(*args, **kwargs)
    return originals.get(id(result), result)


class _Watcher(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, differentiated: bool) -> None:
        self._differentiated = differentiated
        self._last_uniform: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.autograd.grad:
            return _grad(*args, **kwargs)
        if func in (Tensor.backward, torch.autograd.backward):
            raise ExportError("forward calls backward(); return the loss, and give export an optimizer")
        if func is Tensor.register_hook and self._differentiated:
            raise ExportError("forward registers a hook on a gradient, which cannot be exported")
        if func in (Tensor.requires_grad_, Tensor.requires_grad.__set__):
            wanted = args[1] if len(args) > 1 else kwargs.get("requires_grad", True)
            if not wanted and args[0].requires_grad and self._differentiated:
                raise ExportError("forward turns requires_grad off; use detach(), or freeze the parameter beforehand")
            # The graph can differentiate for any value, so there is nothing to record.
            return args[0] if func is Tensor.requires_grad_ else None
        if func == Tensor.data.__get__:
            return args[0].detach()
        if func == Tensor.data.__set__:
            raise ExportError("forward assigns to a tensor's .data, which cannot be exported")
        # Many transformers skip a layer `if torch.rand([]) < layerdrop`, which is almost always 0.
        if func is Tensor.lt and args[0] is self._last_uniform and isinstance(args[1], float) and args[1] == 0:
            return False
        if func is torch.nn.functional.gaussian_nll_loss and isinstance(args[2], Tensor):
            func = _gaussian_nll_loss
        with sources.noting_the_caller():
            result = func(*args, **kwargs) if torch.is_grad_enabled() else _call_without_grad(func, args, kwargs)
        self._last_uniform = result if func is torch.rand and result.ndim == 0 else None
        return result


class _Context(FunctionCtx):  # type: ignore[misc]
    to_save: tuple[Any, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    dirty_tensors: tuple[Tensor, ...] = ()

    def __init__(self, args: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(map(_is_float, args))

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self.to_save


def _apply(function: Any, *args: Any, differentiated: bool) -> Any:
    """Runs a custom Function so that its outputs have its own backward for their gradient.

    A backward is a linear map B from output gradients to input gradients. The proxy Bᵀx has that gradient, and is
    itself the derivative of <B(seed), x> for the seed.
    """
    if function is CheckpointFunction:
        return args[0](*args[2:])
    context, recording = _Context(args), torch.is_grad_enabled()
    detached = [each.detach() if _is_float(each) else each for each in args]
    with torch.no_grad():
        if _is_setup_context_defined(function.setup_context):
            result = function.forward(*detached)
            function.setup_context(context, tuple(detached), result)
        else:
            result = function.forward(context, *detached)
    if not recording or function is _NoopSaveInputs or not any(context.needs_input_grad):
        return result
    if context.dirty_tensors and differentiated:
        raise ExportError(f"the autograd.Function {function.__name__} writes its input in place")

    outputs = list(result) if isinstance(result, tuple) else [result]
    seeds = [seed(each.detach(), function.__name__) if _is_float(each) else None for each in outputs]
    chosen = [
        i for i, each in enumerate(outputs) if _is_float(each) and id(each) not in map(id, context.non_differentiable)
    ]
    # PyTorch's own decorators, such as once_differentiable, only turn autograd off.
    backward = inspect.unwrap(function.backward, stop=lambda f: not f.__globals__["__name__"].startswith("torch."))
    try:
        gradients = _listed(backward(context, *seeds))
    except Exception as error:
        if not differentiated:
            return result
        raise ExportError(f"the backward of the autograd.Function {function.__name__} cannot be traced") from error
    pairs = [(g, x) for g, x in zip(gradients, args, strict=False) if g is not None and _is_float(x)]
    if pairs and chosen:
        proxies = transposed([g for g, _ in pairs], [seeds[i] for i in chosen], [x for _, x in pairs])
        for i, proxy in zip(chosen, proxies, strict=True):
            outputs[i] = surrogate(outputs[i], proxy)
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


@contextmanager
def _no_grad(mode: bool) -> Iterator[None]:
    with torch.set_grad_enabled(not mode):
        yield


def _enter_inference_mode(self: Any) -> None:
    self._no_grad = _no_grad(self.mode)
    self._no_grad.__enter__()


@contextmanager
def recorded(differentiated: bool) -> Iterator[None]:
    """While a module's forward is traced. Unless it is `differentiated`, what only affects gradients is let be."""
    apply = classmethod(partial(_apply, differentiated=differentiated))
    with ExitStack() as stack:
        # `Function.apply` calls this one, so even an `apply` that was bound long ago arrives here.
        stack.enter_context(patch.object(_SingleLevelFunction, "apply", apply))
        stack.enter_context(patch.object(torch.inference_mode, "__enter__", _enter_inference_mode))
        stack.enter_context(patch.object(torch.inference_mode, "__exit__", lambda self, *e: self._no_grad.__exit__(*e)))
        stack.enter_context(torch.fx.traceback.preserve_node_meta())
        stack.enter_context(_Watcher(differentiated))
        yield
