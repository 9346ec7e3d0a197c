"""Records what PyTorch gives for the cases in tests/ops/recipes.

PYTHONPATH=tests python tests/ops/record.py [TOPIC...]

support/recipe.py says how to write a case.
"""

import json
import sys
from functools import reduce
from operator import attrgetter

import torch
from support.recipe import cases_of, flatten, recording_of, spell, topics


def grad(output, input, grad_outputs=None):
    inputs = flatten(input)
    if not output.requires_grad:
        return [torch.zeros_like(x) for x in inputs]
    return list(torch.autograd.grad(output, inputs, grad_outputs, create_graph=True, materialize_grads=True))


def jacobian(output, input, batch_dims=0):
    samples = input.shape[:batch_dims].numel()
    rows = [
        grad(y, input)[0].reshape(samples, -1)[i]
        for i, sample in enumerate(output.reshape(samples, -1))
        for y in sample
    ]
    return torch.stack(rows).reshape((*output.shape, *input.shape[batch_dims:]))


def hessian(output, input, batch_dims=0):
    return jacobian(jacobian(output, input, batch_dims), input, batch_dims)


def jvp(output, input, tangent):
    return torch.tensordot(jacobian(output, input), tangent, input.ndim)


def function_called(name):
    derivatives = {"grad": grad, "jacobian": jacobian, "hessian": hessian, "jvp": jvp}
    homes = (torch.nn.functional, torch, torch.Tensor)
    found = (reduce(lambda owner, part: getattr(owner, part, None), name.split("."), home) for home in homes)
    return derivatives.get(name) or next(filter(callable, found))


class Twin:
    """A case's graph in PyTorch."""

    def __init__(self, case, wide):
        torch.manual_seed(0)
        self.graph, self.wide = case.graph, wide
        self.inputs = {name: self.tensor(case.graph["inputs"][name], data) for name, data in case.inputs.items()}
        for value in self.inputs.values():
            value.requires_grad_(value.is_floating_point())
        self.state, self.modules, self.drawn = {}, {}, {}
        for kind in ("parameters", "buffers"):
            for name, spec in self.graph.get(kind, {}).items():
                trained = spec.get("requires_grad", kind == "parameters")
                self.state[name] = self.tensor(spec, spec["value"]).requires_grad_(trained)
        for node in self.graph["nodes"]:
            if node["op"].startswith("nn."):
                self.add_module(flatten(node["name"])[0], node)

    def dtype(self, name):
        return torch.float64 if self.wide and name == "float32" else getattr(torch, name)

    def tensor(self, spec, data):
        name = spec.get("dtype", "float32")
        numbers = [float(x) if isinstance(x, str) else x for x in flatten(data)]
        flat = torch.tensor(numbers, dtype=getattr(torch, name)).to(self.dtype(name))
        return flat.reshape(spec["shape"]) if isinstance(data, list) else flat[0].expand(spec["shape"]).clone()

    def add_module(self, name, node):
        module = attrgetter(node["op"])(torch)(**self.keywords(node, self.inputs))
        self.modules[name] = module.double() if self.wide else module
        module.requires_grad_(node.get("requires_grad", True))
        given = [value.data_ptr() for value in self.inputs.values()]
        for member, value in module.state_dict(keep_vars=True).items():
            if value.data_ptr() in given:
                continue
            if value.is_floating_point():
                steps = torch.randint(8, 64, value.shape) if "var" in member else torch.randint(-32, 33, value.shape)
                value.data.copy_(steps / 64)
            self.state[f"{name}.{member}"] = value
            self.drawn[f"{name}.{member}"] = value.detach().clone()

    def argument(self, value, values):
        if isinstance(value, list):
            return [self.argument(item, values) for item in value]
        if value in ("nan", "inf", "-inf"):
            return float(value)
        if isinstance(value, str) and value not in values and isinstance(getattr(torch, value, None), torch.dtype):
            return self.dtype(value)
        return values.get(value, value)

    def keywords(self, node, values):
        keywords = {key: self.argument(value, values) for key, value in node["kwargs"].items()}
        # PyTorch refuses a loss's weights if they could have a gradient.
        is_loss = "loss" in node["op"].lower() or "entropy" in node["op"]
        return {k: v.detach() if is_loss and k.endswith("weight") and v is not None else v for k, v in keywords.items()}

    def evaluate(self, training):
        values = self.state | self.inputs
        for node in self.graph["nodes"]:
            names, args = flatten(node["name"]), self.argument(node["args"], values)
            if names[0] in self.modules:
                results = self.modules[names[0]].train(training)(*args)
            elif node["op"] == "sub" and not torch.is_tensor(args[0]):
                results = args[0] - args[1]
            else:
                results = function_called(node["op"])(*args, **self.keywords(node, values))
            values.update(zip(names, flatten(results), strict=False))
        return values

    def optimizer(self, name, param_groups=(), **keywords):
        rest = {key: value for key, value in self.state.items() if value.requires_grad}
        groups = []
        for group in param_groups:
            keys = [key for key in rest if key in group["params"] or key.rpartition(".")[0] in group["params"]]
            groups.append(group | {"params": [rest.pop(key) for key in keys]})
        return getattr(torch.optim, name)([*groups, {"params": list(rest.values())}], **keywords)

    def train(self, epochs):
        options = dict(self.graph["optimizer"])
        clip, schedules = options.pop("clip_grad_norm", None), flatten(options.pop("schedule", []))
        optimizer = self.optimizer(**options)
        schedulers = [
            getattr(torch.optim.lr_scheduler, spec["name"])(optimizer, **{k: v for k, v in spec.items() if k != "name"})
            for spec in schedules
        ]
        for _ in range(epochs):
            optimizer.zero_grad()
            values = self.evaluate(training=True)
            values[self.graph["loss"]].backward()
            self.state |= {name: values[new].detach().clone() for name, new in self.graph.get("updates", {}).items()}
            if clip:
                keywords = clip if isinstance(clip, dict) else {"max_norm": clip}
                torch.nn.utils.clip_grad_norm_([p for p in self.state.values() if p.requires_grad], **keywords)
            for stepper in (optimizer, *schedulers):
                stepper.step()
        return self.state


def results_of(case, wide):
    twin = Twin(case, wide)
    if case.epochs:
        return twin.drawn, twin.train(case.epochs)
    values = twin.evaluate(training=False)
    return twin.drawn, {name: values[name] for name in case.graph["outputs"]}


def section(tensors, typed):
    """One line for each tensor: its dtype, which is that of its namesake in `typed`, its shape and its elements."""
    lines = []
    for name, tensor in tensors.items():
        dtype = str(typed[name].dtype).removeprefix("torch.")
        elements = [spell(x, 15 if dtype == "float64" else 8) for x in tensor.reshape(-1).tolist()]
        lines.append(f"\n  {json.dumps(name)}: {json.dumps([dtype, tensor.shape, elements], separators=',:')}")
    return "{" + ",".join(lines) + "}"


def record(case):
    weights, typed = results_of(case, wide=False)
    expected = results_of(case, wide=True)[1] if case.wide else typed
    parts = f'"weights": {section(weights, weights)}, "expected": {section(expected, typed)}'
    return f'{json.dumps(case.name)}: {{"fingerprint": "{case.fingerprint()}", {parts}}}'


if __name__ == "__main__":
    for topic in sys.argv[1:] or topics():
        recording_of(topic).write_text("{\n" + ",\n".join(map(record, cases_of(topic))) + "\n}\n")
