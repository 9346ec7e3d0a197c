"""Sizes of tensors and of their differences, which infinities and NaN do not spoil."""

import math

import torch
from torch import Tensor

# Below this, an element masks a score out before a softmax. In a norm it would hide all others.
_MASKED = -1e8


def _widened(x: Tensor) -> Tensor:
    return x.detach().to(torch.promote_types(x.dtype, torch.float32))


def norm(x: Tensor) -> float:
    """That of the elements which are finite and not masked."""
    size = float(torch.linalg.vector_norm(_widened(x)))
    # Then no element is special, and no square has overflowed or vanished.
    if 1e-12 < size < -_MASKED:
        return size
    x = x.detach().double()
    return float(torch.linalg.vector_norm(x.where(x.isfinite() & (x > _MASKED), 0)))


def distance(got: Tensor, wanted: Tensor, skip_nan: bool = False) -> float:
    """The norm of the difference. Unequal integers count as 1, and unequal types as infinity."""
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return math.inf
    if torch.equal(got, wanted):
        return 0
    if not wanted.is_floating_point():
        return math.sqrt(int((got != wanted).sum()))
    size = float(torch.linalg.vector_norm(_widened(got) - _widened(wanted)))
    if 1e-12 < size < 1:
        return size
    got, wanted = got.detach().double(), wanted.detach().double()
    alike = (got == wanted) | (wanted.isnan() if skip_nan else wanted.isnan() & got.isnan())
    alike |= (wanted <= _MASKED) & torch.isclose(got, wanted, rtol=1e-5)
    size = float(torch.linalg.vector_norm((got - wanted).masked_fill_(alike, 0)))
    return math.inf if math.isnan(size) else size
