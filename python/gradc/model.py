"""A compiled model and its state."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from gradc import _native, arrays
from gradc.arrays import Spec
from gradc.calling import Call, Convention

_RATES = "optimizer.lr"


class Model:
    """What `Graph.compile` gives. Threads may share one; their calls take turns.

    NumPy arrays in give NumPy arrays out, and PyTorch tensors give PyTorch tensors.
    """

    inputs: dict[str, list[Spec]]
    """What each entry point takes, at the largest sizes."""
    outputs: dict[str, list[Spec]]
    """What each entry point gives."""

    def __init__(self, library: str, convention: Convention, state_keys: Mapping[str, str] | None) -> None:
        self._native = _native.Model(library)
        states = [(Spec(*tensor), role) for tensor, role in self._native.states()]
        self._states = {spec.name: spec for spec, _ in states}
        own = {spec.name: spec.name for spec, role in states if role in ("parameter", "frozen", "buffer")}
        self._keys = own if state_keys is None else {key: name for key, name in state_keys.items() if name in own}
        self._training_keys = {spec.name: spec.name for spec, _ in states if spec.name not in own}

        entries = self._native.entries()
        self.inputs = {name: [Spec(*tensor) for tensor in inputs] for name, inputs, _ in entries}
        self.outputs = {name: [Spec(*tensor) for tensor in outputs] for name, _, outputs in entries}
        graph_inputs = [name for name, _, _ in self._native.inputs()]
        # Each hides the method of its name, so that a call runs no Python.
        for index, name in enumerate(self.inputs):
            call = Call(name, self.inputs[name], self.outputs[name], graph_inputs, convention, self._native.is_on_gpu())
            setattr(self, name, call.attach(_native.Entry(self._native, index)))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The outputs, in eval mode."""
        self._lacks("forward", "outputs")

    def gradients(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The loss, and then its gradient for each trained parameter or for each of `wrt`."""
        self._lacks("gradients", "a loss")

    def apply(self, *gradients: Any, **named: Any) -> tuple[()]:
        """Makes one update from a gradient for each trained parameter."""
        self._lacks("apply", "an optimizer")

    def train_step(self, *args: Any, **kwargs: Any) -> Any:
        """Makes one update, and returns the loss from before it."""
        self._lacks("train_step", "a loss and an optimizer")

    def _lacks(self, entry: str, need: str) -> NoReturn:
        raise TypeError(f"this model has no {entry}, which needs a graph with {need}; it has {', '.join(self.inputs)}")

    def state_dict(self, *, training: bool = False, numpy: bool = False) -> dict[str, Any]:
        """A copy of the parameters and buffers, under PyTorch's names and in its layouts.

        `training` adds the optimizer's and the random state. The values are PyTorch tensors if the program has imported
        PyTorch, unless `numpy` is set.
        """
        keys = {**self._keys, **(self._training_keys if training else {})}
        convert = arrays.as_numpy if numpy or not arrays.pytorch() else arrays.as_tensor
        values = {name: convert(self._read(name), self._states[name]) for name in set(keys.values())}
        return {key: values[name] for key, name in keys.items()}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Copies state in. Unless `strict` is off, no key may be missing or unknown. An error changes nothing."""
        keys = {**self._keys, **self._training_keys}
        given = {keys[key]: value for key, value in state.items() if key in keys}
        missing = [key for key, name in self._keys.items() if name not in given]
        unknown = [key for key in state if key not in keys]
        if strict and (missing or unknown):
            raise ValueError(f"the state does not fit the model: missing keys {missing}, unknown keys {unknown}")
        checked = {name: arrays.on_host(arrays.dense(value, self._states[name])) for name, value in given.items()}
        for name, array in checked.items():
            self._native.set_state(name, arrays.address(array), array.nbytes)

    def _read(self, name: str) -> Any:
        array = self._states[name].empty()
        self._native.get_state(name, arrays.address(array), array.nbytes)
        return array

    def set_learning_rate(self, rate: float | Sequence[float]) -> None:
        """Sets the rate of every parameter group, or with a list that of each. A schedule starts from these rates."""
        if not isinstance(rate, list | tuple) and not arrays.shape(rate):
            self._native.set_learning_rate(float(rate))  # type: ignore[arg-type]
            return
        rates = np.array([float(each) for each in rate])  # type: ignore[union-attr]
        groups = self._states[_RATES].shape[0] if _RATES in self._states else 0
        if len(rates) != groups:
            raise ValueError(f"there are {len(rates)} learning rates for the model's {groups} parameter groups")
        if not (np.isfinite(rates) & (rates >= 0)).all():
            raise ValueError("the learning rate must be finite and not negative")
        self._native.set_state(_RATES, arrays.address(rates), rates.nbytes)

    def set_threads(self, count: int) -> None:
        """0, the default, is one for each usable processor. Results do not depend on the count."""
        self._native.set_threads(count)

    def reset(self, seed: int = 0) -> None:
        """Puts all state back to its first value, and draws what is random from `seed`."""
        self._native.reset(seed)
