"""Compiles a 4-16-3 network, trains it on four fifths of the Iris flowers, and tests it on the rest."""

import csv
import json
import os
from pathlib import Path

from steps import argument_parser, report_accuracy, run

HERE = Path(os.path.relpath(Path(__file__).parent / "iris"))
SPECIES = ["setosa", "versicolor", "virginica"]


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)

    def save(name: str, values: object) -> Path:
        (folder / name).write_text(json.dumps(values))
        return folder / name

    _, *rows = csv.reader((HERE / "iris.csv").read_text().splitlines())
    flowers = [([float(size) for size in sizes], SPECIES.index(species)) for *sizes, species in rows]
    train_x, train_labels = zip(*(flower for i, flower in enumerate(flowers) if i % 5), strict=True)
    test_x, test_labels = zip(*flowers[::5], strict=True)

    graph, program, weights = HERE / "iris.json", os.path.join(folder, "iris"), folder / "iris.safetensors"
    data = f"x={save('x.json', train_x)}", f"target={save('target.json', train_labels)}"
    run(options.gradc, "compile", graph, "-o", program)
    run(program, "train", *data, "--epochs", 100, "--save", weights)
    report_accuracy(options.gradc, graph, weights, save("held_out.json", test_x), test_labels)


if __name__ == "__main__":
    main()
