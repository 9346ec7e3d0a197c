"""A module and its loss, as functions of flat tensors."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn
from torch.utils import _pytree as pytree

from gradc.errors import ExportError
from gradc.exporter.signature import Signature


class Task(nn.Module):  # type: ignore[misc]
    def __init__(self, module: nn.Module, loss: Callable[..., Tensor] | None, signature: Signature) -> None:
        super().__init__()
        self.module, self.loss, self.signature = module, loss, signature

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
