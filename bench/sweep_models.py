"""Whole models for the sweep, written in PyTorch and exported as a user would. Each is run forward, and trained."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from workload import THREADS, Call

Module: Any = nn.Module


class Recurrent(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(48, 160, 2, batch_first=True), nn.Linear(160, 10)

    def forward(self, x: Tensor) -> Any:
        return self.head(self.lstm(x)[0][:, -1])


class UNet(Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (24, 48, 96)) -> None:
        super().__init__()

        def layer(before: int, after: int) -> list[Any]:
            return [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]

        def block(before: int, after: int) -> Any:
            return nn.Sequential(*layer(before, after), *layer(after, after))

        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 4, 1)

    def forward(self, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for block in self.down:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for grow, block, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([grow(x), skip], 1))
        return self.head(x)


class Llama(Module):  # type: ignore[misc]
    """RMS norms, rotary positions, six query heads that share two of keys, and gated SiLU."""

    def __init__(self, words: int = 2000, width: int = 288, depth: int = 3, length: int = 96) -> None:
        super().__init__()
        shapes = {"q": (3, 3), "k": (3, 1), "v": (3, 1), "out": (3, 3), "gate": (3, 8), "up": (3, 8), "down": (8, 3)}
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {name: nn.Linear(a * width // 3, b * width // 3, bias=False) for name, (a, b) in shapes.items()}
                | {"first": nn.RMSNorm(width), "second": nn.RMSNorm(width)}
            )
            for _ in range(depth)
        )
        self.table, self.norm, self.head = nn.Embedding(words, width), nn.RMSNorm(width), nn.Linear(width, words, False)
        angles = torch.outer(torch.arange(length), 1e4 ** -(torch.arange(width // 12) / (width // 12))).repeat(1, 2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def rotated(self, x: Tensor) -> Any:
        first, second = x.chunk(2, -1)
        return x * self.cos + torch.cat([-second, first], -1) * self.sin

    def forward(self, text: Tensor) -> Any:
        x = self.table(text)
        for block in self.blocks:
            y = block["first"](x)
            q, k, v = (block[name](y).unflatten(-1, (-1, self.cos.shape[1])).transpose(1, 2) for name in "qkv")
            y = F.scaled_dot_product_attention(self.rotated(q), self.rotated(k), v, is_causal=True, enable_gqa=True)
            x = x + block["out"](y.transpose(1, 2).flatten(2))
            y = block["second"](x)
            x = x + block["down"](F.silu(block["gate"](y)) * block["up"](y))
        return self.head(self.norm(x))


class Burgers(Module):  # type: ignore[misc]
    """A physics-informed network. It gives the residual of Burgers' equation at points (t, x)."""

    def __init__(self) -> None:
        super().__init__()
        hidden = [layer for _ in range(3) for layer in (nn.Linear(50, 50), nn.Tanh())]
        self.net = nn.Sequential(nn.Linear(2, 50), nn.Tanh(), *hidden, nn.Linear(50, 1))

    def forward(self, points: Tensor) -> Any:
        points = points.detach().requires_grad_()
        u = self.net(points)[:, 0]
        (first,) = torch.autograd.grad(u.sum(), points, create_graph=True)
        (second,) = torch.autograd.grad(first[:, 1].sum(), points, create_graph=True)
        return first[:, 0] + u * first[:, 1] - 0.01 * second[:, 1]


def next_word_loss(logits: Tensor, words: Tensor) -> Any:
    return F.cross_entropy(logits.flatten(0, 1), words.flatten())


def mobilenet() -> Any:
    import torchvision

    return torchvision.models.mobilenet_v3_small(num_classes=100, dropout=0)


@dataclass
class ModelCase:
    make: Callable[[], Any]
    shape: tuple[int, ...]
    # The shape of the labels, and how many classes there are. With none, the loss is the mean square.
    labels: tuple[int, ...] = ()
    classes: int = 0
    trains: bool = True
    peers = ("eager", "inductor", "onnxruntime")

    def parts(self) -> tuple[Any, Tensor, Tensor, Any]:
        torch.manual_seed(0)
        x = torch.randint(2000, self.shape) if self.make is Llama else torch.randn(self.shape)
        target = torch.randint(self.classes, self.labels) if self.classes else torch.zeros(self.labels)
        loss = next_word_loss if self.make is Llama else F.cross_entropy if self.classes else F.mse_loss
        return self.make().train(self.trains), x, target, loss

    def export(self) -> tuple[Any, list[Any]]:
        import gradc

        module, x, target, loss = self.parts()
        if not self.trains:
            return gradc.export(module, (x,), check=False), [x.numpy()]
        optimizer = torch.optim.Adam(module.parameters())
        graph = gradc.export(module, (x,), loss=loss, target=target, optimizer=optimizer, check=False)
        return graph, [x.numpy(), target.numpy()]

    def gradc(self, _: Path) -> Call:
        graph, arrays = self.export()
        model = graph.compile()
        entry = model.train_step if self.trains else model.forward
        return lambda: entry(*arrays)

    def eager(self, _: Path, compiled: bool = False) -> Call:
        module, x, target, loss = self.parts()
        if x.ndim == 4:
            module, x = module.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
        run = torch.compile(module, dynamic=False, options={"freezing": not self.trains}) if compiled else module
        torch.set_grad_enabled(self.trains)
        optimizer = torch.optim.Adam(module.parameters(), fused=True)

        def step() -> Any:
            optimizer.zero_grad()
            value = loss(run(x), target)
            value.backward()
            optimizer.step()
            return value.detach()

        return step if self.trains else lambda: run(x)

    def inductor(self, folder: Path) -> Call | None:
        # It cannot differentiate twice, and leaves an LSTM to eager PyTorch.
        return None if self.make in (Burgers, Recurrent) else self.eager(folder, compiled=True)

    def onnxruntime(self, folder: Path) -> Call | None:
        import onnxruntime

        if self.trains:
            return None
        module, x, _, _ = self.parts()
        torch.onnx.export(module, (x,), folder / "model.onnx", input_names=["x"], verbose=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        session, feed = onnxruntime.InferenceSession(folder / "model.onnx", options), {"x": x.numpy()}
        return lambda: session.run(None, feed)


def model_cases() -> dict[str, ModelCase]:
    return {
        "lstm forward": ModelCase(Recurrent, (1, 60, 48), trains=False),
        "lstm train": ModelCase(Recurrent, (32, 60, 48), (32,), 10),
        "unet forward": ModelCase(UNet, (1, 3, 128, 128), trains=False),
        "unet train": ModelCase(UNet, (4, 3, 64, 64), (4, 64, 64), 4),
        "mobilenet forward": ModelCase(mobilenet, (1, 3, 224, 224), trains=False),
        "mobilenet train": ModelCase(mobilenet, (16, 3, 96, 96), (16,), 100),
        "llama forward": ModelCase(Llama, (1, 96), trains=False),
        "llama train": ModelCase(Llama, (4, 96), (4, 96), 2000),
        "burgers train": ModelCase(Burgers, (1000, 2), (1000,)),
    }
