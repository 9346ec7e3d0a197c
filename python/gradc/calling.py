"""How a Python call becomes an entry point's flat lists of inputs and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gradc import _native, arrays
from gradc.arrays import Spec


def name_arguments(entry: str, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Positional arguments take, in order, the names that no keyword has."""
    free = [name for name in names if name not in kwargs]
    takes = f"{entry} takes ({', '.join(names)})"
    if unknown := [name for name in kwargs if name not in names]:
        raise TypeError(f"{takes}, and no '{unknown[0]}'")
    if len(args) > len(free):
        raise TypeError(f"{takes}, but was given {len(args) + len(kwargs)} arguments")
    return {**dict(zip(free, args, strict=False)), **kwargs}


class Convention:
    """That of a file: each input is one argument, and several outputs are a tuple."""

    def flat_arguments(self, entry: str, needed: list[str]) -> list[str] | None:
        """The input that each positional argument gives, or None if arguments or results have more structure."""
        return needed

    def flatten(self, call: "Call", args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        # `forward` may be given all of the graph's inputs, though it needs fewer.
        names = [spec.name for spec in call.inputs]
        if call.name == "forward" and len(args) + len(kwargs) == len(call.graph_inputs):
            names = call.graph_inputs
        return name_arguments(call.name, names, args, kwargs)

    def nest(self, entry: str, results: tuple[Any, ...]) -> Any:
        return results[0] if len(results) == 1 else results


@dataclass(frozen=True)
class Call:
    """Takes the calls that the extension does not: keywords, nests, PyTorch tensors, odd layouts and mistakes."""

    name: str
    inputs: list[Spec]
    outputs: list[Spec]
    graph_inputs: list[str]
    convention: Convention
    on_gpu: bool

    def attach(self, entry: _native.Entry) -> _native.Entry:
        entry.fallback = self
        needed = [spec.name for spec in self.inputs]
        names = self.convention.flat_arguments(self.name, needed)
        if names is not None and all(spec.dtype != "bfloat16" for spec in self.inputs + self.outputs):
            entry.positions = [names.index(name) for name in needed]
            entry.arity = len(names)
        return entry

    def __call__(self, entry: _native.Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = self.convention.flatten(self, args, kwargs)
        if missing := [f"'{spec.name}' ({spec})" for spec in self.inputs if spec.name not in given]:
            raise TypeError(f"{self.name} also needs {', '.join(missing)}")
        sized, input_specs, output_specs = self._sizes_for(entry, given)
        try:
            inputs = [arrays.dense(given[spec.name], spec) for spec in input_specs]
        except ValueError as error:
            raise ValueError(f"{error}{entry.other_sizes_text()}") from None
        devices = [value.device for value in given.values() if arrays.is_tensor(value)]
        device = max(devices, key=lambda device: device.type != "cpu", default=None)
        run = partial(self._run, sized, inputs, output_specs, device)
        tracked = {spec.name: given[spec.name] for spec in self.inputs if arrays.requires_grad(given[spec.name])}
        return self.convention.nest(self.name, arrays.without_backward(run, self.name, tracked) if tracked else run())

    def _run(self, sized: _native.Sized, inputs: list[Any], specs: list[Spec], device: Any) -> tuple[Any, ...]:
        if device and device.type == "cuda" and self.on_gpu:
            return self._run_on_gpu(sized, inputs, specs, device)
        inputs = [arrays.on_host(array) for array in inputs]
        outputs = zip(sized.run([arrays.address(array) for array in inputs]), specs, strict=True)
        if device is None:
            return tuple(arrays.as_numpy(*output) for output in outputs)
        return tuple(arrays.as_tensor(*output).to(device) for output in outputs)

    def _sizes_for(self, entry: _native.Entry, given: dict[str, Any]) -> tuple[_native.Sized, list[Spec], list[Spec]]:
        shapes = [arrays.shape(given[spec.name]) for spec in self.inputs] if entry.has_other_sizes() else None
        if shapes is None or shapes == [spec.shape for spec in self.inputs]:
            return entry.largest(), self.inputs, self.outputs
        sized = entry.at(shapes)
        return sized, [Spec(*tensor) for tensor in sized.inputs()], [Spec(*tensor) for tensor in sized.outputs()]

    def _run_on_gpu(self, sized: _native.Sized, inputs: list[Any], specs: list[Spec], device: Any) -> tuple[Any, ...]:
        torch = arrays.pytorch()
        outputs = [torch.empty(spec.shape, dtype=getattr(torch, spec.dtype), device=device) for spec in specs]
        sized.run_on_stream(
            [arrays.address(each) for each in inputs + outputs], torch.cuda.current_stream(device).cuda_stream
        )
        return tuple(outputs)
