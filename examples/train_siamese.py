"""Trains one encoder, used twice, to tell whether two Iris flowers are of one species, and tests it on new flowers."""

import csv
import json
import os
from itertools import combinations
from pathlib import Path

from steps import argument_parser, run

HERE = Path(os.path.relpath(Path(__file__).parent))


def save_pairs(folder: Path, part: str, flowers: list[list[str]]) -> tuple[list[str], list[int]]:
    """Writes every pair of `flowers`. Returns the data arguments, and 1 or -1 for each pair."""
    pairs = list(combinations(flowers, 2))
    same = [1 if left[-1] == right[-1] else -1 for left, right in pairs]
    lefts, rights = ([[float(size) for size in pair[side][:-1]] for pair in pairs] for side in (0, 1))
    data = []
    for name, values in (("left", lefts), ("right", rights), ("same", same)):
        path = folder / f"{part}_{name}.json"
        path.write_text(json.dumps(values))
        data.append(f"{name}={path}")
    return data, same


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    _, *flowers = csv.reader((HERE / "iris/iris.csv").read_text().splitlines())
    training, _ = save_pairs(folder, "train", [flower for i, flower in enumerate(flowers) if i % 5])
    held_out, same = save_pairs(folder, "held_out", flowers[::5])

    graph, weights = HERE / "siamese/siamese.json", folder / "siamese.safetensors"
    run(options.gradc, "train", graph, *training, "--epochs", 10, "--save", weights)
    size = f"batch={len(same)}"
    output = run(options.gradc, "run", graph, "--dim", size, *held_out, "--weights", weights, "--json", capture=True)
    right = sum(
        (cosine > 0.5) == (sign > 0) for cosine, sign in zip(json.loads(output)["similarity"], same, strict=True)
    )
    print(f"\nheld-out accuracy: {right / len(same):.1%} ({right} of {len(same)} pairs)")


if __name__ == "__main__":
    main()
