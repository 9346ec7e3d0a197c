"""Fine-tunes a ResNet-18 that was trained on ImageNet, on some of Fashion-MNIST, as a standalone executable.

The weights are timm/resnet18.a1_in1k, by Ross Wightman, from Hugging Face. Only the export needs PyTorch.
"""

import os
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from steps import argument_parser, run
from torch import Tensor, nn
from train_fashion import read_idx

import gradc

BATCH, TRAINING_IMAGES, HELD_OUT_IMAGES = 32, 2048, 1000


class Clothes(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.interpolate(x[:, None] / 255, size=64, mode="bilinear")
        return self.resnet((x.expand(-1, 3, -1, -1) - 0.45) / 0.225)


def read(path: Path, count: int) -> Tensor:
    shape, values = read_idx(path)
    return torch.tensor(np.frombuffer(values, np.uint8).reshape(shape)[:count])


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four .gz files")
    options = parser.parse_args()
    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    x = read(options.data / "train-images-idx3-ubyte.gz", TRAINING_IMAGES)
    target = read(options.data / "train-labels-idx1-ubyte.gz", TRAINING_IMAGES).long()
    np.savez(folder / "data.npz", x=x.numpy(), target=target.numpy())

    torch.manual_seed(0)
    module = Clothes()
    optimizer = torch.optim.AdamW(module.parameters(), lr=1e-3)
    graph = gradc.export(module, (x[:BATCH],), loss=nn.CrossEntropyLoss(), target=target[:BATCH], optimizer=optimizer)
    graph.save(folder / "clothes.json")

    program, tuned = os.path.join(folder, "clothes"), folder / "tuned.safetensors"
    run(options.gradc, "compile", folder / "clothes.json", "-o", program)
    run(program, "train", folder / "data.npz", "--epochs", 2, "--save", tuned)

    module.load_state_dict(load_file(tuned))
    with torch.no_grad():
        guesses = module.eval()(read(options.data / "t10k-images-idx3-ubyte.gz", HELD_OUT_IMAGES)).argmax(1)
    right = guesses == read(options.data / "t10k-labels-idx1-ubyte.gz", HELD_OUT_IMAGES)
    print(f"\nheld-out accuracy, back in PyTorch: {right.float().mean():.1%}")


if __name__ == "__main__":
    main()
