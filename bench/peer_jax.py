"""A workload in JAX, compiled whole by XLA, in its best layouts for a CPU: channels last, weights [in, out]."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from workload import Call, Node, Workload


def cosine_embedding_loss(left: Any, right: Any, same: Any) -> Any:
    cosine = optax.cosine_similarity(left, right)
    return jnp.mean(jnp.where(same > 0, 1 - cosine, jax.nn.relu(cosine)))


def max_pool2d(x: Any, size: int) -> Any:
    window = (1, size, size, 1)
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")


def convolve(x: Any, weight: Any) -> Any:
    return jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cosine_embedding_loss": cosine_embedding_loss,
    "cross_entropy": lambda logits, target: jnp.mean(optax.softmax_cross_entropy_with_integer_labels(logits, target)),
    "flatten": lambda x, _: jnp.moveaxis(x, -1, 1).reshape(len(x), -1),
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "layer_norm": lambda x, _: jax.nn.standardize(x),
    "matmul": jnp.matmul,
    "max_pool2d": max_pool2d,
    "mse_loss": lambda x, target: jnp.mean(jnp.square(x - target)),
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
}
# Each takes the input and the weight. The bias is added afterwards. Batch norm keeps no running statistics here.
LAYERS: dict[str, Callable[[Any, Any], Any]] = {
    "nn.BatchNorm2d": lambda x, weight: jax.nn.standardize(x, (0, 1, 2)) * weight,
    "nn.Conv2d": convolve,
    "nn.Linear": jnp.matmul,
}


def xla(workload: Workload) -> Call:
    # Naming the platform stops JAX from falling back to the CPU.
    jax.config.update("jax_platforms", workload.device)
    jax.config.update("jax_default_matmul_precision", "tensorfloat32" if workload.precision == "tf32" else "float32")
    # Calls queue up on a GPU, and the timer waits for the last.
    settle = jax.block_until_ready if workload.device == "cpu" else lambda value: value
    arrays, state = dict(np.load(workload.inputs_file)), np.load(workload.weights_file)
    jax.config.update("jax_enable_x64", any(array.dtype == np.float64 for array in arrays.values()))
    inputs = {name: jnp.asarray(np.moveaxis(x, 1, -1) if x.ndim == 4 else x) for name, x in arrays.items()}
    weights = {
        name: jnp.asarray(w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T)
        for name, w in state.items()
        if name.endswith((".weight", ".bias"))
    }

    def results(weights: dict[str, Any], inputs: dict[str, Any]) -> list[Any]:
        def apply(node: Node, *args: Any) -> Any:
            if node["op"] in FUNCTIONS:
                return FUNCTIONS[node["op"]](*args)
            return LAYERS[node["op"]](args[0], weights[node["name"] + ".weight"]) + weights[node["name"] + ".bias"]

        return workload.results(inputs, apply, jax)

    def gradients(weights: dict[str, Any], inputs: dict[str, Any]) -> list[Any]:
        names = workload.graph["wrt"]
        loss, grads = jax.value_and_grad(lambda some: results(weights, inputs | some)[0])({n: inputs[n] for n in names})
        return [loss, *(grads[name] for name in names)]

    if workload.entry != "train_step":
        compiled = jax.jit(results if workload.entry == "forward" else gradients)
        return lambda: settle(compiled(weights, inputs))

    settings = workload.graph["optimizer"]
    optimizer = getattr(optax, settings["name"].lower())(settings["lr"])
    carried = weights, optimizer.init(weights)

    def step(carried: Any, inputs: dict[str, Any]) -> Any:
        before, moments = carried
        loss, grads = jax.value_and_grad(lambda w: results(w, inputs)[0])(before)
        updates, moments = optimizer.update(grads, moments)
        return (optax.apply_updates(before, updates), moments), loss

    compiled_step = jax.jit(step, donate_argnums=0)

    def train_step() -> list[Any]:
        nonlocal carried
        carried, loss = compiled_step(carried, inputs)
        return [settle(loss)]

    return train_step
