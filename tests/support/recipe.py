"""Cases that are written as a few lines of PyTorch, and checked against values recorded from PyTorch.

Put a list `CASES` in tests/ops/recipes/TOPIC.py:

    from support.recipe import Case, integers, normal

    CASES = [
        Case(
            "largest",
            '''
            _scaled = x * 2                  # a name that starts with an underscore is no output
            values, places = max(_scaled, 1)
            nn.Linear(x, in_features=4, out_features=2)   # a bare expression is an output, named by its text
            ''',
            x=normal(3, 4),
        ),
    ]

Then run `PYTHONPATH=tests python tests/ops/record.py TOPIC` with a Python that has PyTorch, and commit
tests/ops/recorded/TOPIC.json.
test_cases.py compares each output's dtype, shape and values. A compile costs far more than an op, so fill each case.
"""

import ast
import hashlib
import importlib
import json
import math
import random
from pathlib import Path

TESTS = Path(__file__).parents[1]
OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow", ast.MatMult: "matmul"}


class Input:
    """`draw` makes each element from a random.Random."""

    def __init__(self, shape, dtype, draw):
        self.shape, self.dtype, self.draw = list(shape), dtype, draw

    def values(self, seed):
        source = random.Random(seed)

        def fill(shape):
            return [fill(shape[1:]) for _ in range(shape[0])] if shape else self.draw(source)

        return fill(self.shape)


def uniform(low, high, *shape, dtype="float32"):
    return Input(shape, dtype, lambda source: round((low + (high - low) * source.random()) * 4096) / 4096)


def normal(*shape, dtype="float32"):
    return Input(shape, dtype, lambda source: round((sum(source.random() for _ in range(12)) - 6) * 4096) / 4096)


def integers(low, high, *shape, dtype="int64"):
    """From `low` up to, but not including, `high`."""
    return Input(shape, dtype, lambda source: low + int(source.random() * (high - low)))


def given(values, dtype="float32"):
    """Nested lists, which may hold "nan", "inf" and "-inf"."""
    shape, inner = [], values
    while isinstance(inner, list):
        shape.append(len(inner))
        inner = inner[0] if inner else None
    result = Input(shape, dtype, None)
    result.values = lambda seed: values
    return result


class Program:
    """Python's syntax as the nodes of a graph file."""

    def __init__(self, text, inputs):
        self.nodes, self.outputs = [], []
        self.sources = {name: {name} for name in inputs}
        for statement in ast.parse("\n".join(line.strip() for line in text.splitlines())).body:
            if isinstance(statement, ast.Assign):
                names = [name.id for name in ast.walk(statement.targets[0]) if isinstance(name, ast.Name)]
            else:
                names = [ast.unparse(statement)]
            self.call(statement.value, names)
            self.outputs += [name for name in names if not name.startswith("_")]

    def call(self, expression, names):
        if isinstance(expression, ast.BinOp):
            op, args, kwargs = OPERATORS[type(expression.op)], [expression.left, expression.right], []
        else:
            op, args, kwargs = ast.unparse(expression.func), expression.args, expression.keywords
        return self.add(names, op, [self.value(a) for a in args], {k.arg: self.value(k.value) for k in kwargs})

    def add(self, names, op, args, kwargs=None):
        names = names or [f"_{len(self.nodes)}"]
        self.nodes.append(
            {"name": names if len(names) > 1 else names[0], "op": op, "args": args, "kwargs": kwargs or {}}
        )
        words = [word for word in flatten([args, list((kwargs or {}).values())]) if isinstance(word, str)]
        for name in names:
            self.sources[name] = {source for word in words for source in self.sources.get(word, ())}
        return names[0]

    def value(self, expression):
        if isinstance(expression, ast.Call | ast.BinOp):
            return self.call(expression, None)
        if isinstance(expression, ast.List | ast.Tuple):
            return [self.value(item) for item in expression.elts]
        return expression.id if isinstance(expression, ast.Name) else ast.literal_eval(expression)

    def differentiate(self, outputs, inputs):
        """Adds, and returns, the gradients of sum(sin(output)). The sine makes each element count differently."""
        added = []
        for output in outputs:
            reached = [name for name in inputs if name in self.sources[output]]
            names = [f"d {output} / d {name}" for name in reached]
            if reached:
                self.add(names, "grad", [self.add(None, "sum", [self.add(None, "sin", [output])]), reached])
            added += names
        self.outputs += added
        return added


class Case:
    """Keywords that are Inputs are the graph's inputs. Others, such as `optimizer`, are keys of the graph file.

    wrt      names of inputs, as in "x y". The gradient of every output for them is checked too, `order` times over
    epochs   trains on the inputs as one batch, to minimise `loss`, and checks the state instead of the outputs
    wide     PyTorch computes in float64, for where its float32 is itself inexact

    The state of nn modules is drawn when the case is recorded.
    """

    def __init__(self, name, program, *, wrt="", order=1, epochs=None, wide=False, rtol=1e-4, atol=1e-5, **keys):
        inputs = {key: value for key, value in keys.items() if isinstance(value, Input)}
        parsed = Program(program, inputs)
        outputs = list(parsed.outputs)
        for _ in range(order):
            outputs = parsed.differentiate(outputs, wrt.split())
        self.name, self.epochs, self.wide, self.rtol, self.atol = name, epochs, wide, rtol, atol
        self.inputs = {key: value.values(f"{name}/{key}") for key, value in inputs.items()}
        self.graph = {
            "inputs": {key: {"shape": value.shape, "dtype": value.dtype} for key, value in inputs.items()},
            "nodes": parsed.nodes,
            **({"loss": "loss"} if epochs else {"outputs": parsed.outputs}),
            **{key: value for key, value in keys.items() if key not in inputs},
        }

    def fingerprint(self):
        return hashlib.sha256(json.dumps([self.graph, self.inputs, self.epochs, self.wide]).encode()).hexdigest()[:12]


def flatten(value):
    return [leaf for item in value for leaf in flatten(item)] if isinstance(value, list | tuple) else [value]


def spell(number, digits):
    if not isinstance(number, float):
        return number
    return float(f"{number:.{digits}g}") if math.isfinite(number) else str(number)


def topics():
    return sorted(path.stem for path in (TESTS / "ops/recipes").glob("*.py"))


def cases_of(topic):
    return importlib.import_module(f"ops.recipes.{topic}").CASES


def recording_of(topic):
    return TESTS / "ops/recorded" / f"{topic}.json"
