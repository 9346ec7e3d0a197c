"""Small configurations of well-known architectures. Each gives keywords for `gradc.verify`."""

import torch
import torch.nn.functional as F
from torch import nn


def classifier(module, *shape, classes=10):
    target = torch.randint(classes, shape[:1])
    return {"module": module, "args": (torch.randn(shape),), "loss": nn.CrossEntropyLoss(), "target": target}


def regressor(module, shape, output_shape):
    return {"module": module, "args": (torch.randn(shape),), "loss": F.mse_loss, "target": torch.randn(output_shape)}


def language_model(module, **more):
    ids, mask = torch.randint(1, 50, (2, 8)), torch.arange(8) < torch.tensor([[8], [5]])
    kwargs = {"input_ids": ids, "attention_mask": mask.long(), "labels": ids.masked_fill(~mask, -100)}
    return {"module": module.train(), "kwargs": kwargs | more}


def resnet18():
    from torchvision import models

    return classifier(models.resnet18(num_classes=10), 4, 3, 64, 64)


def mobilenet_v3():
    from torchvision import models

    return classifier(models.mobilenet_v3_small(num_classes=10, width_mult=0.5), 4, 3, 64, 64)


def vit():
    from torchvision import models

    module = models.VisionTransformer(32, 8, num_layers=2, num_heads=2, hidden_dim=32, mlp_dim=64, num_classes=10)
    nn.init.normal_(module.heads.head.weight, std=0.1)
    return classifier(module, 4, 3, 32, 32)


SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


def bert():
    import transformers

    return language_model(transformers.BertForMaskedLM(transformers.BertConfig(**SIZES, intermediate_size=64)))


def gpt2():
    import transformers

    config = transformers.GPT2Config(**SIZES, n_positions=16, bos_token_id=0, eos_token_id=0)
    return language_model(transformers.GPT2LMHeadModel(config), use_cache=False)


def llama():
    import transformers

    config = transformers.LlamaConfig(**SIZES, intermediate_size=64, num_key_value_heads=2)
    return language_model(transformers.LlamaForCausalLM(config), use_cache=False)


def transformer_encoder():
    module = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)
    masks = {
        "mask": torch.ones(6, 6, dtype=torch.bool).triu(1),
        "src_key_padding_mask": torch.arange(6) >= torch.tensor([[6], [4]]),
    }
    return regressor(module, (2, 6, 16), (2, 6, 16)) | {"kwargs": masks}


class LastStep(nn.Module):
    def __init__(self, rnn, width):
        super().__init__()
        self.rnn, self.head = rnn, nn.Linear(width, 10)

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1])


def lstm():
    return classifier(LastStep(nn.LSTM(8, 16, 2, batch_first=True, dropout=0.1), 16), 4, 7, 8)


def gru():
    return classifier(LastStep(nn.GRU(8, 16, batch_first=True, bidirectional=True), 32), 4, 7, 8)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = [
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(2, b), nn.SiLU())
            for a, b in [(3, 8), (8, 16), (16, 16), (32, 8), (16, 8)]
        ]
        self.down1, self.down2, self.middle, self.up2, self.up1 = blocks
        self.grow, self.out = nn.ConvTranspose2d(16, 16, 2, stride=2), nn.Conv2d(8, 2, 1)

    def forward(self, x):
        first = self.down1(x)
        second = self.down2(F.max_pool2d(first, 2))
        x = self.up2(torch.cat([self.grow(self.middle(F.avg_pool2d(second, 2))), second], 1))
        return self.out(self.up1(torch.cat([F.interpolate(x, scale_factor=2, mode="bilinear"), first], 1)))


def unet():
    return regressor(UNet(), (2, 3, 16, 16), (2, 2, 16, 16))


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(36, 24), nn.ReLU(), nn.Linear(24, 8))
        self.decode = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 36), nn.Sigmoid())

    def forward(self, x, noise):
        mean, log_variance = self.encode(x).chunk(2, -1)
        picture = self.decode(mean + noise * torch.exp(0.5 * log_variance))
        divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp())
        return (F.binary_cross_entropy(picture, x, reduction="sum") + divergence) / len(x)


def vae():
    return {"module": VAE(), "args": (torch.rand(5, 36), torch.randn(5, 4))}


class TemporalBlock(nn.Module):
    def __init__(self, dilation):
        super().__init__()
        self.reach, self.dropout = 2 * dilation, nn.Dropout(0.1)
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 8, 3, padding=self.reach, dilation=dilation))

    def forward(self, x):
        return F.relu(x + self.dropout(F.relu(self.conv(x)[..., : -self.reach].contiguous())))


def tcn():
    return regressor(nn.Sequential(*map(TemporalBlock, (1, 2, 4)), nn.Conv1d(8, 1, 1)), (3, 8, 20), (3, 1, 20))


QUICK = [transformer_encoder, lstm, unet, vae, tcn]
OTHERS = [gru, resnet18, mobilenet_v3, vit, bert, gpt2, llama]
