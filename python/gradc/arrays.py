"""Checks what a caller gives, and hands results back in the same kind. PyTorch is never imported from here."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Spec(NamedTuple):
    """The name and type of an input, an output or a piece of state."""

    name: str
    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def empty(self) -> NDArray[Any]:
        return np.empty(self.shape, "int16" if self.dtype == "bfloat16" else self.dtype)


def pytorch() -> Any:
    """The `torch` module if the program has imported it, and else None."""
    return sys.modules.get("torch")


def is_tensor(value: object) -> bool:
    torch = pytorch()
    return torch is not None and isinstance(value, torch.Tensor)


def requires_grad(value: Any) -> bool:
    return is_tensor(value) and value.requires_grad and pytorch().is_grad_enabled()


def without_backward(run: Callable[[], tuple[Any, ...]], entry: str, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
    """The results of `run`, tied to these inputs so that a backward pass fails there, and does not lose a gradient."""
    message = (
        f"backward() cannot go through the compiled model's {entry} to '{next(iter(inputs))}'. "
        "Export with wrt= and call gradients, or detach() the input if it needs no gradient"
    )
    return tuple(_dead_end().apply(run, message, *inputs.values()))


@cache
def _dead_end() -> Any:
    class CompiledModel(pytorch().autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, run: Callable[[], tuple[Any, ...]], message: str, *inputs: Any) -> tuple[Any, ...]:
            context.message = message
            return run()

        @staticmethod
        def backward(context: Any, *gradients: Any) -> None:
            raise RuntimeError(context.message)

    return CompiledModel


def address(array: Any) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr())


def shape(value: Any) -> tuple[int, ...]:
    return tuple(np.shape(value))


def dense(value: Any, spec: Spec) -> Any:
    """`value` as a row-major array or tensor of exactly this type. It is copied only if it is laid out otherwise."""
    if is_tensor(value):
        if value.is_meta or value.layout != pytorch().strided:
            raise TypeError(f"'{spec.name}' must be a dense tensor that holds data")
        dtype = str(value.dtype).removeprefix("torch.")
        value = value.resolve_neg().contiguous()
    else:
        if isinstance(value, bool | int | float | list | tuple):
            value = _from_numbers(value, spec)
        elif not hasattr(value, "__array__"):
            raise TypeError(f"'{spec.name}' must be an array of {spec}, but is a {type(value).__name__}")
        value = np.asarray(value)
        dtype = value.dtype.name
        value = np.require(value, value.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
    if dtype != spec.dtype or value.shape != spec.shape:
        error = TypeError if dtype != spec.dtype else ValueError
        raise error(f"'{spec.name}' must be {spec}, but is {Spec('', dtype, tuple(value.shape))}")
    return value


def _from_numbers(numbers: Any, spec: Spec) -> NDArray[Any]:
    """Python's numbers have no width, so they take that of the input if they are of its kind."""
    array = np.asarray(numbers)
    if spec.dtype == "bfloat16" or array.dtype.kind not in {"f": "biuf", "b": "b"}.get(spec.dtype[0], "biu"):
        return array
    return np.asarray(numbers, spec.dtype)


def on_host(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.cpu()


def as_numpy(array: NDArray[Any], spec: Spec) -> NDArray[Any]:
    """NumPy has no bfloat16, and float32 holds each one exactly."""
    return np.asarray(array.astype(np.int32) << 16).view(np.float32) if spec.dtype == "bfloat16" else array


def as_tensor(array: NDArray[Any], spec: Spec) -> Any:
    torch = pytorch()
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if spec.dtype == "bfloat16" else tensor
