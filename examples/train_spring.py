"""Teaches a network the motion of a damped spring, x'' = -4 x - x' / 2, from the equation alone.

The network gives x as 1 + tanh(t^2) f(t), so it starts at rest at x = 1. The loss compares its own second derivative
with the force, and training sees no positions at all.
"""

import json
import math
import os
from pathlib import Path

from steps import argument_parser, run

GRAPH = Path(os.path.relpath(Path(__file__).parent / "physics/spring.json"))
POINTS, DURATION = 64, 5


def exact(time: float) -> float:
    frequency = math.sqrt(4 - 1 / 16)
    return math.exp(-time / 4) * (math.cos(frequency * time) + math.sin(frequency * time) / (4 * frequency))


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    times = [DURATION * i / (POINTS - 1) for i in range(POINTS)]
    (folder / "times.json").write_text(json.dumps(times))

    program, weights = os.path.join(folder, "spring"), folder / "spring.safetensors"
    data = f"time={folder / 'times.json'}"
    run(options.gradc, "compile", GRAPH, "-o", program)
    run(program, "train", data, "--epochs", 5000, "--save", weights)
    positions = json.loads(run(program, "run", data, "--weights", weights, "--json", capture=True))["position"]

    print("\n time  network    exact")
    for time, position in list(zip(times, positions, strict=True))[::7]:
        print(f"{time:5.2f} {position:8.4f} {exact(time):8.4f}")
    error = max(abs(position - exact(time)) for time, position in zip(times, positions, strict=True))
    print(f"\nlargest error: {error:.4f}")


if __name__ == "__main__":
    main()
