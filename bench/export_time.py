"""Times `gradc.export` against `torch.export.export` on unrolled loops, in CPU seconds on one thread."""

import argparse
import gc
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import gradc

Case = tuple[nn.Module, Tensor, dict[str, Any]]
"""A module, its argument, and the keywords for `gradc.export`."""
BATCH, FEATURES, HIDDEN = 2, 4, 8


class Pendulum(nn.Module):  # type: ignore[misc]
    """Classic Runge-Kutta steps of a damped pendulum."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps

    def slope(self, y: Tensor) -> Tensor:
        return torch.stack([y[1], -torch.sin(y[0]) - 0.1 * y[1]])

    def forward(self, y: Tensor) -> Tensor:
        h = 0.01
        for _ in range(self.steps):
            k1 = self.slope(y)
            k2 = self.slope(y + h / 2 * k1)
            k3 = self.slope(y + h / 2 * k2)
            k4 = self.slope(y + h * k3)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y


class GatedCell(nn.Module):  # type: ignore[misc]
    def __init__(self, dropout: bool) -> None:
        super().__init__()
        self.input, self.hidden = nn.Linear(FEATURES, 2 * HIDDEN), nn.Linear(HIDDEN, 2 * HIDDEN)
        self.dropout = nn.Dropout(0.1) if dropout else None

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        gate, new = (self.input(x) + self.hidden(h)).chunk(2, dim=1)
        h = h + gate.sigmoid() * (new.tanh() - h)
        return self.dropout(h) if self.dropout else h


class Recurrent(nn.Module):  # type: ignore[misc]
    def __init__(self, cell: nn.Module, in_place: bool) -> None:
        super().__init__()
        self.cell, self.in_place = cell, in_place

    def forward(self, x: Tensor) -> Tensor:
        h = x.new_zeros(BATCH, HIDDEN)
        states = x.new_zeros(len(x), BATCH, HIDDEN) if self.in_place else [h] * len(x)
        for step in range(len(x)):
            states[step] = h = self.cell(x[step], h)
        return states if self.in_place else torch.stack(states)


def training(cell: nn.Module, steps: int, in_place: bool = False) -> Case:
    module, target = Recurrent(cell, in_place), torch.randn(steps, BATCH, HIDDEN)
    keywords = {"loss": nn.MSELoss(), "target": target, "optimizer": torch.optim.Adam(module.parameters())}
    return module, torch.randn(steps, BATCH, FEATURES), keywords


CASES: dict[str, Callable[[int], Case]] = {
    "runge-kutta": lambda steps: (Pendulum(steps), torch.ones(2), {}),
    "gru-cell": lambda steps: training(nn.GRUCell(FEATURES, HIDDEN), steps),
    "gated-cell": lambda steps: training(GatedCell(dropout=False), steps),
    "dropout": lambda steps: training(GatedCell(dropout=True), steps),
    "in-place": lambda steps: training(GatedCell(dropout=False), steps, in_place=True),
}


def seconds(function: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    function()
    return time.process_time() - start


def measure(case: Case, check: bool, tries: int) -> tuple[float, float]:
    """PyTorch's best time and gradc's."""
    module, x, keywords = case
    theirs = partial(torch.export.export, module, (x,), strict=False)
    ours = partial(gradc.export, module, (x,), check=check, **keywords)
    times = [(seconds(theirs), seconds(ours)) for _ in range(tries)]
    return min(each for each, _ in times), min(each for _, each in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--steps", nargs="+", type=int, default=[100, 200, 400])
    parser.add_argument("--tries", type=int, default=1)
    parser.add_argument("--check", action="store_true", help="with the self-check, less the compiler's own process")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"PyTorch {torch.__version__}\n{'':12}{'steps':>6}{'torch s':>9}{'gradc s':>9}{'ratio':>7}{'ms/step':>9}")
    for name in options.cases:
        # The first export imports much of PyTorch.
        measure(CASES[name](1), options.check, tries=1)
        for steps in options.steps:
            theirs, ours = measure(CASES[name](steps), options.check, options.tries)
            print(f"{name:12}{steps:6}{theirs:9.2f}{ours:9.2f}{ours / theirs:7.2f}{1000 * ours / steps:9.1f}")


if __name__ == "__main__":
    main()
