"""What a call leaves behind in Python objects. An assigned buffer is an update. Any other tensor that is kept must make
no difference to the next call, which a trace of two calls shows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._subclasses.fake_tensor import is_fake

from gradc.exporter import autograd
from gradc.exporter.leftovers import tensors_in
from gradc.exporter.sources import DEPENDS_ON_DATA, line_of, line_reading, refusal
from gradc.exporter.watcher import Watcher


@dataclass(eq=False)
class Slot:
    """An attribute that holds a parameter or a buffer."""

    owner: nn.Module
    attribute: str
    target: str
    tensor: Tensor
    """The user's, for which torch.export puts a fake one."""

    def read(self) -> Any:
        return getattr(self.owner, self.attribute, None)

    def write(self, tensor: Tensor) -> None:
        """Past the checks and hooks of an assignment."""
        members = self.owner._parameters if self.attribute in self.owner._parameters else self.owner._buffers
        members[self.attribute] = tensor

    @property
    def name(self) -> str:
        return self.target.removeprefix("module.")


def slots_of(task: nn.Module) -> list[Slot]:
    return [
        Slot(owner, target.rpartition(".")[2], target, tensor)
        for path, owner in task.named_modules()
        for members in (owner.named_parameters, owner.named_buffers)
        for target, tensor in members(path, recurse=False, remove_duplicate=False)
    ]


def _described(tensor: Any) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}" if isinstance(tensor, Tensor) else repr(tensor)


class Effects:
    """Those of what is called between this object's making and its use."""

    def __init__(self, watcher: Watcher, traced: Mapping[Slot, Tensor], roots: Mapping[str, Any]) -> None:
        """`traced` has the trace's input for each slot."""
        self._watcher, self._traced, self._roots = watcher, traced, roots
        self._held = {slot: slot.read() for slot in traced}
        self._values = {slot: watcher.current(held) for slot, held in self._held.items()}
        self._versions = {id(tensor): (tensor, self._version(tensor)) for _, tensor in self._fakes()}

    def _fakes(self) -> list[tuple[str, Tensor]]:
        return [(path, tensor) for path, tensor in tensors_in(self._roots) if is_fake(self._watcher.current(tensor))]

    def _version(self, tensor: Tensor) -> int:
        current = self._watcher.current(tensor)
        return 0 if current.is_inference() else int(current._version)

    def is_written(self, tensor: Tensor) -> bool:
        return id(tensor) in self._versions and self._versions[id(tensor)][1] != self._version(tensor)

    def assigned(self) -> dict[Slot, Tensor]:
        """The new value of each buffer that holds another tensor now."""
        watcher, assigned = self._watcher, {}
        for slot, held in self._held.items():
            new, old = slot.read(), self._values[slot]
            value = watcher.current(new)
            is_assigned = value is not watcher.current(held) or id(old) in watcher.given_new_data
            line = watcher.origin_of(new)
            if old is not self._traced[slot] and (is_assigned or self.is_written(held)):
                what = f"both eval() and forward use '{slot.name}', and forward changes it"
                raise refusal(what, line, "Call eval() before you export.")
            if not is_assigned:
                continue
            if isinstance(slot.tensor, nn.Parameter) and new is not held:
                raise refusal(f"forward replaces the parameter '{slot.name}'", line, "Use a local variable.")
            if _described(value) == _described(old):
                assigned[slot] = value
            elif new is None or new is held or slot.attribute in slot.owner.state_dict(keep_vars=True):
                what = f"forward assigns {_described(value)} to the buffer '{slot.name}', which is {_described(old)}"
                raise refusal(what, line, "Register it with the shape and dtype that it keeps.")
        self._require_no_ties(assigned)
        return assigned

    def _require_no_ties(self, assigned: Mapping[Slot, Tensor]) -> None:
        """Each piece of a graph's state has memory of its own, and all its names have one value."""
        for slot, value in assigned.items():
            for other, held in self._held.items():
                now = self._watcher.current(other.read())
                if other.tensor is slot.tensor:
                    differs = now is not value
                else:
                    changes = other.tensor.requires_grad or self.is_written(held) or self.is_written(self._held[slot])
                    differs = changes and now is not None and now.untyped_storage() is value.untyped_storage()
                if differs:
                    what = f"forward changes whether '{slot.name}' and '{other.name}' share memory"
                    instead = "To keep them apart, give each a clone(). To keep them tied, write with copy_()."
                    raise refusal(what, self._watcher.origin_of(value), instead)

    def kept(self, assigned: Mapping[Slot, Tensor]) -> list[tuple[str, Tensor]]:
        """The tensors outside the state that were stored or written, or that were a buffer before its assignment."""
        replaced = [slot for slot in assigned if slot.read() is not self._held[slot]]
        former = {id(each) for slot in replaced for each in (self._held[slot], slot.tensor)}
        state = {id(each) for slot, held in self._held.items() for each in (held, slot.tensor)} - former
        # With an alias in the slot, the search finds the new value only where something else holds it too.
        for slot in replaced:
            slot.write(assigned[slot].view_as(assigned[slot]))
            state.add(id(slot.read()))
        return [
            (path, tensor)
            for path, tensor in self._fakes()
            if id(tensor) not in state
            and (id(tensor) in former or id(tensor) not in self._versions or self.is_written(tensor))
        ]


def _data_operands(node: fx.Node) -> list[fx.Node]:
    """Those whose elements it reads, and not only their shape or dtype."""
    name = getattr(node.target, "_opname", "")
    if name.endswith("_like") or name.startswith("new_"):
        return []
    return node.all_input_nodes[:1] if name.endswith("_as") else list(node.all_input_nodes)


def _behind(node: fx.Node) -> set[fx.Node]:
    found, waiting = {node}, [node]
    while waiting:
        new = set(_data_operands(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def require_no_carried_state(
    graph: fx.Graph, paths: list[str], replaced: Collection[int], varying: Collection[fx.Node]
) -> None:
    """In a trace of two calls, the second may read only what the first cached: the same value, whenever it is computed.

    `paths` name the carried tensors, the second call changes those that are `replaced`, and `varying` are the inputs of
    the trace that differ between calls.
    """
    needed = _behind(graph.output_node())
    for node in graph.nodes:
        if node in needed and node.target in (torch.ops.aten.item.default, torch.ops.aten._local_scalar_dense.default):
            raise refusal(
                "forward computes with a Python number that it took from a tensor", line_of(node), DEPENDS_ON_DATA
            )
    for node in graph.find_nodes(op="call_function", target=autograd.carried):
        number = node.args[1]
        if node in needed and (
            number in replaced
            or any(
                each in varying or torch.Tag.nondeterministic_seeded in getattr(each.target, "tags", ())
                for each in _behind(node)
            )
        ):
            raise refusal(
                f"forward keeps a tensor in `{paths[number]}`, and the next call reads it",
                line_reading(node),
                "Make it a buffer, with register_buffer and a first value of its shape, or pass it in and return it.",
            )
