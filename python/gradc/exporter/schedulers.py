"""PyTorch's schedulers, as the schedules of a graph file. Most are stepped ahead of time, and held as tables."""

import gc
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch.optim import Optimizer, lr_scheduler
from torch.optim.lr_scheduler import LRScheduler

from gradc.errors import ExportError
from gradc.exporter.copies import on_copies
from gradc.exporter.sources import source_of_error

Schedulers: TypeAlias = LRScheduler | Sequence[LRScheduler] | bool | None
Series = NDArray[np.float64]

_USUAL_STEPS, _MOST_STEPS = 100_000, 4_000_000
# The op library has these, with the same keywords.
_IN_CLOSED_FORM = {
    lr_scheduler.CosineAnnealingLR: ("T_max", "eta_min"),
    lr_scheduler.ExponentialLR: ("gamma",),
    lr_scheduler.StepLR: ("step_size", "gamma"),
}
_COUNTERS = ("last_epoch", "_step_count", "T_cur")
_INSTEAD = "give scheduler=False, and call model.set_learning_rate yourself"


@dataclass
class _Tail:
    """From `start` on, each value is `gamma` times that of `period` steps before."""

    start: int
    period: int
    gamma: float

    def at(self, series: Series, steps: NDArray[np.int64]) -> Series:
        rounds, places = np.divmod(steps - self.start, self.period)
        with np.errstate(all="ignore"):
            return np.asarray(series[self.start + places] * self.gamma**rounds)


class Scheduling:
    """The schedulers take a step, in turn, after every `interval` updates."""

    def __init__(self, optimizer: Optimizer, given: Schedulers, interval: int, steps: int | None) -> None:
        self.schedulers: list[Any] = list(given) if isinstance(given, list | tuple) else [given] if given else []
        self._optimizer, self.interval, self._steps = optimizer, interval, steps
        if not isinstance(interval, int) or interval < 1:
            raise ValueError(f"scheduler_interval must be a whole number of at least 1, but is {interval!r}")
        if steps is not None and not (isinstance(steps, int) and 1 <= steps <= _MOST_STEPS):
            raise ValueError(f"scheduler_steps must be a whole number from 1 to {_MOST_STEPS}, but is {steps!r}")
        self._parts = [part for each in self.schedulers for part in _parts(each)]
        for part in self._parts:
            if not isinstance(part, LRScheduler):
                raise ExportError(f"the scheduler is a {type(part).__name__}, not an LRScheduler; {_INSTEAD}")
            if isinstance(part, lr_scheduler.ReduceLROnPlateau):
                raise ExportError(f"ReduceLROnPlateau follows a score that the graph does not have; {_INSTEAD}")
            if part.optimizer is not optimizer:
                raise ExportError(f"the {type(part).__name__} belongs to another optimizer")
        if given is not False:
            self._refuse_others()

    def _refuse_others(self) -> None:
        """An optimizer does not know its schedulers, though most leave `initial_lr` in it."""

        def others() -> list[str]:
            alive = (each for each in gc.get_objects() if LRScheduler in type(each).__mro__)
            own = (each for each in alive if vars(each).get("optimizer") is self._optimizer)
            return [type(each).__name__ for each in own if each not in self._parts]

        names = others()
        if names and gc.collect():
            names = others()
        if names or (not self.schedulers and any("initial_lr" in group for group in self._optimizer.param_groups)):
            raise ExportError(
                f"the optimizer has a scheduler{f' ({names[0]})' if names else ''} that export was not given. "
                "Give it as scheduler=, in a list if there are several; scheduler=False keeps the present rates"
            )

    def step(self) -> None:
        for each in self.schedulers:
            each.step()

    def options(self, done: int) -> list[dict[str, Any]]:
        """What each group needs in the graph file, where the optimizer starts at the count of `done` updates."""
        groups = self._optimizer.param_groups
        if not self.schedulers:
            return [{} for _ in groups]
        first = self.schedulers[0]
        unused = done == 0 and all(group["lr"] == group.get("initial_lr") for group in groups)
        if len(self._parts) == 1 and type(first) in _IN_CLOSED_FORM and unused and first.last_epoch == 0:
            keywords = {key: getattr(first, key) for key in _IN_CLOSED_FORM[type(first)]}
            if self.interval == 1 and all(type(each) in (int, float) for each in keywords.values()):
                return [{"schedule": {"name": type(first).__name__} | keywords} for _ in groups]

        with on_copies({"scheduler": self.schedulers}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", r".*`optimizer\.step\(\)`")
            columns, tails, ended = self._tabulate()
        if not ended and self._steps is None and not all(tails):
            warnings.warn(
                f"the schedule never settles, so gradc holds its next {len(columns[0]) - 1} steps, and train_step "
                "fails after them; scheduler_steps= sets that number",
                stacklevel=1,
            )
        options = []
        for place, group in enumerate(groups):
            rates, momenta = columns[2 * place : 2 * place + 2]
            rate, momentum = float(group.get("initial_lr", 0)) or float(abs(rates).max()) or 1.0, float(momenta.max())
            options.append({"lr": rate, "schedule": self._table(rates / rate, tails[2 * place], done)})
            if (momenta != momentum).any():
                options[-1] |= {"betas": [momentum, group["betas"][1]]} if "betas" in group else {"momentum": momentum}
                options[-1]["momentum_schedule"] = self._table(momenta / momentum, tails[2 * place + 1], done)
        return options

    def _table(self, factors: Series, tail: _Tail | None, done: int) -> dict[str, Any]:
        held = factors[: tail.start + tail.period] if tail else factors
        table = {"name": "TableLR", "step_size": self.interval, "start": done}
        table |= {"period": tail.period, "gamma": float(f"{tail.gamma:.15g}")} if tail else {}
        # Groups whose factors differ only by rounding then share one table.
        return table | {"factors": [float(f"{each:.10g}") for each in held.tolist()]}

    def _tabulate(self) -> tuple[list[Series], list[_Tail | None], bool]:
        """The rate and the momentum of each group at each step, how they go on, and whether the scheduler ended."""
        lengths = [_lengths(part) for part in self._parts]
        # PyTorch's own schedulers change course only at the steps that they name. Other code may do so at any.
        known = all(map(_is_pytorchs, self._parts))
        reach = sum(max(each, default=0) for each in lengths)
        periods = sorted({1, *(times * length for each in lengths for length in each for times in (1, 2))})
        usual = self._steps or max(_USUAL_STEPS, reach if reach <= _MOST_STEPS else 0)
        enough = max(5 * reach + 1000, 0 if known else max(usual, _USUAL_STEPS))
        rows: list[list[float]] = []
        ahead = self._rows_ahead()
        for count in [enough, usual] if enough <= max(usual, _MOST_STEPS) else [usual]:
            rows += [row for _, row in zip(range(len(rows), count + 1), ahead, strict=False)]
            columns = list(np.array(rows).T)
            if len(rows) <= count:
                return columns, [None] * len(columns), True
            tails = [_find_tail(each, periods) if count >= enough else None for each in columns]
            if all(tails) and (known or self._holds_far_ahead(columns, tails)):
                return columns, tails, False
            if len(rows) > usual:
                break
        return [each[: usual + 1] for each in columns], [None] * len(columns), False

    def _row(self) -> list[float]:
        return [
            float(number)
            for group in self._optimizer.param_groups
            for number in (group["lr"], group["betas"][0] if "betas" in group else group.get("momentum", 0))
        ]

    def _rows_ahead(self) -> Iterator[list[float]]:
        """It ends where the scheduler fails, as OneCycleLR does after its last step."""
        groups, scheduled = self._optimizer.param_groups, {"lr", "momentum", "betas"}
        others = itemgetter(*(key for key in self._optimizer.defaults if key not in scheduled))

        def fixed() -> list[Any]:
            return [(others(group), group.get("betas", (0, 0))[1]) for group in groups]

        start, row, steps = fixed(), self._row(), 0
        while math.isfinite(sum(row)):
            yield row
            try:
                self.step()
                row = self._row()
            except Exception as error:
                if steps:
                    return
                raise ExportError(f"the scheduler cannot take a step, at {source_of_error(error)}\n{error}") from error
            steps += 1
            if fixed() != start:
                raise ExportError("the scheduler changes other options than the rate and the momentum")
        if not steps:
            raise ExportError("the optimizer's rate or momentum is not finite")

    def _holds_far_ahead(self, columns: list[Series], tails: list[Any]) -> bool:
        """Moves the schedulers' counters on to round numbers of steps, where a schedule would change course."""
        before, at = [dict(vars(part)) for part in self._parts], len(columns[0])
        try:
            self.step()
            counters = [
                (part, key)
                for part, old in zip(self._parts, before, strict=True)
                for key, value in vars(part).items()
                if type(value) is int and old.get(key) == value - 1
            ]
            taken = self.schedulers[0].last_epoch - at if (self.schedulers[0], "last_epoch") in counters else 0
            marks = {digits * 10**power for digits in range(10, 100) for power in range(9)}
            steps, rows = [], []
            for step in sorted(mark - taken + offset for mark in marks for offset in (-1, 0, 1)):
                if step > at:
                    for part, key in counters:
                        vars(part)[key] += step - at - 1
                    self.step()
                    steps.append(at := step)
                    rows.append(self._row())
        except Exception:
            return False
        far = zip(columns, tails, np.array(rows).T, strict=True)
        return all(_agrees(tail.at(series, np.array(steps)), found, series, 1e-8).all() for series, tail, found in far)


def _parts(scheduler: Any) -> list[Any]:
    """It and those that it holds, as a warm-up holds the scheduler that follows it."""
    parts = [scheduler]
    for part in parts:
        held = (each for value in getattr(part, "__dict__", {}).values() for each in _numbers(value))
        parts += [each for each in held if isinstance(each, LRScheduler) and each not in parts]
    return parts


def _numbers(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | dict | set) else [value]


def _lengths(scheduler: LRScheduler) -> list[int]:
    """Its settings that may be numbers of steps."""
    held = [each for key, value in vars(scheduler).items() if key not in _COUNTERS for each in _numbers(value)]
    return [math.ceil(each) for each in held if isinstance(each, int | float | np.number) and 1 < each < math.inf]


def _is_pytorchs(scheduler: LRScheduler) -> bool:
    functions = [each for value in vars(scheduler).values() for each in _numbers(value) if callable(each)]
    return all(getattr(each, "__module__", None) == lr_scheduler.__name__ for each in [type(scheduler), *functions])


def _agrees(predicted: Series, found: Series, series: Series, floor: float = 1e-12) -> NDArray[np.bool_]:
    """Differences below `floor` times the largest of `series` do not count."""
    with np.errstate(all="ignore"):
        return np.isclose(predicted, found, rtol=1e-6, atol=floor * abs(series).max())


def _find_tail(series: Series, periods: Sequence[int]) -> _Tail | None:
    """The rule must hold for two periods, and for the last quarter of the series."""
    count = len(series)
    # A function has no settings that tell its period, but its last two values come again.
    again = _agrees(series[1:-1], series[-1], series) & _agrees(series[:-2], series[-2], series)
    periods = sorted({*periods, *(count - 2 - np.flatnonzero(again)[-8:]).tolist()})
    for period in (each for each in periods if 2 * each <= count):
        last, before = series[-period:].sum(), series[-2 * period : -period].sum()
        for gamma in [1.0, float(last / before)] if 0 < last < before else [1.0]:
            predicted = _Tail(count - period, period, gamma).at(series, np.arange(count))
            start = int(np.flatnonzero(~_agrees(predicted, series, series)).max(initial=-1)) + 1
            if count - start >= max(2 * period, count / 4):
                return _Tail(start, period, gamma)
    return None
