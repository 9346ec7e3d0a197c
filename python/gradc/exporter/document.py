"""Puts the traces of a module, its state and its optimizer together as one graph file."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind

from gradc.errors import ExportError
from gradc.exporter.functions import INSTEAD_OF_A_HOOK
from gradc.exporter.joint import JointTrace
from gradc.exporter.nodes import Nodes, Value, plain
from gradc.exporter.optimizers import Optimization
from gradc.exporter.signature import Signature
from gradc.exporter.sources import Line, explaining, line_reading, refusal
from gradc.exporter.state import State, describe
from gradc.exporter.task import Task
from gradc.exporter.traced_call import Request
from gradc.exporter.tracing import quietly, tensor_of, trace, trace_jointly
from gradc.exporter.translation import Translator, needed_by_outputs
from gradc.exporter.watcher import write_to_a_constant
from gradc.graph import Graph, render

Places = Sequence[int | str] | int | str
"""Arguments by place or by name, or parameters by name."""


class _Function(nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function


class Exporter:
    def __init__(self, module: Any, args: Any, kwargs: Mapping[str, Any] | None, loss: Any, target: Any) -> None:
        if target is not None and not callable(loss):
            raise TypeError("a target needs a loss function")
        if not callable(module):
            raise TypeError(f"export takes a module or a function, but was given {type(module).__name__}")
        module = module if isinstance(module, nn.Module) else _Function(module)
        for name, each in module.named_modules(prefix="self"):
            if type(each).__name__ == "RecursiveScriptModule":
                raise ExportError(f"`{name}` is TorchScript; export the module that it was made from")
        self.has_loss = loss is True or callable(loss)
        self.signature = Signature(module, [args] if isinstance(args, Tensor) else args, kwargs or {}, target)
        self.task = Task(module, loss if callable(loss) else None, self.signature)
        self.nodes = Nodes()
        self.state = State(self.task, self.nodes)
        self.inputs = [Value(name) for name in self.signature.name_inputs(self.nodes)]
        self.translator = Translator(self.nodes, self.state.constant)
        self._joint: JointTrace | None = None

    def run(self, optimization: Optimization | None, wrt: Places, derivatives: Mapping[str, Places]) -> Graph:
        inputs = {
            value.name: describe(x, value.name) for value, x in zip(self.inputs, self.signature.examples, strict=True)
        }
        asked = [(op, value) for op, places in derivatives.items() for value in self.find(places)]
        training: dict[str, Any] = {
            "wrt": self.find(wrt),
            "optimizer": optimization and optimization.describe(self.state),
        }

        second_order = any(op == "hessian" for op, _ in asked)
        trains = self.has_loss or optimization or training["wrt"]
        if trains:
            differentiated = [*(value for _, value in asked), *training["wrt"], *self.state.trained]
            with quietly():
                self._joint = trace_jointly(self.task, self._request(differentiated, True, True, second_order))
        outputs, updates = self._add_trace([value for _, value in asked], second_order=second_order)
        assert self.signature.result
        names = self.signature.result.names + [f"{op}.{value.name}" for op, value in asked]
        outputs += [self.nodes.add(op, outputs[0], value, fresh=True) for op, value in asked]
        self.signature.derivatives = len(asked)

        losses: list[Value] = []
        training_updates = updates
        if trains:
            losses, training_updates = self._add_training(training["wrt"], optimization is not None)
        self.translator.refuse_what_is_lacking()
        self.state.require_no_sharing({*updates, *training_updates, *(self.state.trained if losses else ())})
        if optimization and any(module.training for module in self.task.modules() if module is not self.task):
            losses = [self._with_validation(losses[0])]
        self._joint = None
        for buffer in updates | training_updates:
            in_training, in_forward = training_updates.get(buffer, buffer), updates.get(buffer, buffer)
            if in_training is not in_forward:
                with self.nodes.within(buffer.name):
                    updates[buffer] = self.nodes.add("if_training", in_training, in_forward)
        results = self._name(outputs + losses, names + ["loss"] * len(losses))

        document = {"version": 1, "inputs": inputs, **self.state.declarations(set(updates))}
        document |= {"weights": "model.safetensors", "nodes": self.nodes.items, "outputs": results[: len(outputs)]}
        document |= {"updates": {buffer.name: value for buffer, value in updates.items()}}
        document |= {"loss": results[-1] if losses else None, **training}
        graph = Graph(Path(mkdtemp(prefix="gradc-"), "model.json"), self.signature, temporary=True)
        graph.path.write_text(render(plain({key: value for key, value in document.items() if value})), encoding="utf-8")
        self.state.save(graph.path.with_suffix(".safetensors"))
        return graph

    def find(self, places: Places) -> list[Value]:
        """An argument that is a nest stands for all of its float tensors."""
        inputs = {
            value.name: value
            for value, x in zip(self.inputs, self.signature.examples, strict=True)
            if x.is_floating_point()
        }
        found = []
        for place in [places] if isinstance(places, int | str) else places:
            known = isinstance(place, int) and -len(self.signature.positional) <= place < len(self.signature.positional)
            name = self.signature.positional[int(place)] if known else str(place)
            names = self.signature.arguments[name].names if name in self.signature.arguments else [name]
            values = [inputs[each] for each in names if each in inputs]
            if not values and f"module.{name}" not in self.state.by_target:
                raise ValueError(f"cannot differentiate for {place!r}, which is no float argument and no parameter")
            found += values or [self.state.by_target[f"module.{name}"]]
        return found

    def _add_training(self, wrt: list[Value], optimized: bool) -> tuple[list[Value], dict[Value, Value]]:
        differentiated = wrt if wrt and not optimized else wrt + list(self.state.trained)
        if not differentiated:
            raise ExportError("there is a loss, but no parameter requires a gradient and wrt names nothing")
        self.state.require_plain_training()
        self.nodes.start_another_mode()
        return self._add_trace(differentiated, gives_loss=True, evaluates=False)

    def _with_validation(self, loss: Value) -> Value:
        """`loss` in training, and otherwise that of the module in eval mode, or NaN if it has none there."""
        before = len(self.nodes.items)
        self.nodes.start_another_mode()
        try:
            (validated,), _ = self._add_trace([], gives_loss=True)
            self.translator.refuse_what_is_lacking()
        except ExportError:
            self.nodes.forget(before)
            validated = self.nodes.add("full_like", loss, math.nan)
        return loss if validated is loss else self.nodes.add("if_training", loss, validated)

    def _add_trace(
        self, differentiated: list[Value], gives_loss: bool = False, evaluates: bool = True, second_order: bool = False
    ) -> tuple[list[Value], dict[Value, Value]]:
        """The task's outputs, and the new value of all state that it writes."""
        for name, module in self.task.named_modules():
            if differentiated and (module._backward_hooks or module._backward_pre_hooks):
                raise ExportError(f"'{name}' has a backward hook, which cannot be exported. {INSTEAD_OF_A_HOOK}")
        with explaining(), quietly():
            request = self._request(differentiated, gives_loss, evaluates, second_order)
            program, assigned = trace(self.task, request, self._require_writable, self._joint)
            values = self.translator.translate(program.graph_module, self._inputs_of(program, gives_loss))
        return self._outputs_of(program, values, assigned)

    def _request(self, differentiated: list[Value], gives_loss: bool, evaluates: bool, second_order: bool) -> Request:
        wanted = set(differentiated)
        trained = {target for target, value in self.state.by_target.items() if value in wanted}
        wrt = {place for place, value in enumerate(self.inputs) if value in wanted}
        return Request(gives_loss, evaluates, trained, wrt, second_order)

    def _inputs_of(self, program: ExportedProgram, gives_loss: bool) -> list[Value | None]:
        inputs: list[Value | None] = []
        given, needed = iter(self.inputs), needed_by_outputs(program.graph)
        for spec, node in zip(
            program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True
        ):
            if spec.kind == InputKind.USER_INPUT:
                inputs.append(next(given))
            elif spec.target in self.state.by_target:
                inputs.append(self.state.by_target[spec.target])
                if gives_loss and inputs[-1] in self.state.unstepped and node in needed:
                    raise ExportError(
                        f"the optimizer has taken steps, but none for '{inputs[-1].name}'; make a new one"
                    )
            elif spec.kind == InputKind.CONSTANT_TENSOR:
                tensor, line = tensor_of(program, spec.target), line_reading(node)
                inputs.append(self.state.read(tensor, spec.target, line) if node in needed else None)
            else:
                what = "forward uses an object of PyTorch's that is no tensor, such as a torch.Generator"
                raise refusal(what, line_reading(node), "Draw without generator=, and give compile() a seed.")
        return inputs

    def _require_writable(self, writes: Sequence[tuple[InputSpec, Line]]) -> None:
        written = set()
        for spec, line in writes:
            state = self.state.by_target.get(spec.target)
            if spec.kind == InputKind.USER_INPUT:
                raise refusal("forward writes in place to an argument", line, "clone() it first.")
            if state is None:
                raise write_to_a_constant(line)
            if state in self.state.trained:
                what = f"forward writes in place to the trained parameter '{state.name}'"
                raise refusal(what, line, "Compute a new tensor from it, or freeze it.")
            written.add(state)
        self.state.require_no_sharing(written)

    def _outputs_of(
        self, program: ExportedProgram, values: Sequence[Value], assigned: list[str]
    ) -> tuple[list[Value], dict[Value, Value]]:
        outputs, updates = [], {}
        inputs = {spec.target or spec.arg.name: spec for spec in program.graph_signature.input_specs}
        for spec, value in zip(program.graph_signature.output_specs, values, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(value)
            else:
                updates[spec.target] = value
        # A norm writes its statistics without its schema saying so.
        self._require_writable([(inputs[target], None) for target in updates])
        count = len(outputs) - len(assigned)
        updates |= dict(zip(assigned, outputs[count:], strict=True))
        return outputs[:count], {self.state.by_target[target]: value for target, value in updates.items()}

    def _name(self, values: list[Value], names: list[str]) -> list[Value]:
        """Results take the names that callers know them by. One that has such a name already is copied."""
        taken = {*self.inputs, *self.state.tensors}
        named = []
        for value, name in zip(values, names, strict=True):
            named.append(self.nodes.add("clone", value, fresh=True) if value in taken else value)
            taken.add(named[-1])
            named[-1].name = self.nodes.name(name)
        return named
