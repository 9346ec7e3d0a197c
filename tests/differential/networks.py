"""Draws realistic modules, at medium and large odd sizes, each with the shape of its input."""

import math
import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

SMOOTH = [nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Mish, nn.ELU]
KINKED = [nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.Hardswish, nn.PReLU]
MOST_ELEMENTS = 400_000
MOST_PRODUCTS = 150_000_000


class Function(nn.Module):
    """`function(x, *layers)`, which prints as `name`."""

    def __init__(self, name, function, *layers):
        super().__init__()
        self.name, self.function, self.layers = name, function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)

    def extra_repr(self):
        return self.name


def layer(kind, dims, *args, **kwargs):
    return getattr(nn, f"{kind}{dims}d")(*args, **kwargs)


def residual(*layers):
    return Function("residual", lambda x, body: x + body(x), nn.Sequential(*layers))


@dataclass
class Network:
    module: nn.Module
    shape: list
    words: int
    """The input holds whole numbers below this, or floats if it is zero."""
    has_kinks: bool


class Drawer(random.Random):
    """Each method that takes a shape draws a layer for it. Images are [n, c, places...], and tokens [n, length, c]."""

    has_kinks = False

    def size(self, least, most):
        return round(math.exp(self.uniform(math.log(least), math.log(most))))

    def chance(self, probability=0.5):
        return self.random() < probability

    def divisor(self, number):
        return self.choice([each for each in range(1, number + 1) if number % each == 0])

    def each(self, count, values):
        return (self.choice(values),) * count if self.chance(0.6) else tuple(self.choices(values, k=count))

    def activation(self, shape=None):
        kinked = self.chance(0.4)
        self.has_kinks |= kinked
        return self.choice(KINKED if kinked else SMOOTH)()

    def convolution(self, shape):
        dims, channels = len(shape) - 2, shape[1]
        groups = self.choice([1, 1, channels, channels, self.divisor(channels)])
        out = groups * (self.choice([1, 1, 1, 2, 3]) if groups == channels > 1 else self.size(1, max(96 // groups, 2)))
        kernel = self.each(dims, [1, 2, 3, 3, 3, 4, 5, 7] + [9, 15, 31] * (dims == 1))
        stride, dilation = self.each(dims, [1, 1, 1, 2, 2, 3]), self.each(dims, [1, 1, 1, 2, 3, 4])
        reach = [(k - 1) * d for k, d in zip(kernel, dilation, strict=True)]
        padding = [self.choice([0, each // 2, each // 2, self.randint(0, each + 1)]) for each in reach]
        options = {"groups": groups, "dilation": dilation, "bias": self.chance(0.7)}
        if self.chance(0.2):
            extra = [self.randrange(each) for each in stride]
            return layer("ConvTranspose", dims, channels, out, kernel, stride, padding, extra, **options)
        mode = self.choice(["zeros"] * 9 + ["reflect", "replicate", "circular"])
        return layer("Conv", dims, channels, out, kernel, stride, padding, padding_mode=mode, **options)

    def wide_convolution(self, shape):
        """With enough channels for Winograd's method."""
        dims, wide = len(shape) - 2, self.size(24, 130)
        first = [] if shape[1] >= 24 else [layer("Conv", dims, shape[1], wide, 1), self.activation()]
        padding = self.each(dims, [1, 1, 1, 0, 2])
        return nn.Sequential(
            *first, layer("Conv", dims, wide if first else shape[1], self.size(24, 130), 3, 1, padding)
        )

    def inverted_residual(self, shape):
        dims, wide, kernel = len(shape) - 2, shape[1] * self.randint(1, 4), self.choice([3, 5, 7])
        return residual(
            layer("Conv", dims, shape[1], wide, 1),
            self.activation(),
            layer("Conv", dims, wide, wide, kernel, padding="same", groups=wide, dilation=self.choice([1, 1, 2])),
            layer("Conv", dims, wide, shape[1], 1),
        )

    def squeeze_and_excite(self, shape):
        dims = len(shape) - 2
        gate = nn.Sequential(layer("AdaptiveAvgPool", dims, 1), layer("Conv", dims, shape[1], shape[1], 1))
        return Function("gate", lambda x, gate: x * gate(x).sigmoid(), gate)

    def pooling(self, shape):
        dims, kind = len(shape) - 2, self.choice(["MaxPool", "MaxPool", "AvgPool", "AvgPool", "AdaptiveAvgPool"])
        if kind == "AdaptiveAvgPool":
            return layer(kind, dims, [self.size(1, size) for size in shape[2:]])
        kernel = self.each(dims, [2, 2, 3, 3, 4, 5])
        self.has_kinks |= kind == "MaxPool"
        own = {"dilation": self.choice([1, 1, 2])} if kind == "MaxPool" else {"count_include_pad": self.chance()}
        padding = [self.randint(0, each // 2) for each in kernel]
        return layer(kind, dims, kernel, self.each(dims, [1, 2, 2, 3]), padding, ceil_mode=self.chance(0.3), **own)

    def image_norm(self, shape):
        dims, channels = len(shape) - 2, shape[1]
        if math.prod(shape[2:]) < 8:
            return nn.Identity()
        return self.choice(
            [
                layer("BatchNorm", dims, channels),
                layer("BatchNorm", dims, channels),
                layer("InstanceNorm", dims, channels, affine=True),
                nn.GroupNorm(self.divisor(channels), channels),
                nn.LocalResponseNorm(self.randint(2, 5), alpha=0.5),
            ]
        )

    def padding(self, shape):
        mode = self.choice(["constant", "constant", "reflect", "replicate", "circular"])
        widths = [self.randint(-2 if mode == "constant" else 0, 5) for _ in shape[2:] * 2]
        return Function(f"pad {widths} {mode}", lambda x: F.pad(x, widths, mode))

    def resampling(self, shape):
        if len(shape) == 4 and self.chance(0.3):
            return nn.PixelShuffle(2) if shape[1] % 4 == 0 else nn.PixelUnshuffle(2)
        if self.chance(0.4):
            return nn.Upsample(scale_factor=self.choice([2, 2, 3]))
        mode = ["linear", self.choice(["bilinear", "bicubic"]), "trilinear"][len(shape) - 3]
        sizes = [self.size(max(size // 2, 1), 2 * size) for size in shape[2:]]
        return nn.Upsample(sizes, mode=mode, align_corners=self.chance())

    def view(self, shape):
        dim, other = self.randrange(1, len(shape)), self.randrange(1, len(shape))
        start, step, shift = self.randint(0, 3), self.randint(1, 5), self.randint(1, 9)
        cut = (slice(None),) * dim + (slice(start, None, step),)
        name, function = self.choice(
            [
                ("slice", lambda x: x[cut]),
                ("flip", lambda x: x + 0.5 * x.flip(dim)),
                ("roll", lambda x: x.roll(shift, dim)),
                ("transpose", lambda x: x.transpose(dim, other)),
                ("cat", lambda x: torch.cat([x[cut].tanh(), x], dim)),
                ("diff", lambda x: x.diff(dim=dim)),
                ("unfold", lambda x: x.unfold(dim, step + 1, start + 1).mean(-1)),
                ("interleave", lambda x: torch.stack([x, x.sin()], dim + 1).flatten(dim, dim + 1)),
                ("softmax", lambda x: x.softmax(dim) * x.shape[dim]),
                ("cumsum", lambda x: x.cumsum(dim) / x.shape[dim] ** 0.5),
            ]
        )
        return Function(f"{name} {dim=} {other=} {start=} {step=} {shift=}", function)

    def token_norm(self, shape):
        return self.choice([nn.LayerNorm, nn.RMSNorm])(shape[-1], eps=1e-5) if shape[-1] >= 8 else nn.Identity()

    def feed_forward(self, shape):
        wide = self.size(8, 500)
        if self.chance(0.3):
            return nn.Sequential(nn.Linear(shape[-1], 2 * wide), nn.GLU())
        return nn.Sequential(nn.Linear(shape[-1], wide), self.activation(), nn.Linear(wide, self.size(5, 200)))

    def attention(self, shape):
        width, heads = shape[-1], self.divisor(shape[-1])
        if self.chance(0.3):
            options = {"batch_first": True, "norm_first": self.chance()}
            return nn.TransformerEncoderLayer(width, heads, self.size(8, 300), 0.0, "gelu", **options)
        heads, size, mask = self.randint(1, 6), self.size(4, 70), self.choice(["none", "causal", "causal", "band"])
        sharing = self.choice([1, 1, 2])

        def attend(x, query, key_value, out):
            q = query(x).unflatten(-1, (-1, size)).transpose(1, 2)
            k, v = key_value(x).unflatten(-1, (2, heads, size)).permute(2, 0, 3, 1, 4)
            places = torch.arange(x.shape[1])
            band = (places[:, None] - places).abs() < 9 if mask == "band" else None
            y = F.scaled_dot_product_attention(q, k, v, band, is_causal=mask == "causal", enable_gqa=sharing > 1)
            return x + out(y.transpose(1, 2).flatten(2))

        inner = heads * size
        layers = nn.Linear(width, sharing * inner), nn.Linear(width, 2 * inner), nn.Linear(sharing * inner, width)
        return Function(f"attention {heads=} {size=} {mask=}", attend, *layers)

    def recurrent(self, shape):
        if shape[1] > 100:
            return self.attention(shape)
        kind, layers = self.choice([nn.LSTM, nn.GRU, nn.RNN]), self.choice([1, 1, 1, 2])
        cell = kind(shape[-1], self.size(5, 130), layers, batch_first=True, bidirectional=self.chance(0.3))
        return Function("outputs", lambda x, cell: cell(x)[0], cell)

    def token_convolution(self, shape):
        body = self.convolution([shape[0], shape[2], shape[1]])
        return Function("along tokens", lambda x, body: body(x.mT).mT, body)

    def start(self):
        """The input's shape, the number of words, and the layers to draw from."""
        kind = self.choice([1, 1, 2, 2, 2, 2, 2, 3, "tokens", "tokens", "words", "words"])
        if isinstance(kind, str):
            shape = [self.size(1, 40), self.size(5, 100) if self.chance(0.85) else self.size(200, 800)]
            layers = [self.attention, self.recurrent, self.feed_forward] * 2
            layers += [self.token_norm, self.token_norm, self.token_convolution, self.view]
            return (shape, self.size(20, 3000), layers) if kind == "words" else ([*shape, self.size(6, 200)], 0, layers)
        places = [self.size(*[(9, 1500), (5, 120), (4, 24)][kind - 1]) for _ in range(kind)]
        layers = [self.convolution] * 6 + [self.pooling, self.image_norm, self.view, self.activation] * 2
        layers += [self.padding, self.resampling, self.inverted_residual, self.squeeze_and_excite]
        return [self.size(1, 20), self.size(1, 100), *places], 0, layers + [self.wide_convolution] * 3 * (kind == 2)


def fitted(candidate, x):
    """The layer's result, or None if PyTorch refuses these sizes or they are too large."""
    weights = sum(parameter.numel() for parameter in candidate.parameters())
    if weights * x.numel() / min(x.shape[1], x.shape[-1]) > 8 * MOST_PRODUCTS:
        return None
    try:
        y = candidate(x)
    except (RuntimeError, ValueError):
        return None
    return y if 16 <= y.numel() <= MOST_ELEMENTS and y.isfinite().all() and y.std() > 1e-3 else None


@torch.no_grad()
def draw_network(seed):
    torch.manual_seed(seed)
    draw = Drawer(seed)
    while True:
        shape, words, kinds = draw.start()
        layers = [nn.Embedding(words, draw.size(6, 200), draw.choice([None, 0]))] if words else []
        if math.prod(shape) * (layers[0].embedding_dim if words else 1) > MOST_ELEMENTS:
            continue
        x, count = layers[0](torch.randint(words, shape)) if words else torch.randn(shape), draw.randint(1, 4)
        for _ in range(count):
            candidate = draw.choice(kinds)(list(x.shape))
            if (y := fitted(candidate, x)) is not None:
                layers.append(candidate)
                x = y
        module = nn.Sequential(*layers)
        if len(layers) > bool(words) and list(module.parameters()):
            for parameter in module.parameters():
                parameter += 0.1 * torch.randn_like(parameter) * (parameter.ndim == 1)
            return Network(module, shape, words, draw.has_kinks)
