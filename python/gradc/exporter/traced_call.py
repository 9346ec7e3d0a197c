"""The module that torch.export is given: one call of a task, with all that it changes among its results."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import SymBool, SymFloat, SymInt, Tensor
from torch._subclasses.fake_tensor import is_fake

from gradc.errors import ExportError
from gradc.exporter import autograd
from gradc.exporter.effects import Effects, Slot, slots_of
from gradc.exporter.leftovers import known_by_identity, tensors_in
from gradc.exporter.nests import Nest
from gradc.exporter.sources import refusal
from gradc.exporter.task import Task
from gradc.exporter.watcher import Watcher, watching


@dataclass
class Request:
    gives_loss: bool
    evaluates: bool
    """In eval mode, rather than in the mode that the module is in."""
    trained: Collection[str]
    """The targets of the parameters for which derivatives will be taken."""
    wrt: Collection[int]
    """The places of the inputs for which they will."""
    second_order: bool

    @property
    def differentiated(self) -> bool:
        return bool(self.trained or self.wrt)


@dataclass
class Findings:
    assigned: list[str] = field(default_factory=list)
    """The targets of the buffers whose new values are the last outputs."""
    kept: list[str] = field(default_factory=list)
    """The paths of the other tensors that the call left in Python objects."""
    replaced: list[int] = field(default_factory=list)
    """The places among those of the ones that a second call changed again."""
    may_carry: bool = False
    """Whether the call may have left anything of its data for the next."""


class TracedCall(Task):
    def __init__(self, task: Task, request: Request, twice: bool = False) -> None:
        """If it calls the task `twice`, the outputs are those of the second call."""
        super().__init__(task.module, task.loss, task.signature)
        self.request, self.twice, self.findings = request, twice, Findings()
        self._slots = slots_of(self)
        self._compared = known_by_identity(self.roots())
        self._switches = request.evaluates and any(each.training for each in self.modules() if each is not self)

    def roots(self) -> dict[str, Any]:
        # In a trace, `self.module` may be a proxy.
        parts = vars(self) | self._modules
        return {"self": parts["module"], "loss": parts["loss"], **self.signature.constants}

    def trained(self) -> list[Tensor]:
        return [slot.tensor for slot in self._slots if slot.target in self.request.trained]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """torch.export swaps fake tensors into the attributes alone. A list or a closure still has the user's, which
        the watcher swaps as they reach an op. Where the module may compare the two, the attribute gets the user's."""
        watcher = Watcher(self.trained(), self.request.differentiated)
        traced = {slot: slot.read() for slot in self._slots}
        try:
            for slot, tensor in traced.items():
                watcher.substitute(slot.tensor, tensor)
                vars(tensor).update(vars(slot.tensor) | vars(tensor))
                if id(slot.tensor) in self._compared:
                    slot.write(slot.tensor)
            return self._results(watcher, traced, tensors)
        finally:
            for slot, tensor in traced.items():
                slot.write(tensor)

    def _results(self, watcher: Watcher, traced: dict[Slot, Tensor], tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        # An override of train() may merge weights. Traced, it follows their training, and leaves the user's alone.
        if self._switches:
            with watching(watcher), watcher.working_on_copies(traced.values()):
                self.eval()
        return self._results_in_this_mode(watcher, traced, tensors)

    def _results_in_this_mode(
        self, watcher: Watcher, traced: dict[Slot, Tensor], tensors: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        effects = Effects(watcher, traced, self.roots())
        shapes = [(each, each.shape, each.stride()) for each in (*tensors, *traced.values())]
        outputs = self._call(watcher, [each.clone() for each in tensors] if self.twice else tensors)
        for tensor, *shape in shapes:
            if shape != [tensor.shape, tensor.stride()]:
                what = "forward reshapes an argument, a parameter or a buffer in place"
                raise refusal(what, watcher.origin_of(tensor), "Use the op that returns a new tensor.")
        assigned = effects.assigned()
        kept = effects.kept(assigned)
        self.findings.assigned = [slot.target for slot in assigned]
        self.findings.kept = [path for path, _ in kept]
        self.findings.may_carry = bool(kept) or watcher.made_numbers
        if not self.twice:
            return *outputs, *(each.detach().clone() for each in assigned.values())

        for number, (_, tensor) in enumerate(kept):
            watcher.substitute(watcher.current(tensor), autograd.carried(watcher.current(tensor), number))
        effects = Effects(watcher, traced, self.roots())
        outputs = self._call(watcher, tensors)
        still_held = {id(tensor) for _, tensor in tensors_in(self.roots())}
        self.findings.replaced = [
            number for number, (_, each) in enumerate(kept) if id(each) not in still_held or effects.is_written(each)
        ]
        return *outputs, *(watcher.current(slot.read()) for slot in traced if isinstance(slot.read(), Tensor))

    def _call(self, watcher: Watcher, tensors: Sequence[Tensor]) -> list[Tensor]:
        if self.request.gives_loss:
            with watching(watcher):
                return [watcher.current(self.loss_of(tensors))]
        args, kwargs, _ = self.signature.fill(tensors)
        arguments = dict(zip(self.signature.positional, args, strict=True)) | kwargs
        before = {name: _tensors_of(value, name) for name, value in arguments.items()}
        with watching(watcher):
            result = self._call_module(args, kwargs)
        for name, value in arguments.items():
            _require_unchanged(watcher, before[name], _tensors_of(value, name), may_grow=value is result)
        self.signature.result, outputs = Nest.of(result, "output")
        for constant in self.signature.result.constants.values():
            _require_constant(watcher, constant)
        if not outputs:
            raise ExportError("the module returns no tensor")
        return [watcher.current(each) for each in outputs]

    def _call_module(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return self.module(*args, **kwargs)


def _tensors_of(value: Any, name: str) -> dict[str, Tensor]:
    nest, tensors = Nest.of(value, name)
    return dict(zip(nest.names, tensors, strict=True))


def _require_unchanged(watcher: Watcher, before: dict[str, Tensor], after: dict[str, Tensor], may_grow: bool) -> None:
    """An argument that is filled in and returned `may_grow`, since its caller gets the new tensors."""
    for path, tensor in after.items():
        is_stored = before[path] is not tensor if path in before else not may_grow
        if is_stored or id(tensor) in watcher.given_new_data:
            instead = "A graph cannot change its arguments. Work on a copy, and return what the caller needs."
            raise refusal(f"forward stores a tensor in its argument, as `{path}`", watcher.origin_of(tensor), instead)


def _require_constant(watcher: Watcher, result: Any) -> None:
    if isinstance(result, SymInt | SymFloat | SymBool):
        what = "forward returns a Python number that depends on the data"
        raise refusal(what, watcher.origin_of(result), "Return the tensor.")
    for _, tensor in tensors_in({"": result}) if callable(result) else ():
        if is_fake(tensor):
            what = f"forward returns a {type(result).__name__} that holds a tensor"
            raise refusal(what, watcher.origin_of(tensor), "Return the tensor itself.")
