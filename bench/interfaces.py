"""Times the sweep's whole models through each of gradc's interfaces, and the work around their calls."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import output_of, print_cells, seconds_per_call
from sweep_models import ModelCase, model_cases

HERE = Path(__file__).parent
FED_BATCHES = 100
COLUMNS = ["Python", "executable", "C", "fed by `train`", "export", "compile", "load", "save"]


def timed(work: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - start, result


def from_c(gradc: Path, graph: Path, entry: str, arrays: list[Any]) -> tuple[float, float]:
    """The time from `create` to the end of the first call, and that of later calls."""
    folder = graph.parent
    output_of(gradc, "compile", graph, "--emit", "static", "-o", folder / "libmodel.a")
    call = f"-DENTRY=model_{entry}(model{''.join(f', tensors[{i}]' for i in range(len(arrays) + 1))})"
    sources = ["-include", folder / "model.h", HERE / "call.c", folder / "libmodel.a"]
    output_of("cc", "-O2", call, *sources, "-lm", "-lpthread", "-o", folder / "call")
    for number, array in enumerate(arrays):
        array.tofile(folder / f"{number}.bin")
    first, later = output_of(folder / "call", *(folder / f"{number}.bin" for number in range(len(arrays)))).split()
    return float(first), float(later)


def measure(gradc: Path, case: ModelCase, folder: Path) -> dict[str, float]:
    entry, path, program = "train_step" if case.trains else "forward", folder / "model.json", folder / "model"
    seconds = {}
    seconds["export"], (graph, arrays) = timed(case.export)
    graph.save(path)
    description = json.loads(path.read_text()) | {"name": "model"}
    path.write_text(json.dumps(description))
    inputs = dict(zip(description["inputs"], arrays, strict=True))
    np.savez(folder / "batch.npz", **inputs)

    seconds["compile"], _ = timed(output_of, gradc, "compile", path, "-o", program)
    bench = output_of(program, "bench", folder / "batch.npz", "--entry", entry, "--json")
    seconds["executable"] = json.loads(bench)["seconds"]
    seconds["load"], seconds["C"] = from_c(gradc, path, entry, arrays)
    function = getattr(graph.compile(), entry)
    seconds["Python"] = seconds_per_call(lambda: function(*arrays), 1)
    if case.trains:
        np.savez(
            folder / "data.npz",
            allow_pickle=False,
            **{name: np.concatenate([x] * FED_BATCHES) for name, x in inputs.items()},
        )
        start, _ = timed(output_of, program, "train", folder / "batch.npz", "--epochs", 0)
        epoch, _ = timed(output_of, program, "train", folder / "data.npz")
        saving, _ = timed(
            output_of, program, "train", folder / "batch.npz", "--epochs", 0, "--save", folder / "a.safetensors"
        )
        seconds |= {"fed by `train`": (epoch - start) / FED_BATCHES, "save": saving - start}
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradc", type=Path, default=HERE.parent / "build/bin/gradc")
    gradc = parser.parse_args().gradc
    print_cells("ms", *COLUMNS)
    print_cells("---", *["---:"] * len(COLUMNS))
    for name, case in model_cases().items():
        with tempfile.TemporaryDirectory() as folder:
            seconds = measure(gradc, case, Path(folder))
        print_cells(name, *(f"{seconds[column] * 1e3:,.2f}" if column in seconds else "" for column in COLUMNS))


if __name__ == "__main__":
    main()
