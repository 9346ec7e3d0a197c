"""One trace of a module in eval mode and then of its loss, from which the programs of both are cut."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NoReturn
from unittest.mock import patch

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec, TensorArgument
from torch.utils import _pytree as pytree

from gradc.errors import ExportError
from gradc.exporter import autograd
from gradc.exporter.effects import Slot
from gradc.exporter.task import Task
from gradc.exporter.traced_call import Request, TracedCall
from gradc.exporter.watcher import Watcher


@dataclass
class _Progress:
    """It is apart from the module, whose attributes torch.export watches and puts back."""

    result: Any = None
    depends_on_mode: bool = False


class JointCall(TracedCall):
    """Raises ExportError where traces of their own might differ from the parts of this one."""

    def __init__(self, task: Task, request: Request) -> None:
        super().__init__(task, replace(request, gives_loss=False, evaluates=True))
        self.progress = _Progress(depends_on_mode=any(map(_switches_modes_itself, self.modules())))

    @property
    def holds_for_training(self) -> bool:
        return not (self._switches and self.progress.depends_on_mode)

    def _results(self, watcher: Watcher, traced: dict[Slot, Tensor], tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        with _noting_reads_of_the_mode(self.progress):
            autograd.returned(list(super()._results(watcher, traced, tensors)))
            self._require_no_effects()
            with patch.object(self.request, "gives_loss", True):
                loss = self._results_in_this_mode(watcher, traced, tensors)
            self._require_no_effects()
        return loss

    def _call_module(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self.progress.result = super()._call_module(args, kwargs)
        return self.progress.result

    def result_of(self, tensors: Any) -> Any:
        return self.progress.result

    def _require_no_effects(self) -> None:
        if self.findings.assigned or self.findings.may_carry:
            raise ExportError("the call leaves something behind, so its parts need traces of their own")


def _switches_modes_itself(module: nn.Module) -> bool:
    """Whether `eval()` may do more to it than to set a flag whose reads can be seen."""
    scopes = [vars(each) for each in type(module).__mro__ if each not in nn.Module.__mro__]
    return any(scope.keys() & {"train", "eval"} for scope in (vars(module), *scopes)) or any(
        "training" in scope for scope in scopes
    )


@dataclass(eq=False)
class _HiddenMode:
    """Stands in a module's `__dict__`, where a read would go unseen. Using it ends the joint trace."""

    training: bool

    def __bool__(self, *_: object) -> NoReturn:
        raise ExportError("the mode is read from a module's __dict__, so each mode needs a trace of its own")

    __eq__ = __hash__ = __str__ = __bool__


@contextmanager
def _noting_reads_of_the_mode(progress: _Progress) -> Iterator[None]:
    def read(module: nn.Module) -> Any:
        progress.depends_on_mode = True
        mode = vars(module)["training"] if "training" in vars(module) else module.__getattr__("training")
        return mode.training if isinstance(mode, _HiddenMode) else mode

    def write(module: nn.Module, training: bool) -> None:
        vars(module)["training"] = _HiddenMode(training)
        written.append(module)

    written: list[nn.Module] = []
    try:
        with patch.object(nn.Module, "training", property(read, write), create=True):
            yield
    finally:
        for module in written:
            if isinstance(mode := vars(module)["training"], _HiddenMode):
                vars(module)["training"] = mode.training


class JointTrace:
    def __init__(self, program: ExportedProgram, holds_for_training: bool) -> None:
        """Raises ExportError if `program`, the trace of a JointCall, cannot be cut."""
        self._program, self._holds_for_training = program, holds_for_training
        (self._returned,) = program.graph.find_nodes(op="call_function", target=autograd.returned)
        if (
            any(program.graph_module.children())
            or any(spec.kind == InputKind.CUSTOM_OBJ for spec in program.graph_signature.input_specs)
            # A constant is named after the place where it is first used.
            or any(
                each.name in program.graph_signature.inputs_to_lifted_tensor_constants
                for each in self._returned.all_input_nodes
            )
        ):
            raise ExportError("the trace has subgraphs, objects or constant results, and cannot be cut")

    def program_for(self, request: Request) -> ExportedProgram | None:
        """What a trace of its own would give, for the caller to change."""
        if not request.evaluates and not self._holds_for_training:
            return None
        whole, graph = self._program, self._graph_for(request)
        outputs = graph.output_node().args[0]
        specs = [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(each.name), None) for each in outputs]
        root, *others = whole.module_call_graph
        structure = pytree.tree_structure((0,) * len(outputs))
        return ExportedProgram(
            whole.graph_module,
            graph,
            ExportGraphSignature(copy.deepcopy(whole.graph_signature.input_specs), specs),
            dict(whole.state_dict),
            whole.range_constraints,
            [replace(root, signature=replace(root.signature, out_spec=structure)), *others],
            whole.example_inputs,
            dict(whole.constants),
            verifiers=whole.verifiers,
        )

    def _graph_for(self, request: Request) -> fx.Graph:
        graph = fx.Graph()
        copies: dict[fx.Node, fx.Node] = {}
        last = self._program.graph.output_node() if request.gives_loss else self._returned
        for node in self._program.graph.nodes:
            if node is last:
                break
            if node is not self._returned:
                copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(tuple(copies[each] for each in last.args[0]))
        # torch.export drops these, and the count of a tensor's users decides how it is detached.
        for node in reversed(graph.find_nodes(op="call_function", target=torch.ops.aten.detach.default)):
            if not node.users:
                graph.erase_node(node)
        return graph
