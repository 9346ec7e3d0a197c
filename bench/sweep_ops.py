"""Single ops for the sweep: each family at three sizes, along each axis, with and without its gradient."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from workload import Arrays, Call

SIZES = {"tiny": (3, 4, 5), "odd": (37, 53, 71), "large": (64, 256, 256)}
IMAGES = {"tiny": (1, 3, 8, 8), "odd": (5, 21, 29, 35), "large": (8, 64, 56, 56)}
MATRICES = {"tiny": (3, 4, 5), "odd": (71, 133, 53), "large": (512, 512, 512)}


@dataclass
class OpCase:
    """A string in `args` names an input. `twin` makes the same function from `jax`, and takes the inputs in order."""

    op: str
    args: list[Any]
    inputs: dict[str, Any]
    twin: Callable[..., Any] | None
    kwargs: dict[str, Any] = field(default_factory=dict)
    results: int = 1
    dtype: str = "float32"
    gradient: bool = False
    # The range of its floats.
    between: tuple[float, float] = (0.1, 0.9)
    peers = ("eager", "xla")

    def arrays(self) -> Arrays:
        """An input is a shape for floats, or a shape and a limit for indices."""
        random = np.random.default_rng(0)
        return {
            name: random.integers(spec[1], size=spec[0])
            if isinstance(spec[0], tuple)
            else random.uniform(*self.between, spec).astype(self.dtype)
            for name, spec in self.inputs.items()
        }

    @property
    def floats(self) -> list[str]:
        return [name for name, spec in self.inputs.items() if not isinstance(spec[0], tuple)]

    # With a gradient, each engine gives the result y and the gradient of sum(y^2) / 2.
    def gradc(self, folder: Path) -> Call:
        import gradc

        arrays = self.arrays()
        names = "y" if self.results == 1 else ["y", "positions"]
        nodes = [{"name": names, "op": self.op.removesuffix("_copy"), "args": self.args, "kwargs": self.kwargs}]
        slopes = [f"d{name}" for name in self.floats if self.gradient]
        nodes += [{"name": slopes, "op": "grad", "args": ["y", self.floats, "y"]}] * self.gradient
        inputs = {name: {"shape": array.shape, "dtype": array.dtype.name} for name, array in arrays.items()}
        outputs = ["y", *slopes] if self.gradient or self.results == 1 else names
        (folder / "op.json").write_text(json.dumps({"inputs": inputs, "nodes": nodes, "outputs": outputs}))
        forward, values = gradc.load(folder / "op.json").compile().forward, list(arrays.values())
        return lambda: forward(*values)

    def eager(self, _: Path) -> Call:
        import torch

        function = getattr(torch.nn.functional, self.op, None) or getattr(torch, self.op)
        tensors = {name: torch.tensor(array) for name, array in self.arrays().items()}
        sources = [tensors[name].requires_grad_(self.gradient) for name in self.floats]

        def given(arg: Any) -> Any:
            return [given(item) for item in arg] if isinstance(arg, list) else tensors.get(arg, arg)

        args = given(self.args)

        def own(slope: Any, y: Any) -> Any:
            """Some gradients are only views of y, where the other engines must fill an array."""
            shared = slope.untyped_storage().data_ptr() == y.untyped_storage().data_ptr()
            return slope.clone(memory_format=torch.contiguous_format) if shared else slope

        def both() -> Any:
            y = function(*args, **self.kwargs)
            y = y if self.results == 1 else y[0]
            return y.detach(), *(own(slope, y) for slope in torch.autograd.grad(y, sources, y.detach()))

        return both if self.gradient else lambda: function(*args, **self.kwargs)

    def xla(self, _: Path) -> Call | None:
        import jax

        if (twin := self.twin) is None:
            return None
        jax.config.update("jax_enable_x64", True)
        arrays = {name: jax.numpy.asarray(array) for name, array in self.arrays().items()}

        def results(arrays: Arrays) -> Any:
            if not self.gradient:
                return twin(jax, *(arrays[name] for name in self.inputs))

            def first(floats: list[Any]) -> Any:
                given = arrays | dict(zip(self.floats, floats, strict=True))
                y = twin(jax, *(given[name] for name in self.inputs))
                return y if self.results == 1 else y[0]

            y, back = jax.vjp(first, [arrays[name] for name in self.floats])
            return y, *back(y)[0]

        compiled = jax.jit(results)
        return lambda: jax.block_until_ready(compiled(arrays))


def named(path: str, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """The twin that calls `jax.<path>`."""
    return lambda jax, *inputs: attrgetter(path)(jax)(*inputs, *args, **kwargs)


def listed_functions(*headings: str) -> list[str]:
    """The ops under these headings of the table of ops that need no more than one tensor."""
    sections = (Path(__file__).parents[1] / "docs/ops.md").read_text().split("\n## ")
    text = "".join(section for section in sections if section.startswith(headings))
    names = re.findall(r"^\| `(\w+)\(input: Tensor(?:, \w+: [^=,]+ = [^,)]+)*\)`", text, re.MULTILINE)
    return [name for name in dict.fromkeys(names) if name not in ("rrelu", "glu")]


def elementwise(shape: tuple[int, ...]) -> Iterator[OpCase]:
    twins = {op: named(f"numpy.{op}") for op in ("exp", "log", "sqrt", "sin", "tanh")}
    twins |= {op: named(f"nn.{op}") for op in ("relu", "sigmoid", "silu", "softplus", "mish")}
    twins |= {"gelu": named("nn.gelu", approximate=False), "lgamma": named("lax.lgamma")}
    activations = listed_functions("Activation")
    for op in activations + listed_functions("Elementwise roots", "Special") if shape == SIZES["odd"] else twins:
        case = OpCase(op, ["x"], {"x": shape}, twins.get(op))
        yield replace(case, between=(-2, 2)) if op in activations else case
    for op, twin in {"add": "add", "div": "divide", "pow": "power", "maximum": "maximum"}.items():
        yield OpCase(op, ["x", "z"], {"x": shape, "z": shape}, named(f"numpy.{twin}"))
    yield OpCase("mse_loss", ["x", "z"], {"x": shape, "z": shape}, lambda jax, x, z: ((x - z) ** 2).mean())
    yield OpCase("sum", ["x"], {"x": shape}, named("numpy.sum"))
    yield OpCase("layer_norm", ["x", [shape[-1]]], {"x": shape}, named("nn.standardize"))
    table, words = (shape[0] * shape[1], shape[2]), shape[:2]
    yield OpCase("embedding", ["i", "x"], {"i": (words, table[0]), "x": table}, lambda jax, i, x: x[i])


def along(shape: tuple[int, ...], dim: int) -> Iterator[OpCase]:
    x, size = {"x": shape}, shape[dim]
    twins = {"sum": "numpy.sum", "amax": "numpy.max", "cumsum": "numpy.cumsum", "softmax": "nn.softmax"}
    for op, twin in (twins | {"logsumexp": "nn.logsumexp"}).items():
        yield OpCase(op, ["x", dim], x, named(twin, dim))
    yield OpCase("var", ["x", dim], x, named("numpy.var", dim, ddof=1))
    yield OpCase("max", ["x", dim], x, lambda jax, x: (x.max(dim), x.argmax(dim)), results=2)
    yield OpCase("sort", ["x", dim], x, None, results=2)
    yield OpCase("topk", ["x", 3, dim], x, None, results=2)
    yield OpCase("flip", ["x", [dim]], x, named("numpy.flip", dim))
    yield OpCase("roll", ["x", 1, dim], x, named("numpy.roll", 1, dim))
    yield OpCase("cat", [["x", "z"], dim], x | {"z": shape}, lambda jax, *both: jax.numpy.concatenate(both, dim))
    yield OpCase("mul", ["x", "z"], x | {"z": (*shape[:dim], 1, *shape[dim + 1 :])}, named("numpy.multiply"))
    yield OpCase("index_select", ["x", dim, "i"], x | {"i": ((size,), size)}, named("numpy.take", dim))
    yield OpCase("gather", ["x", dim, "i"], x | {"i": (shape, size)}, named("numpy.take_along_axis", dim))
    yield OpCase("scatter_add", ["x", dim, "i", "z"], x | {"i": (shape, size), "z": shape}, None)
    yield OpCase("transpose_copy", ["x", dim, (dim + 1) % 3], x, named("numpy.swapaxes", dim, (dim + 1) % 3))


def images(shape: tuple[int, ...]) -> Iterator[tuple[str, OpCase]]:
    x, channels = {"x": shape}, shape[1]

    def convolution(size: int, stride: int = 1, groups: int = 1) -> OpCase:
        twin = named("lax.conv_general_dilated", (stride, stride), [(size // 2,) * 2] * 2, feature_group_count=groups)
        inputs = x | {"w": (channels, channels // groups, size, size)}
        return OpCase("conv2d", ["x", "w", None, stride, size // 2, 1, groups], inputs, twin)

    yield "conv2d_3x3", convolution(3)
    yield "conv2d_1x1", convolution(1)
    yield "conv2d_strided", convolution(3, 2)
    yield "conv2d_depthwise", convolution(5, 1, channels)
    cases = [
        OpCase("conv_transpose2d", ["x", "w", None, 2], x | {"w": (channels, channels, 2, 2)}, None),
        OpCase("max_pool2d", ["x", 3, 2, 1], x, None),
        OpCase("avg_pool2d", ["x", 2], x, None),
        OpCase("interpolate", ["x"], x, None, {"scale_factor": 2, "mode": "bilinear"}),
        OpCase(
            "pad",
            ["x", [2, 2, 2, 2]],
            x,
            named("numpy.pad", [(0, 0)] * 2 + [(2, 2)] * 2, "reflect"),
            {"mode": "reflect"},
        ),
        OpCase("batch_norm", ["x", None, None], x, named("nn.standardize", (0, 2, 3)), {"training": True}),
        OpCase("group_norm", ["x", 1], x, named("nn.standardize", (1, 2, 3))),
        OpCase("cross_entropy", ["x", "i"], x | {"i": ((shape[0], *shape[2:]), channels)}, None),
    ]
    yield from ((case.op, case) for case in cases)


def products(m: int, k: int, n: int) -> Iterator[tuple[str, OpCase]]:
    operands = {
        "matmul": ((m, k), (k, n)),
        "matmul_by_vector": ((4 * m, k), (k,)),
        "matmul_of_vector": ((k,), (k, 4 * n)),
        "matmul_skinny": ((8 * m, k), (k, 3)),
        "matmul_batched": ((m, 24, 17), (m, 17, 24)),
    }
    for name, (a, b) in operands.items():
        yield name, OpCase("matmul", ["a", "b"], {"a": a, "b": b}, named("numpy.matmul"))
    yield "linear", OpCase("linear", ["a", "b"], {"a": (m, k), "b": (n, k)}, lambda jax, a, b: a @ b.T)
    heads = dict.fromkeys("qkv", (1, 4, 2 * m, min(n, 64)))
    yield "attention", OpCase("scaled_dot_product_attention", [*heads], heads, None)
    yield "attention_causal", OpCase("scaled_dot_product_attention", [*heads], heads, None, {"is_causal": True})


def lopsided() -> Iterator[tuple[str, OpCase]]:
    """Shapes far from a cube, which meet other code than the three sizes do."""
    rows = {"x": (4, 20000)}
    yield "sort", OpCase("sort", ["x", 1], rows, None, results=2)
    yield "median", OpCase("median", ["x", 1], {"x": (100, 3001)}, None, results=2)
    for k in (50, 1000):
        yield f"topk_{k}", OpCase("topk", ["x", k, 1], rows, None, results=2)
    convolutions = {
        "patches": ((2, 3, 224, 224), (192, 3, 16, 16), 16),
        "whole_image": ((32, 64, 7, 7), (128, 64, 7, 7)),
        "tiny_image": ((32, 256, 2, 2), (256, 256, 3, 3), 1, 1),
        "depthwise_strided": ((4, 96, 56, 56), (96, 1, 3, 3), 2, 1, 1, 96),
    }
    for name, (x, w, *options) in convolutions.items():
        yield f"conv2d_{name}", OpCase("conv2d", ["x", "w", None, *options], {"x": x, "w": w}, None)
    yield "matmul_tiny", OpCase("matmul", ["a", "b"], {"a": (50000, 4, 4), "b": (50000, 4, 1)}, named("numpy.matmul"))
    yield "nll_loss", OpCase("nll_loss", ["x", "i"], {"x": (4096, 1000), "i": ((4096,), 1000)}, None)
    yield "cdist", OpCase("cdist", ["x", "z"], {"x": (500, 128), "z": (700, 128)}, None)
    yield "grid_sample", OpCase("grid_sample", ["x", "z"], {"x": (2, 16, 64, 64), "z": (2, 64, 64, 2)}, None)
    shrinking = {"size": [224, 224], "mode": "bilinear"}
    yield "interpolate", OpCase("interpolate", ["x"], {"x": (4, 3, 500, 375)}, None, shrinking)


def op_cases() -> dict[str, OpCase]:
    plain = {f"{name} lopsided": case for name, case in lopsided()}
    for size, shape in SIZES.items():
        plain |= {f"{case.op} {size}": case for case in elementwise(shape)}
        for dim, axis in enumerate(("first", "middle", "last")):
            plain |= {f"{case.op} {axis} {size}": case for case in along(shape, dim)}
        plain |= {f"{name} {size}": case for name, case in (*images(IMAGES[size]), *products(*MATRICES[size]))}
    return {
        f"{name} {dtype} {'gradient' if gradient else 'forward'}": replace(case, dtype=dtype, gradient=gradient)
        for (name, case), dtype, gradient in product(plain.items(), ("float32", "float64"), (False, True))
    }
