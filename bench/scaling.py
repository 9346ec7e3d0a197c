"""Times `--distributed mpi`: a step on one rank, and on several with a batch each. Every rank has one thread."""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

EXAMPLES = Path(__file__).parent.parent / "examples"
# The graph and its batch size.
MODELS = [
    ("iris/iris.json", 10),
    ("fashion/mlp.json", 100),
    ("fashion/mlp.json", 1000),
    ("fashion/cnn.json", 100),
    ("transformer/transformer.json", 16),
]
TRANSPORTS = {"shared memory": "vader", "TCP": "tcp"}
SECONDS, TRIES, STEPS = 0.25, 3, 16


def result(*command: object) -> Any:
    done = subprocess.run([*map(str, command), "--json"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def mpirun(ranks: int, transport: str) -> list[str]:
    network = f"--mca pml ob1 --mca btl self,{transport} --mca btl_tcp_if_include lo"
    return f"mpirun --allow-run-as-root -n {ranks} {network}".split()


def write_data(path: Path, inputs: list[Any], batches: int) -> None:
    random, arrays = np.random.default_rng(0), {}
    for tensor in inputs:
        shape = [tensor["shape"][0] * batches, *tensor["shape"][1:]]
        is_float = tensor["dtype"].startswith("float")
        arrays[tensor["name"]] = random.random(shape, np.float32) if is_float else random.integers(3, size=shape)
    np.savez(path, allow_pickle=False, **arrays)


def step_seconds(*train: object) -> float:
    """The best of a few runs, which an earlier one has sized."""
    epochs, times = 1, []
    for _ in range(TRIES):
        outcome = result(*train, "--threads", 1, "--epochs", epochs)
        times.append(outcome["seconds"] / outcome["steps"])
        epochs = math.ceil(epochs * SECONDS / outcome["seconds"])
    return float(min(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradc", default=EXAMPLES.parent / "build/bin/gradc")
    parser.add_argument("--ranks", type=int, default=2)
    options = parser.parse_args()
    print(f"| model | batch | parameters | 1 rank | {' | '.join(f'{options.ranks} ranks, {t}' for t in TRANSPORTS)} |")
    print("| --- " * (4 + len(TRANSPORTS)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        program, data = Path(folder, "model"), Path(folder, "data.npz")
        for graph, batch in MODELS:
            flags = ["--dim", f"batch={batch}", "--distributed", "mpi", "-o", str(program)]
            subprocess.run([options.gradc, "compile", EXAMPLES / graph, *flags], check=True)
            info = result(program, "info")
            write_data(data, info["inputs"], STEPS * options.ranks)
            alone = step_seconds(*mpirun(1, "vader"), program, "train", data)
            cells = [info["name"], batch, f"{info['parameters']:,}", f"{alone * 1e6:,.1f} µs"]
            for transport in TRANSPORTS.values():
                together = step_seconds(*mpirun(options.ranks, transport), program, "train", data)
                cells.append(f"{together * 1e6:,.1f} µs, {options.ranks * alone / together:.2f} times")
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
