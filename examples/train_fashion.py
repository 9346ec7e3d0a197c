"""Trains a dense or a convolutional network on Fashion-MNIST, and tests it on the 10,000 held-out images.

The data is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research. Debian has it as dataset-fashion-mnist.
"""

import gzip
import os
import struct
import sys
from pathlib import Path

from steps import argument_parser, npy, report_accuracy, run

HERE = Path(os.path.relpath(Path(__file__).parent / "fashion"))


def read_idx(path: Path) -> tuple[tuple[int, ...], bytes]:
    data = gzip.decompress(path.read_bytes())
    rank = data[3]
    return struct.unpack_from(f">{rank}I", data, 4), data[4 + 4 * rank :]


def convert_to_npy(source: Path, path: Path) -> Path:
    """The values stay bytes. The program converts them one batch at a time."""
    path.write_bytes(npy("|u1", *read_idx(source)))
    return path


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--model", choices=["mlp", "cnn"], default="mlp")
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four .gz files")
    options = parser.parse_args()
    folder: Path = options.folder
    if not (options.data / "train-images-idx3-ubyte.gz").exists():
        sys.exit(f"{options.data} does not hold Fashion-MNIST; install dataset-fashion-mnist, or give --data")
    folder.mkdir(parents=True, exist_ok=True)

    x = convert_to_npy(options.data / "train-images-idx3-ubyte.gz", folder / "x.npy")
    target = convert_to_npy(options.data / "train-labels-idx1-ubyte.gz", folder / "target.npy")
    held_out = convert_to_npy(options.data / "t10k-images-idx3-ubyte.gz", folder / "held_out.npy")
    _, labels = read_idx(options.data / "t10k-labels-idx1-ubyte.gz")

    graph, program = HERE / f"{options.model}.json", os.path.join(folder, options.model)
    weights = folder / f"{options.model}.safetensors"
    run(options.gradc, "compile", graph, "-o", program)
    train = program, "train", f"x={x}", f"target={target}", "--save", weights
    run(*train, "--epochs", 6)
    run(*train, "--epochs", 8, "--resume", weights, "--lr", 0.0001)
    report_accuracy(program, weights, held_out, labels)


if __name__ == "__main__":
    main()
