"""Makes what a module tells autograd visible in its trace, where torch.export would drop it or fail."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from gradc.errors import ExportError
from gradc.exporter import autograd, functions, sources


def _call_without_grad(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Spells `no_grad` as `detach`. torch.export drops the first inside `autocast`, and always as it functionalises."""
    originals: dict[int, Tensor] = {}

    def detached(tensor: Tensor) -> Tensor:
        alias = tensor.detach()
        originals[id(alias)] = tensor
        return alias

    if func.__name__ == "__get__" and func.__self__.__name__ not in ("T", "mT", "H", "mH", "real"):
        return func(*args)
    args, kwargs = pytree.tree_map_only(autograd.is_float, detached, (args, kwargs))
    result = func(*args, **kwargs)
    return originals.get(id(result), result)


class _Watcher(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, differentiated: bool) -> None:
        self.differentiated, self.recording = differentiated, True
        self._last_uniform: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.__name__ == "_set_grad_enabled":
            self.recording = args[0]
        if func is torch.autograd.grad:
            return autograd.autograd_grad(*args, **kwargs)
        if func in (Tensor.backward, torch.autograd.backward):
            raise ExportError("forward calls backward(); return the loss, and give export an optimizer")
        if func is Tensor.register_hook and self.differentiated:
            raise ExportError("forward registers a hook on a gradient, which cannot be exported")
        if func in (Tensor.requires_grad_, Tensor.requires_grad.__set__):
            wanted = args[1] if len(args) > 1 else kwargs.get("requires_grad", True)
            if not wanted and args[0].requires_grad and self.differentiated:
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
            func = autograd.gaussian_nll_loss
        with sources.noting_the_caller():
            result = func(*args, **kwargs) if self.recording else _call_without_grad(func, args, kwargs)
        self._last_uniform = result if func is torch.rand and result.ndim == 0 else None
        return result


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
    watcher = _Watcher(differentiated)
    with ExitStack() as stack:
        stack.enter_context(functions.keeping_backwards(watcher))
        stack.enter_context(patch.object(torch.inference_mode, "__enter__", _enter_inference_mode))
        stack.enter_context(patch.object(torch.inference_mode, "__exit__", lambda self, *e: self._no_grad.__exit__(*e)))
        stack.enter_context(torch.fx.traceback.preserve_node_meta())
        stack.enter_context(watcher)
        yield
