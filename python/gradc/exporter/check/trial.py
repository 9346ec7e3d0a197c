"""The calls that the check makes in eager PyTorch, and what each gives."""

from collections.abc import Generator, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from gradc.errors import ExportError
from gradc.exporter import sources
from gradc.exporter.check import side_effects
from gradc.exporter.check.disturbance import Disturbance
from gradc.exporter.check.kernels import Kernels, rounded_otherwise
from gradc.exporter.job import Job, Tensors, gradient_of
from gradc.exporter.snapshot import Change, Snapshot, is_generator
from gradc.exporter.tracing import evaluating


@dataclass
class Event:
    """A call to repeat on the compiled model. `load` sets its state, and `state` reads that."""

    kind: Literal["load", "forward", "gradients", "apply", "state"]
    title: str
    given: Tensors
    results: Tensors


class Trial:
    """Calls `forward` twice, trains twice, and calls `forward` again. The same seed gives the same inputs and weights.

    `rounding` and `real_draws` are those of `Kernels`.
    """

    def __init__(
        self, job: Job, disturbance: Disturbance, seed: int, rounding: int = 0, real_draws: bool = False
    ) -> None:
        self._job, self._disturbance, self._seed, self._rounding = job, disturbance, seed, rounding
        self._generator = torch.Generator().manual_seed(seed)
        self._calls = {"forward": 0, "gradients": 0}
        self._changes: dict[str, tuple[Change, str]] = {}
        self._last: dict[str, tuple[Tensors, set[str]]] = {}
        self.kernels = Kernels(rounding, real_draws)

    def events(self) -> Generator[Event, None, None]:
        """An event's tensors hold until the next."""
        job = self._job
        with job.on_copies():
            torch.default_generator.manual_seed(1000 * self._rounding + self._seed)
            yield self._load(list(job.state()))
            yield from self._phase("forward", 2)
            if "loss" in job.document:
                yield from self._phase("gradients", 2)
                yield from self._phase("forward", 1)
            if not self._rounding:
                self._refuse_changes_that_are_read()
                self._refuse_a_schedule_that_is_read()

    def _phase(self, kind: Literal["forward", "gradients"], count: int) -> Iterator[Event]:
        job, snapshot = self._job, None
        with evaluating(job.task) if kind == "forward" else nullcontext():
            for index in range(count):
                inputs = {name: self._fresh(x) for name, x in job.examples.items()}
                self._calls[kind] += 1
                title = f"call {self._calls[kind]} of {kind}"
                with self.kernels, side_effects.refusing_entropy() if index else nullcontext():
                    results = self._call(kind, inputs)
                self._last[kind] = inputs, _with_nan(results)
                if not self._rounding:
                    self._note_side_effects(kind, snapshot)
                yield Event(kind, title, inputs, results)
                if kind == "gradients":
                    yield self._state(title)
                    if job.optimization:
                        yield self._update(index)
                    yield self._load(job.trained)
                # The first call may fill caches and set flags. What that does to results, the second call shows.
                snapshot = Snapshot(job.roots) if index + 1 < count and not self._rounding else None
        if kind == "forward":
            yield self._state(title)

    def _call(self, kind: str, inputs: Tensors) -> Tensors:
        job = self._job
        return job.forward(inputs, contract=True) if kind == "forward" else job.gradients(inputs, job.differentiated)

    def _fresh(self, example: Tensor) -> Tensor:
        fresh = self._disturbance.input(example, sum(self._calls.values()), self._generator)
        return rounded_otherwise(fresh, self._rounding)

    def _load(self, disturbed: list[str]) -> Event:
        state = self._job.state()
        for name in disturbed:
            x = state[name]
            if 0 not in x.stride():
                fresh = self._disturbance.weight(x, isinstance(x, nn.Parameter), self._generator)
                x.data.copy_(rounded_otherwise(fresh, self._rounding))
        # Inside the user's autocast, PyTorch would go on with its casts of the former weights.
        torch.clear_autocast_cache()
        return Event("load", "", state, {})

    def _state(self, title: str) -> Event:
        state = {name: x.detach() for name, x in self._job.state().items()}
        return Event("state", f"the state after {title}", {}, state)

    def _update(self, done: int) -> Event:
        """Both sides take PyTorch's gradients, since Adam makes a whole step of a rounding error. It is then undone."""
        assert self._job.optimization
        state = self._job.state()
        trained = {name: state[name] for name in self._job.trained}
        gradients = {f"{name}.grad": gradient_of(x) for name, x in trained.items()}
        before = {name: x.detach().clone() for name, x in trained.items()}
        self._job.optimization.step(done)
        # A graph updates halves in float32.
        moves = {name: x.detach() - before[name] for name, x in trained.items() if x.itemsize > 2}
        for name, x in trained.items():
            x.data.copy_(before[name])
        return Event("apply", f"update {done + 1} of the optimizer", gradients | before, moves)

    def _note_side_effects(self, kind: str, snapshot: Snapshot | None) -> None:
        for name in self._job.changed_in_backward if kind == "gradients" else ():
            raise ExportError(
                f"PyTorch's backward pass changes '{name}', as it does when `checkpoint` runs a batch norm again, and "
                "a graph would not.\nExport the module without `checkpoint` around that layer."
            )
        for line in self.kernels.repeated_draw:
            raise sources.refusal(
                "the module sets a seed, so that it repeats random numbers which a graph would draw anew",
                line,
                "Draw them once and keep them in a buffer, or set no seed.",
            )
        state = {id(each) for each in self._job.state().values()}
        for change in snapshot.changes() if snapshot else ():
            if is_generator(change.value):
                raise side_effects.refusal(change, partial(self._call, kind, self._last[kind][0]))
            # A recurrent layer renews these itself when its weights are computed, as under weight_norm.
            if "._flat_weight" in change.name:
                continue
            # A buffer may be written in place and then replaced.
            is_held = any(each is change.value for each in change.held())
            if id(change.value) not in state and (is_held or not isinstance(change.value, Tensor)):
                self._changes.setdefault(change.name, (change, kind))

    def _refuse_changes_that_are_read(self) -> None:
        """A counter may matter only after a thousand calls, so results cannot tell."""
        if not self._changes or not self._spoils([change for change, _ in self._changes.values()]):
            return
        suspects = list(self._changes.values())
        change, kind = next((each for each in suspects if self._spoils([each[0]])), suspects[0])
        with evaluating(self._job.task) if kind == "forward" else nullcontext():
            raise side_effects.refusal(change, partial(self._call, kind, self._last[kind][0]))

    def _refuse_a_schedule_that_is_read(self) -> None:
        job = self._job
        if not job.optimization or not job.optimization.scheduling:
            return
        snapshot = Snapshot(job.roots)
        # A schedule may have ended.
        with suppress(Exception):
            job.optimization.scheduling.step()
        for change in list(snapshot.changes()):
            if not is_generator(change.value) and self._spoils([change]):
                raise sources.refusal(
                    f"the module or the loss reads {change.name}, which the scheduler changes and a graph would not",
                    None,
                    "Count steps in a buffer, with register_buffer, or give the value as an argument.",
                )

    def _spoils(self, changes: list[Change]) -> bool:
        job = self._job
        for kind, (inputs, with_nan) in self._last.items():
            with job.on_copies(), evaluating(job.task) if kind == "forward" else nullcontext():
                with_nan = with_nan | _with_nan(job.state())
                for change in changes:
                    side_effects.poison(change)
                try:
                    with Kernels(0, real_draws=False):
                        results = self._call(kind, inputs)
                    if _with_nan(results | job.state()) - with_nan:
                        return True
                except Exception:
                    return True
        return False


def _with_nan(tensors: Tensors) -> set[str]:
    return {name for name, x in tensors.items() if x.isnan().any()}
