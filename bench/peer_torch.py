"""A workload in PyTorch, eager or through Inductor, and in ONNX Runtime by way of PyTorch's exporter."""

from itertools import accumulate
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from workload import THREADS, Call, Node, Workload


class GraphModule(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, workload: Workload):
        super().__init__()
        self.workload = workload
        for name, node in workload.nodes.items():
            if node["op"].startswith("nn."):
                kwargs = {k: getattr(torch, v) if k == "dtype" else v for k, v in node["kwargs"].items()}
                self.add_module(name, getattr(torch.nn, node["op"].removeprefix("nn."))(**kwargs))
        for name, spec in workload.graph.get("parameters", {}).items():
            self.register_parameter(name, torch.nn.Parameter(torch.empty(spec["shape"])))
        self.load_state_dict({name: torch.tensor(value) for name, value in np.load(workload.weights_file).items()})
        self.train(workload.entry != "forward")
        arguments = [arg for node in workload.nodes.values() for arg in node["args"]]
        self.named_state = [name for name, _ in self.named_parameters() if name in arguments]

    def apply_node(self, node: Node, *args: Any) -> Any:
        op = node["op"]
        if op.startswith("nn."):
            return getattr(self, node["name"])(*args)
        if op == "relu" and self.workload.entry == "forward":
            return torch.relu_(*args)  # no workload reads a ReLU's input again
        return getattr(torch.nn.functional if hasattr(torch.nn.functional, op) else torch, op)(*args, **node["kwargs"])

    def forward(self, inputs: dict[str, Any]) -> list[Any]:
        given = {name: inputs[name] for name in self.workload.graph["inputs"]}
        for name in self.named_state:
            given[name] = attrgetter(name)(self)
        return self.workload.results(given, self.apply_node, torch.func)


def load_module(workload: Workload) -> Any:
    """Tracing leaves straight-line Python, so that no timed call pays for walking the graph."""
    module = GraphModule(workload)
    return module if workload.has_jacobian else torch.fx.symbolic_trace(module)


def load_inputs(workload: Workload) -> dict[str, Any]:
    return {name: torch.tensor(value, device=workload.device) for name, value in np.load(workload.inputs_file).items()}


def eager(workload: Workload, compiled: bool = False) -> Call:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = workload.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    module = load_module(workload).to(workload.device, memory_format=torch.channels_last)
    inputs = {
        k: v.to(memory_format=torch.channels_last) if v.ndim == 4 else v for k, v in load_inputs(workload).items()
    }
    if compiled and workload.device == "cuda":
        module = torch.compile(module, dynamic=False, mode="reduce-overhead")
    elif compiled:
        module = torch.compile(module, dynamic=False, options={"freezing": workload.entry == "forward"})

    if workload.entry == "forward":
        torch.set_grad_enabled(False)
        return lambda: module(inputs)

    if workload.entry == "gradients":
        sources = [inputs[name].requires_grad_() for name in workload.graph["wrt"]]

        def gradients() -> list[Any]:
            (loss,) = module(inputs)
            return [loss.detach(), *torch.autograd.grad(loss, sources)]

        return gradients

    settings = dict(workload.graph["optimizer"])
    optimizer = getattr(torch.optim, settings.pop("name"))(module.parameters(), fused=True, **settings)

    def train_step() -> list[Any]:
        (loss,) = module(inputs)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return [loss.detach()]

    return train_step


def peak_bytes(call: Call) -> int:
    """The most tensor memory that a call holds at once, beyond the inputs, weights and optimizer state."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    return int(max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))))


def inductor(workload: Workload) -> Call:
    call = eager(workload, compiled=True)

    def replay() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return call()

    return replay if workload.device == "cuda" else call


def onnxruntime(workload: Workload) -> Call:
    import onnxruntime

    path, inputs = workload.folder / "model.onnx", load_inputs(workload)
    torch.onnx.export(
        load_module(workload), (), path, kwargs={"inputs": inputs}, input_names=list(inputs), verbose=False
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    arrays = {name: value.numpy() for name, value in inputs.items()}
    return lambda: session.run(None, arrays)
