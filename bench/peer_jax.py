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


def max_pool2d(x: Any, size: int, stride: int = 0, padding: int = 0) -> Any:
    step, margins = stride or size, [(0, 0), (padding, padding), (padding, padding), (0, 0)]
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, size, size, 1), (1, step, step, 1), margins)


def attention(query: Any, key: Any, value: Any, is_causal: bool) -> Any:
    scores = query @ key.mT * query.shape[-1] ** -0.5
    if is_causal:
        scores = jnp.where(np.tri(scores.shape[-1], dtype=bool), scores, -jnp.inf)
    return jax.nn.softmax(scores) @ value


def layer_norm(x: Any, _: Any, weight: Any = 1, bias: Any = 0) -> Any:
    return jax.nn.standardize(x) * weight + bias


def conv2d(x: Any, weight: Any, bias: Any, padding: int, stride: int = 1, groups: int = 1, **_: Any) -> Any:
    layouts, margins = ("NHWC", "HWIO", "NHWC"), [(padding, padding)] * 2
    y = jax.lax.conv_general_dilated(x, weight, (stride, stride), margins, None, None, layouts, groups)
    return y if bias is False else y + bias


def batch_norm(x: Any, weight: Any, bias: Any, running_mean: Any = None, running_var: Any = None, **_: Any) -> Any:
    """Training keeps no running statistics here."""
    return jax.nn.standardize(x, (0, 1, 2), running_mean, running_var) * weight + bias


# A module's function takes its keywords and its state by name.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "adaptive_avg_pool2d": lambda x, _: x.mean((1, 2), keepdims=True),
    "add": jnp.add,
    "cosine_embedding_loss": cosine_embedding_loss,
    "cross_entropy": lambda logits, target: jnp.mean(optax.softmax_cross_entropy_with_integer_labels(logits, target)),
    "embedding": lambda ids, weight: weight[ids],
    "flatten": lambda x, _: jnp.moveaxis(x, -1, 1).reshape(len(x), -1),
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "layer_norm": layer_norm,
    "linear": lambda x, weight, bias: x @ weight + bias,
    "matmul": jnp.matmul,
    "max_pool2d": max_pool2d,
    "mean": jnp.mean,
    "mse_loss": lambda x, target: jnp.mean(jnp.square(x - target)),
    "nn.BatchNorm2d": batch_norm,
    "nn.Conv2d": conv2d,
    "nn.Embedding": lambda ids, weight, **_: weight[ids],
    "nn.LayerNorm": lambda x, normalized_shape, **state: layer_norm(x, normalized_shape, **state),
    "nn.Linear": lambda x, weight, bias, **_: x @ weight + bias,
    "permute": jnp.transpose,
    "relu": jax.nn.relu,
    "reshape": jnp.reshape,
    "scaled_dot_product_attention": attention,
    "tanh": jnp.tanh,
    "unbind": jnp.unstack,
}
WEIGHT_ORDERS = {"nn.Conv2d": (2, 3, 1, 0), "nn.Linear": (1, 0)}


def load_weights(workload: Workload) -> dict[str, Any]:
    weights = dict(np.load(workload.weights_file))
    for name, node in workload.nodes.items():
        if node["op"] in WEIGHT_ORDERS:
            weights[f"{name}.weight"] = weights[f"{name}.weight"].transpose(WEIGHT_ORDERS[node["op"]])
    unused = ("num_batches_tracked", *(() if workload.entry == "forward" else ("running_mean", "running_var")))
    return {name: jnp.asarray(weight) for name, weight in weights.items() if not name.endswith(unused)}


def xla(workload: Workload) -> Call:
    # Naming the platform stops JAX from falling back to the CPU.
    jax.config.update("jax_platforms", workload.device)
    jax.config.update("jax_default_matmul_precision", "tensorfloat32" if workload.precision == "tf32" else "float32")
    # Calls queue up on a GPU, and the timer waits for the last.
    settle = jax.block_until_ready if workload.device == "cpu" else lambda value: value
    arrays = dict(np.load(workload.inputs_file))
    jax.config.update("jax_enable_x64", any(array.dtype == np.float64 for array in arrays.values()))
    inputs = {name: jnp.asarray(np.moveaxis(x, 1, -1) if x.ndim == 4 else x) for name, x in arrays.items()}
    weights = load_weights(workload)

    def results(weights: dict[str, Any], inputs: dict[str, Any]) -> list[Any]:
        def apply(node: Node, *args: Any) -> Any:
            prefix = f"{node['name']}."
            state = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
            return FUNCTIONS[node["op"]](*args, **node["kwargs"] | state)

        return workload.results(inputs | weights, apply, jax)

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
