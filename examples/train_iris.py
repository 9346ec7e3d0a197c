"""Compiles a 4-16-3 network, trains it on four fifths of the Iris flowers, and tests it on the rest.

It leaves the files that the manual's examples use.
"""

import csv
import os
import shutil
from array import array
from pathlib import Path
from zipfile import ZipFile

from steps import argument_parser, npy, report_accuracy, run

HERE = Path(__file__).parent / "iris"
SPECIES = ["setosa", "versicolor", "virginica"]
Flower = tuple[list[float], int]


def x_of(flowers: list[Flower]) -> bytes:
    return npy("<f4", (len(flowers), 4), array("f", [size for sizes, _ in flowers for size in sizes]).tobytes())


def save(path: Path, flowers: list[Flower]) -> None:
    with ZipFile(path, "w") as file:
        file.writestr("x.npy", x_of(flowers))
        file.writestr("target.npy", npy("|u1", (len(flowers),), bytes(label for _, label in flowers)))


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)

    _, *rows = csv.reader((HERE / "iris.csv").read_text().splitlines())
    flowers = [([float(size) for size in sizes], SPECIES.index(species)) for *sizes, species in rows]
    held_out = flowers[::5]
    save(folder / "train.npz", [flower for i, flower in enumerate(flowers) if i % 5])
    save(folder / "held_out.npz", held_out)
    save(folder / "batch.npz", held_out[::3])
    (folder / "flowers.npy").write_bytes(x_of(held_out))
    graph = shutil.copyfile(HERE / "iris.json", folder / "iris.json")

    program, weights = os.path.join(folder, "iris"), folder / "iris.safetensors"
    run(options.gradc, "compile", graph, "-o", program)
    run(program, "train", folder / "train.npz", "--epochs", 100, "--save", weights)
    report_accuracy(program, weights, folder / "flowers.npy", [label for _, label in held_out])


if __name__ == "__main__":
    main()
