"""Sizes of tensors and of their differences, which infinities and NaN do not spoil."""

import math

import torch
from torch import Tensor

# What masks a score out before a softmax. It would hide every other element.
_MASKED = -1e8


def norm(x: Tensor) -> float:
    """That of the finite elements."""
    x = x.detach().double()
    size = float(torch.linalg.vector_norm(x))
    return size if size < -_MASKED else float(torch.linalg.vector_norm(x[x.isfinite() & (x > _MASKED)]))


def distance(got: Tensor, wanted: Tensor, skip_nan: bool = False) -> float:
    """The norm of the difference. Unequal integers count as 1, and unequal types as infinity."""
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return math.inf
    if torch.equal(got, wanted):
        return 0
    if not wanted.is_floating_point():
        return math.sqrt(int((got != wanted).sum()))
    got, wanted = got.detach().double(), wanted.detach().double()
    alike = (got == wanted) | (wanted.isnan() if skip_nan else wanted.isnan() & got.isnan())
    alike |= (wanted <= _MASKED) & torch.isclose(got, wanted, rtol=1e-5)
    size = float(torch.linalg.vector_norm((got - wanted).masked_fill_(alike, 0)))
    return math.inf if math.isnan(size) else size
