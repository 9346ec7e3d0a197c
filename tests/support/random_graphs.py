"""Seeded random graphs. Each op keeps its values near 1, so that one tolerance fits every graph."""

import math
import random
from dataclasses import dataclass

import numpy as np

SIZES = [1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 31, 33, 64, 67, 130]
# One graph in eight is large enough for threads, packing and sums in blocks.
LARGE_SIZES = [*SIZES, 96, 128, 200, 257, 384, 1000, 2100, 9001]
MOST_DIMS = 5


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)

    def resized(self, dim, size):
        return (*self.shape[:dim], size, *self.shape[dim + 1 :])


class RandomGraph:
    """Random ops, a weighted sum of their results as `loss`, and its gradient for each of `variables`."""

    def __init__(self, seed, dtype):
        self.seed, self.dtype = seed, dtype
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.data, self.variables, self.read = [], {}, [], set()
        self.sizes, self.most = (LARGE_SIZES, 600_000) if self.chance(1 / 8) else (SIZES, 20_000)
        self.pool = [self.variable(self.shape(self.random.randint(1, 4), self.most // 6))]
        for _ in range(self.random.randint(2, 8)):
            self.grow()

        kept = [v for v in self.pool[1:] if v.name not in self.read or self.chance(0.15)]
        self.loss = self.weighted_sum(kept[0])
        for value in kept[1:]:
            self.loss = self.op("add", (), self.loss, self.weighted_sum(value))
        self.gradients = [Value(f"{x.name}_grad", x.shape) for x in self.variables]
        self.nodes.append(
            {
                "name": [g.name for g in self.gradients],
                "op": "grad",
                "args": [self.loss.name, [x.name for x in self.variables]],
            }
        )
        # The compiler chooses the layout of these.
        self.parameters = [x.name for x in self.variables if self.chance(0.5)]
        # What is not an output is free to be fused away.
        self.outputs = [v.name for v in (self.loss, *self.gradients, *(v for v in kept if self.chance(0.5)))]

    def grow(self):
        makers = [(self.unary, 3), (self.binary, 5), (self.view, 6), (self.assemble, 2), (self.reduce, 3)]
        makers += [(self.along, 2), (self.contract, 4), (self.look_up, 2), (self.convolve, 1), (self.derive, 1)]
        makers += [(self.mix_types, 1), (self.recur, 0.7)]
        while True:
            marks = len(self.nodes), len(self.variables), dict(self.data), set(self.read)
            source = self.pool[-1] if self.chance(0.7) else self.random.choice(self.pool)
            (maker,) = self.random.choices(*zip(*makers, strict=True))
            result = maker(source)
            if result and result.size <= self.most and result.rank <= MOST_DIMS:
                return self.pool.append(result)
            del self.nodes[marks[0] :], self.variables[marks[1] :]
            self.data, self.read = marks[2:]

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, words):
        return self.random.choice(words.split())

    def shape(self, rank, most):
        while math.prod(shape := tuple(self.random.choices(self.sizes, k=rank))) > most:
            pass
        return shape

    def dims(self, x):
        return sorted(self.random.sample(range(x.rank), self.random.randint(1, x.rank)))

    def input(self, array):
        name = f"g{self.seed}_in{len(self.data)}"
        self.data[name] = array
        return Value(name, array.shape)

    def floats(self, shape):
        return self.input(np.asarray(self.numbers.uniform(-1, 1, shape), self.dtype))

    def positions(self, shape, size):
        return self.input(self.numbers.integers(0, size, shape))

    def variable(self, shape):
        self.variables.append(self.floats(shape))
        return self.variables[-1]

    def operand(self, shape):
        """A value of this shape, which is often one that the graph has already."""
        same = [v for v in self.pool + self.variables if v.shape == tuple(shape)]
        return self.random.choice(same) if same and self.chance(0.7) else self.variable(shape)

    def op(self, op, shape, *args, **kwargs):
        def encode(arg):
            if isinstance(arg, Value):
                self.read.add(arg.name)
                return arg.name
            return [encode(item) for item in arg] if isinstance(arg, list | tuple) else arg

        name = f"g{self.seed}_{len(self.nodes)}"
        self.nodes.append({"name": name, "op": op, "args": encode(args), "kwargs": kwargs})
        return Value(name, tuple(shape))

    def first_of(self, count, op, shape, *args):
        """An op with `count` results."""
        result = self.op(op, shape, *args)
        self.nodes[-1]["name"] = [result.name, *(f"{result.name}_{i}" for i in range(1, count))]
        return result

    def averaged(self, x, terms):
        return x if terms < 4 else self.op("mul", x.shape, x, 1 / terms**0.75)

    def weighted_sum(self, x):
        return self.op("sum", (), self.op("mul", x.shape, x, self.floats(x.shape)))

    def positive(self, x):
        return self.op("add", x.shape, self.op("square", x.shape, x), 1)

    def unary(self, x):
        op = self.random.choice(
            [
                "tanh",
                "sigmoid",
                "relu",
                "gelu",
                "silu",
                "sin",
                "cos",
                "erf",
                "neg",
                "abs",
                "softplus",
                "atan",
                "log",
                "sqrt",
                "exp",
            ]
        )
        if op in ("log", "sqrt"):
            x = self.positive(x)
        return self.op(op, x.shape, self.op("tanh", x.shape, x) if op == "exp" else x)

    def binary(self, x):
        shape = [1 if self.chance(0.2) else size for size in x.shape]
        if self.chance(0.3):
            shape = shape[self.random.randint(0, x.rank) :]
        elif self.chance(0.15):
            shape = [self.random.choice(SIZES[:8]) if size == 1 else size for size in (1, *x.shape)]
        y = self.operand(shape)
        result = np.broadcast_shapes(x.shape, y.shape)
        x, y = self.random.sample([x, y], 2)
        op = self.one_of("add add sub mul mul div where maximum")
        if op == "where":
            return self.op(op, result, self.input(np.asarray(self.numbers.random(x.shape) < 0.5)), x, y)
        if op == "maximum":  # An offset, since two routes to one value would make a tie that rounding decides.
            y = self.op("add", y.shape, y, 0.0625)
        return self.op(op, result, x, self.positive(y) if op == "div" else y)

    def view(self, x):
        kind = self.random.choice(
            ["reshape", "reshape", "permute", "permute", "expand", "narrow", "step", "flip", "select"]
        )
        if kind == "reshape":
            shape, rest = [], x.size
            for _ in range(self.random.randint(0, 3)):
                shape.append(self.random.choice([d for d in range(1, rest + 1) if rest % d == 0]))
                rest //= shape[-1]
            return self.op(kind, (*shape, rest), x, (*shape, rest))
        if kind == "expand":
            dim = self.random.randint(0, x.rank)
            x = self.op("unsqueeze", (*x.shape[:dim], 1, *x.shape[dim:]), x, dim)
            shape = x.resized(dim, self.random.choice(SIZES[:14]))
            return self.op(kind, shape, x, shape)
        if not x.rank:
            return None
        dim = self.random.randrange(x.rank)
        size = x.shape[dim]
        start = self.random.randrange(size)
        if kind == "permute":
            order = self.random.sample(range(x.rank), x.rank)
            return self.op(kind, [x.shape[d] for d in order], x, order)
        if kind == "narrow":
            length = self.random.randint(1, size - start)
            return self.op(kind, x.resized(dim, length), x, dim, start, length)
        if kind == "step":
            step = self.random.randint(2, 3)
            return self.op("slice", x.resized(dim, len(range(start, size, step))), x, dim, start, size, step)
        if kind == "select":
            return self.op(kind, x.shape[:dim] + x.shape[dim + 1 :], x, dim, start)
        return self.op(kind, x.shape, x, self.dims(x))

    def assemble(self, x):
        if not x.rank:
            return None
        kind, dim = (
            self.one_of("cat cat stack pad roll repeat tril"),
            self.random.randrange(x.rank),
        )
        size = x.shape[dim]
        if kind == "cat":
            parts = [x, *(self.operand(x.resized(dim, self.random.choice([size, 1, 3, 16]))) for _ in range(2))]
            parts = self.random.sample(parts[: self.random.randint(2, 3)], 2) + parts[2:]
            return self.op(kind, x.resized(dim, sum(part.shape[dim] for part in parts)), parts, dim)
        if kind == "stack":
            dim = self.random.randint(0, x.rank)
            return self.op(kind, (*x.shape[:dim], 2, *x.shape[dim:]), [x, self.operand(x.shape)], dim)
        if kind == "pad":
            amounts = [0, 0] * (x.rank - 1 - dim) + [self.random.randint(0, 3), self.random.randint(0, 3)]
            return self.op(kind, x.resized(dim, size + sum(amounts)), x, amounts, value=self.random.choice([0, 0.5]))
        if kind == "roll":
            return self.op(kind, x.shape, x, self.random.randint(-size, size), dim)
        if kind == "repeat":
            return self.op(kind, x.resized(dim, 2 * size), x, [1 + (d == dim) for d in range(x.rank)])
        return self.op(kind, x.shape, x, self.random.randint(-1, 1)) if x.rank > 1 else None

    def reduce(self, x):
        if not x.rank:
            return None
        op = self.one_of("sum sum mean logsumexp var amax cross_entropy")
        if op == "cross_entropy":
            shape = x.shape[:1] + x.shape[2:]
            return self.op(op, shape, x, self.positions(shape, x.shape[1]), reduction="none") if x.rank > 1 else None
        dims, keep = self.dims(x), self.chance(0.5)
        shape = [1 if d in dims else size for d, size in enumerate(x.shape) if keep or d not in dims]
        if op == "amax":
            x = self.untied(x)
        result = self.op(op, shape, x, dim=dims, keepdim=keep, **({"correction": 0} if op == "var" else {}))
        return self.averaged(result, x.size // result.size) if op == "sum" else result

    def untied(self, x):
        return self.op("add", x.shape, x, self.floats(x.shape))

    def along(self, x):
        if not x.rank:
            return None
        op, dim = self.one_of("softmax log_softmax cumsum layer_norm sort"), self.random.randrange(x.rank)
        if op == "sort":
            return self.first_of(2, op, x.shape, self.untied(x), dim) if x.size < 200 else None
        if op == "layer_norm":
            shape = x.shape[dim:]
            return self.op(op, x.shape, x, shape, self.operand(shape), self.operand(shape), eps=0.1)
        result = self.op(op, x.shape, x, dim)
        return self.averaged(result, x.shape[dim] * 2) if op == "cumsum" else result

    def contract(self, x):
        if x.rank and self.chance(0.5):
            inner, outer = x.shape[-1], self.random.choice(self.sizes)
            if inner * outer > self.most:
                return None
            shape = x.resized(x.rank - 1, outer)
            if self.chance(0.5):
                return self.averaged(self.op("matmul", shape, x, self.operand((inner, outer))), inner)
            return self.averaged(
                self.op("linear", shape, x, self.operand((outer, inner)), self.operand([outer])), inner
            )
        sizes = dict(zip("abcde", x.shape, strict=False))
        left = list(sizes)
        shared = [label for label in left if self.chance(0.6)]
        summed = [label for label in shared if self.chance(0.7)]
        sizes |= dict(zip("xy", self.shape(self.random.randint(0, 2), 200), strict=False))
        right = shared + list(sizes)[len(left) :]
        result = [label for label in sizes if label not in summed]
        self.random.shuffle(right)
        self.random.shuffle(result)
        if math.prod(sizes[label] for label in right) > self.most:
            return None
        equation = f"{''.join(left)},{''.join(right)}->{''.join(result)}"
        operands = [x, self.operand([sizes[label] for label in right])]
        product = self.op("einsum", [sizes[label] for label in result], equation, operands)
        return self.averaged(product, math.prod(sizes[label] for label in summed))

    def look_up(self, x):
        if not x.rank:
            return None
        op, dim = (
            self.one_of("gather index_select scatter_add index_add"),
            self.random.randrange(x.rank),
        )
        count = self.random.choice(SIZES[:15])
        shape = x.resized(dim, count)
        index = self.positions([count] if op.startswith("index") else shape, x.shape[dim])
        if not op.endswith("add"):
            return self.op(op, shape, x, dim, index)
        return self.averaged(self.op(op, x.shape, x, dim, index, self.operand(shape)), count // x.shape[dim])

    def convolve(self, x):
        if x.rank not in (3, 4):
            return None
        (batch, channels, *image), dims = x.shape, x.rank - 2
        kind = self.one_of("conv conv conv_transpose max_pool avg_pool")
        width, stride, dilation = self.random.randint(1, 3), self.random.randint(1, 2), self.random.randint(1, 2)
        options = {"stride": stride, "padding": (padding := self.random.randint(0, width // 2))}
        reach = width if "pool" in kind else (width - 1) * dilation + 1
        if kind == "conv_transpose":
            image = [(size - 1) * stride + reach - 2 * padding for size in image]
        else:
            image = [(size + 2 * padding - reach) // stride + 1 for size in image]
        if min(image) < 1:
            return None
        if "pool" in kind:
            return self.op(f"{kind}{dims}d", (batch, channels, *image), self.untied(x), width, **options)
        groups = self.random.choice([g for g in (1, 1, 2, channels) if channels % g == 0])
        each = self.random.choice(SIZES[:14] if groups < 3 else [1, 2])
        filters = (channels, each) if kind == "conv_transpose" else (each * groups, channels // groups)
        weight, shape = self.operand(filters + (width,) * dims), (batch, each * groups, *image)
        result = self.op(f"{kind}{dims}d", shape, x, weight, dilation=dilation, groups=groups, **options)
        return self.averaged(result, channels // groups * width**dims)

    def mix_types(self, x):
        """Scales by exact arithmetic in a narrower type."""
        dtype, order = self.one_of("int8 uint8 int16 int32 int64 bool float16"), list(range(x.rank))[::-1]
        y = self.input(np.asarray(self.numbers.integers(0, 4, x.shape[::-1]), dtype))
        y = self.op("permute", x.shape, y, order)
        if x.rank:
            y = self.op(self.one_of("add mul maximum"), x.shape, y, self.op("flip", x.shape, y, self.dims(x)))
        return self.op("mul", x.shape, x, self.averaged(self.op("to", x.shape, y, dtype=self.dtype), 8))

    def recur(self, x):
        if x.rank != 3 or max(x.shape) > 70:
            return None
        op, gates, states = self.random.choice([("rnn_tanh", 1, 1), ("gru", 3, 1), ("lstm", 4, 2)])
        hidden, batch_first, directions = self.random.choice(SIZES[:15]), self.chance(0.5), self.random.randint(1, 2)
        start = [self.operand((directions, x.shape[not batch_first], hidden)) for _ in range(states)]
        sizes = [x.shape[2], hidden] * directions
        weights = [self.averaged(self.operand((gates * hidden, size)), size) for size in sizes]
        options = False, 1, 0.0, False, directions == 2, batch_first
        shape = x.resized(2, directions * hidden)
        return self.first_of(1 + states, op, shape, x, start if states == 2 else start[0], weights, *options)

    def derive(self, x):
        """The graph's own gradient then becomes a derivative of higher order."""
        source = self.random.choice(self.variables + self.pool)
        if x.size * source.size <= 2000 and self.chance(0.7):
            return self.op("jacobian", x.shape + source.shape, x, source)
        if x.size <= 200 and self.chance(0.5):
            return self.op("jvp", x.shape, x, source, self.operand(source.shape))
        return self.averaged(self.op("grad", source.shape, x, source, self.operand(x.shape)), x.size // source.size)
