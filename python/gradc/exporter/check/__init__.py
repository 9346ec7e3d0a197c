"""Compares an export with eager PyTorch, on other inputs and weights than those that it was traced with."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import torch
from torch import Tensor

from gradc._native import CheckError
from gradc.errors import ExportError
from gradc.exporter import sources
from gradc.exporter.check import noise
from gradc.exporter.check.disturbance import Disturbance
from gradc.exporter.check.trial import Event, Trial
from gradc.exporter.differences import distance, norm
from gradc.exporter.job import Job, Tensors, call
from gradc.model import Model

# In relative norm, by the least precise float that the module computes with.
_TOLERANCES = {torch.bfloat16: 4e-2, torch.float16: 5e-3, torch.float32: 1e-3, torch.float64: 1e-7}
# A difference may be this many times what other rounding, or other draws, do to PyTorch's own result.
_SLACK = 8
_REPLAYS, _REPLAYS_WITH_DRAWS = 3, 12


class _Unsuitable(Exception):
    """PyTorch itself fails, or gives NaN, on these inputs and weights."""


@dataclass
class _Difference:
    event: int
    title: str
    name: str
    wanted: Tensor
    error: float
    allowed: float
    description: str

    def is_explained_by(self, spread: float) -> bool:
        """`spread` is how far other rounding moves PyTorch's value. An exploding gradient has not one sure digit."""
        return self.error <= self.allowed + _SLACK * spread or spread > max(1, norm(self.wanted) / 2)


def check_export(job: Job) -> None:
    """Raises ExportError at the first value that differs by more than rounding explains."""
    document = noise.in_graph(job.document)
    model = job.compile(document | {"wrt": job.differentiated} if "wrt" in document else document)
    failure: BaseException | None = None
    for disturbance in Disturbance:
        try:
            # A fault shows again on other inputs, and a near tie that fell the other way does not.
            found = _first_difference(job, model, disturbance, seed=1)
            if found and _first_difference(job, model, disturbance, seed=2):
                raise ExportError(
                    f"the graph differs from eager PyTorch in {found.title}: '{found.name}' {found.description}\n"
                    "The module may keep a value in Python from call to call, or take another path while it is traced. "
                    "If it does not, this is a bug in gradc. check=False skips this comparison."
                )
            return
        except _Unsuitable as error:
            failure = error.__cause__ if disturbance is Disturbance.NONE else failure
    assert isinstance(failure, Exception)
    raise ExportError(
        f"eager PyTorch cannot run the module, so the graph cannot be checked, at {sources.source_of_error(failure)}\n"
        f"{type(failure).__name__}: {failure}\ncheck=False skips the comparison."
    ) from failure


def _events(trial: Trial) -> Generator[tuple[int, Event], None, None]:
    try:
        with closing(trial.events()) as events:
            yield from enumerate(events)
    except ExportError:
        raise
    except Exception as error:
        raise _Unsuitable from error


def _first_difference(job: Job, model: Model, disturbance: Disturbance, seed: int) -> _Difference | None:
    trial = Trial(job, disturbance, seed)
    differences: list[_Difference] = []
    model.reset()
    with closing(_events(trial)) as events:
        for index, event in events:
            disturbed = disturbance in (Disturbance.BOLD, Disturbance.GENTLE)
            if disturbed and event.kind != "state" and any(x.isnan().any() for x in event.results.values()):
                raise _Unsuitable
            try:
                results = _repeat(job, model, event)
            except CheckError as error:
                if disturbed:
                    raise _Unsuitable from error
                raise ExportError(f"the graph fails in {event.title}, and eager PyTorch does not: {error}") from None
            tolerance = max((_TOLERANCES.get(each, 0) for each in trial.kernels.dtypes), default=0)
            differences += _differences(index, event, results, tolerance)

    if not differences:
        return None
    if all(x.is_cpu for x in (*job.state().values(), *job.examples.values())):
        for each, spread in _spreads(differences, Trial(job, disturbance, seed)):
            if spread > each.allowed:
                each.description = "is not the same even in PyTorch, when the call is repeated with the same seed"
                return each
    real_draws = trial.kernels.lacks_stand_in or "random.calls" in model.state_dict(training=True)
    for rounding in range(1, 1 + (_REPLAYS_WITH_DRAWS if real_draws else _REPLAYS)):
        if differences:
            spreads = _spreads(differences, Trial(job, disturbance, seed, rounding, real_draws))
            differences = [each for each, spread in spreads if not each.is_explained_by(spread)]
    return differences[0] if differences else None


def _repeat(job: Job, model: Model, event: Event) -> Tensors:
    given = {name: x.detach().cpu() for name, x in event.given.items()}
    if event.kind == "load":
        model.load_state_dict(given, strict=False)
        return {}
    results = model.state_dict() if event.kind == "state" else call(model, event.kind, given)
    if event.kind == "apply":
        return {name: x - given[name] for name, x in model.state_dict().items() if name in event.results}
    return job.contracted(results) if event.kind == "forward" else results


def _differences(index: int, event: Event, results: Tensors, tolerance: float) -> Iterator[_Difference]:
    sizes = {name: norm(x) for name, x in event.results.items()}
    # A gradient that is zero in exact arithmetic is rounding noise on both sides.
    floor = 1e-3 * math.hypot(*list(sizes.values())[1:]) if event.kind == "gradients" else 0
    for name, wanted in event.results.items():
        wanted, got = wanted.cpu(), results[name]
        allowed = tolerance * max(sizes[name], floor if name.endswith(".grad") else 0) * wanted.is_floating_point()
        if event.kind == "apply":
            allowed += 2 * torch.finfo(wanted.dtype).eps * norm(event.given[name])
        # Where PyTorch gives NaN, any value will do.
        error = distance(got, wanted, skip_nan=True)
        if error > allowed:
            yield _Difference(index, event.title, name, wanted.clone(), error, allowed, _describe(got, wanted))


def _describe(got: Tensor, wanted: Tensor) -> str:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return f"is {got.dtype}{list(got.shape)}, and not {wanted.dtype}{list(wanted.shape)}"
    gaps = (got.double() - wanted.double()).abs().nan_to_num(math.inf).masked_fill((got == wanted) | wanted.isnan(), 0)
    place = tuple(int(each) for each in torch.unravel_index(gaps.argmax(), gaps.shape))
    where = f" at {list(place)}" if place else ""
    return f"has {got[place].item():.6g}{where}, and not {wanted[place].item():.6g}"


def _spreads(differences: list[_Difference], replay: Trial) -> list[tuple[_Difference, float]]:
    """How far each value is in the replay from what PyTorch gave at first."""
    spreads = []
    with closing(_events(replay)) as events:
        for index, event in events:
            due = (each for each in differences if each.event == index)
            spreads += [(each, distance(event.results[each.name].cpu(), each.wanted, skip_nan=True)) for each in due]
            if index == differences[-1].event:
                break
    return spreads
