"""Other inputs and weights than those of the example, within the domain that the example suggests."""

from enum import Enum, auto

import torch
from torch import Tensor


class Disturbance(Enum):
    """Each is tried if PyTorch fails, or gives NaN, with the one before it."""

    BOLD = auto()
    GENTLE = auto()
    NONE = auto()
    BLANK = auto()
    """For an example that was never meant to be run, such as one from `torch.empty`."""

    def input(self, x: Tensor, call: int, generator: torch.Generator) -> Tensor:
        x = x.detach()
        if self is Disturbance.BLANK:
            return torch.zeros_like(x)
        if self is Disturbance.NONE or x.numel() == 0:
            return x
        if self is Disturbance.GENTLE or not x.is_floating_point() or not x.isfinite().all():
            return _rows_moved(x, call)
        if (x == x.flatten()[0]).all():
            return (float(x.flatten()[0]) or 1.0) * (0.95 - 0.9 * _uniform(x, generator))
        if ((x == x.min()) | (x == x.max())).all() and _is_discrete(x):
            return _rows_moved(x, call)
        # A mixture stays between the least and the largest element.
        mixed = torch.lerp(_rows_moved(x, call), x.flatten().flip(0).view(x.shape), 0.3 * _uniform(x, generator))
        return _ordered_as(x, mixed)

    def weight(self, x: Tensor, is_parameter: bool, generator: torch.Generator) -> Tensor:
        """Signs stay, and so do the masks, tables and counters among the buffers."""
        x = x.detach()
        if self in (Disturbance.NONE, Disturbance.BLANK) or not x.is_floating_point() or x.numel() == 0:
            return x
        if not is_parameter and _is_discrete(x):
            return x
        # A layer that starts at zero would hide all that comes before it.
        if self is Disturbance.BOLD and is_parameter and not x.any():
            return (
                (_uniform(x, generator) - 0.3) * 0.2 / x[0].numel() ** 0.5 if x.ndim else 0.1 * _uniform(x, generator)
            )
        return _ordered_as(x, x * _uniform(x, generator).mul_(-0.1 if self is Disturbance.BOLD else -0.02).add_(1))


def _uniform(like: Tensor, generator: torch.Generator) -> Tensor:
    return torch.rand(like.shape, generator=generator, dtype=torch.float32, device="cpu").to(like)


def _is_discrete(x: Tensor) -> bool:
    return bool((x == x.round()).all())


def _ordered_as(x: Tensor, fresh: Tensor) -> Tensor:
    """The bounds of bins stay sorted."""
    ascends = x.ndim > 0 and bool((x[..., 1:] >= x[..., :-1]).all()) and bool((x[..., 0] < x[..., -1]).any())
    return fresh.sort().values if ascends else fresh


def _rows_moved(x: Tensor, call: int) -> Tensor:
    """All inputs move alike, so that their rows still belong together. Positions and offsets stay in order."""
    sizes = [size for size in x.shape if size > 1]
    if len(sizes) <= 1:
        steps = x.flatten().cpu().double().diff()
        if not ((steps > 0).any() and (steps < 0).any()):
            return x
    return x.roll(1 + call % (sizes[0] - 1), x.shape.index(sizes[0]))
