"""Settles what PyTorch's kernels leave open, as a graph does: random numbers, the order of ties, and rounding."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.module_tracker import ModuleTracker

from gradc.exporter import sources
from gradc.exporter.check import noise
from gradc.exporter.snapshot import is_plain

aten = torch.ops.aten

# The integer of each float's width, and how many of its last bits another order of operations may change.
_LOOSE_BITS = {
    torch.float64: (torch.int64, 4),
    torch.float32: (torch.int32, 4),
    torch.float16: (torch.int16, 2),
    torch.bfloat16: (torch.int16, 1),
}


class Kernels(TorchDispatchMode):  # type: ignore[misc]
    """Each `rounding` but 0 rounds every result in another way. With `real_draws`, no draw has a stand-in."""

    def __init__(self, rounding: int, real_draws: bool) -> None:
        super().__init__()
        self._rounding, self._real_draws = rounding, real_draws
        self._generator_states: set[int] = set()
        self._passes = ModuleTracker()
        self.dtypes: set[torch.dtype] = set()
        self.lacks_stand_in = False
        self.repeated_draw: list[sources.Line] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in func.tags:
            result = self._draw(func, args, kwargs)
        else:
            result = _IN_STABLE_ORDER.get(func, func)(*args, **kwargs)
        self.dtypes.update(
            x.dtype for x in (result if isinstance(result, tuple) else [result]) if isinstance(x, Tensor)
        )
        if not self._rounding or func.is_view or func._schema.is_mutable:
            return result
        return pytree.tree_map_only(Tensor, lambda each: rounded_otherwise(each, self._rounding), result)

    def _draw(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        generator = kwargs.get("generator") or torch.default_generator
        before = generator.get_state()
        drawn = func(*args, **kwargs)
        advanced = not torch.equal(before, generator.get_state())
        # A checkpoint repeats its draws in the backward pass, where a graph uses the same ones.
        if advanced and not self._passes.is_bw:
            if (state := hash(before.numpy().tobytes())) in self._generator_states:
                self.repeated_draw.append(sources.caller())
            self._generator_states.add(state)
        stand_in = None if self._real_draws else noise.in_pytorch(func, args, kwargs, drawn)
        if stand_in is None:
            self.lacks_stand_in |= advanced or not pytree.tree_leaves(drawn)[0].is_cpu
            return drawn
        return drawn.copy_(stand_in)


def rounded_otherwise(x: Tensor, rounding: int) -> Tensor:
    """The last bits become a hash of the others, so equal numbers stay equal. Whole numbers stay as they are."""
    if not rounding or x.dtype not in _LOOSE_BITS or not is_plain(x):
        return x
    integer, count = _LOOSE_BITS[x.dtype]
    kept = x.view(integer) >> count
    mixed = ((kept * (1234 * rounding + 20903) + 77 * rounding) >> 9) & ((1 << count) - 1)
    rounded = torch.where(x == x.round(), x, mixed.bitwise_or_(kept << count).view(x.dtype))
    return rounded if rounded.stride() == x.stride() else torch.empty_like(x).copy_(rounded)


def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    return aten.sort.stable(x, stable=True, dim=dim, descending=descending)


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if x.ndim == 0 or k > x.shape[dim]:
        return aten.topk.default(x, k, dim, largest, sorted)
    return tuple(each.narrow(dim, 0, k).contiguous() for each in _sort(x, dim, largest))


def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    if x.ndim == 0 or not 1 <= k <= x.shape[dim]:
        return aten.kthvalue.default(x, k, dim, keepdim)
    picked = (each.narrow(dim, k - 1, 1) for each in _sort(x, dim))
    return tuple((each if keepdim else each.squeeze(dim)).contiguous() for each in picked)


def _median(x: Tensor, dim: int, keepdim: bool = False) -> Any:
    if x.ndim == 0 or x.isnan().any():
        return aten.median.dim(x, dim, keepdim)
    return _kthvalue(x, (x.shape[dim] + 1) // 2, dim, keepdim)


_IN_STABLE_ORDER: dict[Any, Any] = {
    aten.sort.default: _sort,
    aten.sort.stable: _sort,
    aten.topk.default: _topk,
    aten.kthvalue.default: _kthvalue,
    aten.median.dim: _median,
}
