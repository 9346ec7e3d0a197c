"""Lets PyTorch run on a user's objects, and leaves them and the random generators as they were."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from gradc.exporter.autograd import leaves_behind
from gradc.exporter.leftovers import restoring, tensors_in
from gradc.exporter.snapshot import MOST_BYTES, is_plain


@contextmanager
def preserving(roots: Mapping[str, Any]) -> Iterator[None]:
    """Undoes all but writes to the elements of tensors."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus), restoring(roots):
        yield


@contextmanager
def on_copies(roots: Mapping[str, Any], written: Iterable[Tensor] = ()) -> Iterator[list[Tensor]]:
    """As `preserving`, and meanwhile small tensors, and those that will be `written`, lie in copies of their memory.

    The objects stay the same ones. A deep copy would leave closures with the originals, and not all objects have one.
    """
    with torch.inference_mode(False), torch.enable_grad(), preserving(roots), ExitStack() as stack:
        reached = [each for _, each in tensors_in(roots)]
        # A backward pass goes on through the history of a tensor that the module or the loss holds.
        reached += leaves_behind(*reached)
        written = list(filter(is_plain, written))
        tensors = {id(each): each for each in (*filter(is_plain, reached), *written)}.values()
        needed = {each.untyped_storage().data_ptr() for each in written}
        # A backward pass that the user has yet to run must not take these tensors for changed.
        counted = tuple(each for each in tensors if not each.is_inference())
        stack.enter_context(torch.autograd._unsafe_preserve_version_counter(counted))
        copies: dict[tuple[int, int], torch.UntypedStorage] = {}
        for tensor in tensors:
            storage, gradient = tensor.untyped_storage(), tensor.grad if tensor.is_leaf else None
            stack.callback(_put_back, tensor, tensor.data, tensor.requires_grad, gradient)
            if storage.data_ptr() in needed or storage.nbytes() <= MOST_BYTES:
                # Tensors that share memory share its copy.
                if (key := (storage.data_ptr(), storage.nbytes())) not in copies:
                    copies[key] = storage.clone()
                with torch.inference_mode(tensor.is_inference()):
                    alias = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
                    tensor.data = alias.set_(copies[key], tensor.storage_offset(), tensor.shape, tensor.stride())
            if tensor.is_leaf:
                tensor.grad = None
        yield list(tensors)


def _put_back(tensor: Tensor, data: Tensor, requires_grad: bool, gradient: Tensor | None) -> None:
    tensor.data = data
    if tensor.is_leaf:
        tensor.grad = gradient
        if tensor.requires_grad != requires_grad:
            tensor.requires_grad_(requires_grad)
