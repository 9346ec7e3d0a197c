"""Times gradc beside PyTorch eager, Inductor, XLA and ONNX Runtime on the graphs in bench/graphs.

All engines get the same weights and inputs, and their results must agree. Each measurement has a process to itself, so
that no engine's idle threads take time from another's. Engines take turns, and each keeps its best round.
"""

import argparse
import importlib
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from workload import CHECKED_STEPS, GRAPHS, THREADS, Measurement, Workload

HERE = Path(__file__).parent
PEER_MODULES = {"eager": "peer_torch", "inductor": "peer_torch", "xla": "peer_jax", "onnxruntime": "peer_torch"}
# Without these, the peers lose time to page faults on every large tensor, and to g++'s poorer code.
PEER_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32), "CXX": "clang++-22"}
TOLERANCES = {np.dtype("float32"): 1e-3, np.dtype("float64"): 1e-10}
# tf32 keeps 10 bits of each factor, and each engine chooses which products get it.
TF32_TOLERANCE = 1e-2


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def prepare(workload: Workload, program: Path) -> None:
    """Writes the inputs and the first weights for every engine."""
    np.savez(workload.inputs_file, allow_pickle=False, **workload.make_inputs())
    start = (
        ["train", "--epochs", 0] if workload.entry == "train_step" else ["run", "--out", workload.folder / "out.npz"]
    )
    output_of(program, *start, workload.inputs_file, "--save", workload.weights_file)


def measure_gradc(workload: Workload, program: Path) -> Measurement:
    def command(name: str, *options: object) -> str:
        return output_of(program, name, workload.inputs_file, "--weights", workload.weights_file, *options)

    if workload.entry == "train_step":
        losses = json.loads(command("train", "--epochs", CHECKED_STEPS, "--no-shuffle", "--json"))["losses"]
        results = [np.array(loss, np.float32) for loss in losses]
    else:
        command("run", "--entry", workload.entry, "--out", workload.folder / "out.npz")
        results = list(np.load(workload.folder / "out.npz").values())
    return Measurement(json.loads(command("bench", "--entry", workload.entry, "--json"))["seconds"], results)


def measure_peer(workload: Workload, engine: str) -> Measurement:
    warnings.simplefilter("ignore", FutureWarning)
    return workload.measure(getattr(importlib.import_module(PEER_MODULES[engine]), engine)(workload))


def check_agreement(workload: Workload, peer: str, ours: Measurement, theirs: Measurement) -> None:
    for mine, other in zip(ours.results, theirs.results, strict=True):
        error = np.linalg.norm(mine - other) / np.linalg.norm(other)
        rounded = workload.precision == "tf32" and mine.dtype == np.float32
        if not error < (TF32_TOLERANCE if rounded else TOLERANCES[mine.dtype]):
            sys.exit(f"{workload.path.stem}: {peer} and gradc disagree: the relative error is {error:.2g}")


def best_times(workload: Workload, program: Path, peers: list[str], rounds: int) -> dict[str, float]:
    if workload.entry != "forward" or any(node["op"] == "jacobian" for node in workload.nodes.values()):
        peers = [peer for peer in peers if peer != "onnxruntime"]  # it has no derivatives
    prepare(workload, program)
    times = dict.fromkeys(["gradc", *peers], math.inf)
    for _ in range(rounds):
        ours = measure_gradc(workload, program)
        times["gradc"] = min(times["gradc"], ours.seconds)
        for peer in peers:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                theirs = process.submit(measure_peer, workload, peer).result()
            check_agreement(workload, peer, ours, theirs)
            times[peer] = min(times[peer], theirs.seconds)
    return times


def fma_peak(folder: Path) -> float:
    """GFLOP/s in float32, on all threads."""
    output_of("cc", "-O2", "-march=native", "-ffp-contract=fast", "-pthread", HERE / "peak.c", "-o", folder / "peak")
    return float(output_of(folder / "peak", THREADS))


def print_row(*cells: str) -> None:
    print(f"| {cells[0]:20} | " + " | ".join(f"{cell:>11}" for cell in cells[1:]) + " |", flush=True)


def print_heading(engines: list[str]) -> None:
    print_row("µs per call", *engines, "lead")
    print_row("---", *["---:"] * (len(engines) + 1))


def print_times(workload: Workload, engines: list[str], times: dict[str, float]) -> None:
    others = [seconds for engine, seconds in times.items() if engine != "gradc"]
    cells = [f"{times[engine] * 1e6:,.2f}" if engine in times else "" for engine in engines]
    print_row(workload.path.stem, *cells, f"{min(others) / times['gradc']:.2f}x" if others else "")


def main() -> None:
    names = sorted(path.stem for path in GRAPHS.glob("*.json"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default all of: {', '.join(names)}")
    parser.add_argument("--peers", nargs="*", choices=PEER_MODULES, default=list(PEER_MODULES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gradc", type=Path, default=HERE.parent / "build/bin/gradc")
    parser.add_argument("--json", type=Path, help="also write the seconds to this file")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"there is no workload {min(unknown)}; there are {', '.join(names)}")

    # Settings that limit a library's threads or instructions would hobble the peers.
    for variable in [name for name in os.environ if name.startswith(("OPENBLAS_", "OMP_", "MKL_"))]:
        del os.environ[variable]
    os.environ.update(PEER_SETTINGS)

    engines = ["gradc", *options.peers]
    report: dict[str, Any] = {"threads": THREADS}
    footnote = ""
    print_heading(engines)
    for name in options.workloads or names:
        with tempfile.TemporaryDirectory() as folder:
            workload, program = Workload(name, Path(folder)), Path(folder, "model")
            output_of(options.gradc, "compile", workload.path, "-o", program)
            times = report[name] = best_times(workload, program, options.peers, options.rounds)
            if name == "matmul_forward":
                peak = report["peak_gflops"] = max(fma_peak(workload.folder) for _ in range(options.rounds))
                rate = 2e-9 * math.prod(workload.shape("a")) * workload.shape("b")[1] / times["gradc"]
                footnote = f" {name} reaches {rate:.0f} GFLOP/s, {rate / peak:.0%} of the FMA peak of {peak:.0f}."
        print_times(workload, engines, times)
    print(f"\nThe lead is over the fastest peer, on {THREADS} threads.{footnote}")
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
