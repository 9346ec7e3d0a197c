"""Runs PyTorch's own test samples, `op_db` and `module_db`, for every op and module that gradc lists.

    python tests/python/samples.py [NAME ...] [--most N] [--target cuda]

A sample is right if its values, gradients and second derivatives agree with PyTorch's.
"""

import argparse
import copy
import json
import re
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from unittest.mock import patch

import torch
from torch import nn
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_modules import module_db
from torch.utils import _pytree as pytree

import gradc
from gradc import command

LISTED = set(re.findall(r"^  ([\w.]+)\(", command.run("ops"), re.MULTILINE))
SAMPLES_IN_A_GRAPH = 24


class Excluded(Exception):
    pass


class Bound(nn.Module):
    """A function or module on flat tensors. It stays in the mode that it has."""

    def __init__(self, function, args, kwargs):
        super().__init__()
        leaves, self.structure = pytree.tree_flatten((list(args), kwargs))
        self.function, self.leaves = function, [... if torch.is_tensor(leaf) else [leaf] for leaf in leaves]

    def train(self, mode=True):
        return self

    def forward(self, *tensors):
        # An op may update its statistics, but a graph never writes its inputs.
        rest = (x.clone() if x.is_floating_point() and x.ndim == 1 else x for x in tensors)
        args, kwargs = pytree.tree_unflatten([next(rest) if x is ... else x[0] for x in self.leaves], self.structure)
        return [x for x in pytree.tree_leaves(self.function(*args, **kwargs)) if torch.is_tensor(x)]


def weights_like(tensors, seed):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(x.shape, generator=generator, dtype=torch.float32).to(x.dtype) for x in tensors]


def weighted_gradients(values, wrt, seed):
    """None where PyTorch has no such derivative."""
    terms = [(value * weight).sum() for value, weight in zip(values, weights_like(values, seed), strict=True)]
    if not any(term.requires_grad for term in terms):
        return None
    try:
        return list(torch.autograd.grad(sum(terms), wrt, create_graph=True, materialize_grads=True))
    except RuntimeError:
        return None


@dataclass
class Sample:
    name: str
    text: str
    module: Bound
    tensors: list
    wanted: list = field(init=False)
    """The values, then the gradients and the second derivatives as far as PyTorch has them."""

    @classmethod
    def of(cls, name, function, args, kwargs):
        leaves = pytree.tree_leaves((list(args), kwargs))
        tensors = [x.detach().contiguous().requires_grad_(x.requires_grad) for x in leaves if torch.is_tensor(x)]
        shown = pytree.tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}"[6:], (list(args), kwargs))
        text = f"{function if isinstance(function, nn.Module) else ''} {shown}"
        sample = cls(name, " ".join(text.split()), Bound(function, args, kwargs), tensors)
        generator = torch.get_rng_state()
        sample.wanted = sample.eager(torch.float32)
        if not torch.equal(generator, torch.get_rng_state()) or name.startswith("empty"):
            raise Excluded("its values are random or undefined")
        if not sample.wanted[0]:
            raise Excluded("it returns no tensor")
        return sample

    def eager(self, dtype):
        module = copy.deepcopy(self.module).to(dtype)
        tensors = [x.detach().to(dtype if x.dtype == torch.float32 else x.dtype, copy=True) for x in self.tensors]
        wrt = [x.requires_grad_() for x, given in zip(tensors, self.tensors, strict=True) if given.requires_grad]
        wrt += [x for x in module.parameters() if x.requires_grad]
        try:
            orders = [module(*tensors)]
        except RuntimeError as error:
            raise Excluded("PyTorch refuses it") from error
        while len(orders) < 3 and wrt:
            gradients = weighted_gradients([x for x in orders[-1] if x.is_floating_point()], wrt, len(orders))
            if gradients is None:
                break
            orders.append(gradients)
        return orders

    def judge(self, orders):
        """Where PyTorch's float32 is itself inexact, ours must be at least as near to its float64."""
        verdict = "right"
        for order, (got, want) in enumerate(zip(orders, self.wanted, strict=True)):
            for place, (ours, theirs) in enumerate(zip(got, want, strict=True)):
                if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                    return (
                        "wrong",
                        f"result {place} is {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}",
                    )
                if close(ours, theirs):
                    continue
                if order == 2 and close(ours.masked_fill(theirs.isnan(), torch.nan), theirs):
                    verdict = "finite where PyTorch's second derivative is NaN"
                elif not as_exact(ours, theirs, self.eager(torch.float64)[order][place]):
                    worst = (ours.double() - theirs.double()).abs().argmax()
                    shown = [x.flatten()[worst].item() for x in (ours, theirs)]
                    return "wrong", f"derivative {order}, result {place} has {shown[0]}, not {shown[1]}"
        return verdict, ""


def close(got, want):
    if not want.is_floating_point() or want.numel() == 0:
        return torch.equal(got, want.to(got.dtype))
    scale = max(1, float(want.detach().nan_to_num(0, 0, 0).abs().max()))
    return torch.allclose(got.double(), want.double(), rtol=1e-4, atol=1e-5 * scale, equal_nan=True)


def as_exact(got, want, exact):
    return close(got, exact) or (want.is_floating_point() and (got - exact).abs().max() <= (want - exact).abs().max())


class Together(nn.ModuleList):
    def forward(self, inputs):
        return [module(*tensors) for module, tensors in zip(self, inputs, strict=True)]


def compute(samples, target):
    """Exports the samples as one graph, and adds to its file the derivatives that `Sample.eager` takes."""
    together, args = Together(sample.module for sample in samples), ([sample.tensors for sample in samples],)
    # The check would turn a wrong result into a refusal.
    graph = gradc.export(together, args, check=False)
    document = json.loads(graph.path.read_text())
    feed, names = {}, []

    def node(op, *args, name=None):
        name = name or f"n{len(document['nodes'])}"
        document["nodes"].append({"name": name, "op": op, "args": args})
        return name

    for i, sample in enumerate(samples):
        inputs = {f"inputs.{i}.{j}": x for j, x in enumerate(sample.tensors)}
        feed |= inputs
        wrt = [name for name, x in (*inputs.items(), *sample.module.named_parameters(str(i))) if x.requires_grad]
        names.append([[f"output.{i}.{j}" for j in range(len(sample.wanted[0]))]])
        for order, values in enumerate(sample.wanted[:-1], 1):
            floats = {name: x for name, x in zip(names[-1][-1], values, strict=True) if x.is_floating_point()}
            total = 0
            for name, weight in zip(floats, weights_like(floats.values(), order), strict=True):
                feed[f"{name}.weight"] = weight
                document.setdefault("inputs", {})[f"{name}.weight"] = {
                    "shape": weight.shape,
                    "dtype": str(weight.dtype),
                }
                total = node("add", node("sum", node("mul", name, f"{name}.weight")), total)
            names[-1].append(node("grad", total, wrt, name=[f"d{order}.{name}" for name in wrt]))
    document["outputs"] = pytree.tree_leaves(names)
    graph.path.write_text(json.dumps(document))
    model = gradc.load(graph.path).compile(target, threads=1)
    results = model.forward(**{spec.name: feed[spec.name] for spec in model.inputs["forward"]})
    return pytree.tree_unflatten(map(torch.as_tensor, pytree.tree_leaves(results)), pytree.tree_structure(names))


def verdicts(samples, target):
    try:
        results = compute(samples, target)
    except (gradc.ExportError, gradc.CompileError, gradc.CheckError) as error:
        if len(samples) > 1:
            yield from verdicts(samples[: len(samples) // 2], target)
            yield from verdicts(samples[len(samples) // 2 :], target)
        else:
            # An error in a node that `compute` added is one about a result's type.
            ours = re.search(r"internal error|out of memory|node '(n\d+|d\d\.)", str(error))
            yield samples[0], "wrong" if ours else "refused", " ".join(str(error).split())
    else:
        for sample, orders in zip(samples, results, strict=True):
            yield sample, *sample.judge(orders)


def op_calls(info):
    for sample in info.sample_inputs("cpu", torch.float32, requires_grad=info.supports_autograd):
        yield info.op, (sample.input, *sample.args), sample.kwargs


def integer_op_calls(info):
    dtype = torch.int64 if info.supports_dtype(torch.int64, "cpu") else torch.bool
    for sample in info.sample_inputs("cpu", dtype):
        yield info.op, (sample.input, *sample.args), sample.kwargs


def module_calls(info):
    for training in (True, False) if info.train_and_eval_differ else (True,):
        for sample in info.module_inputs_func(
            info, device="cpu", dtype=torch.float32, requires_grad=True, training=training
        ):
            module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)
            yield module.train(training), sample.forward_input.args, sample.forward_input.kwargs


def entries():
    for info in common_methods_invocations.op_db:
        if info.name.removeprefix("nn.functional.") in LISTED:
            calls = op_calls if info.supports_dtype(torch.float32, "cpu") else integer_op_calls
            yield "op_db", info.full_name.removeprefix("nn.functional."), calls(info)
    for info in module_db:
        if f"nn.{info.module_cls.__name__}" in LISTED:
            yield "module_db", f"nn.{info.module_cls.__name__}", module_calls(info)


def run(names=(), most=None, target="cpu", part=(0, 1)):
    """How many samples of each database had each verdict. `most` samples of each entry are spread evenly over all."""
    counts, pending = Counter(), {"op_db": [], "module_db": []}

    def settle(database):
        for sample, verdict, reason in verdicts(pending[database], target):
            counts[database, verdict] += 1
            if verdict != "right":
                print(f"{verdict}: {sample.name} {sample.text[:240]}: {reason[:300]}", flush=True)
        pending[database].clear()

    chosen = [entry for entry in entries() if not names or entry[1] in names]
    # That wrapper would hide that an op draws random numbers.
    with patch.object(common_methods_invocations, "wrapper_set_seed", lambda op, *args, **kwargs: op(*args, **kwargs)):
        for database, name, calls in chosen[part[0] :: part[1]]:
            torch.manual_seed(0)
            calls = list(calls)
            if most and len(calls) > most:
                calls = [calls[(2 * i + 1) * len(calls) // (2 * most)] for i in range(most)]
            for call in calls:
                try:
                    pending[database].append(Sample.of(name, *call))
                except Excluded as reason:
                    counts[database, f"excluded, as {reason}"] += 1
                if len(pending[database]) == SAMPLES_IN_A_GRAPH:
                    settle(database)
        for database in [each for each in pending if pending[each]]:
            settle(database)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="ops and modules, such as conv2d and nn.LSTM (default: all)")
    parser.add_argument("--most", type=int, help="samples of each")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--part", type=int, nargs=2, default=(0, 1), metavar=("I", "N"), help="every Nth, from the Ith")
    warnings.simplefilter("ignore")
    counts = run(**vars(parser.parse_args()))
    for (database, verdict), count in sorted(counts.items()):
        print(f"{database:10}{count:6} {verdict}")
    sys.exit(any(verdict == "wrong" for _, verdict in counts))


if __name__ == "__main__":
    main()
