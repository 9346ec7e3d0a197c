"""Sees each call that a module makes into PyTorch, and mends those that torch.export would drop or get wrong."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import is_fake
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from gradc.errors import ExportError
from gradc.exporter import autograd, functions, sources
from gradc.exporter.sources import Line, refusal

_IN_PLACE = re.compile(r"[a-z]\w*_|__setitem__|__i(add|sub|mul|truediv|div|floordiv|mod|pow|and|or|xor|[lr]shift)__")


def write_to_a_constant(line: Line) -> ExportError:
    what = "forward writes in place to a tensor that is no buffer of the module"
    return refusal(what, line, "Register it with register_buffer, or export the module that has it.")


def _call_without_grad(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Spells `no_grad` as `detach`. torch.export drops the first inside `autocast`, and always as it functionalises."""
    originals: dict[int, Tensor] = {}

    def detached(tensor: Tensor) -> Tensor:
        if not is_fake(tensor) and not tensor.requires_grad:
            return tensor
        alias = tensor.detach()
        originals[id(alias)] = tensor
        return alias

    if func.__name__ == "__get__" and func.__self__.__name__ not in ("T", "mT", "H", "mH", "real"):
        return func(*args)
    args, kwargs = pytree.tree_map_only(autograd.is_float, detached, (args, kwargs))
    result = func(*args, **kwargs)
    return originals.get(id(result), result)


def _is_idle_dropout(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """It returns its input itself, where torch.export makes a copy."""
    if func not in (nn.functional.dropout, torch.dropout):
        return False
    given = dict(zip(("input", "p", "train"), args, strict=False)) | kwargs
    return bool(given["p"] == 0 or not given.get("train", given.get("training")))


def _require_dense(value: Any) -> None:
    # Each of these reads would pass through all of the tracer's modes.
    with torch._C.DisableTorchFunction():
        special = isinstance(value, Tensor) and (value.layout != torch.strided or value.is_nested or value.is_quantized)
    if special:
        what = "forward uses a tensor that is sparse, nested or quantized"
        raise refusal(what, None, "Use a plain one, such as to_dense() gives before you export.")


class Watcher(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, trained: Collection[Tensor], differentiated: bool) -> None:
        """Unless the trace is `differentiated`, what only affects gradients is let be."""
        self._trained = {id(each) for each in trained}
        self._differentiated = differentiated
        self.recording = True
        self.failure: ExportError | None = None
        """The first refusal, which the module may have caught."""
        self._against_derivatives: ExportError | None = None
        self._stand_ins: dict[int, tuple[Tensor, Tensor]] = {}
        self._origins: dict[int, tuple[Any, Line]] = {}
        self.given_new_data: dict[int, Tensor] = {}
        """The tensors whose `.data` was assigned."""
        self._copied_on_use: Collection[int] = ()
        self._last_uniform: Tensor | None = None

    def substitute(self, tensor: Tensor, stand_in: Tensor) -> None:
        """From here on, ops that are given `tensor` get `stand_in`."""
        self._stand_ins[id(tensor)] = tensor, stand_in

    def current(self, tensor: Tensor) -> Tensor:
        while id(tensor) in self._stand_ins:
            tensor = self._stand_ins[id(tensor)][1]
        return tensor

    def origin_of(self, tensor: Tensor) -> Line:
        """The line that computed it."""
        return self._origins.get(id(self.current(tensor)), (None, None))[1]

    @property
    def made_numbers(self) -> bool:
        """Whether the module took a Python number from a tensor, as `item()` does."""
        return any(not isinstance(each, Tensor) for each, _ in self._origins.values())

    def refuse_derivatives(self, error: ExportError) -> None:
        """Raises `error` now, or else once the module differentiates."""
        if self._differentiated:
            self.failure = self.failure or error
            raise error from None
        self._against_derivatives = error

    @contextmanager
    def working_on_copies(self, state: Collection[Tensor]) -> Iterator[None]:
        """What is written to `state` in here is seen by later ops, and is no update."""
        with patch.object(self, "_copied_on_use", {id(each) for each in state}):
            yield

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        line = sources.caller()
        leaves, structure = pytree.tree_flatten((args, kwargs or {}))
        try:
            with sources.noting(line):
                operands = [self._operand(each) for each in leaves]
                if any(given is not operand for given, operand in zip(leaves, operands, strict=True)):
                    args, kwargs = pytree.tree_unflatten(operands, structure)
                result = self._call(func, args, kwargs or {})
                self._require_no_history(operands, result)
                for each in pytree.tree_leaves(result):
                    if isinstance(each, Tensor | torch.SymInt | torch.SymFloat | torch.SymBool):
                        _require_dense(each)
                        self._origins[id(each)] = each, line
        except Exception as error:
            if isinstance(error, ExportError) or sources.depends_on_data(error):
                self.failure = self.failure or sources.explain(error)
            raise
        self._last_uniform = result if func is torch.rand and result.ndim == 0 else None
        return next((given for given, operand in zip(leaves, operands, strict=True) if operand is result), result)

    def _operand(self, given: Any) -> Any:
        if isinstance(given, slice):
            return slice(*map(self._operand, (given.start, given.stop, given.step)))
        if not isinstance(given, Tensor):
            return given
        tensor = self.current(given)
        if id(tensor) in self._copied_on_use:
            with torch.enable_grad():
                self.substitute(tensor, tensor.clone())
        elif not is_fake(tensor):
            _require_dense(tensor)
        return self.current(tensor)

    def _require_no_history(self, operands: Sequence[Any], result: Any) -> None:
        for each in operands if self._trained else ():
            if isinstance(each, Tensor) and not is_fake(each) and each.grad_fn:
                passed_on = any(autograd.is_float(x) and x.requires_grad for x in pytree.tree_leaves(result))
                if passed_on and any(id(leaf) in self._trained for leaf in autograd.leaves_behind(each)):
                    what = "forward reads a tensor that was computed from a trained parameter before the call"
                    raise refusal(what, None, "Compute it in forward, or make it a constant with detach().clone().")

    def _call(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if func.__name__ == "_set_grad_enabled":
            self.recording = args[0]
            # The tracer would move what follows into a subgraph, whose nodes lose their lines.
            with torch._C.DisableTorchFunction():
                return func(*args)
        if func is torch.autograd.grad:
            if self._against_derivatives:
                raise self._against_derivatives
            return autograd.autograd_grad(*args, **kwargs)
        if func in (Tensor.backward, torch.autograd.backward):
            instead = "Return the loss and give export an optimizer, or use torch.autograd.grad."
            raise refusal("forward calls backward()", None, instead)
        transformed = func is Tensor.requires_grad_ and torch.func.debug_unwrap(args[0]) is not args[0]
        if transformed or func.__name__ == "_make_dual":
            instead = "Use torch.autograd.grad, or torch.autograd.functional in reverse mode."
            raise refusal("forward differentiates in forward mode or with torch.func", None, instead)
        if func in (Tensor.register_hook, Tensor.register_post_accumulate_grad_hook):
            self.refuse_derivatives(
                refusal("forward registers a hook on a gradient", None, functions.INSTEAD_OF_A_HOOK)
            )
        if func in (Tensor.requires_grad_, Tensor.requires_grad.__set__):
            self._set_requires_grad(args[0], args[1] if len(args) > 1 else kwargs.get("requires_grad", True))
            return args[0] if func is Tensor.requires_grad_ else None
        if func == Tensor.data.__get__:
            return args[0].detach()
        if func == Tensor.data.__set__:
            return self._set_data(*args)
        # PyTorch would carry out a write to a scalar of the user's.
        if _IN_PLACE.fullmatch(func.__name__) and args and isinstance(args[0], Tensor) and not is_fake(args[0]):
            raise write_to_a_constant(None)
        if args and _is_idle_dropout(func, args, kwargs):
            return args[0]
        # Many transformers skip a layer `if torch.rand([]) < layerdrop`, which is almost always 0.
        if func is Tensor.lt and args[0] is self._last_uniform and isinstance(args[1], float) and args[1] == 0:
            return False
        if func is nn.functional.gaussian_nll_loss and isinstance(args[2], Tensor):
            func = autograd.gaussian_nll_loss
        return func(*args, **kwargs) if self.recording else _call_without_grad(func, args, kwargs)

    def _set_requires_grad(self, tensor: Tensor, wanted: bool) -> None:
        """What was computed from `tensor` so far stays as it is, so from here on it is another value."""
        if tensor.requires_grad == wanted:
            return
        if isinstance(tensor, nn.Parameter) and self._differentiated:
            what = f"forward turns a parameter's requires_grad {'on' if wanted else 'off'}"
            raise refusal(what, None, "Use detach(), or set it before you export.")
        with torch.enable_grad():
            self.substitute(tensor, tensor.view_as(tensor).requires_grad_() if wanted else tensor.detach())
        # `Function.apply` looks at the flag itself.
        if wanted and is_fake(tensor):
            tensor.requires_grad = True

    def _set_data(self, tensor: Tensor, value: Tensor) -> None:
        # `tensor.data += 1` ends by assigning what it has written in place.
        if _place_of(value) == _place_of(tensor):
            return
        if not self._copied_on_use:
            if tensor.requires_grad or not is_fake(tensor):
                instead = "Use a new tensor. `x + (y - x).detach()` has the value of y and the gradient of x."
                raise refusal("forward assigns to the .data of a tensor that is no buffer", None, instead)
            self.given_new_data[id(tensor)] = tensor
        stand_in = value.detach()
        self._origins[id(stand_in)] = stand_in, sources.caller()
        self.substitute(tensor, stand_in)


def _place_of(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


@contextmanager
def _no_grad(mode: bool) -> Iterator[None]:
    with torch.set_grad_enabled(not mode):
        yield


def _enter_inference_mode(self: Any) -> None:
    self._no_grad = _no_grad(self.mode)
    self._no_grad.__enter__()


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """While a module's forward is traced. Only ExportErrors leave: for others, torch.export prints a graph."""
    with sources.explaining(), ExitStack() as stack:
        stack.enter_context(functions.keeping_backwards(watcher))
        stack.enter_context(patch.object(torch.inference_mode, "__enter__", _enter_inference_mode))
        stack.enter_context(patch.object(torch.inference_mode, "__exit__", lambda self, *e: self._no_grad.__exit__(*e)))
        stack.enter_context(torch.fx.traceback.preserve_node_meta())
        # PyTorch formats the whole stack for each node that lacks one. The watcher notes the line that matters.
        torch.fx.traceback.set_stack_trace(["gradc.export"])
        stack.enter_context(watcher)
        yield
    if watcher.failure:
        raise watcher.failure
