"""Writes the workloads as graph files. There is one function for each kind of workload, and two suites of sizes."""

import argparse
import json
import random
from itertools import pairwise
from pathlib import Path
from typing import Any

Graph = dict[str, Any]


class Builder:
    def __init__(self) -> None:
        self.graph: Graph = {"inputs": {}, "nodes": []}

    def input(self, name: str, *shape: int, dtype: str = "float32") -> str:
        self.graph["inputs"][name] = {"shape": list(shape), "dtype": dtype}
        return name

    def __call__(self, op: str, *args: Any, name: Any = None, **kwargs: Any) -> Any:
        name = name or f"{op.removeprefix('nn.').lower()}_{len(self.graph['nodes'])}"
        self.graph["nodes"].append({"name": name, "op": op, "args": list(args), "kwargs": kwargs})
        return name

    def linear(self, x: str, before: int, after: int, **kwargs: Any) -> Any:
        return self("nn.Linear", x, in_features=before, out_features=after, **kwargs)

    def mlp(self, x: str, widths: list[int], activation: str = "relu", **kwargs: Any) -> str:
        for layer, (before, after) in enumerate(pairwise(widths)):
            x = self.linear(self(activation, x) if layer else x, before, after, **kwargs)
        return x

    def normed_conv(self, x: str, before: int, after: int, size: int, **kwargs: Any) -> Any:
        x = self("nn.Conv2d", x, in_channels=before, out_channels=after, kernel_size=size, padding=size // 2, **kwargs)
        return self("nn.BatchNorm2d", x, num_features=after)

    def pooled_logits(self, x: str, channels: int, classes: int) -> Any:
        return self.linear(self("flatten", self("adaptive_avg_pool2d", x, 1), 1), channels, classes)

    def transformer(self, batch: int, length: int, words: int, width: int, heads: int, depth: int, causal: bool) -> Any:
        def norm(x: str) -> Any:
            return self("nn.LayerNorm", x, normalized_shape=[width])

        self.graph["parameters"] = {"positions": {"shape": [length, width], "init": {"name": "normal_", "std": 0.02}}}
        x = self.input("text", batch, length, dtype="int64")
        x = self("add", self("nn.Embedding", x, num_embeddings=words, embedding_dim=width), "positions")
        for block in range(depth):
            packed = self("reshape", self.linear(norm(x), width, 3 * width), [batch, length, 3, heads, width // heads])
            parts = [f"{part}_{block}" for part in ("query", "key", "value")]
            self("unbind", self("permute", packed, [2, 0, 3, 1, 4]), name=parts)
            attended = self("permute", self("scaled_dot_product_attention", *parts, is_causal=causal), [0, 2, 1, 3])
            x = self("add", x, self.linear(self("reshape", attended, [batch, length, width]), width, width))
            x = self("add", x, self.mlp(norm(x), [width, 4 * width, width], "gelu"))
        return norm(x)

    def cross_entropy(self, logits: str, rows: int) -> Any:
        return self("cross_entropy", logits, self.input("target", rows, dtype="int64"))

    def forward(self, *outputs: str) -> Graph:
        return self.graph | {"outputs": list(outputs)}

    def gradients(self, loss: str, *sources: str) -> Graph:
        return self.graph | {"loss": loss, "wrt": list(sources)}

    def train_step(self, loss: str, optimizer: str = "Adam", lr: float = 0.001) -> Graph:
        return self.graph | {"loss": loss, "optimizer": {"name": optimizer, "lr": lr}}


def mlp_train(batch: int, widths: list[int], **settings: Any) -> Graph:
    g = Builder()
    return g.train_step(g.cross_entropy(g.mlp(g.input("x", batch, widths[0]), widths), batch), **settings)


def cnn_train(batch: int, side: int, channels: list[int], classes: int) -> Graph:
    g = Builder()
    x = g.input("x", batch, channels[0], side, side)
    for before, after in pairwise(channels):
        x, side = g("max_pool2d", g("relu", g.normed_conv(x, before, after, 3)), 2), side // 2
    return g.train_step(g.cross_entropy(g.linear(g("flatten", x, 1), channels[-1] * side**2, classes), batch))


def depthwise_train(batch: int, side: int, channels: list[int], classes: int) -> Graph:
    g = Builder()
    x = g("relu", g.normed_conv(g.input("x", batch, 3, side, side), 3, channels[0], 3, bias=False))
    for block, (before, after) in enumerate(pairwise(channels)):
        x = g("relu", g.normed_conv(x, before, before, 3, stride=1 + block % 2, groups=before, bias=False))
        x = g("relu", g.normed_conv(x, before, after, 1, bias=False))
    return g.train_step(g.cross_entropy(g.pooled_logits(x, channels[-1], classes), batch))


def gpt_train(batch: int, length: int, words: int, width: int, heads: int, depth: int) -> Graph:
    g = Builder()
    logits = g.linear(g.transformer(batch, length, words, width, heads, depth, causal=True), width, words)
    return g.train_step(g.cross_entropy(g("reshape", logits, [batch * length, words]), batch * length))


def siamese_train(batch: int, length: int, words: int, width: int) -> Graph:
    g = Builder()
    left, right = (g.input(side, batch, length, dtype="int64") for side in ("left", "right"))
    left = g("mean", g("nn.Embedding", left, name="table", num_embeddings=words, embedding_dim=width), 1)
    left = g("nn.LayerNorm", g("tanh", g.linear(left, width, width, name="fc")), name="norm", normalized_shape=[width])
    right = g("mean", g("embedding", right, "table.weight"), 1)
    right = g("layer_norm", g("tanh", g("linear", right, "fc.weight", "fc.bias")), [width], "norm.weight", "norm.bias")
    return g.train_step(g("cosine_embedding_loss", left, right, g.input("same", batch)))


def cross_entropy_grad(rows: int, classes: int) -> Graph:
    g = Builder()
    return g.gradients(g.cross_entropy(g.input("logits", rows, classes), rows), "logits")


def cosine_grad(rows: int, width: int) -> Graph:
    g = Builder()
    pair = [g.input(side, rows, width) for side in ("left", "right")]
    return g.gradients(g("cosine_embedding_loss", *pair, g.input("same", rows)), *pair)


def norm_gelu_grad(rows: int, width: int) -> Graph:
    g = Builder()
    y = g("gelu", g("layer_norm", g.input("x", rows, width), [width]))
    return g.gradients(g("mse_loss", y, g.input("target", rows, width)), "x")


def mlp_forward(batch: int, widths: list[int]) -> Graph:
    g = Builder()
    return g.forward(g.mlp(g.input("x", batch, widths[0]), widths))


def resnet_forward(batch: int, side: int, stages: list[int], blocks: int, classes: int) -> Graph:
    g = Builder()
    x, before = g.input("x", batch, 3, side, side), stages[0]
    x = g("max_pool2d", g("relu", g.normed_conv(x, 3, before, 7, stride=2, bias=False)), 3, 2, 1)
    for after in (channels for channels in stages for _ in range(blocks)):
        stride = 1 if before == after else 2
        y = g("relu", g.normed_conv(x, before, after, 3, stride=stride, bias=False))
        y = g.normed_conv(y, after, after, 3, bias=False)
        shortcut = x if before == after else g.normed_conv(x, before, after, 1, stride=stride, bias=False)
        x, before = g("relu", g("add", y, shortcut)), after
    return g.forward(g.pooled_logits(x, before, classes))


def encoder_forward(batch: int, length: int, words: int, width: int, heads: int, depth: int) -> Graph:
    g = Builder()
    return g.forward(g.transformer(batch, length, words, width, heads, depth, causal=False))


def matmul_forward(m: int, k: int, n: int) -> Graph:
    g = Builder()
    return g.forward(g("matmul", g.input("a", m, k), g.input("b", k, n)))


def mlp_derivatives(widths: list[int]) -> Graph:
    g = Builder()
    y = g.mlp(g.input("x", widths[0], dtype="float64"), widths, "tanh", dtype="float64")
    jacobian = g("jacobian", y, "x")
    return g.forward(y, jacobian, g("jacobian", jacobian, "x"))


STANDARD = {
    "tiny_mlp_train": mlp_train(8, [4, 16, 3], optimizer="SGD", lr=0.01),
    "mlp_train": mlp_train(64, [784, 256, 128, 10]),
    "cnn_train": cnn_train(64, 28, [1, 16, 32], classes=10),
    "gpt_train": gpt_train(8, length=64, words=512, width=128, heads=4, depth=4),
    "siamese_train": siamese_train(256, length=16, words=4096, width=128),
    "cross_entropy_grad": cross_entropy_grad(2048, 1000),
    "cosine_grad": cosine_grad(4096, 256),
    "norm_gelu_grad": norm_gelu_grad(2048, 768),
    "mlp_forward": mlp_forward(1, [32, 128, 128, 8]),
    "resnet18_forward": resnet_forward(1, 224, [64, 128, 256, 512], blocks=2, classes=1000),
    "encoder_forward": encoder_forward(1, length=128, words=8192, width=384, heads=12, depth=6),
    "matmul_forward": matmul_forward(1024, 1024, 1024),
    "mlp_derivatives": mlp_derivatives([6, 64, 64, 4]),
}


def random_suite(seed: int) -> dict[str, Graph]:
    """Sizes that suit no tile: batches are odd, and no width is a multiple of 16."""
    choose = random.Random(seed).choice

    def odd(low: int, high: int) -> int:
        return choose(range(low | 1, high + 1, 2))

    def size(low: int, high: int, multiple: int = 1) -> int:
        return choose([n for n in range(low, high + 1) if n % 16 and n % multiple == 0])

    return {
        "mlp_train": mlp_train(odd(17, 127), [size(100, 900), size(50, 300), size(20, 150), size(3, 30)]),
        "cnn_train": cnn_train(odd(9, 33), size(18, 30), [size(1, 3), size(6, 24), size(18, 44)], size(3, 30)),
        "depthwise_train": depthwise_train(odd(5, 15), size(18, 30), [size(10, 28), size(20, 44), size(30, 60)], 10),
        "gpt_train": gpt_train(odd(3, 7), size(17, 50), size(60, 400), size(48, 108, 3), heads=3, depth=2),
        "siamese_train": siamese_train(odd(51, 299), size(3, 24), size(500, 4000), size(40, 150)),
        "cross_entropy_grad": cross_entropy_grad(odd(301, 1999), size(200, 1200)),
        "short_entropy_grad": cross_entropy_grad(odd(10001, 49999), size(2, 12)),
        "cosine_grad": cosine_grad(odd(1001, 4999), size(50, 400)),
        "norm_gelu_grad": norm_gelu_grad(odd(301, 1999), size(100, 900)),
        "short_norm_grad": norm_gelu_grad(odd(10001, 49999), size(3, 14)),
        "mlp_forward": mlp_forward(odd(1, 9), [size(10, 100), size(50, 250), size(50, 250), size(2, 20)]),
        "resnet_forward": resnet_forward(odd(1, 3), size(60, 120), [size(18, 30), size(34, 60), size(66, 120)], 1, 100),
        "encoder_forward": encoder_forward(odd(1, 3), size(20, 90), size(500, 4000), size(100, 220, 5), 5, depth=2),
        "matmul_forward": matmul_forward(size(200, 700), size(200, 700), size(200, 700)),
        "long_k_forward": matmul_forward(size(9, 60), size(10000, 40000), size(9, 60)),
    }


def add_suite_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workloads", nargs="*", help=f"by default all; the standard ones are {', '.join(STANDARD)}")
    parser.add_argument("--random", type=int, metavar="SEED", help="the suite with random sizes")


def chosen_graphs(parser: argparse.ArgumentParser, options: argparse.Namespace) -> dict[str, Graph]:
    suite = STANDARD if options.random is None else random_suite(options.random)
    if unknown := set(options.workloads) - set(suite):
        parser.error(f"there is no workload {min(unknown)}; there are {', '.join(suite)}")
    return {name: suite[name] for name in options.workloads or suite}


def save_graph(name: str, graph: Graph, folder: Path) -> Path:
    path = folder / f"{name}.json"
    path.write_text(json.dumps(graph, indent=1) + "\n")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    add_suite_arguments(parser)
    options = parser.parse_intermixed_args()
    graphs = chosen_graphs(parser, options)
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, graph in graphs.items():
        print(save_graph(name, graph, options.folder))


if __name__ == "__main__":
    main()
