"""The ATen ops that the op library spells differently. Every other op is looked up under its own name."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from gradc.exporter.nodes import Nodes, Unsupported

aten = torch.ops.aten

RENAMED = {
    "_adaptive_avg_pool2d": "adaptive_avg_pool2d",
    "_adaptive_avg_pool3d": "adaptive_avg_pool3d",
    "_cdist_forward": "cdist",
    "_log_softmax": "log_softmax",
    "_softmax": "softmax",
    "_unsafe_index": "index",
    "_unsafe_index_put": "index_put",
    "_unsafe_view": "view",
    "__and__": "bitwise_and",
    "__lshift__": "bitwise_left_shift",
    "__or__": "bitwise_or",
    "__rshift__": "bitwise_right_shift",
    "__xor__": "bitwise_xor",
    "affine_grid_generator": "affine_grid",
    "col2im": "fold",
    "constant_pad_nd": "pad",
    "cross_entropy_loss": "cross_entropy",
    "im2col": "unfold",
    "linalg_cross": "linalg.cross",
    "linalg_vector_norm": "linalg.vector_norm",
    "log_sigmoid": "logsigmoid",
    "multilabel_margin_loss_forward": "multilabel_margin_loss",
    "native_dropout": "dropout",
    "nll_loss2d": "nll_loss",
    "nll_loss2d_forward": "nll_loss",
    "nll_loss_forward": "nll_loss",
    "nll_loss_nd": "nll_loss",
    "unsafe_chunk": "chunk",
    "unsafe_split": "split",
}

# They tell PyTorch where and how to compute, and never what.
IGNORED = {
    *("device", "layout", "memory_format", "pin_memory", "non_blocking", "cudnn_enable", "cudnn_enabled"),
    *("half_to_float", "implicit", "path", "compute_mode"),
}


@dataclass
class Call:
    """One ATen op, with every argument under its schema's name."""

    nodes: Nodes
    name: str
    arguments: dict[str, Any]
    defaulted: set[str]
    examples: dict[str, Any]
    """The arguments again, with fake tensors for values."""
    example: Any
    """The fake result."""

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def to(self, op: str, **arguments: Any) -> Any:
        """The library's `op`, given these arguments, or else ATen's."""
        results = len(self.example) if isinstance(self.example, list | tuple) else None
        if arguments:
            return self.nodes.call(op, arguments, set(), results)
        return self.nodes.call(op, self.arguments, self.defaulted, results)


Rule = Callable[[Call], Any]
_RULES: list[tuple[re.Pattern[str], Rule]] = []


def rule(pattern: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.append((re.compile(pattern), function))
        return function

    return register


def _spell_default_dtype(call: Call) -> None:
    """Where no operand is a float, the library gives float32, whatever `torch.set_default_dtype` says."""
    tensors = [each for each in pytree.tree_leaves(call.examples) if isinstance(each, Tensor)]
    if not isinstance(call.example, Tensor) or any(each.is_floating_point() for each in tensors):
        return
    dtype = call.example.dtype
    if "dtype" in call.arguments:
        call.arguments["dtype"] = dtype
    elif dtype.is_floating_point and dtype != torch.float32:
        for name in [each for each in ("self", "other") if each in call.arguments]:
            op = "to" if isinstance(call.examples[name], Tensor) else "scalar_tensor"
            call.arguments[name] = call.nodes.add(op, call[name], dtype)


def spell(call: Call) -> Any:
    """Adds the nodes for `call`, and returns its value or values."""
    for pattern, function in _RULES:
        if pattern.fullmatch(call.name):
            return function(call)
    return spell_by_name(call)


def spell_by_name(call: Call) -> Any:
    _spell_default_dtype(call)
    return call.to(RENAMED.get(call.name, call.name))


@rule("alias|lift_fresh|lift_fresh_copy|resolve_conj|resolve_neg")
def _same(call: Call) -> Any:
    return call["self"]


@rule("seed")
def _seed(call: Call) -> Any:
    return call.nodes.add("clone", call.nodes.add("zeros_like", call["like"]))


@rule("transposed")
def _transposed(call: Call) -> Any:
    add = call.nodes.add
    terms = [add("sum", add("mul", *pair)) for pair in zip(call["gradients"], call["inputs"], strict=True)]
    return add("grad", reduce(partial(add, "add"), terms), call["seeds"], results=len(call["seeds"]))


@rule("to|_to_copy")
def _cast(call: Call) -> Any:
    if call.example.dtype == call.examples["self"].dtype:
        return call.nodes.add("clone", call["self"])
    return call.nodes.add("to", call["self"], call.example.dtype)


@rule("view")
def _view(call: Call) -> Any:
    if "dtype" in call.arguments and call["dtype"] != call.examples["self"].dtype:
        raise Unsupported("to another dtype")
    return call.nodes.add("view", call["self"], list(call.example.shape))


@rule("empty|empty_strided|empty_permuted|new_empty|new_empty_strided")
def _empty(call: Call) -> Any:
    return call.nodes.add("zeros", list(call.example.shape), dtype=call.example.dtype)


@rule("unfold")
def _not_the_functional_one(call: Call) -> Any:
    raise Unsupported


@rule("embedding")
def _embedding(call: Call) -> Any:
    padding = call["padding_idx"] if call["padding_idx"] >= 0 else None
    scale = call["scale_grad_by_freq"]
    return call.to(
        "embedding", input=call["indices"], weight=call["weight"], padding_idx=padding, scale_grad_by_freq=scale
    )


@rule("convolution")
def _convolution(call: Call) -> Any:
    transposed = call.arguments.pop("transposed")
    if not transposed:
        del call.arguments["output_padding"]
    return call.to(f"conv{'_transpose' if transposed else ''}{call.examples['weight'].ndim - 2}d")


@rule(r"(reflection|replication)_pad\dd")
def _pad(call: Call) -> Any:
    mode = "reflect" if call.name.startswith("reflection") else "replicate"
    return call.to("pad", input=call["self"], pad=call["padding"], mode=mode)


@rule(r"_?upsample_(nearest|nearest_exact|linear|bilinear|trilinear|bicubic)\dd")
def _upsample(call: Call) -> Any:
    if "scale_factors" not in call.arguments:
        raise Unsupported
    x, factors = call.examples["input"], call["scale_factors"]
    channels_last = x.ndim > 3 and x.shape[1] > 3 and x.stride(1) == 1
    if factors and channels_last and call.name.startswith("upsample_nearest"):
        # PyTorch's kernel for this layout ignores the factor of an axis that keeps or doubles its size.
        ratios = [new / old for new, old in zip(call.example.shape[2:], x.shape[2:], strict=True)]
        factors = [ratio if ratio in (1, 2) else factor for ratio, factor in zip(ratios, factors, strict=True)]
    return call.to(
        "interpolate",
        input=call["input"],
        size=call["output_size"],
        scale_factor=factors,
        mode=call.name.split("upsample_")[1][:-2],
        align_corners=call.arguments.get("align_corners"),
    )


@rule("_native_batch_norm_legit(_functional|_no_training)?|native_batch_norm")
def _batch_norm(call: Call) -> Any:
    call.arguments = {"running_mean": None, "running_var": None, "training": False} | call.arguments
    running = ("running_mean", "running_var")
    if call["training"] and call["running_mean"]:
        # The library's op updates its statistics in place, and ATen's gives them as its last results.
        call.arguments |= {name: call.nodes.add("clone", call[name], fresh=True) for name in running}
    results = call.to("batch_norm")
    return results[:3] + [call[name] for name in running]


@rule(r"adaptive_max_pool\dd")
def _adaptive_max_pool(call: Call) -> Any:
    return call.to(call.name, input=call["self"], output_size=call["output_size"], return_indices=True)


@rule(r"grid_sampler(_\dd)?")
def _grid_sample(call: Call) -> Any:
    return call.to(
        "grid_sample",
        input=call["input"],
        grid=call["grid"],
        mode=("bilinear", "nearest", "bicubic")[call["interpolation_mode"]],
        padding_mode=("zeros", "border", "reflection")[call["padding_mode"]],
        align_corners=call["align_corners"],
    )


@rule("native_layer_norm")
def _layer_norm(call: Call) -> Any:
    return call.to("layer_norm")


def _unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    if x.ndim == 0:
        return x.unsqueeze(0)[:size]
    dimension %= x.ndim
    places = torch.arange(0, x.shape[dimension] - size + 1, step)[:, None] + torch.arange(size)
    return x[(slice(None),) * dimension + (places,)].movedim(dimension + 1, -1)


def _as_strided(x: Tensor, size: list[int], stride: list[int], storage_offset: int | None = None) -> Tensor:
    """Only a dense tensor that fills its storage says what lies at each place of it."""
    flat = x.permute(sorted(range(x.ndim), key=lambda dim: -x.stride(dim)))
    if not flat.is_contiguous() or x.untyped_storage().nbytes() != x.nbytes:
        raise Unsupported("of a part of a tensor")
    places = torch.full([], storage_offset or 0)
    for count, step in zip(size, stride, strict=True):
        places = places[..., None] + torch.arange(count) * step
    return flat.take(places) if math.prod(size) else x.new_zeros(size)


def _diagonal_scatter(x: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    places = torch.arange(x.numel()).view(x.shape).diagonal(offset, dim1, dim2)
    return x.flatten().index_put([places], src).view(x.shape)


def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int | None,
) -> tuple[Tensor]:
    """Only the first of its results, and only for the modes sum and mean."""
    if mode > 1 or scale_grad_by_freq or indices.ndim != 1:
        raise Unsupported
    bags = torch.searchsorted(offsets.long(), torch.arange(len(indices)), right=True) - 1
    kept = torch.ones_like(indices, dtype=torch.bool) if padding_idx is None else indices != padding_idx % len(weight)
    rows = torch.embedding(weight, indices)
    rows = torch.where(kept[:, None], rows if per_sample_weights is None else rows * per_sample_weights[:, None], 0)
    totals = rows.new_zeros(len(offsets), weight.shape[1]).index_add(0, bags, rows)
    if mode == 1:
        totals = totals / bags.new_zeros(len(offsets)).index_add(0, bags, kept.long()).clamp_min(1)[:, None]
    return (totals[:-1] if include_last_offset else totals,)


# Where PyTorch's own decomposition is missing, or ends in an op that is no easier.
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.embedding_bag.padding_idx: _embedding_bag,
    aten.unfold.default: _unfold,
    aten.as_strided.default: _as_strided,
    aten.diagonal_scatter.default: _diagonal_scatter,
    aten.uniform.default: lambda x, low=0, high=1, generator=None: torch.rand_like(x) * (high - low) + low,
    aten.normal_functional.default: lambda x, mean=0, std=1, generator=None: torch.randn_like(x) * std + mean,
    aten.bernoulli.Tensor: lambda x, p, generator=None: torch.bernoulli(p.expand_as(x)).to(x.dtype),
}
